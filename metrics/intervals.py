"""95% intervals for the metrics, and a paired test of one judge against another, on any scale.

A rate has the interval of any share. Every other figure, and every change, comes from a Bayesian
bootstrap by cluster. Each of its limits allows for one more row, unseen, that pulls that way as
far as a row can: without it, ten FAILs that were all caught would prove that none is ever missed.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import product
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ..data.scales import BINARY, Scale
from ..data.settings import Weights
from .alignment import DEFAULT_WEIGHTS, Case, Floats, Outcome, Terms, Totals, row_weights

ALPHA = 0.05
_LEAST_COVERAGE = 0.92
RESAMPLES = 3999
# A limit is the draw with this many beyond it, so that it passes zero exactly when p < ALPHA.
_BEYOND = round(ALPHA / 2 * (RESAMPLES + 1)) - 2
# A whole unseen row gives Clopper and Pearson's limits, which are wider than they need be.
_UNSEEN = 0.75

# From sums as [side, ..., term] to each metric.
Figures = Callable[[Floats], dict[str, Floats]]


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
        return (self.low or 0) > 0

    @property
    def significant_loss(self) -> bool:
        return (self.high or 0) < 0


def estimates(
    outcomes: Sequence[Outcome], weights: Weights = DEFAULT_WEIGHTS, *, scale: Scale = BINARY
) -> dict[str, Estimate]:
    """Every metric with its interval."""
    totals = Totals(scale)
    sample = _Sample.of(totals, [outcomes])
    one_label = len({o.human for o in outcomes if o.judge in scale.labels}) == 1
    bootstrap = _Bootstrap(sample, lambda sums: totals.metrics(sums[0], weights), _UNSEEN)
    found: dict[str, Estimate] = {}
    for name, value in bootstrap.values.items():
        if np.isnan(value):
            found[name] = Estimate()
        elif share := sample.shares.get(name):
            found[name] = rate(value, share.worth)
        elif one_label and ("kappa" in name or "kappa" in scale.headline):
            # Kappa is 0 where people gave only one label, whatever the judge is like.
            found[name] = Estimate(value, 0.0 if name == "score" else -1.0, 1.0)
        else:
            low, high, _ = bootstrap.limits(name)
            found[name] = Estimate(value, low, high)
    return found


def paired(
    before: Iterable[Outcome],
    after: Iterable[Outcome],
    weights: Weights = DEFAULT_WEIGHTS,
    *,
    scale: Scale = BINARY,
) -> dict[str, Difference]:
    """The change in each metric, over the rows that both judged and that have one human label.

    The interval leaves out zero exactly when p is under 0.05. For a rate on unrelated rows, that
    is McNemar's exact test.
    """
    bootstrap = _changes(before, after, weights, scale)
    return {name: bootstrap.difference(name) for name in bootstrap.values}


def rate_change(
    before: Iterable[Outcome], after: Iterable[Outcome], name: str, plus: float = 0
) -> Difference:
    """One rate of PASS and FAIL, as `paired` gives it. `plus` is a known amount to add to it."""
    return _changes(before, after, DEFAULT_WEIGHTS, BINARY, plus).difference(name)


def rate_of(outcomes: Sequence[Outcome], name: str) -> Estimate:
    """One rate of PASS and FAIL, as `estimates` gives it, with no resampling for the others."""
    share = _Sample.of(Totals(BINARY), [outcomes]).shares.get(name)
    return rate(share.value, share.worth) if share else Estimate()


def rate(value: float, rows: float) -> Estimate:
    """A share of independent rows, with its interval."""
    low, high = _share_limits(value, rows)
    return Estimate(value, min(low, value), max(high, value))


def margin(value: float, rows: int) -> float:
    """Half the width of that interval."""
    low, high = _share_limits(value, rows)
    return (high - low) / 2


class Stratum(NamedTuple):
    population: float
    rated: int
    failed: int


def stratified_rate(strata: Sequence[Stratum]) -> Estimate:
    """Undefined if a stratum has no rated row.

    The interval is that of a share, on the effective sample size. That is the smaller of what
    the variance and the weights imply, since a stratum with no failure shows no variance.
    """
    if not strata or not all(stratum.rated for stratum in strata):
        return Estimate()
    total = sum(stratum.population for stratum in strata)
    parts = [(s.population / total, s.failed / s.rated, s.rated) for s in strata]
    value = min(1, sum(share * own for share, own, _ in parts))
    rows = 1 / sum(share**2 / n for share, _, n in parts)
    if variance := sum(share**2 * own * (1 - own) / n for share, own, n in parts):
        rows = min(rows, value * (1 - value) / variance)
    return rate(value, rows)


def sign_test(gains: Iterable[float]) -> float | None:
    """The two-sided p-value of the gains' signs; None if there are too few to tell."""
    from scipy import stats

    signs = [gain > 0 for gain in gains if abs(gain) > 1e-12]
    statistics: Any = stats
    enough = 2 * 0.5 ** len(signs) < ALPHA
    return float(statistics.binomtest(sum(signs), len(signs)).pvalue) if enough else None


def _changes(
    before: Iterable[Outcome],
    after: Iterable[Outcome],
    weights: Weights,
    scale: Scale,
    plus: float = 0,
) -> "_Bootstrap":
    totals = Totals(scale)
    earlier = {(o.id, o.human): o for o in before if o.judge in scale.labels}
    later = [o for o in after if o.judge in scale.labels and (o.id, o.human) in earlier]
    pairs = [_alike(earlier[o.id, o.human], o) for o in later]

    def change(sums: Floats) -> dict[str, Floats]:
        found = totals.metrics(sums, weights)
        return {name: new - old + plus for name, (old, new) in found.items()}

    sides = [[pair[side] for pair in pairs] for side in (0, 1)]
    return _Bootstrap(_Sample.of(totals, sides), change, 1)


def _alike(old: Outcome, new: Outcome) -> tuple[Outcome, Outcome]:
    """One row, counted the same way on both sides, whichever release or run measured each."""
    known = new if new.chance else old
    both = {"explained": old.explained and new.explained, "cluster": new.cluster}
    first, second = (replace(o, chance=known.chance, week=known.week, **both) for o in (old, new))
    return first, second


@dataclass(frozen=True)
class _Share:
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


def _share_limits(value: float, rows: float) -> tuple[float, float]:
    """Wilson's interval, widened where it does not hold the exact 92% one.

    Alone, Wilson's covers some shares near 0 and 1 only 84% of the time.
    """
    from scipy import special
    from statsmodels.stats import proportion

    functions: Any = special
    statistics: Any = proportion
    low, high = statistics.proportion_confint(value * rows, rows, ALPHA, method="wilson")

    def exact(count: float) -> float:
        tail = (1 - _LEAST_COVERAGE) / 2
        return float(functions.betaincinv(count, rows - count + 1, tail)) if count > 0 else 0.0

    return min(float(low), exact(value * rows)), max(float(high), 1 - exact((1 - value) * rows))


def _trust(clusters: int, rows: float) -> float:
    """Korn and Graubard's discount on a variance that was measured on few clusters."""
    from scipy import special

    functions: Any = special
    many, few = functions.stdtrit([rows - 1, clusters - 1], 1 - ALPHA / 2)
    return float(many / few) ** 2


@dataclass(frozen=True)
class _Sample:
    """Weighted sums as [side, kind of cluster, term], and how many `times` each kind occurs.

    Clusters with equal sums are one kind, so resampling costs little however many rows there are.
    """

    totals: Totals
    kinds: Floats
    times: NDArray[np.int64]

    @classmethod
    def of(cls, totals: Totals, sides: Sequence[Sequence[Outcome]]) -> Self:
        rows = sides[0]
        weights = row_weights(rows)
        # The few heavy rows decide how much is known, and the next row seen may be one of them.
        # So the unit is a heavy row: the mean weight, with each row counted by its weight.
        weights /= round(float(weights @ weights) / len(rows), 9) if rows else 1
        # Rows that all share one cluster say nothing of other clusters, and count as unrelated.
        related = len({row.cluster for row in rows}) > 1
        clusters: dict[str | int, list[tuple[float, tuple[Terms, ...]]]] = defaultdict(list)
        for at, (row, weight) in enumerate(zip(rows, weights.tolist(), strict=True)):
            terms = tuple(totals.terms(side[at].case) for side in sides)
            clusters[row.cluster if related else at].append((weight, terms))
        counted = sorted(Counter(tuple(sorted(members)) for members in clusters.values()).items())
        kinds = np.zeros((len(sides), len(counted), totals.size))
        for at, (members, _) in enumerate(counted):
            for weight, terms in members:
                kinds[:, at] += weight * np.array(terms)
        return cls(totals, kinds, np.array([times for _, times in counted], dtype=np.int64))

    @cached_property
    def shares(self) -> dict[str, _Share]:
        """Each rate that has rows, over all the sides."""
        tally, kinds = self.totals.tally, self.kinds.mean(axis=0)
        found = {name: _Share.of(*tally(kinds, name), self.times) for name in self.totals.rates}
        return {name: share for name, share in found.items() if share}

    def together(self, rate: str) -> float:
        """How many rows move as one in a rate: as they stand, or as they changed."""
        if rate not in self.shares:
            return 1
        parts = self.totals.tally(self.kinds, rate)[0]
        moved = np.abs(parts[-1] - parts[0])
        changed = float(self.times @ moved**2) / float(self.times @ moved) if moved.any() else 0
        return max(self.shares[rate].together, changed)


@dataclass(frozen=True)
class _Bootstrap:
    """`unseen` is how much of an unseen row each limit allows for."""

    sample: _Sample
    figures: Figures
    unseen: float

    @cached_property
    def values(self) -> dict[str, float]:
        return {name: float(value) for name, value in self.figures(self._sums).items()}

    def difference(self, name: str) -> Difference:
        value = self.values[name]
        return Difference() if np.isnan(value) else Difference(value, *self.limits(name))

    def limits(self, name: str) -> tuple[float, float, float]:
        """The interval, and the two-sided p-value of zero, from the same draws."""
        rows, moved = self._possible
        low, high = (
            np.sort(sign * self._pulled(name, rows[:, np.nanargmin(sign * moved[name])]).round(12))
            for sign in (1, -1)
        )
        across = min(int((low <= 0).sum()), int((high <= 0).sum()))
        value, p = self.values[name], min(1.0, 2 * (1 + across) / (1 + RESAMPLES))
        return min(float(low[_BEYOND]), value) + 0.0, max(-float(high[_BEYOND]), value) + 0.0, p

    def _pulled(self, name: str, row: Floats) -> Floats:
        resampled, amounts = self._draws
        return self.figures(resampled + amounts[:, None] * row[:, None])[name]

    @cached_property
    def _sums(self) -> Floats:
        return self.sample.times @ self.sample.kinds

    @cached_property
    def _draws(self) -> tuple[Floats, Floats]:
        """The resampled sums as [side, draw, term], and the unseen row's weight in each draw."""
        dice, times = np.random.default_rng(0), self.sample.times
        amounts = dice.gamma(self.unseen, size=RESAMPLES)
        return dice.gamma(times, size=(RESAMPLES, len(times))) @ self.sample.kinds, amounts

    @cached_property
    def _possible(self) -> tuple[Floats, dict[str, Floats]]:
        """Each row that could be seen next, as [side, row, term], and the figures with it.

        It stands for as many rows as move together, and adds nothing to an undefined rate.
        """
        sample, totals = self.sample, self.sample.totals
        humans, near, terms = _possible_rows(totals, len(sample.kinds))
        sizes = {
            human: sample.together(totals.scale.rate_of(human)) for human in totals.scale.labels
        }
        rows = terms * np.array([sizes[human] for human in humans])[:, None]
        for name in set(totals.rates) - sample.shares.keys():
            for count in totals.tally(rows, name):
                count[:] = 0
        moved = self.figures(self._sums[:, None] + rows)
        # A grade that went from right to the far end would make every change in kappa look like
        # chance. In a rate it counts as any other miss, and may be the only kind that does.
        return rows, {
            name: each if name in totals.rates else np.where(near, each, np.nan)
            for name, each in moved.items()
        }


@cache
def _possible_rows(totals: Totals, sides: int) -> tuple[list[str], list[bool], Floats]:
    """Each one's human label, whether the judges are near it, and terms as [side, row, term]."""
    scale = totals.scale
    reach = max(1, (len(scale.labels) - 1) // sides)
    found: set[tuple[str, tuple[Terms, ...], bool]] = set()
    for human, longer, far in product(scale.labels, scale.labels[:2], {reach, len(scale.labels)}):
        judges = [j for j in scale.labels if abs(scale.rank(j) - scale.rank(human)) <= far]
        cases = product(judges, ("same", "different"), (False, True))
        terms = {totals.terms(Case(human, j, True, m, flip, longer)) for j, m, flip in cases}
        found |= {(human, row, far == reach) for row in product(terms, repeat=sides)}
    humans, rows, near = zip(*sorted(found), strict=True)
    return list(humans), list(near), np.array(rows, float).swapaxes(0, 1)
