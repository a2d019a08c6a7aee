"""Each kind of source, as records with their places."""

from collections.abc import Collection, Iterator
from pathlib import Path

from ..errors import InputError
from ..read_options import ReadOptions, Record
from . import documents, exports, stores, tables, traces, workbooks
from .assessed import labelled

_FILES = {
    ".jsonl": documents.json_records,
    ".ndjson": documents.json_records,
    ".json": documents.json_records,
    ".csv": tables.text_table,
    ".tsv": tables.text_table,
    ".txt": tables.text_table,
    ".xlsx": workbooks.rows,
    ".xls": workbooks.rows,
    ".ods": workbooks.rows,
    ".parquet": stores.parquet,
}


def is_table(source: Path) -> bool:
    """Whether all its cells are text."""
    return _FILES.get(source.suffix.lower()) in (tables.text_table, workbooks.rows)


def records(
    source: Path, reading: ReadOptions, fields: Collection[str], longest: int, *, ours: bool = False
) -> Iterator[tuple[str, Record]]:
    """A place is like `line 3`. A file that is not `ours` may be another tool's export."""
    kind, _, name = source.as_posix().partition(":")
    if kind == "mlflow" and name and not source.exists():
        return labelled(traces.assessed(name), source, reading, fields)
    if kind == "hf" and name and not source.exists():
        found = stores.hub(name)
    elif parse := _FILES.get(source.suffix.lower()):
        found = parse(source, reading, reading.known(fields), longest)
    else:
        raise InputError(f"{source}: rart reads {', '.join(_FILES)} files. Save it as one of them.")
    return found if ours else exports.flattened(found, source, reading, fields)
