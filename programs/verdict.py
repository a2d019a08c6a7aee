"""What a judge says of one item."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..data.rows import VerdictLabel
from .runtime import settle


@dataclass(frozen=True, slots=True)
class Verdict:
    """A judge's label and reason, and the model's probability of FAIL where that is known.

    For an ERROR, the reason says what went wrong. `clause` is the one that the judge relied on,
    if it named one. For a pair, the probability is that of A, and `flipped` says that its two
    orders disagreed. `more` has the fields that a signature adds to the reply.
    """

    label: VerdictLabel
    reason: str
    probability: float | None = None
    clause: str | None = None
    flipped: bool = False
    more: Mapping[str, Any] | None = field(default=None, compare=False, repr=False)


def of_orders(answers: Sequence[Verdict]) -> Verdict:
    """An item's one answer, or the verdict that a pair's two make."""
    failed = [answer for answer in answers if answer.label == "ERROR"]
    if failed or len(answers) == 1:
        return (failed or answers)[0]
    plain = ({"label": a.label, "reason": a.reason, "probability": a.probability} for a in answers)
    found = settle(*plain)
    chosen = answers[0] if found["label"] == answers[0].label else answers[1]
    return Verdict(**found, clause=chosen.clause)
