"""`rart compare`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from .options import NEW_FILE, command, json_option, workspace
from .output import print_json, say, table, warn

if TYPE_CHECKING:
    from ..reports.comparison import Board, Comparison, Entry

_MOST_RUNS = 12


@click.command()
@click.argument("runs", metavar="[RUN]...", nargs=-1)
@click.option("--out", type=NEW_FILE, help="The report. By default, .rart/reports/compare.html.")
@click.option("--keep", is_flag=True, help="Make the winning tune's judge a candidate.")
@json_option
def compare(runs: tuple[str, ...], keep: bool, out: Path | None, as_json: bool) -> None:
    """Show tuning runs and models side by side, and which one wins.

    RUN is the start of a run's id, or of a sweep's. By default, the latest ten tuning runs and
    model evaluations are shown.
    """
    from ..data.destinations import COMPARISON, check_destination
    from ..data.files import write_text
    from ..experiments.compare import compare, keep_winners
    from ..reports.comparison import comparison_report

    space = workspace()
    check_destination(out := out or space.project.state / "reports" / "compare.html", COMPARISON)
    found = compare(space.store, space.benchmark, runs)
    write_text(out, comparison_report(found))
    kept = keep_winners(space, found) if keep else []
    if as_json:
        versions = {version.criterion: version.number for version in kept}
        return print_json(found.as_json() | {"report": str(out), "kept": versions})
    say(f"{found.answer}\n", "bold")
    if not keep:
        return show_runs(found, str(out), runs, space.project.root)
    for text in (*found.cautions, *(each for version in kept for each in version.conflicts)):
        warn(text)
    for version in kept:
        name, number = version.criterion, version.number
        say(f"The winner for {name} is version {number}. To make it live:")
        say(f"  {command('rubric', 'approve', name, '--version', number)}")
    return None


def show_runs(found: "Comparison", report: str | None, asked: Sequence[str], root: Path) -> None:
    """`asked` are the words that name these runs to `rart compare`."""

    for board in found.boards:
        show_board(board)
    if 1 < len(tunes := found.tunes) <= 1 + _MOST_RUNS:
        table(tunes[0], tunes[1:])
    elif tunes:
        say(f"The report has the gain and the settings of each of the {len(tunes) - 1} runs.")
    for text in found.cautions:
        warn(text)
    say(f"Report: {report}")
    if any(board.validated for board in found.boards):
        say(f"To make the winner a candidate:\n  {command('compare', *asked, '--keep', root=root)}")


def show_board(board: "Board") -> None:
    from ..reports.wording import change, interval, named

    def by(entry: "Entry") -> str:
        """Beside the validation figures there is no room for it, and the report has it."""
        gap = board.gap(entry)
        return f": {change(gap)}" if gap and not board.validated else ""

    seeds = any(entry.seeds for entry in board.entries)
    spread = ". In parentheses, the lowest and the highest seed" * seeds
    say(f"{board.title}. The figures are {named(board.scale.headline)}{spread}:")
    header = ["validation"] * board.validated + [board.rows, "against the winner"]
    table(
        ["judge", *header, "cost for 1,000", "time for one"],
        (
            [
                entry.name + f", {entry.errors} in ERROR" * bool(entry.errors),
                *[board.on_validation(entry)] * board.validated,
                interval(board.figure(entry)) + board.spread(entry),
                board.against_best(entry) + by(entry),
                entry.expense.price,
                entry.expense.latency,
            ]
            for entry in board.ranked
        ),
    )
