"""What a search is given, and what it leaves behind: each round, and the rubric that won."""

from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import Any, Literal, Self

from ..data.folds import Fold
from ..data.progress import printable
from ..data.rows import Row
from ..data.scales import Scale
from ..data.settings import TuneSettings
from ..programs.assess import Judged
from ..programs.program import Parts
from .edits import Change, Draft

Method = Literal["rart", "vanilla"]
StopCause = Literal["targets", "rounds", "budget", "spent", "no_mistakes", "stalled", "failed"]
# A round's line gives those of these that the scale has.
_IN_BRIEF = (
    *("balanced_accuracy", "weighted_kappa", "agreement", "order_flips"),
    *("specificity", "recall", "reason_agreement"),
)


@dataclass(frozen=True)
class Candidate:
    """A rubric on all of validation, with each ERROR counted as a miss. `rank` is its objective."""

    draft: Draft
    metrics: dict[str, float | None]
    rank: float
    errors: int
    round: int
    judged: tuple[Judged, ...] = field(default=(), repr=False)

    @property
    def figures(self) -> str:
        known = ((name, self.metrics.get(name)) for name in _IN_BRIEF)
        said = [f"{name.replace('_', ' ')} {v:.2f}" for name, v in known if v is not None]
        return ", ".join([*said, *[f"{self.errors} in ERROR"] * bool(self.errors)])


@dataclass(frozen=True)
class Rejection:
    """An edit that was not taken, and why."""

    change: Change
    cause: str

    def __str__(self) -> str:
        return f"{self.change}: {self.cause}"


@dataclass(frozen=True)
class Round:
    """Round 0 measures the starting rubric, and round 1 drafts. With no edit, no `candidate`.

    `calls` counts all calls up to the round's end, the cached ones too. `failure` says why a reply
    of the reflector's could not be used.
    """

    number: int
    calls: int
    best: Candidate
    candidate: Candidate | None = None
    parent: Draft | None = None
    focus: tuple[Judged, ...] = ()
    rejections: tuple[Rejection, ...] = ()
    failure: str | None = None

    @property
    def outcome(self) -> str:
        """What happened, in a line."""
        if self.candidate:
            standing = " (best so far)" if self.candidate is self.best else " (not kept)"
            return f"on validation: {self.candidate.figures}{standing * bool(self.number)}"
        if self.failure:
            return f"no usable reply from the reflector: {self.failure}"
        causes = "; ".join(dict.fromkeys(each.cause for each in self.rejections))
        return f"no edit taken ({causes or 'none was proposed'})"


@dataclass(frozen=True)
class Tuning:
    """A whole search. With no `rounds`, the budget ended before the start was measured.

    `failure` says why a search that stopped as `failed` could not do its work. `requests` counts
    the different ones that a project's search made, cached or not.
    """

    best: Draft
    rounds: tuple[Round, ...]
    stopped: StopCause
    warnings: tuple[str, ...] = ()
    failure: str | None = None
    requests: int | None = None


@dataclass(frozen=True, kw_only=True)
class Compiled(Tuning):
    """A tuned program's `tuning`: the search, and what it takes to measure or log it later."""

    method: Method
    seed: int
    settings: TuneSettings = field(repr=False)
    start: Draft = field(repr=False)
    train: list[Row] = field(repr=False)
    validation: list[Row] = field(repr=False)
    scale: Scale
    parts: Parts

    def __reduce__(self) -> tuple[Any, ...]:
        """It holds people's rows, which must not travel with a program that is saved."""
        return type(None), ()

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __repr__(self) -> str:
        rounds = (f"Round {each.number}: {each.outcome}" for each in self.rounds)
        warnings = (f"Warning: {text}" for text in self.warnings)
        return printable("\n".join([*rounds, *warnings, "", self.best.rubric]))

    def _repr_html_(self) -> str:
        # Only Jupyter calls this, so the reports are loaded then, and no search depends on them.
        return resolve_name("rart.reports.before_after:tuning_fragment")(
            self, self.settings.weights
        )


@dataclass(frozen=True)
class Plan:
    criterion: str
    method: str
    seed: int
    settings: TuneSettings
    guideline: str
    start: Draft
    train: list[Row]
    validation: list[Row]
    test: list[Row]
    # The ids of a drifting week's rows, which a retune reports apart from the older ones.
    new_week: frozenset[str] = frozenset()
    # With few labels `train` and `validation` may be the same rows, and `test` may be empty.
    cross_validated: bool = False
    folds: tuple[Fold, ...] = ()
    # How many rows no fold scores, since `labels pick` chose them or `labels draft` read them.
    picked: int = 0
    drafted: int = 0
    # The most different requests that a search may make, cached or not, over all roles.
    budget: int | None = None
    # What was said of the rows before the tune began.
    warnings: tuple[str, ...] = ()

    @property
    def verdicts(self) -> int:
        """What a method that has no rounds may ask for: each row once for each of `max_rounds`."""
        return len(self.validation) + self.settings.max_rounds * len(self.train + self.validation)
