"""95% intervals for the metrics, and a paired test of one judge against another."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import permutations
from math import sqrt
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ..data.settings import Weights
from .alignment import DEFAULT_WEIGHTS, Cell, Floats, Outcome, from_counts, from_rates, tallies
from .shares import ALPHA as ALPHA
from .shares import Share, limits

RESAMPLES = 4000
_CAUGHT_OR_MISSED_UNEXPLAINED = (Cell.CAUGHT_UNEXPLAINED, Cell.MISSED_UNEXPLAINED)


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

    @classmethod
    def of(cls, value: float, low: float, high: float, p: float) -> Self:
        """Where the test finds no change, the interval is stretched to reach zero."""
        return (
            cls(value, low, high, p) if p < ALPHA else cls(value, min(low, 0.0), max(high, 0.0), p)
        )

    @property
    def significant_gain(self) -> bool:
        return (self.low or 0) > 0

    @property
    def significant_loss(self) -> bool:
        return (self.high or 0) < 0


def estimates(
    outcomes: Sequence[Outcome], weights: Weights = DEFAULT_WEIGHTS
) -> dict[str, Estimate]:
    """Every metric with its interval.

    Each rate has an interval of its own, on fewer rows than there are where related rows move
    together. The other metrics are made of rates, and combine their intervals as MOVER does.
    """
    # Rows that all share one cluster say nothing of other clusters, and count as independent.
    related = len({outcome.cluster for outcome in outcomes}) > 1
    (kinds,), times = _cluster_kinds([(outcome,) for outcome in outcomes], 1, related)
    shares = {name: Share.of(*counted, times) for name, counted in tallies(kinds).items()}
    rates = {name: share for name, share in shares.items() if share}
    names = list(rates)
    # Row 0 holds the rates as measured. Each further row moves one of them to one of its limits.
    points = np.tile([rates[name].value for name in names], (1 + 2 * len(names), 1))
    for at, name in enumerate(names):
        points[1 + 2 * at : 3 + 2 * at, at] = rates[name].limits
    unknown = {name: np.full(len(points), np.nan) for name in shares}
    moved = from_rates(unknown | dict(zip(names, points.T, strict=True)), weights)
    together = _correlations(rates)
    found: dict[str, Estimate] = {}
    for name, (measured, _) in from_counts(times @ kinds, weights).items():
        value, least = float(measured), -1.0 if name == "kappa" else 0.0
        if np.isnan(value):
            found[name] = Estimate()
        elif name in rates:
            found[name] = Estimate(value, *rates[name].limits)
        elif np.isnan(moved[name]).any():
            # Kappa is 0 where people gave only one label, whatever the judge is like.
            found[name] = Estimate(value, least, 1.0)
        else:
            shifts = (moved[name][1:] - moved[name][0]).reshape(-1, 2)
            down, up = (np.maximum(side * shifts, 0).max(axis=1) for side in (-1, 1))
            low, high = value - sqrt(down @ together @ down), value + sqrt(up @ together @ up)
            found[name] = Estimate(value, max(low, least), min(high, 1.0))
    return found


def paired(
    before: Iterable[Outcome], after: Iterable[Outcome], weights: Weights = DEFAULT_WEIGHTS
) -> dict[str, Difference]:
    """The change in each metric over the rows that both sides hold with the same human label.

    The interval is a paired bootstrap by cluster, which allows for changes that the rows happen
    not to show. The p-value is from a permutation test that swaps before and after within
    clusters; on independent rows it is McNemar's exact test.
    """
    earlier = {(outcome.id, outcome.human): outcome for outcome in before}
    pairs = [(earlier[o.id, o.human], o) for o in after if (o.id, o.human) in earlier]
    (old, new), times = _cluster_kinds(pairs, sides=2)

    def change(before: Floats, after: Floats) -> dict[str, Floats]:
        first = from_counts(before, weights)
        return {name: v - first[name][0] for name, (v, _) in from_counts(after, weights).items()}

    draws = _resample(times)
    resampled = change(draws @ old, draws @ new)
    unseen_old, unseen_new = _unseen_changes((old + new) / 2, times)
    widened = change(draws @ old + unseen_old, draws @ new + unseen_new)
    swapped = np.random.default_rng(0).binomial(times, 0.5, (RESAMPLES, len(times))) @ (new - old)
    by_chance = change(times @ old + swapped, times @ new - swapped)
    found: dict[str, Difference] = {}
    for name, value in change(times @ old, times @ new).items():
        if np.isnan(value):
            found[name] = Difference()
            continue
        p = permutation_p(by_chance[name], float(value))
        if name == "reason_agreement":
            # Swapping also moves rows in and out of its denominator, which alone can make p small.
            p = max(p, bootstrap_p(resampled[name]))
        found[name] = Difference.of(float(value), *_percentiles(widened[name], float(value)), p)
    return found


def sign_test(gains: Iterable[float]) -> float | None:
    """The two-sided p-value of the gains' signs; None if there are too few to tell."""
    from scipy import stats

    signs = [gain > 0 for gain in gains if abs(gain) > 1e-12]
    statistics: Any = stats
    enough = 2 * 0.5 ** len(signs) < ALPHA
    return float(statistics.binomtest(sum(signs), len(signs)).pvalue) if enough else None


def rate(value: float, rows: float) -> Estimate:
    """A share of independent rows, with its interval."""
    return Estimate(value, *limits(value, rows))


def margin(value: float, rows: int) -> float:
    """Half the width of that interval."""
    low, high = limits(value, rows)
    return (high - low) / 2


def _cluster_kinds(
    rows: Sequence[tuple[Outcome, ...]], sides: int, related: bool = True
) -> tuple[Floats, NDArray[np.int64]]:
    """Cell counts as [side, kind of cluster, cell], and how often each kind occurs.

    Clusters with equal counts are one kind, so resampling costs little however many rows there are.
    """
    clusters: dict[str | int, list[tuple[Cell, ...]]] = defaultdict(list)
    for at, row in enumerate(rows):
        clusters[row[-1].cluster if related else at].append(tuple(side.cell for side in row))
    kinds = sorted(Counter(tuple(sorted(cells)) for cells in clusters.values()).items())
    counts = np.zeros((sides, len(kinds), len(Cell)))
    for kind, (members, _) in enumerate(kinds):
        for cells in members:
            counts[range(sides), kind, cells] += 1
    return counts, np.array([times for _, times in kinds], dtype=np.int64)


def _correlations(rates: Mapping[str, Share]) -> Floats:
    """How far the rates' errors go together. One is never trusted to undo another."""
    found = np.eye(len(rates))
    for (i, first), (j, second) in permutations(enumerate(rates), 2):
        measured = rates[first].correlation(rates[second])
        same_rows = {first, second} == {"specificity", "reasoned_specificity"}
        found[i, j] = float(same_rows) if measured is None else max(measured, 0)
    return found


def _unseen_changes(kinds: Floats, times: NDArray[np.int64]) -> tuple[Floats, Floats]:
    """Counts to add to each resample, before and after: about one row that changed in each way.

    Without them, ten FAILs that all kept their verdict would prove that no FAIL ever changes.
    """
    tallied = tallies(kinds)
    explained = bool(times @ tallied["reasoned_specificity"][1])
    caught = (Cell.SAME_REASON, Cell.MISSED) if explained else _CAUGHT_OR_MISSED_UNEXPLAINED
    changes = {
        "specificity": caught,
        "recall": (Cell.PASSED, Cell.FALSE_FAIL),
        "reason_agreement": (Cell.SAME_REASON, Cell.OTHER_REASON),
    }
    dice = np.random.default_rng(1)
    added = np.zeros((2, RESAMPLES, len(Cell)))
    for name, cells in changes.items():
        if share := Share.of(*tallied[name], times):
            rows = tallied[name][1]
            # Few clusters show only roughly how rows move together, so twice that is allowed for.
            size = min(2 * share.together, float(times @ rows**2) / float(times @ rows))
            for before, after in permutations(cells):
                count = dice.exponential(size, RESAMPLES)
                added[0, :, before] += count
                added[1, :, after] += count
    return added[0], added[1]


def _resample(times: NDArray[np.int64]) -> NDArray[np.int64]:
    if not len(times):
        return np.zeros((RESAMPLES, 0), dtype=np.int64)
    return np.random.default_rng(0).multinomial(times.sum(), times / times.sum(), RESAMPLES)


def _percentiles(resampled: Floats, value: float) -> tuple[float, float]:
    low, high = np.nanquantile(resampled, [ALPHA / 2, 1 - ALPHA / 2])
    return min(float(low), value), max(float(high), value)


def permutation_p(by_chance: Floats, value: float) -> float:
    known = by_chance[~np.isnan(by_chance)]
    return (1 + int((np.abs(known) >= abs(value) - 1e-12).sum())) / (1 + len(known))


def bootstrap_p(changes: Floats) -> float:
    known = changes[~np.isnan(changes)]
    return min(1, 2 * float(min(np.mean(known <= 1e-12), np.mean(known >= -1e-12))))
