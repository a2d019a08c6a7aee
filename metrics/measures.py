"""What is measured on each scale. Code that shows or compares judges asks here for the names."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from ..data.scales import BINARY, ERROR, Scale
from ..data.settings import Weights
from . import intervals, resampling
from .alignment import DEFAULT_WEIGHTS, Outcome, alignment
from .intervals import Difference, Estimate
from .totals import Totals

REASON_METRICS = ("reason_agreement", "reasoned_specificity", "reasoned_accuracy")
_NOT_GAINS = ("order_flips", "longer_judge", "longer_people")


@dataclass(frozen=True)
class Measures:
    """One scale's metrics.

    `names` are all of them, in the order to show. `headline` says best, in one figure, how well
    the labels agree, and `reasoned` is the share given the right label for the person's reason.
    """

    scale: Scale
    names: tuple[str, ...]
    headline: str
    reasoned: str

    @property
    def higher_is_better(self) -> tuple[str, ...]:
        """Fewer `order_flips` are better, and a lean to the longer text is neither."""
        return tuple(name for name in self.names if name not in _NOT_GAINS)

    def values(
        self,
        outcomes: Iterable[Outcome],
        weights: Weights = DEFAULT_WEIGHTS,
        *,
        errors_as_misses: bool = False,
    ) -> dict[str, float | None]:
        """Every metric; None where it is undefined. An ERROR is left out, or else is a miss."""
        if self.scale.binary:
            return alignment(outcomes, weights, errors_as_misses=errors_as_misses)
        totals = Totals(self.scale)
        terms = (totals.terms(outcome, errors_as_misses=errors_as_misses) for outcome in outcomes)
        found = totals.metrics(sum(terms, np.zeros(totals.size)), weights)
        return {name: None if np.isnan(value) else float(value) for name, value in found.items()}

    def estimates(
        self, outcomes: Sequence[Outcome], weights: Weights = DEFAULT_WEIGHTS
    ) -> dict[str, Estimate]:
        """Every metric with its 95% interval."""
        if self.scale.binary:
            return intervals.estimates(outcomes, weights)
        return resampling.estimates(Totals(self.scale), outcomes, weights)

    def paired(
        self,
        before: Iterable[Outcome],
        after: Iterable[Outcome],
        weights: Weights = DEFAULT_WEIGHTS,
    ) -> dict[str, Difference]:
        """The change in each metric, over the rows that both hold with the same human label."""
        if self.scale.binary:
            return intervals.paired(before, after, weights)
        return resampling.paired(Totals(self.scale), before, after, weights)

    def confusion(self, outcomes: Iterable[Outcome]) -> dict[str, dict[str, int]]:
        """Counts by the person's label, then by the judge's verdict, with ERROR last."""
        counts = Counter((outcome.human, outcome.judge) for outcome in outcomes)
        labels = self.scale.labels
        return {a: {b: counts[a, b] for b in (*labels, ERROR)} for a in labels}


@cache
def measures(scale: Scale = BINARY) -> Measures:
    if scale.binary:
        return Measures(scale, tuple(alignment(())), "balanced_accuracy", "reasoned_specificity")
    totals = Totals(scale)
    names = tuple(totals.metrics(np.zeros(totals.size), DEFAULT_WEIGHTS))
    return Measures(scale, names, names[0], "reasoned_accuracy")
