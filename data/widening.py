"""Telling that a row is a stored one, read again with more of its columns as the context."""

from collections.abc import Iterator
from itertools import combinations

from .nested import at_path, structure
from .readers.answers import content_id
from .rows import Context, Row

_MOST_COLUMNS = 8


def earlier_ids(row: Row) -> Iterator[str]:
    """A row with no id of its own has a digest of its text. These are those of less context."""
    if row.id != content_id(dict(row)):
        return
    parts = row.context if isinstance(row.context, dict) else {}
    smaller: list[Context] = ["", *parts.values()]
    for size in range(2, len(parts) if len(parts) <= _MOST_COLUMNS else 0):
        smaller += map(dict, combinations(parts.items(), size))
    yield from (content_id({"context": context, "output": row.output}) for context in smaller)


def widens(new: Row, old: Row) -> bool:
    """Whether the new context has all of the old one, and besides only the old row's columns."""
    if new.output != old.output or new.context == old.context or not new.context:
        return False
    columns = old.model_extra or {}
    if not isinstance(new.context, dict):
        return not old.context and structure(new.context) in map(structure, columns.values())
    parts = {name: structure(value) for name, value in new.context.items()}
    before = old.context if isinstance(old.context, dict) else {}
    is_one_part = structure(old.context) in parts.values()
    if old.context and not is_one_part and not (before and before.keys() <= parts.keys()):
        return False
    return all(
        value in (structure(at_path(columns | before, name)), structure(old.context))
        for name, value in parts.items()
    )
