"""A model in a role: the cache in front of an endpoint."""

import asyncio
import json
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeVar
from weakref import WeakValueDictionary

import dspy
from dspy import lm15
from dspy.adapters.base import Prompt, prompt_to_openai_messages
from dspy.clients import requests
from dspy.clients.call_result import response_text

from ..data.errors import InputError
from ..data.files import digest
from ..data.profiles import Profile
from ..data.settings import ModelSettings
from .cache import Cache
from .cuts import CUT_PROMPT, dropped_text, was_cut
from .endpoint import Endpoint, Failure, tokens_of
from .ledger import Usage, admit, record
from .loop import run
from .routes import LMRoute
from .wire import build_config, build_request

Messages = list[dict[str, str]]
Schema = dict[str, Any]
Parsed = TypeVar("Parsed")

_requests: Any = requests
_in_flight: "WeakValueDictionary[str, asyncio.Lock]" = WeakValueDictionary()


def estimate_tokens(text: str) -> int:
    """A rough count, for budgets: four bytes a token, which also suits three-byte scripts."""
    return math.ceil(len(text.encode()) / 4)


@dataclass(frozen=True)
class Reply:
    """A model's text and, if they were asked for, its log-probabilities in OpenAI's shape."""

    text: str
    logprobs: list[dict[str, Any]] | None = None
    tokens: Sequence[int] = (0, 0)


class Model(dspy.BaseLM):
    """A DSPy language model whose calls are limited, retried, cached and counted."""

    def __init__(
        self,
        role: str,
        endpoint: Endpoint,
        lm: dspy.BaseLM,
        cache: Cache | None = None,
        identity: object = None,
    ) -> None:
        """`lm` holds the name and parameters; `identity` is what else tells replies apart."""
        super().__init__(lm.model, cache=False, num_retries=0, engine=_Engine(self))
        self.kwargs: dict[str, Any] = dict(vars(lm)["kwargs"])
        self.role, self.endpoint = role, endpoint
        self._lm: Any = lm
        self._cache, self._identity = cache, identity
        self._configs: dict[str, lm15.Config] = {}

    @classmethod
    def of(cls, lm: dspy.BaseLM | None, role: str) -> "Model":
        """`lm` itself if it is one of ours, or else a wrapper that leaves it its own retries."""
        if isinstance(lm, Model):
            return lm
        if lm is None:
            raise InputError(
                f"The {role} has no model. Call dspy.configure(lm=dspy.LM(...)), "
                "or the module's set_lm."
            )
        threads: int = getattr(dspy.settings, "num_threads", None) or 8
        settings = ModelSettings(name=lm.model, retries=0, concurrency=threads, timeout=3600)
        endpoint = Endpoint(LMRoute(lm), settings, None)
        if {"api_base", "base_url"} & vars(lm)["kwargs"].keys():
            # The catalogue describes a provider's model, and not its namesake on another server.
            endpoint.profile = settings.abilities
        return cls(role, endpoint, lm)

    @property
    def profile(self) -> Profile:
        """The user's keys, over what the model's name and its provider's catalogue tell."""
        return self.endpoint.profile

    def parameters(self, options: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """The generation options under the given ones, with no key or address among them."""
        return _requests.generation_options(self, {**self.kwargs, **(options or {})})

    async def ask(
        self,
        messages: Messages,
        schema: Schema | None,
        parse: Callable[[Reply], Parsed],
        options: Mapping[str, Any] | None = None,
    ) -> Parsed | Failure:
        """Get and parse a reply. One on which `parse` raises ValueError is not kept."""
        parameters = self.parameters(options)
        rollout = (options or {}).get("rollout_id", self.kwargs.get("rollout_id"))
        # As text, the schema keeps its order of keys, which is the order that a reply takes.
        shape = json.dumps([parameters, schema], default=repr)
        key = digest([self.model, self._identity, shape, rollout, messages])
        admit(key)
        # A twin of a request under way waits for it, and then finds it in the cache.
        async with _in_flight.setdefault(key, asyncio.Lock()):
            if self._cache and (kept := self._cache.get(key)):
                reply = Reply(**json.loads(kept))
                # A cache may hold replies to cut prompts, from before rart looked for them.
                on_server = self.endpoint.settings.base_url
                if not (on_server and dropped_text(messages, reply.tokens[0])):
                    cost = self.endpoint.cost(*reply.tokens)
                    record(self.role, Usage(cached=1, cached_cost=cost))
                    return parse(reply)
            if shape not in self._configs:
                self._configs[shape] = self._config(parameters, schema)
            request = build_request(self.model, messages, self._configs[shape])
            response = await self.endpoint.send(request, self.role)
            if isinstance(response, Failure):
                return response
            if fault := self._fault(messages, response):
                return Failure(fault)
            reply = _reply(response)
            try:
                parsed = parse(reply)
            except ValueError as error:
                return Failure(f"{error}: {reply.text[:200]!r}")
            if self._cache:
                self._cache.put(key, json.dumps(vars(reply)))
            return parsed

    def _fault(self, messages: Messages, response: lm15.Response) -> str | None:
        """Why a reply that came with no error cannot be used, however well it parses."""
        if not self.endpoint.settings.embedded and was_cut(messages, response, self.profile):
            return CUT_PROMPT.format(tokens=response.usage.input_tokens)
        if response.finish_reason == "length":
            return f"the reply was cut off; raise `max_tokens` for the {self.role}"
        parts = response.message.parts
        if response.finish_reason == "content_filter" or any(p.type == "refusal" for p in parts):
            return "the provider refused this item"
        return None

    def _config(self, parameters: dict[str, Any], schema: Schema | None) -> lm15.Config:
        settings = None if isinstance(self.endpoint.route, LMRoute) else self.endpoint.settings
        return build_config(self._lm, self.role, parameters, schema, settings)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        # Optimizers copy programs freely, and the copies must share limits and cache.
        return self

    def dump_state(self) -> dict[str, Any]:
        return self._lm.dump_state()


class _Engine:
    """Lets DSPy's own modules and optimizers, which want free text, use a `Model`."""

    def __init__(self, model: Model) -> None:
        self._model = model

    def complete(self, request: lm15.Request) -> lm15.Response:
        messages = prompt_to_openai_messages(Prompt(request.messages, request.system))
        options = {"temperature": request.config.temperature}
        text = run(self._model.ask(messages, None, _some_text, options))
        if isinstance(text, Failure):
            raise lm15.ProviderError(text.cause)
        return lm15.Response(
            None, request.model, lm15.Message.assistant(text), "stop", lm15.Usage()
        )


def _some_text(reply: Reply) -> str:
    if not reply.text.strip():
        raise ValueError("the reply is empty")
    return reply.text


def _reply(response: lm15.Response) -> Reply:
    # A reply may hold half of a surrogate pair, which no file can.
    text = (response_text(response) or "").encode(errors="replace").decode()
    logprobs = [
        {
            "token": token.token,
            "logprob": token.logprob,
            "top_logprobs": [{"token": top.token, "logprob": top.logprob} for top in token.top],
        }
        for token in response.logprobs or ()
    ]
    return Reply(text, logprobs or None, tokens_of(response))
