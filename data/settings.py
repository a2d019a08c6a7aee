"""The settings in `rart.toml`. Every key has a default, and an unknown key is an error."""

import sys
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self, cast, get_args

from pydantic import Field, ValidationError, field_validator, model_validator

from .criteria import CriterionSettings
from .errors import InputError, explain
from .files import read_text
from .inputs import PAIR
from .models import Models, ModelSettings
from .profiles import Profile
from .progress import note
from .rows import Name
from .rules import Rule
from .scorecard import ScorecardSettings
from .validation import Section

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
    """The weight of catching the outputs that people failed."""
    recall: float = Field(default=1, ge=0)
    """The weight of passing the outputs that people passed."""
    reasoned_specificity: float = Field(default=1, ge=0)
    """The weight of catching a failed output for the person's reason."""

    @model_validator(mode="after")
    def _labels_count(self) -> Self:
        if not self.specificity + self.recall:
            raise ValueError("give `specificity` or `recall` a weight above 0")
        return self


class TuneSettings(Section):
    """How `rart tune` searches for a better rubric, and how it measures the result."""

    form: Literal["whole", "clauses", "auto"] = "auto"
    """`whole` asks the judge about the whole rubric in one call, and `clauses` about each clause in
    a call of its own. `auto` takes clauses for a model whose profile needs help, and leaves any
    other judge in the form that it has."""
    calibrate: bool | None = None
    """Fit a cutoff: the probability of FAIL over which an item fails. It takes a model that gives
    log-probabilities. By default only a model whose profile needs help gets one."""
    patience: int | None = Field(default=2, ge=1)
    """End the search after this many rounds in a row with no gain."""
    max_rounds: int = Field(default=3, ge=0, le=1000)
    """The most rounds of edits. The first is the draft."""
    min_recall: Share = 0.7
    """The least share of good outputs that a tuned judge must pass."""
    targets: dict[MetricName, Share] = {"specificity": 0.95, "recall": 0.9, "reason_agreement": 0.9}
    """Stop when the validation rows meet all of these. A metric that is undefined on those rows is
    ignored. With `{}`, no figure stops the search."""
    weights: Weights = Weights()
    """How much each metric counts in `score`."""
    max_rubric_characters: int = Field(default=4000, ge=1, le=MAX_RUBRIC_CHARACTERS)
    """An edit that would make the rubric longer than this is refused."""
    max_quoted_words: int = Field(default=8, ge=3)
    """The most words in a row that a clause may copy from a training row."""
    focus_tokens: int | None = Field(default=None, ge=50)
    """How many tokens of rows the reflector reads in one call. By default 32,000, or what fits its
    context."""
    anchors: int = Field(default=30, ge=0)
    """The most rows to show the reflector beside the judge's mistakes."""
    train_rows: int | None = Field(default=None, ge=4)
    """Learn from a sample of this many training rows, drawn by `--seed`. By default, all."""
    validation_rows: int | None = Field(default=None, ge=4)
    """Compare rubrics on a sample of this many validation rows, drawn by `--seed`. By default,
    all."""
    test_rows: int | None = Field(default=None, ge=4)
    """Measure before and after on a sample of this many test rows, which is the same for every
    `--seed`. By default, all."""
    cross_validate_under: int = Field(default=0, ge=0)
    """Measure a tune by cross-validation if its criterion has fewer labelled rows than this. That
    is also done whenever the test split has too few rows of a label."""
    folds: int = Field(default=5, ge=2, le=20)
    """How many parts cross-validation divides the rows into. Each costs one more search."""

    @model_validator(mode="before")
    @classmethod
    def _without_retired(cls, given: Any) -> Any:
        keys = cast(dict[str, Any], given) if isinstance(given, dict) else {}
        if "search" not in keys:
            return cast(Any, given)
        note("The setting `tune.search` no longer does anything. Delete it.")
        return {name: value for name, value in keys.items() if name != "search"}

    def calibrates(self, judge: Profile) -> bool:
        return judge.needs_help if self.calibrate is None else self.calibrate

    def for_search(self) -> dict[str, Any]:
        """The keys that `RART` takes. The others act after it has finished."""
        return self.model_dump(exclude=set(AFTER_SEARCH))


class Strata(Section):
    """Each outcome's share of a weekly sample."""

    served: float = Field(default=0.5, gt=0)
    """Items that passed at the first attempt."""
    revised: float = Field(default=0.25, gt=0)
    """Items that passed after a revision."""
    dropped: float = Field(default=0.25, gt=0)
    """Items that never passed."""


class LabelSettings(Section):
    """How this project's label files are written. A command's flags override it."""

    map: dict[str, str] = {}
    """The column that holds each field or named input, such as `{ output = "reply" }`, in files
    that have that column. It also applies to the gate's items and requests."""
    passes: tuple[str | bool | int, ...] = Field(default=(), alias="pass")
    """More label values that mean PASS, such as `[1]`."""
    fails: tuple[str | bool | int, ...] = Field(default=(), alias="fail")
    """More label values that mean FAIL, such as `[0]`."""
    few_contexts: bool = False
    """Set this if all rows share a few contexts, such as the questions of one exam. Rows then
    have to share a split only if they have the same `group` or the same output."""


class MonitorSettings(Section):
    """The weekly check of the judge against raters."""

    size: int = Field(default=300, ge=12, le=100_000)
    """How many items a week's sample has."""
    strata: Strata = Strata()
    """Each outcome's share of the sample."""
    new_field: str | None = None
    """The field that says whether an item is new: true, false or a date."""
    new_days: int = Field(default=28, ge=0)
    """For how many days a date counts as new."""
    new_weight: float = Field(default=3, gt=0)
    """How many times likelier a new item is to be drawn."""
    rule: DriftRule = "paired"
    """The rule that decides on drift. `band` raises far more false alarms than `paired`."""


class Contender(ModelSettings):
    """A generator for `rart experiment retries` to compare. It also takes the keys of `[model]`."""

    generator: str | None = None
    """Its instruction's file, or `FILE.py:FUNCTION`."""


class GateSettings(Section):
    """How `rart gate` and `rart serve` treat an output that fails."""

    retries: int = Field(default=3, ge=0, le=MAX_RETRIES)
    """How many times an output is revised before it is dropped."""
    generator: str | None = None
    """The file with the generator's instruction, or `FILE.py:FUNCTION`, from the project's folder.
    By default `generator.md`, if it exists."""
    rules: tuple[Rule, ...] = ()
    """Product rules, which need no model."""
    generators: dict[str, Contender] = {}
    """The generators that `rart experiment retries` compares."""

    @field_validator("rules")
    @classmethod
    def _each_name_once(cls, rules: tuple[Rule, ...]) -> tuple[Rule, ...]:
        if len({rule.name for rule in rules}) < len(rules):
            raise ValueError("give each rule a name of its own")
        return rules


class TrackingSettings(Section):
    """What is logged to MLflow."""

    uri: str | None = Field(default=None, min_length=1)
    """The team's MLflow server, which then gets everything, the rows' text included. If this is
    not set, `MLFLOW_TRACKING_URI` gets figures and rubrics, and the rows stay in `.rart/`."""
    traces: bool = True
    """Log judged rows as MLflow traces, with the judge's verdict and the person's label. A run logs
    at most 500, the judge's mistakes first."""


class Settings(Section):
    """All of `rart.toml`."""

    format: Literal[1] = 1
    """The version of this file's format."""
    name: str = Field(default="rart", min_length=1, max_length=100)
    """Names the project's runs and versions in MLflow. Changing it starts both afresh."""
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
