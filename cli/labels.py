"""`rart labels`."""

from pathlib import Path

import click

from ..data.errors import InputError, suggest
from .shared import FILE, encoding_option, json_option, project

_LISTED_CONFLICTS = 20


@click.group()
def labels() -> None:
    """Add to the benchmark, and count it."""


@labels.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=FILE)
@click.option("--criterion", help="The criterion of rows that name none.")
@click.option("--source", help="The source of rows that name none, such as production.")
@click.option("--map", "maps", metavar="FIELD=COLUMN", multiple=True, help="A field's column.")
@encoding_option
@json_option
def add(
    files: tuple[Path, ...],
    criterion: str | None,
    source: str | None,
    maps: tuple[str, ...],
    encoding: str | None,
    as_json: bool,
) -> None:
    """Merge JSON Lines or CSV files into labels.jsonl.

    A row that conflicts with a stored one is reported and left out.
    """
    from ..data.benchmark import add_labels, read_labels
    from ..data.progress import note
    from .output import print_json, say, warn

    opened, columns = project(), _columns(maps)
    incoming = [
        found
        for file in files
        for found in read_labels(
            file, criterion=criterion, source=source, columns=columns, encoding=encoding
        )
    ]
    merge = add_labels(opened, incoming)
    known = opened.guidelines()
    for name in sorted({found.row.criterion for found in incoming} - known.keys()):
        note(f"`{name}` has no guideline yet.{suggest(name, known)} Write guidelines/{name}.md.")
    if not any(found.row.context for found in incoming):
        note("No row has a `context`, so the judge will see the outputs alone.")
    if bare := sum(found.row.label == "FAIL" and not found.row.explained for found in incoming):
        note(f"{bare} FAIL row(s) have no `rationale`, and will count in the label metrics only.")
    if as_json:
        return print_json(vars(merge))
    say(
        f"Added {merge.added} row(s); {merge.updated} gained a rationale, "
        f"{merge.unchanged} were there already, {len(merge.conflicts)} conflict."
    )
    for conflict in merge.conflicts[:_LISTED_CONFLICTS]:
        warn(conflict)
    if merge.conflicts:
        say("Conflicting rows were left out; --json lists all. To change a row, edit labels.jsonl.")
    return None


@labels.command()
@json_option
def stats(as_json: bool) -> None:
    """Count the rows of each criterion, by split and label."""
    from ..data.benchmark import describe, load_benchmark
    from .output import print_json, table, warn

    opened = project()
    rows, guidelines = load_benchmark(opened), opened.guidelines()
    names = sorted({row.criterion for row in rows} | guidelines.keys())
    found = {name: describe([row for row in rows if row.criterion == name]) for name in names}
    if as_json:
        return print_json({"criteria": found})
    table(
        ["criterion", "rows", "groups", "train", "validation", "test", "FAIL, no rationale"],
        (
            [
                name,
                counts["n"],
                counts["groups"],
                *(f"{s['PASS']} PASS, {s['FAIL']} FAIL" for s in counts["splits"].values()),
                counts["fails_without_rationale"],
            ]
            for name, counts in found.items()
        ),
    )
    for name, counts in found.items():
        if name not in guidelines:
            warn(f"`{name}` has no guideline. Write guidelines/{name}.md.")
        if splits := ", ".join(counts["too_few"]):
            warn(f"`{name}` has too few PASS or FAIL rows to tune in: {splits}.")
    return None


def _columns(maps: tuple[str, ...]) -> dict[str, str]:
    from ..data.rows import Row

    columns: dict[str, str] = {}
    for pair in maps:
        field, _, column = (part.strip() for part in pair.partition("="))
        if field not in Row.model_fields or not column:
            fields = ", ".join(Row.model_fields)
            raise InputError(f"--map {pair}: write FIELD=COLUMN, with a field among {fields}.")
        columns[field] = column
    return columns
