"""What a search leaves behind: each round, and the rubric that won."""

from dataclasses import dataclass, field
from typing import Literal

from ..programs.assess import Judged
from ..programs.frozen import Form
from .edits import Change, Draft
from .selection import Metrics

StopCause = Literal["targets", "rounds", "budget", "no_mistakes", "stalled", "meta_judge"]
# A round's line gives those of these that the scale has.
_IN_BRIEF = (
    "balanced_accuracy",
    "weighted_kappa",
    "within_one",
    "agreement",
    "order_flips",
    "specificity",
    "recall",
)


@dataclass(frozen=True)
class Candidate:
    """A rubric that was measured on all of validation, with each ERROR counted as a miss.

    Each row of `judged` was decided by a cutoff that was fitted without it.
    """

    draft: Draft
    metrics: Metrics
    rank: float
    errors: int
    round: int
    judged: tuple[Judged, ...] = field(default=(), repr=False)


@dataclass(frozen=True)
class Rejection:
    """An edit that was not taken, and why."""

    change: Change
    cause: str

    def __str__(self) -> str:
        return f"{self.change}: {self.cause}"


@dataclass(frozen=True)
class Round:
    """One round. Round 0 measures the seed. With no usable edit there is no `candidate`.

    `calls` counts all calls up to the round's end, the cached ones too. `failure` says why the
    reflector's reply could not be used. `leads` says that the next round builds on the candidate.
    """

    number: int
    calls: int
    best: Candidate
    candidate: Candidate | None = None
    parent: Draft | None = None
    focus: tuple[Judged, ...] = ()
    rejections: tuple[Rejection, ...] = ()
    failure: str | None = None
    form: Form = "whole"
    leads: bool = False

    @property
    def outcome(self) -> str:
        """What happened, in a line."""
        if self.candidate:
            metrics = self.candidate.metrics
            names = [name for name in _IN_BRIEF if name in metrics]
            figures = ", ".join(f"{n.replace('_', ' ')} {metrics[n] or 0:.2f}" for n in names)
            errors = f", {self.candidate.errors} in ERROR" if self.candidate.errors else ""
            standing = f" ({self._standing})" if self.number else ""
            asked = ", each clause asked alone" * (self.form == "clauses")
            return f"on validation{asked}: {figures}{errors}{standing}"
        if self.failure:
            return f"no usable reply from the reflector: {self.failure}"
        causes = "; ".join(dict.fromkeys(each.cause for each in self.rejections))
        return f"no edit taken ({causes or 'none was proposed'})"

    @property
    def _standing(self) -> str:
        if self.candidate is self.best:
            return "best so far"
        if not self.leads:
            return "not kept"
        # The first rubric of a second form leads that form, however far it is behind the best.
        if self.form != self.best.draft.form:
            return "not clearly better than the whole rubric"
        return "ahead, but not yet kept"


@dataclass(frozen=True)
class Tuning:
    """A whole search. With no `rounds`, the budget ended before the seed was measured."""

    best: Draft
    rounds: tuple[Round, ...]
    stopped: StopCause
    warnings: tuple[str, ...] = ()
