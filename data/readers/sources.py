"""Each kind of source, as records with their places."""

from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path

from ..errors import InputError
from . import documents, exports, stores, tables, traces, workbooks
from .assessed import labelled
from .read_options import ReadOptions, Record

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
_GLANCE = 100


def is_table(source: Path) -> bool:
    """Whether all its cells are text."""
    return _FILES.get(source.suffix.lower()) in (tables.text_table, workbooks.rows)


def column_names(
    source: Path, reading: ReadOptions, fields: Collection[str], longest: int
) -> list[str]:
    """Those of the first rows. Another tool's export has named assessments, and no columns."""
    if source.as_posix().startswith("mlflow:") and not source.exists():
        return []
    rows = islice(_raw(source, reading, fields, longest), _GLANCE)
    names = list(dict.fromkeys(name for _, row in rows for name in row))
    return [] if exports.is_assessed(names) else names


def records(
    source: Path, reading: ReadOptions, fields: Collection[str], longest: int, *, ours: bool = False
) -> Iterator[tuple[str, Record]]:
    """A place is like `line 3`. A file that is not `ours` may be another tool's export."""
    kind, _, name = source.as_posix().partition(":")
    if kind == "mlflow" and name and not source.exists():
        return labelled(traces.assessed(name, "label" in fields), source, reading, fields)
    found = _raw(source, reading, fields, longest)
    return found if ours else exports.flattened(found, source, reading, fields)


def _raw(
    source: Path, reading: ReadOptions, fields: Collection[str], longest: int
) -> Iterator[tuple[str, Record]]:
    kind, _, name = source.as_posix().partition(":")
    if kind == "hf" and name and not source.exists():
        return stores.hub(name)
    if parse := _FILES.get(source.suffix.lower()):
        return parse(source, reading, reading.known(fields), longest)
    raise InputError(f"{source}: rart reads {', '.join(_FILES)} files. Save it as one of them.")
