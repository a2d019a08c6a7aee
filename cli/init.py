"""`rart init`."""

from pathlib import Path

import click

from .shared import FOLDER, command, folder


@click.command()
@click.argument("directory", metavar="[DIR]", required=False, type=FOLDER)
@click.option(
    "--example",
    is_flag=True,
    help="Fill it with an example: three guidelines, model-labelled rows, and items to gate.",
)
def init(directory: Path | None, example: bool) -> None:
    """Start a project folder, with a rart.toml to edit.

    DIR is the working folder by default. No file that is already there is overwritten.
    """
    from ..data.project import Project
    from .output import say

    root = Project.create(folder() / (directory or ""), example=example).root
    say(f"Started a project in {root.resolve()}. Next:")
    if not example:
        say(f"  write a guideline: {root / 'guidelines'}/<criterion>.md")
        say(f"  add labels:        {command('labels', 'add', 'FILE', root=root)}")
    say(f"  choose models:     {root / 'rart.toml'}")
    say(f"  see the cost:      {command('tune', '--dry-run', root=root)}")
    say(f"  see what is next:  {command('status', root=root)}")
