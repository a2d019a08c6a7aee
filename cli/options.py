"""Options and set-up that several commands share."""

import functools
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..data.errors import InputError, explain

if TYPE_CHECKING:
    from ..data.models import RoleName
    from ..data.project import Project
    from ..data.settings import Settings
    from ..lifecycle.workspace import Workspace

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
FOLDER = click.Path(file_okay=False, path_type=Path)
NEW_FILE = click.Path(dir_okay=False, path_type=Path)
PORT = click.IntRange(0, 65535)
POSITIVE = click.IntRange(min=1)

details_option = click.option(
    "--details", is_flag=True, help="Show each criterion's every table, with up to 20 rows."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
criteria_option = click.option(
    "--criterion",
    "criteria",
    multiple=True,
    help="Use only this criterion. May be repeated. By default, all.",
)
max_calls_option = click.option(
    "--max-calls", type=POSITIVE, help="Stop after this many model calls."
)
host_option = click.option(
    "--host", default="127.0.0.1", show_default=True, help="The address to listen on."
)
base_url_option = click.option(
    "--base-url", help="The model's server, in place of the one in rart.toml."
)
api_key_option = click.option(
    "--api-key-env",
    metavar="NAME",
    help="The environment variable that holds the key, in place of the one in rart.toml.",
)
allow_missing_option = click.option(
    "--allow-missing",
    metavar="FIELD",
    multiple=True,
    help="Take items that lack this: output, context, context.KEY or a rule's field.",
)
Command = Callable[..., Any]


def folder() -> Path:
    """The folder that -C names."""
    return click.get_current_context().find_root().obj


def project() -> "Project":
    from ..data.project import Project

    return Project.open(folder())


def workspace(opened: "Project | None" = None) -> "Workspace":
    """The project's workspace, which closes when the command ends."""
    opened = opened or project()
    from ..lifecycle.workspace import Workspace

    return click.get_current_context().with_resource(Workspace(opened))


def command(*words: object, root: Path | None = None) -> str:
    """A rart command for this project, ready to paste into a shell."""
    import shlex

    root = root or folder()
    return shlex.join(["rart", *(["-C", str(root)] if root != Path() else []), *map(str, words)])


def confirmed(question: str) -> bool:
    try:
        return click.confirm(question, err=True)
    except click.Abort:
        raise InputError(
            "No answer came, so nothing was changed. Answer y, or add --yes."
        ) from None


def settings_and_cache() -> "tuple[Settings, Path]":
    """The project's, if the folder has a rart.toml, or else the defaults and the user's cache."""
    from ..data.project import user_cache
    from ..data.settings import Settings

    if (folder() / "rart.toml").exists():
        return (opened := project()).settings, opened.cache
    return Settings(), user_cache()


def overridden(settings: "Settings", role: "RoleName", flags: Mapping[str, object]) -> "Settings":
    """The flags that were given, in place of those keys of `[model]` and of the role's own."""
    from pydantic import ValidationError

    keys = settings.model_dump(exclude_unset=True, by_alias=True)
    given = {name: value for name, value in flags.items() if value}
    model: dict[str, Any] = keys.get("model", {})
    # Another role's own address and key are for its own provider, so it takes only the limits.
    limits = given.keys() & {"concurrency", "requests_per_minute"}
    model.get("generator", {}).update({name: given[name] for name in limits})
    model.get(role, {}).update(given)
    try:
        return settings.model_validate(keys | {"model": model | given})
    except ValidationError as error:
        raise InputError(f"{explain(error)}. Correct that option.") from None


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
                shapes=project.shapes if project else {},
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
