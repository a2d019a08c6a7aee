"""Which rubric leads, and whether its lead is more than noise would give."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import NormalDist

from ..data.errors import Stopped
from ..data.rows import Row
from ..data.scales import ERROR
from ..data.settings import TuneSettings
from ..metrics.measures import measures
from ..programs.assess import Judged
from .cutoff import with_cutoffs
from .edits import Draft
from .evaluator import Evaluator
from .evidence import gain, separates_better
from .record import Candidate
from .selection import Metrics, beats_chance, rank, shortfall

# The chance that noise alone takes the first rubric over the bar. It falls with each one tried.
RISK = 0.025
# In standard errors: the gain that is worth building on, the gain that is worth more rows to
# confirm, and the gain that needs no more rows.
STEP, PROMISING, SURE = 0.5, 1, 3
_NO_BETTER = {
    "binary": "it told PASS from FAIL no better",
    "graded": "its grades agreed with people's no better",
    "pairwise": "its choices agreed with people's no better",
}


class Standings:
    """`leader` is what the search builds on. `best` is its result: the last leader to be proven."""

    def __init__(
        self,
        evaluator: Evaluator,
        validation: Sequence[Row],
        spare: Sequence[Row],
        settings: TuneSettings,
    ) -> None:
        """`spare` are training rows, on which a doubtful gain is tried again."""
        self._evaluator, self._settings = evaluator, settings
        self.validation, self._spare = validation, spare
        self.scale = validation[0].on_scale

    def open(self, start: Draft, fitting: Sequence[Row]) -> Candidate:
        """Measure the starting rubric."""
        draft, judged = self._judged(start, fitting, "Round 0, validation")
        if all(item.verdict.label == ERROR for item in judged):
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
        if self._may_win(new) and (self._proven(new, fitting) or self._wins_rematch(new, fitting)):
            self.best = new
        return new, ""

    def _objection(self, old: Candidate, new: Candidate) -> str:
        """A rubric that is too strict may lead, since the next round can ease it."""
        if not beats_chance(new.metrics):
            return "the judge was then no better than chance"
        eased = self._shortfall(new) < self._shortfall(old)
        if gain(old.judged, new.judged) < (0 if eased else STEP):
            return f"{_NO_BETTER[self.scale.kind]}, and gave no better reasons"
        return ""

    def _may_win(self, new: Candidate) -> bool:
        return beats_chance(new.metrics) and self._shortfall(new) <= self._shortfall(self.best)

    def _proven(self, new: Candidate, fitting: Sequence[Row]) -> bool:
        """Only the first gain over the holder needs proof. Later ones are built on it."""
        old = self._holder
        lead = gain(old.judged, new.judged)
        if lead < PROMISING or not _labels_no_worse(old.judged, new.judged):
            return False
        if lead >= SURE or self.best is not old:
            return True
        # With no rows to confirm it on, a promising rubric is proven by its verdicts as well.
        if not self._spare and separates_better(old.judged, new.judged, labels=True).z >= self._bar:
            return True
        # Reasons cost calls, and are asked for only if they are what the gain is in.
        by_labels = separates_better(old.judged, new.judged).z >= lead
        ask = self._evaluator.labels if by_labels else self._evaluator.measure
        spare = self._unused(fitting)
        before, after = (ask(c.draft, spare, "Confirming the gain") for c in (old, new))
        on_all = gain([*old.judged, *before], [*new.judged, *after])
        return gain(before, after) >= 0 and on_all >= self._bar

    def _wins_rematch(self, new: Candidate, fitting: Sequence[Row]) -> bool:
        """Validation flatters a holder that it chose. Rows that chose neither can overrule it."""
        old, spare = self._holder, self._unused(fitting)
        if not (old.round and spare) or separates_better(old.judged, new.judged).z <= -SURE:
            return False
        title = "Comparing the two forms"
        before, after = (self._evaluator.labels(c.draft, spare, title) for c in (old, new))
        return separates_better(before, after).z >= self._bar and _labels_no_worse(before, after)

    def _unused(self, fitting: Sequence[Row]) -> list[Row]:
        """The rows that chose a rubric's clauses and cutoffs would flatter it."""
        return [row for row in self._spare if row not in fitting]

    @property
    def _bar(self) -> float:
        """It rises with the number of rubrics tried, since the luckiest of many looks good."""
        return NormalDist().inv_cdf(1 - RISK / self._tries)

    def _shortfall(self, candidate: Candidate) -> float:
        return round(shortfall(candidate.metrics, self._settings), 9)

    def _judged(
        self, draft: Draft, fitting: Sequence[Row], title: str
    ) -> tuple[Draft, list[Judged]]:
        floor = self._settings.min_recall
        cut, crossed = with_cutoffs(
            self._evaluator, draft, self.validation, floor, title, more=fitting, few=not self._spare
        )
        # A clause's probability counts from its cutoff, so each fold's are on a scale of their own.
        alike = (item.verdict.probability for item in self._evaluator.labels(cut, self.validation))
        return cut, [
            replace(item, verdict=replace(item.verdict, probability=chance))
            for item, chance in zip(crossed, alike, strict=True)
        ]

    def _candidate(
        self, draft: Draft, judged: Sequence[Judged], number: int, *, reasons: bool = True
    ) -> Candidate:
        if reasons:
            judged = self._evaluator.with_reasons(draft, judged, f"Round {number}, validation")
        outcomes = (item.outcome for item in judged)
        metrics: Metrics = measures(self.scale).values(
            outcomes, self._settings.weights, errors_as_misses=True
        )
        errors = sum(item.mistake == "error" for item in judged)
        return Candidate(
            draft, metrics, rank(metrics, self._settings), errors, number, tuple(judged)
        )


def _labels_no_worse(old: Sequence[Judged], new: Sequence[Judged]) -> bool:
    return separates_better(old, new, labels=True).value >= 0
