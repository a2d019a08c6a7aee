"""An online A/B test, read from a table of units, arms and outcomes."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any

from pydantic import BaseModel, ConfigDict

from ..data.errors import InputError, suggest
from ..data.readers.read_options import ReadOptions, named
from ..data.readers.row_files import iter_rows
from ..data.rows import Name
from ..metrics.effects import effect, holm, sample_ratio_p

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
) -> dict[str, Any]:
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
    effects: list[dict[str, Any]] = []
    for outcome, by_unit in table.values.items():
        values: dict[str, list[float]] = {name: [] for name in units}
        for name, (total, count) in by_unit.items():
            values[table.arms[name]].append(total if summed else total / count)
        means = {name: fmean(found) if found else None for name, found in values.items()}
        effects += [
            {"outcome": outcome, "arm": name, "control_mean": means[control], "mean": means[name]}
            | asdict(effect(values[name], values[control]))
            | {"p_holm": None, "units_missing": len(table.arms) - len(by_unit)}
            for name in units
            if name != control
        ]
    tested = [found for found in effects if found["p"] is not None]
    for found, p in zip(tested, holm([found["p"] for found in tested]), strict=True):
        found["p_holm"] = p
    return {
        "rows": table.rows,
        "control": control,
        "units": dict(units),
        "sample_ratio": {"p": ratio_p, "mismatch": ratio_p < MISMATCH_P},
        "effects": effects,
        "left_out": table.left_out,
    }


def _number(cell: object) -> float | None:
    text = str(cell).strip().lower()
    if text in _MISSING:
        return None
    number = _WORDS[text] if text in _WORDS else float(text)
    if not math.isfinite(number) or abs(number) > 1e100:
        raise ValueError(text)
    return number
