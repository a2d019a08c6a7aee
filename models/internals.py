"""Every name of DSPy's that rart uses and DSPy does not document. They are why DSPy is pinned."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from typing import Any
from urllib.parse import urlsplit

import dspy
from dspy import lm15

_dspy: Any = dspy


def _private(module: str) -> Any:
    return import_module(f"dspy.{module}")


_callback, _errors = _private("utils.callback"), _private("clients.errors")


@dataclass(frozen=True)
class Backend:
    """Where DSPy sends an LM's requests. `native` is whether it has a client of its own there."""

    native: bool
    provider: str
    model: str
    url: str | None
    key: str | None = field(repr=False)


def backend(lm: dspy.LM) -> Backend | None:
    chosen = _private("clients.backend_selection").select_backend(lm)
    if not (found := chosen.resolution):
        return None
    url = chosen.clients.get("api_base") or chosen.clients.get("base_url")
    return Backend(chosen.native, found.provider, found.model, url, chosen.clients.get("api_key"))


def posts_to_responses(lm: dspy.BaseLM) -> bool:
    """Whether the LM speaks OpenAI's Responses protocol, as DSPy may choose by itself."""
    if not isinstance(lm, dspy.LM) or not isinstance(lm.engine, str):
        return False
    # What is wrong with the LM is for its first call to say.
    with suppress(dspy.LMError, lm15.LM15Error, ValueError):
        return _private("clients.backend_selection").select_backend(lm).model_type == "responses"
    return False


def async_router(to: Backend, timeout: float, connections: int) -> tuple[Any, Any]:
    """A maker of async clients, and the transport that they share."""
    transport = _private("_vendor.lm15.transports").StdlibAsyncTransport(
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


def reread_errors(client: Any, read: Callable[[Callable[[int, str], Any], int, str], Any]) -> None:
    """Put `read(the client's own reader, status, body)` in the place of its reader of errors."""
    client._inner.normalize_error = partial(read, client._inner.normalize_error)


def model_info(provider: str, model: str, **where: Any) -> dict[str, Any]:
    """The entry in DSPy's bundled catalogue; empty if there is none."""
    return _private("clients.model_metadata").model_info(provider, model, **where)


def request_for(lm: dspy.BaseLM, prompt: Any, options: Mapping[str, Any]) -> lm15.Request:
    """The request that `lm` makes of a text or an adapter's prompt, and generation options."""
    return _private("clients.requests").build_request(lm, prompt, dict(options))


def adapter_request(predictor: Any, inputs: Mapping[str, Any], like: Any = None) -> lm15.Request:
    """What the configured adapter would send for a predictor. Its `format` skips some steps.

    A model that reasons by itself is not asked for a plan, so the probe is made `like` the LM.
    """
    probe, adapter = _Probe(), _dspy.settings.adapter or _dspy.XMLAdapter()
    probe.supports_reasoning = bool(like and like.supports_reasoning)
    options: dict[str, Any] = {**(like.kwargs if like else {}), **predictor.config}
    thinking = {
        k: options[k] for k in ("reasoning", "reasoning_effort", "thinking") if k in options
    }
    lm = _dspy.BaseLM("probe", cache=False, num_retries=0, engine=probe)
    with unwatched(), suppress(dspy.AdapterParseError):
        adapter(lm, thinking, predictor.signature, predictor.demos, dict(inputs))
    return probe.requests[0]


def unwatched() -> AbstractContextManager[None]:
    """For a call that no callback, tracker or history is to see, as one behind a `Model`."""
    return _dspy.context(callbacks=[], usage_tracker=None, send_stream=None, disable_history=True)


class BuildsRequests:
    """Adapters let an LM build their request, so that a provider's own options are translated."""

    def build_request(self, prompt: Any, options: Mapping[str, Any] | None) -> lm15.Request:
        raise NotImplementedError

    def _build_adapter_request(
        self, prompt: Any, options: Mapping[str, Any] | None
    ) -> lm15.Request:
        return self.build_request(prompt, options)


def as_lm_error(error: Exception, model: str) -> Exception:
    """The `dspy.LMError` that a `dspy.LM` would raise for an error of its client."""
    return _errors.wrap_error(error, model=model)


def is_cached(lm: dspy.BaseLM, prompt: Any, options: Mapping[str, Any]) -> bool:
    """Whether DSPy's cache is known to hold the reply to `lm(prompt, **options)`."""
    execution, rest = _private("clients.execution"), dict(options)
    controls = {name: rest.pop(name, None) for name in ("cache", "rollout_id")}
    # What is wrong with the call is for the call to say.
    with suppress(TypeError, ValueError, dspy.LMError):
        return execution._cached(lm, execution.prepare(lm, prompt, rest, **controls)) is not None
    return False


def has_callbacks(instance: object) -> bool:
    """Whether any callback listens to it. Only DSPy knows those from `register_callback`."""
    return bool(_callback._get_active_callbacks(instance))


def gepa_proposer(adapter: dspy.Adapter) -> Any:
    """GEPA's own proposer of instructions, on another adapter."""
    return _private("teleprompt.gepa.instruction_proposal").InstructionProposer(adapter=adapter)


class _Probe:
    """An engine that keeps its requests, and sends none."""

    supports_reasoning = False

    def __init__(self) -> None:
        self.requests: list[lm15.Request] = []

    def complete(self, request: lm15.Request) -> lm15.Response:
        self.requests.append(request)
        return lm15.Response(None, request.model, lm15.Message.assistant("."), "stop", lm15.Usage())
