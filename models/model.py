"""A model in a role: the cache in front of an endpoint."""

import asyncio
import json
import math
from collections.abc import (
    AsyncIterator,
    Awaitable,
    Callable,
    Coroutine,
    Generator,
    Iterable,
    Iterator,
    Mapping,
    Sequence,
)
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Generic, Self, TypeVar
from weakref import WeakValueDictionary

import dspy
from dspy import lm15
from dspy.utils import DummyLM

from ..data.errors import InputError, RartError
from ..data.files import digest
from ..data.models import ModelSettings
from ..data.profiles import Profile
from .cache import Cache, gave
from .cuts import CUT_PROMPT, PADDING, dropped_text, is_cut, may_be_cut, tokens_read
from .endpoint import Endpoint
from .internals import BuildsRequests, request_for
from .ledger import Usage, admit, record
from .loop import Item, run, run_each, submit
from .plain import PlainRoute, SelfCounting, address, call_options, counted
from .replies import Failure, Reply, text_messages
from .routes import LMRoute
from .watching import is_watched
from .wire import (
    build_config,
    build_request,
    for_wire,
    generation_options,
    spelled_out,
    with_cache_mark,
)

Messages = list[dict[str, str]]
Schema = dict[str, Any]
Parsed = TypeVar("Parsed")
_Answerer = Callable[[lm15.Request], Coroutine[Any, Any, lm15.Response]]

# The counts that Ollama's cut leaves, at its usual contexts.
_HALVED = {2**power + kept for power in range(10, 18) for kept in (2, 3)}
_in_flight: "WeakValueDictionary[str, asyncio.Lock]" = WeakValueDictionary()
# DSPy gives an engine the request alone, and a call has more to it: its rollout, its parser.
_answerer: ContextVar[_Answerer] = ContextVar("answerer")


def estimate_tokens(text: str) -> int:
    """A rough count, for budgets: four bytes a token, which also suits three-byte scripts."""
    return math.ceil(len(text.encode()) / 4)


@dataclass
class _Call(Generic[Parsed]):
    """One request, and what came of it. `paid` is the response, unless the cache had the reply.

    `stored_keys` are those that earlier releases kept its reply under.
    """

    key: str
    messages: Messages
    request: lm15.Request
    parse: Callable[[Reply], Parsed]
    cached: bool
    shared: str | None
    stored_keys: Iterable[str]
    reply: Reply | None = None
    paid: lm15.Response | None = None


class Model(BuildsRequests, SelfCounting, dspy.BaseLM):
    """A DSPy language model whose calls are limited, retried, cached and counted.

    In a DSPy program, a reply that is cut off, refused or never comes raises `dspy.LMError`.
    `Stopped` and `InputError` reach the caller as they are.
    """

    def __init__(
        self,
        role: str,
        endpoint: Endpoint,
        lm: dspy.BaseLM,
        cache: Cache | None = None,
        identity: object = None,
    ) -> None:
        """`lm` holds the name and parameters; `identity` is what else tells replies apart."""
        super().__init__(lm.model, num_retries=0, engine=_Engine(), async_engine=_AsyncEngine())
        self.kwargs: dict[str, Any] = dict(vars(lm)["kwargs"])
        self.role, self.endpoint = role, endpoint
        self._lm: Any = lm
        self._cache, self._identity = cache, identity
        self._configs: dict[str, tuple[lm15.Config, lm15.Config]] = {}

    @staticmethod
    def of(lm: dspy.BaseLM | None, role: str) -> "Model":
        """`lm` itself if it is one of ours, or else a wrapper that leaves it its own retries."""
        if isinstance(lm, Model):
            return lm
        if lm is None:
            raise InputError(
                f"The {role} has no model. Call dspy.configure(lm=dspy.LM(...)), "
                "or the module's set_lm."
            )
        return PlainModel(lm, role)

    def stands_for(self, lm: object) -> bool:
        return lm is self or lm is self._lm

    @property
    def profile(self) -> Profile:
        """The user's keys, over what the model's name and its provider's catalogue tell."""
        return self.endpoint.profile

    @property
    def supports_response_schema(self) -> bool:
        return self.profile.json_schema

    @property
    def supported_params(self) -> set[str]:
        return {"response_format"} if self.profile.json_schema else set()

    def parameters(self, options: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """The generation options under the given ones, with no key or address among them."""
        return generation_options({**self.kwargs, **(options or {})})

    async def ask(
        self,
        messages: Messages,
        schema: Schema | None,
        parse: Callable[[Reply], Parsed],
        options: Mapping[str, Any] | None = None,
        shared: str | None = None,
    ) -> Parsed | Failure:
        """Get and parse a reply. One on which `parse` raises ValueError is not kept.

        `shared` is what the user's message starts with for every item, for a provider's cache.
        """
        options = options or {}
        parameters = self.parameters(options)
        rollout = options.get("rollout_id", self.kwargs.get("rollout_id"))
        # As text, the schema keeps its order of keys, which is the order that a reply takes.
        shape = json.dumps([parameters, schema], default=repr)
        if shape not in self._configs:
            config = build_config(self._lm, self.role, parameters, schema)
            self._configs[shape] = config, self._for_wire(config, parameters)
        config, wired = self._configs[shape]
        asked = build_request(self.model, messages, config)
        shapes = (json.dumps([each, schema], default=repr) for each in _orders(parameters))
        stored = (digest([self.model, self._identity, each, rollout, messages]) for each in shapes)
        key, sent = self._key(asked, rollout), replace(asked, config=wired)
        cached = self._uses_cache(options.get("cache"))
        return await self._ask(_Call(key, messages, sent, parse, cached, shared, stored), options)

    def each(
        self,
        work: Callable[[Item], Awaitable[Parsed]],
        items: Sequence[Item],
        title: str,
        unit: str = "row",
    ) -> list[Parsed]:
        """Do `work` on every item, as many at once as the endpoint takes, with a progress bar."""
        return run_each(work, items, self.endpoint.settings.concurrency, title, unit=unit)

    def __call__(
        self, prompt: Any = None, *, cache: bool | None = None, rollout_id: Any = None, **more: Any
    ) -> Any:
        with _answered_by(self._for_program(cache, rollout_id)):
            return super().__call__(prompt, cache=False, **more)

    async def acall(
        self, prompt: Any = None, *, cache: bool | None = None, rollout_id: Any = None, **more: Any
    ) -> Any:
        with _answered_by(self._for_program(cache, rollout_id)):
            return await super().acall(prompt, cache=False, **more)

    def build_request(self, prompt: Any, options: Mapping[str, Any] | None) -> lm15.Request:
        parameters = generation_options(self.kwargs, options)
        dropped = dict.fromkeys(self._lm.kwargs.keys() - parameters.keys())
        return request_for(self._lm, prompt, dropped | parameters)

    def _key(self, request: lm15.Request, rollout: object, repeat: int = 0) -> str:
        """The order of the parameters makes no difference. That of a schema's keys does."""
        schema = spelled_out(request.config.response_format)
        return digest([self._identity, spelled_out([request, rollout], sort=True), schema, repeat])

    async def _ask(self, call: _Call[Parsed], options: Mapping[str, Any]) -> Parsed | Failure:
        return await (self._answer_in_view(call) if is_watched(self) else self._answer(call))

    def _for_program(self, cache: bool | None, rollout_id: Any) -> _Answerer:
        rollout = self.kwargs.get("rollout_id") if rollout_id is None else rollout_id
        earlier = 0

        async def answer(request: lm15.Request) -> lm15.Response:
            nonlocal earlier
            if request.tools:
                raise dspy.LMUnsupportedFeatureError("rart's models take no native tools")
            sent = replace(request, config=self._for_wire(request.config, self.kwargs))
            # `lm(text, n=3)` sends one request three times.
            key = self._key(request, rollout, earlier)
            stored = [digest([self._identity, spelled_out([sent, rollout]), earlier])]
            earlier += 1
            # An adapter puts a program's instructions in the system message, so all share that.
            cached, messages = self._uses_cache(cache), text_messages(request)
            call = _Call(key, messages, sent, _with_text, cached, "", stored)
            reply = await self._answer(call)
            if isinstance(reply, Failure):
                raise dspy.LMProviderError(reply.cause, model=self.model)
            return reply.response(self.model, call.paid)

        return answer

    async def _answer_in_view(self, call: _Call[Parsed]) -> Parsed | Failure:
        """Inside DSPy's own call of an LM. A reply that does not parse shows there too."""
        found: list[Parsed | Failure] = []

        async def answer(_: lm15.Request) -> lm15.Response:
            found.append(result := await self._answer(call))
            if call.reply is None:
                cause = result.cause if isinstance(result, Failure) else ""
                raise dspy.LMProviderError(cause, model=self.model)
            return call.reply.response(self.model, call.paid)

        try:
            with _answered_by(answer):
                await super().acall(call.request, cache=False)
        except dspy.LMError as error:
            if not found:
                raise error.__cause__ or error from None
        return found[0]

    async def _answer(self, call: _Call[Parsed]) -> Parsed | Failure:
        admit(call.key)
        cache = self._cache if call.cached else None
        # A twin of a request under way waits for it, and then finds it in the cache.
        async with _in_flight.setdefault(call.key, asyncio.Lock()):
            if cache and (kept := self._kept(cache, call)):
                key, reply = kept
                # Another reader may have kept it. One that is of no use here is asked for again.
                with suppress(ValueError):
                    parsed = call.parse(reply)
                    call.reply, cost = reply, self.endpoint.cost(*reply.tokens)
                    used = Usage.of_reply(reply.tokens, cost, reply.seconds, cached=True)
                    record(self.role, used)
                    gave(cache, key)
                    return parsed
            times: list[float] = []
            request = call.request
            if call.shared is not None and self.endpoint.needs_cache_mark:
                request = with_cache_mark(request, call.shared)
            response = await self.endpoint.send(request, self.role, times.append)
            if isinstance(response, Failure):
                return response
            call.paid, call.reply = response, Reply.of(response, times[-1] if times else None)
            if fault := await self._cut(call, response) or self._fault(response):
                return Failure(fault)
            try:
                parsed = call.parse(call.reply)
            except ValueError as error:
                return Failure(f"{error}: {call.reply.text[:200]!r}")
            if cache:
                cache.put(call.key, json.dumps(vars(call.reply) | {"whole": True}))
                gave(cache, call.key)
            return parsed

    def _uses_cache(self, wish: bool | None) -> bool:
        return self.cache if wish is None else wish

    def _kept(self, cache: Cache, call: _Call[Any]) -> tuple[str, Reply] | None:
        """The cache's reply, and the key that it is under."""
        for key in chain([call.key], call.stored_keys):
            # An entry that is empty or damaged stands for none.
            with suppress(ValueError, TypeError, AttributeError):
                if not (text := cache.get(key)):
                    continue
                fields = json.loads(text)
                whole, reply = fields.pop("whole", False), Reply(**fields)
                # Stored replies with no such mark may be to prompts that Ollama cut.
                read = reply.tokens[0]
                doubtful = not whole and self.endpoint.settings.base_url
                if not (doubtful and (read in _HALVED or dropped_text(call.messages, read))):
                    return key, reply
        return None

    async def _cut(self, call: _Call[Any], response: lm15.Response) -> str | None:
        """The cause of an ERROR, unless the server read all of the prompt."""
        body = response.provider_data or {}
        if self.endpoint.settings.embedded or not (read := tokens_read(body)):
            return None
        cut = is_cut(call.messages, body)
        if not cut and may_be_cut(body, self.profile.context_tokens):
            request = call.request
            *earlier, last = request.messages
            longer = replace(last, parts=(lm15.TextPart((last.text or "") + PADDING),))
            again = await self.endpoint.send(
                replace(request, messages=(*earlier, longer)), self.role
            )
            if isinstance(again, Failure):
                return again.cause
            cut = tokens_read(again.provider_data or {}) == read
        return CUT_PROMPT.format(tokens=read) if cut else None

    def _fault(self, response: lm15.Response) -> str | None:
        """Why a reply that came with no error cannot be used, however well it parses."""
        if response.finish_reason == "length":
            return f"the reply was cut off; raise `max_tokens` for the {self.role}"
        parts = response.message.parts
        if response.finish_reason == "content_filter" or any(p.type == "refusal" for p in parts):
            return "the provider refused this item"
        return None

    def _for_wire(self, config: lm15.Config, parameters: Mapping[str, Any]) -> lm15.Config:
        through_lm = isinstance(self.endpoint.route, LMRoute | PlainRoute)
        settings = None if through_lm else self.endpoint.settings
        return for_wire(config, self.model, parameters, settings)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        # Optimizers copy programs freely, and the copies must share limits and cache.
        return self

    def dump_state(self) -> dict[str, Any]:
        return self._lm.dump_state()


class PlainModel(Model):
    """A user's own `dspy.LM` in a role. It keeps its own cache, retries, history and callbacks."""

    def __init__(self, lm: dspy.BaseLM, role: str) -> None:
        # A DummyLM gives out its answers in order.
        threads = 1 if isinstance(lm, DummyLM) else getattr(dspy.settings, "num_threads", None) or 8
        settings = ModelSettings(name=lm.model, retries=0, concurrency=threads, timeout=3600)
        endpoint = Endpoint(PlainRoute(lm, role), settings, None)
        if address(lm):
            # The catalogue describes a provider's model, and not its namesake on another server.
            endpoint.profile = settings.abilities
        super().__init__(role, endpoint, lm)
        self.history = self._lm.history

    def __call__(
        self, prompt: Any = None, *, cache: bool | None = None, rollout_id: Any = None, **more: Any
    ) -> Any:
        with counted(self.role):
            return self._lm(prompt, cache=cache, rollout_id=rollout_id, **more)

    async def acall(
        self, prompt: Any = None, *, cache: bool | None = None, rollout_id: Any = None, **more: Any
    ) -> Any:
        with counted(self.role):
            return await self._lm.acall(prompt, cache=cache, rollout_id=rollout_id, **more)

    def copy(self, **kwargs: Any) -> Any:
        return PlainModel(self._lm.copy(**kwargs), self.role)

    async def _ask(self, call: _Call[Parsed], options: Mapping[str, Any]) -> Parsed | Failure:
        token = call_options.set(options)
        try:
            return await self._answer(call)
        finally:
            call_options.reset(token)


def _orders(parameters: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """Stored keys hold the parameters in order, with the log-probabilities' two in any place."""
    moving = [(key, parameters[key]) for key in ("logprobs", "top_logprobs") if key in parameters]
    rest = [pair for pair in parameters.items() if pair not in moving]
    yield dict(parameters)
    for place in range(len(rest) + 1) if moving else ():
        yield dict([*rest[:place], *moving, *rest[place:]])


@contextmanager
def _answered_by(answerer: _Answerer) -> Generator[None]:
    token = _answerer.set(answerer)
    try:
        yield
    except dspy.LMUnexpectedError as error:
        # DSPy wraps whatever an engine raises.
        if isinstance(cause := error.__cause__, RartError):
            raise cause from None
        raise
    finally:
        _answerer.reset(token)


class _Engine:
    def complete(self, request: lm15.Request) -> lm15.Response:
        return run(_answerer.get()(request))

    def stream(self, request: lm15.Request) -> Iterator[Any]:
        return lm15.response_to_events(self.complete(request))


class _AsyncEngine:
    async def complete(self, request: lm15.Request) -> lm15.Response:
        return await asyncio.wrap_future(submit(_answerer.get()(request)))

    async def stream(self, request: lm15.Request) -> AsyncIterator[Any]:
        for event in lm15.response_to_events(await self.complete(request)):
            yield event


def _with_text(reply: Reply) -> Reply:
    if not reply.text.strip():
        raise ValueError("the reply is empty")
    return reply
