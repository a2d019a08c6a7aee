"""How a user's column names and label spellings become ours."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from shlex import quote
from typing import Any

from ..criteria import Shape
from ..errors import InputError
from ..nested import ABSENT, at_path, leads, structure
from ..progress import note
from ..rows import normal_name
from ..scales import BINARY, FAIL, PASS, Scale
from .label_words import (
    BLANKS,
    NO,
    PASS_OR_FAIL,
    YES,
    UnknownLabel,
    folded,
    is_rationale,
)

Record = dict[str, Any]
Columns = dict[str, str | list[str]]
Wanted = tuple[str, str]

_USUAL = {
    "id": ("item_id", "row_id", "example_id", "sample_id", "uid"),
    "criterion": ("criteria",),
    "output": ("response", "answer", "completion", "generation", "text", "model_output", "outputs"),
    "context": ("input", "inputs", "prompt", "question"),
    "label": ("verdict", "judgement", "judgment", "rating", "pass", "passed", "human_label"),
    "rationale": ("reason", "explanation", "comment", "comments", "critique", "feedback"),
    "reason": ("rationale", "explanation"),
    "rater": ("annotator", "reviewer", "labeler", "labeller", "rater_id", "annotator_id"),
}
# The first of these that a file has is taken, and only where it has none of the usual names.
_RARER = {
    "output": ("actual_output", "reply"),
    "context": ("user_input", "query", "messages", "conversation", "conversations"),
    "rationale": ("reasoning", "justification"),
    "reason": ("reasoning", "justification"),
}
# Ragas keeps the question and the passages in two columns. Together they are the context.
PASSAGES = ("retrieved_contexts", "contexts")
_USUAL_SHAPE = Shape()
_OF_OUR_RATINGS = ("label", "output", "guideline", "rated_at")
_OF_WHO_RATED = ("rater", "ratings", "settled_by", "also_failed")
# Marks an item that went to Label Studio from rart, and came back.
RATED_HERE = "rart_item"
# Where a record keeps its label as the file had it.
WRITTEN = "rart_written"
NO_LABEL = "it has no label"
BY_MODEL = "a model or a script gave its label; --model-labels takes those"
BY_API = "its label came through the tool's API; if people gave it, add --api-labels"


@dataclass
class ReadOptions:
    """What the user says of a file. `skipped` counts the rows that were left out, by cause.

    A file must have the `columns` that are named. Those of `habits` are taken where it has them.
    `skips` are labels whose rows are left out. `criterion` is the one asked for, and `criteria`
    are the project's. `taken` gathers the columns that were read for each field.
    `shapes` has the inputs and the scale of each criterion that sets them. `means` gives the label
    that a value stands for. `others` are criteria that another reading of the file takes.
    With `model_labels`, those of models and scripts are read too. With `api_labels`, those that
    came through a tool's API are people's.
    """

    encoding: str | None = None
    columns: Mapping[str, str] = field(default_factory=dict[str, str])
    sheet: str | None = None
    passes: Sequence[object] = ()
    fails: Sequence[object] = ()
    habits: Mapping[str, str] = field(default_factory=dict[str, str])
    skipped: Counter[str] = field(default_factory=Counter[str])
    skips: Sequence[object] = ()
    criterion: str | None = None
    criteria: Collection[str] = ()
    taken: Columns = field(default_factory=dict[str, str | list[str]])
    shapes: Mapping[str, Shape] = field(default_factory=dict[str, Shape])
    means: Mapping[str, str] = field(default_factory=dict[str, str])
    others: Collection[str] = ()
    model_labels: bool = False
    api_labels: bool = False
    told: set[str] = field(default_factory=set[str])

    def __post_init__(self) -> None:
        passes, fails, self._skips = (
            set(map(folded, words)) for words in (self.passes, self.fails, self.skips)
        )
        if both := passes & fails:
            raise InputError(f"`{min(both)}` is given as both a pass and a fail. Choose one.")
        # One who says that yes is bad has said that no is good, in each of their spellings.
        is_turned = bool(fails.intersection(YES) or passes.intersection(NO))
        good, bad = (NO, YES) if is_turned else (YES, NO)
        self._said = dict.fromkeys(passes, PASS) | dict.fromkeys(fails, FAIL)
        if not self._said.keys().isdisjoint((*YES, *NO)):
            self._said = dict.fromkeys(good, PASS) | dict.fromkeys(bad, FAIL) | self._said
        for one, other in ("01", "10"):
            if one in self._said:
                self._said.setdefault(other, FAIL if self._said[one] == PASS else PASS)
        usual = PASS_OR_FAIL | dict.fromkeys(good, PASS) | dict.fromkeys(bad, FAIL)
        self._spellings = usual | self._said
        self._of: dict[str, ReadOptions] = {}
        self._means = {folded(value): label for value, label in self.means.items()}

    def of(self, criterion: object) -> "ReadOptions":
        """With the values that are given for one criterion alone, as in `--fail toxic=yes`."""
        name = plain(str(criterion or self.criterion))
        if name not in self._of:

            def own(values: Sequence[object]) -> list[object]:
                parts = (str(value).partition("=") for value in values)
                return [value for of, is_own, value in parts if is_own and plain(of) == name]

            passes, fails = own(self.passes), own(self.fails)
            self._of[name] = replace(self, passes=passes, fails=fails) if passes or fails else self
        return self._of[name]

    def says(self, word: str) -> bool:
        """Whether the user has said what this folded value means."""
        return word in self._said or word in self._means

    def tell(self, text: str) -> None:
        """Once, though a file may be read for each of several criteria."""
        if text not in self.told:
            self.told.add(text)
            note(text)

    def shape(self, criterion: object = None) -> Shape:
        """That of a row's criterion or, if it names none, of the one asked for."""
        name = criterion or self.criterion
        return self.shapes.get(normal_name(str(name)), _USUAL_SHAPE) if name else _USUAL_SHAPE

    @cached_property
    def input_names(self) -> list[str]:
        """The named inputs of all criteria."""
        own = (shape.inputs for shape in self.shapes.values() if not shape.inputs.usual)
        return list(dict.fromkeys(name for inputs in own for name in inputs.names))

    def label(self, value: object, place: str, scale: Scale = BINARY) -> str | None:
        """One of the scale's labels or ERROR, or None for a blank or for one that is skipped."""
        word = "" if value is None else folded(value)
        if self.skipping(word, scale):
            return None
        if label := word and self._on(scale, value):
            return label
        if word in (*BLANKS, "error"):
            return "ERROR" if word == "error" else None
        shown = str(value)[:60]
        skip = f"To leave out the rows that have it, give --skip {quote(shown)}."
        if not scale.binary:
            raise InputError(
                f"{place}: the label `{shown}` is not {scale.listed}. Correct it, or say what it "
                f"means, as in --label {quote(f'{shown}={scale.labels[0]}')}. {skip}"
            )
        example = "--pass 1 --fail 0" if word in ("0", "1") else "--pass good --fail bad"
        raise UnknownLabel(
            f"{place}: is the label `{shown}` a PASS or a FAIL? "
            f"Correct it, or say which values are which, as in {example}. {skip}"
        )

    def _on(self, scale: Scale, value: object) -> str | None:
        if (word := folded(value)) in self._means:
            return scale.find(self._means[word])
        if scale.binary:
            return self._spellings.get(word)
        return scale.find(value) or scale.spellings.get(word)

    def skipping(self, label: object, scale: Scale) -> str | None:
        """Why rows with this label are left out, if they are."""
        word = folded(label)
        if word in self._skips:
            return f"its label is `{word}`"
        is_tie = word in scale.ties and word not in self._means
        return "its label is a tie" if is_tie else None

    def is_graded(self, label: object, criterion: object = None) -> bool:
        """Whether it is one of the criterion's grades or choices."""
        scale = self.shape(criterion).scale
        return not scale.binary and bool(self._on(scale, label))

    def understands(self, label: object) -> bool:
        """Whether it is a PASS, a FAIL, or one to skip."""
        return folded(label) in self._skips or bool(self._on(BINARY, label))

    def unwanted(self, criterion: object) -> str | None:
        """Why the rows of a criterion are left out, if they are."""
        asked = self.criterion and normal_name(self.criterion)
        is_other = criterion and asked and normal_name(str(criterion)) != asked
        return f"its criterion is `{criterion}`" if is_other else None

    def skip(self, cause: str, criterion: object = None) -> None:
        """Count a row that is left out, unless another reading of the file takes its criterion."""
        if not named(normal_name(str(criterion)), self.others):
            self.skipped[cause] += 1

    def mapped(self, name: str) -> str | None:
        """What the user says that a field's column is."""
        return self.columns.get(name) or self.habits.get(name)

    def has(self, name: str, names: Collection[str]) -> bool:
        """Whether the field is in one of these columns."""
        wanted = self.mapped(name)
        if wanted and _mapped(name, wanted, names):
            return True
        return name not in self.columns and any(plain(each) in spellings(name) for each in names)

    def known(self, fields: Iterable[str]) -> set[str]:
        """The names, as `plain` gives them, by which a table's header can be told."""
        usual = {name for each in fields for name in spellings(each)}
        given = [*self.columns.values(), *self.habits.values(), *self.input_names]
        return usual | {plain(part) for each in given for part in (each, *each.split(","))}

    def given(self, names: Collection[str], fields: Collection[str]) -> Columns:
        """The column of each field that the user has mapped."""
        found: Columns = {}
        # What rart wrote for its raters has our names, whatever the batch's columns were.
        for name, wanted in {**({} if _is_ours(names) else self.habits), **self.columns}.items():
            if name in fields and (
                column := _mapped(name, wanted, names, in_part=name in self.columns)
            ):
                found[name] = column
        return found

    def refuse_unknown(self, fields: Collection[str]) -> None:
        known = list(dict.fromkeys([*fields, *self.input_names]))
        for name in self.columns:
            if name not in known:
                raise InputError(f"--map {name}: that is no field. Use one of {', '.join(known)}.")

    def match(
        self, names: Collection[str], fields: Collection[str], place: str, scale: Scale = BINARY
    ) -> Columns:
        """The column of each field: the mapped one, its namesake, or one with a usual name."""
        found = self.given(names, fields)
        guessed = [name for name in fields if name not in found and name not in self.columns]
        # An item's own `annotator` says nothing of who answered on the page, nor does a claim's
        # `Settled by` settle a label.
        exact = _OF_WHO_RATED if _is_ours(names) else ("settled_by",)
        guessed = [name for name in guessed if name in names or name not in exact]
        for usual in (False, True):
            for name in guessed:
                wanted = _USUAL.get(name, ()) if usual else (name,)
                free = [n for n in names if plain(n) in wanted and n not in found.values()]
                free = [name] if name in free else free
                if free and name not in found:
                    found[name] = _sole(name, free, place)
        rarer = _RARER | {"label": [*filter(None, [self.criterion]), *scale.columns]}
        for name in guessed:
            free = [n for n in names if n not in found.values()]
            if column := _first(rarer.get(name, ()), free):
                found.setdefault(name, column)
        if "rationale" in guessed and "rationale" not in found:
            free = [n for n in names if n not in found.values() and is_rationale(n)]
            if free:
                found["rationale"] = _sole("rationale", free, place)
        if "context" in guessed and (passages := _first(PASSAGES, names)):
            question = str(found.get("context", ""))
            if plain(question) != "context":
                found["context"] = [question, passages] if question else passages
        return found

    def unmet(self, record: Record, among: Iterable[Wanted] | None = None) -> list[Wanted]:
        """Each field and column, of those named by the user or of `among`, that the row lacks."""
        lacking: list[Wanted] = []
        for name, wanted in self.columns.items() if among is None else among:
            whole = name != "context" or named(wanted, record)
            for part in [wanted] if whole else map(str.strip, wanted.split(",")):
                column = _column(part, record)
                if not column or at_path(record, column) is ABSENT:
                    lacking.append((name, part))
        return lacking


def spellings(name: str) -> tuple[str, ...]:
    """What a field's column may be called, as `plain` gives it."""
    return name, *_USUAL.get(name, ()), *_RARER.get(name, ()), *PASSAGES * (name == "context")


def renamed(record: Record, columns: Columns) -> Record:
    """Other columns are kept. One whose name a mapped column takes becomes `original_NAME`."""
    ours: Record = {}
    for name, column in columns.items():
        if isinstance(column, list):
            parts = {part: _context_at(record, part) for part in column}
            ours[name] = {part: value for part, value in parts.items() if value is not ABSENT}
        elif name == "context" or column not in record:
            value = _context_at(record, column) if name == "context" else at_path(record, column)
            if value is not ABSENT:
                ours[name] = value
        else:
            ours[name] = record[column]
    taken = columns.values()
    return {
        f"original_{n}" if n in columns else n: v for n, v in record.items() if n not in taken
    } | ours


def _context_at(record: Record, column: str) -> Any:
    value = record[column] if column in record else at_path(record, column)
    return structure(value) if plain(column) in PASSAGES else value


@lru_cache(4096)
def plain(name: str) -> str:
    return re.sub(r"[\s-]+", "_", folded(name))


def named(wanted: str, names: Collection[str]) -> str | None:
    """The column of that name, in any case."""
    return (
        wanted if wanted in names else next((n for n in names if plain(n) == plain(wanted)), None)
    )


def _is_ours(names: Collection[str]) -> bool:
    return RATED_HERE in names or all(name in names for name in _OF_OUR_RATINGS)


def _sole(name: str, columns: Sequence[str], place: str) -> str:
    if columns[1:]:
        raise InputError(
            f"{place}: is the {name} in `{columns[0]}` or in `{columns[1]}`? "
            f"Say which, as in --map {quote(f'{name}={columns[0]}')}."
        )
    return columns[0]


def _first(wanted: Iterable[str], names: Collection[str]) -> str | None:
    return next(filter(None, (named(each, names) for each in wanted)), None)


def _column(wanted: str, names: Collection[str]) -> str | None:
    """The column of that name, or a dotted path that starts in one."""
    if found := named(wanted, names):
        return found
    if any(leads(name, wanted) for name in names):
        return wanted
    first, _, rest = wanted.partition(".")
    return f"{found}.{rest}" if rest and (found := named(first, names)) else None


def _mapped(
    name: str, wanted: str, names: Collection[str], *, in_part: bool = False
) -> str | list[str] | None:
    """A context can be of several columns. With `in_part`, a row need not have them all."""
    if name != "context" or "," not in wanted or named(wanted, names):
        return _column(wanted, names)
    parts = [_column(part.strip(), names) for part in wanted.split(",")]
    return list(filter(None, parts)) if in_part or all(parts) else None
