"""`rart labels`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from ..data.errors import suggest
from .audit import audit
from .boundary import boundary
from .reading import SOURCE, reading_options
from .shared import json_option, project
from .stats import stats

if TYPE_CHECKING:
    from ..data.benchmark import Merge
    from ..data.reading import Reading

_LISTED = 20


@click.group(commands=[stats, boundary, audit])
def labels() -> None:
    """Add to the benchmark, count it, and find what to rate next."""


@labels.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=SOURCE)
@click.option("--criterion", help="The criterion of rows that name none. Others are skipped.")
@click.option("--source", help="The source of rows that name none, such as production.")
@click.option("--relabel", is_flag=True, help="Let these labels replace stored ones.")
@reading_options(labels=True)
@json_option
def add(
    files: tuple[Path, ...],
    criterion: str | None,
    source: str | None,
    relabel: bool,
    reading: "Reading",
    as_json: bool,
) -> None:
    """Merge labels into labels.jsonl.

    FILE is CSV, Excel, JSON, JSON Lines, Parquet or a Label Studio export; or hf:OWNER/NAME; or
    mlflow:EXPERIMENT. Conflicts and ties are reported, and overwrite nothing.
    """
    from ..data.answers import read_answers
    from ..data.benchmark import add_labels
    from ..data.progress import note
    from .output import print_json, say

    opened = project()
    incoming = [found for file in files for found in read_answers(file, reading, criterion, source)]
    merge = add_labels(opened, incoming, relabel=relabel)
    known = opened.guidelines()
    for name in sorted({found.row.criterion for found in incoming} - known.keys()):
        note(f"`{name}` has no guideline yet.{suggest(name, known)} Write guidelines/{name}.md.")
    if not any(found.row.context for found in incoming):
        note("No row has a `context`, so the judge will see the outputs alone.")
    if bare := sum(found.row.label == "FAIL" and not found.row.explained for found in incoming):
        note(f"{bare} FAIL row(s) have no `rationale`, and will count in the label metrics only.")
    if as_json:
        return print_json(vars(merge) | {"skipped": reading.skipped})
    show_merge(merge)
    for cause, count in reading.skipped.items():
        say(f"Skipped {count} row(s): {cause}.")
    return None


def show_merge(merge: "Merge") -> None:
    from .output import say, warn

    say(
        f"Added {merge.added} row(s); {merge.updated} updated, {merge.unchanged} were there "
        f"already, {len(merge.conflicts)} conflict, {len(merge.ties)} tie."
    )
    for fault in merge.conflicts[:_LISTED] + merge.ties[:_LISTED]:
        warn(fault)
    if merge.conflicts:
        say("No stored label was changed for these; --json lists all. --relabel replaces labels.")
    if merge.ties:
        say("Tied rows were left out. Get one more rating, and add all the ratings again.")
