"""`rart compare`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from .options import NEW_FILE, json_option, workspace

if TYPE_CHECKING:
    from ..experiments.compare import Comparison
    from ..reports.comparison import Board

_IN_THE_TABLES = {"criterion", "method", "model", "overrides", "version"}


@click.command()
@click.argument("runs", metavar="[RUN]...", nargs=-1)
@click.option("--out", type=NEW_FILE, help="The report. By default, .rart/reports/compare.html.")
@json_option
def compare(runs: tuple[str, ...], out: Path | None, as_json: bool) -> None:
    """Show tuning runs and models side by side: quality, cost and time.

    RUN is the start of a run's id, or of a sweep's. By default, the latest ten tuning runs and
    model evaluations are shown.
    """
    from ..data.destinations import COMPARISON, check_destination
    from ..data.files import write_text
    from ..experiments.compare import compare
    from ..reports.comparison import comparison_report
    from .output import print_json, say, warn

    space = workspace()
    check_destination(out := out or space.project.state / "reports" / "compare.html", COMPARISON)
    found = compare(space.store, space.benchmark, runs)
    write_text(out, comparison_report(found.answer, found.boards, found.warnings))
    if as_json:
        return print_json(found.as_json() | {"report": str(out)})
    say(f"{found.answer}\n", "bold")
    for board in found.boards:
        show_board(board)
    _show_runs(found)
    for text in found.warnings:
        warn(text)
    return say(f"Report: {out}")


def show_board(board: "Board") -> None:
    from ..reports.wording import change, named
    from .output import say, show_terms, table

    say(f"{board.title}:")
    table(
        ["judge", "score", "against the best", "", "cost for 1,000", "time for one"],
        (
            [
                entry.name + f", {entry.errors} in ERROR" * bool(entry.errors),
                _plain(entry.score),
                board.against_best(entry),
                (gap := board.gap(entry)) and change(gap),
                entry.expense.price,
                entry.expense.latency,
            ]
            for entry in board.ranked
        ),
    )
    terms = board.columns[1:]
    table(
        ["judge", *map(named, terms)],
        ([e.name, *(_plain(e.figure(name).value) for name in terms)] for e in board.ranked),
    )
    show_terms(board.columns, board.scale)


def _plain(value: float | None) -> str:
    return "" if value is None else f"{value:.3f}"


def _show_runs(found: "Comparison") -> None:
    from ..metrics.intervals import Difference
    from ..reports.wording import change
    from .output import say, table

    for each in found.runs:
        if not each.after:
            state = "not measured" if each.run.finished else each.run.status.lower()
            say(f"{each.run.id[:8]} ({each.run.name}): {state}.")
    tunes = [each for each in found.runs if each.run.kind == "tune"]
    given = [each.run.parameters for each in tunes]
    names = sorted({name for parameters in given for name in parameters} - _IN_THE_TABLES)
    # A run by an earlier release has no value for a later setting, which is no difference.
    differing = [name for name in names if len({each[name] for each in given if name in each}) > 1]
    if tunes:
        besides = ", and the settings that differ" * bool(differing)
        say(f"What each tuning run gained over the rubric that it started from{besides}:")
        rows: list[list[object]] = []
        for each in tunes:
            gain, run = each.summary.get("gain"), each.run
            gained = gain and change(Difference(**gain["score"]))
            calls = int(run.metrics.get("used_calls", 0)) or None
            rows.append(
                [
                    *(run.id[:8], run.parameters.get("criterion"), calls, gained),
                    *map(run.parameters.get, differing),
                ]
            )
        table(["run", "criterion", "calls", "gain in score", *differing], rows)
