"""Dealing few rows into folds, and the rows that a search on few labels works with."""

import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from .rows import Row
from .sampling import can_learn
from .splits import families

# Fewer validation rows than this would often choose the worse of two rubrics. So with few labels
# all of them both suggest edits and choose among them, and only test rows measure the result.
FEWEST_FOR_VALIDATION = 30
_PARTS = 3


@dataclass(frozen=True)
class Fold:
    """A search's rows, and the rows that measure it. No row of `scored` has a relative in it."""

    train: list[Row]
    validation: list[Row]
    scored: list[Row]


class Families:
    """Which rows are related. A row of another criterion can be what joins two of them."""

    def __init__(self, benchmark: Sequence[Row]) -> None:
        self._of: dict[tuple[str, str], str] = {}
        for family in families(benchmark):
            name = min(benchmark[at].cluster for at in family)
            self._of |= {benchmark[at].key: name for at in family}

    def folds(
        self, learnable: Sequence[Row], scored: Sequence[Row], count: int, seed: int
    ) -> tuple[Fold, ...]:
        """Up to `count` folds, which between them hold out each of `scored` once."""
        found: list[Fold] = []
        for held in self._dealt(scored, count, seed):
            away = {self._of[row.key] for row in held}
            rest = [row for row in learnable if self._of[row.key] not in away]
            found.append(Fold(*self.for_search(rest, seed), held))
        return tuple(found)

    def for_search(self, rows: Sequence[Row], seed: int) -> tuple[list[Row], list[Row]]:
        """The training and the validation rows of a search on all of these.

        They go by their `split` if that leaves enough for validation, and else a third is held out.
        """
        people = [row for row in rows if not row.by_model]

        def enough(held: list[Row]) -> tuple[list[Row], list[Row]] | None:
            ids = {row.id for row in held}
            rest = [row for row in rows if row.id not in ids]
            return (
                (rest, held)
                if len(held) >= FEWEST_FOR_VALIDATION and can_learn(rest, held)
                else None
            )

        if found := enough([row for row in people if row.split == "validation"]):
            return found
        many = len(people) >= _PARTS * FEWEST_FOR_VALIDATION
        parts = self._dealt(people, _PARTS, seed) if many else []
        return next(filter(None, map(enough, parts)), (list(rows), people))

    def _dealt(self, rows: Sequence[Row], count: int, seed: int) -> list[list[Row]]:
        from sklearn import model_selection

        labels, groups = [row.label for row in rows], [self._of[row.key] for row in rows]
        count = min(count, len(set(groups)), max(Counter(labels).values(), default=0))
        if count < 2:
            return [list(rows)] if rows else []
        library: Any = model_selection
        dealer = library.StratifiedGroupKFold(count, shuffle=True, random_state=seed % 2**32)
        # It warns of a label with fewer rows than there are folds, which is usual here.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            parts: list[list[int]] = [list(at) for _, at in dealer.split(labels, labels, groups)]
        return [[rows[at] for at in part] for part in parts if part]
