"""`rart tune`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ..data.errors import InputError
from .compare import show_runs
from .options import POSITIVE, command, json_option, workspace

if TYPE_CHECKING:
    from ..data.models import RoleName
    from ..experiments.sweep import Prepared
    from ..lifecycle.tuning.estimate import Forecast
    from ..lifecycle.workspace import Workspace
    from ..programs.frozen import Form
    from ..reports.before_after import Figures
    from ..reports.swept import Swept
    from ..reports.tuned import Serving, Standing, Tuned


@click.command()
@click.argument("criteria", metavar="[CRITERION]...", nargs=-1)
@click.option(
    "--method",
    type=click.Choice(["rart", "vanilla", "gepa", "gepa-labels", "examples", "mlflow"]),
    default="rart",
    help="rart, the default, learns from people's rationales, and vanilla from labels alone. gepa "
    "is DSPy's GEPA. examples writes training rows into the rubric.",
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
    help="A setting for this run: a key of [tune], model.KEY, method, seed or budget. "
    "Several values, as in max_rounds=2,8, make a sweep.",
)
@click.option(
    "--seed", default=0, help="The random seed. It decides which rows are sampled and shown."
)
@click.option(
    "--seeds",
    type=click.IntRange(1, 64),
    default=1,
    metavar="N",
    help="Run each setting with N seeds, from --seed on, and pool the results.",
)
@click.option("--max-calls", type=POSITIVE, help="The most requests to send, over all roles.")
@click.option(
    "--from-version", type=POSITIVE, help="Start from this version, in place of the approved one."
)
@click.option("--dry-run", is_flag=True, help="Estimate calls, tokens and cost, and call nothing.")
@json_option
def tune(
    criteria: tuple[str, ...],
    method: str,
    models: tuple[str, ...],
    assignments: tuple[str, ...],
    seed: int,
    seeds: int,
    max_calls: int | None,
    from_version: int | None,
    dry_run: bool,
    as_json: bool,
) -> int:
    """Improve a judge's rubric from your labels, as a candidate to approve.

    --seeds, or several values for --model or for a key of --set, make a sweep, with a run for each
    combination. A sweep's runs, and a run with another judge model than rart.toml's, register no
    version. `rart compare --keep` makes the winner a candidate.
    """
    from ..experiments.overrides import combinations
    from ..experiments.sweep import prepare

    space = workspace()
    variants = combinations(models, assignments, range(seed, seed + seeds) if seeds > 1 else ())
    names = space.project.criteria(criteria)
    if from_version and len(names) > 1:
        raise InputError("--from-version is for one criterion. Name it.")
    planned = {
        name: [prepare(space, name, each, method, seed, from_version) for each in variants]
        for name in names
    }
    return run_planned(space, planned, max_calls, dry_run=dry_run, as_json=as_json)


def run_planned(
    space: "Workspace",
    planned: "Mapping[str, Sequence[Prepared]]",
    max_calls: int | None = None,
    *,
    dry_run: bool = False,
    as_json: bool,
) -> int:
    """Tune each criterion, show the results, and give the exit code."""
    from ..data.progress import note
    from ..experiments.sweep import sweep, tune_once
    from ..models.ledger import Ledger
    from .output import print_json

    if dry_run:
        _estimate(planned, max_calls, as_json)
        return 0
    results: dict[str, Tuned | Swept] = {}
    with Ledger().open() as used:
        for name, runs in planned.items():
            share = max_calls and (max_calls - used.calls) // (len(planned) - len(results))
            note(f"Tuning {name}")
            if len(runs) > 1:
                results[name] = swept = sweep(space, runs, share)
                if not as_json:
                    show_swept(name, swept, space.project.root)
            else:
                results[name] = tuned = tune_once(space, runs[0], share)
                if not as_json:
                    show_tuned(tuned, space.project.root)
    if as_json:
        print_json({"criteria": results})
    return report_unfinished({name: each.unfinished for name, each in results.items()})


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
    guesses: dict[str, list[dict[str, object]]] = {name: [] for name in planned}
    spent, costs = 0, list[float | None]()
    for at, run in enumerate(runs):
        guess = estimate(run.space, run.plan, max_calls and (max_calls - spent) // (len(runs) - at))
        spent += guess.calls
        costs += (used.cost for used in guess.usage.values())
        guesses[run.plan.criterion].append(guess.as_json() | {"overrides": run.overrides})
        if not as_json:
            _show_estimate(run, guess)
    total = {"calls": spent, "cost": None if None in costs else sum(cost or 0 for cost in costs)}
    if not as_json:
        cost = "" if total["cost"] is None else f", for about {price(total['cost'])}"
        say(f"In all, about {spent:,} calls{cost}.", "bold")
    else:
        results = {name: {"runs": g} if len(g) > 1 else g[0] for name, g in guesses.items()}
        about = {"dry_run": True, "total": total, "models": list(hosts.values())}
        print_json({"criteria": results, **about})


def report_unfinished(undone: Mapping[str, Sequence[str]]) -> int:
    """Say what each criterion left undone, and give the exit code."""
    from ..data.progress import note

    causes = [f"rart: {name}: {c}" for name, own in undone.items() for c in own]
    for cause in causes:
        note(cause)
    return 3 if causes else 0


def _show_estimate(run: "Prepared", guess: "Forecast") -> None:
    from ..reports.wording import assigned
    from .output import say, show_usage

    name = f"{run.plan.criterion} {assigned(run.overrides)}".strip()
    folds = f" (with {guess.folds} more searches for cross-validation)" * bool(guess.folds)
    say(f"{name}: about this much{folds}, with no cache")
    show_usage(guess.usage)
    show_serving(guess.serving, "To serve a tuned rubric of the usual length")


def show_swept(criterion: str, swept: "Swept", root: Path) -> None:
    from .output import say

    say(f"\n{criterion}: {swept.comparison.answer}\n", "bold")
    show_runs(swept.comparison, swept.report, [swept.run_id[:8]], root)


def show_serving(costs: "Mapping[Form, Serving]", title: str) -> None:
    from .output import say

    say("\n  ".join([f"{title}:", *(cost.words(form) for form, cost in costs.items())]) + "\n")


def show_tuned(result: "Tuned", root: Path) -> None:
    from ..reports.tuned import dropped
    from .output import say, show_diff, show_usage, table, warn

    say(f"\n{result.criterion}: {result.answer}\n", "bold")
    if figures := result.test.figures:
        _show_figures(result, figures)
    for line in result.cross_validation.notes if result.cross_validation else ():
        say(f"{line}\n")
    if result.diff:
        show_diff(result.diff)
    else:
        tried = [f"  Tried: {each.change}: {each.cause}" for each in dropped(result.tuning)]
        say("\n".join(["The rubric's text stays as it is.", *tried, ""]))
    if result.clauses:
        table(
            ["clause cited", "FAILs caught", "for people's reason", "good rows failed"],
            (
                [c.clause[:57] + "…" * (len(c.clause) > 57), c.caught, c.same_reason, c.false_fails]
                for c in result.clauses
            ),
        )
    if result.judge.form == "clauses":
        show_serving(result.serving, "To serve this rubric")
    say(result.searched)
    show_usage(result.usage)
    for warning in result.warnings:
        warn(warning)
    say(f"Report:  {result.report}\nRun:     {result.run_id}")
    show_standing(result.criterion, result.standing, root)


def show_standing(criterion: str, standing: "Standing", root: Path) -> None:
    from .output import say

    say(str(standing))
    if words := standing.next_step(criterion):
        say(f"  {command(*words, root=root)}")


def _show_figures(result: "Tuned", figures: "Figures") -> None:
    from ..reports.wording import LABEL_METRICS, PARTS, change, interval, named, plural
    from .output import say, show_before_after, show_confusion, show_terms, table

    scale, test, metric = result.scale, result.test, named(result.scale.headline)
    if result.changed:
        show_before_after(figures, scale)
    else:
        say(f"On {plural(test.n, 'test row')}:")
        table(["", "value [95%]"], ([name, interval(figures.after[name])] for name in scale.shown))
    show_terms(scale.shown, scale)
    if test.after and len(scale.labels) > 2:
        show_confusion(test.after.confusion)
    if test.baseline_gain and result.diff:
        gain = change(test.baseline_gain["balanced_accuracy"])
        say(f"Against the starting rubric with a cutoff of its own: balanced accuracy {gain}\n")
    for part, own in result.parts.items() if result.parts else ():
        if own.gain:
            say(f"{PARTS[part]}, {own.n} rows: {metric} {change(own.gain[scale.headline])}")
    if test.rubric_gain and test.cutoff_gain and result.judge.cutoff:
        parts = test.rubric_gain, test.cutoff_gain
        table(
            ["", "from the rubric", f"from the cutoff, {result.judge.cutoff.value}"],
            ([name, *(change(part[name]) for part in parts)] for name in LABEL_METRICS),
        )
