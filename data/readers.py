"""The one way from a user's file to validated rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Generic, TypeVar

from pydantic import BaseModel, ValidationError

from .errors import InputError, explain
from .files import refuse_huge
from .formats import records
from .progress import note
from .reading import Columns, Reading, Record, plain, renamed

MAX_ROW_CHARACTERS = 1_000_000

RowT = TypeVar("RowT", bound=BaseModel, covariant=True)
Prepare = Callable[[Record, str], Record | None]


@dataclass(frozen=True, slots=True)
class Located(Generic[RowT]):
    """A row, and where it was read, as in `a.csv, line 3`."""

    row: RowT
    place: str


def read_rows(
    path: Path, model: type[RowT], reading: Reading | None = None, prepare: Prepare | None = None
) -> list[Located[RowT]]:
    """All that `iter_rows` gives, from a file that fits in memory."""
    if path.exists():
        refuse_huge(path)
    return list(iter_rows(path, model, reading, prepare))


def iter_rows(
    path: Path,
    model: type[RowT],
    reading: Reading | None = None,
    prepare: Prepare | None = None,
    longest: int = MAX_ROW_CHARACTERS,
) -> Iterator[Located[RowT]]:
    """With no `reading` the file is one of ours, in UTF-8 and with our own names.

    `prepare` gets each record and its place before validation, and gives None to leave it out.
    """
    fields, ours = list(model.model_fields), reading is None
    reading = reading or Reading("utf-8")
    matched: dict[str, object] = {}
    names: dict[str, None] = {}

    @lru_cache(1000)
    def columns(keys: tuple[str, ...]) -> Columns:
        found = reading.match(keys, fields, place)
        for name, column in found.items():
            if name not in (*matched, *reading.columns, plain(str(column))):
                note(f"{path}: reading `{column}` as the {name}.")
        matched.update(found)
        names.update(dict.fromkeys(keys))
        return found

    for at, given in records(path, reading, reading.known(fields), longest):
        place = f"{path}, {at}"
        record = given if ours else renamed(given, columns(tuple(given)))
        if not ours and "label" in fields and "label" in record:
            record["label"] = reading.label(record["label"], place)
        try:
            if (prepared := prepare(record, place) if prepare else record) is not None:
                yield Located(model.model_validate(prepared), place)
        except ValidationError as error:
            advice = "Correct the row and run the command again."
            if (fault := error.errors()[0])["type"] == "missing" and not ours:
                name = fault["loc"][0]
                reading.refuse_unused(reading.columns.keys() - {name}, list(given), place)
                advice = f"The row has: {', '.join(given)}. Add it, or give --map {name}=COLUMN."
            raise InputError(f"{place}: {explain(error)}. {advice}") from None
    if names:
        reading.refuse_unused(matched, names, str(path))
