"""`rart compare`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from .shared import NEW_FILE, json_option, workspace

if TYPE_CHECKING:
    from ..experiments.compare import Comparison
    from ..reports.comparison import Board, Entry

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
    found = compare(space.store, runs)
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
    from ..reports.wording import change
    from .output import say, table

    def against(entry: "Entry") -> str:
        if gap := board.gap(entry):
            return change(gap)
        return "the best" * (entry is board.best and len(board.entries) > 1)

    say(f"{board.title}:")
    short = [name.replace("reasoned_", "reasoned ") for name in board.columns]
    table(
        ["judge", *short, "score against the best", "1,000 items", "one item"],
        (
            [
                entry.name + f", {entry.errors} in ERROR" * bool(entry.errors),
                *(_plain(entry.figure(name)["value"]) for name in board.columns),
                against(entry),
                entry.expense.price,
                entry.expense.latency,
            ]
            for entry in board.entries
        ),
    )


def _plain(value: float | None) -> str:
    return "" if value is None else f"{value:.3f}"


def _show_runs(found: "Comparison") -> None:
    from ..reports.wording import change
    from .output import say, table

    for each in found.runs:
        if not each.after:
            state = "not measured" if each.run.finished else each.run.status.lower()
            say(f"{each.run.id[:8]} ({each.run.name}): {state}.")
    tunes = [each for each in found.runs if each.run.kind == "tune"]
    given = [each.run.parameters for each in tunes]
    names = sorted({name for parameters in given for name in parameters} - _IN_THE_TABLES)
    differing = [name for name in names if len({each.get(name) for each in given}) > 1]
    if tunes:
        say("What each tuning run gained over its start, and the settings that differ:")
        rows: list[list[object]] = []
        for each in tunes:
            gain, run = (each.summary.get("gain") or {}).get("score"), each.run
            calls = int(run.metrics.get("used_calls", 0)) or None
            rows.append(
                [
                    *(run.id[:8], run.parameters.get("criterion"), calls, gain and change(gain)),
                    *map(run.parameters.get, differing),
                ]
            )
        table(["run", "criterion", "calls", "gain in its own score", *differing], rows)
