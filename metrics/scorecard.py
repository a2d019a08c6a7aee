"""The scorecard's sums, which code does and no model."""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise
from statistics import fmean
from typing import Annotated, Literal

from pydantic import BaseModel, Field, StringConstraints

from ..data.scorecard import ScorecardSettings

Unit = Annotated[float, Field(ge=0, le=1, strict=True)]

_SLACK = 1e-9


class Mark(BaseModel):
    """What the scorer says of one dimension."""

    score: Unit
    confidence: Unit
    justification: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class Component(Mark):
    floor: float
    weight: float


class Card(BaseModel):
    """`dimension` is the one to ask about. An ERROR or a SKIPPED has a `cause`, and no scores."""

    verdict: Literal["PASS", "FAIL", "ERROR", "SKIPPED"]
    overall: float | None = None
    threshold: float | None = None
    dimension: str | None = None
    question: str | None = None
    components: dict[str, Component] = {}
    broken: list[str] = []
    unsure: list[str] = []
    cause: str | None = None

    def as_json(self) -> dict[str, object]:
        return self.model_dump()


def tally(marks: Mapping[str, Mark], settings: ScorecardSettings) -> Card:
    dimensions = settings.dimensions
    parts = {
        name: Component.model_validate(dict(marks[name]) | {"floor": d.floor, "weight": d.weight})
        for name, d in dimensions.items()
    }
    overall = fmean([c.score for c in parts.values()], [c.weight for c in parts.values()])
    broken = [name for name, c in parts.items() if c.score < c.floor - _SLACK]
    unsure = [n for n, c in parts.items() if c.confidence < settings.confidence_floor - _SLACK]
    at_fault = broken or (list(parts) if overall < settings.threshold - _SLACK else unsure)
    question = None
    if weakest := min(at_fault, key=lambda name: parts[name].score, default=None):
        mark, doubt = parts[weakest], ", with low confidence" * (weakest in unsure)
        question = (
            f"The {weakest} scored {mark.score:.2f}{doubt}: {mark.justification} "
            f"{dimensions[weakest].question}"
        )
    return Card(
        verdict="FAIL" if weakest else "PASS",
        overall=round(overall, 6),
        threshold=settings.threshold,
        dimension=weakest,
        question=question,
        components=parts,
        broken=broken,
        unsure=unsure,
    )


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
