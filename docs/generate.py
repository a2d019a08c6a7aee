"""Writes the reference pages from the commands, the settings and the public docstrings.

Run `python docs/generate.py` after changing any of those. A test fails until you do.
"""

import ast
import inspect
import textwrap
import tomllib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import fields, is_dataclass
from itertools import pairwise
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Literal, cast, get_args, get_origin

import click
from pydantic import BaseModel
from pydantic.fields import FieldInfo

from rart.cli.main import JOBS, rart
from rart.data.files import to_json, write_text
from rart.data.models import ModelSettings
from rart.data.project import STARTER, TUNE
from rart.data.settings import Contender, Settings

DOCS = Path(__file__).parent
NOTICE = "<!-- Written by `python docs/generate.py`. Edit the source, and run that again. -->"

# Each public module, with its public names if it has no `__all__`.
PUBLIC: dict[str, Sequence[str]] = {
    "rart.optimizers": (),
    "rart.programs": (),
    "rart.experiments.notebook": ("evaluate", "log", "approve", "export"),
    "rart.lifecycle.measuring": ("measure_outputs",),
    "rart.data.project": ("Project",),
    "rart.lifecycle.workspace": ("Workspace",),
    "rart.integrations.genai": ("JudgeScorer", "RARTAligner"),
    "rart.metrics": (),
    "rart.models.ledger": ("Ledger",),
    "rart.models.plain": ("counted",),
    "rart.data": (),
}
# The methods that users call.
METHODS: dict[str, Sequence[str]] = {
    "RART": ("compile",),
    "Project": ("open",),
    "Judge": ("with_rubric", "freeze"),
    "FrozenJudge": ("load", "export", "requests", "messages", "decide"),
}
# The page that explains each table of rart.toml.
GUIDES = {
    "model": "models.md",
    "criteria": "own-judge.md",
    "tune": "tuning.md",
    "labels": "labels.md",
    "gate": "gate.md",
    "monitor": "monitoring.md",
    "scorecard": "scorecard.md",
}
# Many commands share these, so they are listed once.
READING = ("--map", "--encoding", "--sheet", "--pass", "--fail", "--label", "--skip")
_BOUNDS = {"ge": "at least", "gt": "over", "le": "at most"}


def pages() -> dict[Path, str]:
    parts = {"commands.md": _commands(), "settings.md": _settings(), "api.md": _api()}
    return {
        DOCS / name: "\n\n".join([NOTICE, *filter(None, blocks)]) + "\n"
        for name, blocks in parts.items()
    }


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    if not (rows := list(rows)):
        return ""
    cells = ([" ".join(cell.split()).replace("|", r"\|") for cell in row] for row in rows)
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *cells])


def leaves(command: click.Command, path: str) -> Iterator[tuple[str, click.Command]]:
    """Each command that can be run, with the words that run it."""
    if not isinstance(command, click.Group):
        yield path, command
        return
    for name, each in sorted(command.commands.items()):
        yield from leaves(each, f"{path} {name}")


def _commands() -> Iterator[str]:
    by_job = {
        job: [leaf for each in commands for leaf in leaves(each, f"rart {each.name}")]
        for job, commands in JOBS.items()
    }
    everything = [leaf for found in by_job.values() for leaf in found]
    yield "# Commands"
    yield (
        "Run a command as `rart [OPTIONS] COMMAND`. One that takes `[CRITERION]...` works on\n"
        "every criterion if you name none. [Scripting](scripting.md) has the exit codes, the\n"
        "JSON output, and what `--out` may replace."
    )
    yield _options(rart, rart.params)
    for job, found in by_job.items():
        rows = (
            [f"[`{path}`](#{path.replace(' ', '-')})", command.get_short_help_str(limit=300)]
            for path, command in found
        )
        yield _table([job, ""], rows)
    reading: dict[str, click.Parameter] = {}
    for path, command in everything:
        shared = {p.opts[0]: p for p in command.params if p.opts[0] in READING}
        reading |= shared
        usage = command.collect_usage_pieces(click.Context(command))
        yield f"## {path}"
        yield f"```text\n{' '.join([path, *usage])}\n```"
        yield inspect.cleandoc(command.help or "").replace("\b\n", "")
        yield _options(command, [p for p in command.params if p not in shared.values()])
        if shared:
            flags = ", ".join(f"`{flag}`" for flag in shared)
            yield f"It also takes these [options for reading rows](#reading-rows): {flags}."
    yield "## Reading rows"
    yield "These options say how a file is read. [Labels](labels.md) has examples."
    yield _options(rart, reading.values())


def _options(command: click.Command, parameters: Iterable[click.Parameter]) -> str:
    context = click.Context(command, show_default=True)
    records = (p.get_help_record(context) for p in parameters if isinstance(p, click.Option))
    rows = ([f"`{flags}`", text] for flags, text in filter(None, records))
    return _table(["option", "meaning"], rows)


def _settings() -> Iterator[str]:
    yield "# Settings"
    yield (
        "These are the keys of `rart.toml`. A key that you leave out has its default, and an\n"
        "unknown key is an error. Where `rart init` writes another value, the table says so."
    )
    started = tomllib.loads(STARTER.format(name='"…"', tune=TUNE))
    yield from _section(Settings, (), started)


def described(model: type[BaseModel]) -> dict[str, str]:
    """The docstring under each of a class's fields, its inherited ones too."""
    found: dict[str, str] = {}
    for each in model.__mro__[: model.__mro__.index(BaseModel)]:
        body: list[Any] = vars(ast.parse(inspect.getsource(each)).body[0])["body"]
        for field, below in pairwise(body):
            if isinstance(field, ast.AnnAssign) and isinstance(below, ast.Expr):
                found[ast.unparse(field.target)] = ast.literal_eval(below.value)
    return found


def _section(
    model: type[BaseModel], path: tuple[str, ...], started: Mapping[str, Any]
) -> Iterator[str]:
    """A table's keys, and then the tables inside it."""
    texts, inner = described(model), list[str]()
    rows, tables = list[list[str]](), list[list[str]]()
    listed = ModelSettings.model_fields if model is Contender else {}
    for name, field in model.model_fields.items():
        if name in listed:
            continue
        key, table = field.alias or name, _table_of(field.annotation)
        text = texts.get(name, "")
        if not table:
            rows.append([f"`{key}`", _default(field, started.get(key)), _allowed(field), text])
            continue
        place = (*path, key, *["NAME"] * (get_origin(field.annotation) is dict))
        title = f"[{'.'.join(place)}]"
        title = f"[{title}]" if get_origin(field.annotation) is tuple else title
        if path:
            tables.append([f"`{title}`", "", "a table", text])
        if table is ModelSettings:
            continue
        guide = f"\nSee [{GUIDES[key]}]({GUIDES[key]})." if not path and key in GUIDES else ""
        about = inspect.cleandoc(table.__doc__ or "").replace("\n\n", "\n")
        inner += [f"{'#' * (2 + bool(path))} `{title}`", about + guide]
        inner += _section(table, place, started.get(key, {}))
    yield _table(["key", "default", "takes", "meaning"], rows + tables)
    yield from inner


def _table_of(annotation: Any) -> type[BaseModel] | None:
    """The class of a key that is a table, or a list or a table of tables."""
    kinds = annotation, *get_args(annotation)
    return next((k for k in kinds if isinstance(k, type) and issubclass(k, BaseModel)), None)


def _default(field: FieldInfo, written: object) -> str:
    if field.is_required():
        return "required"
    usual = "" if field.default is None else f"`{_toml(field.default)}`"
    if written in (None, field.default):
        return usual
    value = "the folder's name" if written == "…" else f"`{_toml(written)}`"
    return "; ".join(filter(None, [usual, f"init writes {value}"]))


def _toml(value: Any) -> str:
    if isinstance(value, dict) and value:
        pairs = cast(dict[str, Any], value).items()
        return f"{{ {', '.join(f'{key} = {_toml(each)}' for key, each in pairs)} }}"
    return to_json(cast(object, value))


def _allowed(field: FieldInfo) -> str:
    """The values that a key takes, where they are limited."""
    if get_origin(field.annotation) is Literal and len(choices := get_args(field.annotation)) > 1:
        return ", ".join(f"`{_toml(each)}`" for each in choices)
    limits = {k: getattr(m, k) for m in field.metadata for k in _BOUNDS if hasattr(m, k)}
    if limits.keys() == {"ge", "le"}:
        return "{ge:,} to {le:,}".format(**limits)
    return " and ".join(f"{_BOUNDS[kind]} {limit:,}" for kind, limit in limits.items())


def _api() -> Iterator[str]:
    yield "# Python reference"
    yield "These are the public names. [Python](python.md) shows them in use."
    for module, names in PUBLIC.items():
        yield f"## `{module}`"
        for name in names or resolve_name(module).__all__:
            found = resolve_name(f"{module}:{name}")
            yield f"### `{name}`"
            yield from _entry(name, found)
            for method in METHODS.get(name, ()):
                yield from _entry(f"{name}.{method}", getattr(found, method))


def _entry(name: str, found: Any) -> Iterator[str]:
    if (parameters := _parameters(found)) is not None:
        call = f"{name}({', '.join(parameters)})"
        if len(call) > 100:
            call = "\n".join([f"{name}(", *(f"    {each}," for each in parameters), ")"])
        yield f"```text\n{call}\n```"
    yield inspect.cleandoc(found.__doc__ or "")


def _parameters(found: Any) -> list[str] | None:
    """As the source writes them, since Python's own text for a type differs between releases."""
    if is_dataclass(found):
        return [field.name for field in fields(found)]
    if hasattr(found, "_fields"):
        return list(found._fields)
    function = inspect.unwrap(found.__init__ if isinstance(found, type) else found)
    if not getattr(function, "__module__", "").startswith("rart."):
        return None
    definition: Any = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]
    return [p for p in _written(definition.args) if p not in ("self", "cls")]


def _written(arguments: ast.arguments) -> Iterator[str]:
    def one(argument: ast.arg, default: ast.expr | None) -> str:
        return ast.unparse(argument) + (f" = {ast.unparse(default)}" if default else "")

    lacking = [None] * (len(arguments.args) - len(arguments.defaults))
    yield from map(one, arguments.args, [*lacking, *arguments.defaults])
    if arguments.vararg or arguments.kwonlyargs:
        yield "*" + (one(arguments.vararg, None) if arguments.vararg else "")
    yield from map(one, arguments.kwonlyargs, arguments.kw_defaults)
    if arguments.kwarg:
        yield "**" + one(arguments.kwarg, None)


if __name__ == "__main__":
    for page, text in pages().items():
        write_text(page, text)
