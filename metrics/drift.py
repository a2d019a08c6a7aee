"""Whether a judge has fallen behind a panel of raters, by the band rule and by the paired rule."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import NormalDist, fmean, stdev

from ..data.readers.answers import majority
from ..data.rows import Label
from ..data.settings import DriftRule
from .intervals import ALPHA

MIN_RATERS = 3
MIN_ITEMS = 10
MIN_ITEMS_OF_A_RATER = 5
METRICS = ("specificity", "recall", "reason_agreement")


@dataclass(frozen=True)
class Rated:
    """An item with a panel's labels and the judge's. `weight` undoes its chance of being drawn.

    `reasons` says, for each rater with a rationale, whether it and the judge's reason agree with
    the rationale of another rater. The judge's finding is None if it gave no reason for a FAIL.
    """

    labels: Mapping[str, Label]
    judge: Label
    new: bool = False
    weight: float = 1
    reasons: Mapping[str, tuple[bool, bool | None]] = field(
        default_factory=dict[str, tuple[bool, bool | None]]
    )


@dataclass(frozen=True)
class Check:
    """`band` and `paired` are true for drift, and None where there is not enough data.

    `floor` is the band's lower edge, and `gap` the judge less a left-out rater.
    """

    criterion: str
    slice: str
    metric: str
    n: int
    judge: float | None
    raters: dict[str, float]
    mean: float | None
    floor: float | None
    gap: float | None
    p: float | None
    band: bool | None
    paired: bool | None = None

    def drift(self, rule: DriftRule) -> bool | None:
        return self.paired if rule == "paired" else self.band


def drift_checks(criteria: Mapping[str, Sequence[Rated]]) -> list[Check]:
    """The paired rule shares a one-sided 5% among all its checks, by Bonferroni's method."""
    checks: list[Check] = []
    for name, items in criteria.items():
        metrics = METRICS if any(item.reasons for item in items) else METRICS[:2]
        slices = {"all": items, "new": [item for item in items if item.new]}
        checks += [
            _check(name, part, m, some)
            for part, some in slices.items()
            if some or part == "all"
            for m in metrics
        ]
    tests = sum(check.p is not None for check in checks)
    return [c if c.p is None else replace(c, paired=c.p < ALPHA / tests) for c in checks]


def _check(criterion: str, part: str, metric: str, items: Sequence[Rated]) -> Check:
    by_judge: list[tuple[float, float]] = []
    by_rater: dict[str, list[tuple[float, float]]] = defaultdict(list)
    gaps: list[tuple[float, float]] = []
    for item in items:
        judge, raters, differences = _scores(item, metric)
        by_judge += [(judge, item.weight)] if judge is not None else []
        for name, right in raters.items():
            by_rater[name].append((right, item.weight))
        gaps += [(fmean(differences), item.weight * len(differences))] if differences else []
    judge = _mean(by_judge) if by_judge else None
    raters = {n: _mean(s) for n, s in sorted(by_rater.items()) if len(s) >= MIN_ITEMS_OF_A_RATER}
    mean = floor = band = None
    if judge is not None and len(raters) >= MIN_RATERS and len(by_judge) >= MIN_ITEMS:
        mean = fmean(raters.values())
        floor = mean - 2 * stdev(raters.values())
        band = judge < floor - 1e-9
    gap, p = _below_zero(gaps) if len(gaps) >= MIN_ITEMS else (None, None)
    return Check(criterion, part, metric, len(by_judge), judge, raters, mean, floor, gap, p, band)


def _scores(item: Rated, metric: str) -> tuple[float | None, dict[str, bool], list[int]]:
    """The judge's and each rater's score for the band, and the judge less each left-out rater."""
    if metric == "reason_agreement":
        both = [(own, judge) for own, judge in item.reasons.values() if judge is not None]
        raters = {name: own for name, (own, _) in item.reasons.items()}
        return fmean(j for _, j in both) if both else None, raters, [j - own for own, j in both]
    truth = "FAIL" if metric == "specificity" else "PASS"
    right = {name: label == truth for name, label in item.labels.items()}
    differences = [
        (item.judge == truth) - right[name]
        for name in right
        if majority(label for other, label in item.labels.items() if other != name) == truth
    ]
    if majority(item.labels.values()) != truth:
        return None, {}, differences
    return float(item.judge == truth), right, differences


def _mean(weighted: Iterable[tuple[float, float]]) -> float:
    return fmean(*zip(*weighted, strict=True))


def _below_zero(weighted: Sequence[tuple[float, float]]) -> tuple[float, float]:
    """A weighted mean of one value for each item, and the one-sided p-value of a z-test."""
    mean, count = _mean(weighted), len(weighted)
    squares = sum((weight * (value - mean)) ** 2 for value, weight in weighted)
    error = (squares * count / (count - 1)) ** 0.5 / sum(weight for _, weight in weighted)
    return mean, NormalDist().cdf(mean / error) if error > 1e-12 else float(mean > -1e-12)
