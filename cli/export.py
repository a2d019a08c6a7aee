"""`rart export`."""

from pathlib import Path

import click

from .shared import POSITIVE, workspace


@click.command()
@click.argument("criterion", required=False)
@click.option("--all", "every", is_flag=True, help="Write every live judge into the folder --out.")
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
    "--out",
    type=click.Path(path_type=Path),
    help="The file to write, by default standard output; with --all, the folder.",
)
def export(
    criterion: str | None, every: bool, number: int | None, form: str, out: Path | None
) -> None:
    """Write a judge as Python, JSON or text, to use without rart."""
    from ..data.progress import note
    from ..lifecycle import approval

    if every:
        if criterion or number or out is None:
            raise click.UsageError("--all takes --out DIR, and no criterion or --version.")
        for path in approval.export_all(workspace(), out, form):
            note(f"Wrote {path}.")
        return
    if criterion is None:
        raise click.UsageError("Name a criterion, or give --all --out DIR.")
    text = approval.export(workspace(), criterion, number, form, out)
    if out is None:
        click.echo(text.encode(), nl=False)
