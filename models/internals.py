"""Every name of DSPy's that rart uses and DSPy does not document, each with a way to do without.

A release of DSPy may move or change any of these. rart then takes DSPy's public path, which is
slower, and knows less of hosted models.
"""

import importlib
import inspect
from collections.abc import Callable, Generator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from typing import Any
from urllib.parse import urlsplit

import dspy
from dspy import lm15

_dspy: Any = dspy
# What using a name raises once its shape has changed.
_CHANGED = (AttributeError, TypeError)


@cache
def private(module: str, name: str) -> Any:
    """None if this release of DSPy has no such name."""
    try:
        return getattr(importlib.import_module(f"dspy.{module}"), name, None)
    except ImportError:
        return None


@dataclass(frozen=True)
class Backend:
    """Where DSPy sends an LM's requests. `native` is whether it has a client of its own there."""

    native: bool
    provider: str
    model: str
    url: str | None
    key: str | None = field(repr=False)


def backend(lm: dspy.LM) -> Backend | None:
    with suppress(*_CHANGED):
        chosen = private("clients.backend_selection", "select_backend")(lm)
        if found := chosen.resolution:
            url = chosen.clients.get("api_base") or chosen.clients.get("base_url")
            key = chosen.clients.get("api_key")
            return Backend(chosen.native, found.provider, found.model, url, key)
    return None


def async_router(to: Backend, timeout: float, connections: int) -> tuple[Any, Any] | None:
    """A maker of async clients, and the transport that they share."""
    with suppress(*_CHANGED):
        transport = private("_vendor.lm15.transports", "StdlibAsyncTransport")(
            read_timeout=timeout,
            write_timeout=timeout,
            max_connections=connections,
            # A proxy cannot reach this machine's loopback.
            trust_env=urlsplit(to.url or "").hostname not in ("127.0.0.1", "localhost", "::1"),
        )
        config = lm15.RouterConfig(
            api_keys={to.provider: to.key} if to.key else None,
            base_urls={to.provider: to.url} if to.url else None,
            transport=transport,
        )
        return lm15.AsyncLMRouter(config), transport
    return None


def reread_errors(client: Any, read: Callable[[Callable[[int, str], Any], int, str], Any]) -> None:
    """Put `read(the client's own reader, status, body)` in the place of its reader of errors."""
    with suppress(*_CHANGED):
        reader = client._inner
        own = reader.normalize_error

        def normalize_error(status: int, body: str) -> Any:
            return read(own, status, body)

        reader.normalize_error = normalize_error


def model_info(provider: str, model: str, **where: Any) -> dict[str, Any]:
    """The entry in DSPy's bundled catalogue; empty if there is none."""
    with suppress(*_CHANGED):
        return private("clients.model_metadata", "model_info")(provider, model, **where)
    return {}


def request_for(lm: dspy.BaseLM, prompt: Any, options: Mapping[str, Any]) -> lm15.Request:
    """The request that `lm` makes of a text or an adapter's prompt, and generation options."""
    build = private("clients.requests", "build_request")
    if _takes(build, lm, prompt, options):
        return build(lm, prompt, dict(options))
    probe = _Probe()
    probe.call(lm.model, ".", options)
    config = probe.requests[0].config
    if isinstance(prompt, str):
        return lm15.Request(lm.model, (lm15.Message.user(prompt),), config=config)
    return lm15.Request(lm.model, prompt.messages, prompt.system, config=config)


def adapter_request(predictor: Any, inputs: Mapping[str, Any]) -> lm15.Request:
    """What the configured adapter would send for a predictor. Its `format` skips some steps."""
    probe, adapter = _Probe(), _dspy.settings.adapter or _dspy.XMLAdapter()
    with probe.lm("probe") as lm, suppress(dspy.AdapterParseError):
        adapter(lm, {}, predictor.signature, predictor.demos, dict(inputs))
    return probe.requests[0]


class BuildsRequests:
    """Adapters let an LM build their request, so that a provider's own options are translated.

    Where they no longer do, they build it from `kwargs` as for any custom LM.
    """

    def build_request(self, prompt: Any, options: Mapping[str, Any] | None) -> lm15.Request:
        raise NotImplementedError

    def _build_adapter_request(
        self, prompt: Any, options: Mapping[str, Any] | None
    ) -> lm15.Request:
        return self.build_request(prompt, options)


def as_lm_error(error: Exception, model: str) -> Exception:
    """The `dspy.LMError` that a `dspy.LM` would raise for an error of its client."""
    with suppress(*_CHANGED):
        return private("clients.errors", "wrap_error")(error, model=model)
    try:
        _Probe(error).call(model, ".", {})
    except dspy.LMError as wrapped:
        return wrapped
    return error


def is_cached(lm: dspy.BaseLM, prompt: Any, options: Mapping[str, Any]) -> bool:
    """Whether DSPy's cache is known to hold the reply to `lm(prompt, **options)`."""
    prepare, cached = (private("clients.execution", name) for name in ("prepare", "_cached"))
    rest = dict(options)
    controls = {name: rest.pop(name, None) for name in ("cache", "rollout_id")}
    with suppress(*_CHANGED, ValueError, dspy.LMError):
        return cached(lm, prepare(lm, prompt, rest, **controls)) is not None
    return False


def has_callbacks(instance: object) -> bool:
    """Whether any callback listens to it. Only DSPy knows those from `register_callback`."""
    try:
        return bool(private("utils.callback", "_get_active_callbacks")(instance))
    except _CHANGED:
        return bool(_dspy.settings.get("callbacks") or getattr(instance, "callbacks", None))


def gepa_proposer(adapter: dspy.Adapter) -> Any:
    """GEPA's own proposer of instructions on another adapter; None leaves GEPA its default."""
    with suppress(*_CHANGED):
        proposer = private("teleprompt.gepa.instruction_proposal", "InstructionProposer")
        return proposer(adapter=adapter)
    return None


def _takes(function: Any, *arguments: object) -> bool:
    """For a function whose own TypeError is news for the user."""
    try:
        inspect.signature(function).bind(*arguments)
    except TypeError:
        return False
    return True


class _Probe:
    """An engine that sends nothing, to see by public means what DSPy does around a call."""

    def __init__(self, error: Exception | None = None) -> None:
        self._error = error
        self.requests: list[lm15.Request] = []

    @contextmanager
    def lm(self, model: str) -> Generator[Any]:
        with _dspy.context(
            callbacks=[], usage_tracker=None, send_stream=None, disable_history=True
        ):
            yield _dspy.BaseLM(model, cache=False, num_retries=0, engine=self)

    def call(self, model: str, prompt: str, options: Mapping[str, Any]) -> None:
        with self.lm(model) as lm:
            lm(prompt, **options)

    def complete(self, request: lm15.Request) -> lm15.Response:
        if self._error:
            raise self._error
        self.requests.append(request)
        return lm15.Response(None, request.model, lm15.Message.assistant("."), "stop", lm15.Usage())
