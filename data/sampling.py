"""Choosing among rows: seeded samples, a period or a source, and the least that is of use."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from itertools import groupby, zip_longest

from .errors import InputError
from .files import digest
from .rows import ADDED_ON, Row, Split, normal_name
from .scales import BINARY, Scale
from .splits import families

MIN_OF_EACH_LABEL = 2
_SMALL_CLUSTER, _CLUSTERS = 6, 10


def shuffled(rows: Sequence[Row], seed: int) -> list[Row]:
    """The rows in an order that only their own text and the seed decide, related rows together."""
    clusters: dict[str, list[Row]] = defaultdict(list)
    for row in sorted(rows, key=lambda row: row.id):
        clusters[row.cluster].append(row)
    order = sorted(clusters, key=lambda cluster: digest([seed, cluster]))
    return [row for cluster in order for row in clusters[cluster]]


def sample(rows: Sequence[Row], size: int | None, seed: int) -> list[Row]:
    """`size` of the rows, with the labels in their own proportion, and some of each."""
    ordered = shuffled(rows, seed)
    if size is None or size >= len(rows):
        return ordered
    room = _quotas(Counter(row.label for row in rows), size, _scale(rows))
    taken: set[tuple[str, str]] = set()
    for row in _spread(ordered, max(_SMALL_CLUSTER, size // _CLUSTERS), seed):
        if room[row.label]:
            room[row.label] -= 1
            taken.add(row.key)
    return [row for row in ordered if row.key in taken]


def _spread(ordered: Sequence[Row], most: int, seed: int) -> list[Row]:
    """At most `most` rows of each cluster in turn, since a few large ones say little of others."""
    turns: dict[tuple[str, str], int] = {}
    for _, members in groupby(ordered, lambda row: row.cluster):
        drawn = sorted(members, key=lambda row: digest([seed, row.id]))
        turns |= {row.key: at // most for at, row in enumerate(drawn)}
    return sorted(ordered, key=lambda row: turns[row.key])


def balanced(rows: Sequence[Row], size: int) -> list[Row]:
    """`size` of the rows, as many of each label where there are enough, the labels in turn.

    They are drawn by digest, since ids often follow a document's order or the time of day.
    """
    spread = sorted(rows, key=lambda row: digest(row.id))
    sides = ([row for row in spread if row.label == label] for label in _scale(rows).labels)
    return [row for pair in zip_longest(*sides) for row in pair if row][:size]


def dealt(rows: Sequence[Row], count: int, seed: int) -> list[list[Row]]:
    """`count` parts with the labels in like proportions, each in a random order."""
    places = {row.id: digest([seed, row.id]) for row in rows}
    by_label = sorted(rows, key=lambda row: (row.label, places[row.id]))
    return [sorted(by_label[at::count], key=lambda row: places[row.id]) for at in range(count)]


def redrawn(train: Sequence[Row], validation: Sequence[Row], seed: int) -> list[list[Row]]:
    """Train and validation dealt afresh at about their old sizes, related rows together."""
    rows = [*train, *validation]
    order = sorted(families(rows), key=lambda f: digest([seed, min(rows[at].id for at in f)]))
    dealt: dict[Split, list[Row]] = {"train": [], "validation": []}
    for family in order:
        split = "validation" if len(dealt["validation"]) < len(validation) else "train"
        dealt[split] += [rows[at].model_copy(update={"split": split}) for at in family]
    return list(dealt.values())


def can_learn(*sets: Sequence[Row]) -> bool:
    """Whether each set of rows has enough of each label for a search."""
    try:
        for rows in sets:
            require_both_labels(rows, "")
    except InputError:
        return False
    return True


def require_both_labels(rows: Sequence[Row], name: str) -> None:
    """Refuse a split that cannot tell a good judge from one that gives a single answer."""
    if lack := _scale(rows).too_few(Counter(row.label for row in rows), MIN_OF_EACH_LABEL):
        has, needs = lack
        raise InputError(
            f"{name} has {has} rows, and tuning needs at least {needs}. "
            "Add labelled rows with `rart labels add`."
        )


def _scale(rows: Sequence[Row]) -> Scale:
    return rows[0].on_scale if rows else BINARY


def _quotas(counts: Counter[str], size: int, scale: Scale) -> Counter[str]:
    """How many rows of each label to take, of more than `size` in all."""
    total, low, high = counts.total(), scale.labels[0], scale.labels[-1]
    if len(scale.labels) == 2:
        least = max(min(counts[low], MIN_OF_EACH_LABEL), size - counts[high])
        most = min(counts[low], size - min(counts[high], MIN_OF_EACH_LABEL))
        wanted = min(max(round(size * counts[low] / total), least), most)
        return Counter({low: wanted, high: size - wanted})
    quotas = Counter[str]()
    for label in sorted(scale.labels, key=lambda label: -counts[label]):
        quotas[label] = min(counts[label], MIN_OF_EACH_LABEL, size - quotas.total())
    for _ in range(size - quotas.total()):
        quotas[
            max(scale.labels, key=lambda label: size * counts[label] / total - quotas[label])
        ] += 1
    return quotas


@dataclass(frozen=True)
class Selection:
    split: str = "test"
    since: date | None = None
    source: str | None = None

    @property
    def words(self) -> str:
        """To follow "rows". It is empty for a whole split."""
        source = "" if self.source is None else f"from `{self.source}`"
        return f"{source} {f'added since {self.since}' if self.since else ''}".strip()

    def among(self, rows: Sequence[Row]) -> list[Row]:
        """Those of the split's rows that are chosen. Raises if none is."""
        none = f"`{rows[0].criterion}` has no rows {self.words} in the {self.split} split."
        if self.source is not None:
            sources = sorted({row.source for row in rows if row.source})
            if not (rows := [row for row in rows if row.source == normal_name(self.source)]):
                known = f"Choose from {', '.join(sources[:20])}." if sources else "None has one."
                raise InputError(f"{none} {known} `rart labels add --source` gives a source.")
        if self.since:
            days = [_day(row) for row in rows]
            rows = [row for row, day in zip(rows, days, strict=True) if day and day >= self.since]
            if not rows:
                last = max(filter(None, days), default=None)
                known = f"The latest is of {last}." if last else "None has a date."
                raise InputError(f"{none} {known} Add new ones with `rart labels add`.")
        return list(rows)


def _day(row: Row) -> date | None:
    """Rows that earlier releases added have only the times of their ratings, if those."""
    rated = [getattr(each, "rated_at", None) for each in (row, *(row.ratings or ()))]
    for given in (getattr(row, ADDED_ON, None), max(map(str, filter(None, rated)), default="")):
        with suppress(ValueError):
            return date.fromisoformat(str(given)[:10])
    return None
