"""What is measured on each scale. Code that shows or compares judges asks here for the names."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache

from ..data.scales import BINARY, Scale
from ..data.settings import Weights
from .alignment import DEFAULT_WEIGHTS, Outcome, alignment, confusion
from .intervals import Difference, Estimate, estimates, paired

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
        return alignment(outcomes, weights, errors_as_misses=errors_as_misses, scale=self.scale)

    def estimates(
        self, outcomes: Sequence[Outcome], weights: Weights = DEFAULT_WEIGHTS
    ) -> dict[str, Estimate]:
        """Every metric with its 95% interval."""
        return estimates(outcomes, weights, scale=self.scale)

    def paired(
        self,
        before: Iterable[Outcome],
        after: Iterable[Outcome],
        weights: Weights = DEFAULT_WEIGHTS,
    ) -> dict[str, Difference]:
        """The change in each metric, over the rows that both judged with the same human label."""
        return paired(before, after, weights, scale=self.scale)

    def confusion(self, outcomes: Iterable[Outcome]) -> dict[str, dict[str, int]]:
        """Counts by the person's label, then by the judge's verdict, with ERROR last."""
        return confusion(outcomes, self.scale)


@cache
def measures(scale: Scale = BINARY) -> Measures:
    return Measures(scale, scale.metrics, scale.headline, scale.reasoned)
