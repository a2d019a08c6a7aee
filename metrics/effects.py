"""The effect of an arm in a randomised test, from one value for each unit."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import stats

from .intervals import Difference, Estimate

_stats: Any = stats


def effect(treated: Sequence[float], control: Sequence[float]) -> Difference:
    """A difference of means, by Welch. With one unit in an arm, or no spread, it has no test."""
    if not treated or not control:
        return Difference()
    value = float(np.mean(treated) - np.mean(control))
    if min(len(treated), len(control)) < 2 or len(set(treated)) == len(set(control)) == 1:
        return Difference(value)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        test = _stats.ttest_ind(treated, control, equal_var=False)
    low, high = test.confidence_interval()
    return Difference(value, float(low), float(high), float(test.pvalue))


def mean_estimate(
    values: Sequence[float], least: float = -np.inf, most: float = np.inf
) -> Estimate:
    """A mean with Student's 95% interval, kept to the range that a value can take.

    Values that are all the same say nothing of their spread, so their mean has no interval.
    """
    if not values:
        return Estimate()
    mean = float(np.mean(values))
    if max(values) - min(values) < 1e-12:
        return Estimate(mean)
    half = float(_stats.sem(values) * _stats.t.ppf(0.975, len(values) - 1))
    return Estimate(mean, max(least, mean - half), min(most, mean + half))


def holm(ps: Sequence[float]) -> list[float]:
    """The p-values, corrected for how many there are.

    statsmodels' own runs the garbage collector on each call, which takes up to a second.
    """
    order = np.argsort(ps)
    rising = np.maximum.accumulate(np.array(ps)[order] * np.arange(len(ps), 0, -1))
    return np.minimum(rising, 1.0)[np.argsort(order)].tolist()


def sample_ratio_p(counts: Sequence[int], planned: Sequence[float]) -> float:
    """How likely counts this far from the planned shares are by chance (chi-square)."""
    expected = np.array(planned) / sum(planned) * sum(counts)
    return float(_stats.chisquare(counts, expected).pvalue)
