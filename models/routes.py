"""Ways to send one request once. Retries, limits and the cache sit above them."""

import asyncio
import os
from dataclasses import replace
from typing import Any, Protocol
from urllib.parse import urlsplit

import dspy
from dspy import lm15
from dspy._vendor.lm15.transports import StdlibAsyncTransport
from dspy.clients import backend_selection
from dspy.clients.engines.lm15_engine import AsyncLM15Engine, LM15Engine

from ..data.errors import InputError
from ..data.profiles import SERVER_PREFIX as SERVER_PREFIX
from ..data.settings import ModelSettings
from .faults import read_whole_errors

DEFAULT_TIMEOUT = 120.0

_selection: Any = backend_selection


class Route(Protocol):
    async def send(self, request: lm15.Request) -> lm15.Response: ...

    async def close(self) -> None: ...


class EngineRoute:
    """Straight to DSPy's async client, which takes a tenth of the CPU that `dspy.LM` does."""

    def __init__(self, lm: dspy.LM, settings: ModelSettings) -> None:
        selection = _selection.select_backend(lm)
        provider: str = selection.resolution.provider
        key: str | None = selection.clients.get("api_key")
        url = _address(selection)
        timeout = settings.timeout or DEFAULT_TIMEOUT
        self._transport = StdlibAsyncTransport(
            read_timeout=timeout,
            write_timeout=timeout,
            max_connections=settings.concurrency,
            # A proxy cannot reach this machine's loopback.
            trust_env=urlsplit(url or "").hostname not in ("127.0.0.1", "localhost", "::1"),
        )
        config = lm15.RouterConfig(
            api_keys={provider: key} if key else None,
            base_urls={provider: url} if url else None,
            transport=self._transport,
        )
        self._engine: Any = AsyncLM15Engine(config, model_type=lm.model_type)
        self._provider = provider
        self._model: str = selection.resolution.model
        self._client: Any = None

    async def send(self, request: lm15.Request) -> lm15.Response:
        # Made on first use, so that cached work and --dry-run need no key.
        if self._client is None:
            self._client = self._engine.router.lm(f"{self._provider}:{self._model}")
            read_whole_errors(self._client)
        return await self._client.complete(replace(request, model=self._model))

    async def close(self) -> None:
        await self._transport.aclose()


class LMRoute:
    """Through a `dspy.LM` as it is, with its own cache, history and callbacks."""

    def __init__(self, lm: dspy.BaseLM) -> None:
        self._lm: Any = lm

    async def send(self, request: lm15.Request) -> lm15.Response:
        if self._lm.engine is None:
            return await self._lm.acall(request)
        return await asyncio.to_thread(self._lm, request)

    async def close(self) -> None:
        """The LM stays its owner's to close."""


def remote_route(settings: ModelSettings, key: str | None = None) -> Route:
    """The route to a provider or an OpenAI-style server."""
    lm = _lm(settings, key or os.environ.get(settings.api_key_env or "", "").strip())
    if _selection.select_backend(lm).native:
        return EngineRoute(lm, settings)
    return LMRoute(lm)


def resolved(settings: ModelSettings) -> tuple[str, str] | None:
    """DSPy's name for the provider, and the provider's for the model; None if it has no client."""
    found = _selection.select_backend(_lm(settings)).resolution
    return (found.provider, found.model) if found else None


def idle_client(settings: ModelSettings) -> Any:
    """A client like the route's, with no key, to ask where and what it would send.

    None where DSPy has none of its own for the provider, or lacks a setting to make one.
    """
    selection = _selection.select_backend(lm := _lm(settings))
    if not selection.native:
        return None
    provider, url = selection.resolution.provider, _address(selection)
    config = lm15.RouterConfig(
        api_keys={provider: "none"}, base_urls={provider: url} if url else None
    )
    engine: Any = LM15Engine(config, model_type=lm.model_type)
    try:
        return engine.router.lm(f"{provider}:{selection.resolution.model}")
    except lm15.LM15Error:
        return None


def _address(selection: Any) -> str | None:
    return selection.clients.get("api_base") or selection.clients.get("base_url")


def _lm(settings: ModelSettings, key: str | None = None) -> dspy.LM:
    name = settings.name
    timeout = settings.timeout or DEFAULT_TIMEOUT
    options: dict[str, Any] = {"api_key": key} if key else {}
    if settings.base_url:
        # Servers name their models `llama3:8b` or `google/gemma-3`, where no part is a provider.
        name = f"openai/{SERVER_PREFIX.sub('', name)}"
        # The stand-in keeps DSPy from sending a provider's key from the environment there.
        options = {"model_type": "chat", "api_base": settings.base_url, "api_key": key or "none"}
    try:
        return dspy.LM(name, cache=False, num_retries=0, timeout=timeout, **options)
    except (ValueError, lm15.LM15Error) as error:
        raise InputError(f"Model `{name}`: {error}. Correct `name` in rart.toml.") from None
