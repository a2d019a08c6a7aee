"""`rart experiment abtest`."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..data.errors import InputError
from .read_options import SOURCE, reading_options
from .shared import json_option

if TYPE_CHECKING:
    from ..data.readers.read_options import ReadOptions


@click.command()
@click.argument("file", type=SOURCE)
@click.option("--unit", default="unit", show_default=True, help="The column that was randomised.")
@click.option("--arm", default="arm", show_default=True, help="The column of arms.")
@click.option(
    "--outcome",
    "outcomes",
    multiple=True,
    help="A column to compare the arms on. May be repeated. By default, each column of numbers.",
)
@click.option(
    "--control",
    help="The control arm. By default the one named control, or else the first by name.",
)
@click.option(
    "--share",
    "shares",
    multiple=True,
    metavar="ARM=SHARE",
    help="An arm's planned share of the units. By default the shares are equal.",
)
@click.option("--sum", "summed", is_flag=True, help="Add up a unit's rows, in place of their mean.")
@reading_options()
@json_option
def abtest(
    file: Path,
    unit: str,
    arm: str,
    outcomes: tuple[str, ...],
    control: str | None,
    shares: tuple[str, ...],
    summed: bool,
    reading: "ReadOptions",
    as_json: bool,
) -> int:
    """Estimate each arm's effect in an online test. A sample-ratio mismatch exits with 1."""
    from ..experiments.abtest import abtest, read_table
    from .output import print_json

    planned = dict(map(_share, shares))
    reading.columns = {n: c for n, c in (("unit", unit), ("arm", arm)) if n != c} | {
        **reading.columns
    }
    table = read_table(file, reading, list(dict.fromkeys(outcomes)))
    result = abtest(table, control, planned, summed=summed)
    (print_json if as_json else _show)(result)
    return int(result["sample_ratio"]["mismatch"])


def _share(given: str) -> tuple[str, float]:
    name, _, share = given.rpartition("=")
    if not name or not share.replace(".", "", 1).isdecimal() or not float(share):
        raise InputError(f"--share {given}: write an arm and a share above 0, as in control=0.9.")
    return name, float(share)


def _show(result: Mapping[str, Any]) -> None:
    from .output import say, table, warn

    def shown(found: Mapping[str, Any]) -> list[str]:
        means = [
            "" if found[key] is None else f"{found[key]:.4g}" for key in ("control_mean", "mean")
        ]
        if found["p"] is None:
            return [*means, "too little data", "", ""]
        change = f"{found['value']:+.3g} [{found['low']:+.3g}, {found['high']:+.3g}]"
        return [*means, change, f"{found['p']:.2g}", f"{found['p_holm']:.2g}"]

    units = ", ".join(f"{count:,} in {name}" for name, count in result["units"].items())
    say(f"{result['rows']:,} rows. Units: {units}. The control is {result['control']}.")
    table(
        ["outcome", "arm", "control", "mean", "effect [95%]", "p", "p (Holm)"],
        ([found["outcome"], found["arm"], *shown(found)] for found in result["effects"]),
    )
    ratio = result["sample_ratio"]
    if ratio["mismatch"]:
        warn(
            f"the arms are not of the planned sizes (p={ratio['p']:.2g}), so do not trust these "
            "effects. Check assignment and logging, or give the planned --share of each arm."
        )
    else:
        say(f"The arms' sizes fit the planned shares (p={ratio['p']:.2g}).")
    for outcome, count in {f["outcome"]: f["units_missing"] for f in result["effects"]}.items():
        if count:
            warn(f"{count:,} unit(s) have no `{outcome}`, and are left out of it.")
    if result["left_out"]:
        say(f"Not tested, because they hold no numbers: {', '.join(result['left_out'])}")
