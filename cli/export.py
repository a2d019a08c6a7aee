"""`rart export`."""

from pathlib import Path

import click

from .shared import POSITIVE, workspace


@click.command()
@click.argument("criterion")
@click.option(
    "--version", "number", type=POSITIVE, help="The version to export. By default, the live one."
)
@click.option(
    "--format",
    "form",
    type=click.Choice(["json", "text", "python", "promptfoo"]),
    default="json",
    help="The kind of file to write. By default, json.",
)
@click.option(
    "--out", type=click.Path(path_type=Path), help="The file to write. By default, standard output."
)
def export(criterion: str, number: int | None, form: str, out: Path | None) -> None:
    """Write a judge as Python, JSON or text, to use without rart."""
    from ..lifecycle import approval

    text = approval.export(workspace(), criterion, number, form, out)
    if out is None:
        click.echo(text.encode(), nl=False)
