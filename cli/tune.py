"""`rart tune`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import click

from ..data.errors import InputError
from .options import POSITIVE, command, json_option, workspace

if TYPE_CHECKING:
    from ..data.models import RoleName
    from ..experiments.sweep import Prepared
    from ..reports.swept import Swept


@click.command()
@click.argument("criteria", metavar="[CRITERION]...", nargs=-1)
@click.option(
    "--method",
    type=click.Choice(["rart", "vanilla"]),
    default="rart",
    help="rart, the default, learns from people's rationales. vanilla learns from wrong "
    "labels alone.",
)
@click.option(
    "--model",
    "models",
    metavar="NAME",
    multiple=True,
    help="The judge's model for this run; the other roles keep theirs. Repeat it for a sweep.",
)
@click.option(
    "--set",
    "assignments",
    metavar="KEY=VALUE",
    multiple=True,
    help="A setting for this run: a key of [tune], model.KEY, method or seed. "
    "Several values, as in max_rounds=2,8, make a sweep.",
)
@click.option(
    "--seed", default=0, help="The random seed. It decides which rows are sampled and shown."
)
@click.option("--max-calls", type=POSITIVE, help="The most requests to send, over all roles.")
@click.option(
    "--from-version", type=POSITIVE, help="Start from this version, in place of the approved one."
)
@click.option("--dry-run", is_flag=True, help="Estimate calls, tokens and cost, and call nothing.")
@json_option
def tune(
    criteria: tuple[str, ...],
    method: Literal["rart", "vanilla"],
    models: tuple[str, ...],
    assignments: tuple[str, ...],
    seed: int,
    max_calls: int | None,
    from_version: int | None,
    dry_run: bool,
    as_json: bool,
) -> int:
    """Improve a judge's rubric from your labels, as a candidate to approve.

    Several values for --model or for a key of --set make a sweep, with a run for each combination.
    A sweep's runs, and a run with another judge model than rart.toml's, register no version. Each
    leaves a file for `rart rubric import`.
    """
    from ..data.progress import note
    from ..experiments.overrides import combinations
    from ..experiments.sweep import prepare, sweep, tune_once
    from ..models.ledger import Ledger
    from .output import print_json

    space, variants = workspace(), combinations(models, assignments)
    names = space.project.criteria(criteria)
    if from_version and len(names) > 1:
        raise InputError("--from-version is for one criterion. Name it.")
    planned = {
        name: [prepare(space, name, each, method, seed, from_version) for each in variants]
        for name in names
    }
    if dry_run:
        _estimate(planned, max_calls, as_json)
        return 0
    results: dict[str, dict[str, Any]] = {}
    with Ledger().open() as used:
        for name, runs in planned.items():
            share = max_calls and (max_calls - used.calls) // (len(planned) - len(results))
            note(f"Tuning {name}")
            if len(runs) > 1:
                results[name] = (swept := sweep(space, runs, share)).as_json()
                if not as_json:
                    show_swept(name, swept, space.project.root)
            else:
                results[name] = tune_once(space, runs[0], share).as_json()
                if not as_json:
                    show_tuned(name, results[name], space.project.root)
    if as_json:
        print_json({"criteria": results})
    return report_unfinished(results)


def _estimate(
    planned: "Mapping[str, Sequence[Prepared]]", max_calls: int | None, as_json: bool
) -> None:
    from ..data.progress import note
    from ..lifecycle.tuning.estimate import estimate
    from ..models.hosts import destinations
    from ..reports.wording import price
    from .output import print_json, say

    runs = [run for each in planned.values() for run in each]
    roles: list[RoleName] = ["judge", "meta_judge", "reflector"]
    found = (host for run in runs for host in destinations(run.space.settings.model, roles))
    hosts = {str(host): vars(host) for host in found}
    for line in hosts:
        note(line)
    guesses: dict[str, list[dict[str, Any]]] = {name: [] for name in planned}
    spent = 0
    for at, run in enumerate(runs):
        guess = estimate(run.space, run.plan, max_calls and (max_calls - spent) // (len(runs) - at))
        spent += sum(guess["calls"].values())
        guesses[run.plan.criterion].append(guess | {"overrides": run.overrides})
        if not as_json:
            show_estimate(run.plan.criterion, guesses[run.plan.criterion][-1])
    costs = [
        used["cost"] for g in guesses.values() for each in g for used in each["usage"].values()
    ]
    total = {"calls": spent, "cost": None if None in costs else sum(costs)}
    if not as_json:
        cost = "" if total["cost"] is None else f", for about {price(total['cost'])}"
        say(f"In all, about {spent:,} calls{cost}.", "bold")
    else:
        results = {name: {"runs": g} if len(g) > 1 else g[0] for name, g in guesses.items()}
        about = {"dry_run": True, "total": total, "models": list(hosts.values())}
        print_json({"criteria": results, **about})


def report_unfinished(results: Mapping[str, Mapping[str, Any]]) -> int:
    """Say what was left undone, and give the exit code."""
    from ..data.progress import note

    causes = [f"rart: {name}: {c}" for name, r in results.items() for c in r.get("unfinished", ())]
    for cause in causes:
        note(cause)
    return 3 if causes else 0


def show_estimate(criterion: str, guess: Mapping[str, Any]) -> None:
    from ..reports.wording import assigned
    from .output import say, show_usage

    name = f"{criterion} {assigned(guess['overrides'])}".strip()
    folds = f" (with {n} more searches for cross-validation)" if (n := guess.get("folds")) else ""
    say(f"{name}: about this much{folds}, with no cache")
    show_usage(guess["usage"])
    show_serving(guess["serving"], "To serve a tuned rubric of the usual length")


def show_swept(criterion: str, swept: "Swept", root: Path) -> None:
    from ..metrics.measures import measures
    from ..reports.wording import assigned, finding, interval, term
    from .output import say, table, warn

    say(f"\n{criterion}: {swept.answer}\n", "bold")
    if not swept.runs:
        return
    name = measures(swept.runs[0].judge.shape.scale).headline
    say(f"The figures are {name.replace('_', ' ')} ({term(name)}).")
    table(
        [
            *("run", "with", "validation", "unseen rows", "against untuned"),
            *("cost for 1,000", "time for one"),
        ],
        (
            [
                run.run_id[:8],
                assigned(run.overrides),
                None if run.on_validation is None else f"{run.on_validation:.3f}",
                figures["after"] and interval(figures["after"][name]),
                figures["gain"] and finding(figures["gain"][name]),
                run.expense and run.expense.price,
                run.expense and run.expense.latency,
            ]
            for run, figures in ((run, run.figures) for run in swept.runs)
        ),
    )
    for run in swept.runs:
        for warning in run.warnings:
            warn(f"{assigned(run.overrides)}: {warning}")
    say("A lead may be chance. To test the differences, and plot quality against cost:")
    say(f"  {command('compare', *(run.run_id[:8] for run in swept.runs), root=root)}")
    say("A sweep makes no version. To make a run's judge a candidate:")
    for run in swept.runs:
        importing = command("rubric", "import", criterion, run.export, root=root)
        say(f"{assigned(run.overrides)}\n  {importing}\n  Report: {run.report}")


def show_serving(costs: Mapping[str, Any], title: str) -> None:
    from ..reports.wording import serving
    from .output import say

    say("\n  ".join([f"{title}:", *(serving(form, cost) for form, cost in costs.items())]) + "\n")


def show_tuned(criterion: str, result: Mapping[str, Any], root: Path) -> None:
    """`result` is a summary, which for a week's retune may be one that was stored earlier."""
    from ..reports.tuned import next_step, searched, status
    from .output import say, show_diff, show_usage, table, warn

    say(f"\n{criterion}: {result.get('answer', '')}\n", "bold")
    crossed = result.get("cross_validation")
    if result["gain"]:
        _show_figures(result)
    for line in crossed["notes"] if crossed else ():
        say(f"{line}\n")
    if result["diff"]:
        show_diff(result["diff"])
    else:
        causes = {each["change"]: f": {each['cause']}" for each in result.get("dropped", ())}
        tried = [f"  Tried: {edit}{causes.get(edit, '')}" for edit in result["left_out"]]
        say("\n".join(["The rubric's text stays as it is.", *tried, ""]))
    if result["clauses"]:
        table(
            ["clause cited", "FAILs caught", "for people's reason", "good rows failed"],
            (
                [each["clause"][:57] + "…" * (len(each["clause"]) > 57), *list(each.values())[1:]]
                for each in result["clauses"]
            ),
        )
    if result["form"] == "clauses":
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
    from ..reports.tuned import measured_on
    from ..reports.wording import LABEL_METRICS, PARTS, change, interval, listed
    from .output import say, show_before_after, show_confusion, show_terms, table

    scale = Scale.stored(**result["scale"]) if "scale" in result else BINARY
    if not result.get("changed", True):
        after = result["after"]
        say(f"On {measured_on(result)}:")
        table(["", "value [95%]"], ([name, interval(after[name])] for name in listed(after)))
    else:
        show_before_after(result, measured_on(result))
    show_terms(listed(result["after"]), scale)
    if len(scale.labels) > 2:
        show_confusion(result["confusion"])
    if result["baseline_gain"] and result["diff"]:
        gain = change(result["baseline_gain"]["balanced_accuracy"])
        say(f"Against the starting rubric with a cutoff of its own: balanced accuracy {gain}\n")
    for part, own in dict[str, Any](result["parts"] or {}).items():
        say(f"{PARTS[part]}, {own['n']} rows: score {change(own['gain']['score'])}")
    if result["cutoff_gain"]:
        parts = result["rubric_gain"], result["cutoff_gain"]
        table(
            ["", "from the rubric", f"from the cutoff, {result['cutoff']}"],
            ([name, *(change(part[name]) for part in parts)] for name in LABEL_METRICS),
        )
