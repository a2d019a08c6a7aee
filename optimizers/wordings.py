"""Telling which wording of an edit the judge follows best, by asking each alone on a few rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..data.rows import Row
from ..data.sampling import balanced
from ..data.scales import FAIL, PASS
from ..metrics.separation import separation
from .edits import Change, Draft
from .evaluator import Evaluator
from .evidence import has_probabilities, scores
from .proposals import Proposals

FITTING_ROWS = 96
_OWN_ROWS, _PASS_ROWS = 6, 12


@dataclass
class Wordings:
    """A clause's own rows are the FAILs that led to it."""

    evaluator: Evaluator
    train: Sequence[Row]

    @cached_property
    def fitting(self) -> Sequence[Row]:
        """The training rows on which a clause that is taken further is asked."""
        return balanced(self.train, FITTING_ROWS)

    def best_first(self, proposals: Proposals, title: str) -> Proposals:
        """Each edit's wordings, by how well they tell a few of its own rows from PASSes."""
        tried = [c for each in proposals if len(each) > 1 for c in each if c.new and self._own(c)]
        self.evaluator.ask_clauses([(alone(c), self.probe(c)) for c in tried], title)

        def merit(change: Change) -> tuple[float, float]:
            return self._telling(change, self.probe(change)) if change in tried else (1, 0)

        return [sorted(each, key=merit, reverse=True) for each in proposals]

    def probe(self, change: Change) -> list[Row]:
        """A few of its own rows and a few PASSes, from the fitting rows as far as can be."""
        paid = {row.id for row in self.fitting}
        own = sorted(self._own(change), key=lambda row: row.id not in paid)[:_OWN_ROWS]
        return [*own, *[row for row in self.fitting if row.label == PASS][:_PASS_ROWS]]

    def firing(self, change: Change, rows: Sequence[Row]) -> float:
        """The separation between its own rows and the others. With none of its own, it is 1."""
        return self._telling(change, rows)[0]

    def _own(self, change: Change) -> list[Row]:
        ids = set(change.rows)
        return [row for row in self.train if row.id in ids and row.label == FAIL]

    def _telling(self, change: Change, rows: Sequence[Row]) -> tuple[float, float]:
        """The separation and, since that often ties on so few rows, the gap between the medians."""
        ids = {row.id for row in self._own(change)}
        own = np.array([row.id in ids for row in rows], dtype=bool)
        if not change.new or own.all() or not own.any():
            return 1, 0
        judged = self.evaluator.labels(alone(change), rows)
        found = scores(judged, by_probability=has_probabilities(judged))
        finite = np.clip(found, -100, 100)
        return separation(own, found), float(np.median(finite[own]) - np.median(finite[~own]))


def alone(change: Change) -> Draft:
    return Draft(change.new, form="clauses")
