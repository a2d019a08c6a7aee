"""`rart experiment`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

from ..data.errors import InputError, suggest
from .abtest import abtest
from .retries import retries
from .separation import separation
from .shared import FOLDER, POSITIVE, folder, json_option, workspace

_BUDGET = "Calls for each arm and seed, over all roles."


@click.group(commands=[retries, abtest, separation])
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
    "rart-half, rart-plain, gepa, gepa-rationales and mlflow.",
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
    """Compare optimizers on the same rows and the same budget."""
    from ..experiments.ablation.study import estimate_study, plan_study, run_study
    from .output import print_json, say, show_usage

    space = workspace()
    names = space.project.criteria(criteria)
    study = plan_study(space, names, _arms(arms), seeds, budget, test=not no_test)
    if not dry_run:
        return _report(run_study(space, study), as_json)
    guess = estimate_study(space, study)
    if as_json:
        print_json(guess | {"dry_run": True})
    else:
        say("About this much, if every budget is spent, with no cache:")
        show_usage(guess["usage"])
    return 0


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
    from ..experiments.ablation.study import plan_study, run_study
    from ..experiments.simulation.project import simulated_workspace

    with simulated_workspace(folder() / directory) as space:
        study = plan_study(space, space.project.criteria(), _arms(arms), seeds, budget)
        return _report(run_study(space, study), as_json)


def _arms(asked: str) -> list[str]:
    from ..experiments.ablation.arms import ARMS

    names = list(ARMS) if asked == "all" else [name.strip() for name in asked.split(",")]
    for name in names:
        if name not in ARMS:
            raise InputError(
                f"`{name}` is no arm.{suggest(name, ARMS)} Choose from {', '.join(ARMS)}."
            )
    return names


def _report(study: Mapping[str, Any], as_json: bool) -> int:
    from ..data.progress import note
    from ..reports.ablation import arm_name
    from ..reports.wording import change, interval, plural
    from .output import print_json, say, show_usage, table, warn

    if as_json:
        print_json(study)
    else:
        say(f"{study['answer']}\n", "bold")
        for criterion, found in study["criteria"].items():
            seeds, reasoned = plural(study["seeds"], "random seed"), found["shown"][-1]
            own = f". {found['answer']}" * (len(study["criteria"]) > 1)
            say(f"{criterion}: {seeds}, {found['n']} {study['rows']} rows{own}")
            table(
                ["arm", "calls", "score", reasoned, "gain in score over the guideline"],
                (
                    [
                        arm_name(name),
                        round(arm["calls"]),
                        *(interval(arm["metrics"][m]) for m in ("score", reasoned)),
                        change(arm["gain"]["score"]) if name != "seed" else "",
                    ]
                    for name, arm in found["arms"].items()
                ),
            )
            for name, arm in found["arms"].items():
                if arm["warnings"]:
                    warn(f"{arm_name(name)}: {' '.join(arm['warnings'])}")
        show_usage(study["usage"])
        say(f"Report: {study['report']}")
    errors = sum(
        a["errors"] for found in study["criteria"].values() for a in found["arms"].values()
    )
    if errors:
        note(f"rart: {errors} verdict(s) are in ERROR and left out. A rerun asks again for those.")
    return 3 if errors else 0
