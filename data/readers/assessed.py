"""Items with named assessments, as rating and tracing tools keep them, made into labelled rows."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from shlex import quote
from typing import Any, Literal

from ..errors import InputError
from ..rows import MODEL
from .label_words import BLANKS, Written, folded, is_rationale, is_rationale_for
from .read_options import (
    BY_API,
    BY_MODEL,
    NO_LABEL,
    WRITTEN,
    ReadOptions,
    Record,
    named,
    plain,
    spellings,
)

# A tool's API takes a script's scores and end users' thumbs alike.
Giver = Literal["person", "model", "api"]
UNSURE = (
    "this export does not say whether a person or a model gave a score, so all are read as "
    "people's. For a model's, give --source model."
)
_PENDING = "its record is still pending, so it may be a draft"


@dataclass
class Form:
    """What one rater said of an item. Any of `choices` may be a label, and any of `texts` a reason.

    `more` is copied to the row as it is, such as its `rater`.
    """

    choices: Record
    more: Record = field(default_factory=dict[str, Any])
    texts: Record = field(default_factory=dict[str, Any])
    by: Giver = "person"


@dataclass
class Assessed:
    """`left_out` has a cause for each assessment that was dropped. `caveat` is told to the user.

    With `exact`, a name stands for no criterion but its own unless the user maps it.
    `finished` is for an export that marks no drafts, but says whether an item's rating is over.
    """

    item: Record
    forms: Sequence[Form]
    left_out: Sequence[str] = ()
    caveat: str = ""
    exact: bool = False
    finished: bool | None = None


def unnamed(name: str, values: Sequence[Any], rationale: str, by: Giver = "person") -> list[Form]:
    """Assessments whose raters the tool does not name. Several are told apart by number."""
    return [
        Form(
            {name: value},
            {"rationale": rationale, "rater": f"unnamed {n}" if values[1:] else ""},
            by=by,
        )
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
    names: set[str] = set()
    for place, each in found:
        if not isinstance(each, Assessed):
            yield place, each
        elif "label" in fields:
            names.update(name for form in each.forms for name in form.choices)
            kept.append((place, _admitted(each, reading)))
        elif "rater" in fields:
            yield from (
                (place, each.item | f.choices | f.texts | f.more)
                for f in _admitted(each, reading).forms
            )
        else:
            yield place, each.item
    # With no finished item, the project may only be waiting for more raters.
    if any(each.finished for _, each in kept):
        for each in (each for _, each in kept if each.finished is False):
            each.forms, each.left_out = [], [_PENDING] * len(each.forms)
    if kept:
        yield from _rows(kept, names, source, reading)


def _admitted(assessed: Assessed, reading: ReadOptions) -> Assessed:
    """People's forms and, if asked for, the others. A model's is marked, and has no rater."""
    forms: list[Form] = []
    left_out = list(assessed.left_out)
    for form in assessed.forms:
        if form.by == "person" or (form.by == "api" and reading.api_labels):
            forms.append(replace(form, by="person"))
        elif reading.model_labels:
            forms.append(replace(form, more=form.more | {"source": MODEL, "rater": None}))
        else:
            left_out.append(BY_API if form.by == "api" else BY_MODEL)
    return replace(assessed, forms=forms, left_out=left_out)


def _with_texts(forms: Sequence[Form], prose: Collection[str]) -> list[Form]:
    """Some tools keep free text as an assessment of its own. It joins its rater's other forms."""
    written: list[tuple[Form, Record]] = []
    for form in forms:
        form.texts |= {name: form.choices.pop(name) for name in prose if name in form.choices}
        written += [(form, form.texts)] * (bool(form.texts) and not form.choices)
    labels = [form for form in forms if form.choices]
    for form in labels:
        for other, texts in written:
            if other.by == form.by and other.more.get("rater") in (
                form.more.get("rater"),
                None,
                "",
            ):
                form.texts = texts | form.texts
    return labels or list(forms)


def _is_prose(name: str, values: Sequence[Any], reading: ReadOptions) -> bool:
    """Unless the user names it as a label, or it has a label's values."""
    asked = filter(None, [reading.criterion, reading.mapped("label"), *reading.others])
    if named(name, [*asked, *reading.criteria, *reading.shapes, *spellings("label")]):
        return False
    if any(
        not isinstance(v, str) or reading.understands(v) or reading.is_graded(v) for v in values
    ):
        return False
    is_named = is_rationale(name) or plain(name) == plain(reading.mapped("rationale") or "")
    return is_named or 2 * len({v for v in values if len(v.split()) > 2}) > len(values)


def _rows(
    items: Sequence[tuple[str, Assessed]],
    every: Collection[str],
    source: Path,
    reading: ReadOptions,
) -> Iterator[tuple[str, Record]]:
    """Which name is a label is decided once for the file, since a form shows only some of them.

    `every` also has the names that only a model gave.
    """
    values: dict[str, list[Any]] = defaultdict(list)
    spelled: dict[str, str] = {}
    for form in (form for _, each in items for form in each.forms):
        form.choices = {spelled.setdefault(plain(n), n): v for n, v in form.choices.items()}
        for name, value in form.choices.items():
            values[name] += [] if value is None or folded(value) in BLANKS else [value]
    prose = [name for name, given in values.items() if given and _is_prose(name, given, reading)]
    for _, each in items:
        each.forms = _with_texts(each.forms, prose)
    choices = {name: given for name, given in values.items() if given and name not in prose}
    # No other assessment stands in for the one that is asked for, though no person gave that.
    asked = reading.mapped("label") or reading.criterion or ""
    if named(asked, every) and not named(asked, choices):
        choices = {}
    criteria = _criteria(choices, items[0][1], source, reading)
    reason = _only_reason({n for _, each in items for f in each.forms for n in f.texts}, reading)
    for caveat in dict.fromkeys(each.caveat for _, each in items if each.caveat):
        reading.tell(f"{source}: {caveat}")
    own = {name: criteria[name] or items[0][1].item.get("criterion") for name in criteria}
    binary = (name for name in criteria if reading.shape(own[name]).scale.binary)
    as_truth = {name for name in binary if _is_one_or_zero(values[name], reading.of(own[name]))}
    for place, each in items:
        reading.skipped.update(each.left_out or ([] if each.forms else [NO_LABEL]))
        for form in each.forms:
            if not (names := [name for name in criteria if name in form.choices]):
                reading.skip(_cause(form, reading), next(iter(form.choices), None))
            for name in names:
                label = form.choices[name]
                written = Written(name, folded(label))
                if name in as_truth and written.word in ("0", "1"):
                    label = "PASS" if written.word == "1" else "FAIL"
                row = _row(each.item, form, name, criteria, reason, reading) | {WRITTEN: written}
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
    column = next((each for each in answers if is_rationale_for(each, name)), reason)
    more = dict(form.more)
    if column and not reading.mapped("rationale"):
        text = answers.pop(column, "")
        more["rationale"] = more.get("rationale") or text
    criterion = {"criterion": criteria[name]} if criteria[name] else {}
    return item | answers | more | criterion


def _criteria(
    values: Mapping[str, Sequence[Any]], first: Assessed, source: Path, reading: ReadOptions
) -> dict[str, str | None]:
    """The names that hold labels, each with its criterion. None leaves that to the row or flag."""
    asked = reading.criterion or first.item.get("criterion") or reading.mapped("criterion")
    two_valued = [
        name
        for name, given in values.items()
        if all(map(reading.of(name).understands, given)) or _is_one_or_zero(given, reading.of(name))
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
        wanted = [str(asked), *(() if first.exact or reading.others else spellings("label"))]
        if name := next(filter(None, (named(each, values) for each in wanted)), None):
            return {name: None}
        # One with a middle value is as likely to be the label as one without.
        likely = [
            n for n, v in values.items() if n in two_valued or any(map(reading.understands, v))
        ]
        if not reading.shape(asked).scale.binary:
            likely = [n for n, v in values.items() if any(reading.is_graded(x, asked) for x in v)]
        only, *others = likely or values
        if not (others or first.exact or reading.others or named(only, reading.criteria)):
            reading.tell(f"{source}: reading `{only}` as the label.")
            return {only: None}
    raise InputError(
        f"{source} has assessments named {', '.join(f'`{name}`' for name in values)}. "
        f"Say which is the label, as in --map {quote(f'label={(two_valued or [*values])[0]}')}."
    )


def _is_one_or_zero(values: Sequence[Any], reading: ReadOptions) -> bool:
    """These tools store a yes or a no so. A 1 among other numbers is a point on a scale."""
    unknown = {plain(str(value)) for value in values if not reading.understands(value)}
    return bool(unknown) and unknown <= {"0", "1"}


def _only_reason(texts: Collection[str], reading: ReadOptions) -> str | None:
    """A form with one box for text can call it anything."""
    free = set(texts) - {"note", *reading.columns.values()}
    likely = free if len(free) == 1 else set(filter(is_rationale, free))
    return likely.pop() if len(likely) == 1 else None


def _cause(form: Form, reading: ReadOptions) -> str:
    name = next(iter(form.choices), None)
    if name is None or form.choices[name] in (None, ""):
        return NO_LABEL
    if reading.criterion or reading.mapped("label"):
        return f"its criterion is `{name}`"
    return f"`{name}` is not PASS or FAIL, and has no guideline"
