"""The options that say how to read a user's rows."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from ..data.errors import InputError
from .shared import FILE, folder

Command = Callable[..., Any]


class _Source(click.ParamType[Path]):
    """A file, `hf:OWNER/NAME` or `mlflow:EXPERIMENT`."""

    name = "file"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Path:
        if str(value).startswith(("hf:", "mlflow:")):
            return Path(value)
        return Path(str(FILE.convert(value, param, ctx)))


SOURCE = _Source()

_ANY_ROWS: list[Callable[[Command], Command]] = [
    click.option(
        "--map",
        "maps",
        metavar="FIELD=COLUMN",
        multiple=True,
        help="The column of a field or a named input, or a dotted path into one.",
    ),
    click.option("--encoding", help="The text's encoding, in place of the one detected."),
    click.option("--sheet", help="The sheet of a workbook."),
]
_LABELS: list[Callable[[Command], Command]] = [
    click.option(
        "--pass", "passes", metavar="VALUE", multiple=True, help="A label that is a PASS."
    ),
    click.option("--fail", "fails", metavar="VALUE", multiple=True, help="A label that is a FAIL."),
    click.option(
        "--label",
        "means",
        metavar="VALUE=LABEL",
        multiple=True,
        help="The grade or choice that a value in the file stands for, as in 1=A.",
    ),
    click.option(
        "--skip", "skips", metavar="VALUE", multiple=True, help="A label whose rows are left out."
    ),
]


def reading_options(*, labels: bool = False) -> Callable[[Command], Command]:
    """The command gets them as `reading`. For `labels`, they lie over `[labels]` in rart.toml."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def with_reading(
            maps: tuple[str, ...],
            encoding: str | None,
            sheet: str | None,
            passes: tuple[str, ...] = (),
            fails: tuple[str, ...] = (),
            skips: tuple[str, ...] = (),
            means: tuple[str, ...] = (),
            **others: Any,
        ) -> Any:
            from ..data.project import Project
            from ..data.readers.read_options import ReadOptions
            from ..data.readers.unlabelled import project_shapes
            from ..data.settings import LabelSettings

            project = Project.open(folder()) if labels else None
            usual = project.settings.labels if project else LabelSettings()
            spellings = (passes, fails) if passes or fails else (usual.passes, usual.fails)
            reading = ReadOptions(
                encoding,
                dict(map(_pair, maps)),
                sheet,
                *spellings,
                habits={str(name): column for name, column in usual.map.items()},
                skips=skips,
                criteria=list(project.guidelines()) if project else [],
                shapes=project_shapes(project) if project else {},
                means=dict(map(_meaning, means)),
            )
            return command(reading=reading, **others)

        decorated: Command = with_reading
        for option in reversed(_ANY_ROWS + _LABELS * labels):
            decorated = option(decorated)
        return decorated

    return decorate


def _meaning(given: str) -> tuple[str, str]:
    value, _, label = (part.strip() for part in given.rpartition("="))
    if not value or not label:
        raise InputError(f"--label {given}: write VALUE=LABEL, as in 1=A.")
    return value, label


def _pair(given: str) -> tuple[str, str]:
    field, _, column = (part.strip() for part in given.partition("="))
    if not column:
        raise InputError(f"--map {given}: write FIELD=COLUMN, as in output=answer.")
    return field, column
