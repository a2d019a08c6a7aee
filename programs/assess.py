"""Labelled rows through the judge and the meta-judge: what every measurement starts from."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import TypeVar

from ..data.files import as_text
from ..data.inputs import PAIR
from ..data.rows import Row
from ..data.scales import ERROR
from ..metrics.alignment import Outcome, ReasonMatch, drawn
from ..models.local import MAX_SLOTS
from ..models.loop import run_each
from ..models.model import Model
from ..models.replies import Failure
from .frozen import FrozenJudge
from .meta_judge import MetaJudge
from .verdict import Verdict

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
        row, verdict = self.row, self.verdict
        explained = self.reasons_measured and row.explained
        pair = (verdict.flipped, _longer(row)) if row.on_scale.paired else (False, None)
        said = row.label, verdict.label, explained, self.match
        return Outcome(row.id, row.cluster, *said, *pair, *drawn(row))

    @property
    def mistake(self) -> str | None:
        """One of the scale's `all_mistakes`, or None if the judge is right."""
        scale, human, judge = self.row.on_scale, self.row.label, self.verdict.label
        if judge == ERROR or self.match == "error":
            return "error"
        if wrong := scale.mistake(human, judge, self.verdict.flipped):
            return wrong.name
        return "wrong_reason" if self.match == "different" else None

    @property
    def too_strict(self) -> bool:
        return any(m.too_strict and m.name == self.mistake for m in self.row.on_scale.mistakes)

    @property
    def comparable(self) -> bool:
        """Whether the reasons are to be compared: the labels agree, and people said why."""
        return self.row.explained and self.verdict.label == self.row.label


def _longer(row: Row) -> str | None:
    """The label of the pair's text that has more characters."""
    a, b = (len(as_text(row.inputs[name])) for name in PAIR)
    return None if a == b else row.on_scale.labels[b > a]


def judge_rows(judge: FrozenJudge, model: Model, rows: Sequence[Row], title: str) -> list[Judged]:
    """Each row with the judge's verdict. A reason takes a call only where a metric reads it."""

    async def judged(row: Row) -> Judged:
        found = await judge.verdict(model, judge.item_of(row), explained=row.explained)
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


def compare_reasons(
    meta_judge: MetaJudge | None, judged: Sequence[Judged], title: str
) -> list[Judged]:
    """The same rows, with the meta-judge's finding on each that is `comparable`."""
    if meta_judge is None:
        return list(judged)
    model = meta_judge.model()

    async def compared(item: Judged) -> Judged:
        row, verdict = item.row, item.verdict
        if not item.comparable:
            return Judged(row, verdict, True)
        if not verdict.reason:
            return Judged(row, verdict, True, "different", "the judge gave no reason")
        if _plain(verdict.reason) == _plain(row.rationale):
            return Judged(row, verdict, True, "same", "the words are the same")
        found = await meta_judge.compare(model, row, verdict.reason, row.also_failed or ())
        if isinstance(found, Failure):
            return Judged(row, verdict, True, "error", found.cause)
        match = "same" if found["agree"] else "different"
        return Judged(row, verdict, True, match, found["reason"])

    return model.each(compared, judged, f"{title}, reasons")


def _plain(reason: str) -> str:
    return " ".join(reason.casefold().split()).rstrip(".")
