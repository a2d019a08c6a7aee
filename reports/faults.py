"""The rows that a judge still gets wrong, grouped by the fault that people found in them."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from ..data.rows import Row
from ..optimizers.edits import Change
from ..programs.assess import Judged
from .results import Result

_OTHER = "Rows that fit no fault type"
_UNEXPLAINED = "Rows with no rationale"
_FAULTLESS = "Outputs in which people found no fault"


@dataclass(frozen=True)
class Group:
    """`size` counts the right rows too."""

    name: str
    size: int
    wrong_before: int | None
    wrong: tuple[Judged, ...]


def fault_groups(after: Result, before: Result | None, types: Mapping[str, Change]) -> list[Group]:
    """The groups with the most wrong rows come first. `types` has each row's fault type, by id."""
    rows = [item.row for item in after.judged]
    typed = {row: change.fault or change.new for row, change in types.items()}
    members: dict[str, set[str]] = defaultdict(set)
    for row in rows:
        members[typed.get(row.id) or _untyped(row)].add(row.id)
    mistakes, earlier = after.mistakes, before and {item.row.id for item in before.mistakes}
    groups = [
        Group(
            name,
            len(ids),
            None if earlier is None else len(ids & earlier),
            tuple(item for item in mistakes if item.row.id in ids),
        )
        for name, ids in members.items()
    ]
    return sorted(groups, key=lambda group: (-len(group.wrong), -group.size))


def _untyped(row: Row) -> str:
    if not row.on_scale.needs_reason(row.label):
        return _FAULTLESS
    return _OTHER if row.explained else _UNEXPLAINED
