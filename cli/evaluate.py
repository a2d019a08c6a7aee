"""`rart evaluate`."""

from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ..data.errors import InputError
from ..data.progress import note
from .compare import show_board
from .options import (
    FILE,
    POSITIVE,
    SOURCE,
    command,
    details_option,
    json_option,
    reading_options,
    workspace,
)
from .output import clipped, print_json, say, show_confusion, show_terms, table, warn

if TYPE_CHECKING:
    from ..data.readers.read_options import ReadOptions
    from ..reports.comparison import Board
    from ..reports.evaluation import Evaluation, Measured

# The rows that are listed and the characters of a reason: in a summary, and with --details.
_BRIEF, _DETAILED = (3, 45), (20, 200)


@click.command()
@click.argument("criteria", metavar="[CRITERION]...", nargs=-1)
@click.option("--version", type=POSITIVE, help="By default the approved one, or else the newest.")
@click.option("--frozen", type=FILE, help="Measure this json export, in place of a version.")
@click.option(
    "--model",
    "models",
    metavar="NAME",
    multiple=True,
    help="Try the rubric on this model, or one of [model.others]. Repeat it to compare models.",
)
@click.option(
    "--fail-under",
    metavar="METRIC=X",
    multiple=True,
    help="Exit with 1 if the metric is under X, as in specificity=0.8. May be repeated. "
    "It checks the guideline and the model as they are now.",
)
@click.option(
    "--split",
    type=click.Choice(["train", "validation", "test", "all"]),
    default="test",
    help="The default is test.",
)
@click.option(
    "--since",
    type=click.DateTime(["%Y-%m-%d"]),
    metavar="DATE",
    help="Only the rows that were added on this day or later, as in 2027-01-31.",
)
@click.option("--source", metavar="S", help="Only the rows with this source.")
@click.option("--verdicts", type=SOURCE, help="Measure these recorded verdicts, and call no judge.")
@click.option(
    "--reasons/--no-reasons",
    default=None,
    help="Call the meta-judge. On for a judge, off for --verdicts.",
)
@reading_options(labels=True)
@details_option
@json_option
def evaluate(
    criteria: tuple[str, ...],
    version: int | None,
    frozen: Path | None,
    models: tuple[str, ...],
    fail_under: tuple[str, ...],
    split: str,
    since: datetime | None,
    source: str | None,
    verdicts: Path | None,
    reasons: bool | None,
    reading: "ReadOptions",
    details: bool,
    as_json: bool,
) -> int:
    """Measure a judge, or recorded verdicts, against people's labels."""
    from ..data.sampling import Selection
    from ..lifecycle.evaluation import evaluate_recorded, plan_evaluation, run_evaluation
    from ..programs.frozen import Origin

    floors, space = _floors(fail_under), workspace()
    chosen = Selection(split, since and since.date(), source)
    if verdicts:
        for flag, given in (("--version", version), ("--frozen", frozen), ("--model", models)):
            if given:
                raise InputError(f"Give --verdicts or {flag}, not both.")
        found = evaluate_recorded(space, verdicts, reading, criteria, chosen, bool(reasons), floors)
    else:
        own = Origin.load(frozen).criterion if frozen and not criteria else None
        names = [own] if own else space.project.criteria(criteria)
        if frozen and len(names) > 1:
            raise InputError(f"Name the one criterion that {frozen} judges.")
        asked = (version, frozen, models, chosen, reasons is not False, floors)
        plans = [plan_evaluation(space, name, *asked) for name in names]
        found = [run_evaluation(space, plan) for plan in plans]
    if as_json:
        print_json({"criteria": {each.criterion: each for each in found}})
    else:
        _show_all(found, details)
    return _exit_code(found, recorded=bool(verdicts))


def _floors(given: tuple[str, ...]) -> dict[str, float]:
    floors: dict[str, float] = {}
    for text in given:
        metric, _, number = (part.strip() for part in text.partition("="))
        try:
            floor = float(number)
        except ValueError:
            raise InputError(
                f"`{text}` is not METRIC=X. Write it as in --fail-under specificity=0.8."
            ) from None
        if floors.setdefault(metric, floor) is not floor:
            raise InputError(f"--fail-under names `{metric}` twice. Give it one floor.")
    return floors


def _exit_code(found: "list[Evaluation]", *, recorded: bool) -> int:

    judged = (item for each in found for model in each.models for item in model.result.mistakes)
    # A recorded ERROR is part of the data, and no rerun would change it.
    failed = [j for j in judged if j.match == "error" or (j.mistake == "error" and not recorded)]
    if failed:
        note(
            f"rart: {len(failed)} row(s) are in ERROR, such as `{failed[0].row.id}`: "
            f"{failed[0].remark or failed[0].verdict.reason}. A rerun asks again for those alone."
        )
    lacking = [each for each in found if recorded and each.floors and each.unjudged]
    for each in lacking:
        note(
            f"rart: {each.criterion}: {each.unjudged:,} row(s) have no verdict, so the floors are "
            "not shown to be met. Record a verdict for each."
        )
    for each in found:
        for shortfall in each.shortfalls:
            note(f"rart: {each.criterion}: {shortfall}")
    # Rows in ERROR may leave a metric undefined, which a rerun can mend.
    short = [s for each in found for s in each.shortfalls if s.value is not None or not failed]
    return 1 if short or (lacking and not failed) else 3 if failed else 0


def _show_all(found: "list[Evaluation]", details: bool) -> None:
    from ..reports.evaluation import disagreements, overall
    from ..reports.wording import interval, named

    if len(found) == 1:
        _show(found[0], details)
        return _show_next(found)
    say(f"{overall(found)}\n", "bold")
    for each in found:
        if details:
            _show(each, details)
            say()
            continue
        say(f"{each.criterion}: {each.answer}" + f"\n  Report: {each.report}" * bool(each.report))
        for text in each.cautions:
            warn(f"{each.criterion}: {text}")
    if not details:
        say("--details shows every metric, and the rows that disagree.\n")
    models = any(model.name for each in found for model in each.models)
    table(
        ["criterion", *["model"] * models, "rows", "disagree", "metric", "value [95%]"],
        (
            [
                each.criterion,
                *[model.name] * models,
                len(model.result.judged),
                disagreements(model.result),
                named(model.result.scale.headline),
                interval(model.result.metrics[model.result.scale.headline]),
            ]
            for each in found
            for model in each.models
        ),
    )
    return _show_next(found)


def _show_next(found: "list[Evaluation]") -> None:
    """Only a version that ran on its own model can be tuned or approved as it was measured."""
    from ..reports.evaluation import disagreements

    own = [each for each in found if each.version and not each.models[0].name]
    if wrong := [each.criterion for each in own if disagreements(each.result)]:
        say(f"To improve on this: {command('tune', *wrong)}")
    if waiting := [each for each in own if each.passed and not each.approved]:
        say("To make what was measured live:")
        for each in waiting:
            say(f"  {command('rubric', 'approve', each.criterion, '--version', each.version)}")


def _show(found: "Evaluation", details: bool) -> None:

    say(f"{found.criterion}: {found.answer}\n", "bold")
    if len(found.models) > 1:
        show_board(found.board)
        _show_parts(found.board)
    else:
        _show_one(found.models[0], details)
    for text in found.cautions:
        warn(text)
    if found.floors and found.passed:
        say(f"Every floor is met: {', '.join(f'{m} {x:g}' for m, x in found.floors.items())}.")
    if found.report:
        say(f"Report: {found.report}")
    if found.run_id:
        say(f"Run:    {found.run_id}")


def _show_parts(board: "Board") -> None:
    from ..reports.wording import interval, named

    if parts := board.parts:
        rows = ([e.name, *(interval(e.figure(name)) for name in parts)] for e in board.ranked)
        table(["judge", *map(named, parts)], rows)
    show_terms([board.scale.headline, *parts], board.scale)


def _show_one(measured: "Measured", details: bool) -> None:

    result, (most, width) = measured.result, _DETAILED if details else _BRIEF
    scale = result.scale
    header, *rows = result.rows(
        dict.fromkeys([*scale.shown, *scale.metrics]) if details else scale.brief
    )
    table(header, rows)
    if details or len(scale.labels) <= 5:
        show_confusion(result.confusion)
    if wrong := result.mistakes:
        rest = "--json has all" if details else "--details has more"
        more = f"; these are the first {most}, and {rest}" * (len(wrong) > most)
        say(f"{len(wrong)} row(s) disagree{more}:")
        table(
            ["id", "mistake", "person's rationale", "judge's reason"],
            (
                [
                    item.row.id,
                    scale.all_mistakes[item.mistake or ""].title,
                    clipped(" ".join(item.row.rationale.split()), width),
                    clipped(" ".join(item.verdict.reason.split()), width),
                ]
                for item in wrong[:most]
            ),
        )
    if measured.model:
        say(f"With {measured.model}, {measured.expense.summary}.")
