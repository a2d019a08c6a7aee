"""The checks that an item passes before the gate, in a file and in a request alike."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from pathlib import Path
from shlex import quote

from pydantic import ValidationError

from ..data.context_fields import CONTEXT, IN_EACH, ContextFields
from ..data.criteria import Shape
from ..data.errors import InputError, explain
from ..data.items import Item
from ..data.named_inputs import Finder, Found, beside, lacking
from ..data.progress import bar, note
from ..data.read_options import ReadOptions, Record, renamed
from ..data.row_files import Located, iter_rows
from ..data.rules import Rule, values_at
from .gate_inputs import GateInputs, Lacking

OUTPUT = "output"


@dataclass(frozen=True)
class Intake:
    """`habits` is the project's `[labels] map`. Fields in `allowed` may be missing."""

    judges: Sequence[ContextFields] = ()
    habits: Mapping[str, str] = field(default_factory=dict[str, str])
    allowed: Collection[str] = ()


class Inspector:
    """Refuses an item of which the judges would see less than of the rows that people labelled."""

    def __init__(
        self,
        intake: Intake,
        rules: Sequence[Rule],
        retries: int,
        shapes: Mapping[str, Shape] | None = None,
    ) -> None:
        """`shapes` are those of `intake.judges`, by criterion and in the same order."""
        self._habits, self._retries, self._shapes = intake.habits, retries, shapes or {}
        self._rules = [rule for rule in rules if not rule.on_output]
        self._inputs = GateInputs.of(self._shapes, rules)
        # A named input is due in every item, whatever share of the labels had it.
        paired = zip_longest(intake.judges, self._inputs.judges.values())
        usual = [fields for fields, inputs in paired if fields and (not inputs or inputs.usual)]
        self._fields = ContextFields.of_all(usual, intake.allowed)
        self._finder = Finder(ReadOptions(habits=self._habits))
        self.writes_first = bool(retries) or OUTPUT in intake.allowed
        self._said = set(intake.allowed)

    def read(
        self, path: Path, reading: ReadOptions, *, instructed: bool
    ) -> Iterator[Located[Item]]:
        """A file's items. After the last, it says what about them may be a mistake.

        `instructed` says whether the generator has an instruction of the user's.
        """
        reading = replace(reading, habits={**self._habits, **reading.habits}, shapes=self._shapes)
        arrange, output = self._from_a_row if self._inputs.named else None, self._inputs.output
        unmet_rules, nowhere = self._rules, list(self._fields.shares)
        bare, first, unseen = 0, None, dict[str, None]()
        with bar(f"Reading {path.name}", None, "item") as progress:
            for found in iter_rows(path, Item, reading, arrange=arrange):
                item, absent = found.row, self._fields.absent(found.row)
                if fault := self._without_output(item) or self._without_context(item, absent):
                    raise InputError(f"{found.place}: {fault} {self._flags(item, absent)}")
                bare, first = bare + (item.output is None), first or item
                nowhere = [name for name in nowhere if name in absent]
                unmet_rules = [r for r in unmet_rules if not values_at(dict(item), r.field)]
                unseen |= dict.fromkeys(self._unseen(item))
                progress.update()
                yield found
        if not first:
            due = sorted(self._inputs.names) or [CONTEXT, OUTPUT]
            raise InputError(f"{path} has no items. Give rows with {_listed(['id', *due])}.")
        if nowhere and (self._fields.tuned or unseen or nowhere != [CONTEXT]):
            raise InputError(f"{path}: {_lacking(nowhere)} {self._flags(first, nowhere)}")
        for rule in unmet_rules:
            note(f"Warning: no item has `{rule.field}`, the field of the rule `{rule.name}`.")
        if unseen:
            note(f"The judges do not see these fields of {path.name}: {_listed(unseen)}.")
        if bare and unseen and OUTPUT not in self._said:
            note(
                f"Warning: {bare:,} item(s) have no `{output}`, so the generator writes it. "
                "If it is in another column, stop and name that, "
                f"as in {_map(output, list(unseen)[:1])}."
            )
        if bare and not instructed and self.writes_first:
            note(
                f"Warning: {bare:,} item(s) have no `{output}`, and the generator has no "
                "instruction of yours to write one by. Put it in generator.md, or give --generator."
            )

    def request(self, body: Record, default_id: str, *, only_judge: bool) -> Item:
        """A request's body as an item. Its fields are found as a file's columns are, and kept."""
        # A caller's `item_id` is not taken for the id, unless the project says so.
        fields = ["id"] * ("id" in self._habits)
        if self._inputs.named:
            body = self._from_a_body(body, writes=self.writes_first and not only_judge)
        else:
            fields += [CONTEXT, OUTPUT]
        columns = self._finder.reading.match(list(body), fields, "The body")
        try:
            item = Item.model_validate({"id": default_id} | body | renamed(body, columns))
        except ValidationError as error:
            raise InputError(f"{explain(error)}. Correct it.") from None
        if item.output is None and (only_judge or not self.writes_first):
            raise InputError(
                "give the `output` to judge. If it has another name, set `map` in [labels]."
            )
        if item.output is None and not self._inputs.to_write_from(item):
            raise InputError("give an `output` to judge, or a `context` to write from")
        if fault := self._without_context(item, absent := self._fields.absent(item)):
            raise InputError(
                f"{fault} Send that, or name the fields that hold it with `map` in [labels]. "
                f"To judge without it, start the service with {_allow(absent)}."
            )
        return item

    def _from_a_row(self, finder: Finder, record: Record, place: str) -> tuple[Record, Found]:
        try:
            return self._inputs.arrange(finder, record, place, writes=self.writes_first)
        except Lacking as error:
            inputs = self._inputs.named[error.criterion]
            fault = lacking(error.name, inputs, list(record), error.criterion)
        except InputError as error:
            fault = str(error).removeprefix(f"{place}: ")
        raise InputError(f"{place}: {fault}")

    def _from_a_body(self, body: Record, *, writes: bool) -> Record:
        try:
            held, found = self._inputs.arrange(self._finder, body, "The body", writes=writes)
        except Lacking as error:
            names = ", ".join(self._inputs.named[error.criterion].names)
            raise InputError(
                f"{error}, and the judge of `{error.criterion}` reads {names}. "
                "Send it, or name the field that holds it with `map` in [labels]."
            ) from None
        return beside(found.rest, held)

    def _without_output(self, item: Item) -> str | None:
        given = OUTPUT in item.model_fields_set
        if not given and not self.writes_first:
            return "there is no `output` to judge, and with no retries the gate only filters."
        empty = not ((item.output or "").strip() or self._inputs.to_write_from(item))
        if empty and (self._retries or not given):
            return "there is no `output` to judge, and no `context` to write from."
        return None

    def _without_context(self, item: Item, absent: Sequence[str]) -> str | None:
        due = [name for name in absent if self._fields.shares[name] >= IN_EACH]
        if not due or any(rule.breach(dict(item)) for rule in self._rules):
            return None
        if due != [CONTEXT] or self._fields.tuned or self._unseen(item):
            return _lacking(due)
        # Nothing was left out of this item, and the judges were never fitted to the labels.
        if CONTEXT not in self._said:
            self._said.add(CONTEXT)
            note("Warning: the labelled rows have a `context`, and an item is judged with none.")
        return None

    def _unseen(self, item: Item) -> list[str]:
        """The fields that hold text or more, and that neither a judge nor a rule reads."""
        if not item.model_extra:
            return []
        read = {rule.field.partition(".")[0] for rule in self._rules} | self._inputs.names
        read.update(item.context if isinstance(item.context, dict) else ())
        return [
            name
            for name, value in item.model_extra.items()
            if value and isinstance(value, str | list | dict) and name not in read
        ]

    def _flags(self, item: Item, absent: Sequence[str]) -> str:
        has = f"The row has: {', '.join(sorted(item.model_fields_set))}."
        guess = self._unseen(item)[:1] or ["COLUMN"]
        if self._without_output(item):
            write = f", or have the generator write it with {_allow([OUTPUT])}" * bool(item.context)
            return f"{has} Name the output's column, as in {_map(OUTPUT, guess)}{write}."
        keys = self._fields.keys
        names = ", under the names that they have in the labels" * bool(keys)
        return (
            f"{has} Give the context's columns{names}, as in {_map(CONTEXT, keys or guess)}. "
            f"To judge without it, add {_allow(absent)}."
        )


def _lacking(fields: Sequence[str]) -> str:
    return f"the judge's labelled rows had {_listed(fields)}, which is missing here."


def _listed(names: Collection[str]) -> str:
    more = f" and {len(names) - 10:,} more" * (len(names) > 10)
    return ", ".join(f"`{name}`" for name in list(names)[:10]) + more


def _map(name: str, columns: Sequence[str]) -> str:
    return f"--map {quote(name + '=' + ','.join(columns))}"


def _allow(fields: Sequence[str]) -> str:
    return " ".join(f"--allow-missing {quote(name)}" for name in fields)
