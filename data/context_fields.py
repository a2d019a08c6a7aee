"""Which fields of context a judge's labels had, so that the gate shows the judge no less."""

from collections import Counter, defaultdict
from functools import lru_cache
from pathlib import Path

from pydantic import BaseModel

from .errors import InputError
from .progress import note
from .readers.row_files import iter_rows
from .rows import AnyContext, Name

# The share of labelled rows past which a field is due in each item, or in some item of a file.
IN_EACH, IN_SOME = 0.9, 0.5
CONTEXT = "context"
_INSIDE = f"{CONTEXT}."

Shares = dict[str, float]


class _Labelled(BaseModel):
    criterion: Name
    context: AnyContext = ""


def labelled_fields(labels: Path, criterion: str) -> Shares:
    """`context`, and each `context.KEY`, that most of a criterion's rows have, with its share."""
    if not labels.exists():
        return {}
    status = labels.stat()
    return _counted(labels, status.st_mtime_ns, status.st_size).get(criterion, {})


@lru_cache(1)
def _counted(labels: Path, *_state: int) -> dict[str, Shares]:
    rows, counts = Counter[str](), defaultdict[str, Counter[str]](Counter)
    try:
        for found in iter_rows(labels, _Labelled):
            criterion, context = found.row.criterion, found.row.context
            rows[criterion] += 1
            counts[criterion][CONTEXT] += bool(context)
            if isinstance(context, dict):
                filled = (key for key, value in context.items() if value not in (None, "", [], {}))
                counts[criterion].update(_INSIDE + key for key in filled)
    except InputError as error:
        note(f"Warning: items cannot be checked against the labels' fields. {error}")
        return {}
    return {
        name: {
            field: round(n / total, 3) for field, n in counts[name].items() if n > total * IN_SOME
        }
        for name, total in rows.items()
    }
