"""`rart experiment`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..data.errors import InputError
from ..data.progress import note
from .gate import GateOptions
from .options import (
    FOLDER,
    POSITIVE,
    SOURCE,
    allow_missing_option,
    folder,
    json_option,
    reading_options,
    workspace,
)
from .output import print_json, say, show_usage, table, warn
from .tune import run_planned

if TYPE_CHECKING:
    from ..data.readers.read_options import ReadOptions
    from ..experiments.abtest import ABTest, Effect
    from ..experiments.sweep import Prepared
    from ..lifecycle.workspace import Workspace

_BUDGET = "Calls for each arm and seed, over all roles."


@click.group()
def experiment() -> None:
    """Compare optimizers, choose a retry budget, or read an A/B test."""


@experiment.command()
@click.argument("criteria", metavar="[CRITERION]...", nargs=-1)
@click.option(
    "--seeds",
    type=POSITIVE,
    default=3,
    show_default=True,
    help="How many random seeds to run each optimizer with.",
)
@click.option("--budget", type=POSITIVE, default=1000, show_default=True, help=_BUDGET)
@click.option(
    "--arms",
    default="rart,vanilla",
    show_default=True,
    help="The optimizers to compare, with commas between, or all. There are also "
    "rart-half, gepa, gepa-rationales, examples and mlflow.",
)
@click.option(
    "--no-test", is_flag=True, help="Measure on held-out training rows, not the test split."
)
@click.option("--dry-run", is_flag=True, help="Estimate calls, tokens and cost, and call nothing.")
@json_option
def ablation(
    criteria: tuple[str, ...],
    seeds: int,
    budget: int,
    arms: str,
    no_test: bool,
    dry_run: bool,
    as_json: bool,
) -> int:
    """Sweep over methods and seeds, from the guideline and on one budget."""
    space = workspace()
    planned = _planned(space, criteria, arms, seeds, budget, test=not no_test)
    return run_planned(space, planned, dry_run=dry_run, as_json=as_json)


@experiment.command()
@click.argument("directory", metavar="[DIR]", default="rart-simulation", type=FOLDER)
@click.option(
    "--seeds",
    type=POSITIVE,
    default=8,
    show_default=True,
    help="How many random seeds to run each optimizer with.",
)
@click.option("--budget", type=POSITIVE, default=600, show_default=True, help=_BUDGET)
@click.option(
    "--arms",
    default="all",
    show_default=True,
    help="The optimizers to compare, with commas between.",
)
@json_option
def simulation(directory: Path, seeds: int, budget: int, arms: str, as_json: bool) -> int:
    """Run the ablation on a simulated task, with simulated models."""
    from ..experiments.simulation import simulated_workspace

    with simulated_workspace(folder() / directory) as space:
        return run_planned(space, _planned(space, (), arms, seeds, budget), as_json=as_json)


def _planned(
    space: "Workspace",
    criteria: tuple[str, ...],
    asked: str,
    seeds: int,
    budget: int,
    *,
    test: bool = True,
) -> "dict[str, list[Prepared]]":
    from ..experiments.sweep import ARMS, prepare_ablation

    arms = list(ARMS) if asked == "all" else [name.strip() for name in asked.split(",")]
    return {
        name: prepare_ablation(space, name, arms, seeds, budget, test=test)
        for name in space.project.criteria(criteria)
    }


@experiment.command()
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
    from ..experiments.retries import draw, retries_study
    from ..reports.wording import dollars, interval

    spec = GateOptions(**options).source()()
    study = retries_study(workspace(), spec, draw(spec, items, sample, reading), max_calls)
    if as_json:
        print_json(study)
    else:
        say(f"{study.answer}\n", "bold")
        rows: list[list[object]] = []
        for name, found in study.generators.items():
            if curve := found.curve:
                chosen = curve[(found.suggested_retries or 0) if found.levelled else -1]
                budget = f"{chosen.retries}{' or more' * (not found.levelled)}"
                rates = (interval(p.estimate) for p in (curve[0], chosen))
                cost = dollars(chosen.cost_per_served)
                rows.append([name, found.n, budget, *rates, cost])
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
        show_usage(study.usage)
        say(f"Report: {study.report}")
    failed = {name: found for name, found in study.generators.items() if found.errors}
    for name, found in failed.items():
        note(
            f"rart: {name}: {found.errors} item(s) ended in error and count as not served "
            f"({found.first_error}). A rerun asks again for those."
        )
    return 3 if failed else 0


@experiment.command()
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

    planned = dict(map(_share, shares))
    reading.columns = {n: c for n, c in (("unit", unit), ("arm", arm)) if n != c} | {
        **reading.columns
    }
    table = read_table(file, reading, list(dict.fromkeys(outcomes)))
    result = abtest(table, control, planned, summed=summed)
    (print_json if as_json else _show_abtest)(result)
    return int(result.sample_ratio.mismatch)


def _share(given: str) -> tuple[str, float]:
    name, _, share = given.rpartition("=")
    if not name or not share.replace(".", "", 1).isdecimal() or not float(share):
        raise InputError(f"--share {given}: write an arm and a share above 0, as in control=0.9.")
    return name, float(share)


def _show_abtest(result: "ABTest") -> None:

    def shown(found: "Effect") -> list[str]:
        means = ["" if mean is None else f"{mean:.4g}" for mean in (found.control_mean, found.mean)]
        if found.p is None:
            return [*means, "too little data", "", ""]
        change = f"{found.value:+.3g} [{found.low:+.3g}, {found.high:+.3g}]"
        return [*means, change, f"{found.p:.2g}", f"{found.p_holm:.2g}"]

    units = ", ".join(f"{count:,} in {name}" for name, count in result.units.items())
    say(f"{result.rows:,} rows. Units: {units}. The control is {result.control}.")
    table(
        ["outcome", "arm", "control", "mean", "effect [95%]", "p", "p (Holm)"],
        ([found.outcome, found.arm, *shown(found)] for found in result.effects),
    )
    ratio = result.sample_ratio
    if ratio.mismatch:
        warn(
            f"the arms are not of the planned sizes (p={ratio.p:.2g}), so do not trust these "
            "effects. Check assignment and logging, or give the planned --share of each arm."
        )
    else:
        say(f"The arms' sizes fit the planned shares (p={ratio.p:.2g}).")
    for outcome, count in {f.outcome: f.units_missing for f in result.effects}.items():
        if count:
            warn(f"{count:,} unit(s) have no `{outcome}`, and are left out of it.")
    if result.left_out:
        say(f"Not tested, because they hold no numbers: {', '.join(result.left_out)}")


@experiment.command()
@click.argument(
    "documents",
    metavar="[DIR]",
    required=False,
    type=click.Path(exists=True, file_okay=False, path_type=Path),
)
@click.option("--rounds", type=click.IntRange(0, 20), help="The most mending rounds; by default 3.")
@json_option
def separation(documents: Path | None, rounds: int | None, as_json: bool) -> int:
    """Compare self-grading with the separate scorer, on documents with planted defects.

    DIR holds sound documents and defects.jsonl. By default it is the bundled example.
    """
    from ..data.scorecard import EXAMPLES, Calibration
    from ..experiments.separation import read_cases, separation_study
    from ..programs.scorer import Scorer
    from ..reports.wording import interval

    space = workspace()
    settings, _ = Calibration.applied(space.project.root, space.settings.scorecard)
    scorer = Scorer(**dict(settings))
    scorer.predict.lm = space.pool.model("scorer")
    cases = read_cases(documents or EXAMPLES / "sound", settings)
    study = separation_study(space, scorer, cases, settings.rounds if rounds is None else rounds)
    if as_json:
        print_json(study)
    else:
        say(f"{study.planted} documents with a defect, and {study.sound} sound ones", "bold")
        table(
            ["", "self-graded", "separate", "self less separate"],
            ([name, *map(interval, sides.values())] for name, sides in study.figures.items()),
        )
        show_usage(study.usage)
    if errors := study.errors:
        note(f"rart: {len(errors)} document(s) are in ERROR and left out ({errors[0]}).")
    return 3 if errors else 0
