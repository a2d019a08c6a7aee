"""What rart concedes to a provider: the parts of a request that it refuses, and a wait.

The python export holds a copy of this file, so it uses the standard library alone. A part goes by
its key in a request to /chat/completions.
"""

import re
from collections.abc import Iterable, Mapping
from typing import Any

# DashScope gives no more alternatives for a token than these.
FEW_LOGPROBS = 5
# In seconds. A longer one ends the job.
LONGEST_WAIT = 300.0
CONCEDED = {
    "response_format": "JSON schemas, and is asked without",
    "logprobs": "log-probabilities, and is asked without",
    "top_logprobs": f"so many `top_logprobs`, and is asked for {FEW_LOGPROBS}",
    "temperature": "a temperature, and is asked without",
    "max_tokens": "`max_tokens`, and is sent `max_completion_tokens`",
}
_NAMED_BY = {
    "response_format": "response_?format|schema",
    "logprobs": "log.?prob",
    "temperature": "temperature",
    "max_tokens": "max_completion_tokens",
}
# Servers word these refusals in many ways, so they are also tried when an error names none.
_GUESSES = (
    {"top_logprobs"},
    {"logprobs"},
    {"response_format"},
    {"top_logprobs", "response_format"},
    {"logprobs", "response_format"},
)
_WAIT = re.compile(
    r'(?:"retryDelay"\s*:\s*"|(?:try again|retry) (?:in|after) )((?:[\d.]+ ?[hms]+)+)', re.I
)
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}


def wait_named(text: str) -> float:
    """The longest wait that an error's body or message asks for, in seconds; 0 if it names none."""
    waits = (
        re.findall(r"(\d+(?:\.\d+)?) ?(ms|s|m|h)", said) for said in _WAIT.findall(text.lower())
    )
    return max((sum(float(n) * _SECONDS[unit] for n, unit in each) for each in waits), default=0)


def optional_parts(body: Mapping[str, Any]) -> set[str]:
    held = {
        "response_format": body.get("response_format"),
        "logprobs": body.get("logprobs"),
        "top_logprobs": (body.get("top_logprobs") or 0) > FEW_LOGPROBS,
        # Any other temperature is the user's own choice.
        "temperature": body.get("temperature") == 0,
        "max_tokens": body.get("max_tokens"),
    }
    return {part for part, present in held.items() if present}


def without(body: Mapping[str, Any], parts: set[str]) -> dict[str, Any]:
    """The body with these parts conceded."""
    gone = parts | {"top_logprobs"} if "logprobs" in parts else parts - {"top_logprobs"}
    fewer = {"top_logprobs": FEW_LOGPROBS} if "top_logprobs" in parts else {}
    renamed = {"max_completion_tokens": body["max_tokens"]} if "max_tokens" in parts else {}
    return {key: value for key, value in {**body, **fewer}.items() if key not in gone} | renamed


class Concessions:
    """What one server is known to refuse and to take. A part once taken is never given up."""

    def __init__(self, refused: Iterable[str] = ()) -> None:
        self.refused, self.taken = set(refused), set[str]()


class Attempts:
    """The forms in which one request is tried. `left_out` has what the next one concedes."""

    def __init__(self, known: Concessions, parts: set[str]) -> None:
        self._known, self._parts = known, parts
        self.left_out = self._sure = known.refused & parts
        self._tried: list[set[str]] = []

    def try_again(self, message: str, status: int | None, objects: bool) -> bool:
        """Whether another form is worth a try. `objects`: the error may be about the form."""
        self._tried.append(self.left_out)
        spare = self._parts - self._known.taken
        named = {part for part, words in _NAMED_BY.items() if re.search(words, message, re.I)}
        # An error that echoes the request names every part, and so none. OpenAI answers 403 where
        # a model gives no log-probabilities.
        if len(named) != 1 or not (objects or status == 403):
            named = set[str]()
        elif objects and named == {"logprobs"} and "top_logprobs" in spare - self.left_out:
            named = {"top_logprobs"}
        self._sure = self._sure | (self._known.refused & self._parts) | (named & spare)
        guesses = [self._sure | guess for guess in _GUESSES if objects and guess <= spare]
        for choice in (self._sure, *guesses):
            if _as_sent(choice) not in map(_as_sent, self._tried):
                self.left_out = choice
                return True
        return False

    def answered(self) -> set[str]:
        """Note that the last form was taken. Gives the parts that are newly known to be refused."""
        new = self.left_out - self._known.refused - self._known.taken
        self._known.refused |= new
        self._known.taken |= self._parts - self.left_out - self._known.refused
        return new & _as_sent(self.left_out)


def _as_sent(left_out: set[str]) -> set[str]:
    """With no log-probabilities, their number makes no difference."""
    return left_out - {"top_logprobs"} if "logprobs" in left_out else left_out
