"""The share of outputs that people would pass, from a judge's verdicts and its known errors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from ..data.scales import ERROR, FAIL, PASS, Scale
from .alignment import Floats, Outcome
from .intervals import ALPHA, Difference, Estimate, rate, rate_change, rate_of

# The correction divides by the judge's skill, so under this it would multiply any error by five.
LEAST_SKILL = 0.2

_RATES = np.arange(0, 2001) / 2000
_CHANGES = np.arange(-2000, 2001) / 2000


@dataclass(frozen=True, slots=True)
class Vote:
    """Whether the judge passed an output and, if they labelled it, whether people did."""

    id: str
    cluster: str
    judge: bool
    people: bool | None = None


@dataclass(frozen=True)
class ErrorRates:
    """On labelled rows, a judge `caught` some of the `bad` outputs and `kept` some `good` ones.

    `measured` has its specificity and recall as they were estimated, with the rows' weights and
    clusters, which the counts cannot show.
    """

    caught: int
    bad: int
    kept: int
    good: int
    measured: Mapping[str, Estimate] = field(default_factory=dict[str, Estimate])

    @classmethod
    def of(
        cls,
        confusion: Mapping[str, Mapping[str, int]],
        scale: Scale,
        measured: Mapping[str, Estimate],
    ) -> Self:
        """From counts by people's label and then by the verdict. Grades pass as at the gate."""
        counts = np.zeros((2, 2), dtype=int)
        for label, verdicts in confusion.items():
            for verdict in verdicts.keys() - {ERROR}:
                counts[int(scale.passes(label)), int(scale.passes(verdict))] += verdicts[verdict]
        (caught, missed), (rejected, kept) = counts.tolist()
        return cls(caught, caught + missed, kept, kept + rejected, measured)

    @property
    def specificity(self) -> Estimate:
        return self._rate("specificity", self.caught, self.bad)

    @property
    def recall(self) -> Estimate:
        return self._rate("recall", self.kept, self.good)

    @property
    def skill(self) -> Estimate:
        """Youden's J: specificity and recall, less one. Guessing gives 0, and no mistakes 1."""
        if not (self.bad and self.good):
            return Estimate()
        value, low, high = _sum((1, self.specificity), (1, self.recall))
        return Estimate(float(value) - 1, float(low) - 1, float(high) - 1)

    @property
    def near_chance(self) -> bool:
        return self.skill.value is not None and self.skill.value < LEAST_SKILL - 1e-9

    @property
    def can_correct(self) -> bool:
        """Whether the rows are enough to show that the judge is clearly better than chance."""
        return not self.near_chance and (self.skill.low or 0) > 0

    def _rate(self, name: str, part: int, whole: int) -> Estimate:
        if not whole:
            return Estimate()
        known = self.measured.get(name, Estimate())
        return rate(part / whole, whole) if known.value is None else known


def pass_rate(votes: Sequence[Vote]) -> Estimate:
    """The share that the judge passed."""
    return _share([(vote, vote.judge) for vote in votes])


def corrected_rate(raw: Estimate, errors: ErrorRates) -> Estimate:
    """Rogan and Gladen's correction; undefined unless `errors.can_correct`.

    The interval holds each true rate that could have given the raw one, allowing for the sampling
    error of the outputs and of the labelled rows together, as Fieller's interval for a ratio does.
    """
    if raw.value is None or not errors.can_correct:
        return Estimate()
    specificity, recall = errors.specificity, errors.recall
    least, most = 1 - (specificity.value or 0), recall.value or 0
    # No true rate gives a raw one outside this range. Left there, it would shrink the interval.
    possible = min(max(raw.value, least), most)
    _, low, high = _sum((1, raw), (-_RATES, recall), (1 - _RATES, specificity))
    shift = possible - raw.value - (1 - _RATES)
    value = (possible - least) / (most - least)
    return Estimate(value, *_span(_RATES, low + shift, high + shift, value))


def assisted_rate(votes: Sequence[Vote]) -> Estimate:
    """Prediction-powered inference, from people's labels on a random sample of the outputs.

    For verdicts of yes or no, its most efficient form weighs the share that people passed under
    each verdict by how often the judge gave that verdict to all of the outputs.
    """
    labelled = [(vote, vote.people) for vote in votes if vote.people is not None]
    raw, overall = pass_rate(votes), _share(labelled)
    if raw.value is None or overall.value is None:
        return Estimate()
    passed, failed = (
        _share(some) if (some := [x for x in labelled if x[0].judge == verdict]) else None
        for verdict in (True, False)
    )
    unknown = Estimate(overall.value, 0.0, 1.0)
    passed, failed = passed or unknown, failed or unknown
    gap = (passed.value or 0) - (failed.value or 0)
    value, low, high = _sum((raw.value, passed), (1 - raw.value, failed), (gap, raw))
    # The last term is there for its error alone.
    value, low, high = (float(each) - gap * raw.value for each in (value, low, high))
    return Estimate(value, max(low, 0.0), min(high, 1.0))


def looks_random(votes: Sequence[Vote]) -> bool:
    """Whether the judge passes the labelled outputs about as often as the others."""
    from scipy import stats

    counts = np.zeros((2, 2), dtype=int)
    for vote in votes:
        counts[int(vote.people is None), int(vote.judge)] += 1
    statistics: Any = stats
    return bool(statistics.fisher_exact(counts).pvalue >= ALPHA / 5)


def raw_change(before: Sequence[Vote], after: Sequence[Vote], plus: float = 0) -> Difference:
    """The change in the share that the judge passed, over the ids that both sides have.

    `plus` is added to it before it is tested.
    """
    old, new = ({vote.id: (vote, vote.judge) for vote in side} for side in (before, after))
    return rate_change(_outcomes(list(old.values())), _outcomes(list(new.values())), "recall", plus)


def corrected_change(raw: Difference, errors: ErrorRates) -> Difference:
    """A judge that errs alike on both sides shrinks a true change by its skill."""
    skill = errors.skill
    if raw.value is None or not skill.value or not errors.can_correct:
        return Difference()
    # No true change gives a raw one larger than the skill.
    possible = skill.value / max(abs(raw.value), skill.value)
    _, low, high = _sum((possible, raw), (-_CHANGES, skill))
    value = possible * raw.value / skill.value
    return Difference(value, *_span(_CHANGES, low, high, value), raw.p)


def _share(answers: Sequence[tuple[Vote, bool]]) -> Estimate:
    return rate_of(_outcomes(answers), "recall")


def _outcomes(answers: Sequence[tuple[Vote, bool]]) -> list[Outcome]:
    """With every label a PASS, recall is the share of yeses, and has clustered intervals."""
    return [Outcome(vote.id, vote.cluster, PASS, PASS if yes else FAIL) for vote, yes in answers]


def _sum(*terms: tuple[Floats | float, Estimate]) -> tuple[Floats, Floats, Floats]:
    """A weighted sum of independent estimates, with limits from theirs, as MOVER combines them."""
    value, down, up = np.zeros(()), np.zeros(()), np.zeros(())
    for weight, estimate in terms:
        middle, low, high = (each or 0.0 for each in (estimate.value, estimate.low, estimate.high))
        moves = np.multiply(weight, low - middle), np.multiply(weight, high - middle)
        value = value + np.multiply(weight, middle)
        down, up = down + np.minimum(*moves) ** 2, up + np.maximum(*moves) ** 2
    return value, value - np.sqrt(down), value + np.sqrt(up)


def _span(values: Floats, low: Floats, high: Floats, value: float) -> tuple[float, float]:
    """The range of the values at which a gap's interval holds zero."""
    held = np.append(values[(low <= 1e-12) & (high >= -1e-12)], value)
    return float(held.min()), float(held.max())
