"""`rart tune`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import click

from ..data.errors import InputError
from .shared import POSITIVE, command, json_option, workspace


@click.command()
@click.argument("criteria", metavar="[CRITERION]...", nargs=-1)
@click.option(
    "--method",
    type=click.Choice(["rart", "vanilla"]),
    default="rart",
    help="vanilla learns from label mismatches alone. The default is rart.",
)
@click.option("--seed", default=0, help="Decides the samples and the focus sets.")
@click.option("--max-calls", type=POSITIVE, help="The most requests to send, over all roles.")
@click.option("--from-version", type=POSITIVE, help="Start from this, not the approved version.")
@click.option("--dry-run", is_flag=True, help="Estimate calls, tokens and cost, and call nothing.")
@json_option
def tune(
    criteria: tuple[str, ...],
    method: Literal["rart", "vanilla"],
    seed: int,
    max_calls: int | None,
    from_version: int | None,
    dry_run: bool,
    as_json: bool,
) -> int:
    """Tune rubrics, and register each result as a candidate version."""
    from ..data.progress import note
    from ..experiments import plan, tuning
    from .output import print_json, say, show_usage

    space = workspace()
    names = space.project.criteria(criteria)
    if from_version and len(names) > 1:
        raise InputError("--from-version is for one criterion. Name it.")
    plans = [
        plan.plan_tune(space, n, method, seed, space.settings.tune, from_version) for n in names
    ]
    results: dict[str, dict[str, Any]] = {}
    for each in plans:
        spent = sum(sum(result["calls"].values()) for result in results.values())
        share = max_calls and (max_calls - spent) // (len(plans) - len(results))
        if dry_run:
            result = plan.estimate(space, each, share)
        else:
            note(f"Tuning {each.criterion}")
            result = tuning.tune(space, each, share)
        results[each.criterion] = result
        if dry_run and not as_json:
            say(f"{each.criterion}: about this much, if all rounds run in full, with no cache")
            show_usage(result["usage"])
        elif not as_json:
            show_tuned(each.criterion, result, space.project.root)
    if as_json:
        print_json({"criteria": results} | ({"dry_run": True} if dry_run else {}))
    return report_unfinished(results)


def report_unfinished(results: Mapping[str, Mapping[str, Any]]) -> int:
    """Say what was left undone, and give the exit code."""
    from ..data.progress import note

    causes = [f"rart: {name}: {c}" for name, r in results.items() for c in r.get("unfinished", ())]
    for cause in causes:
        note(cause)
    return 3 if causes else 0


def show_tuned(criterion: str, result: Mapping[str, Any], root: Path) -> None:
    from ..experiments.wording import METRICS, PARTS, STOPPED, change
    from .output import say, show_before_after, show_diff, show_usage, table, warn

    say(f"\n{criterion}", "bold")
    say(f"Stopped after {result['rounds']} round(s): {STOPPED[result['stopped']]}.\n")
    show_usage(result["usage"])
    if result["gain"]:
        show_before_after(result)
    for part, figures in dict[str, Any](result["parts"] or {}).items():
        say(f"{PARTS[part]}, {figures['n']} rows: score {change(figures['gain']['score'])}")
    if result["cutoff_gain"]:
        parts = result["rubric_gain"], result["cutoff_gain"]
        table(
            ["", "from the rubric", f"from the cutoff, {result['cutoff']}"],
            ([name, *(change(part[name]) for part in parts)] for name in METRICS[:4]),
        )
    if result["diff"]:
        show_diff(result["diff"])
    else:
        say("No edit beat the starting rubric on validation, so it stays as it is.")
        for edit in result["left_out"]:
            say(f"  Tried: {edit}")
    for warning in result["warnings"]:
        warn(warning)
    approve = command("rubric", "approve", criterion, "--version", result["version"], root=root)
    say(f"Report:  {result['report']}\nRun:     {result['run_id']}\nApprove: {approve}")
