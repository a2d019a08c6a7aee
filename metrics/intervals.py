"""95% intervals for the metrics, and a paired test of one judge against another."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..data.settings import Weights
from .alignment import DEFAULT_WEIGHTS, Cell, Floats, Outcome, from_counts

RESAMPLES = 4000
ALPHA = 0.05


@dataclass(frozen=True)
class Estimate:
    """A metric and its 95% interval; all None where the metric is undefined."""

    value: float | None = None
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class Difference(Estimate):
    """After less before, on the same rows, with a two-sided p-value."""

    p: float | None = None

    @property
    def significant_gain(self) -> bool:
        return self.p is not None and self.p < ALPHA and (self.value or 0) > 0

    @property
    def significant_loss(self) -> bool:
        return self.p is not None and self.p < ALPHA and (self.value or 0) < 0


def estimates(
    outcomes: Sequence[Outcome], weights: Weights = DEFAULT_WEIGHTS
) -> dict[str, Estimate]:
    """Every metric with its interval.

    Rates take Wilson's interval, which stays honest near 0 and 1, on fewer rows than there are
    when a bootstrap by cluster shows that related rows move together. Kappa takes the
    bootstrap's percentiles.
    """
    kinds, times = _cluster_kinds([(outcome,) for outcome in outcomes], sides=1)
    resampled = from_counts(_resample(times) @ kinds[0], weights)
    found: dict[str, Estimate] = {}
    for name, (value, rows) in from_counts(times @ kinds[0], weights).items():
        if np.isnan(value):
            found[name] = Estimate()
        elif name == "kappa":
            found[name] = Estimate(float(value), *_percentiles(resampled[name][0], float(value)))
        else:
            variance = float(np.nanvar(resampled[name][0]))
            found[name] = Estimate(float(value), *_wilson(float(value), float(rows), variance))
    return found


def paired(
    before: Iterable[Outcome], after: Iterable[Outcome], weights: Weights = DEFAULT_WEIGHTS
) -> dict[str, Difference]:
    """The change in each metric over the rows that both sides hold with the same human label.

    The interval is a paired bootstrap by cluster. The p-value is from a permutation test that
    swaps before and after within clusters; on independent rows it is McNemar's exact test.
    """
    earlier = {(outcome.id, outcome.human): outcome for outcome in before}
    pairs = [(earlier[o.id, o.human], o) for o in after if (o.id, o.human) in earlier]
    (old, new), times = _cluster_kinds(pairs, sides=2)

    def change(before: Floats, after: Floats) -> dict[str, Floats]:
        first = from_counts(before, weights)
        return {name: v - first[name][0] for name, (v, _) in from_counts(after, weights).items()}

    draws = _resample(times)
    resampled = change(draws @ old, draws @ new)
    swapped = np.random.default_rng(0).binomial(times, 0.5, (RESAMPLES, len(times))) @ (new - old)
    by_chance = change(times @ old + swapped, times @ new - swapped)
    found: dict[str, Difference] = {}
    for name, value in change(times @ old, times @ new).items():
        if np.isnan(value):
            found[name] = Difference()
            continue
        chance = by_chance[name][~np.isnan(by_chance[name])]
        p = (1 + int((np.abs(chance) >= abs(value) - 1e-12).sum())) / (1 + len(chance))
        if name == "reason_agreement":
            # Swapping also moves rows in and out of its denominator, which alone can make p small.
            p = max(p, _bootstrap_p(resampled[name]))
        found[name] = Difference(float(value), *_percentiles(resampled[name], float(value)), p)
    return found


def sign_test(gains: Iterable[float]) -> float | None:
    """The two-sided p-value of the gains' signs; None if there are too few to tell."""
    from scipy import stats

    signs = [gain > 0 for gain in gains if abs(gain) > 1e-12]
    statistics: Any = stats
    enough = 2 * 0.5 ** len(signs) < ALPHA
    return float(statistics.binomtest(sum(signs), len(signs)).pvalue) if enough else None


def rate(value: float, rows: float) -> Estimate:
    """A share of independent rows, with Wilson's interval."""
    return Estimate(value, *_wilson(value, rows, 0))


def margin(value: float, rows: int) -> float:
    """Half the width of that interval."""
    low, high = _wilson(value, rows, 0)
    return (high - low) / 2


def _cluster_kinds(
    rows: Sequence[tuple[Outcome, ...]], sides: int
) -> tuple[Floats, NDArray[np.int64]]:
    """Cell counts as [side, kind of cluster, cell], and how often each kind occurs.

    Clusters with equal counts are one kind, so resampling costs little however many rows there are.
    """
    clusters: dict[str, list[tuple[Cell, ...]]] = defaultdict(list)
    for row in rows:
        clusters[row[-1].cluster].append(tuple(outcome.cell for outcome in row))
    kinds = sorted(Counter(tuple(sorted(cells)) for cells in clusters.values()).items())
    counts = np.zeros((sides, len(kinds), len(Cell)))
    for kind, (members, _) in enumerate(kinds):
        for cells in members:
            counts[range(sides), kind, cells] += 1
    return counts, np.array([times for _, times in kinds], dtype=np.int64)


def _resample(times: NDArray[np.int64]) -> NDArray[np.int64]:
    if not len(times):
        return np.zeros((RESAMPLES, 0), dtype=np.int64)
    return np.random.default_rng(0).multinomial(times.sum(), times / times.sum(), RESAMPLES)


def _percentiles(resampled: Floats, value: float) -> tuple[float, float]:
    low, high = np.nanquantile(resampled, [ALPHA / 2, 1 - ALPHA / 2])
    return min(float(low), value), max(float(high), value)


def _bootstrap_p(changes: Floats) -> float:
    known = changes[~np.isnan(changes)]
    return min(1, 2 * float(min(np.mean(known <= 1e-12), np.mean(known >= -1e-12))))


def _wilson(value: float, rows: float, variance: float) -> tuple[float, float]:
    from statsmodels.stats import proportion

    if variance > 1e-12:
        rows = min(rows, max(1, value * (1 - value) / variance))
    statistics: Any = proportion
    low, high = statistics.proportion_confint(value * rows, rows, ALPHA, method="wilson")
    return min(float(low), value), max(float(high), value)
