"""Stable train, validation and test splits.

Rows are related when they share a `group` or a context, under any criterion, and related rows
take one split. A row that has a split keeps it, so the benchmark can grow without leaking.
Under `[labels] few_contexts`, a shared output takes the place of a shared context.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from .files import digest
from .rows import SPLITS, Row, Split

# The `source` of a row that `labels pick` chose.
PICKED = "rart-picked"

_TEST_SHARE, _TRAIN_OF_THE_REST = 0.3, 5 / 7
# How many rows of a label new ones make up for, where the stored splits are uneven. With no limit,
# a benchmark that its user split 80/10/10 would give training no new row for months.
_MADE_UP = 2

# A criterion, a label, and whether the rows were picked.
_Stratum = tuple[str, str, bool]


def is_picked(row: Row) -> bool:
    """Such a row is no random sample, so it may be learned from but never measured on."""
    return row.source == PICKED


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
    """The rows, each with a split: its own, a related row's, or one drawn 50/20/30 by a hash.

    This is for rows whose split is not written down, which must get the same one at each reading.
    """
    placed = list(rows)
    if all(row.split for row in rows):
        return placed
    for family in families(rows):
        inherited = next((rows[at].split for at in family if rows[at].split), None)
        split = inherited or _drawn(min(rows[at].cluster for at in family))
        for at in family:
            if rows[at].split is None:
                barred = split == "test" and is_picked(rows[at])
                placed[at] = rows[at].model_copy(update={"split": "train" if barred else split})
    return placed


def stratified(rows: Sequence[Row]) -> list[Row]:
    """The rows, each with a split: its own, a related row's, or one that keeps its label 50/20/30.

    A new row's split depends on the other rows, so it has to be stored. Picked rows and their
    relatives stay out of the test split, which takes more of the other rows in their place.
    """
    placed, new = list(rows), list[list[int]]()
    if all(row.split for row in rows):
        return placed

    def place(family: list[int], split: Split) -> None:
        for at in family:
            if rows[at].split is None:
                placed[at] = rows[at].model_copy(update={"split": split})

    for family in families(rows):
        inherited: Split | None = next((rows[at].split for at in family if rows[at].split), None)
        if inherited:
            place(family, inherited)
        else:
            new.append(family)
    sizes = Counter(map(_stratum, rows))
    shares = _shares(sizes)
    owed = _owed([row for row in placed if row.split], shares)
    # By digest, so that the test split is a random sample whatever order a file has.
    for family in sorted(new, key=lambda family: min(digest(rows[at].cluster) for at in family)):
        counts = Counter(_stratum(rows[at]) for at in family)
        need: dict[Split, float] = dict.fromkeys(SPLITS, 0.0)
        for stratum, count in sorted(counts.items()):
            for split in SPLITS:
                owed[stratum, split] += count * shares[stratum][split]
                # A rare label has the most say.
                need[split] += owed[stratum, split] * count / sizes[stratum]
        if any(picked for _, _, picked in counts):
            del need["test"]
        chosen = max(need, key=need.__getitem__)
        place(family, chosen)
        for stratum, count in counts.items():
            owed[stratum, chosen] -= count
    return placed


def picked_for_test(rows: Sequence[Row]) -> list[Row]:
    """Picked rows that name the test split or have a relative there. No split can take them."""
    if not any(map(is_picked, rows)):
        return []
    tested = (f for f in families(rows) if any(rows[at].split == "test" for at in f))
    return [rows[at] for family in tested for at in family if is_picked(rows[at])]


def straddling(rows: Sequence[Row]) -> list[list[int]]:
    """The families whose rows lie in more than one split."""
    return [family for family in families(rows) if len({rows[at].split for at in family}) > 1]


def _drawn(cluster: str) -> Split:
    draw = int(digest(cluster), 16) % 10
    return "train" if draw < 5 else "validation" if draw < 7 else "test"


def _stratum(row: Row) -> _Stratum:
    """A model's labels are shared out apart, so that people's fill each split."""
    return f"{row.criterion}/model" if row.by_model else row.criterion, row.label, is_picked(row)


def _shares(sizes: Mapping[_Stratum, int]) -> dict[_Stratum, dict[Split, float]]:
    rows = Counter[tuple[str, bool]]()
    for (criterion, _, picked), size in sizes.items():
        rows[criterion, picked] += size
    shares: dict[_Stratum, dict[Split, float]] = {}
    for stratum in sizes:
        criterion, _, picked = stratum
        random, chosen = rows[criterion, False], rows[criterion, True]
        test = 0 if picked else min(1, _TEST_SHARE * (random + chosen) / random)
        train = (1 - test) * _TRAIN_OF_THE_REST
        shares[stratum] = {"train": train, "validation": 1 - test - train, "test": test}
    return shares


def _owed(
    placed: Sequence[Row], shares: Mapping[_Stratum, Mapping[Split, float]]
) -> dict[tuple[_Stratum, Split], float]:
    """How many rows each split is short of its share."""
    held = Counter((_stratum(row), row.split) for row in placed)
    owed: dict[tuple[_Stratum, Split], float] = {}
    for stratum, share in shares.items():
        size = sum(held[stratum, split] for split in SPLITS)
        for split in SPLITS:
            short = size * share[split] - held[stratum, split]
            owed[stratum, split] = max(-_MADE_UP, min(_MADE_UP, short))
    return owed
