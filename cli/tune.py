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
    from ..models.destinations import destinations
    from .output import print_json, say, show_usage

    space = workspace()
    names = space.project.criteria(criteria)
    if from_version and len(names) > 1:
        raise InputError("--from-version is for one criterion. Name it.")
    plans = [
        plan.plan_tune(space, n, method, seed, space.settings.tune, from_version) for n in names
    ]
    hosts = destinations(space.settings.model, ("judge", "meta_judge", "reflector"))
    for line in hosts if dry_run else ():
        note(str(line))
    results: dict[str, dict[str, Any]] = {}
    for each in plans:
        spent = sum(sum(result["calls"].values()) for result in results.values())
        share = max_calls and (max_calls - spent) // (len(plans) - len(results))
        if dry_run:
            result = plan.estimate(space, each, share)
        else:
            note(f"Tuning {each.criterion}")
            result = tuning.tune(space, each, share).as_json()
        results[each.criterion] = result
        if dry_run and not as_json:
            say(f"{each.criterion}: about this much, if all rounds run in full, with no cache")
            show_usage(result["usage"])
            show_serving(result["serving"], "To serve a tuned rubric of the usual length")
        elif not as_json:
            show_tuned(each.criterion, result, space.project.root)
    planned = {"dry_run": True, "models": [vars(each) for each in hosts]}
    if as_json:
        print_json({"criteria": results} | (planned if dry_run else {}))
    return report_unfinished(results)


def report_unfinished(results: Mapping[str, Mapping[str, Any]]) -> int:
    """Say what was left undone, and give the exit code."""
    from ..data.progress import note

    causes = [f"rart: {name}: {c}" for name, r in results.items() for c in r.get("unfinished", ())]
    for cause in causes:
        note(cause)
    return 3 if causes else 0


def show_serving(costs: Mapping[str, Any], title: str) -> None:
    from ..reports.wording import serving
    from .output import say

    say("\n  ".join([f"{title}:", *(serving(form, cost) for form, cost in costs.items())]) + "\n")


def show_tuned(criterion: str, result: Mapping[str, Any], root: Path) -> None:
    """`result` is a summary, which for a week's retune may be one that was stored earlier."""
    from ..reports.status import next_step, searched, status
    from .output import say, show_diff, show_usage, table, warn

    say(f"\n{criterion}: {result.get('answer', '')}\n", "bold")
    if result["gain"]:
        _show_figures(result)
    if result["diff"]:
        show_diff(result["diff"])
    else:
        causes = {each["change"]: f": {each['cause']}" for each in result.get("dropped", ())}
        tried = [f"  Tried: {edit}{causes.get(edit, '')}" for edit in result["left_out"]]
        say("\n".join(["The rubric's text stays as it is.", *tried, ""]))
    if result["clauses"]:
        table(
            ["clause, asked alone", "FAILs caught", "for people's reason", "good rows failed"],
            (list(figures.values()) for figures in result["clauses"]),
        )
        show_serving(result["serving"], "To serve this rubric")
    say(searched(result))
    show_usage(result["usage"])
    for warning in result["warnings"]:
        warn(warning)
    say(f"Report:  {result['report']}\nRun:     {result['run_id']}\n{status(result)}")
    if words := next_step(criterion, result):
        say(f"  {command(*words, root=root)}")


def _show_figures(result: Mapping[str, Any]) -> None:
    from ..data.scales import BINARY, Scale
    from ..reports.wording import LABEL_METRICS, PARTS, change, listed
    from .output import say, show_before_after, show_confusion, show_terms, table

    scale = Scale(**result["scale"]) if "scale" in result else BINARY
    show_before_after(result)
    show_terms(listed(result["after"]), scale)
    if scale.kind == "graded":
        show_confusion(result["confusion"])
    if result["baseline_gain"] and result["diff"]:
        gain = change(result["baseline_gain"]["balanced_accuracy"])
        say(f"Against the starting rubric with a cutoff of its own: balanced accuracy {gain}\n")
    for part, figures in dict[str, Any](result["parts"] or {}).items():
        say(f"{PARTS[part]}, {figures['n']} rows: score {change(figures['gain']['score'])}")
    if result["cutoff_gain"]:
        parts = result["rubric_gain"], result["cutoff_gain"]
        table(
            ["", "from the rubric", f"from the cutoff, {result['cutoff']}"],
            ([name, *(change(part[name]) for part in parts)] for name in LABEL_METRICS),
        )
