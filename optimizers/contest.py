"""Choosing among the rubrics that another method proposes, by the objective of RART's search."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from ..data.rows import Row
from ..models.ledger import Ledger
from .edits import Draft
from .evaluator import Evaluator
from .forms import Whole
from .guards import Guards
from .objective import beats_chance, shortfall
from .record import Candidate, Plan, Round, StopCause, Tuning
from .search import as_candidate


@dataclass
class Contest:
    """Each rubric that is entered is a round. `ledger` counts the search's different requests."""

    evaluator: Evaluator
    plan: Plan
    ledger: Ledger
    on_round: Callable[[Round], None]
    rounds: list[Round] = field(default_factory=list[Round])

    def __post_init__(self) -> None:
        plan, guards = self.plan, Guards((), self.plan.settings)
        self._form = Whole(self.evaluator, guards, plan.train, plan.validation, plan.settings)

    def enter(self, draft: Draft, instead: Callable[[Row], Draft] | None = None) -> None:
        """The first must be the starting rubric, and a tie goes to the earlier one.

        `instead` gives the rubric to ask about a row whose answer `draft` itself would give away.
        """
        number, rows = len(self.rounds), self.plan.validation
        draft, title = self._form.fitted(draft), f"Round {number}, validation"
        asked: dict[str, list[Row]] = {}
        for row in rows:
            asked.setdefault((instead(row) if instead else draft).rubric, []).append(row)
        judged = [
            item
            for rubric, some in asked.items()
            for item in self.evaluator.measure(replace(draft, rubric=rubric), some, title)
        ]
        best = new = as_candidate(draft, judged, self.plan.settings, number)
        if self.rounds:
            old, able = self.rounds[-1].best, beats_chance(new.metrics, rows[0].on_scale)
            best = max(old, new, key=self._merit) if able else old
        parent = self.plan.start if number else None
        self.rounds.append(ended := Round(number, self.ledger.spent, best, new, parent))
        self.on_round(ended)

    def ended(self, cause: StopCause, failure: str | None = None) -> Tuning:
        best = self.rounds[-1].best.draft if self.rounds else self.plan.start
        return Tuning(best, tuple(self.rounds), cause, (), failure)

    def _merit(self, candidate: Candidate) -> tuple[float, float]:
        return -shortfall(candidate.metrics, self.plan.settings), candidate.rank
