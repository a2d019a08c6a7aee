"""An app's outputs, read for measuring: paired with a baseline's, and with people's labels."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from ..data.errors import InputError
from ..data.files import digest
from ..data.items import Item
from ..data.project import drafted_from
from ..data.readers.answers import content_id
from ..data.readers.read_options import ReadOptions, Record
from ..data.rows import OptionalName, Row
from ..data.splits import is_picked
from ..programs.intake import Intake
from ..tracking.records import Version
from .workspace import Workspace

_NO_ID = "(none)"


class _Output(Item):
    criterion: OptionalName = None
    group: OptionalName = None


def read_outputs(intake: Intake, path: Path, reading: ReadOptions) -> list[Row]:
    """For an intake of one judge. Rows that name another criterion are left out.

    An output with no id gets the one that `labels add` would give. Each gets a label only because
    a row needs one.
    """
    ((criterion, expected),) = intake.judges.items()
    shape, rows, places = expected.shape, list[Row](), dict[str, str]()
    shared = {"criterion": criterion, "rart_shape": shape, "label": shape.scale.labels[-1]}

    def with_id(record: Record, _: str) -> Record:
        return record | {"id": _NO_ID} if record.get("id") in (None, "") else record

    for found in intake.read(path, replace(reading, criterion=criterion), _Output, with_id):
        item = found.row
        fields = {"id": item.id, "context": item.context, "output": item.output or ""}
        if item.id == _NO_ID:
            fields["id"] = content_id(fields)
        elif places.setdefault(item.id, found.place) is not found.place:
            raise InputError(
                f"{found.place}: the id `{item.id}` is also in {places[item.id]}. "
                "Give each output an id of its own, or name another column with --map id=COLUMN."
            )
        rows.append(Row.model_validate(shared | fields | {"group": item.group}))
    return rows


def paired(sides: Sequence[tuple[Path, list[Row]]], *, contexts_differ: bool) -> list[list[Row]]:
    """The rows of a file and of its baseline, with one id for the two outputs of one input."""
    (first, _), (second, _) = sides
    new, old = (_with_ids_of_inputs(*side) for side in sides)
    before = {row.id: row for row in old}
    pairs = [(row, before[row.id]) for row in new if row.id in before]
    if not pairs:
        raise InputError(
            f"{first} and {second} have no id in common: one begins with `{new[0].id}`, and "
            f"the other with `{old[0].id}`. Run both versions of the app on the same inputs."
        )
    apart = [a.id for a, b in pairs if a.context != b.context and not _same_text(a, b)]
    if apart and not contexts_differ and not _share_an_input(pairs):
        raise InputError(
            f"{first} and {second} have different contexts under {len(apart):,} id(s), such as "
            f"`{apart[0]}`. Run both versions of the app on the same inputs, with the same ids. "
            "If the app makes the context itself, as by retrieval, add --contexts-differ."
        )
    return [new, old]


def _with_ids_of_inputs(path: Path, rows: Sequence[Row]) -> list[Row]:
    """An id that rart gave is made from the output too, and would pair only what did not change."""
    found, seen = list[Row](), Counter[str]()
    for row in rows:
        if row.id == _text(row):
            if not row.context:
                raise InputError(
                    f"{path} has outputs with no id, and no context of their own to pair them by. "
                    "Give each an `id` that is the same in both files, or give --map id=COLUMN."
                )
            seen[name := _input(row)] += 1
            row = row.model_copy(update={"id": name + f"-{seen[name]}" * (seen[name] > 1)})
        found.append(row)
    return found


def _same_text(a: Row, b: Row) -> bool:
    """Whether the contexts differ in white space alone, as after a trip through another format."""
    return bool(a.context and b.context) and a.subject == b.subject


def _share_an_input(pairs: Sequence[tuple[Row, Row]]) -> bool:
    """Whether a part of the context tells the items apart and is the same in each pair.

    A question is such a part, while the passages that the app finds for it may change.
    """
    parts = [[r.context if isinstance(r.context, dict) else {} for r in pair] for pair in pairs]
    return any(
        all(key in a and a[key] == b.get(key) for a, b in parts)
        and len({digest(a[key]) for a, _ in parts}) > len(parts) / 2
        for key in parts[0][0]
    )


def peoples_labels(space: Workspace, version: Version, rows: Sequence[Row]) -> list[bool | None]:
    """For each output, whether people passed it, if a label of it can show the judge's errors.

    A picked row is no random sample, and the judge looks too good on one that it learned from.
    """
    name, scale = version.criterion, version.judge.shape.scale
    labelled = [row for row in space.benchmark if row.criterion == name and not row.by_model]
    drafted, texts = drafted_from(space.project, name), [_text(row) for row in rows]
    now, present = set(map(_input, rows)), set(texts)
    # Labels of another version of the app match only the outputs that it left as they were.
    stale = any(_input(row) in now and _text(row) not in present for row in labelled)
    usable = {
        _text(row): scale.passes(row.label)
        for row in labelled
        if not is_picked(row) and not (stale and _input(row) in now)
        if row.split == "test"
        or _rated_since(row, version.created)
        or not (version.tuned or row.id in drafted)
    }
    # A label counts once, however often its output is repeated.
    return [usable.pop(text, None) for text in texts]


def _text(row: Row) -> str:
    return content_id(row.packed)


def _input(row: Row) -> str:
    """What stays the same when another version of the app answers."""
    return row.subject[:12] if row.context and row.id == _text(row) else row.id


def _rated_since(row: Row, moment: str) -> bool:
    with suppress(ValueError, TypeError):
        times = (str(getattr(rating, "rated_at", "")) for rating in row.ratings or ())
        return min(map(datetime.fromisoformat, times)) > datetime.fromisoformat(moment)
    return False
