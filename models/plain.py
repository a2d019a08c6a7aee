"""A user's own `dspy.LM`. It is called as it is, and its calls are entered in the open ledgers."""

import asyncio
import time
from collections.abc import Generator, Mapping
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any

import dspy
from dspy import lm15
from dspy.utils import BaseCallback, DummyLM

from ..data.errors import Stopped
from ..data.files import digest
from ..data.models import ModelSettings
from . import faults
from .catalogue import cost, price
from .internals import is_cached, posts_to_responses
from .ledger import BudgetSpent, Usage, admit, capped, record
from .replies import Tokens, tokens_of
from .routes import unstored
from .wire import CLIENT_KEYS, spelled_out

_dspy: Any = dspy
_CONTROLS = {"cache", "rollout_id"}

# The options of the call under way that no request holds, such as `rollout_id`.
call_options: ContextVar[Mapping[str, Any] | None] = ContextVar("call_options", default=None)


class SelfCounting:
    """Marks an LM that enters its own calls in the ledgers."""


class PlainRoute:
    """Through the LM's own cache, retries, history and callbacks."""

    def __init__(self, lm: dspy.BaseLM, role: str) -> None:
        self._lm: Any = lm
        self._role = role

    async def send(self, request: lm15.Request) -> lm15.Response:
        lm, given = self._lm, call_options.get() or {}
        options = {k: v for k, v in given.items() if k in CLIENT_KEYS | _CONTROLS}
        request = unstored(request) if posts_to_responses(lm) else request
        with ExitStack() as stack:
            if isinstance(lm, DummyLM):
                # It writes its answers' fields as the current adapter would, and we read JSON.
                stack.enter_context(_dspy.context(adapter=_dspy.JSONAdapter()))
            meter = stack.enter_context(_metered(self._role, lm, request, options))
            try:
                if lm.engine is None:
                    meter.outputs = await lm.acall(request, **options)
                else:
                    meter.outputs = await asyncio.to_thread(lm, request, **options)
            except dspy.LMError as error:
                # The endpoint tells whether a 403 is about the item or about the key.
                if not faults.may_be_the_items(error) or error.status == 405:
                    _stop_if_doomed(lm, error)
                raise
        return meter.outputs

    async def close(self) -> None:
        """The LM stays its owner's to close."""


@contextmanager
def counted(role: str) -> Generator[None]:
    """Enter the calls of every plain LM in the open ledgers, while a user's program runs.

    A hit of DSPy's cache counts as cached. A call past a cap is not sent, and the block raises
    `BudgetSpent`. If the program raises an LM's error that dooms every call, such as a wrong key,
    the block raises `Stopped`.
    """
    counter = _Counter(role)
    others = [each for each in _dspy.settings.get("callbacks") if not isinstance(each, _Counter)]
    try:
        # First, so that no other callback sees the start of a call that is then refused.
        with _dspy.context(callbacks=[counter, *others]):
            yield
    except _Refused:
        pass
    except dspy.LMError as error:
        if lm := counter.failed.get(error):
            _stop_if_doomed(lm, error)
        raise
    if counter.refusal:
        raise counter.refusal


class _Refused(BaseException):
    """Stops a call from a callback, where DSPy would log an Exception and go on."""


class _Counter(BaseCallback):
    def __init__(self, role: str) -> None:
        self._role = role
        self._open: dict[str, tuple[ExitStack, _Meter, dspy.BaseLM]] = {}
        self.failed: dict[BaseException, dspy.BaseLM] = {}
        self.refusal: BudgetSpent | None = None

    def on_lm_start(self, call_id: str, instance: Any, inputs: dict[str, Any]) -> None:
        metered = isinstance(_dspy.settings.get("usage_tracker"), _Meter)
        if metered or isinstance(instance, SelfCounting):
            return
        controls = {key: inputs[key] for key in _CONTROLS if inputs.get(key) is not None}
        options: dict[str, Any] = inputs.get("options", {}) | controls
        prompt, stack = inputs.get("prompt") or options.pop("request", None), ExitStack()
        try:
            admit(_key(instance, prompt, options))
            meter = stack.enter_context(_metered(self._role, instance, prompt, options))
        except BudgetSpent as refusal:
            self.refusal = refusal
            raise _Refused from None
        self._open[call_id] = stack, meter, instance

    def on_lm_end(self, call_id: str, outputs: Any, exception: BaseException | None = None) -> None:
        if call_id in self._open:
            stack, meter, lm = self._open.pop(call_id)
            meter.outputs = outputs
            stack.close()
            if exception:
                self.failed[exception] = lm


class _Meter:
    """Stands before DSPy's usage tracker, which hears of every reply but a cached one."""

    def __init__(self) -> None:
        self._tracker = _dspy.settings.get("usage_tracker")
        self.paid: list[dict[str, Any]] = []
        self.outputs: Any = None

    def add_usage(self, lm: str, usage_entry: dict[str, Any]) -> None:
        self.paid.append(usage_entry)
        if self._tracker is not None:
            self._tracker.add_usage(lm, usage_entry)


@contextmanager
def _metered(
    role: str, lm: dspy.BaseLM, prompt: Any, options: Mapping[str, Any]
) -> Generator[_Meter]:
    """Enter one call. The caller sets `outputs` if it is answered."""
    # Only a cap needs to know beforehand that the call will be free.
    entered = int(not (capped() and is_cached(lm, prompt, options)))
    record(role, Usage(calls=entered))
    meter, start = _Meter(), time.monotonic()
    with _dspy.context(usage_tracker=meter):
        yield meter
    if meter.outputs is None:
        return
    seconds, tokens = None, Tokens()
    if meter.paid:
        seconds = time.monotonic() - start
        tokens = Tokens(*map(sum, zip(*map(_tokens, meter.paid), strict=True)))
    else:
        record(role, Usage(calls=-entered))
        tokens = tokens_of(meter.outputs) if isinstance(meter.outputs, lm15.Response) else tokens
    record(role, Usage.of_reply(tokens, _cost(lm, tokens), seconds, cached=not meter.paid))


def address(lm: dspy.BaseLM) -> str | None:
    """The server that the user named, if any."""
    options: dict[str, Any] = vars(lm)["kwargs"]
    return options.get("api_base") or options.get("base_url")


def _tokens(usage: Mapping[str, Any]) -> Tokens:
    counts: dict[str, Any] = {**usage, **(usage.get("prompt_tokens_details") or {})}
    keys = "prompt_tokens", "completion_tokens", "cached_tokens", "cache_creation_tokens"
    return Tokens(*(counts.get(key) or 0 for key in keys))


def _cost(lm: dspy.BaseLM, tokens: Tokens) -> float | None:
    hosted = isinstance(lm, dspy.LM) and isinstance(lm.engine, str) and not address(lm)
    return cost(price(ModelSettings(name=lm.model)), tokens) if hosted else None


def _key(lm: Any, prompt: Any, options: Mapping[str, Any]) -> str:
    shaping = {k: v for k, v in (lm.kwargs | options).items() if k not in CLIENT_KEYS}
    return digest([lm.model, address(lm), spelled_out([prompt, shaping])])


def _stop_if_doomed(lm: dspy.BaseLM, error: dspy.LMError) -> None:
    url = address(lm)
    no_such_path = faults.unknown_model(error) or error.status in (405, 501)
    if no_such_path and url and lm.model.startswith("openai/") and lm.model_type != "chat":
        advice = (
            "DSPy posts to /responses, which many servers do not have. "
            'Pass model_type="chat" to dspy.LM(...), and check the name and `api_base`'
        )
    elif faults.unknown_model(error):
        advice = "Check the name and `api_base` that dspy.LM(...) is given"
    elif isinstance(error, dspy.LMBillingError):
        advice = "Check the account's credit"
    elif isinstance(error, dspy.LMAuthError | dspy.LMNotConfiguredError) and error.status != 403:
        advice = "Check the `api_key` that dspy.LM(...) is given, or the provider's variable"
    elif isinstance(error, dspy.LMTransportError) and not vars(lm)["history"]:
        advice = "Check that the server is up, and the `api_base` that dspy.LM(...) is given"
    else:
        return
    cause = faults.cause(error, key=vars(lm)["kwargs"].get("api_key")).rstrip(".")
    raise Stopped(f"Model `{lm.model}`{f' at {url}' if url else ''}: {cause}. {advice}.") from None
