"""`rart tune`."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

import click

from ..data.errors import InputError
from .shared import POSITIVE, json_option, workspace
from .tune_output import show_estimate, show_swept, show_tuned

if TYPE_CHECKING:
    from ..data.settings import RoleName
    from ..experiments.sweep import Prepared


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
    from ..models.destinations import destinations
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
