"""CSV and workbooks. Every cell stays text, and a title above the header is passed over."""

import csv
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any, cast

from ..errors import InputError
from ..files import MAX_FILE_BYTES, read_lines
from ..reading import Reading, Record, plain

_HEADER_WITHIN = 30


def text_table(
    path: Path, reading: Reading, known: set[str], longest: int
) -> Iterator[tuple[str, Record]]:
    csv.field_size_limit(max(csv.field_size_limit(), longest))
    lines = read_lines(path, reading.encoding, longest)
    head = list(islice(lines, _HEADER_WITHIN)) or [""]

    def likeness(choice: tuple[int, str]) -> tuple[int, bool, int, int]:
        at, delimiter = choice
        cells = [cell.strip().strip('"') for cell in head[at].split(delimiter)]
        return *_likeness(cells, known), -at, len(cells)

    start, delimiter = max(((at, d) for at in range(len(head)) for d in ",;\t|"), key=likeness)
    # A space after each separator of the header is the file's style, and not part of any cell.
    spaced = 0 < head[start].count(delimiter) == head[start].count(f"{delimiter} ")
    body = chain(head[start:], lines)
    reader = csv.reader(body, delimiter=delimiter, skipinitialspace=spaced, strict=True)

    def numbered() -> Iterator[tuple[str, Sequence[str]]]:
        line = start + 1
        try:
            for cells in reader:
                yield f"line {line}", cells
                line = start + reader.line_num + 1
        except csv.Error as error:
            raise InputError(
                f"{path}, line {line}: not valid CSV ({error}). Check the row's quotes and length."
            ) from None

    return _under_header(numbered(), path)


def workbook(
    path: Path, reading: Reading, known: set[str], longest: int
) -> Iterator[tuple[str, Record]]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as packed:
                if sum(part.file_size for part in packed.infolist()) > MAX_FILE_BYTES:
                    raise InputError(f"{path} unpacks to over 1 GiB. Split it, or save it as CSV.")
        with cast(Any, CalamineWorkbook).from_path(str(path)) as book:
            if reading.sheet and reading.sheet not in book.sheet_names:
                raise InputError(f"{path}: give --sheet one of {', '.join(book.sheet_names)}.")
            sheets = {
                name: [
                    [_cell(value) for value in row]
                    for row in book.get_sheet_by_name(name).to_python(skip_empty_area=False)
                ]
                or [[]]
                for name in ([reading.sheet] if reading.sheet else book.sheet_names)
            }
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{path} cannot be read ({error}). Save it again as a workbook with no password."
        ) from None
    best = {
        name: max((_likeness(row, known), -at) for at, row in enumerate(rows[:_HEADER_WITHIN]))
        for name, rows in sheets.items()
    }
    tables = [name for name, ((names, _), _) in best.items() if names > 1]
    if tables[1:]:
        raise InputError(f"{path} has rows in {', '.join(tables)}. Choose one with --sheet.")
    name = max(best, key=lambda name: best[name][0])
    numbered = ((f"{name}, row {at}", row) for at, row in enumerate(sheets[name], start=1))
    return _under_header(islice(numbered, -best[name][1], None), path)


def _likeness(cells: Sequence[str], known: set[str]) -> tuple[int, bool]:
    """How much a row looks like the header."""
    return len(known & {plain(cell[:100]) for cell in cells}), sum(map(bool, cells)) > 1


def _cell(value: object) -> str:
    """A workbook holds the id 7 as 7.0."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _under_header(
    rows: Iterable[tuple[str, Sequence[str]]], path: Path
) -> Iterator[tuple[str, Record]]:
    filled = ((place, cells) for place, cells in rows if any(map(str.strip, cells)))
    place, header = next(filled, ("", ()))
    names = [cell.strip() for cell in header]
    if len(set(filter(None, names))) < len(list(filter(None, names))):
        ((twice, _),) = Counter(filter(None, names)).most_common(1)
        raise InputError(f"{path}, {place}: two columns are named `{twice}`. Rename one.")
    for place, cells in filled:
        if any(map(str.strip, cells[len(names) :])):
            raise InputError(
                f"{path}, {place}: {len(cells)} cells under {len(names)} column names. "
                "Name each column, and quote text that holds the separator."
            )
        # Tables that were joined end to end repeat their header.
        if cells != header:
            padded = chain(cells, [""] * (len(names) - len(cells)))
            yield place, {name: cell for name, cell in zip(names, padded, strict=False) if name}
