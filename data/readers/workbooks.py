"""Excel and OpenDocument workbooks, read as tables of text."""

import importlib
import zipfile
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..files import MAX_FILE_BYTES
from .read_options import ReadOptions, Record
from .tables import HEADER_WITHIN, Header, find_header, under_header

# In the rectangle around a sheet's values, which one stray cell can make vast.
MAX_CELLS = 5_000_000
_VAST = (
    "{} has a sheet that spans over {:,} cells. Delete any stray cell far from the table "
    "(Ctrl+End goes to the last), or save it as CSV."
)


def rows(
    path: Path, reading: ReadOptions, known: set[str], longest: int
) -> Iterator[tuple[str, Record]]:
    calamine: Any = importlib.import_module("python_calamine")
    try:
        _refuse_bomb(path)
        with calamine.CalamineWorkbook.from_path(str(path)) as book:
            yield from _table(book, path, reading, known)
    except (calamine.CalamineError, zipfile.BadZipFile, NotImplementedError) as error:
        if "Cell limit exceeded" in str(error):
            raise InputError(_VAST.format(path, MAX_CELLS)) from None
        raise InputError(
            f"{path} cannot be read ({error}). Save it again as a workbook with no password."
        ) from None


def _table(
    book: Any, path: Path, reading: ReadOptions, known: set[str]
) -> Iterator[tuple[str, Record]]:
    sheets: list[str] = book.sheet_names
    asked = reading.sheet
    if not sheets or (asked and asked not in sheets):
        raise InputError(f"{path}: give --sheet one of {', '.join(sheets)}.")
    chosen: tuple[str, Header, Iterator[list[str]]] | None = None
    for name in [asked] if asked else sheets:
        cells = _cells(book, name, path)
        head = list(islice(cells, HEADER_WITHIN))
        header = find_header({at: {"": row} for at, row in enumerate(head)}, known)
        if chosen and min(header.names, chosen[1].names) > 1:
            raise InputError(f"{path} has rows in {chosen[0]}, {name}. Choose one with --sheet.")
        if not chosen or header.likeness > chosen[1].likeness:
            chosen = name, header, chain(head, cells)
    assert chosen
    name, header, cells = chosen
    if any(list(islice(cells, header.at))):
        reading.tell(
            f"{path}: the header is in row {header.at + 1}. What is above it is passed over."
        )
    numbered = ((f"{name}, row {at}", row) for at, row in enumerate(cells, start=header.at + 1))
    return under_header(numbered, path)


def _texts(row: Sequence[object]) -> list[str]:
    """A workbook holds the id 7 as 7.0."""
    cells = [
        "" if v is None else str(int(v) if isinstance(v, float) and v.is_integer() else v)
        for v in row
    ]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _refuse_bomb(path: Path) -> None:
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as packed:
            if sum(part.file_size for part in packed.infolist()) > MAX_FILE_BYTES:
                raise InputError(f"{path} unpacks to over 1 GiB. Split it, or save it as CSV.")


def _cells(book: Any, name: str, path: Path) -> Iterator[list[str]]:
    sheet = book.get_sheet_by_name(name)
    row, column = sheet.end or (0, 0)
    if (row + 1) * (column + 1) > MAX_CELLS:
        raise InputError(_VAST.format(path, MAX_CELLS))
    return map(_texts, sheet.to_python(skip_empty_area=False))
