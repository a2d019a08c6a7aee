"""A population's rate from a stratified sample."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from statsmodels.stats import proportion

from .intervals import ALPHA, Estimate

_proportion: Any = proportion


class Stratum(NamedTuple):
    population: float
    rated: int
    failed: int


def stratified_rate(strata: Sequence[Stratum]) -> Estimate:
    """Undefined if a stratum has no rated row.

    The interval is Clopper and Pearson's on the effective sample size. That is the smaller of what
    the variance and the weights imply, since a stratum with no failure shows no variance.
    """
    if not strata or not all(stratum.rated for stratum in strata):
        return Estimate()
    total = sum(stratum.population for stratum in strata)
    parts = [(s.population / total, s.failed / s.rated, s.rated) for s in strata]
    value = min(1, sum(share * rate for share, rate, _ in parts))
    rows = 1 / sum(share**2 / n for share, _, n in parts)
    if variance := sum(share**2 * rate * (1 - rate) / n for share, rate, n in parts):
        rows = min(rows, value * (1 - value) / variance)
    low, high = _proportion.proportion_confint(value * rows, rows, ALPHA, method="beta")
    return Estimate(value, float(low), float(high))
