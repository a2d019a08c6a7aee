"""The loop of Reasoning-Aligned Rubric Tuning, and a contest of another method's rubrics."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from ..data.errors import Stopped
from ..data.rows import Row
from ..data.sampling import dealt
from ..data.scales import ERROR, Scale
from ..data.settings import TuneSettings
from ..metrics.alignment import alignment
from ..models.ledger import BudgetSpent, Ledger
from ..programs.assess import Judged
from .edits import Draft
from .evaluator import Evaluator, beats_chance, meets_targets, objective, shortfall
from .forms import Whole
from .guards import Guards
from .proposals import Proposer
from .record import Candidate, Plan, Rejection, Round, StopCause, Tuning

# A round judges a part of the training rows: a third, within these limits.
_PARTS, _FEWEST, _MOST = 3, 40, 200


class _Failed(Exception):
    """The search cannot do its work."""


def parts_of_training(train: Sequence[Row], seed: int) -> list[list[Row]]:
    return dealt(train, max(1, min(_PARTS, len(train) // _FEWEST), len(train) // _MOST), seed)


def as_candidate(
    draft: Draft, judged: Sequence[Judged], settings: TuneSettings, number: int
) -> Candidate:
    """A round's rubric, with its verdicts on validation."""
    if not number and all(item.verdict.label == ERROR for item in judged):
        raise Stopped(
            f"The judge gave no usable verdict on any validation row "
            f"({judged[0].verdict.reason}). Check its model's settings, and run this again."
        )
    metrics = alignment(
        (item.outcome for item in judged),
        settings.weights,
        errors_as_misses=True,
        scale=judged[0].row.on_scale,
    )
    errors = sum(item.mistake == "error" for item in judged)
    return Candidate(draft, metrics, objective(judged), errors, number, tuple(judged))


@dataclass
class Search:
    """One tune. On rows with no rationales, it is vanilla."""

    evaluator: Evaluator
    proposer: Proposer
    form: Whole
    train: Sequence[Row]
    validation: Sequence[Row]
    settings: TuneSettings
    seed: int
    ledger: Ledger
    on_round: Callable[[Round], None]
    rounds: list[Round] = field(default_factory=list[Round])

    @property
    def _scale(self) -> Scale:
        return self.validation[0].on_scale

    def run(self, start: Draft) -> Tuning:
        failure = None
        try:
            stopped = self._loop(start)
        except BudgetSpent:
            stopped = "budget"
        except _Failed as error:
            stopped, failure = "failed", str(error)
        failures = [each.failure for each in self.rounds if each.failure]
        if failures and not self.proposer.answered:
            stopped, failure = "failed", f"The reflector gave no usable reply: {failures[-1]}"
        warnings = [f"A reply of the reflector's could not be used: {c}" for c in failures[:1]]
        best = self.rounds[-1].best.draft if self.rounds else start
        return Tuning(best, tuple(self.rounds), stopped, tuple(warnings * (not failure)), failure)

    def _loop(self, start: Draft) -> StopCause:
        settings, stalled = self.settings, 0
        self._parts = parts_of_training(self.train, self.seed)
        best = parent = self._measured(self.form.fitted(start), 0)
        self._end(Round(0, self.ledger.asked, best, best))
        for number in range(1, settings.max_rounds + 1):
            if meets_targets(best.metrics, self._scale, settings):
                return "targets"
            if stalled == settings.patience:
                return "stalled"
            judged = self._until_a_mistake(parent.draft, number) if number > 1 else []
            if number == 1:
                revision = self.proposer.draft(parent.draft, self._to_draft_from(), self.form)
            elif any(item.mistake not in (None, "error") for item in judged):
                strict = shortfall(parent.metrics, settings) > 0
                revision = self.proposer.mend(parent.draft, judged, self.form, number, strict)
            else:
                return "no_mistakes"
            new, built_on = None, parent
            if revision.draft.rubric != parent.draft.rubric:
                new = self._measured(self.form.fitted(revision.draft), number)
                best = self._better(best, new)
                # A rubric that is only too strict is not the result, but a round can ease it.
                parent = (
                    new if new is best or self._promise(new) > self._promise(parent) else parent
                )
            stalled = stalled + 1 if parent is built_on else 0
            if new and parent is not new:
                figures = f"{new.figures}; without: {parent.figures}"
                cause = f"with that wording the rubric did no better on validation ({figures})"
                revision.rejections += [Rejection(c, cause) for c in new.draft.since(parent.draft)]
            self.proposer.tried += revision.rejections
            told = revision.focus, tuple(revision.rejections), revision.failure
            self._end(Round(number, self.ledger.asked, best, new, built_on.draft, *told))
        return "targets" if meets_targets(best.metrics, self._scale, settings) else "rounds"

    def _to_draft_from(self) -> list[Row]:
        """A draft fits the rows that it read, so one part is left for the next round to judge."""
        spare = len(self._parts) > 1 and self.settings.max_rounds > 1
        return [row for part in self._parts[spare:] for row in part]

    def _until_a_mistake(self, draft: Draft, number: int) -> list[Judged]:
        """The round's part of the training rows, and more only if that has nothing to teach."""
        judged: list[Judged] = []
        for step in range(len(self._parts)):
            part = self._parts[(number - 2 + step) % len(self._parts)]
            judged += self.evaluator.measure(draft, part, f"Round {number}, training")
            if any(item.mistake not in (None, "error") for item in judged):
                return judged
        if all(item.verdict.label == ERROR for item in judged):
            cause = judged[0].verdict.reason
            raise _Failed(f"The judge gave no usable verdict on any training row: {cause}")
        return judged

    def _measured(self, draft: Draft, number: int) -> Candidate:
        judged = self.evaluator.measure(draft, self.validation, f"Round {number}, validation")
        return as_candidate(draft, judged, self.settings, number)

    def _better(self, old: Candidate, new: Candidate) -> Candidate:
        """The better on validation, within `min_recall`. A tie goes by training rows and length."""
        if not beats_chance(new.metrics, self._scale):
            return old
        before, after = ((-shortfall(c.metrics, self.settings), c.rank) for c in (old, new))
        if before != after:
            return new if after > before else old

        def on_training(candidate: Candidate) -> tuple[int, int]:
            judged = self.evaluator.measure(candidate.draft, self._parts[0], "Settling a tie")
            return sum(not item.mistake for item in judged), -len(candidate.draft.rubric)

        return max(old, new, key=on_training)

    def _promise(self, candidate: Candidate) -> float:
        """The objective, with recall's floor as a cost in place of a bar."""
        usable = beats_chance(candidate.metrics, self._scale) or not candidate.round
        return candidate.rank - shortfall(candidate.metrics, self.settings) if usable else -2

    def _end(self, ended: Round) -> None:
        self.rounds.append(ended)
        self.on_round(ended)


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
