"""The scorecard's sums, which code does and no model."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean

from ..data.scorecard import ScorecardSettings

_SLACK = 1e-9


@dataclass(frozen=True)
class Tally:
    """`weakest` is the one dimension to ask about, and None for a PASS."""

    overall: float
    broken: list[str]
    unsure: list[str]
    weakest: str | None


def tally(
    scores: Mapping[str, float], confidences: Mapping[str, float], settings: ScorecardSettings
) -> Tally:
    dimensions = settings.dimensions
    overall = fmean([scores[name] for name in dimensions], [d.weight for d in dimensions.values()])
    broken = [name for name, d in dimensions.items() if scores[name] < d.floor - _SLACK]
    unsure = [name for name in dimensions if confidences[name] < settings.confidence_floor - _SLACK]
    at_fault = broken or (list(dimensions) if overall < settings.threshold - _SLACK else unsure)
    return Tally(overall, broken, unsure, min(at_fault, key=scores.__getitem__, default=None))


def under_nearly_all(accepted: Sequence[float], wander: float) -> float:
    """A cut that 19 in 20 of these scores clear, with room for two of `wander`."""
    low = sorted(accepted)[len(accepted) // 20] - 2 * wander
    return max(0, math.floor(low * 100 + _SLACK) / 100)


def best_cut(accepted: Sequence[float], rejected: Sequence[float]) -> float | None:
    """The midpoint that parts them best by balanced accuracy, if any beats chance."""

    def gain(cut: float) -> float:
        return fmean(s >= cut for s in accepted) - fmean(s >= cut for s in rejected)

    cuts = [round((a + b) / 2, 3) for a, b in pairwise(sorted({*accepted, *rejected}))]
    best = max(cuts, key=gain, default=None) if rejected else None
    return best if best is not None and gain(best) > 0 else None
