"""The file of ratings that grows beside a batch."""

import os
from collections.abc import Generator, Iterable
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict, model_validator

from ...data.destinations import RATINGS, check_destination
from ...data.errors import InputError
from ...data.files import append_to, digest, held, to_json
from ...data.progress import note
from ...data.readers.rating_history import CORRECTED, WITHDRAWN, History
from ...data.readers.read_options import Record
from ...data.readers.row_files import iter_rows
from ...data.results import MAX_RESULT_CHARACTERS
from ...data.rows import AnyContext, Name, OptionalName, Text

REASONS = ("human_reason", "judge_reason")


class _Line(BaseModel):
    model_config = ConfigDict(extra="allow")

    id: OptionalName = None
    criterion: OptionalName = None
    context: AnyContext = ""
    output: Text
    rater: Name | None = None
    settled_by: Name | None = None
    rated_at: str

    @model_validator(mode="after")
    def _signed(self) -> Self:
        if not (self.rater or self.settled_by):
            raise ValueError("`rater` is missing")
        return self


class Ratings:
    """An answer is appended, and flushed to the disk, before `add` returns. The last one holds.

    The file is followed by its name, so it may be edited or replaced meanwhile.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._history = History[Record]()
        self._newest: dict[tuple[object, object], Record] = {}
        self._latest = ""
        self._seen: tuple[int, ...] | None = None

    @property
    def given(self) -> dict[tuple[str, str], Record]:
        """By rater and item's key."""
        return self._history.given

    @property
    def settled(self) -> dict[str, Record]:
        """By item's key."""
        return self._history.settled

    @classmethod
    @contextmanager
    def open(cls, path: Path) -> Generator["Ratings"]:
        check_destination(path, RATINGS)
        with held(path):
            path.open("ab").close()
            ratings = cls(path)
            try:
                ratings.refresh()
            except InputError as error:
                raise InputError(f"{error} If these are no ratings, name another --out.") from None
            try:
                yield ratings
            finally:
                with suppress(InputError, OSError):
                    ratings.refresh()

    def refresh(self) -> None:
        """Read the file again if something else changed it. Answers that it lost are set aside."""
        now = _state(self.path.stat()) if self.path.exists() else None
        if now == self._seen:
            return
        found = iter_rows(self.path, _Line, longest=MAX_RESULT_CHARACTERS) if now else ()
        rows = [each.row.model_dump(exclude_unset=True) for each in found]
        times = {row["rated_at"] for row in rows}
        known = [*self.given.values(), *self.settled.values()]
        if lost := [row for row in known if row["rated_at"] not in times]:
            aside = self.path.with_suffix(".removed.jsonl")
            append_to(aside, b"".join(map(_line, lost)))
            note(
                f"{self.path} was changed, and {len(lost)} answer(s) are no longer in it. They are "
                f"kept in {aside}. To restore them, add its lines to the end of the ratings."
            )
        self._history, self._newest, self._seen = History[Record](), {}, now
        # As in `labels add`, the later `rated_at` holds, wherever its line stands.
        for row in sorted(rows, key=lambda row: row["rated_at"]):
            self._keep(row)

    def add(self, rater: str, item: Record, answer: Record) -> None:
        self._append(item | answer | {"rater": rater})

    def settle(self, by: str, item: Record, answer: Record) -> None:
        """Give the row its label and rationale. The line has no `rater`, so it is no vote."""
        self._append(item | answer | {"settled_by": by})

    def withdraw(self, line: Record) -> None:
        """Take back an answer or a settlement."""
        self._append(line | {WITHDRAWN: True})

    def mark_corrected(self, items: Iterable[Record]) -> None:
        """Record which items' texts have changed since they were rated, for the import to see."""
        self.refresh()
        for item in items:
            last = self._newest.get((item["id"], item["criterion"]))
            if last and key_of(last) != key_of(item):
                self._append(last | texts_of(item, False) | {WITHDRAWN: True, CORRECTED: True})

    def of(self, key: str) -> list[Record]:
        """Each rater's answer to one item."""
        return [self.given[name, key] for name in self.raters if (name, key) in self.given]

    @property
    def raters(self) -> list[str]:
        return sorted({name for name, _ in self.given})

    def disputed(self) -> set[str]:
        """The keys of the items that raters gave different labels."""
        first: dict[str, object] = {}
        labels = ((key, row.get("label")) for (_, key), row in self.given.items())
        return {key for key, label in labels if first.setdefault(key, label) != label}

    def _append(self, row: Record) -> None:
        self.refresh()
        now = datetime.now(UTC)
        # Earlier answers may come from a clock that ran ahead.
        with suppress(ValueError, TypeError):
            now = max(now, datetime.fromisoformat(self._latest) + timedelta(microseconds=1))
        row = row | {"rated_at": now.isoformat(timespec="microseconds")}
        state = _state(append_to(self.path, line := _line(row)))
        # If the file grew by more than this line, or is another by now, it must be read again.
        alone = self._seen and self._seen[:2] == (state[0], state[1] - len(line))
        self._seen = state if alone else ()
        self._keep(row)

    def _keep(self, row: Record) -> None:
        self._history.take(key_of(row), row, row)
        self._latest = row["rated_at"]
        if row.get(CORRECTED) or not row.get(WITHDRAWN):
            self._newest[row.get("id"), row.get("criterion")] = row


def key_of(item: Record) -> str:
    """An answer counts only for the very text that its rater saw."""
    return digest([item.get("id"), item.get("criterion"), texts_of(item)])[:16]


def texts_of(item: Record, pairs: bool = True) -> Record:
    reasons = {name: item.get(name) for name in REASONS * pairs}
    return {"context": item.get("context", ""), "output": item.get("output")} | reasons


def _line(row: Record) -> bytes:
    return f"{to_json(row)}\n".encode()


def _state(stat: os.stat_result) -> tuple[int, ...]:
    return stat.st_ino, stat.st_size, stat.st_mtime_ns
