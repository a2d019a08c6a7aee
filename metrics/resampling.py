"""95% intervals and paired tests for the metrics of grades and of pairs.

A rate has the interval of any share. The rest come from a Bayesian bootstrap by cluster, in which
each limit also allows for one unseen row that pulls its way, as Clopper and Pearson's limits do.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from ..data.settings import Weights
from .alignment import Floats, Outcome
from .intervals import RESAMPLES, Difference, Estimate, bootstrap_p, permutation_p
from .shares import ALPHA, Share
from .totals import Totals

Counts = NDArray[np.int64]


def estimates(totals: Totals, outcomes: Sequence[Outcome], weights: Weights) -> dict[str, Estimate]:
    # Rows that all share one cluster say nothing of other clusters, and count as independent.
    related = len({outcome.cluster for outcome in outcomes}) > 1
    (kinds,), times = _cluster_kinds(totals, [(o,) for o in outcomes], 1, related)
    sums, (draws, unseen) = times @ kinds, _draws(totals, kinds, times)
    low, high = (
        totals.metrics(draws @ kinds + unseen * totals.extreme(sums, high=up), weights)
        for up in (False, True)
    )
    one_label = len({o.human for o in outcomes if o.judge in totals.scale.labels}) == 1
    found: dict[str, Estimate] = {}
    for name, measured in totals.metrics(sums, weights).items():
        value = float(measured)
        if np.isnan(value):
            found[name] = Estimate()
        elif name in totals.rates and (share := Share.of(*totals.tally(kinds, name), times)):
            found[name] = Estimate(value, *share.limits)
        elif one_label and totals.scale.kind == "graded":
            # Kappa is 0 where people gave only one grade, whatever the judge is like.
            found[name] = Estimate(value, 0.0 if name == "score" else -1.0, 1.0)
        else:
            found[name] = Estimate(value, *_limits(low[name], high[name], value))
    return found


def paired(
    totals: Totals, before: Iterable[Outcome], after: Iterable[Outcome], weights: Weights
) -> dict[str, Difference]:
    """The p-value is from a permutation test that swaps before and after within clusters."""
    earlier = {(outcome.id, outcome.human): outcome for outcome in before}
    pairs = [(earlier[o.id, o.human], o) for o in after if (o.id, o.human) in earlier]
    (old, new), times = _cluster_kinds(totals, pairs, 2)

    def change(before: Floats, after: Floats) -> dict[str, Floats]:
        first = totals.metrics(before, weights)
        return {name: v - first[name] for name, v in totals.metrics(after, weights).items()}

    draws, unseen = _draws(totals, (old + new) / 2, times)
    # A grade that goes from one end to the other would make these intervals hold every time.
    seen = times @ (old + new)
    worst, best = (unseen * totals.extreme(seen, high=up, reach=0.5) for up in (False, True))
    first, second = draws @ old, draws @ new
    low, high = change(first + best, second + worst), change(first + worst, second + best)
    swapped = np.random.default_rng(0).binomial(times, 0.5, (RESAMPLES, len(times))) @ (new - old)
    by_chance = change(times @ old + swapped, times @ new - swapped)
    found: dict[str, Difference] = {}
    for name, measured in change(times @ old, times @ new).items():
        value = float(measured)
        if np.isnan(value):
            found[name] = Difference()
            continue
        p = permutation_p(by_chance[name], value)
        if name == "reason_agreement":
            # Swapping also moves rows in and out of its denominator, which alone can make p small.
            p = max(p, bootstrap_p(change(first, second)[name]))
        found[name] = Difference.of(value, *_limits(low[name], high[name], value), p)
    return found


def _cluster_kinds(
    totals: Totals, rows: Sequence[tuple[Outcome, ...]], sides: int, related: bool = True
) -> tuple[Floats, Counts]:
    """Sums as [side, kind of cluster, term], and how often each kind occurs."""
    clusters: dict[str | int, Floats] = defaultdict(lambda: np.zeros((sides, totals.size)))
    for at, row in enumerate(rows):
        clusters[row[-1].cluster if related else at] += [totals.terms(side) for side in row]
    if not clusters:
        return np.zeros((sides, 0, totals.size)), np.zeros(0, dtype=np.int64)
    kinds, times = np.unique(np.array(list(clusters.values())), axis=0, return_counts=True)
    return kinds.swapaxes(0, 1), times.astype(np.int64)


def _draws(totals: Totals, kinds: Floats, times: Counts) -> tuple[Floats, Floats]:
    """Each resample's weight for each kind of cluster, and for the unseen row."""
    dice = np.random.default_rng(0)
    exact = "accuracy" if totals.scale.kind == "graded" else "agreement"
    share = Share.of(*totals.tally(kinds, exact), times)
    unseen = dice.exponential(share.together if share else 1, (RESAMPLES, 1))
    return dice.gamma(times, size=(RESAMPLES, len(times))), unseen


def _limits(low: Floats, high: Floats, value: float) -> tuple[float, float]:
    least, most = np.nanquantile(low, ALPHA / 2), np.nanquantile(high, 1 - ALPHA / 2)
    return min(float(least), value), max(float(most), value)
