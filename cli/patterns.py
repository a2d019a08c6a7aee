"""`rart monitor patterns`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from ..data.errors import InputError
from .read_options import SOURCE, reading_options
from .shared import command, confirmed, json_option, project, workspace

if TYPE_CHECKING:
    from ..data.readers.read_options import ReadOptions

_LISTED = 3


@click.command()
@click.argument("ratings", metavar="[RATINGS]...", nargs=-1, type=SOURCE)
@click.option(
    "--criterion", help="The criterion of rows that name none. Rows that name another are skipped."
)
@click.option("--accept", metavar="ID", help="Make a pattern's drafted edit or rule.")
@click.option("--yes", is_flag=True, help="Do not ask before accepting.")
@reading_options(labels=True)
@json_option
def patterns(
    ratings: tuple[Path, ...],
    criterion: str | None,
    accept: str | None,
    yes: bool,
    reading: "ReadOptions",
    as_json: bool,
) -> int:
    """Group raters' rationales and notes, and draft a guideline edit or a rule for each group."""
    from ..data.files import to_json
    from ..data.progress import note
    from ..data.readers.answers import read_answers
    from ..lifecycle.monitor.patterns import find_patterns
    from .output import clipped, print_json, say

    if bool(ratings) == bool(accept):
        raise InputError("Give RATINGS to find patterns in, or --accept with a pattern's id.")
    if accept:
        return _accept(accept, yes, as_json)
    answers = [found for path in ratings for found in read_answers(path, reading, criterion)]
    result = find_patterns(workspace(), answers)
    if as_json:
        print_json(result)
    else:
        say(
            f"{len(result['patterns'])} pattern(s) in {result['remarks']} remarks. "
            f"{result['test_rows']} test row(s) were left out."
        )
        for found in result["patterns"]:
            say(f"\n{found['name']} ({found['criterion']}, {found['count']} rows)", "bold")
            for row in found["rows"][:_LISTED]:
                say(f"  {row['id']}: {clipped(row['remark'])}")
            say(f"Draft:  {found['clause'] or to_json(found['rule'])}")
            say(f"Accept: {command('monitor', 'patterns', '--accept', found['id'])}")
    if errors := result["errors"]:
        note(
            f"rart: {len(errors)} batch(es) of remarks are left out ({errors[0]}). Run this again."
        )
    return 3 if errors else 0


def _accept(pattern_id: str, yes: bool, as_json: bool) -> int:
    from ..data.files import write_text
    from ..lifecycle.monitor.patterns import remedy
    from ..reports.diff import rubric_diff
    from .output import print_json, say, show_diff

    path, old, new = remedy(project(), pattern_id)
    diff = rubric_diff(old, new, str(path), str(path))
    if not as_json:
        show_diff(diff or "It is there already.")
    if diff:
        if not yes and not confirmed("Make this change?"):
            return 1
        write_text(path, new)
    if as_json:
        print_json({"file": str(path), "diff": diff})
    elif path.suffix == ".md":
        say("Raters see it now. The judge does once you approve the candidate that it makes.")
    return 0
