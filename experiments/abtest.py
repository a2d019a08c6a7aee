"""An online A/B test, read from a table of units, arms and outcomes."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import fmean
from typing import Any

from pydantic import BaseModel, ConfigDict

from ..data.errors import InputError, suggest
from ..data.readers.read_options import ReadOptions, named
from ..data.readers.row_files import iter_rows
from ..data.rows import Name
from ..metrics.effects import effect, holm, sample_ratio_p
from ..metrics.intervals import Difference

MISMATCH_P = 0.001

_WORDS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_MISSING = ("", "na", "n/a", "nan", "null", "none")


@dataclass
class Table:
    """`values` has, for each outcome and unit, the sum of its rows and their number."""

    arms: dict[str, str] = field(default_factory=dict[str, str])
    values: dict[str, dict[str, tuple[float, int]]] = field(
        default_factory=lambda: defaultdict(dict)
    )
    rows: int = 0
    left_out: list[str] = field(default_factory=list[str])


@dataclass(frozen=True, kw_only=True)
class Effect(Difference):
    """An arm's mean less the control's. `p_holm` allows for all the effects that were tested."""

    outcome: str
    arm: str
    control_mean: float | None
    mean: float | None
    units_missing: int
    p_holm: float | None = None


@dataclass(frozen=True)
class SampleRatio:
    """Whether the arms' sizes are too far from the planned ones to be chance."""

    p: float
    mismatch: bool


@dataclass(frozen=True)
class ABTest:
    """`left_out` names the columns that hold no numbers."""

    rows: int
    control: str
    units: Mapping[str, int]
    sample_ratio: SampleRatio
    effects: Sequence[Effect]
    left_out: Sequence[str]


class _Row(BaseModel):
    model_config = ConfigDict(extra="allow")

    unit: Name
    arm: Name


def read_table(path: Path, reading: ReadOptions, outcomes: Sequence[str]) -> Table:
    """With no `outcomes`, each other column of numbers is one."""
    table, columns, not_numbers = Table(), set[str](), dict[str, str]()
    for found in iter_rows(path, _Row, reading):
        row: Any = found.row
        table.rows += 1
        if table.arms.setdefault(row.unit, row.arm) != row.arm:
            raise InputError(
                f"{found.place}: the unit `{row.unit}` is in both `{table.arms[row.unit]}` and "
                f"`{row.arm}`. Give --unit the column by which arms were assigned."
            )
        columns |= row.model_extra.keys()
        for name in outcomes or row.model_extra:
            cell = row.model_extra.get(named(name, row.model_extra))
            try:
                number = _number(cell)
            except ValueError:
                not_numbers.setdefault(name, f"{found.place}: `{name}` is {cell!r:.60}")
                continue
            if number is not None:
                total, count = table.values[name].get(row.unit, (0, 0))
                table.values[name][row.unit] = total + number, count + 1
    for name, fault in not_numbers.items():
        if outcomes or name in table.values:
            raise InputError(
                f"{fault}, which is not a number like 0.5. Correct it, "
                "or name the columns to test with --outcome."
            )
    if absent := next((name for name in outcomes if name not in table.values), None):
        raise InputError(f"{path} has no numbers under `{absent}`.{suggest(absent, columns)}")
    if not table.values:
        raise InputError(f"{path} has no column of numbers to test. Add an outcome.")
    table.left_out = list(not_numbers)
    return table


def abtest(
    table: Table, control: str | None, shares: Mapping[str, float], *, summed: bool = False
) -> ABTest:
    """A unit counts once, by the mean of its rows or, with `summed`, by their sum."""
    units = Counter(sorted(table.arms.values()))
    if len(units) < 2:
        raise InputError(f"The table has only the arm `{next(iter(units))}`. Check --arm.")
    usual = (name for name in units if name.lower() in ("control", "baseline", "holdout"))
    control = control or next(usual, next(iter(units)))
    if control not in units or (shares and shares.keys() != units.keys()):
        raise InputError(
            f"The arms are {', '.join(units)}. Name one with --control, and all with --share."
        )
    planned = [shares.get(name, 1) for name in units]
    ratio_p = sample_ratio_p(list(units.values()), planned)
    effects: list[Effect] = []
    for outcome, by_unit in table.values.items():
        values: dict[str, list[float]] = {name: [] for name in units}
        for name, (total, count) in by_unit.items():
            values[table.arms[name]].append(total if summed else total / count)
        means = {name: fmean(found) if found else None for name, found in values.items()}
        effects += [
            Effect(
                **vars(effect(values[name], values[control])),
                outcome=outcome,
                arm=name,
                control_mean=means[control],
                mean=means[name],
                units_missing=len(table.arms) - len(by_unit),
            )
            for name in units
            if name != control
        ]
    corrected = iter(holm([each.p for each in effects if each.p is not None]))
    effects = [
        each if each.p is None else replace(each, p_holm=next(corrected)) for each in effects
    ]
    ratio = SampleRatio(ratio_p, ratio_p < MISMATCH_P)
    return ABTest(table.rows, control, units, ratio, effects, table.left_out)


def _number(cell: object) -> float | None:
    text = str(cell).strip().lower()
    if text in _MISSING:
        return None
    number = _WORDS[text] if text in _WORDS else float(text)
    if not math.isfinite(number) or abs(number) > 1e100:
        raise ValueError(text)
    return number
