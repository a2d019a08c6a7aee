"""What a judge says of one item."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ..data.rows import VerdictLabel
from ..models.replies import Failure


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

    @staticmethod
    def or_error(found: "Verdict | Failure") -> "Verdict":
        return Verdict("ERROR", found.cause) if isinstance(found, Failure) else found

    def plain(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__match_args__}
