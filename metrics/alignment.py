"""How well a judge's verdicts agree with people's labels and rationales, on any scale.

Each row adds a vector of terms to some sums, and each metric is a function of those sums. So one
formula serves a single figure and thousands of resamples alike.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from functools import cache, cached_property
from statistics import fmean
from typing import Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from ..data.rows import Label, Row, VerdictLabel
from ..data.scales import BINARY, ERROR, Scale
from ..data.settings import Weights

Floats = NDArray[np.float64]
ReasonMatch = Literal["same", "different", "error"]
Terms = tuple[int, ...]
DEFAULT_WEIGHTS = Weights()
_MOMENTS = 7
_NOT_RATES = ("score", "balanced_accuracy", "kappa", "weighted_kappa")


class Case(NamedTuple):
    """All of an `Outcome` that its terms depend on."""

    human: Label
    judge: VerdictLabel
    explained: bool
    match: ReasonMatch | None
    flipped: bool
    longer: Label | None


@dataclass(frozen=True, slots=True)
class Outcome:
    """A person's label and a judge's verdict for one row.

    `explained` says that the row counts in the reason metrics: people failed it with a
    rationale, and reasons are being measured. If the judge failed it too, `match` is what the
    meta-judge found. Rows with one `cluster` are resampled together.

    For a pair, `flipped` says that the two orders got different verdicts, and `longer` is the
    label of the longer text, if one is longer.

    A row from the sample of a `week` had a `chance` of being drawn, which every figure undoes.
    """

    id: str
    cluster: str
    human: Label
    judge: VerdictLabel
    explained: bool = False
    match: ReasonMatch | None = None
    flipped: bool = False
    longer: Label | None = None
    chance: float | None = None
    week: str | None = None

    def __post_init__(self) -> None:
        if self.match is not None and self.match not in get_args(ReasonMatch):
            raise ValueError(f'`match` is {self.match!r}. Give "same", "different" or "error".')

    def stored(self) -> dict[str, str | bool | float | None]:
        """As a result file holds it, without the fields that only some rows have."""
        unset = [n for n in ("flipped", "longer", "chance", "week") if not getattr(self, n)]
        return {name: value for name, value in asdict(self).items() if name not in unset}

    @property
    def case(self) -> Case:
        return Case(self.human, self.judge, self.explained, self.match, self.flipped, self.longer)


def drawn(row: Row) -> tuple[float | None, str | None]:
    """A weekly sample's `chance` and `week`. Any other row's are a user's own columns."""
    fields = row.model_extra or {}
    week, gated = fields.get("week"), fields.get("outcome") in ("served", "revised", "dropped")
    try:
        chance = float(fields["chance"]) if gated or row.source == "production" else 0
    except (KeyError, TypeError, ValueError):
        chance = 0
    return (chance, str(week) if week else None) if 0 < chance <= 1 else (None, None)


def row_weights(rows: Iterable[Outcome | Row]) -> Floats:
    """How much each row counts: 1, or in a weekly sample the inverse of its chance of being drawn.

    A week's weights have a mean of 1. Otherwise a busy week would drown every other label.
    """
    draws = [drawn(row) if isinstance(row, Row) else (row.chance, row.week) for row in rows]
    weeks: dict[str | None, list[float]] = defaultdict(list)
    for chance, week in draws:
        weeks[week] += [1 / chance] if chance else []
    mean = {week: fmean(inverses) for week, inverses in weeks.items() if inverses}
    return np.array([1 / chance / mean[week] if chance else 1.0 for chance, week in draws]).round(9)


def uneven(rows: Iterable[Outcome | Row]) -> bool:
    """Whether plain counts of these rows would mislead."""
    return bool((row_weights(rows) != 1).any())


def alignment(
    outcomes: Iterable[Outcome],
    weights: Weights = DEFAULT_WEIGHTS,
    *,
    errors_as_misses: bool = False,
    scale: Scale = BINARY,
) -> dict[str, float | None]:
    """Every metric; None where its denominator is empty.

    An ERROR is neither right nor wrong, so its row is left out, unless `errors_as_misses` is set,
    as it is when rubrics are ranked.
    """
    totals, rows = Totals(scale), list(outcomes)
    terms = np.array([totals.terms(row.case, errors_as_misses) for row in rows], dtype=float)
    found = totals.metrics(row_weights(rows) @ terms.reshape(-1, totals.size), weights)
    return {name: None if np.isnan(value) else float(value) for name, value in found.items()}


def confusion(outcomes: Iterable[Outcome], scale: Scale = BINARY) -> dict[str, dict[str, int]]:
    """Rows by the person's label, then by the judge's verdict, with ERROR last. Not weighted."""
    counts = Counter((outcome.human, outcome.judge) for outcome in outcomes)
    return {a: {b: counts[a, b] for b in (*scale.labels, ERROR)} for a in scale.labels}


@dataclass(frozen=True)
class Totals:
    """One scale's sums, whose last axis is the terms.

    Those are each rate's numerator and denominator, the reasons that could not be compared, and
    the moments of the labels' ranks.
    """

    scale: Scale

    @cached_property
    def rates(self) -> tuple[str, ...]:
        return tuple(name for name in self.scale.metrics if name not in _NOT_RATES)

    @property
    def size(self) -> int:
        return 2 * len(self.rates) + 1 + _MOMENTS

    def terms(self, case: Case, errors_as_misses: bool = False) -> Terms:
        """What one row adds to the sums."""
        return _terms(self, case, errors_as_misses)

    def tally(self, sums: Floats, rate: str) -> tuple[Floats, Floats]:
        """A rate's numerator and denominator."""
        at = 2 * self.rates.index(rate)
        return sums[..., at], sums[..., at + 1]

    def metrics(self, sums: Floats, weights: Weights) -> dict[str, Floats]:
        """Every metric, NaN where it is undefined."""
        found = {name: _ratio(*self.tally(sums, name)) for name in self.rates}
        found[self.scale.reasoned] = self._reasoned(sums)
        found["kappa"] = found["weighted_kappa"] = self._kappa(sums)
        if "recall" in found:
            found["balanced_accuracy"] = (found["specificity"] + found["recall"]) / 2
        found["score"] = self._score(found, weights)
        return {name: found[name] for name in self.scale.metrics}

    def _score(self, found: dict[str, Floats], weights: Weights) -> Floats:
        """The settings weigh three metrics. Without those, the headline takes the labels' share."""
        if all(name in found for name, _ in weights):
            parts = np.stack([found[name] for name, _ in weights], axis=-1)
            known = np.array([value for _, value in weights]) * ~np.isnan(parts)
            return _ratio(np.nansum(parts * known, axis=-1), known.sum(axis=-1))
        labels, reasons = np.maximum(found[self.scale.headline], 0), found[self.scale.reasoned]
        part = weights.reasoned_specificity / sum(value for _, value in weights)
        return np.where(np.isnan(reasons), labels, (1 - part) * labels + part * reasons)

    def _reasoned(self, sums: Floats) -> Floats:
        """Only a row with the right label can be lost to the meta-judge's errors.

        So as large a share of the rows with a wrong label is left out, or the rate would fall.
        """
        same, rows = self.tally(sums, self.scale.reasoned)
        compared, unread = self.tally(sums, "reason_agreement")[1], sums[..., -_MOMENTS - 1]
        lost = np.nan_to_num(_ratio(unread, compared + unread))
        return _ratio(same, rows - lost * (rows - compared))

    def _kappa(self, sums: Floats) -> Floats:
        """Cohen's, with quadratic weights, which on two labels is the plain one.

        An ERROR that counts is as far off as the scale is long, and adds the least that any grade
        could to the disagreement expected by chance. So it never does better than a grade.
        """
        rows, human, human2, errors, judge, judge2, off2 = np.moveaxis(sums[..., -_MOMENTS:], -1, 0)
        expected = rows * (human2 + judge2) - 2 * human * judge - errors * _ratio(human**2, rows)
        observed = rows * (off2 + errors * (len(self.scale.labels) - 1) ** 2)
        return np.maximum(_ratio(expected - observed, expected), -1)


@cache
def _terms(totals: Totals, case: Case, errors_as_misses: bool) -> Terms:
    scale, human, judge = totals.scale, case.human, case.judge
    if judge == ERROR and not errors_as_misses:
        return (0,) * totals.size
    if judge == ERROR:
        judge = scale.miss(human)
    answered, right, same = judge != ERROR, judge == human, case.match == "same"
    explained = case.explained and scale.needs_reason(human)
    compared = explained and (errors_as_misses or case.match not in (None, "error"))
    unequal = answered and case.longer is not None
    theirs, its = scale.rank(human), scale.rank(judge) if answered else 0
    shares = {
        "agreement": (right, True),
        "accuracy": (right, True),
        "within_one": (answered and abs(its - theirs) <= 1, True),
        "specificity": (answered and not scale.passes(judge), not scale.passes(human)),
        "recall": (scale.passes(judge), scale.passes(human)),
        "order_flips": (case.flipped or not answered, True),
        "longer_judge": (judge == case.longer, unequal),
        "longer_people": (human == case.longer, unequal),
        "reason_agreement": (same, right and compared),
        scale.reasoned: (right and same, compared if right else explained),
    }
    tallies = (shares[name] for name in totals.rates)
    counted = [n for part, whole in tallies for n in (part and whole, whole)]
    moments = 1, theirs, theirs**2, not answered, its, its**2, answered * (theirs - its) ** 2
    return tuple(map(int, (*counted, right and explained and not compared, *moments)))


def _ratio(part: Floats, whole: Floats) -> Floats:
    return part / np.where(whole > 1e-7, whole, np.nan)
