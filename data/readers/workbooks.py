"""Excel and OpenDocument workbooks, read as tables of text."""

import importlib
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any
from xml.parsers import expat

from ..errors import InputError
from ..files import MAX_FILE_BYTES
from .read_options import ReadOptions, Record
from .tables import HEADER_WITHIN, Header, find_header, under_header

# In the rectangle around a sheet's values, which one stray cell can make vast.
MAX_CELLS = 5_000_000
_SHEET = re.compile(r"content\.xml|xl/worksheets/[^/]+\.xml")
# A member that is encrypted, or packed in an unknown way, is a RuntimeError.
_DAMAGED = (zipfile.BadZipFile, zlib.error, expat.ExpatError, EOFError, RuntimeError, ValueError)


def rows(
    path: Path, reading: ReadOptions, known: set[str], longest: int
) -> Iterator[tuple[str, Record]]:
    calamine: Any = importlib.import_module("python_calamine")
    try:
        _refuse_bomb(path)
        with calamine.CalamineWorkbook.from_path(str(path)) as book:
            yield from _table(book, path, reading, known)
    except InputError:
        raise
    except (calamine.CalamineError, *_DAMAGED) as error:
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
            for name in filter(_SHEET.fullmatch, packed.namelist()):
                _scan(packed.open(name), path)


def _scan(xml: IO[bytes], path: Path) -> None:
    """Calamine fills a sheet's whole rectangle before it says how large that is."""
    row = column = widest = 0

    def start(tag: str, given: dict[str, str]) -> None:
        nonlocal row, column, widest
        tag = tag.rpartition(":")[2]
        if tag == "table":
            row = widest = 0
        elif tag in ("row", "table-row"):
            row = int(given.get("r", row + int(given.get("table:number-rows-repeated", 1))))
            column = 0
        elif letters := tag == "c" and given.get("r", "").rstrip("0123456789"):
            column = sum((ord(c) - 64) * 26**at for at, c in enumerate(letters[2::-1]))
        elif tag in ("c", "table-cell", "covered-table-cell"):
            column += int(given.get("table:number-columns-repeated", 1))
        if tag in ("v", "is") or "office:value-type" in given:
            _refuse_vast(row * (widest := max(widest, column)), path)

    parser = expat.ParserCreate()
    parser.StartElementHandler = start
    parser.ParseFile(xml)


def _refuse_vast(cells: int, path: Path) -> None:
    if cells > MAX_CELLS:
        raise InputError(
            f"{path} has a sheet that spans over {MAX_CELLS:,} cells. Delete any stray cell far "
            "from the table (Ctrl+End goes to the last), or save it as CSV."
        )


def _cells(book: Any, name: str, path: Path) -> Iterator[list[str]]:
    sheet = book.get_sheet_by_name(name)
    row, column = sheet.end or (0, 0)
    _refuse_vast((row + 1) * (column + 1), path)
    return map(_texts, sheet.to_python(skip_empty_area=False))
