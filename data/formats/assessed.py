"""Items with named assessments, as rating and tracing tools keep them, made into labelled rows."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from shlex import quote
from typing import Any

from ..errors import InputError
from ..progress import note
from ..read_options import ReadOptions, Record, named, plain, spellings

NOT_A_PERSON = "a model or a program assessed it"


@dataclass
class Form:
    """What one rater said of an item. Any of `choices` may be a label, and any of `texts` a reason.

    `more` is copied to the row as it is, such as its `rater`.
    """

    choices: Record
    more: Record = field(default_factory=dict[str, Any])
    texts: Record = field(default_factory=dict[str, Any])


@dataclass
class Assessed:
    """`left_out` has a cause for each assessment that was dropped. `caveat` is told to the user.

    With `exact`, a name stands for no criterion but its own unless the user maps it.
    """

    item: Record
    forms: Sequence[Form]
    left_out: Sequence[str] = ()
    caveat: str = ""
    exact: bool = False


def unnamed(name: str, values: Sequence[Any], rationale: str) -> list[Form]:
    """Assessments whose raters the tool does not name. Several are told apart by number."""
    return [
        Form({name: value}, {"rationale": rationale, "rater": f"unnamed {n}" if values[1:] else ""})
        for n, value in enumerate(values, start=1)
    ]


def labelled(
    found: Iterable[tuple[str, Assessed | Record]],
    source: Path,
    reading: ReadOptions,
    fields: Collection[str],
) -> Iterator[tuple[str, Record]]:
    """A record for each label or, for a reader of no label and no rater, for each item."""
    kept: list[tuple[str, Assessed]] = []
    for place, each in found:
        if not isinstance(each, Assessed):
            yield place, each
        elif "label" in fields:
            kept.append((place, each))
        elif "rater" in fields:
            yield from ((place, each.item | f.choices | f.texts | f.more) for f in each.forms)
        else:
            yield place, each.item
    if kept:
        yield from _rows(kept, source, reading)


def _rows(
    items: Sequence[tuple[str, Assessed]], source: Path, reading: ReadOptions
) -> Iterator[tuple[str, Record]]:
    """Which name is a label is decided once for the file, since a form shows only some of them."""
    values: dict[str, list[Any]] = defaultdict(list)
    texts: set[str] = set()
    spelled: dict[str, str] = {}
    for form in (form for _, each in items for form in each.forms):
        texts.update(form.texts)
        form.choices = {spelled.setdefault(plain(n), n): v for n, v in form.choices.items()}
        for name, value in form.choices.items():
            values[name] += [] if value in (None, "") else [value]
    criteria = _criteria({n: v for n, v in values.items() if v}, items[0][1], source, reading)
    reason = _only_reason(texts, reading)
    for caveat in dict.fromkeys(each.caveat for _, each in items if each.caveat):
        note(f"{source}: {caveat}")
    own = items[0][1].item.get("criterion")
    binary = (name for name in criteria if reading.shape(criteria[name] or own).scale.binary)
    as_truth = {name for name in binary if _is_one_or_zero(values[name], reading)}
    for name in sorted(as_truth):
        note(f"{source}: in `{name}`, 1 is read as PASS and 0 as FAIL. --pass and --fail set that.")
    for place, each in items:
        reading.skipped.update(each.left_out or ([] if each.forms else ["it has no label"]))
        for form in each.forms:
            if not (names := [name for name in criteria if name in form.choices]):
                reading.skipped[_cause(form, reading)] += 1
            for name in names:
                label = form.choices[name]
                if name in as_truth and label not in (None, "") and not reading.understands(label):
                    label = plain(str(label)) == "1"
                row = _row(each.item, form, name, criteria, reason, reading)
                yield place, row | {reading.columns.get("label", "label"): label}


def _row(
    item: Record,
    form: Form,
    name: str,
    criteria: Mapping[str, str | None],
    reason: str | None,
    reading: ReadOptions,
) -> Record:
    answers = {n: v for n, v in (form.choices | form.texts).items() if n not in criteria}
    own = (named(f"{name}_{word}", answers) for word in spellings("rationale"))
    if (column := next(filter(None, own), reason)) and not reading.mapped("rationale"):
        answers["rationale"] = answers.pop(column, "")
    criterion = {"criterion": criteria[name]} if criteria[name] else {}
    return item | answers | form.more | criterion


def _criteria(
    values: Mapping[str, Sequence[Any]], first: Assessed, source: Path, reading: ReadOptions
) -> dict[str, str | None]:
    """The names that hold labels, each with its criterion. None leaves that to the row or flag."""
    asked = reading.criterion or first.item.get("criterion") or reading.mapped("criterion")
    two_valued = [
        name
        for name, given in values.items()
        if all(map(reading.understands, given)) or _is_one_or_zero(given, reading)
    ]

    def criterion(name: str) -> str | None:
        is_generic = plain(name) in spellings("label") and not first.exact
        return None if asked or is_generic else named(name, reading.criteria) or name

    if not values:
        return {}
    if name := named(reading.mapped("label") or "", values):
        return {name: criterion(name)}
    if "label" not in reading.columns:
        if not asked:
            known = [*reading.criteria, *reading.shapes]
            own = [name for name in values if name in two_valued or named(name, known)]
            return {name: criterion(name) for name in own or list(values)[:1]}
        wanted = [str(asked), *(() if first.exact else spellings("label"))]
        if name := next(filter(None, (named(each, values) for each in wanted)), None):
            return {name: None}
        # One with a middle value is as likely to be the label as one without.
        likely = [
            n for n, v in values.items() if n in two_valued or any(map(reading.understands, v))
        ]
        if not reading.shape(asked).scale.binary:
            likely = [n for n, v in values.items() if any(reading.is_graded(x, asked) for x in v)]
        only, *others = likely or values
        if not others and not first.exact and not named(only, reading.criteria):
            note(f"{source}: reading `{only}` as the label.")
            return {only: None}
    raise InputError(
        f"{source} has assessments named {', '.join(f'`{name}`' for name in values)}. "
        f"Say which is the label, as in --map {quote(f'label={(two_valued or [*values])[0]}')}."
    )


def _is_one_or_zero(values: Sequence[Any], reading: ReadOptions) -> bool:
    """These tools store a yes or a no so. A 1 among other numbers is a point on a scale."""
    unknown = {plain(str(value)) for value in values if not reading.understands(value)}
    is_said = any(plain(str(word)) in ("0", "1") for word in (*reading.passes, *reading.fails))
    return bool(unknown) and unknown <= {"0", "1"} and not is_said


def _only_reason(texts: Collection[str], reading: ReadOptions) -> str | None:
    """A form with one box for text can call it anything."""
    free = set(texts) - {"note", *reading.columns.values()}
    return free.pop() if len(free) == 1 else None


def _cause(form: Form, reading: ReadOptions) -> str:
    name = next(iter(form.choices), None)
    if name is None or form.choices[name] in (None, ""):
        return "it has no label"
    if reading.criterion or reading.mapped("label"):
        return f"its criterion is `{name}`"
    return f"`{name}` is not PASS or FAIL, and has no guideline"
