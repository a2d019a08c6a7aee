"""The columns of imported rows that no judge will see."""

from collections.abc import Iterator, Sequence
from shlex import quote

from .answers import OF_A_RATING
from .nested import as_object, leads
from .read_options import ReadOptions, plain
from .rows import Row


def unseen_columns(rows: Sequence[Row], reading: ReadOptions) -> dict[str, int]:
    """Each one, with the number of rows that have something in it."""
    paths = [
        path
        for column in reading.taken.values()
        for path in ([column] if isinstance(column, str) else column)
    ]

    def leaves(name: str, value: object) -> Iterator[str]:
        if not any(leads(name, path) for path in paths):
            yield from [name] * (name not in paths and value not in (None, "", [], {}))
        else:
            for key, inner in as_object(value).items():
                yield from leaves(f"{name}.{key}", inner)

    counts: dict[str, int] = {}
    for row in rows:
        seen = {"voted", *OF_A_RATING, *(row.context if isinstance(row.context, dict) else ())}
        for name, value in (row.model_extra or {}).items():
            for leaf in () if name.removeprefix("original_") in seen else leaves(name, value):
                counts[leaf] = counts.get(leaf, 0) + 1
    return counts


def flag_to_show(unseen: dict[str, int], rows: int, reading: ReadOptions) -> str:
    """An example. It names no id, and no column that only some rows have: that may be a rater's."""
    likely = (n for n, count in unseen.items() if count == rows and not plain(n).endswith("_id"))
    now = reading.taken.get("context", [])
    columns = [*([now] if isinstance(now, str) else now), next(likely, "COLUMN")]
    return f"--map {quote('context=' + ','.join(columns))}"
