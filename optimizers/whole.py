"""Revising a rubric that is asked whole, where each new rubric costs a call for every row."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from ..data.rows import Row
from ..data.scales import FAIL
from ..programs.assess import WRONG_LABELS, Judged
from .edits import Change, Draft, Refused
from .evaluator import Evaluator
from .evidence import separates_better
from .guards import Guards
from .proposals import Proposals
from .wordings import Wordings

_FIRST_BATCH = 6
_ENOUGH_MISTAKES = 6
# A wrong reason costs the score a quarter of what a missed FAIL does. Counted in full, a weak
# meta-judge's false alarms would end the reading before any wrong label is found.
_WORTH = dict.fromkeys(WRONG_LABELS, 1.0) | {"order_flip": 0.5, "wrong_reason": 0.25}
_OWN_ROWS = 3
_FIRST_SLICE = 16
# In standard errors. A rubric as good as its parent trails by this at some slice once in ten.
_BEHIND = -1.645


@dataclass
class Reviser:
    """What a form does in a round. This one judges every training row, and takes every edit."""

    evaluator: Evaluator
    guards: Guards
    train: Sequence[Row]
    validation: Sequence[Row]
    reject: Callable[[Change, str | Refused], None]

    @cached_property
    def wordings(self) -> Wordings:
        return Wordings(self.evaluator, self.train)

    @property
    def fitting(self) -> Sequence[Row]:
        """Training rows that every draft has been asked about, and that help to fit cutoffs."""
        return ()

    def prepared(self, draft: Draft) -> Draft:
        """The starting rubric, in this form."""
        return Draft(draft.rubric, draft.changes)

    def judge_training(self, draft: Draft, title: str) -> list[Judged]:
        return self.evaluator.measure(draft, self.train, title)

    def revise(self, parent: Draft, proposals: Proposals, title: str) -> Draft | None:
        """The parent with the first wording of each edit that the guards allow."""
        draft = parent
        for wordings in proposals:
            draft = next((d for change in wordings if (d := self.applied(draft, change))), draft)
        return draft if draft.rubric != parent.rubric else None

    def applied(self, draft: Draft, change: Change) -> Draft | None:
        try:
            return self.guards.apply(draft, change)
        except Refused as cause:
            self.reject(change, cause)
            return None


@dataclass
class Screened(Reviser):
    """Reads training rows as needed, and drops a stray clause or a losing rubric early."""

    def __post_init__(self) -> None:
        self._next_row = 0
        self._read: dict[str, dict[str, Judged]] = {}

    def judge_training(self, draft: Draft, title: str) -> list[Judged]:
        """Go on through the training rows only until there are enough more mistakes.

        The rows that this rubric judged in earlier rounds come too, since they cost no call.
        """
        rows = [*self.train[self._next_row :], *self.train[: self._next_row]]
        judged: list[Judged] = []
        while len(judged) < len(rows) and _lessons(judged) < _ENOUGH_MISTAKES:
            batch = rows[len(judged) : len(judged) + max(_FIRST_BATCH, len(judged) // 2)]
            judged += self.evaluator.measure(draft, batch, title)
        self._next_row = (self._next_row + len(judged)) % len(rows)
        read = self._read.setdefault(draft.rubric, {})
        read |= {item.row.id: item for item in judged}
        return list(read.values())

    def revise(self, parent: Draft, proposals: Proposals, title: str) -> Draft | None:
        # A judge that leans, or is weak, says too little by its own labels on a few rows.
        if len(proposals) > 1 and not parent.cutoffs and not self.evaluator.needs_help:
            proposals = self._on_target(parent, proposals, title)
        # A weak reflector's first wording is no likelier to be its best than its second.
        elif self.evaluator.needs_help and self.evaluator.asks_alone:
            proposals = self.wordings.best_first(proposals, title)
        draft, size = super().revise(parent, proposals, title), _FIRST_SLICE
        # A winner wastes nothing here, since its full pass needs these verdicts anyway.
        while draft and size < len(self.validation):
            old, new = (
                self.evaluator.labels(d, self.validation[:size], title) for d in (parent, draft)
            )
            if separates_better(old, new).z < _BEHIND:
                for change in draft.since(parent):
                    self.reject(change, f"the new rubric did worse on {size} validation rows")
                return None
            size *= 2
        return draft

    def _on_target(self, parent: Draft, proposals: Proposals, title: str) -> Proposals:
        """Edits are validated together, so one stray clause would sink the good ones beside it."""
        cited = Counter(row for wordings in proposals for row in wordings[0].rows)

        def fires(change: Change) -> bool:
            ids = {row for row in change.rows if cited[row] == 1}
            led = (row for row in self.train if row.id in ids)
            own = [row for row in led if row.on_scale.needs_reason(row.label)][:_OWN_ROWS]
            if change.op != "add" or not own:
                return True
            if not own[0].on_scale.binary:
                return self._no_worse(parent, change, own, title)
            judged = self.evaluator.labels(Draft(change.new), own, title)
            if 2 * sum(item.verdict.label == FAIL for item in judged) >= len(own):
                return True
            self.reject(change, "it did not fail the rows that led to it")
            return False

        allowed = ((c for c in each if self.applied(parent, c) and fires(c)) for each in proposals)
        return [[first] for each in allowed if (first := next(each, None))]

    def _no_worse(self, parent: Draft, change: Change, rows: Sequence[Row], title: str) -> bool:
        """One clause cannot say what each grade means, so it is tried within the rubric."""
        drafts = parent, parent.apply(change)
        old, new = (sum(map(_distance, self.evaluator.labels(d, rows, title))) for d in drafts)
        if new > old:
            self.reject(change, "it did worse on the rows that led to it")
        return new <= old


def _distance(item: Judged) -> float:
    """How many steps of the scale the verdict is from the person's label."""
    scale, verdict = item.row.on_scale, item.verdict
    if verdict.label not in scale.labels:
        return len(scale.labels)
    return 0.5 if verdict.flipped else abs(scale.rank(verdict.label) - scale.rank(item.row.label))


def _lessons(judged: Sequence[Judged]) -> float:
    return sum(_WORTH.get(item.mistake or "", 0) for item in judged)
