"""`rart labels pick`."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

import click

from .read_options import SOURCE, reading_options
from .shared import NEW_FILE, command, json_option, workspace

if TYPE_CHECKING:
    from ..data.readers.read_options import ReadOptions

_WHY = {
    "varied": "typical of different kinds of output",
    "unsure": "that the judge is unsure of",
    "uncovered": "that no clause covers",
    "random": "drawn at random, which may be test rows",
}


@click.command()
@click.argument("items", type=SOURCE)
@click.option(
    "--count",
    type=click.IntRange(1, 1000),
    default=40,
    show_default=True,
    help="How many items to rate.",
)
@click.option(
    "--out", type=NEW_FILE, default="picked.jsonl", show_default=True, help="The file to rate."
)
@click.option(
    "--criterion",
    "criteria",
    multiple=True,
    help="Use only this criterion. May be repeated. By default, all.",
)
@click.option(
    "--random",
    "random_share",
    metavar="SHARE",
    type=click.FloatRange(0, 1),
    default=0.0,
    help="The share of --count to draw at random, such as 0.3. Only these can be test rows.",
)
@click.option(
    "--judge-rows",
    type=click.IntRange(min=0),
    help="How many items to ask the judge about. By default five for each pick; 0 calls no model.",
)
@click.option("--seed", type=int, default=0, help="Another random seed picks other rows.")
@reading_options()
@json_option
def pick(
    items: Path,
    count: int,
    out: Path,
    criteria: tuple[str, ...],
    random_share: float,
    judge_rows: int | None,
    seed: int,
    reading: "ReadOptions",
    as_json: bool,
) -> None:
    """Pick the unlabelled outputs that are most worth rating next.

    ITEMS is a file of outputs or traces, or mlflow:EXPERIMENT. The first picks are varied. Once
    there are labels and a guideline, they include rows that the judge is unsure of or that no
    clause covers. Picked rows are learned from, and never enter the test split.
    """
    from ..data.errors import InputError
    from ..lifecycle.labelling.picking import pick_rows
    from ..models.ledger import Ledger
    from .output import print_json, say

    if not 0 <= random_share <= 1:
        raise InputError("--random is a share from 0 to 1, such as 0.3.")
    space = workspace()
    with Ledger().open() as ledger:
        picks = pick_rows(
            space,
            items,
            out,
            reading,
            criteria,
            count,
            random_share=random_share,
            judged_rows=judge_rows,
            seed=seed,
        )
    if as_json:
        summary = {"picked": len(picks.why), "items": picks.items, "out": str(out)}
        details = {"why": picks.why, "left_out": picks.left_out, "criteria": picks.criteria}
        return print_json(summary | details | ledger.summary(["judge"]))
    say(f"Picked {len(picks.why)} of {picks.items:,} items, and wrote them to {out}.")
    counts = Counter(picks.why.values())
    for why, words in _WHY.items():
        if counts[why]:
            say(f"  {counts[why]} {words}")
    for cause, number in picks.left_out.items():
        say(f"Left out {number:,} item(s): {cause}.")
    if not counts["random"] and not any(row.split == "test" for row in space.benchmark):
        say(
            "Picked rows teach the judge, but cannot measure it. For that, rate random rows too: "
            "give --random 0.3, or --random 1 for a batch of them alone."
        )
    named = all("criterion" in row for row in picks.rows)
    usual = picks.criteria and set(picks.criteria) == space.project.guidelines().keys()
    names = [] if named or usual else picks.criteria or ["NAME"]
    flags = (word for name in names for word in ("--criterion", name))
    return say(f"Rate them: {command('review', out, *flags)}")
