"""Each kind of source, as records with their places."""

from collections.abc import Iterator
from pathlib import Path

from ..errors import InputError
from ..reading import Reading, Record
from . import documents, label_studio, stores, tables

_FILES = {
    ".jsonl": documents.json_records,
    ".ndjson": documents.json_records,
    ".json": documents.json_records,
    ".csv": tables.text_table,
    ".tsv": tables.text_table,
    ".txt": tables.text_table,
    ".xlsx": tables.workbook,
    ".xls": tables.workbook,
    ".ods": tables.workbook,
    ".parquet": stores.parquet,
}
_STORES = {"hf": stores.hub, "mlflow": stores.traces}


def records(
    source: Path, reading: Reading, known: set[str], longest: int
) -> Iterator[tuple[str, Record]]:
    """A place is like `line 3`. `known` are column names to look for in a table."""
    kind, _, name = source.as_posix().partition(":")
    if kind in _STORES and name and not source.exists():
        found = _STORES[kind](name, reading)
    elif parse := _FILES.get(source.suffix.lower()):
        found = parse(source, reading, known, longest)
    else:
        raise InputError(f"{source}: rart reads {', '.join(_FILES)} files. Save it as one of them.")
    return label_studio.flattened(found, source, reading)
