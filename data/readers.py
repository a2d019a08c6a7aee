"""The one way from a user's file to validated rows."""

import csv
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import tee
from pathlib import Path
from typing import Any, Generic, TypeVar, cast

from pydantic import BaseModel, ValidationError
from pydantic_core import from_json

from .errors import InputError, explain
from .files import read_lines, refuse_huge

MAX_ROW_CHARACTERS = 1_000_000

Record = dict[str, Any]
RowT = TypeVar("RowT", bound=BaseModel)


@dataclass(frozen=True, slots=True)
class Located(Generic[RowT]):
    """A row, and where it was read, as in `a.csv, line 3`."""

    row: RowT
    place: str


def read_rows(
    path: Path,
    model: type[RowT],
    *,
    encoding: str | None = None,
    prepare: Callable[[Record, str], Record] | None = None,
) -> list[Located[RowT]]:
    """Read a JSON Lines or CSV file. `prepare` gets each record and its place before validation."""
    refuse_huge(path)
    return list(iter_rows(path, model, encoding=encoding, prepare=prepare))


def iter_rows(
    path: Path,
    model: type[RowT],
    *,
    encoding: str | None = None,
    prepare: Callable[[Record, str], Record] | None = None,
    longest: int = MAX_ROW_CHARACTERS,
) -> Iterator[Located[RowT]]:
    """The same rows, one at a time, from a file of any size."""
    parse = _PARSERS.get(path.suffix.lower())
    if parse is None:
        raise InputError(f"{path}: rart reads {', '.join(_PARSERS)} files. Save it as one of them.")
    advice = "Save it as UTF-8, or give its --encoding, such as cp1252 or cp949."
    for line, record in parse(read_lines(path, encoding, advice, longest), path):
        place = f"{path}, line {line}"
        try:
            row = model.model_validate(prepare(record, place) if prepare else record)
        except ValidationError as error:
            found = f" The row has: {', '.join(record)}." if "missing" in explain(error) else ""
            raise InputError(
                f"{place}: {explain(error)}.{found} Correct the row and run the command again."
            ) from None
        yield Located(row, place)


def _json_lines(lines: Iterator[str], path: Path) -> Iterator[tuple[int, Record]]:
    for number, line in enumerate(lines, start=1):
        if not line.strip():
            continue
        place = f"{path}, line {number}"
        try:
            record = from_json(line, allow_inf_nan=False)
        except ValueError as error:
            cause = str(error).replace("line 1 ", "")
            raise InputError(
                f"{place}: not valid JSON ({cause}). Write one JSON object on each line."
            ) from None
        if not isinstance(record, dict):
            raise InputError(f"{place}: not a JSON object. Write one object on each line.")
        yield number, cast(Record, record)


def _csv(lines: Iterator[str], path: Path) -> Iterator[tuple[int, Record]]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_CHARACTERS))
    lines, ahead = tee(lines)
    first_line = next(filter(str.strip, ahead), "")
    del ahead  # Or else it would hold on to every line.
    delimiter = max(",;\t", key=first_line.count)
    # A space after each separator of the header is the file's style, and not part of any cell.
    spaced = first_line.count(delimiter) == first_line.count(f"{delimiter} ")
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=spaced, strict=True)
    header: list[str] | None = None
    end = 0
    try:
        for cells in reader:
            line, end = end + 1, reader.line_num
            if not any(cell.strip() for cell in cells):
                continue
            if header is None:
                header = _header(cells, f"{path}, line {line}")
            elif any(cell.strip() for cell in cells[len(header) :]):
                raise InputError(
                    f"{path}, line {line}: {len(cells)} cells under {len(header)} column names. "
                    f"Put the names on the first line, and quote text that holds `{delimiter}`."
                )
            else:
                cells += [""] * (len(header) - len(cells))
                yield line, {name: cell for name, cell in zip(header, cells, strict=False) if name}
    except csv.Error as error:
        raise InputError(
            f"{path}, line {end + 1}: not valid CSV ({error}). Check the row's quotes and length."
        ) from None


def _header(cells: list[str], place: str) -> list[str]:
    names = [cell.strip() for cell in cells]
    if twice := next((name for name in names if name and names.count(name) > 1), None):
        raise InputError(f"{place}: two columns are named `{twice}`. Rename one.")
    return names


_PARSERS = {".jsonl": _json_lines, ".ndjson": _json_lines, ".csv": _csv, ".tsv": _csv}
