"""What the check of one week found."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from pydantic import BaseModel, ConfigDict

from ..data.benchmark import Merge
from ..data.settings import DriftRule
from ..metrics.drift import Check
from ..metrics.intervals import Estimate
from ..metrics.panels import Agreement
from ..models.ledger import Usage
from .results import spending
from .tuned import Standing


@dataclass(frozen=True)
class Panel:
    """A criterion's raters in one week, and the versions of the judge that they were set beside."""

    agreement: Agreement
    versions: Sequence[int | str]


class Retune(BaseModel):
    """A tune's JSON as its week keeps it. It stands for as long as its `basis` is unchanged."""

    model_config = ConfigDict(frozen=True, extra="allow")

    unfinished: Sequence[str]
    basis: str | None = None
    answer: str = ""
    report: str | None = None
    version: int | None = None
    live: int | None = None
    worse: bool = False

    @property
    def standing(self) -> Standing:
        return Standing(self.version, self.live, self.worse)

    def as_json(self) -> dict[str, object]:
        return {key: value for key, value in self if key in self.model_fields_set}


@dataclass(frozen=True)
class CheckedWeek:
    """`outcomes` counts the results that the sample stands for, and `left_out` rows by cause."""

    run_id: str
    week: str
    ended: str
    rule: DriftRule
    checks: Sequence[Check]
    criteria: Mapping[str, Panel]
    outcomes: Mapping[str, int]
    served_defect_rate: Estimate
    left_out: Mapping[str, int] = field(default_factory=dict[str, int])
    conflicts: Sequence[str] = ()
    reason_errors: Sequence[str] = ()
    labels: Merge | None = None
    retuned: Mapping[str, Retune] = field(default_factory=dict[str, Retune])
    usage: Mapping[str, Usage] = field(default_factory=dict[str, Usage])

    @property
    def behind(self) -> list[str]:
        """The criteria on which the rule finds drift."""
        return list(dict.fromkeys(c.criterion for c in self.checks if c.drift(self.rule)))

    @property
    def undecided(self) -> int:
        return sum(check.drift(self.rule) is None for check in self.checks)

    @property
    def drift(self) -> bool | None:
        """None if the rule could decide no check."""
        return bool(self.behind) if self.undecided < len(self.checks) else None

    @property
    def first_attempt_pass_rate(self) -> float | None:
        results = sum(self.outcomes.values())
        return self.outcomes.get("served", 0) / results if results else None

    @property
    def answer(self) -> str:
        if behind := ", ".join(self.behind):
            return f"Drift, by the {self.rule} rule: the judge is behind the raters on {behind}."
        if self.undecided:
            others = "; the others found nothing" * (self.drift is not None)
            return f"Not enough data for {self.undecided} of {len(self.checks)} checks{others}."
        return f"No drift, by the {self.rule} rule: the judge keeps up with the raters."

    def as_json(self) -> dict[str, object]:
        return vars(self) | {"drift": self.drift} | spending(self.usage)
