"""What one tune works on."""

from dataclasses import dataclass

from ..data.folds import Fold
from ..data.rows import Row
from ..data.settings import TuneSettings
from .edits import Draft
from .record import Method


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
