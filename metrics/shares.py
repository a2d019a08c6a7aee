"""The 95% interval of one share of rows, which may be few, weighted or in clusters."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .alignment import Floats

ALPHA = 0.05
LEAST_COVERAGE = 0.92


@dataclass(frozen=True)
class Share:
    """A share of `rows`, which say as much as `worth` unrelated rows of equal weight would."""

    value: float
    rows: float
    worth: float

    @classmethod
    def of(cls, parts: Floats, wholes: Floats, times: NDArray[np.int64]) -> Self | None:
        """From each kind of cluster's numerator, denominator and number. None without rows."""
        rows = float(times @ wholes)
        if not rows:
            return None
        value = float(times @ parts) / rows
        # What the rows are worth if those of a cluster always agree.
        worth = rows**2 / float(times @ wholes**2)
        variance = float(times @ (parts - value * wholes) ** 2) / rows**2
        if variance > 1e-12:
            # That is too much where the heavy clusters are the ones that go wrong.
            shown, clusters = value * (1 - value) / variance, int(times @ (wholes > 0))
            worth = min(worth, round(shown, 9))
            if clusters < rows:
                measured = min(rows, shown * (clusters - 1) / clusters)
                worth = max(worth, measured * _trust(clusters, rows))
        return cls(value, rows, min(worth, rows))

    @property
    def together(self) -> float:
        """How many of the rows are worth one unrelated row."""
        return self.rows / self.worth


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
