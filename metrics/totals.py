"""The metrics of grades and of pairs, as functions of sums over rows.

A row's terms are a vector, so one formula serves a single figure and thousands of resamples.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..data.scales import ERROR, Scale
from ..data.settings import Weights
from .alignment import Floats, Outcome

_REASONS = ("reason_agreement", "reasoned_accuracy")
_MOMENTS = 7


@dataclass(frozen=True)
class Totals:
    """The terms are each rate's numerator and denominator, and then the moments of the grades."""

    scale: Scale

    @cached_property
    def rates(self) -> tuple[str, ...]:
        if self.scale.kind == "pairwise":
            return ("agreement", "order_flips", "longer_judge", "longer_people", *_REASONS)
        gated = () if self.scale.pass_from is None else ("specificity", "recall")
        return ("within_one", "accuracy", *gated, *_REASONS)

    @property
    def size(self) -> int:
        return 2 * len(self.rates) + _MOMENTS

    def terms(self, outcome: Outcome, *, errors_as_misses: bool = False) -> Floats:
        """What one row adds to the sums."""
        scale, human, judge = self.scale, outcome.human, outcome.judge
        answered, right = judge != ERROR, judge == human
        if not answered and not errors_as_misses:
            return np.zeros(self.size)
        same = outcome.match == "same"
        compared = outcome.explained and (errors_as_misses or outcome.match not in (None, "error"))
        unequal = answered and outcome.longer is not None
        shares = {
            "agreement": (right, True),
            "accuracy": (right, True),
            "within_one": (answered and abs(scale.rank(judge) - scale.rank(human)) <= 1, True),
            "specificity": (answered and not scale.passes(judge), not scale.passes(human)),
            "recall": (scale.passes(judge), scale.passes(human)),
            "order_flips": (outcome.flipped or not answered, True),
            "longer_judge": (judge == outcome.longer, unequal),
            "longer_people": (human == outcome.longer, unequal),
            "reason_agreement": (same, right and compared),
            "reasoned_accuracy": (right and same, compared if right else outcome.explained),
        }
        counted = [
            n
            for part, whole in map(shares.__getitem__, self.rates)
            for n in (part and whole, whole)
        ]
        moments = _moments(scale.rank(human), scale.rank(judge) if answered else None)
        return np.array([*counted, *moments], dtype=float)

    def extreme(self, seen: Floats, *, high: bool, reach: float = 1) -> Floats:
        """The terms of a row that moves each metric up, or down, as far as one row can.

        It adds nothing to a rate that the sums in `seen` leave undefined. A wrong grade is off by
        `reach` times the length of the scale.
        """
        top = len(self.scale.labels) - 1
        counted = [n * (self.tally(seen, name)[1] > 0) for name in self.rates for n in (high, 1)]
        off = 0 if high else max(1, int(reach * top))
        ends = [_moments(0, off), _moments(top, top - off)]
        return np.array([*counted, *np.mean(ends, axis=0)], dtype=float)

    def tally(self, sums: Floats, rate: str) -> tuple[Floats, Floats]:
        """A rate's numerator and denominator. The last axis of `sums` is the terms."""
        at = 2 * self.rates.index(rate)
        return sums[..., at], sums[..., at + 1]

    def metrics(self, sums: Floats, weights: Weights) -> dict[str, Floats]:
        """Every metric, NaN where it is undefined."""
        found = {name: _ratio(*self.tally(sums, name)) for name in self.rates}
        if self.scale.kind == "graded":
            found = {"weighted_kappa": self._kappa(sums)} | found
        labels = np.maximum(next(iter(found.values())), 0)
        reasons = found["reasoned_accuracy"]
        part = weights.reasoned_specificity / sum(value for _, value in weights)
        score = np.where(np.isnan(reasons), labels, (1 - part) * labels + part * reasons)
        return found | {"score": score}

    def _kappa(self, sums: Floats) -> Floats:
        """Cohen's, with quadratic weights.

        An ERROR that counts is as far off as the scale is long, and adds the least that any grade
        could to the disagreement expected by chance. So it never does better than a grade.
        """
        rows, human, human2, errors, judge, judge2, off2 = np.moveaxis(sums[..., -_MOMENTS:], -1, 0)
        mean, mean2 = _ratio(human, rows), _ratio(human2, rows)
        expected = (rows - errors) * mean2 - 2 * mean * judge + judge2 + errors * (mean2 - mean**2)
        observed = off2 + errors * (len(self.scale.labels) - 1) ** 2
        return np.maximum(1 - _ratio(observed, expected), -1)


def _moments(human: int, judge: int | None) -> tuple[int, ...]:
    given = (1, 0, 0, 0) if judge is None else (0, judge, judge**2, (human - judge) ** 2)
    return (1, human, human**2, *given)


def _ratio(part: Floats, whole: Floats) -> Floats:
    return part / np.where(whole > 1e-9, whole, np.nan)
