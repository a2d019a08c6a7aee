"""`rart measure`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from ..data.errors import InputError
from ..data.progress import note
from .options import (
    SOURCE,
    allow_missing_option,
    details_option,
    json_option,
    max_calls_option,
    reading_options,
    workspace,
)
from .output import print_json, say, table, warn

if TYPE_CHECKING:
    from ..data.readers.read_options import ReadOptions
    from ..reports.measurement import Measurement


@click.command()
@click.argument("outputs", type=SOURCE)
@click.option(
    "--against",
    metavar="BASELINE",
    type=SOURCE,
    help="The outputs of another version of the app, to compare with id by id.",
)
@click.option(
    "--criterion",
    "criteria",
    multiple=True,
    help="Measure only this criterion. May be repeated. By default, every approved one.",
)
@click.option(
    "--fail-under",
    metavar="[CRITERION=]X",
    multiple=True,
    help="Exit with 1 if a corrected pass rate is under X, as in 0.9. May be repeated.",
)
@click.option(
    "--fail-if-worse",
    is_flag=True,
    help="Exit with 1 if a pass rate is significantly under the baseline's.",
)
@click.option(
    "--contexts-differ",
    is_flag=True,
    help="Pair outputs by id although their contexts differ, as after a change to retrieval.",
)
@allow_missing_option
@max_calls_option
@click.option("--markdown", is_flag=True, help="Print a Markdown summary, for a pull request.")
@reading_options()
@details_option
@json_option
def measure(
    outputs: Path,
    against: Path | None,
    criteria: tuple[str, ...],
    fail_under: tuple[str, ...],
    fail_if_worse: bool,
    contexts_differ: bool,
    allow_missing: tuple[str, ...],
    max_calls: int | None,
    markdown: bool,
    reading: "ReadOptions",
    details: bool,
    as_json: bool,
) -> int:
    """Measure your app's pass rate, corrected for the judge's errors.

    OUTPUTS is a file of the app's outputs or traces, or mlflow:EXPERIMENT. It needs no labels.
    The approved judges are used, and nothing is written but the cache of calls.
    """
    from ..lifecycle.measuring import measure_outputs
    from ..models.ledger import Ledger
    from ..reports import measurement_summary

    if markdown and as_json:
        raise InputError("Give --markdown or --json, not both. A second run uses the cache.")
    with Ledger(max_calls).open() as ledger:
        found = measure_outputs(
            workspace(),
            outputs,
            against=against,
            criteria=criteria,
            fail_under=_floors(fail_under),
            fail_if_worse=fail_if_worse,
            reading=reading,
            allow_missing=allow_missing,
            contexts_differ=contexts_differ,
        )
    each = list(found.values())
    if as_json:
        print_json({"criteria": found} | ledger.summary(["judge"]))
    elif markdown:
        print(measurement_summary.markdown(each), end="")
    else:
        _show_all(each, details)
    for measured in each:
        for shortfall in measured.shortfalls:
            note(f"rart: {measured.criterion}: {shortfall}")
    return 1 if any(m.failures for m in each) else 0 if all(m.passed for m in each) else 3


def _floors(given: tuple[str, ...]) -> dict[str, float]:
    floors: dict[str, float] = {}
    for text in given:
        name, _, number = (part.strip() for part in text.rpartition("="))
        if name in floors:
            raise InputError(
                f"--fail-under gives {name or 'every criterion'} two floors. Give one."
            )
        try:
            floors[name] = float(number)
        except ValueError:
            raise InputError(
                f"`{text}` is no floor. Write it as in --fail-under 0.9, or --fail-under tone=0.9."
            ) from None
    return floors


def _show_all(found: "list[Measurement]", details: bool) -> None:
    from ..reports.measurement_summary import overall, overview

    if len(found) == 1:
        _show(found[0], details)
    else:
        say(f"{overall(found)}\n", "bold")
        for each in found:
            if details:
                _show(each, details)
                say()
                continue
            say(f"{each.criterion}: {each.answer}")
            for text in each.warnings:
                warn(f"{each.criterion}: {text}")
        every = overview(found)
        say("\n" * (not details) + f"{every.title}:")
        table(every.header, every.rows)
    if not details:
        say("To read more of what failed, add --details.")


def _show(found: "Measurement", details: bool) -> None:
    from ..reports.measurement_summary import tables

    say(f"{found.criterion}: {found.answer}\n", "bold")
    for each in tables(found, 20) if details else list(tables(found, 3, 60))[:3]:
        say(f"{each.title}:")
        table(each.header, each.rows)
    for text in found.notes:
        say(text, "dim")
    for text in found.warnings:
        warn(text)
    if found.passed and found.checked:
        say("The check passed.")
