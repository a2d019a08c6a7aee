"""CSV, and what all tables share. Every cell stays text, and a title may stand above the header."""

import csv
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from ..errors import InputError
from ..files import read_lines
from .read_options import ReadOptions, Record, plain

HEADER_WITHIN = 30

_DELIMITERS = ",;\t|"


class Header(NamedTuple):
    """A row that may be the header. `names` counts its cells that are column names we know."""

    at: int
    delimiter: str
    names: int
    cells: Sequence[str]

    @property
    def likeness(self) -> tuple[int, bool]:
        return self.names, sum(map(bool, self.cells)) > 1


def text_table(
    path: Path, reading: ReadOptions, known: set[str], longest: int
) -> Iterator[tuple[str, Record]]:
    csv.field_size_limit(max(csv.field_size_limit(), longest))
    lines = read_lines(path, reading.encoding, longest)
    head = list(islice(lines, HEADER_WITHIN))
    start, delimiter, _, _ = find_header(_parsed(head), known)
    if any(line.strip(f"{delimiter} \r\n") for line in head[:start]):
        reading.tell(f"{path}: the header is on line {start + 1}. What is above it is passed over.")
    # A space after each separator of the header is the file's style, and not part of any cell.
    line = "".join(head[start : start + 1])
    spaced = 0 < line.count(delimiter) == line.count(f"{delimiter} ")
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

    return under_header(numbered(), path)


def _parsed(lines: Sequence[str]) -> dict[int, dict[str, Sequence[str]]]:
    """The cells, by each delimiter, of every line that lies inside a quoted cell by none."""
    found: dict[int, dict[str, Sequence[str]]] = {at: {} for at in range(len(lines))}
    for delimiter in _DELIMITERS:
        reader, at = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), 0
        # The strict reading that follows reports a cell that is too long.
        with suppress(csv.Error):
            for cells in reader:
                found[at][delimiter], at = cells, reader.line_num
    return {at: ways for at, ways in found.items() if len(ways) == len(_DELIMITERS)}


def find_header(rows: Mapping[int, Mapping[str, Sequence[str]]], known: set[str]) -> Header:
    """The first row with column names that we know, and the delimiter that shows them.

    A later row takes its place only if it has more of them, and cannot be data under the first.
    """
    best: Header | None = None
    for at, ways in rows.items():
        here = max(
            (
                Header(at, delimiter, len(known & {plain(cell[:100]) for cell in cells}), cells)
                for delimiter, cells in ways.items()
                if not _is_markdown(delimiter, cells)
            ),
            key=lambda header: (*header.likeness, len(header.cells)),
        )
        if not best or (here.likeness > best.likeness and not _is_under(best, here, ways)):
            best = here
    return best or Header(0, ",", 0, ())


def _is_markdown(delimiter: str, cells: Sequence[str]) -> bool:
    return delimiter == "|" and len(cells) > 2 and not cells[0] and not cells[-1]


def _is_under(header: Header, row: Header, ways: Mapping[str, Sequence[str]]) -> bool:
    cells = ways[header.delimiter]
    if row.delimiter != header.delimiter:
        return 1 < len(cells) == len(header.cells) and header.likeness[1]
    return header.names > 1 and _width(cells) <= _width(header.cells)


def _width(cells: Sequence[str]) -> int:
    return max((at for at, cell in enumerate(cells, start=1) if cell.strip()), default=0)


def under_header(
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
        # Tables that were joined end to end repeat their header. One from a chat ends in a fence.
        fence = len(names) > 1 and _width(cells) == 1 and cells[0].strip() == "```"
        if cells != header and not fence:
            padded = chain(cells, [""] * (len(names) - len(cells)))
            yield place, {name: cell for name, cell in zip(names, padded, strict=False) if name}
