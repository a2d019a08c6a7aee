"""`rart experiment retries`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from .gate_options import GateOptions, allow_missing_option
from .read_options import SOURCE, reading_options
from .shared import POSITIVE, json_option, workspace

if TYPE_CHECKING:
    from ..data.readers.read_options import ReadOptions


@click.command()
@click.argument("items", type=SOURCE)
@click.option(
    "--retries",
    type=click.IntRange(1, 50),
    default=12,
    show_default=True,
    help="The most retries to try.",
)
@click.option(
    "--sample", type=POSITIVE, default=1000, show_default=True, help="How many items to draw."
)
@click.option(
    "--criterion",
    "criteria",
    multiple=True,
    help="Use only this criterion. May be repeated. By default, all.",
)
@click.option("--max-calls", type=POSITIVE, help="Stop after this many model calls.")
@allow_missing_option
@reading_options()
@json_option
def retries(
    items: Path,
    sample: int,
    max_calls: int | None,
    reading: "ReadOptions",
    as_json: bool,
    **options: Any,
) -> int:
    """Plot pass rate and cost against retries, for each of [gate.generators]."""
    from ..data.progress import note
    from ..experiments.retries import draw, retries_study
    from ..reports.wording import dollars, interval
    from .output import print_json, say, show_usage, table

    spec = GateOptions(**options).source()()
    study = retries_study(workspace(), spec, draw(spec, items, sample, reading), max_calls)
    if as_json:
        print_json(study)
    else:
        say(f"{study['answer']}\n", "bold")
        rows: list[list[object]] = []
        for name, found in study["generators"].items():
            if curve := found["curve"]:
                chosen = curve[found["suggested_retries"] if found["levelled"] else -1]
                budget = f"{chosen['retries']}{' or more' * (not found['levelled'])}"
                rates = (interval(p | {"value": p["pass_rate"]}) for p in (curve[0], chosen))
                cost = dollars(chosen["cost_per_served"])
                rows.append([name, found["n"], budget, *rates, cost])
        table(
            [
                "generator",
                "items",
                "suggested retries",
                "pass rate with no retry",
                "with the suggested",
                "cost for each served",
            ],
            rows,
        )
        show_usage(study["usage"])
        say(f"Report: {study['report']}")
    failed = {name: found for name, found in study["generators"].items() if found["errors"]}
    for name, found in failed.items():
        note(
            f"rart: {name}: {found['errors']} item(s) ended in error and count as not served "
            f"({found['first_error']}). A rerun asks again for those."
        )
    return 3 if failed else 0
