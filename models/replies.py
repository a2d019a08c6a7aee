"""A reply as rart keeps it, and the way to and from DSPy's types."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self, cast

from dspy import lm15


@dataclass(frozen=True)
class Failure:
    """Why a call gave nothing usable. It costs one row an ERROR, and the job goes on."""

    cause: str


class Tokens(NamedTuple):
    """What a call used. The last two are the parts of `input` that a provider's cache took."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0


@dataclass(frozen=True)
class Reply:
    """A model's text and, if they were asked for, its log-probabilities in OpenAI's shape.

    `tokens` are the fields of `Tokens`, or the first two. `seconds` is how long it took when
    it was paid for, if that is known.
    """

    text: str
    logprobs: list[dict[str, Any]] | None = None
    tokens: Sequence[int] = (0, 0)
    seconds: float | None = field(default=None, compare=False)

    @classmethod
    def of(cls, response: lm15.Response, seconds: float | None) -> Self:
        # A reply may hold half of a surrogate pair, which no file can.
        text = (
            _text(response.message.parts, response.provider_data).encode(errors="replace").decode()
        )
        return cls(text, listed_logprobs(response.logprobs), tokens_of(response), seconds)

    def response(self, model: str, paid: lm15.Response | None) -> lm15.Response:
        """The same from the cache as when `paid` came, but that a cached reply used no tokens."""
        logprobs = tuple(
            lm15.TokenLogprob(
                step["token"],
                step["logprob"],
                top=tuple(lm15.TopLogprob(**top) for top in step["top_logprobs"]),
            )
            for step in self.logprobs or ()
        )
        return lm15.Response(
            None,
            model,
            lm15.Message.assistant(self.text),
            paid.finish_reason if paid else "stop",
            paid.usage if paid else lm15.Usage(),
            logprobs=logprobs or None,
        )


def listed_logprobs(steps: Iterable[lm15.TokenLogprob] | None) -> list[dict[str, Any]] | None:
    """The `logprobs` of a response or a prediction, in OpenAI's shape."""
    listed = [
        {
            "token": step.token,
            "logprob": step.logprob,
            "top_logprobs": [{"token": top.token, "logprob": top.logprob} for top in step.top],
        }
        for step in steps or ()
    ]
    return listed or None


def tokens_of(response: lm15.Response) -> Tokens:
    used = response.usage
    counts = used.input_tokens, used.output_tokens, used.cache_read_tokens, used.cache_write_tokens
    return Tokens(*(count or 0 for count in counts))


def text_messages(prompt: Any) -> list[dict[str, str]]:
    """The text of a request or of an adapter's prompt, as chat messages."""
    turns = [{"role": each.role, "content": _text(each.parts)} for each in prompt.messages]
    if not prompt.system:
        return turns
    system = prompt.system if isinstance(prompt.system, str) else _text(prompt.system)
    return [{"role": "system", "content": system}, *turns]


def _text(parts: Iterable[object], body: object = None) -> str:
    return "".join(
        part.text if isinstance(part, lm15.TextPart) else _as_written(part.value, body)
        for part in parts
        if isinstance(part, lm15.TextPart | lm15.DataPart)
    )


def _as_written(value: object, body: object) -> str:
    """The model's own text of a value. DSPy parses it, and keeps the last of a key given twice."""
    for text in _strings(body):
        with suppress(ValueError, RecursionError):
            if text.lstrip().startswith("{") and json.loads(text) == value:
                return text
    return json.dumps(value, ensure_ascii=False)


def _strings(body: object) -> Iterator[str]:
    """Each protocol has the text in another place."""
    if isinstance(body, str):
        yield body
    elif isinstance(body, dict):
        yield from _strings(list(cast("dict[str, object]", body).values()))
    elif isinstance(body, list):
        for each in cast("list[object]", body):
            yield from _strings(each)
