"""A file of ratings only grows. This says which of its lines still hold."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any, Generic, TypeVar

# Marks a line that takes back its giver's earlier answer.
WITHDRAWN = "rart_withdrawn"
# Marks a line that is no answer. It has an item's text as the batch has it from then on.
CORRECTED = "rart_corrected"
LineT = TypeVar("LineT")


class History(Generic[LineT]):
    """`given` is by rater and item, and `settled` by item.

    `reopened` are the items whose settlement was withdrawn, or lapsed when a rater changed a label.
    """

    def __init__(self) -> None:
        self.given: dict[tuple[str, str], LineT] = {}
        self.settled: dict[str, LineT] = {}
        self.reopened: set[str] = set()
        self._labels: dict[str, dict[str, object]] = defaultdict(dict)

    def take(self, item: str, fields: Mapping[str, Any], line: LineT) -> None:
        """Lines must come oldest first."""
        if fields.get(CORRECTED):
            return
        rater, holds = fields.get("rater"), not fields.get(WITHDRAWN)
        if rater:
            label = fields.get("label") if holds else None
            if self._labels[item].get(rater, label) != label:
                self._reopen(item)
            self._labels[item][rater] = label
            if holds:
                self.given[rater, item] = line
            else:
                self.given.pop((rater, item), None)
        elif holds:
            self.settled[item] = line
            self.reopened.discard(item)
        else:
            self._reopen(item)

    def _reopen(self, item: str) -> None:
        if self.settled.pop(item, None) is not None:
            self.reopened.add(item)
