"""`rart monitor sample`."""

from datetime import datetime
from pathlib import Path

import click

from ..data.errors import InputError
from .shared import FILE, NEW_FILE, command, json_option, project


@click.command()
@click.argument("results", metavar="RESULTS...", nargs=-1, required=True, type=FILE)
@click.option(
    "--out",
    type=NEW_FILE,
    default="sample.jsonl",
    show_default=True,
    help="The file to write the items to.",
)
@click.option(
    "--size", type=click.IntRange(12, 100_000), help="How many items to draw. By default, 300."
)
@click.option("--seed", type=int, default=0, help="Another random seed draws other items.")
@click.option(
    "--new-field",
    metavar="FIELD",
    help="The field that says if an item is new: true, false or a date.",
)
@click.option(
    "--new-since",
    type=click.DateTime(["%Y-%m-%d"]),
    help="Items dated from this day on are new. By default, 28 days before the gate ran.",
)
@json_option
def sample(
    results: tuple[Path, ...],
    out: Path,
    size: int | None,
    seed: int,
    new_field: str | None,
    new_since: datetime | None,
    as_json: bool,
) -> None:
    """Draw items for people to rate from a week's gate results."""
    from ..data.progress import note
    from ..data.readers.unlabelled import project_shapes
    from ..lifecycle.monitor.sample import draw_sample, verdicts_beside
    from .output import print_json, say, table

    opened = project()
    given = {name: value for name, value in (("size", size), ("new_field", new_field)) if value}
    settings = opened.settings.monitor.model_copy(update=given)
    if new_since and not settings.new_field:
        raise InputError("--new-since needs the field that holds each date. Give --new-field.")
    since = new_since and new_since.date()
    drawn = draw_sample(results, settings, out.stem, seed, since, project_shapes(opened))
    drawn.write(out)
    strata = drawn.summary["strata"]
    for name, found in strata.items():
        if found["drawn"] < found["wanted"]:
            note(f"The stratum `{name}` runs short: {found['drawn']} of {found['wanted']}.")
    if as_json:
        return print_json(drawn.summary | {"out": str(out), "verdicts": str(verdicts_beside(out))})
    total = sum(found["results"] for found in strata.values())
    say(f"Drew {drawn.summary['n']} of {total} items for people to rate, into {out}.", "bold")
    columns = {"results": "results", "drawn": "drawn"}
    columns |= {"of which new": "new"} if settings.new_field else {}
    table(
        ["outcome", *columns],
        ([name, *(found[key] for key in columns.values())] for name, found in strata.items()),
    )
    say(f"The judge's verdicts are in {verdicts_beside(out)}. Keep them from the raters.")
    return say(f"Have three people rate it: {command('review', out, '--rater', 'A,B,C')}")
