"""The settings in `rart.toml`. Every key has a default, and an unknown key is an error."""

import sys
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import Field, ValidationError, field_validator, model_validator

from .criteria import CriterionSettings
from .errors import InputError, explain
from .files import read_text
from .inputs import PAIR
from .models import Models as Models
from .models import ModelSettings as ModelSettings
from .models import Price as Price
from .models import RoleName as RoleName
from .models import is_embedded as is_embedded
from .rows import Name
from .rules import Rule
from .scorecard import ScorecardSettings
from .section import Section

DriftRule = Literal["band", "paired"]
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
MetricName = Literal[
    "specificity",
    "recall",
    "reason_agreement",
    "reasoned_specificity",
    "score",
    "weighted_kappa",
    "within_one",
    "accuracy",
    "agreement",
    "reasoned_accuracy",
]

MAX_RUBRIC_CHARACTERS = 20_000
MAX_RETRIES = 50
AFTER_SEARCH = ("test_rows", "cross_validate_under", "folds")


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
    form: Literal["whole", "clauses", "auto"] = "whole"
    calibrate: bool = False
    patience: int | None = Field(default=None, ge=1)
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
    cross_validate_under: int = Field(default=0, ge=0)
    folds: int = Field(default=5, ge=2, le=20)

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

    map: dict[str, str] = {}
    passes: tuple[str | bool | int, ...] = Field(default=(), alias="pass")
    fails: tuple[str | bool | int, ...] = Field(default=(), alias="fail")
    few_contexts: bool = False
    """Set this if all rows share a few contexts, such as the questions of one exam. Rows then
    have to share a split only if they have the same `group` or the same output."""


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


class TrackingSettings(Section):
    """The `[tracking]` table."""

    traces: bool = True


class Settings(Section):
    """All of `rart.toml`."""

    format: Literal[1] = 1
    name: str = Field(default="rart", min_length=1, max_length=100)
    model: Models = Models()
    criteria: dict[Name, CriterionSettings] = {}
    tune: TuneSettings = TuneSettings()
    labels: LabelSettings = LabelSettings()
    gate: GateSettings = GateSettings()
    monitor: MonitorSettings = MonitorSettings()
    tracking: TrackingSettings = TrackingSettings()
    scorecard: ScorecardSettings = ScorecardSettings()

    @model_validator(mode="after")
    def _maps_known_fields(self) -> Self:
        described = self.criteria.values()
        # A template's or a program's inputs are known only once it is read.
        if all(each.inputs or not (each.template or each.program) for each in described):
            named = [n for c in described for n in c.inputs or PAIR * (c.scale == "pairwise")]
            known = list(dict.fromkeys([*get_args(LabelField), *named]))
            for name in self.labels.map.keys() - known:
                raise ValueError(f"`labels.map.{name}` is no field. Use one of {', '.join(known)}")
        return self


def load_settings(path: Path) -> Settings:
    try:
        settings = Settings.model_validate(tomllib.loads(read_text(path)))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path}: not valid TOML: {error}. Correct that line.") from None
    except ValidationError as error:
        raise InputError(
            f"{path}: {explain(error)}. Correct it; docs/settings.md lists the keys."
        ) from None
    folder = str(path.parent.resolve())
    if folder not in sys.path and any(each.program for each in settings.criteria.values()):
        # As for a script, a program can be imported from beside the file that names it.
        sys.path.append(folder)
    return settings
