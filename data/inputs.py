"""A judge's named inputs, and how a row holds them as a context and an output.

The output is the text that is judged, and that the gate may have rewritten. The context has the
other inputs by name, so rows that share those stay in one split.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

from .errors import InputError
from .files import to_json

PAIR = ("output_a", "output_b")
_USUAL_OUTPUTS = ("output", "outputs", "answer", "response")


@dataclass(frozen=True)
class Inputs:
    names: tuple[str, ...] = ("context", "output")

    @cached_property
    def judged(self) -> tuple[str, ...]:
        """The input that is the output: a pair, one that is named so, or else the last."""
        if set(PAIR) <= set(self.names):
            return PAIR
        return (next((name for name in _USUAL_OUTPUTS if name in self.names), self.names[-1]),)

    @cached_property
    def others(self) -> tuple[str, ...]:
        return tuple(name for name in self.names if name not in self.judged)

    @property
    def usual(self) -> bool:
        return self.names == ("context", "output")

    def split(self, values: Mapping[str, Any]) -> tuple[Any, str]:
        """The context and the output. `join` gives the values back."""
        if self.usual:
            return values.get("context", ""), self._needed(values, "output")
        given = {"context": ""} | dict(values)
        context = {name: self._needed(given, name) for name in self.others}
        if self.judged == PAIR:
            pair = to_json({name: self._needed(given, name) for name in PAIR})
            return context["context"] if self.others == ("context",) else context, pair
        name = self.judged[0]
        value = self._needed(given, name)
        if isinstance(value, str):
            return context, value
        if (reply := _last_reply(value)) is not None:
            return context | {name: _with_reply(value, "")}, reply
        return context | {name: None}, to_json(value)

    def join(
        self, context: Any, output: str, more: Mapping[str, Any] | None = None
    ) -> dict[str, Any]:
        """Each input by name. One that the context lacks is looked for in `more`."""
        if self.usual:
            return {"context": context, "output": output}
        held = cast(dict[str, Any], context if isinstance(context, dict) else {})
        values: dict[str, Any] = {**(more or {}), **held}
        if self.judged == PAIR and self.others == ("context",):
            values["context"] = context
        elif len(self.others) == 1 and (context or self.others == ("context",)):
            values.setdefault(self.others[0], context)
        name = self.judged[0]
        if self.judged == PAIR:
            pair: Any = _parsed(output)
            values |= pair if isinstance(pair, dict) else dict[str, Any]()
        elif _last_reply(values.get(name)) is not None:
            values[name] = _with_reply(values[name], output)
        else:
            values[name] = _parsed(output) if name in held else output
        return {name: self._needed(values, name) for name in self.names}

    def _needed(self, values: Mapping[str, Any], name: str) -> Any:
        if values.get(name) is None:
            raise InputError(f"`{name}` is missing, and the judge reads {', '.join(self.names)}")
        return values[name]


def _last_reply(chat: Any) -> str | None:
    """The text of a chat's last turn, if that is the assistant's."""
    match chat:
        case [*_, {"role": "assistant", "content": str(text)}]:
            return text
        case _:
            return None


def _with_reply(chat: Any, text: str) -> list[Any]:
    return [*chat[:-1], chat[-1] | {"content": text}]


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text
