"""Excel and OpenDocument workbooks, read as tables of text."""

import importlib
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any
from xml.etree import ElementTree

from ..errors import InputError
from ..files import MAX_FILE_BYTES
from .read_options import ReadOptions, Record
from .tables import HEADER_WITHIN, Header, find_header, under_header

# Calamine holds every cell of the rectangle around a sheet's values, at 32 bytes each.
MAX_CELLS = 5_000_000

# A cell with only a style closes itself, and takes no room.
_REFERENCE = re.compile(
    rb"""[<:]c\s[^<>]*?\br=["']([A-Z]{1,3})([0-9]{1,9})["'][^<>]{0,99}(?<!/)>"""
)
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"


def rows(
    path: Path, reading: ReadOptions, known: set[str], longest: int
) -> Iterator[tuple[str, Record]]:
    calamine: Any = importlib.import_module("python_calamine")
    faults = (calamine.CalamineError, zipfile.BadZipFile, zlib.error, SyntaxError, LookupError)
    try:
        _refuse_vast(path)
        with calamine.CalamineWorkbook.from_path(str(path)) as book:
            yield from _table(book, path, reading, known)
    except faults as error:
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
        cells = map(_texts, book.get_sheet_by_name(name).to_python(skip_empty_area=False))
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


def _refuse_vast(path: Path) -> None:
    """One stray cell can make a sheet span more cells than memory holds."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as packed:
        if sum(part.file_size for part in packed.infolist()) > MAX_FILE_BYTES:
            raise InputError(f"{path} unpacks to over 1 GiB. Split it, or save it as CSV.")
        for name in (n for n in packed.namelist() if "worksheets/" in n or n == "content.xml"):
            with packed.open(name) as part:
                span = _opendocument_span if name == "content.xml" else _excel_span
                if span(part) > MAX_CELLS:
                    raise InputError(
                        f"{path} has a sheet that spans over {MAX_CELLS:,} cells. Delete any stray "
                        "cell far from the table (Ctrl+End goes to the last), or save it as CSV."
                    )


def _excel_span(sheet: IO[bytes]) -> int:
    width, height, tail = 0, 0, b""
    while block := sheet.read(1 << 20):
        found: list[tuple[bytes, bytes]] = _REFERENCE.findall(tail + block)
        for letters in {letters for letters, _ in found}:
            width = max(width, sum((c - 64) * 26**at for at, c in enumerate(letters[::-1])))
        height, tail = max([height, *(int(row) for _, row in found)]), block[-200:]
    return width * height


def _opendocument_span(content: IO[bytes]) -> int:
    most = width = height = row = 0
    for _, element in ElementTree.iterparse(content):
        if element.tag == f"{_TABLE}table-row":
            row, column = row + _repeats(element, "rows"), 0
            for cell in element:
                column += _repeats(cell, "columns")
                if len(cell) or any(name.endswith("}value-type") for name in cell.attrib):
                    width, height = max(width, column), row
            element.clear()
        elif element.tag == f"{_TABLE}table":
            most, width, height, row = max(most, width * height), 0, 0, 0
    return most


def _repeats(element: ElementTree.Element, kind: str) -> int:
    count = element.get(f"{_TABLE}number-{kind}-repeated", "")
    return int(count[:18]) if count.isdecimal() else 1
