"""How well a judge's verdicts agree with people's labels and rationales.

Each row falls into one cell, and each metric is a function of the cells' counts. So one
formula serves a single figure and thousands of resamples alike.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from enum import IntEnum
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from ..data.rows import Label, VerdictLabel
from ..data.settings import Weights

Floats = NDArray[np.float64]
ReasonMatch = Literal["same", "different", "error"]
DEFAULT_WEIGHTS = Weights()


class Cell(IntEnum):
    SAME_REASON = 0
    OTHER_REASON = 1
    REASON_ERROR = 2
    CAUGHT_UNEXPLAINED = 3
    MISSED = 4
    MISSED_UNEXPLAINED = 5
    FAIL_ERROR = 6
    FAIL_ERROR_UNEXPLAINED = 7
    PASSED = 8
    FALSE_FAIL = 9
    PASS_ERROR = 10


@dataclass(frozen=True, slots=True)
class Outcome:
    """A person's label and a judge's verdict for one row.

    `explained` says that the row counts in the reason metrics: people failed it with a
    rationale, and reasons are being measured. If the judge failed it too, `match` is what the
    meta-judge found. Rows with one `cluster` are resampled together.

    For a pair, `flipped` says that the two orders got different verdicts, and `longer` is the
    label of the longer text, if one is longer.
    """

    id: str
    cluster: str
    human: Label
    judge: VerdictLabel
    explained: bool = False
    match: ReasonMatch | None = None
    flipped: bool = False
    longer: Label | None = None

    def stored(self) -> dict[str, str | bool | None]:
        """As a result file holds it. Only a pair has `flipped` or `longer`."""
        unset = [name for name in ("flipped", "longer") if not getattr(self, name)]
        return {name: value for name, value in asdict(self).items() if name not in unset}

    @property
    def cell(self) -> Cell:
        if self.human == "PASS":
            return _IF_PASSED[self.judge]
        if not self.explained:
            return _IF_UNEXPLAINED[self.judge]
        if self.judge == "FAIL":
            return _IF_BOTH_FAILED[self.match or "error"]
        return Cell.MISSED if self.judge == "PASS" else Cell.FAIL_ERROR


_IF_PASSED = {"PASS": Cell.PASSED, "FAIL": Cell.FALSE_FAIL, "ERROR": Cell.PASS_ERROR}
_IF_UNEXPLAINED = {
    "PASS": Cell.MISSED_UNEXPLAINED,
    "FAIL": Cell.CAUGHT_UNEXPLAINED,
    "ERROR": Cell.FAIL_ERROR_UNEXPLAINED,
}
_IF_BOTH_FAILED = {
    "same": Cell.SAME_REASON,
    "different": Cell.OTHER_REASON,
    "error": Cell.REASON_ERROR,
}
_ERROR_AS_MISS = {
    Cell.REASON_ERROR: Cell.OTHER_REASON,
    Cell.FAIL_ERROR: Cell.MISSED,
    Cell.FAIL_ERROR_UNEXPLAINED: Cell.MISSED_UNEXPLAINED,
    Cell.PASS_ERROR: Cell.FALSE_FAIL,
}


def alignment(
    outcomes: Iterable[Outcome],
    weights: Weights = DEFAULT_WEIGHTS,
    *,
    errors_as_misses: bool = False,
) -> dict[str, float | None]:
    """Every metric; None where its denominator is empty.

    An ERROR is neither PASS nor FAIL, so its row is left out, unless `errors_as_misses` is set,
    as it is when rubrics are ranked.
    """
    counts = np.zeros(len(Cell))
    for outcome in outcomes:
        cell = outcome.cell
        counts[_ERROR_AS_MISS.get(cell, cell) if errors_as_misses else cell] += 1
    found = from_counts(counts, weights)
    return {name: None if np.isnan(value) else float(value) for name, (value, _) in found.items()}


def confusion(outcomes: Iterable[Outcome]) -> dict[str, dict[str, int]]:
    """Counts by the person's label, then by the judge's verdict."""
    counts = Counter((outcome.human, outcome.judge) for outcome in outcomes)
    return {
        human: {judge: counts[human, judge] for judge in ("FAIL", "PASS", "ERROR")}
        for human in ("FAIL", "PASS")
    }


def from_counts(counts: Floats, weights: Weights) -> dict[str, tuple[Floats, Floats]]:
    """Each metric (NaN if undefined) and the rows behind it. The last axis is the cells."""
    tallied = tallies(counts)
    rates = {name: _share(*counted) for name, counted in tallied.items()}
    found = {name: (rate, tallied[name][1]) for name, rate in rates.items()}
    accuracy, (_, rows) = found.pop("accuracy"), found.pop("fail_share")
    made = from_rates(rates, weights)
    return found | {
        "score": (made["score"], rows),
        "balanced_accuracy": (made["balanced_accuracy"], rows),
        "accuracy": accuracy,
        # From the counts it is exact, and defined where people gave only one label.
        "kappa": (_kappa(*tallied["specificity"], *tallied["recall"]), rows),
    }


def tallies(counts: Floats) -> dict[str, tuple[Floats, Floats]]:
    """Each rate's numerator and denominator. `fail_share` is of the rows that people failed."""

    def total(*cells: Cell) -> Floats:
        return counts[..., list(cells)].sum(axis=-1)

    same = total(Cell.SAME_REASON)
    compared = total(Cell.SAME_REASON, Cell.OTHER_REASON)
    caught = compared + total(Cell.REASON_ERROR, Cell.CAUGHT_UNEXPLAINED)
    fails = caught + total(Cell.MISSED, Cell.MISSED_UNEXPLAINED)
    passed, passes = total(Cell.PASSED), total(Cell.PASSED, Cell.FALSE_FAIL)
    return {
        "specificity": (caught, fails),
        "recall": (passed, passes),
        "reason_agreement": (same, compared),
        "reasoned_specificity": (same, compared + total(Cell.MISSED)),
        "accuracy": (caught + passed, fails + passes),
        "fail_share": (fails, fails + passes),
    }


def from_rates(rates: Mapping[str, Floats], weights: Weights) -> dict[str, Floats]:
    """The metrics that are made of several rates."""
    specificity, recall, fails = rates["specificity"], rates["recall"], rates["fail_share"]
    terms = np.stack([rates[name] for name, _ in weights], axis=-1)
    weight = np.array([value for _, value in weights]) * ~np.isnan(terms)
    return {
        "score": _share(np.nansum(terms * weight, axis=-1), weight.sum(axis=-1)),
        "balanced_accuracy": (specificity + recall) / 2,
        "kappa": _kappa(specificity * fails, fails, recall * (1 - fails), 1 - fails),
    }


def _kappa(caught: Floats, fails: Floats, passed: Floats, passes: Floats) -> Floats:
    missed, false_fails = fails - caught, passes - passed
    return _share(
        2 * (caught * passed - missed * false_fails),
        (caught + false_fails) * passes + (missed + passed) * fails,
    )


def _share(part: Floats, whole: Floats) -> Floats:
    return part / np.where(whole > 0, whole, np.nan)
