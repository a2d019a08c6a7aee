"""The settings in `rart.toml`. Every key has a default, and an unknown key is an error."""

import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from .errors import InputError, explain
from .files import read_text
from .rules import Rule
from .scorecard import ScorecardSettings

DriftRule = Literal["band", "paired"]
RoleName = Literal["judge", "meta_judge", "reflector", "generator", "scorer"]
LabelField = Literal[
    "id",
    "criterion",
    "context",
    "output",
    "label",
    "rationale",
    "split",
    "group",
    "source",
    "ratings",
    "rater",
]
Share = Annotated[float, Field(ge=0, le=1)]
MetricName = Literal["specificity", "recall", "reason_agreement", "reasoned_specificity", "score"]

MAX_RUBRIC_CHARACTERS = 20_000
MAX_RETRIES = 50
AFTER_SEARCH = ("calibrate", "test_rows")


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Price(Section):
    """US dollars for a million tokens."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)


class ModelSettings(Section):
    """Which model plays a role, and how it is reached."""

    name: str = Field(default="local", min_length=1)
    base_url: str | None = None
    api_key_env: str | None = None
    concurrency: int = Field(default=8, ge=1, le=1024)
    requests_per_minute: float | None = Field(default=None, gt=0)
    timeout: float | None = Field(default=None, gt=0)
    retries: int = Field(default=4, ge=0, le=20)
    temperature: float | None = Field(default=None, ge=0, le=2)
    max_tokens: int | None = Field(default=None, ge=1)
    parameters: dict[str, Any] = {}
    context_tokens: int = Field(default=4096, ge=256)
    price: Price | None = None

    @property
    def embedded(self) -> bool:
        return is_embedded(self.name)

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


def is_embedded(name: str) -> bool:
    """Whether a model name means llama.cpp, run by us."""
    return name.partition("/")[0] == "local"


class Models(ModelSettings):
    """The `[model]` table: defaults for every role, and each role's own keys."""

    judge: ModelSettings = ModelSettings()
    meta_judge: ModelSettings = ModelSettings()
    reflector: ModelSettings = ModelSettings()
    generator: ModelSettings = ModelSettings()
    scorer: ModelSettings = ModelSettings()
    test_meta_judge: ModelSettings | None = None

    def for_role(self, role: RoleName) -> ModelSettings:
        return self.under(getattr(self, role))

    def under(self, own: ModelSettings) -> ModelSettings:
        """The keys that `own` sets, and the shared ones for the rest."""
        shared = self.model_dump(include=set(ModelSettings.model_fields))
        provider = own.name.partition("/")[0]
        if "name" in own.model_fields_set and provider != self.name.partition("/")[0]:
            # Another provider must not be sent to the shared address, nor be given its key.
            shared |= {"base_url": None, "api_key_env": None, "price": None, "parameters": {}}
        return ModelSettings(**shared | own.model_dump(exclude_unset=True, include=set(shared)))


class Weights(Section):
    """How much each metric counts in `score`."""

    specificity: float = Field(default=3, ge=0)
    recall: float = Field(default=1, ge=0)
    reasoned_specificity: float = Field(default=1, ge=0)

    @model_validator(mode="after")
    def _labels_count(self) -> Self:
        if not self.specificity + self.recall:
            raise ValueError("give `specificity` or `recall` a weight above 0")
        return self


class TuneSettings(Section):
    """The `[tune]` table."""

    search: Literal["screened", "plain"] = "screened"
    calibrate: bool = False
    max_rounds: int = Field(default=8, ge=0, le=1000)
    min_recall: Share = 0.7
    targets: dict[MetricName, Share] = {"specificity": 0.95, "recall": 0.9, "reason_agreement": 0.9}
    weights: Weights = Weights()
    max_rubric_characters: int = Field(default=4000, ge=1, le=MAX_RUBRIC_CHARACTERS)
    max_quoted_words: int = Field(default=8, ge=3)
    focus_tokens: int | None = Field(default=None, ge=50)
    anchors: int = Field(default=30, ge=0)
    train_rows: int | None = Field(default=None, ge=4)
    validation_rows: int | None = Field(default=None, ge=4)
    test_rows: int | None = Field(default=None, ge=4)

    def for_search(self) -> dict[str, Any]:
        """The keys that `RART` takes. The others act after it has finished."""
        return self.model_dump(exclude=set(AFTER_SEARCH))


class Strata(Section):
    """Each outcome's share of a weekly sample."""

    served: float = Field(default=0.5, gt=0)
    revised: float = Field(default=0.25, gt=0)
    dropped: float = Field(default=0.25, gt=0)


class LabelSettings(Section):
    """The `[labels]` table: how this project's label files are written."""

    map: dict[LabelField, str] = {}
    passes: tuple[str | bool | int, ...] = Field(default=(), alias="pass")
    fails: tuple[str | bool | int, ...] = Field(default=(), alias="fail")


class MonitorSettings(Section):
    """The `[monitor]` table."""

    size: int = Field(default=300, ge=12, le=100_000)
    strata: Strata = Strata()
    new_field: str | None = None
    new_days: int = Field(default=28, ge=0)
    new_weight: float = Field(default=3, gt=0)
    rule: DriftRule = "band"


class Contender(ModelSettings):
    """A generator for the retries study: a model's keys, and its instruction or function."""

    generator: str | None = None


class GateSettings(Section):
    """The `[gate]` table."""

    retries: int = Field(default=3, ge=0, le=MAX_RETRIES)
    generator: str | None = None
    rules: tuple[Rule, ...] = ()
    generators: dict[str, Contender] = {}

    @field_validator("rules")
    @classmethod
    def _each_name_once(cls, rules: tuple[Rule, ...]) -> tuple[Rule, ...]:
        if len({rule.name for rule in rules}) < len(rules):
            raise ValueError("give each rule a name of its own")
        return rules


class Settings(Section):
    """All of `rart.toml`."""

    format: Literal[1] = 1
    name: str = Field(default="rart", min_length=1, max_length=100)
    model: Models = Models()
    tune: TuneSettings = TuneSettings()
    labels: LabelSettings = LabelSettings()
    gate: GateSettings = GateSettings()
    monitor: MonitorSettings = MonitorSettings()
    scorecard: ScorecardSettings = ScorecardSettings()


def load_settings(path: Path) -> Settings:
    try:
        return Settings.model_validate(tomllib.loads(read_text(path)))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path}: not valid TOML: {error}. Correct that line.") from None
    except ValidationError as error:
        raise InputError(
            f"{path}: {explain(error)}. Correct it; docs/settings.md lists the keys."
        ) from None
