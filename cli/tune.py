"""`rart tune`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ..data.errors import InputError
from ..data.progress import note
from .compare import show_runs
from .options import POSITIVE, command, json_option, workspace
from .output import (
    clipped,
    print_json,
    say,
    show_before_after,
    show_diff,
    show_terms,
    show_usage,
    table,
    warn,
)

if TYPE_CHECKING:
    from ..data.models import RoleName
    from ..experiments.sweep import Prepared
    from ..lifecycle.tuning.estimate import Forecast
    from ..lifecycle.workspace import Workspace
    from ..reports.swept import Swept
    from ..reports.tuned import Standing, Tuned

# What a summary has room for: lines of a diff, characters of such a line, and runs.
_EDITS, _LINE, _RUNS = 4, 110, 20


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
    from ..experiments.sweep import sweep, tune_once
    from ..models.ledger import Ledger
    from ..reports.swept import Swept
    from ..reports.tuned import Tuned

    if dry_run:
        _estimate(planned, max_calls, as_json)
        return 0
    results: dict[str, Tuned | Swept] = {}
    try:
        with Ledger().open() as used:
            for name, runs in planned.items():
                share = max_calls and (max_calls - used.calls) // (len(planned) - len(results))
                note(f"Tuning {name}")
                one = len(runs) == 1
                results[name] = (
                    tune_once(space, runs[0], share) if one else sweep(space, runs, share)
                )
    finally:
        # What was finished is shown even if a later criterion stops the command.
        if not as_json:
            root = space.project.root
            show_tunes([each for each in results.values() if isinstance(each, Tuned)], root)
            _show_sweeps({n: each for n, each in results.items() if isinstance(each, Swept)}, root)
    if as_json:
        print_json({"criteria": results})
    return report_unfinished({name: each.unfinished for name, each in results.items()})


def _estimate(
    planned: "Mapping[str, Sequence[Prepared]]", max_calls: int | None, as_json: bool
) -> None:
    from ..lifecycle.tuning.estimate import estimate
    from ..models.routes import destinations

    runs = [run for each in planned.values() for run in each]
    roles: list[RoleName] = ["judge", "meta_judge", "reflector"]
    found = (host for run in runs for host in destinations(run.space.settings.model, roles))
    hosts = {str(host): vars(host) for host in found}
    for line in hosts:
        note(line)
    guesses: dict[str, list[dict[str, object]]] = {name: [] for name in planned}
    spent, forecasts = 0, list["Forecast"]()
    for at, run in enumerate(runs):
        guess = estimate(run.space, run.plan, max_calls and (max_calls - spent) // (len(runs) - at))
        spent += guess.calls
        forecasts.append(guess)
        guesses[run.plan.criterion].append(guess.as_json() | {"overrides": run.overrides})
    total = {"calls": spent, "cost": _cost(forecasts)}
    if not as_json:
        _show_estimate(runs, forecasts)
    else:
        results = {name: {"runs": g} if len(g) > 1 else g[0] for name, g in guesses.items()}
        about = {"dry_run": True, "total": total, "models": list(hosts.values())}
        print_json({"criteria": results, **about})


def report_unfinished(undone: Mapping[str, Sequence[str]]) -> int:
    """Say what each criterion left undone, and give the exit code."""

    causes = [f"rart: {name}: {c}" for name, own in undone.items() for c in own]
    for cause in causes:
        note(cause)
    return 3 if causes else 0


def _cost(spent: "Sequence[Forecast | Tuned]") -> float | None:
    """Unknown if that of any role that was called is."""
    costs = [used.cost for each in spent for used in each.usage.values() if used.calls]
    return None if None in costs else sum(cost or 0 for cost in costs)


def _show_estimate(runs: "Sequence[Prepared]", guesses: "Sequence[Forecast]") -> None:
    from ..reports.wording import assigned, price

    cost = "" if (total := _cost(guesses)) is None else f", for about {price(total)}"
    say(
        f"In all, about {sum(each.calls for each in guesses):,} calls{cost}, with no cache.", "bold"
    )
    if folds := sum(each.folds for each in guesses):
        say(f"That is with {folds} more searches for cross-validation.")
    say()
    if len(runs) == 1:
        show_usage(guesses[0].usage)
        say("To serve a tuned rubric of the usual length:")
        for form, serving in guesses[0].serving.items():
            say(f"  {serving.words(form)}")
    else:
        rows = [
            [
                f"{run.plan.criterion} {assigned(run.overrides)}",
                f"{each.calls:,}",
                price(_cost([each])),
            ]
            for run, each in zip(runs, guesses, strict=True)
        ]
        table(["run", "calls", "cost"], rows[:_RUNS])
        if len(rows) > _RUNS:
            say(f"These are the first {_RUNS} of {len(rows)} runs, and --json has all.")
    say("To start, run this again without --dry-run.")


def _show_sweeps(sweeps: "Mapping[str, Swept]", root: Path) -> None:
    from ..reports.wording import interval, listed, named

    if len(sweeps) < 2:
        for name, swept in sweeps.items():
            say(f"\n{name}: {swept.comparison.answer}\n", "bold")
            show_runs(swept.comparison, swept.report, [swept.run_id[:8]], root)
        return
    boards = {name: board for name, each in sweeps.items() for board in each.comparison.boards[:1]}
    winners = listed([f"{board.best.name} for {name}" for name, board in boards.items()])
    say(f"\nThe winners are {winners}.\n" if boards else "\nNo run measured a judge.\n", "bold")
    for name, swept in sweeps.items():
        say(f"{name}: {swept.comparison.answer}\n  Report: {swept.report}")
        for text in swept.comparison.cautions:
            warn(f"{name}: {text}")
    say()
    table(
        ["criterion", "winner", "metric", "validation", "test"],
        (
            [
                *(name, board.best.name, named(board.scale.headline)),
                *(board.on_validation(board.best), interval(board.figure(board.best))),
            ]
            for name, board in boards.items()
        ),
    )
    if ids := [sweeps[name].run_id[:8] for name, board in boards.items() if board.validated]:
        say(f"To make the winners candidates:\n  {command('compare', *ids, '--keep', root=root)}")


def show_tunes(results: "Sequence[Tuned]", root: Path) -> None:
    """One in some detail, or several in one table."""
    from ..reports.tuned import overall
    from ..reports.wording import named

    if len(results) < 2:
        for result in results:
            show_tuned(result, root)
        return
    say(f"\n{overall(results)}\n", "bold")
    rows: list[list[object]] = []
    for each in results:
        say(f"{each.criterion}: {each.answer}")
        if each.cross_validation:
            say(f"  {each.cross_validation.answer}")
        say(f"  Report: {each.report}")
        for warning in each.warnings:
            warn(f"{each.criterion}: {warning}")
        figures, metric = each.test.figures, each.scale.headline
        cells = figures.row(metric)[:3] if figures else [None] * 3
        rows.append([each.criterion, named(metric), *cells, each.outcome])
    say(f"{_spent(results)}\n\nOn each one's test rows, with 95% intervals:")
    table(["criterion", "metric", "before", "after", "change", ""], rows)
    steps = [words for each in results if (words := each.standing.next_step(each.criterion))]
    for each in results:
        if not each.standing.next_step(each.criterion):
            say(f"{each.criterion}: {each.standing}")
    if steps:
        say("Nothing goes live until a person approves it. Next:")
    for words in steps:
        say(f"  {command(*words, root=root)}")


def show_tuned(result: "Tuned", root: Path, links: Sequence[str] = ()) -> None:
    """`links` are further lines to stand with the report's path."""
    from ..reports.tuned import dropped

    say(f"\n{result.criterion}: {result.answer}\n", "bold")
    _show_figures(result)
    if crossed := result.cross_validation:
        advice = f" {crossed.notes[-1]}" * bool(crossed.more_labels and crossed.gain)
        say(f"{crossed.answer}{advice}\n")
    if result.diff:
        show_diff("\n".join(clipped(line, _LINE) for line in result.edits(_EDITS)))
    else:
        say("The rubric's text stays as it is.")
        for each in dropped(result.tuning)[:_EDITS]:
            say(f"  Tried: {clipped(str(each.change), _LINE)}: {each.cause.partition(' (')[0]}")
        say()
    say(f"{result.searched} {_spent([result])}")
    if result.judge.form == "clauses":
        say(f"The judge asks {result.serving['clauses'].words('clauses')}.")
    for warning in result.warnings:
        warn(warning)
    say("\n".join([f"Report:  {result.report}", f"Run:     {result.run_id}", *links]))
    show_standing(result.criterion, result.standing, root)


def _spent(results: "Sequence[Tuned]") -> str:
    from ..reports.wording import dollars, plural

    calls = sum(used.calls for each in results for used in each.usage.values())
    cost = f", for {dollars(total)}" if (total := _cost(results)) else ""
    return f"This took {plural(calls, 'new call')}{cost}."


def show_standing(criterion: str, standing: "Standing", root: Path) -> None:

    say(str(standing))
    if words := standing.next_step(criterion):
        say(f"  {command(*words, root=root)}")


def _show_figures(result: "Tuned") -> None:
    from ..reports.wording import PARTS, change, named, plural

    scale, test = result.scale, result.test
    if not (test.figures and test.after):
        return
    if result.changed:
        show_before_after(test.figures, scale)
        show_terms(scale.brief, scale)
    else:
        say(f"On {plural(test.n, 'test row')}:")
        header, *rows = test.after.rows(scale.brief)
        table(header, rows)
    for part, own in result.parts.items() if result.parts else ():
        if own.gain:
            gain = change(own.gain[scale.headline])
            say(f"{PARTS[part]}, {own.n} rows: {named(scale.headline)} {gain}")
