"""`rart labels boundary`."""

from collections import Counter
from pathlib import Path

import click

from ..data.errors import InputError
from .shared import NEW_FILE, command, json_option, workspace


@click.command()
@click.argument("criteria", metavar="[CRITERION]...", nargs=-1)
@click.option(
    "--count",
    type=click.IntRange(1, 10_000),
    default=40,
    show_default=True,
    help="How many cases to write for each criterion.",
)
@click.option(
    "--out",
    type=NEW_FILE,
    default="boundary.jsonl",
    show_default=True,
    help="The file to write the cases to.",
)
@click.option("--seed", type=int, default=0, help="Another random seed starts from other rows.")
@json_option
def boundary(criteria: tuple[str, ...], count: int, out: Path, seed: int, as_json: bool) -> int:
    """Have a model write borderline outputs, for people to rate."""
    from ..data.destinations import BATCH, check_destination
    from ..data.files import write_lines
    from ..data.progress import note
    from ..data.readers.read_options import Record
    from ..lifecycle.labelling.boundary import boundary_cases, why_no_cases
    from ..models.ledger import Ledger
    from .output import print_json, say

    space = workspace()
    check_destination(out, BATCH)
    cases: list[Record] = []
    left_out = Counter[str]()
    names = space.project.criteria(criteria)
    shapes = {name: space.project.shape(name) for name in names}
    rows = {name: [row for row in space.benchmark if row.criterion == name] for name in names}
    barred = {name: why for name in names if (why := why_no_cases(name, shapes[name], rows[name]))}
    for name, why in barred.items():
        if criteria or len(barred) == len(names):
            raise InputError(why)
        note(f"`{name}` is left out. {why}")
    with Ledger().open() as ledger:
        for name in (name for name in names if name not in barred):
            model, guideline = space.pool.model("generator"), space.project.guideline(name)
            made, causes = boundary_cases(
                model, name, guideline, rows[name], count, seed, shapes[name]
            )
            cases += made
            left_out.update(causes)
    for cause, times in left_out.most_common(5):
        note(f"{times} case(s) are left out: {cause}")
    if cases:
        write_lines(out, cases)
    if as_json:
        summary = {"cases": len(cases), "left_out": left_out.total(), "out": str(out)}
        print_json(summary | ledger.summary(["generator"]))
    elif cases:
        say(f"Wrote {len(cases)} case(s) with no label. Rate them: {command('review', out)}")
    return 0 if cases else 3
