"""Seeded samples of a split, and the least that a split must hold to be of use."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import zip_longest

from .errors import InputError
from .files import digest
from .rows import Row, Split
from .splits import families

MIN_OF_EACH_LABEL = 2


def shuffled(rows: Sequence[Row], seed: int) -> list[Row]:
    """The rows in an order that only their own text and the seed decide, related rows together."""
    clusters: dict[str, list[Row]] = defaultdict(list)
    for row in sorted(rows, key=lambda row: row.id):
        clusters[row.cluster].append(row)
    order = sorted(clusters, key=lambda cluster: digest([seed, cluster]))
    return [row for cluster in order for row in clusters[cluster]]


def sample(rows: Sequence[Row], size: int | None, seed: int) -> list[Row]:
    """`size` of the rows, with PASS and FAIL in their own proportion, and some of each."""
    ordered = shuffled(rows, seed)
    if size is None or size >= len(rows):
        return ordered
    fails = sum(row.label == "FAIL" for row in rows)
    least = max(min(fails, MIN_OF_EACH_LABEL), size - (len(rows) - fails))
    most = min(fails, size - min(len(rows) - fails, MIN_OF_EACH_LABEL))
    wanted = min(max(round(size * fails / len(rows)), least), most)
    room = {"FAIL": wanted, "PASS": size - wanted}
    taken: list[Row] = []
    for row in ordered:
        if room[row.label]:
            room[row.label] -= 1
            taken.append(row)
    return taken


def balanced(rows: Sequence[Row], size: int, *, from_end: bool = False) -> list[Row]:
    """`size` of the rows, half of each label where there are enough, the labels in turn.

    They are drawn by digest, since ids often follow a document's order or the time of day.
    """
    spread = sorted(rows, key=lambda row: digest(row.id), reverse=from_end)
    sides = ([row for row in spread if row.label == label] for label in ("FAIL", "PASS"))
    return [row for pair in zip_longest(*sides) for row in pair if row][:size]


def redrawn(train: Sequence[Row], validation: Sequence[Row], seed: int) -> list[list[Row]]:
    """Train and validation dealt afresh at about their old sizes, related rows together."""
    rows = [*train, *validation]
    order = sorted(families(rows), key=lambda f: digest([seed, min(rows[at].id for at in f)]))
    dealt: dict[Split, list[Row]] = {"train": [], "validation": []}
    for family in order:
        split = "validation" if len(dealt["validation"]) < len(validation) else "train"
        dealt[split] += [rows[at].model_copy(update={"split": split}) for at in family]
    return list(dealt.values())


def require_both_labels(rows: Sequence[Row], name: str) -> None:
    """Refuse a split that cannot tell a good judge from one that gives a single answer."""
    counts = Counter(row.label for row in rows)
    if min(counts["PASS"], counts["FAIL"]) < MIN_OF_EACH_LABEL:
        raise InputError(
            f"{name} has {counts['PASS']} PASS and {counts['FAIL']} FAIL rows, and tuning needs "
            f"at least {MIN_OF_EACH_LABEL} of each. Add labelled rows with `rart labels add`."
        )
