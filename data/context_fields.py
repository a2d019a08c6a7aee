"""Which fields of context a judge's labels had, so that the gate shows the judge no less."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

from pydantic import BaseModel, ValidationError

from .errors import InputError, explain
from .files import read_text
from .items import Item
from .progress import note
from .readers.read_options import plain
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


@dataclass(frozen=True)
class ContextFields:
    """What a gate's judges expect. `tuned` says that one was tuned on such rows."""

    shares: Mapping[str, float]
    tuned: bool = False

    @classmethod
    def of_all(
        cls, judges: Collection["ContextFields"], allowed: Collection[str]
    ) -> "ContextFields":
        """All that any of the judges expects, less the fields that are `allowed` to be missing."""
        shares: Shares = {}
        for judge in judges:
            for field, share in judge.shares.items():
                if field not in allowed and CONTEXT not in allowed:
                    shares[field] = max(share, shares.get(field, 0))
        return cls(shares, any(judge.tuned and CONTEXT in judge.shares for judge in judges))

    @cached_property
    def keys(self) -> list[str]:
        return [field.removeprefix(_INSIDE) for field in self.shares if field != CONTEXT]

    def absent(self, item: Item) -> list[str]:
        """A field that is given as empty is not absent."""
        context, keys = item.context, self.keys
        if not keys:
            return [] if CONTEXT in item.model_fields_set else list(self.shares)
        if isinstance(context, dict):
            if all(key in context for key in keys):
                return []
            given = set(map(plain, context))
            return [_INSIDE + key for key in keys if plain(key) not in given]
        # One column that is mapped to the context loses its name.
        if context and not keys[1:] and plain(keys[0]) not in map(plain, item.model_extra or {}):
            return []
        return [_INSIDE + key for key in keys]


class _Exported(BaseModel):
    context_fields: Shares | None = None
    tuned: bool = False


def exported_fields(export: Path, labels: Path, criterion: str) -> ContextFields:
    """Those that a json export names. For an export that names none, the labels stand in."""
    try:
        found = _Exported.model_validate_json(read_text(export))
    except ValidationError as error:
        raise InputError(f"{export}: {explain(error)}. Export the version again.") from None
    shares = found.context_fields or labelled_fields(labels, criterion)
    return ContextFields(shares, found.tuned)
