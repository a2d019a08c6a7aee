"""A request as it is sent: from messages, generation options and a schema."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import fields, is_dataclass, replace
from typing import Any

import dspy
from dspy import lm15

from ..data.errors import InputError
from ..data.models import ModelSettings
from ..data.profiles import SERVER_PREFIX, Profile, names_provider, needs_completion_tokens
from . import concessions
from .catalogue import profile
from .internals import request_for
from .routes import idle_client, resolved

# Options of a `dspy.LM` that say where a request goes or how often, and are not part of it.
CLIENT_KEYS = frozenset(
    {"api_key", "api_base", "base_url", "api_version", "azure_ad_token_provider", "timeout"}
    | {"headers", "extra_headers", "extra_query", "organization", "project", "custom_llm_provider"}
)
_NOT_SENT = CLIENT_KEYS | {"cache", "rollout_id", "n", "num_generations"}
_SPELLINGS = ({"max_tokens", "max_completion_tokens"}, {"reasoning", "reasoning_effort"})
# Only ever asked what it would send.
_ANY_SERVER = "http://127.0.0.1/v1"
# Anthropic caches no prefix under some hundreds of tokens, so such a prompt is left as it is.
_SHORTEST_CACHED = 2048


def generation_options(
    defaults: Mapping[str, Any], options: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """What shapes a reply. An option replaces a default of either spelling, and None drops one."""
    given = options or {}
    replaced = {key for keys in _SPELLINGS if keys & given.keys() for key in keys}
    merged = {key: value for key, value in defaults.items() if key not in replaced} | dict(given)
    return {k: v for k, v in merged.items() if k not in _NOT_SENT and v is not None}


def spelled_out(value: object, *, sort: bool = False) -> str:
    """Requests as text, for a key. An unset field is left out, so a new one changes no key."""

    def plain(each: object) -> object:
        if not is_dataclass(each):
            return repr(each)
        values = {field.name: getattr(each, field.name) for field in fields(each)}
        return {name: held for name, held in values.items() if held not in (None, ())}

    return json.dumps(value, default=plain, sort_keys=sort)


def build_config(
    lm: dspy.BaseLM, role: str, parameters: Mapping[str, Any], schema: Mapping[str, Any] | None
) -> lm15.Config:
    options = dict(parameters)
    if schema:
        described = {"name": role, "schema": schema, "strict": True}
        options["response_format"] = {"type": "json_schema", "json_schema": described}
    try:
        if not isinstance(options.get("extra_body", {}), dict):
            raise TypeError("`extra_body` must be a table")
        return request_for(lm, ".", options).config
    except (TypeError, ValueError, dspy.LMError) as error:
        raise InputError(
            f"The {role}'s parameters cannot be used: {error}. Correct them in rart.toml."
        ) from None


def for_wire(
    config: lm15.Config, model: str, parameters: Mapping[str, Any], settings: ModelSettings | None
) -> lm15.Config:
    """The config that DSPy made of `parameters`, as the endpoint needs it.

    `settings` is None where a `dspy.LM` sends the request, and so reads `extra_body` itself.
    """
    if config.reasoning and not _wants_summary(parameters):
        # DSPy adds the wish for one, which OpenAI refuses to organisations that are not verified.
        config = replace(config, reasoning=replace(config.reasoning, summary=None))
    extensions: dict[str, Any] = dict(config.extensions or {})
    extra: dict[str, Any] = extensions.pop("extra_body", {}) if settings else {}
    on_server = settings and settings.base_url and not settings.embedded
    newer_name = "max_completion_tokens" in parameters or needs_completion_tokens(model)
    if on_server and config.max_tokens and not newer_name:
        # DSPy would send it as `max_completion_tokens`, which Ollama ignores.
        extensions["max_tokens"], config = config.max_tokens, replace(config, max_tokens=None)
    return replace(config, extensions={**extensions, **extra} or None)


def build_request(
    model: str, messages: Sequence[Mapping[str, str]], config: lm15.Config
) -> lm15.Request:
    system = next((m["content"] for m in messages if m["role"] == "system"), None)
    turn = {"user": lm15.Message.user, "assistant": lm15.Message.assistant}
    turns = tuple(turn[m["role"]](m["content"]) for m in messages if m["role"] != "system")
    return lm15.Request(model=model, messages=turns, system=system, config=config)


def optional_in(config: lm15.Config) -> set[str]:
    """The parts of a request that can be conceded."""
    return concessions.optional_parts(_as_body(config))


def without(request: lm15.Request, parts: set[str]) -> lm15.Request:
    """The request with these parts conceded."""
    if not parts:
        return request
    config = request.config
    left = concessions.without(_as_body(config), parts)
    extensions = {
        k: v for k, v in (config.extensions or {}).items() if k not in parts & {"max_tokens"}
    }
    conceded = replace(
        config,
        response_format=left.get("response_format"),
        logprobs=left.get("top_logprobs"),
        temperature=left.get("temperature"),
        max_tokens=left["max_completion_tokens"],
        extensions=extensions or None,
    )
    return replace(request, config=conceded)


def _as_body(config: lm15.Config) -> dict[str, Any]:
    """What can be conceded, by the keys that DSPy sends it under."""
    return {
        "response_format": config.response_format,
        "logprobs": config.logprobs is not None,
        "top_logprobs": config.logprobs,
        "temperature": config.temperature,
        "max_tokens": (config.extensions or {}).get("max_tokens"),
        "max_completion_tokens": config.max_tokens,
    }


def switched_off(own: Profile) -> list[str]:
    """The keys with which the user's own profile takes a part out of every request."""
    keys = own.model_dump(include={"json_schema", "logprobs"}, exclude_unset=True)
    return sorted(key for key, value in keys.items() if not value)


def known_refusals(settings: ModelSettings, able: Profile) -> set[str]:
    """The parts that are conceded from the first request on."""
    no_schema = set[str]() if able.json_schema else {"response_format"}
    return no_schema | ({"logprobs"} & {*switched_off(settings.profile)})


def caches_only_if_marked(settings: ModelSettings) -> bool:
    """Other providers find a prompt's shared start by themselves."""
    found = None if settings.base_url or settings.embedded else resolved(settings)
    return found is not None and found[0] == "anthropic"


def with_cache_mark(request: lm15.Request, shared: str) -> lm15.Request:
    """Ask Anthropic to cache the system message and `shared`, the start of the user's message."""
    system, text = str(request.system or ""), request.messages[0].text or ""
    if request.config.cache or len((system + shared).encode()) < _SHORTEST_CACHED:
        return request
    rest = text.removeprefix(shared)
    if rest == text or not shared.strip() or not rest.strip() or request.messages[1:]:
        stable = lm15.CacheConfig(prefix="stable")
        return replace(request, config=replace(request.config, cache=stable))
    # DSPy can mark only the end of a message, and two messages would be another prompt.
    start = {"type": "text", "text": shared, "cache_control": {"type": "ephemeral"}}
    turn: Any = {"role": "user", "content": [start, {"type": "text", "text": rest}]}
    extensions: Any = {**(request.config.extensions or {}), "messages": [turn]}
    return replace(request, config=replace(request.config, extensions=extensions))


def chat_body(
    name: str,
    parameters: Mapping[str, Any],
    settings: ModelSettings | None = None,
    schema: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """What a frozen judge sends to /chat/completions: `model`, and every key but `messages`.

    `settings` say where it is served; without them its name alone does. For a provider that rart
    speaks to in another protocol, this is the same request for its OpenAI-style address.
    """
    settings = (settings or ModelSettings()).model_copy(update={"name": name})
    able, model = profile(settings), SERVER_PREFIX.sub("", name)
    client: Any = None
    if not settings.base_url and not settings.embedded and names_provider(name):
        client, model = idle_client(settings), name.partition("/")[2]
    if not isinstance(client, lm15.OpenAIChatLM):
        settings = settings.model_copy(update={"base_url": settings.base_url or _ANY_SERVER})
        client = idle_client(settings)
    lm = dspy.LM(name)
    vars(lm)["kwargs"] = {}
    options = generation_options(parameters)
    config = for_wire(build_config(lm, "judge", options, schema), name, options, settings)
    request = build_request(model, [{"role": "user", "content": "."}], config)
    request = without(request, known_refusals(settings, able))
    sent: Any = client.build_request(request, stream=False)
    return {key: value for key, value in json.loads(sent.body).items() if key != "messages"}


def _wants_summary(parameters: Mapping[str, Any]) -> bool:
    match parameters:
        case {"reasoning": {"summary": str()}} | {"reasoning_format": str()}:
            return True
        case _:
            return False
