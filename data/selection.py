"""Which of a criterion's rows are measured: those of a split, a period or a source."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date

from .errors import InputError
from .rows import ADDED_ON, Row, normal_name


@dataclass(frozen=True)
class Selection:
    split: str = "test"
    since: date | None = None
    source: str | None = None

    @property
    def words(self) -> str:
        """To follow "rows". It is empty for a whole split."""
        source = "" if self.source is None else f"from `{self.source}`"
        return f"{source} {f'added since {self.since}' if self.since else ''}".strip()

    def among(self, rows: Sequence[Row]) -> list[Row]:
        """Those of the split's rows that are chosen. Raises if none is."""
        none = f"`{rows[0].criterion}` has no rows {self.words} in the {self.split} split."
        if self.source is not None:
            sources = sorted({row.source for row in rows if row.source})
            if not (rows := [row for row in rows if row.source == normal_name(self.source)]):
                known = f"Choose from {', '.join(sources[:20])}." if sources else "None has one."
                raise InputError(f"{none} {known} `rart labels add --source` gives a source.")
        if self.since:
            days = [_day(row) for row in rows]
            rows = [row for row, day in zip(rows, days, strict=True) if day and day >= self.since]
            if not rows:
                last = max(filter(None, days), default=None)
                known = f"The latest is of {last}." if last else "None has a date."
                raise InputError(f"{none} {known} Add new ones with `rart labels add`.")
        return list(rows)


def _day(row: Row) -> date | None:
    """Rows that earlier releases added have only the times of their ratings, if those."""
    rated = [getattr(each, "rated_at", None) for each in (row, *(row.ratings or ()))]
    for given in (getattr(row, ADDED_ON, None), max(map(str, filter(None, rated)), default="")):
        with suppress(ValueError):
            return date.fromisoformat(str(given)[:10])
    return None
