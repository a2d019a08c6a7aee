"""Which rubric leads, and whether its lead is more than noise would give."""

from collections.abc import Sequence
from statistics import NormalDist

from ..data.errors import Stopped
from ..data.rows import Row
from ..data.settings import TuneSettings
from ..metrics.alignment import alignment
from ..programs.assess import Judged
from .bench import Bench
from .cutoff import with_cutoffs
from .edits import Draft
from .evidence import gain, separates_better
from .record import Candidate
from .selection import Metrics, beats_chance, rank

# The share of tunes in which noise alone may replace the guideline.
RISK = 0.05
# In standard errors: the gain that is worth building on, and that is worth more rows to confirm.
STEP, PROMISING = 0.5, 1


class Standings:
    """`leader` is what the search builds on. `best` is its result: the last leader to be proven."""

    def __init__(
        self, bench: Bench, validation: Sequence[Row], spare: Sequence[Row], settings: TuneSettings
    ) -> None:
        """`spare` are training rows, on which a doubtful gain is tried again."""
        self._bench, self._settings = bench, settings
        self.validation, self._spare = validation, spare

    def open(self, start: Draft, fitting: Sequence[Row]) -> Candidate:
        """Measure the starting rubric."""
        draft, judged = self._judged(start, fitting, "Round 0, validation")
        if all(item.verdict.label == "ERROR" for item in judged):
            raise Stopped(
                f"The judge gave no usable verdict on any validation row "
                f"({judged[0].verdict.reason}). Check its model's settings, and run this again."
            )
        self.best = self._candidate(draft, judged, 0)
        self.hold()
        self.leader = self.best
        return self.best

    def hold(self) -> None:
        """From now on a rubric must clearly beat today's best, and any may lead."""
        self._holder, self._tries = self.best, 0
        self.leader: Candidate | None = None

    def enter(self, draft: Draft, fitting: Sequence[Row], number: int) -> tuple[Candidate, str]:
        """Measure a draft. The text says why it does not lead, and is empty if it does."""
        self._tries += 1
        draft, judged = self._judged(draft, fitting, f"Round {number}, validation")
        # A judge that separates worse has lost whatever its reasons are, so none are asked for.
        worse = self.leader and separates_better(self.leader.judged, judged).value < 0
        new = self._candidate(draft, judged, number, reasons=not worse)
        if self.leader and (cause := self._objection(self.leader, new)):
            return new, cause
        self.leader = new
        if self._proven(new):
            self.best = new
        return new, ""

    def _objection(self, old: Candidate, new: Candidate) -> str:
        recall, floor = new.metrics["recall"] or 0, self._settings.min_recall
        if not beats_chance(new.metrics):
            return "the judge was then no better than chance"
        if recall < min(floor, old.metrics["recall"] or 0) - 1e-9:
            return f"recall fell to {recall:.2f}, under min_recall"
        if gain(old.judged, new.judged) < STEP:
            return "it told PASS from FAIL no better, and gave no better reasons"
        return ""

    def _proven(self, new: Candidate) -> bool:
        """The bar rises with the number of rubrics tried, since the luckiest of many looks good."""
        old, bar = self._holder, NormalDist().inv_cdf(1 - RISK / self._tries)
        on_labels = separates_better(old.judged, new.judged, labels=True)
        lead = gain(old.judged, new.judged)
        if self._objection(old, new) or on_labels.value < 0 or lead < PROMISING:
            return False
        if lead >= bar or self.best is not old:
            return True
        # Reasons cost calls, and are asked for only if they are what the gain is in.
        by_labels = separates_better(old.judged, new.judged).z >= lead
        ask = self._bench.labels if by_labels else self._bench.measure
        sides = ([*c.judged, *ask(c.draft, self._spare, "Confirming the gain")] for c in (old, new))
        return gain(*sides) >= bar

    def _judged(
        self, draft: Draft, fitting: Sequence[Row], title: str
    ) -> tuple[Draft, list[Judged]]:
        floor = self._settings.min_recall
        return with_cutoffs(self._bench, draft, self.validation, floor, title, more=fitting)

    def _candidate(
        self, draft: Draft, judged: Sequence[Judged], number: int, *, reasons: bool = True
    ) -> Candidate:
        if reasons:
            judged = self._bench.with_reasons(draft, judged, f"Round {number}, validation")
        outcomes = (item.outcome for item in judged)
        metrics: Metrics = alignment(outcomes, self._settings.weights, errors_as_misses=True)
        errors = sum(item.mistake == "error" for item in judged)
        return Candidate(
            draft, metrics, rank(metrics, self._settings), errors, number, tuple(judged)
        )
