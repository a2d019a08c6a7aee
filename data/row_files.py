"""The one way from a user's file to validated rows."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Generic, TypeVar

from pydantic import BaseModel, ValidationError

from .errors import InputError, explain, suggest
from .files import refuse_huge
from .formats import records
from .nested import as_list, as_object
from .progress import note
from .read_options import Columns, ReadOptions, Record, Wanted, plain, renamed

MAX_ROW_CHARACTERS = 1_000_000

RowT = TypeVar("RowT", bound=BaseModel, covariant=True)
Prepare = Callable[[Record, str], Record | None]


@dataclass(frozen=True, slots=True)
class Located(Generic[RowT]):
    """A row, and where it was read, as in `a.csv, line 3`."""

    row: RowT
    place: str


def read_rows(
    path: Path,
    model: type[RowT],
    reading: ReadOptions | None = None,
    prepare: Prepare | None = None,
) -> list[Located[RowT]]:
    """All that `iter_rows` gives, from a file that fits in memory."""
    if path.exists():
        refuse_huge(path)
    return list(iter_rows(path, model, reading, prepare))


def iter_rows(
    path: Path,
    model: type[RowT],
    reading: ReadOptions | None = None,
    prepare: Prepare | None = None,
    longest: int = MAX_ROW_CHARACTERS,
) -> Iterator[Located[RowT]]:
    """With no `reading` the file is one of ours, in UTF-8 and with our own names.

    `prepare` gets each record and its place before validation, and gives None to leave it out.
    """
    fields, ours = [n for n, f in model.model_fields.items() if not f.exclude], reading is None
    reading = reading or ReadOptions("utf-8")
    labelled = "label" in fields and not ours
    told: set[str] = set()
    names: dict[str, None] = {}
    unmet: list[Wanted] | None = None

    @lru_cache(1000)
    def columns(keys: tuple[str, ...]) -> Columns:
        found = reading.match(keys, fields, place)
        for name, column in found.items():
            if name not in (*told, *reading.columns, plain(str(column))):
                shown = column if isinstance(column, str) else "` and `".join(column)
                note(f"{path}: reading `{shown}` as the {name}.")
        told.update(found)
        reading.taken.update(found)
        names.update(dict.fromkeys(keys))
        return found

    for at, given in records(path, reading, fields, longest, ours=ours):
        place = f"{path}, {at}"
        record = given if ours else renamed(given, columns(tuple(given)))
        if unmet != []:
            unmet = reading.unmet(given, unmet)
        if labelled and (cause := reading.cause_to_skip(record)):
            reading.skipped[cause] += 1
            continue
        if labelled and "label" in record:
            record["label"] = reading.label(record["label"], place)
        try:
            if (prepared := prepare(record, place) if prepare else record) is not None:
                yield Located(model.model_validate(prepared), place)
        except ValidationError as error:
            advice, fault = "Correct the row and run the command again.", error.errors()[0]
            name = str(fault["loc"][0]) if fault["loc"] else ""
            if fault["type"] == "missing" and not ours:
                _refuse([each for each in unmet or () if each[0] == name], list(given), place)
                advice = f"The row has: {', '.join(given)}. Add it, or give --map {name}=COLUMN."
            elif fault["type"] == "string_type" and not ours and (key := _key(fault["input"])):
                column = columns(tuple(given)).get(name, name)
                advice = f"Name the part that is the text, as in --map {name}={column}.{key}."
            raise InputError(f"{place}: {explain(error)}. {advice}") from None
    _refuse(unmet or (), names, str(path))


def _refuse(unmet: Sequence[Wanted], names: Collection[str], place: str) -> None:
    for name, column in unmet:
        raise InputError(
            f"{place}: no column `{column}` for the {name}.{suggest(column, names)} "
            f"Correct that option; the file has: {', '.join(names)}."
        )


def _key(value: object) -> str | None:
    """The first step of a path into a list or an object."""
    return "0" if as_list(value) else next(iter(as_object(value)), None)
