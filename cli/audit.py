"""`rart labels audit`."""

from pathlib import Path

import click

from .shared import NEW_FILE, POSITIVE, command, json_option, workspace


@click.command()
@click.argument("criteria", metavar="[CRITERION]...", nargs=-1)
@click.option(
    "--out",
    type=NEW_FILE,
    default="audit.jsonl",
    show_default=True,
    help="The file to write the suspect rows to.",
)
@click.option(
    "--versions",
    type=POSITIVE,
    default=2,
    show_default=True,
    help="How many of the newest versions must all disagree with a label.",
)
@json_option
def audit(criteria: tuple[str, ...], out: Path, versions: int, as_json: bool) -> int:
    """List training and validation labels that the judge keeps disagreeing with."""
    from ..data.destinations import BATCH, check_destination
    from ..data.files import write_lines
    from ..data.progress import note
    from ..lifecycle.labelling.audit import audit
    from .output import print_json, say

    space = workspace()
    check_destination(out, BATCH)
    found = {name: audit(space, name, versions) for name in space.project.criteria(criteria)}
    if suspects := [row for rows, _ in found.values() for row in rows]:
        write_lines(out, suspects)
    if as_json:
        about = {name: about for name, (_, about) in found.items()}
        print_json({"criteria": about, "out": str(out) if suspects else None})
    else:
        for name, (_, about) in found.items():
            numbers = " and ".join(map(str, about["versions"]))
            say(f"{name}: {about['suspects']} of {about['rows']} differ from version {numbers}.")
        if suspects:
            say(f"Have them rated again: {command('review', out)}")
            say("Then add the ratings with `rart labels add --relabel`.")
    if errors := sum(about["errors"] for _, about in found.values()):
        note(f"rart: {errors} verdict(s) are in ERROR and left out. A rerun asks again for those.")
    return 3 if errors else 0
