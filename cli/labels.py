"""`rart labels`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from ..data.errors import suggest
from .audit import audit
from .boundary import boundary
from .draft import draft
from .pick import pick
from .read_options import SOURCE, reading_options
from .shared import command, json_option, project
from .stats import stats

if TYPE_CHECKING:
    from ..data.benchmark import Merge
    from ..data.inputs import Inputs
    from ..data.read_options import ReadOptions
    from ..data.rows import Row

_LISTED = 20
_SHOWN = 500


@click.group(commands=[stats, pick, draft, boundary, audit])
def labels() -> None:
    """Import people's labels, count them, and find what to rate next."""


@labels.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=SOURCE)
@click.option(
    "--criterion", help="The criterion of rows that name none. Rows that name another are skipped."
)
@click.option("--source", help="The source of rows that name none, such as production.")
@click.option("--relabel", is_flag=True, help="Let these labels replace stored ones.")
@click.option("--widen", is_flag=True, help="Add newly mapped columns to stored rows' contexts.")
@reading_options(labels=True)
@json_option
def add(
    files: tuple[Path, ...],
    criterion: str | None,
    source: str | None,
    relabel: bool,
    widen: bool,
    reading: "ReadOptions",
    as_json: bool,
) -> None:
    """Merge labels into labels.jsonl.

    FILE is CSV, Excel, JSON, JSON Lines or Parquet, from you or from Label Studio, Argilla, Ragas,
    promptfoo, LangSmith, Langfuse or Phoenix; or hf:OWNER/NAME; or
    mlflow:EXPERIMENT. Conflicts and ties are reported, and overwrite nothing.
    """
    from ..data.answers import read_answers
    from ..data.benchmark import add_labels
    from ..data.progress import note
    from ..data.unseen import cautions, unseen_columns
    from .output import print_json, say

    opened = project()
    incoming = [found for file in files for found in read_answers(file, reading, criterion, source)]
    merge = add_labels(opened, incoming, relabel=relabel, widen=widen)
    known = opened.guidelines()
    for name in sorted({found.row.criterion for found in incoming} - known.keys()):
        note(
            f"`{name}` has no guideline yet.{suggest(name, known)} Write guidelines/{name}.md, "
            f"or run `{command('labels', 'draft', name)}`."
        )
    rows = [found.row for found in incoming]
    example = next((row for row in rows if row.context), rows[0])
    unseen = unseen_columns(rows, reading)
    for caution in cautions(rows, reading):
        note(caution)
    if as_json:
        shown = {"example": example.model_dump(include={"id", "context", "output"})}
        return print_json(vars(merge) | {"skipped": reading.skipped, "unseen": [*unseen]} | shown)
    show_merge(merge)
    for cause, count in reading.skipped.items():
        say(f"Skipped {count} row(s): {cause}.")
    _show_as_judged(example, opened.shape(example.criterion).inputs)
    return None


def _show_as_judged(row: "Row", inputs: "Inputs") -> None:
    from ..data.files import to_json
    from .output import say

    say(f"\nThis is how the judge will see row `{row.id}`:")
    for name, value in inputs.join(row.context, row.output).items():
        name = name.title() if inputs.usual else name
        if (over := len(text := to_json(value)) - 2 * _SHOWN) > 0:
            text = f"{text[:_SHOWN]} [{over:,} more characters] {text[-_SHOWN:]}"
        say(f"  {name}: {text}")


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
