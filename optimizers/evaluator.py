"""Measuring drafts of one judge's rubric. No row is asked twice about one rubric or clause."""

from collections.abc import Sequence
from dataclasses import replace

from ..data.rows import Row
from ..models.loop import together
from ..programs.assess import Judged, compare_reasons, for_rows
from ..programs.frozen import FrozenJudge
from ..programs.judge import Judge, ProgramJudge
from ..programs.meta_judge import MetaJudge
from ..programs.verdict import Verdict
from .edits import Draft


class Evaluator:
    """With no `meta_judge`, reasons are not measured."""

    def __init__(self, student: Judge | ProgramJudge, meta_judge: MetaJudge | None) -> None:
        # A draft is asked with no cutoff, and then cut.
        self.student = student.with_probabilities() if student.cutoffs else student
        self.meta_judge = meta_judge
        self._model = student.model()
        self._judges: dict[object, FrozenJudge] = {}
        self._answers: dict[tuple[str, str], Verdict] = {}
        self._reasons: dict[tuple[str, str], Verdict] = {}
        self._compared: dict[tuple[str, str], Judged] = {}

    def labels(self, draft: Draft, rows: Sequence[Row], title: str = "") -> list[Judged]:
        """The rows with the judge's verdicts. Another cutoff or subset of clauses costs no call."""
        self._ask(replace(draft, cutoffs={}), rows, title)
        judge = self._frozen(draft)
        if draft.form == "whole" and not judge.cutoff:
            return [Judged(row, self._answers[judge.rubric, row.id]) for row in rows]
        asked = [check.question for check in judge.checks] or [judge.rubric]
        return [
            Judged(row, judge.decide([self._answers[each, row.id] for each in asked]))
            for row in rows
        ]

    def answers(self, draft: Draft, rows: Sequence[Row]) -> dict[str, list[Judged]]:
        """What each clause said of rows that have been asked, before any cutoff."""
        return {
            check.clause: [Judged(row, self._answers[check.question, row.id]) for row in rows]
            for check in self._frozen(draft).checks
        }

    def ask_clauses(self, wanted: Sequence[tuple[Draft, Sequence[Row]]], title: str) -> None:
        """Ask several drafts, row by row, so that a server reads each item once for all."""
        by_row: dict[str, dict[str, tuple[FrozenJudge, int]]] = {}
        rows: dict[str, Row] = {}
        for draft, some in wanted:
            judge = self._frozen(draft)
            for row in some:
                for at, check in enumerate(judge.checks):
                    if (check.question, row.id) not in self._answers:
                        rows[row.id] = row
                        by_row.setdefault(row.id, {})[check.question] = judge, at

        async def ask(row: Row) -> None:
            asked = by_row[row.id]
            answers = await together(
                judge.answer(self._model, judge.item_of(row), at) for judge, at in asked.values()
            )
            self._answers |= {(q, row.id): a for q, a in zip(asked, answers, strict=True)}

        if rows:
            for_rows(ask, self._model, list(rows.values()), title)

    def with_reasons(self, draft: Draft, judged: Sequence[Judged], title: str) -> list[Judged]:
        """The same rows with the meta-judge's findings, and the reasons that those need."""
        if not self.meta_judge:
            return list(judged)
        judge = self._frozen(draft)
        bare = {j.row.id: j for j in judged if j.comparable and not j.verdict.reason}

        async def explain(row: Row) -> None:
            found = await judge.explain(self._model, judge.item_of(row), bare[row.id].verdict)
            self._reasons[judge.rubric, row.id] = found

        if rows := [j.row for j in bare.values() if (judge.rubric, j.row.id) not in self._reasons]:
            for_rows(explain, self._model, rows, f"{title}, the judge's reasons")
        judged = [
            Judged(j.row, self._reasons[judge.rubric, j.row.id]) if j.row.id in bare else j
            for j in judged
        ]
        if waiting := [item for item in judged if _key(item) not in self._compared]:
            self._compared |= {_key(j): j for j in compare_reasons(self.meta_judge, waiting, title)}
        return [replace(self._compared[_key(item)], verdict=item.verdict) for item in judged]

    def measure(self, draft: Draft, rows: Sequence[Row], title: str = "") -> list[Judged]:
        """The rows with the judge's verdicts and the meta-judge's findings."""
        return self.with_reasons(draft, self.labels(draft, rows, title), title)

    def _frozen(self, draft: Draft) -> FrozenJudge:
        """Copying a DSPy module is slow, and a search asks for each draft many times."""
        key = draft.rubric, draft.form, *draft.cutoffs.items()
        if key not in self._judges:
            self._judges[key] = draft.of(self.student).freeze()
        return self._judges[key]

    def _ask(self, draft: Draft, rows: Sequence[Row], title: str) -> None:
        if draft.form == "clauses":
            return self.ask_clauses([(draft, rows)], title)
        judge = self._frozen(draft)

        async def ask(row: Row) -> None:
            found = await judge.verdict(self._model, judge.item_of(row), explained=False)
            self._answers[judge.rubric, row.id] = found

        if waiting := [row for row in rows if (judge.rubric, row.id) not in self._answers]:
            for_rows(ask, self._model, waiting, title)
        return None


def _key(item: Judged) -> tuple[str, str]:
    return item.row.id, f"{item.verdict.label} {item.verdict.reason}"
