"""Where a request goes, and ways to send it once. Retries, limits and the cache sit above them."""

import asyncio
import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Protocol
from urllib.parse import urlsplit

import dspy
from dspy import lm15

from ..data.errors import InputError
from ..data.models import Models, ModelSettings, RoleName
from ..data.profiles import SERVER_PREFIX, prefix
from .faults import read_whole
from .internals import Backend, async_router, backend, posts_to_responses, reread_errors, unwatched

DEFAULT_TIMEOUT = 120.0


class Route(Protocol):
    async def send(self, request: lm15.Request) -> lm15.Response: ...

    async def close(self) -> None: ...


class EngineRoute:
    """Straight to DSPy's async client, which takes a tenth of the CPU that `dspy.LM` does."""

    def __init__(self, to: Backend, router: Any, transport: Any, stores: bool) -> None:
        self._provider, self._model, self._stores = to.provider, to.model, stores
        self._router, self._transport = router, transport
        self._client: Any = None

    async def send(self, request: lm15.Request) -> lm15.Response:
        # Made on first use, so that cached work and --dry-run need no key.
        if self._client is None:
            self._client = self._router.lm(f"{self._provider}:{self._model}")
            reread_errors(self._client, read_whole)
        request = unstored(request) if self._stores else request
        return await self._client.complete(replace(request, model=self._model))

    async def close(self) -> None:
        await self._transport.aclose()


class LMRoute:
    """Through DSPy's public `dspy.LM`, where there is no client to go straight to."""

    def __init__(self, lm: dspy.BaseLM) -> None:
        self._lm: Any = lm

    async def send(self, request: lm15.Request) -> lm15.Response:
        request = unstored(request) if posts_to_responses(self._lm) else request
        with unwatched():
            return await asyncio.to_thread(self._lm, replace(request, model=self._lm.model))

    async def close(self) -> None:
        self._lm.close()


def unstored(request: lm15.Request) -> lm15.Request:
    """OpenAI's /responses keeps a request for 30 days or more, unless it is told not to."""
    if request.config.store is not None:
        return request
    return replace(request, config=replace(request.config, store=False))


def remote_route(settings: ModelSettings, key: str | None = None) -> Route:
    """The route to a provider or an OpenAI-style server."""
    lm = _lm(settings, key or os.environ.get(settings.api_key_env or "", "").strip())
    to, timeout = backend(lm), settings.timeout or DEFAULT_TIMEOUT
    if to and to.native:
        return EngineRoute(
            to, *async_router(to, timeout, settings.concurrency), posts_to_responses(lm)
        )
    return LMRoute(lm)


def resolved(settings: ModelSettings) -> tuple[str, str] | None:
    """DSPy's name for the provider, and the provider's for the model; None if it has no client."""
    to = backend(_lm(settings))
    return (to.provider, to.model) if to else None


def idle_client(settings: ModelSettings) -> Any:
    """A client like the route's, with no key, to ask where and what it would send.

    None where DSPy has none of its own for the provider, or lacks a setting to make one.
    """
    to = backend(_lm(settings))
    if not to or not to.native:
        return lm15.OpenAIChatLM("none", base_url=settings.base_url) if settings.base_url else None
    config = lm15.RouterConfig(
        api_keys={to.provider: "none"}, base_urls={to.provider: to.url} if to.url else None
    )
    try:
        return lm15.LMRouter(config).lm(f"{to.provider}:{to.model}")
    except lm15.LM15Error:
        return None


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


@dataclass(frozen=True)
class Destination:
    role: str
    model: str
    host: str

    def __str__(self) -> str:
        return f"The {self.role} is `{self.model}`, on {self.host}."


def destinations(models: Models, roles: Iterable[RoleName]) -> list[Destination]:
    """Each role's model and host. It needs no key, and calls nothing."""
    found: dict[str, ModelSettings] = {role: models.for_role(role) for role in roles}
    if "meta_judge" in found and models.test_meta_judge:
        found["test_meta_judge"] = models.under(models.test_meta_judge)
    return [Destination(role, own.name, host(own)) for role, own in found.items()]


def host(settings: ModelSettings) -> str:
    """The host and port, also where a variable of the environment moves a provider's address."""
    if settings.embedded:
        return "this machine"
    url: str | None = settings.base_url or getattr(idle_client(settings), "base_url", None)
    if url:
        return urlsplit(url).netloc.rpartition("@")[2]
    return f"the host that is set up for `{prefix(settings.name) or settings.name}`"
