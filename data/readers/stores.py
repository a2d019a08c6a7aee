"""Parquet files, and data sets on the Hub or in a folder."""

import importlib
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from ..errors import InputError
from .read_options import ReadOptions, Record

# What `save_to_disk` leaves in its folder, for one split or for several.
_SAVED = ("state.json", "dataset_dict.json")


def parquet(
    path: Path, reading: ReadOptions, known: set[str], longest: int
) -> Iterator[tuple[str, Record]]:
    arrow: Any = importlib.import_module("pyarrow")
    try:
        batches = importlib.import_module("pyarrow.parquet").ParquetFile(path).iter_batches(1000)
        yield from _numbered((row for batch in batches for row in batch.to_pylist()), "row")
    except arrow.ArrowException as error:
        raise InputError(f"{path} is no whole Parquet file ({error}). Save it again.") from None


def hub(name: str) -> Iterator[tuple[str, Record]]:
    """`name` is `OWNER/NAME[@CONFIG][:SPLIT]`, or a folder in place of `OWNER/NAME`."""
    datasets: Any = importlib.import_module("datasets")
    rest, _, split = (name, "", "") if Path(name).is_dir() else name.partition(":")
    repository, _, config = (rest, "", "") if Path(rest).is_dir() else rest.partition("@")
    try:
        if any(Path(repository, mark).is_file() for mark in _SAVED):
            loaded = datasets.load_from_disk(str(Path(repository, split)))
        else:
            loaded = datasets.load_dataset(repository, config or None, split=split or None)
    except Exception as error:
        cause = str(error).partition("\n")[0].rstrip(".")[:300]
        raise InputError(
            f"hf:{name} cannot be loaded: {cause}. Write hf:OWNER/NAME[@CONFIG][:SPLIT], "
            "and set HF_TOKEN if it is private."
        ) from None
    for part, rows in (loaded if hasattr(loaded, "items") else {split: loaded}).items():
        kinds = {name: getattr(kind, "feature", kind) for name, kind in rows.features.items()}
        classes = {n: kind.names for n, kind in kinds.items() if type(kind) is datasets.ClassLabel}
        # A saved data set remembers a format such as NumPy's, and with it a choice of columns.
        for place, row in _numbered(rows.with_format(None), f"{part}, row" if part else "row"):
            yield place, row | {n: _class_name(row[n], names) for n, names in classes.items()}


def _class_name(number: Any, names: list[str]) -> Any:
    if not isinstance(number, int | None):
        return [_class_name(each, names) for each in number]
    # -1 is the Hub's mark for a row with no label.
    return None if number is None or number < 0 else names[number]


def _numbered(rows: Iterable[Record], word: str) -> Iterator[tuple[str, Record]]:
    for number, row in enumerate(rows, start=1):
        # Dates, decimals and NaN become what a JSON file would hold.
        text = to_json(row, inf_nan_mode="null", bytes_mode="base64", fallback=str)
        yield f"{word} {number}", json.loads(text)
