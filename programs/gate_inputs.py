"""The named inputs of a gate's judges, as one item with a context and one output."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from ..data.answers import why_no_sides
from ..data.criteria import Shape
from ..data.errors import InputError
from ..data.formats.turns import CHAT_COLUMNS, awaits_reply, split_chat
from ..data.inputs import Inputs
from ..data.items import Item
from ..data.named_inputs import TEXTS, Finder, Found
from ..data.read_options import Columns, Record, plain, renamed
from ..data.rows import Context
from ..data.rules import Rule
from ..data.scales import Scale


class Lacking(InputError):
    """An item has no such input. How to name its column depends on where the item came from."""

    def __init__(self, name: str, criterion: str) -> None:
        super().__init__(f"`{name}` is missing")
        self.name, self.criterion = name, criterion


def why_no_gate(criterion: str, scale: Scale) -> str | None:
    """Why a judge on this scale cannot pass or fail an output, with the next step."""
    why = why_no_sides(criterion, scale)
    if why and scale.kind == "graded":
        return (
            f"{why} Then run `rart rubric approve {criterion}`. "
            "Or choose other criteria with --criterion."
        )
    return why


@dataclass(frozen=True)
class GateInputs:
    """The context holds every judge's inputs but the output.

    A judge that reads a plain `context` must see just that. Beside such a judge, the named inputs
    are fields of the item instead. Those in `kept` always are, for the rules that read them.
    """

    judges: Mapping[str, Inputs]
    kept: Collection[str] = ()

    @classmethod
    def of(cls, shapes: Mapping[str, Shape], rules: Sequence[Rule]) -> Self:
        read = {rule.field.partition(".")[0] for rule in rules if not rule.on_output}
        return cls({name: shape.inputs for name, shape in shapes.items()}, read)

    @cached_property
    def named(self) -> dict[str, Inputs]:
        return {name: inputs for name, inputs in self.judges.items() if not inputs.usual}

    @cached_property
    def names(self) -> set[str]:
        return {name for inputs in self.named.values() for name in inputs.names}

    @property
    def mixed(self) -> bool:
        return len(self.named) < len(self.judges)

    @property
    def output(self) -> str:
        """The name under which an item has the text to judge."""
        names = {inputs.judged[0] for inputs in self.judges.values()}
        return min(names) if names and not self.mixed else "output"

    def to_write_from(self, item: Item) -> Context:
        """All that any judge reads of an item, but for the output."""
        if not (self.named and self.mixed):
            return item.context
        named = {n: v for n, v in (item.model_extra or {}).items() if n in self.names}
        return ({"context": item.context} if item.context else {}) | named or item.context

    def arrange(
        self, finder: Finder, record: Record, place: str, *, writes: bool
    ) -> tuple[Record, Found]:
        """With `writes`, an item may leave its output for the generator to write."""
        found = {name: finder.find(record, each, place) for name, each in self.named.items()}
        wanted: dict[str, Record] = {}
        context: Record = {}
        outputs: list[str | None] = []
        for criterion, each in found.items():
            wanted[criterion], has_output = self._values(criterion, each, writes)
            own, output = self.named[criterion].split(wanted[criterion])
            context |= own
            outputs.append(output if has_output else None)
        held: Record = {"context": context, "output": outputs[0]}
        parts = list(found.values())
        if self.mixed:
            parts.append(plain_texts := _plain_texts(finder, record, place))
            beside = {name: value for name, value in context.items() if name not in TEXTS}
            held = beside | {"output": outputs[0]} | plain_texts.values
        values = {name: value for each in found.values() for name, value in each.values.items()}
        held |= {name: values[name] for name in {*self.kept} & values.keys() - {*TEXTS, *held}}
        self._check(held, wanted)
        rest = {n: v for n, v in parts[0].rest.items() if all(n in each.rest for each in parts)}
        columns: Columns = {n: column for each in parts for n, column in each.columns.items()}
        return held, Found(values, rest, columns)

    def _values(self, criterion: str, found: Found, writes: bool) -> tuple[Record, bool]:
        """One judge's inputs, with an empty output if there is none yet, and whether there is."""
        inputs = self.named[criterion]
        (judged,) = inputs.judged
        can_write = writes and bool(inputs.others) and plain(judged) not in CHAT_COLUMNS
        for name in found.missing(inputs):
            if name != judged or not can_write:
                raise Lacking(name, criterion)
        if judged not in found.values:
            return found.values | {judged: ""}, False
        if writes and awaits_reply(chat := found.values[judged]):
            return found.values | {judged: [*chat, {"role": "assistant", "content": ""}]}, False
        return found.values, True

    def _check(self, held: Record, wanted: Mapping[str, Record]) -> None:
        """Each judge must get back from the item what the record gave it."""
        if len(self.judges) == 1:
            return
        output: Any = held["output"]
        for criterion, values in wanted.items():
            inputs = self.named[criterion]
            given = inputs.join(held.get("context", ""), output or "", held)
            for name in (name for name in inputs.names if given[name] != values[name]):
                raise InputError(
                    f"the gate's criteria differ on what the output is, so `{criterion}` would not "
                    f"see this `{name}`. A gate judges one output: make them agree, or run "
                    f"`{criterion}` alone with --criterion."
                )


def _plain_texts(finder: Finder, record: Record, place: str) -> Found:
    record = split_chat(record, finder.reading)
    columns = finder.reading.match(list(record), TEXTS, place)
    rest = renamed(record, columns)
    return Found({name: rest.pop(name) for name in TEXTS if name in rest}, rest, columns)
