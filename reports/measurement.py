"""An app's pass rate on one criterion, and how it differs from a baseline's."""

import shlex
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from functools import cached_property
from statistics import fmean
from typing import Literal

from ..data.scales import ERROR
from ..metrics.correction import (
    ErrorRates,
    Vote,
    assisted_rate,
    corrected_change,
    corrected_rate,
    looks_random,
    pass_rate,
    raw_change,
)
from ..metrics.intervals import Difference, Estimate
from ..programs.intake import EMPTY
from ..programs.verdict import Verdict
from .wording import direction, plural, printed

# Fewer labels on the outputs themselves say less than a test split does.
LEAST_LABELLED = 20
_WIDE = 0.3
NO_CLAUSE = "(the judge named no clause)"

Method = Literal["test_split", "labelled_outputs"]


@dataclass(frozen=True, slots=True)
class JudgedOutput:
    """`people` says if they passed this very output, where a label may be used to correct."""

    id: str
    cluster: str
    output: str
    verdict: Verdict
    passed: bool
    people: bool | None = None

    @property
    def label(self) -> str:
        return self.verdict.label

    @property
    def reason(self) -> str:
        return self.verdict.reason

    @property
    def blank(self) -> bool:
        """Such an output fails with no call to the judge."""
        return not self.output.strip()

    @property
    def failed(self) -> bool:
        return not self.passed and self.label != ERROR


@dataclass(frozen=True)
class PassRate:
    """One file of outputs. Those in ERROR count in no rate."""

    file: str
    outputs: Sequence[JudgedOutput]
    judge: ErrorRates

    @cached_property
    def votes(self) -> list[Vote]:
        return [Vote(o.id, o.cluster, o.passed, o.people) for o in self.outputs if o.label != ERROR]

    @property
    def errors(self) -> list[JudgedOutput]:
        return [each for each in self.outputs if each.label == ERROR]

    @cached_property
    def labelled(self) -> int:
        return sum(vote.people is not None for vote in self.votes)

    @cached_property
    def method(self) -> Method | None:
        """What the correction rests on. None if there is no correction."""
        if self.labelled >= LEAST_LABELLED and looks_random(self.votes):
            return "labelled_outputs"
        return "test_split" if self.votes and self.judge.can_correct else None

    @cached_property
    def raw(self) -> Estimate:
        return pass_rate(self.votes)

    @cached_property
    def corrected(self) -> Estimate:
        if self.method == "labelled_outputs":
            return assisted_rate(self.votes)
        return corrected_rate(self.as_if_judged, self.judge)

    @cached_property
    def as_if_judged(self) -> Estimate:
        """The raw rate, had the judge missed blank outputs as it misses other bad ones.

        The correction takes those misses off again, and would otherwise take off too much.
        """
        blank = fmean([o.blank for o in self.outputs if o.label != ERROR] or [0])
        by = _missed(blank, self.judge)
        return Estimate(*(each + by for each in astuple(self.raw))) if by else self.raw

    def as_json(self) -> dict[str, object]:
        return {
            "n": len(self.outputs),
            "errors": len(self.errors),
            "raw": self.raw,
            "corrected": self.corrected,
            "method": self.method,
            "labelled": self.labelled,
        }


@dataclass(frozen=True)
class Flip:
    before: JudgedOutput
    after: JudgedOutput

    @property
    def reason(self) -> str:
        """The judge's, for whichever side it failed."""
        return (self.before if self.after.passed else self.after).reason


@dataclass(frozen=True)
class ClauseFailures:
    """The ids of the outputs that failed by a clause, and how many of the baseline's did."""

    clause: str | None
    ids: list[str]
    before: int | None


@dataclass(frozen=True)
class Measurement:
    """One criterion's figures. With a `floor` or `fail_if_worse` it is a check."""

    criterion: str
    version: int
    now: PassRate
    baseline: PassRate | None = None
    floor: float | None = None
    fail_if_worse: bool = False

    @property
    def raw(self) -> Estimate:
        return self.now.raw

    @property
    def corrected(self) -> Estimate:
        return self.now.corrected

    @cached_property
    def pairs(self) -> list[Flip]:
        old = {o.id: o for o in self.baseline.outputs} if self.baseline else {}
        both = {o.id: Flip(old[o.id], o) for o in self.now.outputs if o.id in old}
        return [
            pair for pair in both.values() if ERROR not in (pair.before.label, pair.after.label)
        ]

    @property
    def worse(self) -> list[Flip]:
        return [pair for pair in self.pairs if pair.before.passed and not pair.after.passed]

    @property
    def better(self) -> list[Flip]:
        return [pair for pair in self.pairs if pair.after.passed and not pair.before.passed]

    @cached_property
    def raw_change(self) -> Difference:
        if not (self.baseline and self.pairs):
            return Difference()
        return raw_change(self.baseline.votes, self.now.votes)

    @cached_property
    def change(self) -> Difference:
        """Corrected if the judge's test rows allow that, and otherwise raw."""
        judge = self.now.judge
        if not (judge.can_correct and self.baseline and self.pairs):
            return self.raw_change
        more_blank = fmean(pair.after.blank - pair.before.blank for pair in self.pairs)
        raw = raw_change(self.baseline.votes, self.now.votes, _missed(more_blank, judge))
        return corrected_change(raw, judge)

    @cached_property
    def clauses(self) -> list[ClauseFailures]:
        """The most frequent first."""
        new, old = (defaultdict[str | None, list[str]](list) for _ in range(2))
        for side, found in ((self.now, new), (self.baseline, old)):
            for each in side.outputs if side else ():
                if each.failed:
                    found[EMPTY if each.blank else each.verdict.clause].append(each.id)
        ranked = sorted({**new, **old}, key=lambda c: (-len(new[c]), -len(old[c])))
        return [ClauseFailures(c, new[c], len(old[c]) if self.baseline else None) for c in ranked]

    @property
    def checked(self) -> bool:
        return self.floor is not None or self.fail_if_worse

    @property
    def failures(self) -> list[str]:
        """Why the check fails, whatever verdicts are still missing."""
        now, found = self.now, list[str]()
        if not (self.checked and now.votes):
            return found
        if not now.judge.can_correct and (self.fail_if_worse or not now.method):
            unproven = "is near chance" if now.judge.near_chance else "is not shown to beat chance"
            found.append(
                f"the judge {unproven}, so its verdicts cannot pass a check. "
                f"{self._why_uncorrected}"
            )
        elif self.floor is not None and (rate := self.corrected.value or 0) < self.floor - 1e-9:
            found.append(
                f"the corrected pass rate, {rate:.1%}, is under the floor of {self.floor:.1%}."
            )
        if self.baseline and (lost := self._lost):
            found.append(
                f"{now.file} lacks {len(lost):,} of the {len(self.baseline.outputs):,} ids of "
                f"{self.baseline.file}, such as `{lost[0]}`. Run both on the same inputs."
            )
        if not self.fail_if_worse:
            return found
        if loss := next((c for c in (self.change, self.raw_change) if c.significant_loss), None):
            found.append(f"the pass rate fell by more than chance explains: {points(loss)}.")
        elif not (found or self._errors or self._could_show_a_loss):
            found.append(
                f"{plural(len(self.pairs), 'pair')} of outputs could not show a loss, even if "
                "every one got worse. Run the app on more inputs."
            )
        return found

    @property
    def shortfalls(self) -> list[str]:
        """Why it has not `passed`."""
        rerun = "got no verdict. A rerun asks again for those alone."
        return self.failures + [f"{plural(self._errors, 'output')} {rerun}"] * bool(self._errors)

    @property
    def passed(self) -> bool:
        return not self.shortfalls

    @property
    def _errors(self) -> int:
        return sum(len(side.errors) for side in (self.now, self.baseline) if side)

    @cached_property
    def _lost(self) -> list[str]:
        """The baseline's ids with no new output. An app that crashes on an input leaves none."""
        new = {each.id for each in self.now.outputs}
        return [o.id for o in self.baseline.outputs if o.id not in new] if self.baseline else []

    @cached_property
    def _could_show_a_loss(self) -> bool:
        shared = {pair.after.id for pair in self.pairs}
        votes = [vote for vote in self.now.votes if vote.id in shared]
        old, new = ([replace(vote, judge=passed) for vote in votes] for passed in (True, False))
        return raw_change(old, new).significant_loss

    @property
    def answer(self) -> str:
        """The finding, in a sentence or two."""
        outputs = plural(len(self.now.votes), "output")
        if not self.now.votes:
            return "The judge gave no usable verdict."
        if self.now.method:
            value, low, high = astuple(self.corrected)
            said = f"People would pass about {value:.0%} of {outputs} ({low:.0%} to {high:.0%})."
        else:
            said = f"The judge passes {self.raw.value:.0%} of {outputs}."
        if not (self.baseline and self.pairs):
            return said
        unclear = "The difference from {} may be chance."
        if not (self.worse or self.better):
            unclear = "No verdict differs from {}."
        words = {1: "That is better than {}.", -1: "That is worse than {}.", 0: unclear}
        return f"{said} {words[direction(self.change)].format(self.baseline.file)}"

    @property
    def notes(self) -> list[str]:
        """What the figures rest on."""
        now, judge, said = self.now, self.now.judge, list[str]()
        if now.method == "labelled_outputs":
            said.append(
                f"The corrected rate uses people's labels on {now.labelled:,} of these outputs, "
                "and assumes that those were drawn at random."
            )
        if self.baseline and self.baseline.method not in (None, now.method):
            said.append(
                f"No corrected rate is shown for {self.baseline.file}, since only one file has "
                "labels of its own. Compare the two by the change."
            )
        if judge.can_correct and (now.method == "test_split" or self.baseline):
            where = "both versions of the app" if self.baseline else "these outputs"
            said.append(
                f"On its test rows, version {self.version} of the judge {_record(judge)}. "
                f"The correction assumes that it errs at those rates on {where}."
            )
        return said

    @property
    def warnings(self) -> list[str]:
        now, judge, said = self.now, self.now.judge, list[str]()
        if not judge.can_correct and (not now.method or self.baseline):
            what = "The change is" if now.method else "The figures are"
            why = "" if self.failures else f" {self._why_uncorrected}"
            said.append(f"{what} not corrected for the judge's errors.{why}")
        if now.labelled >= LEAST_LABELLED and now.method != "labelled_outputs":
            said.append(
                f"People's labels on {now.labelled:,} of these outputs are not used: the judge "
                "passes those at another rate than the rest, so they are no random sample."
            )
        if now.method == "test_split" and _width(now.corrected) > max(_WIDE, 2 * _width(now.raw)):
            said.append(
                f"The corrected rate is rough, because the judge's errors are known from only "
                f"{plural(judge.bad + judge.good, 'test row')}. {self._how_to_learn_more}"
            )
        if now.method == "test_split" and _impossible(now.as_if_judged, judge):
            said.append(
                "No true pass rate would give this raw one, were the judge to err as it did on "
                "its test rows. Rate some of these outputs, to measure its errors on them."
            )
        for side in filter(None, (now, self.baseline)):
            if blank := [each.id for each in side.outputs if each.blank]:
                said.append(
                    f"{side.file} has {plural(len(blank), 'empty output')}, such as `{blank[0]}`. "
                    "An empty output fails."
                )
            if errors := side.errors:
                said.append(
                    f"The figures leave out {plural(len(errors), 'output')} of {side.file} with "
                    f"no verdict, such as `{errors[0].id}`: {errors[0].reason}"
                )
        if self.baseline:
            old, new = ({o.id for o in side.outputs} for side in (self.baseline, now))
            if new - old or (old - new and not self.checked):
                said.append(
                    f"The change leaves out {plural(len(new - old), 'id')} only in {now.file}, "
                    f"and {len(old - new):,} only in {self.baseline.file}."
                )
        return said

    @property
    def _why_uncorrected(self) -> str:
        judge = self.now.judge
        if judge.near_chance:
            return f"On its test rows it {_record(judge)}, which is near chance. Tune it."
        known = f"It has only {judge.bad} bad and {judge.good} good test rows."
        cause = known if judge.bad + judge.good else "It was approved with no test figures."
        return f"{cause} {self._how_to_learn_more}"

    @property
    def _how_to_learn_more(self) -> str:
        name = shlex.quote(self.criterion)
        return f"Add labels of outputs drawn at random, and run `rart evaluate {name}`."

    def __repr__(self) -> str:
        rows = [["raw", percent(self.raw)], ["corrected", percent(self.corrected)]]
        rows += [["change", points(self.change)]] if self.baseline else []
        more = (f"Warning: {text}" for text in (*self.warnings, *self.shortfalls))
        return printed(f"{self.criterion}: {self.answer}", rows, more)

    def as_json(self) -> dict[str, object]:
        counts = {n: getattr(self.now.judge, n) for n in ("caught", "bad", "kept", "good")}
        found = self.now.as_json() | {"version": self.version, "judge": counts}
        if self.baseline:
            found |= {
                "change": self.change,
                "change_corrected": self.now.judge.can_correct,
                "raw_change": self.raw_change,
                "paired": len(self.pairs),
                "baseline": self.baseline.as_json(),
                "flipped": [
                    {"id": f.after.id, "before": f.before.label, "after": f.after.label}
                    | {"reason": f.reason}
                    for f in (*self.worse, *self.better)
                ],
            }
        failures = (o for o in self.now.outputs if o.failed)
        return found | {
            "clauses": self.clauses,
            "failures": [{"id": o.id, "label": o.label, "reason": o.reason} for o in failures],
            "floor": self.floor,
            "passed": self.passed,
            "shortfalls": self.shortfalls,
            "answer": self.answer,
            "notes": self.notes,
            "warnings": self.warnings,
        }


def percent(rate: Estimate) -> str:
    if rate.value is None:
        return "none"
    return f"{rate.value:.1%} [{rate.low:.1%}, {rate.high:.1%}]"


def points(change: Difference) -> str:
    if change.value is None:
        return "none"
    value, low, high = (100 * (each or 0) for each in (change.value, change.low, change.high))
    return f"{value:+.1f} points [{low:+.1f}, {high:+.1f}]"


def _missed(blank: float, judge: ErrorRates) -> float:
    """What the judge would have passed of this share of blank outputs."""
    return blank * (1 - judge.caught / judge.bad) if judge.bad else 0


def _record(judge: ErrorRates) -> str:
    return (
        f"caught {judge.caught:,} of {plural(judge.bad, 'bad output')} and passed "
        f"{judge.kept:,} of {plural(judge.good, 'good one')}"
    )


def _width(rate: Estimate) -> float:
    return (rate.high or 0) - (rate.low or 0)


def _impossible(raw: Estimate, judge: ErrorRates) -> bool:
    least, most = 1 - (judge.specificity.high or 1), judge.recall.high or 1
    return (raw.low or 0) > most or (raw.high or 1) < least
