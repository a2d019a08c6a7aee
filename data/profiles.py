"""What a model can do, and all that rart reads from a model's name.

Prompts and requests go by the profile, and never by the name.
"""

import re
from typing import Any, Literal

from pydantic import Field, field_validator

from .validation import Section


class Profile(Section):
    """What a model can do.

    rart fills it in from the model's name and, for a hosted model, from DSPy's catalogue. Keys that
    you set override both. The defaults are for an unknown model.
    """

    logprobs: bool = False
    """With `true`, the judge asks for log-probabilities. If you set `false`, no request asks for
    them."""
    json_schema: bool = True
    """With `false`, no request carries a JSON schema."""
    thinking: bool | None = None
    """Whether the model may reason before it replies, which raises the default `max_tokens`. An
    unknown model is taken not to. This does not switch reasoning on or off: `parameters` do."""
    temperature: bool | None = None
    """Whether the model takes a temperature, as an unknown one is taken to. With `false`, no
    default temperature is sent. Nor is one sent to a thinking model whose `parameters` set
    `reasoning_effort`, `reasoning` or `thinking`."""
    context_tokens: int | None = Field(default=None, ge=256)
    """The context length. If you set it, `max_tokens` defaults to at most a quarter of it, or half
    for a thinking model."""
    help: Literal["none", "some"] = "none"
    """`some` gives a small model shorter prompts, which ask one thing at a time and narrow the
    reply."""

    @field_validator("help", mode="before")
    @classmethod
    def _stored_level(cls, level: object) -> object:
        """Stored settings may have a third level."""
        return "some" if level == "much" else level

    @property
    def needs_help(self) -> bool:
        return self.help != "none"


# These say how a server is spoken to, and are no part of its own name for a model.
SERVER_PREFIX = re.compile("^(openai|ollama|ollama_chat|vllm|hosted_vllm|lm_studio)/")

_SMALL = re.compile("smollm|^local$", re.IGNORECASE)
_OPENAI_REASONING = re.compile(r"(^|/)(gpt-[5-9](?!\d)|o[1-9](-mini|-pro)?(-[\d-]+)?$)")
_OWN_TEMPERATURE = re.compile(r"(^|/)gemini-[3-9]")
_SOLD_BY_OPENAI = re.compile(r"openai/(gpt-(?!oss)|o\d|chat|codex|ft:)[^/]*")
_PROVIDERS = re.compile(
    "ai21|anthropic|azure|azure_ai|baseten|bedrock|bedrock_converse|bedrock_mantle|cerebras"
    "|cloudflare|codestral|cohere|cohere_chat|dashscope|databricks|deepinfra|deepseek"
    "|featherless_ai|fireworks_ai|friendliai|gemini|github|github_copilot|groq|hosted_vllm"
    "|huggingface|hyperbolic|lambda_ai|litellm_proxy|lm_studio|meta_llama|minimax|mistral|moonshot"
    "|nebius|novita|nscale|nvidia_nim|oci|ollama|ollama_chat|openrouter|ovhcloud|parasail"
    "|perplexity|replicate|sagemaker|sambanova|scaleway|snowflake|together_ai|vercel_ai_gateway"
    "|vertex_ai|vertex_ai_beta|vllm|volcengine|wandb|watsonx|xai|zai"
)


def known_profile(name: str) -> Profile:
    """The defaults for a model's name. A key that the name does not tell is left unset."""
    known: dict[str, Any] = {"help": "some" if _SMALL.search(name) else "none"}
    if is_embedded(name):
        known["logprobs"] = True
    elif _OPENAI_REASONING.search(name):
        known |= {"thinking": True, "temperature": False}
    return Profile.model_validate(known)


def is_embedded(name: str) -> bool:
    """Whether a model name means one that rart runs itself."""
    return name.partition("/")[0] == "local"


def prefix(name: str) -> str:
    """What comes before the first slash: a provider, or the owner of a model's weights."""
    return name.partition("/")[0] if "/" in name or is_embedded(name) else ""


def names_provider(name: str) -> bool:
    """Whether a name says who runs the model, as `qwen3:32b` and `google/gemma-3` do not.

    `openai/` also stands for any OpenAI-style server, so it counts only before OpenAI's own models.
    """
    return is_embedded(name) or bool(
        _PROVIDERS.fullmatch(prefix(name)) or _SOLD_BY_OPENAI.fullmatch(name)
    )


def needs_completion_tokens(name: str) -> bool:
    """Whether a model knows the limit on its reply only as `max_completion_tokens`."""
    return bool(_OPENAI_REASONING.search(name))


def keeps_own_temperature(name: str) -> bool:
    """Whether the maker advises against a temperature, as Google does lest Gemini 3 loop."""
    return bool(_OWN_TEMPERATURE.search(name))
