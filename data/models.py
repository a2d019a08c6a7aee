"""The `[model]` table of `rart.toml`: which model plays each role, and how it is reached."""

import re
from typing import Any, Literal, Self, get_args
from urllib.parse import urlsplit

from pydantic import Field, field_validator

from .profiles import Profile, is_embedded, known_profile, names_provider
from .validation import Section

RoleName = Literal["judge", "meta_judge", "reflector", "generator", "scorer"]


class Price(Section):
    """US dollars for a million tokens."""

    input: float = Field(ge=0)
    """For the tokens of prompts."""
    output: float = Field(ge=0)
    """For the tokens of replies."""
    cache_read: float | None = Field(default=None, ge=0, exclude_if=lambda value: value is None)
    """For the tokens of prompts that the provider had in its cache. By default, as `input`."""
    cache_write: float | None = Field(default=None, ge=0, exclude_if=lambda value: value is None)
    """For the tokens of prompts that the provider put in its cache. By default, as `input`."""


class ModelSettings(Section):
    """Which model plays a role, and how it is reached."""

    name: str = Field(default="local/HuggingFaceTB/SmolLM3-3B", min_length=1)
    """The model: a provider's as DSPy names it, one on the server at `base_url`, or `local/…` for
    an embedded one."""
    base_url: str | None = None
    """The address of an OpenAI-style server. Requests go to its `/chat/completions`."""
    api_key_env: str | None = None
    """The upper-case name of the environment variable that holds the key."""
    concurrency: int = Field(default=8, ge=1, le=1024)
    """How many requests run at once."""
    requests_per_minute: float | None = Field(default=None, gt=0)
    """Start requests evenly at this rate, retries included. By default there is no limit."""
    timeout: float | None = Field(default=None, gt=0)
    """Seconds to wait for a reply. By default 120, or 900 for an embedded model."""
    retries: int = Field(default=4, ge=0, le=20)
    """How many more times to try after a time-out, a rate limit or a server's error."""
    temperature: float | None = Field(default=None, ge=0, le=2)
    """By default 0. None is sent to a model whose profile says that it takes none."""
    max_tokens: int | None = Field(default=None, ge=1)
    """The longest reply. By default 2,048, or 4,096 for the reflector and 16,000 for a thinking
    model. An embedded model gets 1,024, except that SmolLM gets 160 in every role but the scorer.
    """
    parameters: dict[str, Any] = {}
    """More generation options, by OpenAI's names, such as `{ top_p = 0.9 }`."""
    context_tokens: int = Field(default=4096, ge=256)
    """An embedded model's context length. For any other model, set it in `profile`."""
    price: Price | None = None
    """What the model costs. By default it is looked up in DSPy's price list."""
    profile: Profile = Profile()
    """What the model can do."""

    @property
    def embedded(self) -> bool:
        return is_embedded(self.name)

    @property
    def abilities(self) -> Profile:
        """The profile of a model of this name, under the keys that the user set.

        `Model.profile` adds what the provider's catalogue knows.
        """
        own = self.profile.model_dump(exclude_unset=True)
        if self.embedded:
            own["context_tokens"] = self.context_tokens
        return known_profile(self.name).model_copy(update=own)

    @field_validator("base_url")
    @classmethod
    def _plain_url(cls, url: str | None) -> str | None:
        if url is None:
            return None
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError("write a whole address, such as http://127.0.0.1:8000/v1")
        if parts.username or parts.password or parts.query:
            raise ValueError("leave keys out of the address, and name one with `api_key_env`")
        return url.rstrip("/").removesuffix("/chat/completions")

    @field_validator("api_key_env")
    @classmethod
    def _variable_name(cls, name: str | None) -> str | None:
        # Upper case only, so that a key pasted here by mistake is refused and never echoed.
        if name is not None and not re.fullmatch(r"[A-Z_][A-Z0-9_]*", name):
            raise ValueError("give the upper-case name of an environment variable, not the key")
        return name

    @field_validator("parameters")
    @classmethod
    def _generation_only(cls, parameters: dict[str, Any]) -> dict[str, Any]:
        for name in parameters:
            if re.search("key|secret|password|header|api_base|base_url|token$", name):
                raise ValueError(f"`{name}` would be stored with each version; remove it")
        return parameters


class Models(ModelSettings):
    """The model for every role.

    A role's own table, such as `[model.judge]`, takes the same keys and overrides these.
    """

    judge: ModelSettings = ModelSettings()
    """Gives the verdicts."""
    meta_judge: ModelSettings = ModelSettings()
    """Says whether the judge's reason agrees with the person's."""
    reflector: ModelSettings = ModelSettings()
    """Proposes edits to the rubric."""
    generator: ModelSettings = ModelSettings()
    """Revises outputs that fail the gate."""
    scorer: ModelSettings = ModelSettings()
    """Scores documents for `rart scorecard`."""
    test_meta_judge: ModelSettings | None = None
    """Another, stronger meta-judge for the test split alone."""
    others: dict[str, ModelSettings] = {}
    """Models that `--model NAME` can try, each with its own address, key and price."""

    def for_role(self, role: RoleName) -> ModelSettings:
        return self.under(getattr(self, role))

    def under(self, own: ModelSettings) -> ModelSettings:
        """The keys that `own` sets, and the shared ones for the rest."""
        shared = self.model_dump(include=set(ModelSettings.model_fields))
        renamed = "name" in own.model_fields_set and own.name != self.name
        # One model's abilities and price say nothing of another's.
        shared |= {"profile": Profile(), "price": None} if renamed else {"profile": self.profile}
        if self._is_elsewhere(own):
            # Another provider must not be sent to the shared address, nor be given its key.
            shared |= {"base_url": None, "api_key_env": None, "parameters": {}}
        if own.base_url and urlsplit(own.base_url)[:2] != urlsplit(self.base_url or "")[:2]:
            shared["api_key_env"] = None
        return ModelSettings(**shared | own.model_dump(exclude_unset=True, include=set(shared)))

    def described(self, name: str) -> ModelSettings | None:
        """The model of `[model.others.NAME]`, or else one of that name in any table."""
        others = {key: self.under(own) for key, own in self.others.items()}
        roles = [self.for_role(role) for role in get_args(RoleName)]
        known = (each for each in (roles[0], *others.values(), *roles) if each.name == name)
        return others.get(name) or next(known, None)

    def with_judge(self, name: str) -> Self:
        """With another judge. One that no table describes is reached as the present judge is."""
        present = Models(**dict(self.for_role("judge")))
        judge = self.described(name) or present.under(ModelSettings(name=name))
        return self.model_copy(update={"judge": judge})

    def _is_elsewhere(self, own: ModelSettings) -> bool:
        alike = own.name.partition("/")[0] == self.name.partition("/")[0]
        if alike or "name" not in own.model_fields_set:
            return False
        # Rows may be private, so a name that could be the shared server's stays there.
        return not self.base_url or bool(own.base_url) or names_provider(own.name)
