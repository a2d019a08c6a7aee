"""What imported rows lack, and their columns that no judge will see."""

from collections import Counter
from collections.abc import Iterator, Sequence
from shlex import quote

from .answers import OF_A_RATING
from .named_inputs import required
from .nested import as_object, leads
from .read_options import ReadOptions, plain
from .rows import Row

_LISTED = 20


def cautions(rows: Sequence[Row], reading: ReadOptions) -> Iterator[str]:
    """What a user should check after adding these rows."""
    inputs = [reading.shape(row.criterion).inputs for row in rows]
    if all("context" in each.names for each in inputs) and not any(row.context for row in rows):
        yield "No row has a `context`, so the judge will see the outputs alone."
    empty = Counter(
        name
        for row, each in zip(rows, inputs, strict=True)
        if not each.usual
        for name, value in each.join(row.context, row.output).items()
        if name in required(each) and isinstance(value, str) and not value.strip()
    )
    for name, count in empty.items():
        yield f"Warning: `{name}` is empty in {count} row(s), and the judge will see it so."
    bare = [row for row in rows if row.on_scale.needs_reason(row.label) and not row.explained]
    if bare:
        which = "FAIL row(s)" if all(row.on_scale.binary for row in bare) else "row(s)"
        yield f"{len(bare)} {which} have no `rationale`, and will count in the label metrics only."
    if unseen := unseen_columns(rows, reading):
        more = f" and {len(unseen) - _LISTED:,} more" * (len(unseen) > _LISTED)
        advice = "add it to the criterion's `inputs` in rart.toml"
        if any(each.usual for each in inputs):
            flag = flag_to_show(unseen, len(rows), reading)
            advice = f"add the file again with, for example, {flag} --widen"
        yield (
            f"The judge will not see: {', '.join(list(unseen)[:_LISTED])}{more}. "
            f"To show it one of them, {advice}."
        )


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
        seen = {
            "voted",
            "settled_by",
            *OF_A_RATING,
            *(row.context if isinstance(row.context, dict) else ()),
        }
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
