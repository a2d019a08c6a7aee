"""Measuring drafts of one judge's rubric, with no row judged twice for one rubric."""

from collections.abc import Sequence

from ..data.rows import Row
from ..programs.assess import Judged, compare_reasons, judge_rows
from ..programs.judge import Judge
from ..programs.meta_judge import MetaJudge
from .edits import Draft


class Bench:
    """With no `meta_judge`, reasons are not measured."""

    def __init__(self, student: Judge, meta_judge: MetaJudge | None) -> None:
        self._student, self._meta_judge = student, meta_judge
        self._model = student.model()
        self._done: dict[str, dict[str, Judged]] = {}

    def labels(self, draft: Draft, rows: Sequence[Row], title: str) -> list[Judged]:
        """The rows with the judge's verdicts."""
        done = self._done.setdefault(draft.rubric, {})
        if waiting := [row for row in rows if row.id not in done]:
            judge = self._student.with_rubric(draft.rubric).freeze()
            done |= {j.row.id: j for j in judge_rows(judge, self._model, waiting, title)}
        return [done[row.id] for row in rows]

    def measure(self, draft: Draft, rows: Sequence[Row], title: str) -> list[Judged]:
        """The rows with the judge's verdicts and the meta-judge's findings."""
        waiting = [j for j in self.labels(draft, rows, title) if not j.reasons_measured]
        done = self._done[draft.rubric]
        if self._meta_judge and waiting:
            done |= {j.row.id: j for j in compare_reasons(self._meta_judge, waiting, title)}
        return [done[row.id] for row in rows]
