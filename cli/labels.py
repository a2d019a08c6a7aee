"""`rart labels`."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ..data.errors import InputError, suggest
from .audit import audit
from .boundary import boundary
from .draft import draft
from .pick import pick
from .read_options import SOURCE, reading_options
from .shared import command, json_option, project
from .stats import how_to_settle, stats

if TYPE_CHECKING:
    from ..data.benchmark import Merge
    from ..data.inputs import Inputs
    from ..data.readers.answers import Answer
    from ..data.readers.read_options import ReadOptions

_LISTED = 20
_SHOWN = 500


@click.group(commands=[stats, pick, draft, boundary, audit])
def labels() -> None:
    """Import people's labels, count them, and find what to rate next."""


@labels.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=SOURCE)
@click.option(
    "--criterion",
    "criteria",
    metavar="NAME[=COLUMN]",
    multiple=True,
    help="A criterion to read, with the column of its labels if it has its own. May be repeated. "
    "Rows that name another are skipped.",
)
@click.option("--source", help="The source of rows that name none, such as production or model.")
@click.option(
    "--model-labels",
    is_flag=True,
    help="Also take the labels that a model or a script gave. They train, and measure nothing.",
)
@click.option(
    "--api-labels", is_flag=True, help="Take scores that came through a tool's API as people's."
)
@click.option("--relabel", is_flag=True, help="Let these labels replace stored ones.")
@click.option("--widen", is_flag=True, help="Add newly mapped columns to stored rows' contexts.")
@reading_options(labels=True)
@json_option
def add(
    files: tuple[Path, ...],
    criteria: tuple[str, ...],
    source: str | None,
    model_labels: bool,
    api_labels: bool,
    relabel: bool,
    widen: bool,
    reading: "ReadOptions",
    as_json: bool,
) -> None:
    """Merge labels into labels.jsonl.

    FILE is CSV, Excel, JSON, JSON Lines or Parquet, from you or from Label Studio, Argilla, Ragas,
    promptfoo, LangSmith, Langfuse or Phoenix; or hf:OWNER/NAME; or
    mlflow:EXPERIMENT. Conflicts overwrite nothing, and ties wait in ties.jsonl.
    """
    from ..data.benchmark import add_labels
    from ..data.progress import note
    from ..data.readers.sheets import SHEETS, read_labels, remember
    from ..data.readers.unused_columns import cautions, unseen_columns
    from ..data.rows import MODEL
    from ..data.scales import FAIL
    from .output import print_json, say

    opened = project()
    reading.model_labels, reading.api_labels = model_labels or source == MODEL, api_labels
    read = [read_labels(opened, file, reading, _asked(criteria), source) for file in files]
    incoming = [found for answers, _ in read for found in answers]
    merge = add_labels(opened, incoming, relabel=relabel, widen=widen)
    if remember(opened, {name: each for _, layouts in read for name, each in layouts.items()}):
        note(f"The columns are kept in {SHEETS}, so the next such sheet needs no flags.")
    known = opened.guidelines()
    for name in sorted({found.row.criterion for found in incoming} - known.keys()):
        note(
            f"`{name}` has no guideline yet.{suggest(name, known)} Write guidelines/{name}.md, "
            f"or run `{command('labels', 'draft', name)}`."
        )
    rows = [found.row for found in incoming]
    # A row with a fault shows the most: which value was taken for bad, and the rationale.
    example = max(rows, key=lambda r: (bool(r.context), r.explained, r.label == FAIL))
    unseen = unseen_columns(rows, reading)
    for caution in cautions(rows, reading):
        note(caution)
    if as_json:
        shown = {
            "example": example.model_dump(include={"id", "context", "output", "label", "rationale"})
        }
        return print_json(vars(merge) | {"skipped": reading.skipped, "unseen": [*unseen]} | shown)
    show_merge(merge)
    if len(counts := Counter(name for _, name in dict.fromkeys(row.key for row in rows))) > 1:
        say(f"Read {', '.join(f'{count} for `{name}`' for name, count in counts.items())}.")
    for cause, count in reading.skipped.items():
        say(f"Skipped {count} row(s): {cause}.")
    _show_as_judged(example, opened.shape(example.criterion).inputs)
    return None


def _asked(criteria: tuple[str, ...]) -> dict[str, str | None]:
    from ..data.rows import normal_name

    asked: dict[str, str | None] = {}
    for given in criteria:
        name, has_column, column = map(normal_name, given.partition("="))
        if not name or (has_column and not column):
            raise InputError(f"--criterion {given}: write NAME or NAME=COLUMN.")
        if asked.setdefault(name, column or None) != (column or None):
            raise InputError(f"--criterion {name} is given twice. Give it one column.")
    return asked


def _show_as_judged(row: "Answer", inputs: "Inputs") -> None:
    from ..data.files import to_json
    from .output import clipped, say

    say(f"\nThis is how the judge will see row `{row.id}`:")
    for name, value in inputs.join(row.context, row.output).items():
        name = name.title() if inputs.usual else name
        if (over := len(text := to_json(value)) - 2 * _SHOWN) > 0:
            text = f"{text[:_SHOWN]} [{over:,} more characters] {text[-_SHOWN:]}"
        say(f"  {name}: {text}")
    written = row.rart_written
    is_other = written and written.word != row.label.casefold() and not row.ratings
    origin = f", from `{written.word}` in `{written.column}`" if written and is_other else ""
    say(f"Its label for `{row.criterion}` is {row.label}{origin}.")
    if row.rationale:
        say(f"Its rationale, which the judge will not see: {to_json(clipped(row.rationale))}")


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
        say(f"Tied rows are kept, with no label yet. {how_to_settle()}")
