"""`rart init`."""

from pathlib import Path

import click

from ..data.errors import InputError
from .shared import FOLDER, command, folder


@click.command()
@click.argument("directory", metavar="[DIR]", required=False, type=FOLDER)
@click.option(
    "--example",
    is_flag=True,
    help="Fill it with an example: three guidelines, model-labelled rows, and items to gate.",
)
@click.option("--tutorial", is_flag=True, help="Fill it with the tutorial's smaller example.")
def init(directory: Path | None, example: bool, tutorial: bool) -> None:
    """Start a project folder, with a rart.toml to edit.

    DIR is the working folder by default. No file that is already there is overwritten.
    """
    from ..data.project import Project
    from ..data.starter import SHORT_TUNE, TUNE
    from .output import say

    if example and tutorial:
        raise InputError("--example and --tutorial fill the folder differently. Give one of them.")
    filling, tune = ("support", SHORT_TUNE) if tutorial else (example, TUNE)
    root = Project.create(folder() / (directory or ""), example=filling, tune=tune).root
    say(f"Started a project in {root.resolve()}. Next:")
    if not filling:
        say(f"  write a guideline: {root / 'guidelines'}/<criterion>.md")
        say(f"  add labels:        {command('labels', 'add', 'FILE', root=root)}")
    say(f"  choose models:     {root / 'rart.toml'}")
    say(f"  see the cost:      {command('tune', '--dry-run', root=root)}")
    say(f"  see what is next:  {command('status', root=root)}")
