"""What DSPy's bundled catalogue knows of a hosted model: its abilities and its price."""

from functools import cache
from typing import Any

from ..data.models import ModelSettings, Price
from ..data.profiles import Profile, keeps_own_temperature, prefix
from .internals import model_info
from .replies import Tokens
from .routes import resolved

# Of a model on one of these, the catalogue has the most that it could read, and not what is served.
_OWN_SERVERS = ("ollama", "vllm")
_RATES = {
    "input": "input_cost_per_token",
    "output": "output_cost_per_token",
    "cache_read": "cache_read_input_token_cost",
    "cache_write": "cache_creation_input_token_cost",
}


def profile(settings: ModelSettings) -> Profile:
    """The user's keys, over what the name tells, over what the catalogue knows."""
    known = _catalogued(settings)
    thinking = known.get("supports_reasoning")
    from_openai = known.get("litellm_provider") in ("openai", "azure")
    fixed = thinking and (from_openai or keeps_own_temperature(settings.name))
    found = {
        "logprobs": known.get("supports_logprobs"),
        "json_schema": known.get("supports_response_schema"),
        "thinking": thinking,
        "temperature": False if fixed else known.get("supports_sampling_params"),
        "context_tokens": known.get("max_input_tokens"),
    }
    keys = found | settings.abilities.model_dump(exclude_unset=True, exclude_none=True)
    return Profile().model_copy(update={k: v for k, v in keys.items() if v is not None})


def price(settings: ModelSettings) -> Price | None:
    if settings.price or settings.embedded:
        return settings.price or Price(input=0, output=0)
    known = _catalogued(settings)
    if "input_cost_per_token" not in known or "output_cost_per_token" not in known:
        return None
    return Price(
        **{own: known[key] * 1e6 for own, key in _RATES.items() if known.get(key) is not None}
    )


def cost(of: Price | None, used: Tokens) -> float | None:
    if of is None:
        return None
    read, write = (of.input if rate is None else rate for rate in (of.cache_read, of.cache_write))
    fresh = max(0, used.input - used.cache_read - used.cache_write)
    prompt = fresh * of.input + used.cache_read * read + used.cache_write * write
    return (prompt + used.output * of.output) / 1e6


def _catalogued(settings: ModelSettings) -> dict[str, Any]:
    return {} if settings.embedded or settings.base_url else _entry(settings.name)


@cache
def _entry(name: str) -> dict[str, Any]:
    if found := resolved(ModelSettings(name=name)):
        known = model_info(*found)
        return known | {"max_input_tokens": None} if found[0] in _OWN_SERVERS else known
    provider, model = prefix(name), name.partition("/")[2]
    sections = provider, f"{provider}_converse", f"{provider}-language-models"
    known = model_info(provider, model, namespaces=sections) if provider else {}
    # LiteLLM fits a request to its model's abilities itself.
    return {key: value for key, value in known.items() if not key.startswith("supports_")}
