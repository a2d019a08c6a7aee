"""A reply as rart keeps it, and the way to and from DSPy's types."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from dspy import lm15


@dataclass(frozen=True)
class Failure:
    """Why a call gave nothing usable. It costs one row an ERROR, and the job goes on."""

    cause: str


@dataclass(frozen=True)
class Reply:
    """A model's text and, if they were asked for, its log-probabilities in OpenAI's shape.

    `seconds` is how long it took when it was paid for, if that is known.
    """

    text: str
    logprobs: list[dict[str, Any]] | None = None
    tokens: Sequence[int] = (0, 0)
    seconds: float | None = field(default=None, compare=False)

    @classmethod
    def of(cls, response: lm15.Response, seconds: float | None) -> Self:
        # A reply may hold half of a surrogate pair, which no file can.
        text = _text(response.message.parts).encode(errors="replace").decode()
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


def tokens_of(response: lm15.Response) -> tuple[int, int]:
    return response.usage.input_tokens or 0, response.usage.output_tokens or 0


def text_messages(prompt: Any) -> list[dict[str, str]]:
    """The text of a request or of an adapter's prompt, as chat messages."""
    turns = [{"role": each.role, "content": _text(each.parts)} for each in prompt.messages]
    if not prompt.system:
        return turns
    system = prompt.system if isinstance(prompt.system, str) else _text(prompt.system)
    return [{"role": "system", "content": system}, *turns]


def _text(parts: Iterable[object]) -> str:
    return "".join(
        part.text if isinstance(part, lm15.TextPart) else json.dumps(part.value, ensure_ascii=False)
        for part in parts
        if isinstance(part, lm15.TextPart | lm15.DataPart)
    )
