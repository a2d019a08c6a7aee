"""An app's outputs, read for measuring: paired with a baseline's, and with people's labels."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from ..data.answers import content_id
from ..data.drafted import drafted_from
from ..data.errors import InputError
from ..data.read_options import ReadOptions
from ..data.rows import Row
from ..data.splits import is_picked
from ..data.unlabelled import read_unlabelled
from ..tracking.versions import Version
from .workspace import Workspace


def read_outputs(space: Workspace, path: Path, criterion: str, reading: ReadOptions) -> list[Row]:
    """Each gets a label only because a row needs one. Nothing reads that."""
    scale, rows = space.project.shape(criterion).scale, list[Row]()
    seen: dict[str, tuple[str, str]] = {}
    for found in read_unlabelled(space.project, path, criterion, reading):
        fields = found.row.model_dump(include={"id", "criterion", "context", "output"})
        group = getattr(found.row, "group", None)
        own = {"on_scale": scale, "label": scale.labels[-1], "group": group and str(group)}
        rows.append(row := Row.model_validate(fields | own))
        text, place = seen.setdefault(row.id, (_text(row), found.place))
        if text != _text(row):
            raise InputError(
                f"{found.place}: id `{row.id}` has another text in {place}. "
                "Give each output an id of its own."
            )
    return rows


def with_shared_ids(sides: Sequence[tuple[Path, list[Row]]]) -> list[list[Row]]:
    """The rows of two files. One that came with no id takes one from its context.

    The id that it was given is made from its output too, and would pair only what did not change.
    """
    found: list[list[Row]] = []
    for path, rows in sides:
        unnamed = {row.id: row for row in rows if row.id == _text(row)}
        ids = {old: _input(row) for old, row in unnamed.items() if row.context}
        if len(set(ids.values())) < len(unnamed):
            raise InputError(
                f"{path} has outputs with no id, and no context of their own to pair them by. "
                "Give each an `id` that is the same in both files, or give --map id=COLUMN."
            )
        found.append([r.model_copy(update={"id": ids[r.id]}) if r.id in ids else r for r in rows])
    (first, _), (second, _) = sides
    if {row.id for row in found[0]}.isdisjoint(row.id for row in found[1]):
        raise InputError(
            f"{first} and {second} have no id in common: one begins with `{found[0][0].id}`, and "
            f"the other with `{found[1][0].id}`. Run both versions of the app on the same inputs."
        )
    return found


def peoples_labels(space: Workspace, version: Version, rows: Sequence[Row]) -> list[bool | None]:
    """For each output, whether people passed it, if a label of it can show the judge's errors.

    A picked row is no random sample, and the judge looks too good on one that it learned from.
    """
    name, scale = version.criterion, version.judge.shape.scale
    labelled = [row for row in space.benchmark if row.criterion == name]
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
    return content_id({"context": row.context, "output": row.output})


def _input(row: Row) -> str:
    """What stays the same when another version of the app answers."""
    return row.subject[:12] if row.context and row.id == _text(row) else row.id


def _rated_since(row: Row, moment: str) -> bool:
    with suppress(ValueError, TypeError):
        times = (str(getattr(rating, "rated_at", "")) for rating in row.ratings or ())
        return min(map(datetime.fromisoformat, times)) > datetime.fromisoformat(moment)
    return False
