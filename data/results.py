"""Files of gate results."""

from collections.abc import Iterator
from pathlib import Path

from .errors import InputError
from .items import Result
from .readers import iter_rows

# A result holds its item's context and every attempt.
MAX_RESULT_CHARACTERS = 100_000_000


def read_results(path: Path) -> Iterator[Result]:
    return (found.row for found in iter_rows(path, Result, longest=MAX_RESULT_CHARACTERS))


def check_destination(path: Path) -> None:
    """Refuse to write results to a file of another kind."""
    if path.suffix.lower() not in (".jsonl", ".ndjson"):
        raise InputError(f"{path}: results are JSON Lines. Give --out a name that ends in .jsonl.")
    if path.exists() and not holds_results(path):
        raise InputError(
            f"{path} exists, and holds no results that this rart can read. Name another --out."
        )


def holds_results(path: Path) -> bool:
    """By the first row. An empty file does."""
    try:
        first = next(read_results(path), None)
    except InputError:
        return False
    return first is None or "attempts" in first.model_fields_set
