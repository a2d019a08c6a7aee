"""How a user's column names and label spellings become ours."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from .errors import InputError, suggest
from .rows import Label, normal_name

Record = dict[str, Any]
Columns = dict[str, str | list[str]]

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
_SPELLINGS: dict[str, Label] = {
    **dict.fromkeys(("pass", "passed", "yes", "y", "true"), "PASS"),
    **dict.fromkeys(("fail", "failed", "no", "n", "false"), "FAIL"),
}


@dataclass
class Reading:
    """What the user says of a file. `skipped` counts the rows that were left out, by cause.

    A file must have the `columns` that are named. Those of `habits` are taken where it has them.
    """

    encoding: str | None = None
    columns: Mapping[str, str] = field(default_factory=dict[str, str])
    sheet: str | None = None
    passes: Sequence[object] = ()
    fails: Sequence[object] = ()
    habits: Mapping[str, str] = field(default_factory=dict[str, str])
    skipped: Counter[str] = field(default_factory=Counter[str])

    def __post_init__(self) -> None:
        passes, fails = (set(map(_folded, words)) for words in (self.passes, self.fails))
        if both := passes & fails:
            raise InputError(f"`{min(both)}` is given as both a pass and a fail. Choose one.")
        self._spellings = _SPELLINGS | dict.fromkeys(passes, "PASS") | dict.fromkeys(fails, "FAIL")

    def label(self, value: object, place: str) -> str | None:
        """PASS, FAIL or ERROR, or None for a blank."""
        word = "" if value is None else _folded(value)
        if word in self._spellings:
            return self._spellings[word]
        if word in ("", "error"):
            return word.upper() or None
        example = "--pass 1 --fail 0" if word in ("0", "1") else "--pass good --fail bad"
        raise InputError(
            f"{place}: is the label `{str(value)[:60]}` a PASS or a FAIL? "
            f"Correct it, or say which values are which, as in {example}."
        )

    def known(self, fields: Iterable[str]) -> set[str]:
        """The names, as `plain` gives them, by which a table's header can be told."""
        usual = {name for each in fields for name in (each, *_USUAL.get(each, ()))}
        return usual | set(map(plain, [*self.columns.values(), *self.habits.values()]))

    def match(self, names: Collection[str], fields: Collection[str], place: str) -> Columns:
        """The column of each field: the mapped one, its namesake, or one with a usual name."""
        found: Columns = {}
        habits = {name: column for name, column in self.habits.items() if name in fields}
        for name, wanted in (habits | dict(self.columns)).items():
            if name not in fields:
                raise InputError(f"--map {name}: that is no field. Use one of {', '.join(fields)}.")
            parts = [_named(part, names) for part in wanted.split(",")]
            if column := _named(wanted, names):
                found[name] = column
            elif name == "context" and all(parts):
                found[name] = [part for part in parts if part]
        for usual in (False, True):
            for name in fields:
                if name in found or name in self.columns:
                    continue
                wanted = _USUAL.get(name, ()) if usual else (name,)
                free = [n for n in names if plain(n) in wanted and n not in found.values()]
                free = [name] if name in free else free
                if free[1:]:
                    raise InputError(
                        f"{place}: is the {name} in `{free[0]}` or in `{free[1]}`? "
                        f"Say which, as in --map {name}={free[0]}."
                    )
                found |= dict.fromkeys([name], free[0]) if free else {}
        return found

    def refuse_unused(self, matched: Collection[str], names: Collection[str], place: str) -> None:
        for name, column in self.columns.items():
            if name not in matched:
                raise InputError(
                    f"{place}: no column `{column}` for the {name}.{suggest(column, names)} "
                    f"Correct that option; the file has: {', '.join(names)}."
                )


def renamed(record: Record, columns: Columns) -> Record:
    """Other columns are kept. One whose name a mapped column takes becomes `original_NAME`."""
    ours = {
        name: record[column] if isinstance(column, str) else {part: record[part] for part in column}
        for name, column in columns.items()
    }
    taken = columns.values()
    return {
        f"original_{n}" if n in ours else n: v for n, v in record.items() if n not in taken
    } | ours


def plain(name: str) -> str:
    return re.sub(r"[\s-]+", "_", _folded(name))


def _named(wanted: str, names: Collection[str]) -> str | None:
    return (
        wanted if wanted in names else next((n for n in names if plain(n) == plain(wanted)), None)
    )


def _folded(value: object) -> str:
    return normal_name(str(value)).casefold().removesuffix(".0")
