"""JSON Lines and JSON. Either is often saved under the other's name."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast

from pydantic_core import from_json

from ..errors import InputError
from ..files import MAX_TEXT_BYTES, ROWS_REMEDY, LongLine, read_lines, read_text
from ..nested import as_list, as_object
from .read_options import ReadOptions, Record


def json_records(
    path: Path, reading: ReadOptions, known: set[str], longest: int
) -> Iterator[tuple[str, Record]]:
    encoding, fits = reading.encoding, path.stat().st_size <= MAX_TEXT_BYTES
    # A whole document may stand on one line, which is then longer than a row may be.
    lines = read_lines(path, encoding, MAX_TEXT_BYTES if fits else longest)
    try:
        first = next(filter(str.strip, lines), "")
    except LongLine:
        raise _too_large(path) from None
    is_list = first.lstrip().startswith("[")
    if not is_list and (path.suffix.lower() != ".json" or _is_row(first, known)):
        for number, line in enumerate(read_lines(path, encoding, longest), start=1):
            if line.strip():
                place = f"{path}, line {number}"
                yield f"line {number}", _object(_parsed(line, place, "line 1 "), place)
        return
    if not fits:
        raise _too_large(path)
    document = _parsed(read_text(path, encoding, ROWS_REMEDY), str(path))
    if not is_list:
        whole = _object(document, str(path))
        lists: list[Any] = [value for value in whole.values() if isinstance(value, list)]
        document = lists[0] if len(lists) == 1 and not _has_text(whole, known) else [whole]
        document = _promptfoo_results(whole) or document
    for number, row in enumerate(document, start=1):
        yield f"row {number}", _object(row, f"{path}, row {number}")


def _too_large(path: Path) -> InputError:
    return InputError(
        f"{path} is one JSON document of over 128 MiB. Write one row on each line, or split it."
    )


def _is_row(line: str, known: set[str]) -> bool:
    try:
        record = _object(from_json(line), "")
    except ValueError:
        return False
    return _has_text(record, known) and not _promptfoo_results(record)


def _promptfoo_results(document: Record) -> list[Any]:
    inner = document.get("results")
    return as_list(as_object(inner).get("results")) if isinstance(inner, dict) else []


def _has_text(record: Record, known: set[str]) -> bool:
    """Tells a row from an object that only holds the list of rows, such as {"data": […]}."""
    holds_list = any(isinstance(value, list) for value in record.values())
    return (
        not holds_list
        or bool((known - {"id", "criterion"}) & record.keys())
        or bool(record.keys() & {"annotations", "fields", "gradingResult"})
    )


def _parsed(text: str, place: str, redundant: str = "") -> Any:
    try:
        return from_json(text, allow_inf_nan=False)
    except ValueError as error:
        raise InputError(
            f"{place}: not valid JSON ({str(error).replace(redundant, '')}). "
            "Write one object on each line, or one list of objects."
        ) from None


def _object(value: object, place: str) -> Record:
    if not isinstance(value, dict):
        raise InputError(f"{place}: not a JSON object. Write each row as an object.")
    return cast(Record, value)
