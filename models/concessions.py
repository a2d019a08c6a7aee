"""The parts of a request that rart can do without, where an endpoint does not take them."""

import re
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass, replace

import dspy
from dspy import lm15

from ..data.profiles import Profile
from ..data.progress import note
from ..data.settings import ModelSettings
from . import faults


@dataclass(frozen=True, eq=False)
class Concession:
    """`words` are those by which an error names the part."""

    part: str
    words: str
    applies: Callable[[lm15.Config], bool]
    made: Callable[[lm15.Config], lm15.Config]
    outcome: str = "is asked without from now on"


def _as_completion_tokens(config: lm15.Config) -> lm15.Config:
    others = dict(config.extensions or {})
    return replace(config, max_tokens=others.pop("max_tokens"), extensions=others or None)


SCHEMA = Concession(
    "JSON schemas",
    "response_?format|schema",
    lambda config: config.response_format is not None,
    lambda config: replace(config, response_format=None),
)
LOGPROBS = Concession(
    "log-probabilities",
    "log.?prob",
    lambda config: config.logprobs is not None,
    lambda config: replace(config, logprobs=None),
)
TEMPERATURE = Concession(
    "a temperature",
    "temperature",
    # Any other than the default is the user's own choice.
    lambda config: config.temperature == 0,
    lambda config: replace(config, temperature=None),
)
MAX_TOKENS = Concession(
    "`max_tokens`",
    "max_completion_tokens",
    lambda config: "max_tokens" in (config.extensions or ()),
    _as_completion_tokens,
    "is sent `max_completion_tokens` from now on",
)
_ALL = (SCHEMA, LOGPROBS, TEMPERATURE, MAX_TOKENS)
# Servers word these two refusals in many ways, so they are also tried when an error names none.
_GUESSES = ({LOGPROBS}, {SCHEMA}, {LOGPROBS, SCHEMA})

Made = frozenset[Concession]


def switched_off(own: Profile) -> list[str]:
    """The keys with which the user's own profile takes a part out of every request."""
    keys = own.model_dump(include={"json_schema", "logprobs"}, exclude_unset=True)
    return sorted(key for key, value in keys.items() if not value)


class Concessions:
    """Learns what one endpoint refuses. A part that it has once taken is never given up."""

    def __init__(self, settings: ModelSettings, profile: Profile) -> None:
        self._name = settings.name
        known = {
            SCHEMA: not profile.json_schema,
            LOGPROBS: "logprobs" in switched_off(settings.profile),
        }
        self._made: Made = frozenset(each for each, refused in known.items() if refused)
        self._open = set(_ALL) - self._made

    def fitted(self, request: lm15.Request, made: Made | None = None) -> lm15.Request:
        """The request as it is sent."""
        config = request.config
        for each in self._made if made is None else made:
            config = each.made(config) if each.applies(config) else config
        return request if config is request.config else replace(request, config=config)

    async def send(
        self, request: lm15.Request, send: Callable[[lm15.Request], Awaitable[lm15.Response]]
    ) -> lm15.Response:
        """Send the request and, while it is refused, each smaller one that is worth a try."""
        sure = made = self._made
        tried: list[Made] = []
        while True:
            sent = self.fitted(request, made)
            try:
                response = await send(sent)
            except dspy.LMError as error:
                tried.append(made)
                sure |= self._made | self._named(error, request.config)
                choices = [sure, *self._guesses(error, request.config, sure)]
                if (made := next((each for each in choices if each not in tried), None)) is None:
                    raise
            else:
                if self._open:
                    self._learn(made, sent.config)
                return response

    def _named(self, error: dspy.LMError, config: lm15.Config) -> set[Concession]:
        # An error that echoes the request names every part, and so none.
        named = {each for each in _ALL if re.search(each.words, error.message, re.IGNORECASE)}
        # OpenAI answers 403 where a model gives no log-probabilities.
        if len(named) > 1 or not (_objects(error) or error.status == 403):
            return set()
        return {each for each in named & self._open if each.applies(config)}

    def _guesses(self, error: dspy.LMError, config: lm15.Config, sure: Made) -> Iterator[Made]:
        for guess in _GUESSES if _objects(error) else ():
            if guess <= self._open and all(each.applies(config) for each in guess):
                yield sure | guess

    def _learn(self, made: Made, taken: lm15.Config) -> None:
        for each in _ALL:
            if each in self._open and (each in made or each.applies(taken)):
                self._open.remove(each)
                if each in made:
                    self._made |= {each}
                    note(f"Model `{self._name}` refuses {each.part}, and {each.outcome}.")


def _objects(error: dspy.LMError) -> bool:
    """Whether the error may be about the form of the request."""
    invalid = isinstance(error, dspy.LMInvalidRequestError | dspy.LMUnsupportedFeatureError)
    explained = faults.too_long(error) or faults.refused(error) or faults.unknown_model(error)
    return invalid and not explained
