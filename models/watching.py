"""Calls that DSPy's history, callbacks and usage tracking see.

Bulk work skips DSPy's layers for speed. It goes through them as soon as anything is watching.
"""

from collections.abc import Awaitable, Callable, Generator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, is_dataclass
from functools import cache
from typing import Any, TypeVar, cast

import dspy

from .internals import has_callbacks
from .replies import Failure

Result = TypeVar("Result")

_settings: Any = dspy.settings


@contextmanager
def watched() -> Generator[None]:
    """Keep every call in its model's history, as a call of a module does."""
    with _settings.context(rart_watched=True):
        yield


def is_watched(lm: dspy.BaseLM) -> bool:
    wants_history = _settings.get("caller_modules") or _settings.get("rart_watched")
    if wants_history and not _settings.get("disable_history"):
        return True
    return _settings.get("usage_tracker") is not None or has_callbacks(lm)


async def traced(
    name: str, inputs: Mapping[str, Any], work: Callable[[], Awaitable[Result]]
) -> Result:
    """Do one row's work, which callbacks see as the call of a module with this name.

    Its requests then share one trace. Inside a module's own call, this adds nothing.
    """
    if not has_callbacks(None) or _settings.get("caller_modules"):
        return await work()
    row = _named(name)(work)
    # DSPy's own wrappers have arguments of these names.
    await row.acall(**{f"{k}_" if k in ("self", "instance") else k: v for k, v in inputs.items()})
    return row.result


class _Row(dspy.Module):
    def __init__(self, work: Callable[[], Awaitable[object]]) -> None:
        module: Any = super()
        module.__init__()
        self._work = work

    async def aforward(self, /, **_: Any) -> dspy.Prediction:
        self.result = await self._work()
        return dspy.Prediction(**_fields(self.result))


@cache
def _named(name: str) -> Any:
    return type(name, (_Row,), {})


def _fields(result: object) -> dict[str, Any]:
    if isinstance(result, Failure):
        return {"error": result.cause}
    if is_dataclass(result) and not isinstance(result, type):
        return asdict(result)
    return cast("dict[str, Any]", result) if isinstance(result, dict) else {"result": result}
