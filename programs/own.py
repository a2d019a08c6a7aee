"""Calling and copying a module that a user wrote, through its own forward, adapter and LM."""

import asyncio
from collections.abc import Callable, Mapping
from copy import deepcopy
from typing import Any, TypeVar

import dspy

from ..data.errors import RartError, Stopped
from ..models.cache import kept_if_usable
from ..models.endpoint import Failure, without_keys
from ..models.model import Model
from ..models.plain import counted

Read = TypeVar("Read")

_settings: Any = dspy.settings
_DOOMED = (dspy.LMAuthError, dspy.LMBillingError, dspy.LMConfigurationError, dspy.LMTransportError)


def own_lm(module: Any) -> Any:
    """The LM of the first predictor that has one, or else the one that DSPy is configured with."""
    return next((p.lm for p in module.predictors() if p.lm), None) or _settings.lm


def copy_of(module: Any) -> Any:
    """A deep copy on the same LMs, so that their histories and limits stay one."""
    return deepcopy(module, {id(p.lm): p.lm for p in module.predictors() if p.lm})


async def call(
    module: Any,
    inputs: Mapping[str, Any],
    read: Callable[[Any], Read],
    role: str,
    lm: Model | None = None,
) -> Read | Failure:
    """What `read` makes of the prediction. `lm` serves the predictors that have none of their own.

    If the module or `read` raises, its replies are not kept in the call cache.
    """

    def called() -> Read:
        with _settings.context(lm=lm or _settings.lm), counted(role), kept_if_usable():
            return read(module(**inputs))

    try:
        return await asyncio.to_thread(called)
    except RartError:
        raise
    except Exception as error:
        cause = without_keys(" ".join(f"{type(error).__name__}: {error}".split()))[:300]
        if isinstance(error, _DOOMED):
            raise Stopped(f"The {role}'s model: {cause}. Check it, and run this again.") from None
        return Failure(cause)


def runs_own_code(module: Any, built_in: Any) -> bool:
    """Whether a module must be called, since the built-in one's fast path would skip its code."""
    return module.__class__.forward is not built_in.forward
