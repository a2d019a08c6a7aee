"""Telling another tool's export by the keys of its rows."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from ..errors import InputError
from ..inputs import PAIR
from ..nested import leads
from . import argilla, examples, label_studio, langfuse, langsmith, phoenix, promptfoo
from .assessed import Assessed, labelled
from .read_options import ReadOptions, Record, named

# A reader gives None for a row that only looked like one of its tool's.
Read = Callable[[Record, ReadOptions], Assessed | Record | None]

_TOOLS: list[tuple[str, Callable[[set[str]], bool], Read]] = [
    ("a task as Label Studio", label_studio.fits, label_studio.exported),
    ("a result as promptfoo", promptfoo.fits, promptfoo.exported),
    ("a record as Argilla", argilla.fits, argilla.exported),
    ("a run as LangSmith", langsmith.fits, langsmith.exported),
    ("a trace as Langfuse", langfuse.fits, langfuse.exported),
    ("a span as Phoenix", phoenix.fits, phoenix.exported),
    ("an example as its tool", examples.fits, examples.exported),
]


def is_assessed(keys: Collection[str]) -> bool:
    """Whether rows with these keys hold a tool's assessments. Label Studio's tables are flat."""
    tools = (read for _, fits, read in _TOOLS if fits(set(keys)) and read is not examples.exported)
    return any(tools) and "annotation_id" not in keys


def flattened(
    records: Iterable[tuple[str, Record]],
    source: Path,
    reading: ReadOptions,
    fields: Collection[str],
) -> Iterator[tuple[str, Record]]:
    """Flat records, whichever tool wrote the file. Those of no tool are left as they are."""

    @lru_cache(1000)
    def tools(keys: tuple[str, ...]) -> list[tuple[str, Read]]:
        # A row that has a judge's inputs as its columns is the user's own, whatever they are named.
        own = (shape.inputs for shape in reading.shapes.values() if not shape.inputs.usual)
        is_own = any(all(named(name, keys) for name in inputs.names) for inputs in own)
        is_own = is_own or (bool(reading.input_names) and all(named(n, keys) for n in PAIR))
        return [
            (what, read)
            for what, fits, read in _TOOLS
            if fits(set(keys)) and not (is_own and read is examples.exported)
        ]

    def read(place: str, record: Record) -> Assessed | Record:
        for what, exported in tools(tuple(record)):
            try:
                if (found := exported(record, reading)) is not None:
                    return _with_mapped(found, record, reading)
            except (AttributeError, LookupError, TypeError, ValueError, RecursionError):
                raise InputError(
                    f"{source}, {place}: not {what} exports it. Export it again."
                ) from None
        return record

    found = ((place, read(place, record)) for place, record in records)
    return labelled(found, source, reading, fields)


def _with_mapped(found: Assessed | Record, raw: Record, reading: ReadOptions) -> Assessed | Record:
    """The user can map any part of the row as the tool wrote it, the label included."""
    given = [*reading.columns.values(), *reading.habits.values()]
    paths = [part.strip() for each in given for part in each.split(",")]
    kept = {
        key: value
        for key, value in raw.items()
        if any(named(path, [key]) or leads(key, path) for path in paths)
    }
    if not isinstance(found, Assessed):
        return kept | found
    item, label = kept | found.item, reading.columns.get("label")
    is_answer = any(named(label or "", form.choices) for form in found.forms)
    if label and not is_answer and any(leads(key, label) for key in item):
        return item
    # A column of labels may have been added to the export by hand.
    is_labelled = not found.forms and not found.left_out and reading.has("label", item)
    return item if is_labelled else replace(found, item=item)
