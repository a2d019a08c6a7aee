"""The 95% interval of one share of rows, which may be few and may come in clusters."""

from dataclasses import dataclass
from math import sqrt
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .alignment import Floats

ALPHA = 0.05
LEAST_COVERAGE = 0.92


@dataclass(frozen=True)
class Share:
    """`errors` has a term for each kind of cluster, and their squares sum to the variance.

    `together` is how many of the rows are worth one independent row.
    """

    value: float
    limits: tuple[float, float]
    errors: Floats
    together: float

    @classmethod
    def of(cls, parts: Floats, wholes: Floats, times: NDArray[np.int64]) -> Self | None:
        """From each kind of cluster's numerator, denominator and number. None without rows."""
        rows = float(times @ wholes)
        if not rows:
            return None
        value = float(times @ parts) / rows
        errors = np.sqrt(times) * (parts - value * wholes) / rows
        # What the rows are worth if those of a cluster always agree.
        worth = rows**2 / float(times @ wholes**2)
        variance, clusters = float(errors @ errors), int(times @ (wholes > 0))
        if variance > 1e-12 and clusters < rows:
            unbiased = variance * clusters / (clusters - 1)
            measured = min(rows, value * (1 - value) / unbiased)
            worth = max(worth, measured * _trust(clusters, rows))
        return cls(value, limits(value, worth), errors, rows / worth)

    def correlation(self, other: "Share") -> float | None:
        """None if either shows no spread to measure it by."""
        spread = sqrt((self.errors @ self.errors) * (other.errors @ other.errors))
        return float(self.errors @ other.errors) / spread if spread > 1e-12 else None


def limits(value: float, rows: float) -> tuple[float, float]:
    """Wilson's interval, widened where it does not hold the exact 92% one.

    Alone, Wilson's covers some shares near 0 and 1 only 84% of the time.
    """
    from scipy import special
    from statsmodels.stats import proportion

    functions: Any = special
    statistics: Any = proportion
    low, high = statistics.proportion_confint(value * rows, rows, ALPHA, method="wilson")

    def exact(count: float) -> float:
        tail = (1 - LEAST_COVERAGE) / 2
        return float(functions.betaincinv(count, rows - count + 1, tail)) if count > 0 else 0.0

    return min(float(low), exact(value * rows)), max(float(high), 1 - exact((1 - value) * rows))


def _trust(clusters: int, rows: float) -> float:
    """Korn and Graubard's discount on a variance that was measured on few clusters."""
    from scipy import special

    functions: Any = special
    many, few = functions.stdtrit([rows - 1, clusters - 1], 1 - ALPHA / 2)
    return float(many / few) ** 2
