"""`rart export`."""

from pathlib import Path

import click

from ..data.errors import InputError
from .shared import POSITIVE, command, workspace


@click.command()
@click.argument("criterion")
@click.option("--version", "number", type=POSITIVE, help="By default, the approved one.")
@click.option(
    "--format",
    "form",
    type=click.Choice(["json", "text", "python", "promptfoo"]),
    default="json",
    help="The default is json.",
)
@click.option("--out", type=click.Path(path_type=Path), help="By default, standard output.")
def export(criterion: str, number: int | None, form: str, out: Path | None) -> None:
    """Write a version's frozen prompt, exactly as it was measured."""
    from ..data.destinations import EXPORT, check_destination
    from ..data.files import write_text
    from ..data.progress import note
    from ..lifecycle.approved_gate import versions_of

    space = workspace()
    versions = versions_of(space, criterion)
    version = versions.get(number) if number else versions.approved()
    if version is None:
        approve = command("rubric", "approve", criterion)
        raise InputError(
            f"`{criterion}` has no approved version. Run `{approve}`, "
            f"or export the newest candidate with --version {versions.newest().number}."
        )
    text = versions.with_fields(version).export(form, space.settings.model.for_role("judge"))
    if out is None:
        click.echo(text.encode(), nl=False)
    else:
        check_destination(out, EXPORT)
        write_text(out, text)
        note(f"Wrote version {version.number} of {criterion} to {out}.")
