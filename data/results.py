"""Files of gate results."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import from_json

from .errors import InputError, explain
from .items import Result
from .progress import note
from .readers.row_files import Located, RowT, iter_rows

# A result holds its item's context and every attempt.
MAX_RESULT_CHARACTERS = 100_000_000
_OPENING, _OUTCOME = b'{"id": ', b', "outcome": "'


def read_results(path: Path) -> Iterator[Result]:
    return (found.row for found in iter_results(path, Result))


def iter_results(path: Path, model: type[RowT]) -> Iterator[Located[RowT]]:
    """In a file as rart wrote it, a line that a crash or a full disk cut short is left out."""
    if not _as_written(path):
        yield from iter_rows(path, model, longest=MAX_RESULT_CHARACTERS)
        return
    cut: list[int] = []
    with path.open("rb") as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_RESULT_CHARACTERS), b""), 1):
            place = f"{path}, line {number}"
            if not (line := line.strip()):
                continue
            if (record := _parsed(line)) is None:
                if not line.startswith(b"{"):
                    raise InputError(f"{place}: not valid JSON. Correct or remove that line.")
                cut.append(number)
                if (record := _after_the_cut(line)) is None:
                    continue
            try:
                yield Located(model.model_validate(record), place)
            except ValidationError as error:
                raise InputError(f"{place}: {explain(error)}. Correct or remove it.") from None
    if cut:
        note(
            f"Warning: {path} has {len(cut):,} result(s) that were cut short, the first at line "
            f"{cut[0]}. They are left out."
        )


def holds_results(path: Path) -> bool:
    """By the first row. An empty file does."""
    try:
        first = next(read_results(path), None)
    except InputError:
        return False
    return first is None or "attempts" in first.model_fields_set


def _as_written(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        head = file.read(4096).lstrip()
    return head.startswith(_OPENING) and _OUTCOME in head


def _parsed(text: bytes) -> Any:
    try:
        return from_json(text, allow_inf_nan=False)
    except ValueError:
        return None


def _after_the_cut(line: bytes) -> Any:
    """Earlier releases wrote the next result on the same line."""
    at = 0
    while (at := line.find(_OPENING, at + 1)) > 0:
        if (record := _parsed(line[at:])) and "gate_digest" in record:
            return record
    return None
