"""Options and set-up that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from ..data.errors import InputError

if TYPE_CHECKING:
    from ..data.project import Project
    from ..lifecycle.workspace import Workspace

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
FOLDER = click.Path(file_okay=False, path_type=Path)
NEW_FILE = click.Path(dir_okay=False, path_type=Path)
PORT = click.IntRange(0, 65535)
POSITIVE = click.IntRange(min=1)

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")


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
