"""The rows that a judge still gets wrong, grouped by the fault that people found in them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from ..data.rows import Row
from ..optimizers.faults import fault_types
from ..programs.assess import Judged
from .results import Result

_OTHER = "Other faults"
_UNEXPLAINED = "Rows with no rationale"
_FAULTLESS = "Outputs in which people found no fault"


@dataclass(frozen=True)
class Group:
    """`quoted` says that the name is a person's words. `size` counts the right rows too."""

    name: str
    quoted: bool
    size: int
    wrong_before: int | None
    wrong: tuple[Judged, ...]


def fault_groups(after: Result, before: Result | None, train: Sequence[Row]) -> list[Group]:
    """The groups with the most wrong rows come first. `train` helps to tell the types apart."""
    rows = [item.row for item in after.judged]
    typed: dict[str, str] = {}
    # A rationale may name several faults. Its row goes with the commonest, which is set last.
    for found in reversed(fault_types([*train, *rows])):
        typed |= dict.fromkeys((row.id for row in found.rows), found.typical(1)[0].text)
    members: dict[str, set[str]] = defaultdict(set)
    for row in rows:
        members[typed.get(row.id) or _untyped(row)].add(row.id)
    mistakes, earlier = after.mistakes, before and {item.row.id for item in before.mistakes}
    groups = [
        Group(
            name,
            name in typed.values(),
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
