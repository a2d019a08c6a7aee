"""Stable train, validation and test splits.

Rows are related when they share a `group` or a context, under any criterion, and related rows
take one split. A row that has a split keeps it, so the benchmark can grow without leaking.
"""

from collections import defaultdict
from collections.abc import Sequence

from .files import digest
from .rows import Row, Split


def families(rows: Sequence[Row]) -> list[list[int]]:
    """The positions of related rows, a list for each family."""
    parent: dict[str, str] = {}

    def root(key: str) -> str:
        while (above := parent.setdefault(key, key)) != key:
            parent[key] = parent[above]
            key = above
        return key

    subjects = [row.subject for row in rows]
    for row, subject in zip(rows, subjects, strict=True):
        if row.group:
            parent[root(f"group {row.group}")] = root(subject)
    found: dict[str, list[int]] = defaultdict(list)
    for position, subject in enumerate(subjects):
        found[root(subject)].append(position)
    return list(found.values())


def with_splits(rows: Sequence[Row]) -> list[Row]:
    """The rows, each with a split: its own, a related row's, or one drawn 50/20/30 by a hash."""
    placed = list(rows)
    if all(row.split for row in rows):
        return placed
    for family in families(rows):
        inherited = next((rows[at].split for at in family if rows[at].split), None)
        split = inherited or _drawn(min(rows[at].cluster for at in family))
        for at in family:
            if rows[at].split is None:
                placed[at] = rows[at].model_copy(update={"split": split})
    return placed


def straddling(rows: Sequence[Row]) -> list[list[int]]:
    """The families whose rows lie in more than one split."""
    return [family for family in families(rows) if len({rows[at].split for at in family}) > 1]


def _drawn(cluster: str) -> Split:
    draw = int(digest(cluster), 16) % 10
    return "train" if draw < 5 else "validation" if draw < 7 else "test"
