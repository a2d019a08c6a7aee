"""Finding a judge's named inputs among the columns of a row."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from shlex import quote
from typing import Any

from ..errors import InputError, suggest
from ..inputs import PAIR, Inputs
from ..nested import as_object, structure
from .read_options import PASSAGES, Columns, ReadOptions, Record, named, plain, renamed, spellings
from .turns import CHAT_COLUMNS, is_chat, split_chat

TEXTS = ("context", "output")
_SIDES = ("response", "answer", "completion", "text")


@dataclass(frozen=True)
class Found:
    """The inputs that a row has, its other columns, and the column of each input."""

    values: Record
    rest: Record
    columns: Columns

    def missing(self, inputs: Inputs) -> list[str]:
        return [name for name in required(inputs) if name not in self.values]

    def held(self, inputs: Inputs) -> Record:
        """As a row holds them."""
        return dict(zip(TEXTS, inputs.split(self.values), strict=True))


@dataclass
class Finder:
    """With `cells`, the rows are a table's, where a list or an object can only be text."""

    reading: ReadOptions
    cells: bool = False
    _matched: dict[tuple[Inputs, tuple[str, ...]], Columns] = field(
        default_factory=dict[tuple[Inputs, tuple[str, ...]], Columns]
    )

    def find(self, record: Record, inputs: Inputs, place: str) -> Found:
        record = unpacked(record, inputs)
        if _is_reply(inputs.judged[0]) and not named(inputs.judged[0], record):
            record = split_chat(record, self.reading, inputs.judged[0])
        key = (inputs, tuple(record))
        if (columns := self._matched.get(key)) is None:
            columns = self._columns(key[1], inputs, place)
            if len(self._matched) < 1000:
                self._matched[key] = columns
        rest = renamed(record, columns)
        values = {name: rest.pop(name, None) for name in columns}
        values = {n: self._value(n, v, inputs) for n, v in values.items() if v is not None}
        return Found(values, rest, columns)

    def _columns(self, names: Sequence[str], inputs: Inputs, place: str) -> Columns:
        """The mapped column, or the namesake, or else one with a usual name for such an input."""
        reading = self.reading
        found = _only(reading, inputs.names).given(names, inputs.names)
        for name in inputs.names:
            free = [n for n in names if n not in found.values()]
            if name not in (*found, *reading.columns) and (column := named(name, free)):
                found[name] = column
        for name in (n for n in inputs.names if n not in (*found, *reading.columns)):
            free = [n for n in names if n not in found.values()]
            if column := self._usual(name, free, inputs, place):
                found[name] = column
        return found

    def _usual(
        self, name: str, free: Sequence[str], inputs: Inputs, place: str
    ) -> str | list[str] | None:
        if name in PAIR:
            alike = [f"{word}_{name[-1]}" for word in _SIDES]
        elif plain(name) in ("passages", *PASSAGES):
            alike = PASSAGES
        else:
            role = "output" if name in inputs.judged else "context"
            peers = inputs.judged if name in inputs.judged else inputs.others
            if [n for n in peers if plain(n) in spellings(role)] != [name]:
                return None
            if name != "context":
                free = [n for n in free if plain(n) not in PASSAGES]
            try:
                return _only(self.reading, [role]).match(free, [role], place).get(role)
            except InputError as error:
                raise InputError(str(error).replace(f"--map {role}=", f"--map {name}=")) from None
        return next(filter(None, (named(each, free) for each in alike)), None)

    def _value(self, name: str, value: Any, inputs: Inputs) -> Any:
        """A reply that looks like JSON stays the text that it was."""
        parsed = structure(value)
        is_text = name in inputs.judged and (_is_reply(name) or name in PAIR)
        is_listed = self.cells or plain(name) in PASSAGES
        return parsed if is_chat(parsed) or (is_listed and not is_text) else value


def required(inputs: Inputs) -> tuple[str, ...]:
    """A pair may come with no context, as one output may."""
    return (
        inputs.judged if inputs.others == ("context",) and inputs.judged == PAIR else inputs.names
    )


def lacking(name: str, inputs: Inputs, columns: Collection[str], criterion: str | None) -> str:
    """What to say of a row that has no such input."""
    judge = f"the judge of `{criterion}`" if criterion else "the judge"
    reads = f"{judge} reads {', '.join(inputs.names)}"
    if named(name, columns):
        return f"`{name}` is null, and {reads}. Fill it in, or give --map {name}=COLUMN."
    return (
        f"`{name}` is missing, and {reads}.{suggest(name, columns)} The row has: "
        f"{', '.join(columns)}. Add it, or give --map {quote(f'{name}=COLUMN')}."
    )


def beside(rest: Record, held: Mapping[str, Any]) -> Record:
    """A column whose name the context or the output takes becomes `original_NAME`."""
    return {f"original_{n}" if n in held else n: v for n, v in rest.items()} | dict(held)


def as_stored(record: Record, inputs: Inputs) -> Record:
    """A line of labels.jsonl as a row holds it, also if it was stored under other inputs."""
    if inputs.usual:
        return record
    rest = unpacked(record, inputs)
    values = {name: rest.pop(name) for name in inputs.names if rest.get(name) is not None}
    absent = [name for name in inputs.others if name not in values]
    if len(absent) == 1 and rest.get("context"):
        values[absent[0]] = rest.pop("context")
    if inputs.others and inputs.judged != PAIR and "output" in rest:
        values.setdefault(inputs.judged[0], rest["output"])
    for name in required(inputs):
        if name not in values:
            raise InputError(f"`{name}` is missing, and the judge reads {', '.join(inputs.names)}")
    held = Found(values, rest, {}).held(inputs)
    return beside({n: v for n, v in rest.items() if n not in held or v not in ("", held[n])}, held)


def unpacked(record: Record, inputs: Inputs) -> Record:
    """Inputs that lie in a `context` and an `output`, as columns of their own.

    That is how rart's own files hold them, and how other tools' traces are read.
    """
    flat = dict(record)
    context = structure(record.get("context"))
    inside = as_object(context)
    if inputs.judged == PAIR:
        pair = as_object(record.get("output"))
        if pair.keys() == set(PAIR):
            flat = pair | {n: v for n, v in flat.items() if n != "output"}
        if inputs.others == ("context",):
            return flat
    whole = isinstance(context, dict) and inside.keys() >= set(inputs.others)
    # An input that is itself named `context` is that column, unless the column holds the others.
    if "context" in inputs.names and not (whole and "output" in record):
        return flat
    if whole or inside.keys() & set(inputs.names):
        flat.pop("context")
        flat = inside | flat
    name, output = inputs.judged[0], record.get("output")
    if name in PAIR or not isinstance(output, str) or (name not in TEXTS and name in record):
        return flat
    if name in inside and (inside[name] is None or is_chat(inside[name])):
        value = _answered(inside[name], output) if inside[name] else _parsed(output)
    elif is_chat(context) and (not inputs.others or plain(name) in CHAT_COLUMNS):
        value = _answered(structure(flat.pop("context")), output)
    elif whole and name not in inside:
        value = output
    else:
        return flat
    return {n: v for n, v in flat.items() if n != "output"} | {name: value}


def _answered(chat: list[Any], reply: str) -> list[Any]:
    """A stored chat ends in an empty turn for the reply. A trace's ends before the reply."""
    last = as_object(chat[-1])
    if last.get("role") == "assistant" and last.get("content") == "":
        return [*chat[:-1], last | {"content": reply}]
    return [*chat, {"role": "assistant", "content": reply}]


def _parsed(text: str) -> Any:
    return Inputs(("value",)).join({"value": None}, text)["value"]


def _is_reply(name: str) -> bool:
    return plain(name) in spellings("output")


def _only(reading: ReadOptions, fields: Collection[str]) -> ReadOptions:
    return replace(reading, columns={n: c for n, c in reading.columns.items() if n in fields})
