"""What one tune works on."""

from dataclasses import dataclass

from ..data.folds import Fold
from ..data.rows import Row
from ..data.settings import TuneSettings
from ..programs.clauses import standalone
from .edits import Draft
from .faults import MAX_TYPES
from .teleprompter import Method


@dataclass(frozen=True)
class Plan:
    criterion: str
    method: Method
    seed: int
    settings: TuneSettings
    guideline: str
    start: Draft
    train: list[Row]
    validation: list[Row]
    test: list[Row]
    # The ids of a drifting week's rows, which a retune reports apart from the older ones.
    new_week: frozenset[str] = frozenset()
    # With few labels `train` and `validation` may be the same rows, and `test` may be empty.
    cross_validated: bool = False
    folds: tuple[Fold, ...] = ()
    # How many rows no fold scores, since `labels pick` chose them or `labels draft` read them.
    picked: int = 0
    drafted: int = 0

    @property
    def test_calls(self) -> int:
        """About the most that measuring before and after can take."""
        each = 2 + (self.clauses if self.settings.form != "whole" else 0)
        return each * len(self.test) + 2 * sum(row.explained for row in self.test)

    @property
    def clauses(self) -> int:
        """How many clauses the tuned rubric may come to have."""
        return len(standalone(self.start.rubric)) + min(MAX_TYPES, 3 * self.settings.max_rounds)
