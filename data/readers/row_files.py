"""The one way from a user's file to validated rows."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import Any, Generic, TypeVar

from pydantic import BaseModel, ValidationError

from ..errors import InputError, explain, suggest
from ..files import refuse_huge
from ..nested import as_list, as_object
from ..rows import RecordedVerdict
from ..scales import Scale
from .label_words import UnknownLabel, Written, folded, scale_to_write
from .named_inputs import TEXTS, Finder, Found, beside, lacking
from .read_options import (
    RATED_HERE,
    WRITTEN,
    Columns,
    ReadOptions,
    Record,
    Wanted,
    named,
    plain,
    renamed,
)
from .sources import is_table, records
from .turns import split_chat

MAX_ROW_CHARACTERS = 1_000_000
_LABELS_TO_SCAN = 10_000

RowT = TypeVar("RowT", bound=BaseModel, covariant=True)
Prepare = Callable[[Record, str], Record | None]
# Gives a record's context and output, and where its inputs were found.
Arrange = Callable[[Finder, Record, str], tuple[Record, Found]]


@dataclass(frozen=True, slots=True)
class Located(Generic[RowT]):
    """A row, and where it was read, as in `a.csv, line 3`."""

    row: RowT
    place: str


def read_rows(
    path: Path,
    model: type[RowT],
    reading: ReadOptions | None = None,
    prepare: Prepare | None = None,
) -> list[Located[RowT]]:
    """All that `iter_rows` gives, from a file that fits in memory."""
    if path.exists():
        refuse_huge(path)
    return list(iter_rows(path, model, reading, prepare))


def iter_rows(
    path: Path,
    model: type[RowT],
    reading: ReadOptions | None = None,
    prepare: Prepare | None = None,
    longest: int = MAX_ROW_CHARACTERS,
    arrange: Arrange | None = None,
) -> Iterator[Located[RowT]]:
    """With no `reading` the file is one of ours, in UTF-8 and with our own names.

    `prepare` gets each record and its place before validation, and gives None to leave it out.
    A model with a `criterion` gets each row by that criterion's shape. For any other, `arrange`
    may find the named inputs.
    """
    fields, ours = [n for n, f in model.model_fields.items() if not f.exclude], reading is None
    reading = reading or ReadOptions("utf-8")
    reading.refuse_unknown(fields)
    naming = _Naming(path, reading, fields, arrange, WRITTEN in model.model_fields)
    names: dict[str, None] = {}
    unmet: list[Wanted] | None = None
    source = records(path, reading, fields, longest, ours=ours)
    for at, given in source:
        place = f"{path}, {at}"
        if unmet != []:
            unmet = reading.unmet(given, unmet)
            names.update(dict.fromkeys(given))
        try:
            record = given if ours else naming.record(given, place, unmet or ())
            if record is not None and prepare:
                record = prepare(record, place)
            if record is not None:
                yield Located(model.model_validate(record), place)
        except UnknownLabel as error:
            rows = chain([given], (row for _, row in islice(source, _LABELS_TO_SCAN)))
            raise InputError(f"{error}{naming.scale_to_write(rows, place)}") from None
        except ValidationError as error:
            advice, fault = "Correct the row and run the command again.", error.errors()[0]
            name = str(fault["loc"][0]) if fault["loc"] else ""
            if fault["type"] == "missing" and not ours:
                _refuse([each for each in unmet or () if each[0] == name], list(given), place)
                has = ", ".join(column for column in given if column != WRITTEN)
                advice = f"The row has: {has}. Add it, or give --map {name}=COLUMN."
                if name == "label" and "criterion" in fields:
                    advice += " For a column of each criterion, repeat --criterion NAME=COLUMN."
            elif fault["type"] == "string_type" and not ours and (key := _key(fault["input"])):
                column = naming.latest.get(name, name)
                advice = f"Name the part that is the text, as in --map {name}={column}.{key}."
            raise InputError(f"{place}: {explain(error)}. {advice}") from None
    _refuse(unmet or (), names, str(path))
    naming.refuse_unused()


class _Naming:
    """Gives the records of one file our names for their columns and labels."""

    def __init__(
        self,
        path: Path,
        reading: ReadOptions,
        fields: Sequence[str],
        arrange: Arrange | None,
        keeps_written: bool,
    ) -> None:
        self._keeps_written = keeps_written
        self._path, self._reading, self._fields, self._arrange = path, reading, fields, arrange
        self._finder = Finder(reading, is_table(path))
        self._matched = lru_cache(1000)(self._match)
        self._place = ""
        self._told: set[str] = set()
        self._read: dict[str, None] = {}
        self._used: list[str | list[str]] = []
        self.latest: Columns = {}

    def record(self, given: Record, place: str, unmet: Sequence[Wanted]) -> Record | None:
        """None for a row that is skipped."""
        reading, self._place = self._reading, place
        criterion = self._criterion(given)
        if cause := reading.unwanted(criterion):
            reading.skip(cause, criterion)
            return None
        shape = reading.shape(criterion)
        inputs, scale = shape.inputs, shape.scale
        found, held = None, dict[str, Any]()
        if self._arrange:
            held, found = self._arrange(self._finder, given, place)
        elif "output" in self._fields and not inputs.usual:
            found = self._finder.find(given, inputs, place)
            held = {} if found.missing(inputs) else found.held(inputs)
        elif "output" in self._fields:
            given = split_chat(given, reading)
        rest = found.rest if found else given
        self.latest = self._matched(tuple(rest), scale, bool(found))
        self._tell((found.columns if found else {}) | self.latest)
        self._read |= dict.fromkeys(found.columns if found and self._arrange else inputs.names)
        record = renamed(rest, self.latest)
        record.pop(RATED_HERE, None)
        written = record.pop(WRITTEN, None)
        if "label" in self._fields and "label" in record:
            if self._keeps_written:
                own = Written(str(self.latest.get("label")), folded(record["label"]))
                record[WRITTEN] = written if isinstance(written, Written) else own
            if cause := reading.skipping(record["label"], scale):
                reading.skipped[cause] += 1
                return None
            record["label"] = reading.of(criterion).label(record["label"], place, scale)
        is_blank = "label" in self._fields and record.get("label", "") is None
        if found and not held and (record.get("ratings") or not is_blank):
            name = found.missing(inputs)[0]
            _refuse([each for each in unmet if each[0] == name], list(given), place)
            fault = lacking(name, inputs, list(given), str(criterion or reading.criterion))
            raise InputError(f"{place}: {fault}")
        return beside(record, held) if held else record

    def _criterion(self, given: Record) -> object:
        if "criterion" not in self._fields:
            return None
        columns = self._matched(tuple(given), None, True)
        return renamed(given, columns).get("criterion") if columns else None

    def _match(self, keys: tuple[str, ...], scale: Scale | None, has_inputs: bool) -> Columns:
        """With no scale, only the criterion's column is wanted, to tell the row's shape by."""
        if scale is None:
            free = [key for key in keys if not named(key, self._reading.input_names)]
            return self._reading.match(free, ["criterion"], self._place)
        fields = [name for name in self._fields if not (has_inputs and name in TEXTS)]
        return self._reading.match(keys, fields, self._place, scale)

    def _tell(self, columns: Columns) -> None:
        if columns.keys() <= self._told:
            return
        for name, column in columns.items():
            if name not in (*self._told, *self._reading.columns) and plain(name) != plain(
                str(column)
            ):
                shown = column if isinstance(column, str) else "` and `".join(column)
                self._reading.tell(f"{self._path}: reading `{shown}` as the {name}.")
            self._used += [column, *([] if isinstance(column, str) else [",".join(column)])]
        self._told.update(columns)
        self._reading.taken.update(columns)

    def refuse_unused(self) -> None:
        """A `--map` for an input that no judge of these rows reads would do nothing."""
        reading, used = self._reading, {plain(str(column)) for column in self._used}
        if "output" not in self._fields or not self._read:
            return
        for name, column in reading.columns.items():
            is_input = name in TEXTS or name not in self._fields
            if is_input and name not in self._read and plain(column) not in used:
                raise InputError(
                    f"--map {name}: the rows of {self._path} are judged on "
                    f"{', '.join(self._read)}. Map those, or change `inputs` in rart.toml."
                )

    def scale_to_write(self, rows: Iterable[Record], place: str) -> str:
        """From the labels of the first row's criterion, in it and in the rows that follow."""
        if "criterion" not in self._fields:
            return ""
        by_criterion: dict[str, list[object]] = {}
        # What else is wrong with the file can wait until its labels are understood.
        with suppress(InputError):
            for row in rows:
                fields = renamed(row, self._reading.match(row, ["label"], place))
                labels = by_criterion.setdefault(str(self._criterion(row) or ""), [])
                labels += [fields.get("label")]
                labels += [as_object(each).get("label") for each in as_list(row.get("ratings"))]
        name, labels = next(iter(by_criterion.items()), ("", list[object]()))
        skips = [folded(each) for each in self._reading.skips]
        return scale_to_write(labels, name or self._reading.criterion, skips)


def _refuse(unmet: Sequence[Wanted], names: Collection[str], place: str) -> None:
    for name, column in unmet:
        raise InputError(
            f"{place}: no column `{column}` for the {name}.{suggest(column, names)} "
            f"Correct that option; the file has: {', '.join(names)}."
        )


def _key(value: object) -> str | None:
    """The first step of a path into a list or an object."""
    return "0" if as_list(value) else next(iter(as_object(value)), None)


def read_verdicts(path: Path, reading: ReadOptions) -> dict[tuple[str, str], RecordedVerdict]:
    """Each label is on its criterion's scale in `reading.shapes`, or is ERROR."""
    seen: dict[tuple[str, str], Located[RecordedVerdict]] = {}
    for found in read_rows(path, RecordedVerdict, reading):
        if not found.row.label:
            scale = reading.shape(found.row.criterion).scale
            raise InputError(
                f"{found.place}: `label` is empty. Write {scale.listed} there, "
                "or ERROR if the judge gave no verdict."
            )
        first = seen.setdefault((found.row.id, found.row.criterion), found)
        if first.row != found.row:
            raise InputError(
                f"{found.place}: a second verdict for `{found.row.id}` ({first.place}). "
                "Give one judge's verdicts at a time."
            )
    if not seen:
        raise InputError(f"{path} holds no verdicts. Check that it is the right file.")
    return {key: found.row for key, found in seen.items()}
