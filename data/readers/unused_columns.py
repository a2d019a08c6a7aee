"""What imported rows lack, and their columns that no judge will see."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from shlex import quote

from ..nested import as_object, leads
from ..rows import ADDED_ON, Context, Row
from .answers import OF_A_RATING
from .label_words import PASS_OR_FAIL, folded, may_be_rationale, words_of
from .named_inputs import required
from .read_options import ReadOptions, Record, plain, spellings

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
        for name, value in row.inputs.items()
        if name in required(each) and isinstance(value, str) and not value.strip()
    )
    for name, count in empty.items():
        yield f"Warning: `{name}` is empty in {count} row(s), and the judge will see it so."
    bare = [row for row in rows if row.on_scale.needs_reason(row.label) and not row.explained]
    if bare:
        which, *others = {row.on_scale.words.faulty_rows for row in bare}
        flags = [f"--map {quote(f'rationale={name}')}" for name in _rationales(rows)]
        advice = f" If a column has it, add the file again with {' or '.join(flags)}." * bool(flags)
        which, cost = "row(s)" if others else which, "will count in the label metrics only"
        yield f"{len(bare)} {which} have no `rationale`, and {cost}.{advice}"
    if unseen := unseen_columns(rows, reading):
        advice = "add it to the criterion's `inputs` in rart.toml"
        if any(each.usual for each in inputs):
            flag = flag_to_show(unseen, len(rows), reading)
            advice = f"add the file again with, for example, {flag} --widen"
        yield f"The judge will not see: {_listed(unseen)}. To show it one of them, {advice}."


def hidden_from_raters(items: Sequence[Record], reading: ReadOptions) -> Iterator[str]:
    """What to say of a batch's other columns, if it has any."""
    if hidden := _left_over(items, {*Row.model_fields}, reading):
        advice = "add it to the criterion's `inputs` in rart.toml"
        if any(reading.shape(item["criterion"]).inputs.usual for item in items):
            advice = f"start again with {flag_to_show({}, len(items), reading)}"
        yield f"Raters will not see: {_listed(hidden)}. To show them one of these, {advice}."


def _listed(names: dict[str, int]) -> str:
    more = f" and {len(names) - _LISTED:,} more" * (len(names) > _LISTED)
    return ", ".join(list(names)[:_LISTED]) + more


def unseen_columns(rows: Sequence[Row], reading: ReadOptions) -> dict[str, int]:
    """Each one, with the number of rows that have something in it. None gives the answer away."""
    answers = {*_rationales(rows), *_labels(rows, reading), "voted", ADDED_ON, *OF_A_RATING}
    records = ({**(row.model_extra or {}), "context": row.context} for row in rows)
    return _left_over(records, {*answers, "context"}, reading)


def _left_over(records: Iterable[Record], known: set[str], reading: ReadOptions) -> dict[str, int]:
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
    for record in records:
        context: Context = record["context"]
        seen = {*known, *(context if isinstance(context, dict) else ())}
        for name, value in record.items():
            for leaf in () if name.removeprefix("original_") in seen else leaves(name, value):
                counts[leaf] = counts.get(leaf, 0) + 1
    return counts


def _filled(rows: Sequence[Row]) -> dict[str, list[Row]]:
    """The rows that have something in each of the other columns."""
    filled: dict[str, list[Row]] = defaultdict(list)
    for row in rows:
        for name, value in (row.model_extra or {}).items():
            if value not in (None, "", [], {}) and name not in (*OF_A_RATING, "voted", ADDED_ON):
                filled[name].append(row)
    return filled


def _rationales(rows: Sequence[Row]) -> list[str]:
    """Columns that a rater may have written: named so, or filled far more often for a fault."""

    def faults(among: Sequence[Row]) -> int:
        return sum(row.on_scale.needs_reason(row.label) for row in among)

    bad = faults(rows)
    return [
        name
        for name, filled in _filled(rows).items()
        if may_be_rationale(name)
        or (own := faults(filled)) * (len(rows) - bad) > 2 * (len(filled) - own) * bad
    ]


def _labels(rows: Sequence[Row], reading: ReadOptions) -> list[str]:
    """Columns with another label, such as an earlier judge's or another criterion's."""
    names = [words_of(name) for name in (*reading.criteria, *spellings("label"))]
    return [
        name
        for name, filled in _filled(rows).items()
        if words_of(name) in names
        or words_of(name)[-1:] in (["label"], ["verdict"])
        or all(folded((row.model_extra or {})[name]) in PASS_OR_FAIL for row in filled)
    ]


def flag_to_show(unseen: dict[str, int], rows: int, reading: ReadOptions) -> str:
    """An example. It names no id, and no column that only some rows have: that may be a rater's."""
    likely = (n for n, count in unseen.items() if count == rows and not plain(n).endswith("_id"))
    now = reading.taken.get("context", [])
    columns = [*([now] if isinstance(now, str) else now), next(likely, "COLUMN")]
    return f"--map {quote('context=' + ','.join(columns))}"
