"""Settings that stand in for rart.toml's in one run: `tune --model` and `tune --set`."""

import tomllib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import product
from math import prod
from typing import Any

from pydantic import ValidationError

from ..data.errors import InputError, explain, suggest
from ..data.settings import Settings, TuneSettings

MAX_RUNS = 64
# Keys that are no settings: the judge's model, and the parts of a plan with these names.
MODEL, METHOD, SEED, BUDGET = "model", "method", "seed", "budget"
_OF_THE_PLAN = (METHOD, SEED, BUDGET)
_TUNE_KEYS = tuple(TuneSettings.model_fields)


def combinations(
    models: Sequence[str], assignments: Sequence[str], seeds: Sequence[int] = ()
) -> list[dict[str, object]]:
    """The overrides of each run: every value of each key with every value of the others."""
    choices: dict[str, list[object]] = {}
    for key, values in [*((MODEL, [name]) for name in models), *map(_assignment, assignments)]:
        known = choices.setdefault(key, [])
        for value in values:
            if value not in known:
                known.append(value)
    if seeds and SEED in choices:
        raise InputError("Give --seeds or --set seed, not both.")
    choices |= {SEED: list[object](seeds)} if seeds else {}
    if (runs := prod(map(len, choices.values()))) > MAX_RUNS:
        raise InputError(
            f"These values make {runs:,} runs, and a sweep has at most {MAX_RUNS}. Give fewer."
        )
    return [dict(zip(choices, values, strict=True)) for values in product(*choices.values())]


def with_overrides(settings: Settings, overrides: Mapping[str, object]) -> Settings:
    """The same object, if the overrides are all for the plan."""
    if type(overrides.get(SEED, 0)) is not int:
        raise InputError("--set seed takes a whole number.")
    if (budget := overrides.get(BUDGET)) is not None and not (type(budget) is int and budget > 0):
        raise InputError("--set budget takes a number of calls, or none.")
    keys = {key: value for key, value in overrides.items() if key not in (MODEL, *_OF_THE_PLAN)}
    settings = _assigned(settings, keys)
    if MODEL not in overrides:
        return settings
    if not (name := str(overrides[MODEL]).strip()):
        raise InputError("--model is empty. Give a model's name, such as openai/gpt-4o-mini.")
    settings = settings.model_copy(update={"model": settings.model.with_judge(name)})
    # Choosing the model replaced the judge's table, and these keys are meant for the new one.
    return _assigned(settings, {k: v for k, v in keys.items() if k.startswith("model.judge.")})


def _assignment(text: str) -> tuple[str, list[object]]:
    key, equals, value = (part.strip() for part in text.partition("="))
    if not (key and equals and value):
        raise InputError("--set takes KEY=VALUE, such as max_rounds=4 or form=whole,clauses.")
    key = key.removeprefix("tune.")
    table, known = key.partition(".")[0], (*_TUNE_KEYS, MODEL, *_OF_THE_PLAN)
    if table not in known or (table in _OF_THE_PLAN and key != table):
        raise InputError(
            f"--set: `{key:.60}` is no key of [tune] or [model].{suggest(table, known)} "
            "docs/settings.md lists the keys."
        )
    return key, _values(value) or [_value(part.strip()) for part in value.split(",")]


def _values(text: str) -> list[object]:
    """Values as TOML writes them, with commas between. Empty if they are not written so."""
    with suppress(tomllib.TOMLDecodeError, RecursionError):
        found: list[object] = tomllib.loads(f"values = [{text}]")["values"]
        return found if all(map(_plain, found)) else []
    return []


def _plain(value: object) -> bool:
    """No setting is a date, though TOML reads a name like 2024-08-06 as one."""
    return isinstance(value, str | int | float | list | dict)


def _value(word: str) -> object:
    return None if word == "none" else next(iter(_values(word)), word)


def _assigned(settings: Settings, keys: Mapping[str, object]) -> Settings:
    if not keys:
        return settings
    tables = settings.model_dump(exclude_unset=True, by_alias=True)
    # One target is changed among the others, and does not replace them.
    tables.setdefault("tune", {}).setdefault("targets", dict(settings.tune.targets))
    for key, value in keys.items():
        *path, last = (key if key.startswith("model.") else f"tune.{key}").split(".")
        table: dict[str, Any] = tables
        for name in path:
            if not isinstance(table.get(name), dict):
                table[name] = {}
            table = table[name]
        table[last] = value
    try:
        return Settings.model_validate(tables)
    except ValidationError as error:
        raise InputError(f"--set: {explain(error)}. docs/settings.md lists the keys.") from None
