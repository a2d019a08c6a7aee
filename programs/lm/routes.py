"""Ways to send one request once. Retries, limits and the cache sit above them."""

import asyncio
import os
import re
from dataclasses import replace
from typing import Any, Protocol
from urllib.parse import urlsplit

import dspy
from dspy import lm15
from dspy._vendor.lm15.transports import StdlibAsyncTransport
from dspy.clients import backend_selection, model_metadata
from dspy.clients.engines.lm15_engine import AsyncLM15Engine

from ...data.errors import InputError
from ...data.settings import ModelSettings, Price

DEFAULT_TIMEOUT = 120.0
SERVER_PREFIX = re.compile("^(openai|ollama|ollama_chat|vllm|hosted_vllm|lm_studio)/")

_selection: Any = backend_selection
_metadata: Any = model_metadata


class Route(Protocol):
    async def send(self, request: lm15.Request) -> lm15.Response: ...

    async def close(self) -> None: ...


class EngineRoute:
    """Straight to DSPy's async client, which takes a tenth of the CPU that `dspy.LM` does."""

    def __init__(self, lm: dspy.LM, settings: ModelSettings) -> None:
        selection = _selection.select_backend(lm)
        provider: str = selection.resolution.provider
        key: str | None = selection.clients.get("api_key")
        url: str | None = selection.clients.get("api_base") or selection.clients.get("base_url")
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
        self._client = self._client or self._engine.router.lm(f"{self._provider}:{self._model}")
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
    key = key or os.environ.get(settings.api_key_env or "", "").strip()
    if settings.base_url:
        # The stand-in keeps DSPy from sending a provider's key from the environment there.
        lm = _lm(settings, model_type="chat", api_base=settings.base_url, api_key=key or "none")
    else:
        lm = _lm(settings, **({"api_key": key} if key else {}))
    if _selection.select_backend(lm).native:
        return EngineRoute(lm, settings)
    return LMRoute(lm)


def catalogued(settings: ModelSettings) -> dict[str, Any]:
    """What DSPy's bundled catalogue knows of a hosted model; nothing for a user's own server."""
    if settings.embedded or settings.base_url:
        return {}
    route = _selection.select_backend(_lm(settings)).resolution
    return _metadata.model_info(route.provider, route.model) if route else {}


def price(settings: ModelSettings) -> Price | None:
    if settings.price or settings.embedded:
        return settings.price or Price(input=0, output=0)
    known = catalogued(settings)
    if "input_cost_per_token" not in known or "output_cost_per_token" not in known:
        return None
    return Price(
        input=known["input_cost_per_token"] * 1e6, output=known["output_cost_per_token"] * 1e6
    )


def _lm(settings: ModelSettings, **options: Any) -> dspy.LM:
    name = settings.name
    timeout = settings.timeout or DEFAULT_TIMEOUT
    if settings.base_url:
        # Servers name their models `llama3:8b` or `google/gemma-3`, where no part is a provider.
        name = f"openai/{SERVER_PREFIX.sub('', name)}"
    try:
        return dspy.LM(name, cache=False, num_retries=0, timeout=timeout, **options)
    except (ValueError, lm15.LM15Error) as error:
        raise InputError(f"Model `{name}`: {error}. Correct `name` in rart.toml.") from None
