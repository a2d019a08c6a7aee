"""The same loop as the plain search, spending fewer calls on each step."""

import math
from collections.abc import Sequence
from dataclasses import replace

from ..programs.assess import Judged
from .edits import Change, Draft
from .record import Candidate, Rejection
from .search import Search
from .selection import Metrics, beats_chance, label_rank, rank

_FIRST_BATCH = 6
_ENOUGH_MISTAKES = 6
# A wrong reason costs the score a quarter of what a missed FAIL does. Counted in full, a weak
# meta-judge's false alarms would end the reading before any wrong label is found.
_WORTH = {"missed_fail": 1, "false_fail": 1, "wrong_reason": 0.25}
_FIRST_SLICE = 12
# After n rows a draft may trail by this over the root of n, which is about one standard error.
_MARGIN = 0.25


class ScreenedSearch(Search):
    """Builds on the best rubric, reads training rows as needed, and drops losing edits early."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._next_row = 0
        self._read: dict[str, dict[str, Judged]] = {}

    def parent(self) -> Candidate:
        usable = [c for c in self.candidates if beats_chance(c.metrics)] or self.candidates
        # Of equals the latest, which has mended training rows of a kind that validation may lack.
        return max(reversed(usable), key=lambda candidate: candidate.rank)

    def judge_training(self, draft: Draft) -> list[Judged]:
        """Go on through the training rows only until there are enough more mistakes.

        The rows that this rubric judged in earlier rounds come too, since they cost no call.
        """
        rows = [*self.train[self._next_row :], *self.train[: self._next_row]]
        judged: list[Judged] = []
        while len(judged) < len(rows) and _lessons(judged) < _ENOUGH_MISTAKES:
            batch = rows[len(judged) : len(judged) + max(_FIRST_BATCH, len(judged) // 2)]
            judged += self.bench.measure(draft, batch, f"Round {self.number}, training")
        self._next_row = (self._next_row + len(judged)) % len(rows)
        read = self._read.setdefault(draft.rubric, {})
        read |= {item.row.id: item for item in judged}
        return list(read.values())

    def try_changes(self, parent: Candidate, changes: Sequence[Change]) -> Candidate | None:
        draft, allowed = self.revise(parent.draft, changes)
        if not allowed:
            return None
        if rows := self._falls_behind(parent.draft, draft):
            cause = f"the new rubric did worse on {rows} validation rows"
            self.rejections += [Rejection(change, cause) for change in allowed]
            return None
        return self.validate(draft)

    def _falls_behind(self, parent: Draft, draft: Draft) -> int | None:
        """Judge ever more of validation, and give the count at which the draft is clearly worse.

        Only labels are compared, so a loser costs no meta-judge call. A winner wastes nothing,
        since its full pass needs these verdicts anyway.
        """
        total, size = len(self.validation), 0
        whole = self._label_metrics(parent, total)
        while size < total:
            size = min(total, max(_FIRST_SLICE, 2 * size))
            old, new = self._label_metrics(parent, size), self._label_metrics(draft, size)
            specificity, recall = (
                (whole[name] or 0) + (new[name] or 0) - (old[name] or 0)
                for name in ("specificity", "recall")
            )
            lead = label_rank(specificity, recall, self.settings) - rank(whole, self.settings)
            if lead < -_MARGIN / math.sqrt(size):
                return size
        return None

    def _label_metrics(self, draft: Draft, size: int) -> Metrics:
        judged = self.bench.labels(
            draft, self.validation[:size], f"Round {self.number}, validation"
        )
        return self.metrics([replace(item, reasons_measured=False) for item in judged])


def _lessons(judged: Sequence[Judged]) -> float:
    return sum(_WORTH.get(item.mistake or "", 0) for item in judged)
