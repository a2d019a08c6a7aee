"""Labelled rows through the judge and the meta-judge: what every measurement starts from."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import TypeVar

from ..data.rows import Row
from ..metrics.alignment import Outcome, ReasonMatch
from ..models.endpoint import Failure
from ..models.local import MAX_SLOTS
from ..models.loop import run_each
from ..models.model import Model
from .frozen import FrozenJudge, Verdict
from .meta_judge import MetaJudge

Result = TypeVar("Result")


@dataclass(frozen=True, slots=True)
class Judged:
    """A row and its verdict. `match` and `remark` are the meta-judge's, where it was needed."""

    row: Row
    verdict: Verdict
    reasons_measured: bool = False
    match: ReasonMatch | None = None
    remark: str = ""

    @property
    def outcome(self) -> Outcome:
        row = self.row
        explained = self.reasons_measured and row.explained
        return Outcome(row.id, row.cluster, row.label, self.verdict.label, explained, self.match)

    @property
    def mistake(self) -> str | None:
        """`missed_fail`, `false_fail`, `wrong_reason`, `error`, or None if the judge is right."""
        if self.verdict.label == "ERROR" or self.match == "error":
            return "error"
        if self.verdict.label != self.row.label:
            return "missed_fail" if self.row.label == "FAIL" else "false_fail"
        return "wrong_reason" if self.match == "different" else None


def judge_rows(judge: FrozenJudge, model: Model, rows: Sequence[Row], title: str) -> list[Judged]:
    """Each row with the judge's verdict. A reason takes a call only where a metric reads it."""

    async def judged(row: Row) -> Judged:
        found = await judge.verdict(model, row.context, row.output, explained=row.explained)
        return Judged(row, found)

    return for_rows(judged, model, rows, title)


def for_rows(
    work: Callable[[Row], Awaitable[Result]], model: Model, rows: Sequence[Row], title: str
) -> list[Result]:
    settings = model.endpoint.settings
    # llama.cpp skips what a slot has just read, so rows with one context take one slot in turn.
    slotted = settings.embedded and settings.concurrency <= MAX_SLOTS
    return run_each(
        work, rows, settings.concurrency, title, attrgetter("context") if slotted else None
    )


def compare_reasons(meta_judge: MetaJudge, judged: Sequence[Judged], title: str) -> list[Judged]:
    """The same rows, with the meta-judge's finding on each that both sides failed."""
    model = meta_judge.model()

    async def compared(item: Judged) -> Judged:
        row, verdict = item.row, item.verdict
        if not row.explained or verdict.label != "FAIL":
            return Judged(row, verdict, True)
        if not verdict.reason:
            return Judged(row, verdict, True, "different", "the judge gave no reason")
        found = await meta_judge.ask(
            model,
            context=row.context,
            output=row.output,
            human_reason=row.rationale,
            judge_reason=verdict.reason,
        )
        if isinstance(found, Failure):
            return Judged(row, verdict, True, "error", found.cause)
        match = "same" if found["agree"] else "different"
        return Judged(row, verdict, True, match, found["reason"])

    return run_each(compared, judged, model.endpoint.settings.concurrency, f"{title}, reasons")
