"""What makes one rubric better than another, and measuring drafts with no row asked twice."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ..data.rows import Row
from ..data.scales import ERROR, Scale
from ..data.settings import TuneSettings
from ..metrics.alignment import Outcome, alignment, row_weights
from ..models.loop import together
from ..programs.assess import Judged, compare_reasons, for_rows
from ..programs.frozen import FrozenJudge
from ..programs.judge import Judge, ProgramJudge
from ..programs.meta_judge import MetaJudge
from ..programs.verdict import Verdict
from .edits import Draft

Metrics = Mapping[str, float | None]

# The usual targets are for PASS and FAIL, and would end another search on its reasons alone.
_OWN_TARGETS = ("weighted_kappa", "within_one", "accuracy", "agreement", "score")


def objective(judged: Sequence[Judged]) -> float:
    """Balanced accuracy, in which a FAIL that is caught for the wrong reason counts half.

    Grades go by weighted kappa and pairs by agreement, and a wrong reason costs them as much. A
    choice that flips with the order is half right. An ERROR is a miss.
    """
    scale, outcomes = judged[0].row.on_scale, [item.outcome for item in judged]
    labels = alignment(outcomes, errors_as_misses=True, scale=scale)[scale.headline] or 0
    rows = zip(outcomes, row_weights(outcomes).tolist(), strict=True)
    faulty = [(o, weight) for o, weight in rows if scale.needs_reason(o.human)]
    lost = sum(weight * _overrated(o) for o, weight in faulty) / (sum(w for _, w in faulty) or 1)
    # Rounded, so that two equal figures are not told apart by the order of a sum.
    return round(labels - lost, 10)


def _overrated(outcome: Outcome) -> float:
    """By how much the label alone overrates a verdict. FAILs are half of balanced accuracy."""
    flipped = outcome.flipped and outcome.judge != ERROR
    luck = (0.5 if outcome.judge == outcome.human else -0.5) * flipped
    return luck + 0.25 * (outcome.match in ("different", "error"))


def shortfall(metrics: Metrics, settings: TuneSettings) -> float:
    """How far recall is under its floor. Pairs, and grades with no `pass_from`, have none."""
    recall = metrics.get("recall")
    return 0 if recall is None else round(max(0, settings.min_recall - recall), 10)


def beats_chance(metrics: Metrics, scale: Scale) -> bool:
    """False for a judge that gives everything one label, or tosses a coin."""
    return (metrics[scale.headline] or 0) > scale.chance + 1e-9 and metrics.get("order_flips") != 1


def meets_targets(metrics: Metrics, scale: Scale, settings: TuneSettings) -> bool:
    """Whether each target is met. One whose metric is undefined is passed over."""
    targets: dict[str, float] = {str(name): value for name, value in settings.targets.items()}
    suited = any(name in targets and name in metrics for name in _OWN_TARGETS)
    if targets and scale.target and not suited:
        targets[scale.headline] = scale.target
    met = [v >= goal - 1e-9 for n, goal in targets.items() if (v := metrics.get(n)) is not None]
    usable = beats_chance(metrics, scale) and not shortfall(metrics, settings)
    return bool(met) and all(met) and usable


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
