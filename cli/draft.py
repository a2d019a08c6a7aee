"""`rart labels draft`."""

from dataclasses import asdict
from pathlib import Path

import click

from .shared import NEW_FILE, command, json_option, workspace

_LISTED = 5


@click.command()
@click.argument("criterion")
@click.option("--out", type=NEW_FILE, help="A new file. By default guidelines/CRITERION.md.")
@json_option
def draft(criterion: str, out: Path | None, as_json: bool) -> None:
    """Write a first guideline from the rationales, for you to edit.

    It reads no test row, and overwrites no file.
    """
    from ..data.drafted import drafted_file
    from ..data.rows import normal_name
    from ..lifecycle.labelling.drafting import draft_guideline
    from ..models.ledger import Ledger
    from .output import print_json, say, warn

    space, criterion = workspace(), normal_name(criterion)
    with Ledger().open() as ledger:
        made = draft_guideline(space, criterion, out)
    if as_json:
        return print_json(asdict(made) | {"path": str(made.path)} | ledger.summary(["reflector"]))
    say(f"Wrote {len(made.clauses)} clause(s) from {made.rationales} rationale(s) to {made.path}.")
    say(f"\n{made.text}")
    if made.unused:
        listed = ", ".join(made.unused[:_LISTED])
        warn(f"{len(made.unused)} rationale(s) led to no clause. See these rows: {listed}.")
    record = drafted_file(space.project, criterion)
    say(f"{record} lists the rows that were read, so that no tune is measured on them.")
    if out and made.path == out:
        say("If you use none of this draft, and made no other, remove that file.")
    return say(f"Read the draft and edit it. Then: {command('tune', criterion)}")
