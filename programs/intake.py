"""The one way in for items to judge: from a file, a request or a call in Python.

An item is refused if a judge would see less of it than of the rows that people labelled.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from shlex import quote
from typing import Any, Self, TypeVar

from pydantic import ValidationError

from ..data.benchmark import CONTEXT, IN_EACH, Shares
from ..data.criteria import Shape
from ..data.errors import InputError, explain
from ..data.inputs import Inputs
from ..data.items import Item
from ..data.progress import bar, note
from ..data.readers.named_inputs import TEXTS, Finder, Found, beside, lacking
from ..data.readers.read_options import ReadOptions, Record, named, plain, renamed
from ..data.readers.row_files import Located, Prepare, iter_rows
from ..data.readers.turns import CHAT_COLUMNS, awaits_reply, split_chat
from ..data.rows import Context
from ..data.rules import Rule, values_at
from .frozen import Origin

OUTPUT = "output"
EMPTY = "The output is empty."
_INSIDE = f"{CONTEXT}."
# A field may be empty in a few items by chance. Empty in all of this many, it was never filled.
_MANY = 10

ItemT = TypeVar("ItemT", bound=Item)


class NoItems(InputError):
    """The file is sound, and has nothing to judge."""


@dataclass(frozen=True)
class Expected:
    """What one judge reads, and the share of its labelled rows that had each field of context.

    `fitted` says that it was tuned or measured on those rows.
    """

    shape: Shape
    fields: Mapping[str, float] = field(default_factory=dict[str, float])
    fitted: bool = False

    @classmethod
    def of_export(cls, shape: Shape, found: Origin) -> Self:
        return cls(shape, found.context_fields or {}, found.tuned or bool(found.test_rows))


@dataclass(frozen=True)
class Intake:
    """Makes one `Item` of what several judges read: a context, and the one output to judge.

    With `retries` there is a generator. `habits` is the project's `[labels] map`. Fields in
    `allowed` may be missing. Intakes that share `said` give each note once between them.
    """

    judges: Mapping[str, Expected]
    rules: Sequence[Rule] = ()
    retries: int = 0
    habits: Mapping[str, str] = field(default_factory=dict[str, str])
    allowed: Collection[str] = ()
    said: set[str] = field(default_factory=set[str], compare=False)

    def __post_init__(self) -> None:
        for name in self.allowed:
            if name.partition(".")[0] not in (*TEXTS, *self._ruled):
                raise InputError(
                    f"--allow-missing {name}: give output, context, a rule's field, "
                    f"or a key as in context.{name}."
                )

    @property
    def writes_first(self) -> bool:
        return bool(self.retries) or OUTPUT in self.allowed

    def read(
        self,
        path: Path,
        reading: ReadOptions,
        model: type[ItemT] = Item,
        prepare: Prepare | None = None,
    ) -> Iterator[Located[ItemT]]:
        """A file's items. What only the whole file shows is refused after the last of them."""
        shapes = {**reading.shapes} | {name: each.shape for name, each in self.judges.items()}
        reading = replace(reading, habits={**self.habits, **reading.habits}, shapes=shapes)
        rows = iter_rows(path, model, reading, prepare, arrange=self._row if self._named else None)
        unmet = [r for r in self.rules if not r.on_output and r.field not in self.allowed]
        nowhere, unfilled = list(self._due), [n for n in self._due if self._due[n] >= IN_EACH]
        count, first, unseen = 0, None, dict[str, None]()
        with bar(f"Reading {path.name}", None, "item") as progress:
            for found in rows:
                item, absent = found.row, self._absent(found.row)
                if fault := self._without_output(item, self.writes_first):
                    raise InputError(f"{found.place}: {fault} {self._output_flags(item)}")
                if fault := self._without_context(item, absent):
                    raise InputError(f"{found.place}: {fault} {self._context_flags(item, absent)}")
                count, first = count + 1, first or item
                nowhere = [name for name in nowhere if name in absent]
                unfilled = [name for name in unfilled if not _filled(item, name)]
                unmet = [rule for rule in unmet if not values_at(dict(item), rule.field)]
                unseen |= dict.fromkeys(self._unseen(item))
                progress.update()
                yield found
        if not first:
            whose = f" for `{reading.criterion}`" * bool(reading.criterion)
            due = _listed(["id", *(sorted(self._names) or TEXTS)])
            raise NoItems(f"{path} has no items{whose}. Give rows with {due}.")
        lost = nowhere or unfilled * (count >= _MANY)
        if lost and (self._fitted or unseen or lost != [CONTEXT]):
            how = "missing here" if nowhere else f"empty in all {count:,} items"
            raise InputError(f"{path}: {_lacking(lost, how)} {self._context_flags(first, lost)}")
        for rule in unmet:
            raise InputError(
                f"{path}: no item has `{rule.field}`, which the rule `{rule.name}` checks. "
                f"Correct its `field` in rart.toml, or add {_allow([rule.field])}."
            )
        if unseen:
            self._say(f"The judges do not see these fields of {path.name}: {_listed(unseen)}.")

    def request(self, body: Record, default_id: str, *, only_judge: bool) -> Item:
        """A request's body as an item."""
        return self._one(
            {"id": default_id} | body,
            self.writes_first and not only_judge,
            "Send it, or name the field that holds it with `map` in [labels].",
            lambda absent: f"start the service with {_allow(absent)}",
        )

    def call(self, context: Context | None, output: str | None, fields: Record) -> Item:
        """The arguments of a call in Python as an item. None stands for one that is not given."""
        given = {n: v for n, v in zip(TEXTS, (context, output), strict=True) if v is not None}
        return self._one(
            {"id": "item"} | fields | given,
            self.writes_first,
            "Give it under that name.",
            lambda absent: f"set allow_missing={absent}",
        )

    def to_write_from(self, item: Item) -> Context:
        """All that any judge reads of an item, but for the output."""
        if not (self._named and self._plain):
            return item.context
        inputs = {n: v for n, v in (item.model_extra or {}).items() if n in self._names}
        return ({"context": item.context} if item.context else {}) | inputs or item.context

    def _one(
        self, record: Record, writes: bool, mend: str, allow: Callable[[list[str]], str]
    ) -> Item:
        """Its fields are found as a file's columns are, and kept."""
        # A caller's `item_id` is not taken for the id, unless the project says so.
        fields = ["id"] * ("id" in self.habits)
        if self._named:
            held, found = self._arranged(self._finder, record, "The item", writes)
            record = beside(found.rest, held)
        else:
            fields += TEXTS
        columns = self._finder.reading.match(list(record), fields, "The item")
        try:
            item = Item.model_validate(record | renamed(record, columns))
        except ValidationError as error:
            raise InputError(f"{explain(error)}. Correct it.") from None
        if fault := self._without_output(item, writes):
            write = f" To have it written, {allow([OUTPUT])}." * bool(writes and item.context)
            raise InputError(f"{fault} {mend}{write}")
        if fault := self._without_context(item, absent := self._absent(item)):
            raise InputError(f"{fault} {mend} To judge without it, {allow(absent)}.")
        return item

    # What the judges and the rules read.

    @cached_property
    def _finder(self) -> Finder:
        return Finder(ReadOptions(habits=self.habits))

    @cached_property
    def _named(self) -> dict[str, Inputs]:
        each = {name: judge.shape.inputs for name, judge in self.judges.items()}
        return {name: inputs for name, inputs in each.items() if not inputs.usual}

    @cached_property
    def _plain(self) -> list[Expected]:
        return [judge for judge in self.judges.values() if judge.shape.inputs.usual]

    @cached_property
    def _names(self) -> set[str]:
        return {name for inputs in self._named.values() for name in inputs.names}

    @cached_property
    def _ruled(self) -> set[str]:
        return {rule.field.partition(".")[0] for rule in self.rules if not rule.on_output}

    @cached_property
    def _due(self) -> Shares:
        """The plain judges' fields. A named input is due whatever share of the labels had it."""
        shares: Shares = {}
        for judge in self._plain:
            for name, share in judge.fields.items():
                if name not in self.allowed and CONTEXT not in self.allowed:
                    shares[name] = max(share, shares.get(name, 0))
        return shares

    @cached_property
    def _keys(self) -> list[str]:
        return [name.removeprefix(_INSIDE) for name in self._due if name != CONTEXT]

    @cached_property
    def _fitted(self) -> bool:
        return any(judge.fitted and CONTEXT in judge.fields for judge in self._plain)

    # Named inputs, as a context and an output.

    def _row(self, finder: Finder, record: Record, place: str) -> tuple[Record, Found]:
        try:
            return self._arranged(finder, record, place, self.writes_first)
        except InputError as error:
            raise InputError(f"{place}: {str(error).removeprefix(f'{place}: ')}") from None

    def _arranged(
        self, finder: Finder, record: Record, place: str, writes: bool
    ) -> tuple[Record, Found]:
        """The context holds every judge's inputs but the output.

        A judge that reads a plain `context` must see just that. Beside such a judge, the named
        inputs are fields of the item instead. Those that a rule reads always are.
        """
        found = {name: finder.find(record, each, place) for name, each in self._named.items()}
        wanted: dict[str, Record] = {}
        context: Any = {}
        outputs: list[str | None] = []
        for criterion, each in found.items():
            inputs = self._named[criterion]
            wanted[criterion], has_output = _with_output(inputs, each, writes)
            for name in replace(each, values=wanted[criterion]).missing(inputs):
                if finder is not self._finder:
                    raise InputError(lacking(name, inputs, list(record), criterion))
                judge = f"the judge of `{criterion}`" if criterion else "the judge"
                raise InputError(
                    f"`{name}` is missing, and {judge} reads {', '.join(inputs.names)}. "
                    "Give it under that name."
                )
            own, output = inputs.split(wanted[criterion])
            context = context | own if context else own
            outputs.append(output if has_output else None)
        held: Record = {"context": context, "output": outputs[0]}
        parts = list(found.values())
        if self._plain:
            parts.append(texts := _plain_texts(finder, record, place))
            held = {n: v for n, v in context.items() if n not in TEXTS}
            held |= {"output": outputs[0]} | texts.values
        values = {name: value for each in found.values() for name, value in each.values.items()}
        held |= {name: values[name] for name in self._ruled & values.keys() - {*TEXTS, *held}}
        if len(self.judges) > 1:
            self._refuse_two_outputs(held, wanted)
        rest = {n: v for n, v in parts[0].rest.items() if all(n in each.rest for each in parts)}
        columns = {name: column for each in parts for name, column in each.columns.items()}
        return held, Found(values, rest, columns)

    def _refuse_two_outputs(self, held: Record, wanted: Mapping[str, Record]) -> None:
        """Each judge must get back from the item what the record gave it."""
        for criterion, values in wanted.items():
            inputs = self._named[criterion]
            given = inputs.join(held.get("context", ""), held["output"] or "", held)
            for name in (name for name in inputs.names if given[name] != values[name]):
                raise InputError(
                    f"the gate's criteria differ on what the output is, so `{criterion}` would not "
                    f"see this `{name}`. A gate judges one output: make them agree, or run "
                    f"`{criterion}` alone with --criterion."
                )

    # What an item lacks.

    def _absent(self, item: Item) -> list[str]:
        """A field that is given as empty is not absent."""
        context, keys = item.context, self._keys
        if not keys:
            return [] if CONTEXT in item.model_fields_set else list(self._due)
        if isinstance(context, dict):
            return [_INSIDE + key for key in keys if not named(key, context)]
        # One column that is mapped to the context loses its name.
        if context and not keys[1:] and not named(keys[0], item.model_extra or {}):
            return []
        return [_INSIDE + key for key in keys]

    def _without_output(self, item: Item, writes: bool) -> str | None:
        given = OUTPUT in item.model_fields_set
        if (item.output or "").strip() or (given and not (writes and self.retries)):
            return None
        if not writes:
            return "there is no `output` to judge."
        if not self.to_write_from(item):
            return "there is no `output` to judge, and no `context` to write from."
        if not given and OUTPUT not in self.allowed and (prose := self._prose(item)):
            return f"there is no `output`. Is it in `{prose[0]}`, or for the generator to write?"
        return None

    def _without_context(self, item: Item, absent: Sequence[str]) -> str | None:
        due = [name for name in absent if self._due[name] >= IN_EACH]
        if not due or any(not r.on_output and r.breach(dict(item)) for r in self.rules):
            return None
        if due != [CONTEXT] or self._fitted or self._unseen(item):
            return _lacking(due, "missing here")
        # Nothing was left out of this item, and no figure of the judges rests on the labels.
        self._say("Warning: the labelled rows have a `context`, and an item is judged with none.")
        return None

    def _unseen(self, item: Item) -> list[str]:
        """The fields that hold text or more, and that neither a judge nor a rule reads."""
        if not item.model_extra:
            return []
        read = {*self._ruled, *self._names, *(item.context if type(item.context) is dict else ())}
        return [
            name
            for name, value in item.model_extra.items()
            if value and isinstance(value, str | list | dict) and name not in read
        ]

    def _prose(self, item: Item) -> list[str]:
        """The unseen fields that read as sentences do, unlike a locale, a date or a URL."""
        texts = {name: (item.model_extra or {})[name] for name in self._unseen(item)}
        return [
            name
            for name, text in texts.items()
            if isinstance(text, str) and (text.split()[2:] or (text[10:] and not text.isascii()))
        ]

    def _output_flags(self, item: Item) -> str:
        guess = [*self._prose(item), *self._unseen(item), "COLUMN"][:1]
        write = f", or have the generator write it with {_allow([OUTPUT])}"
        write *= bool(item.context) and type(item) is Item
        return f"{_has(item)} Name the output's column, as in {_map(OUTPUT, guess)}{write}."

    def _context_flags(self, item: Item, absent: Sequence[str]) -> str:
        columns = self._keys or self._unseen(item)[:1] or ["COLUMN"]
        names = ", under the names that they have in the labels" * bool(self._keys)
        return (
            f"{_has(item)} Give the context's columns{names}, as in {_map(CONTEXT, columns)}. "
            f"To judge without it, add {_allow(absent)}."
        )

    def _say(self, text: str) -> None:
        if text not in self.said:
            self.said.add(text)
            note(text)


def _with_output(inputs: Inputs, found: Found, writes: bool) -> tuple[Record, bool]:
    """A judge's inputs, with an empty output if that is to be written, and whether it was given."""
    judged, values = inputs.judged[0], found.values
    if writes and judged not in values and inputs.others and plain(judged) not in CHAT_COLUMNS:
        return values | {judged: ""}, False
    if writes and awaits_reply(chat := values.get(judged, [])):
        return values | {judged: [*chat, {"role": "assistant", "content": ""}]}, False
    return values, True


def _plain_texts(finder: Finder, record: Record, place: str) -> Found:
    record = split_chat(record, finder.reading)
    columns = finder.reading.match(list(record), TEXTS, place)
    rest = renamed(record, columns)
    return Found({name: rest.pop(name) for name in TEXTS if name in rest}, rest, columns)


def _filled(item: Item, name: str) -> bool:
    value: Any = item.context
    if name != CONTEXT and isinstance(item.context, dict):
        value = item.context.get(named(name.removeprefix(_INSIDE), item.context) or "")
    return value not in (None, "", [], {})


def _lacking(fields: Sequence[str], how: str) -> str:
    return f"the judge's labelled rows had {_listed(fields)}, which is {how}."


def _has(item: Item) -> str:
    return f"The row has: {', '.join(sorted(item.model_fields_set))}."


def _listed(names: Collection[str]) -> str:
    more = f" and {len(names) - 10:,} more" * (len(names) > 10)
    return ", ".join(f"`{name}`" for name in list(names)[:10]) + more


def _map(name: str, columns: Sequence[str]) -> str:
    return f"--map {quote(name + '=' + ','.join(columns))}"


def _allow(fields: Sequence[str]) -> str:
    return " ".join(f"--allow-missing {quote(name)}" for name in fields)
