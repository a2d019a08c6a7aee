"""`rart monitor drift`."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import click

from ..data.errors import InputError
from .labels import show_merge
from .read_options import SOURCE, reading_options
from .shared import json_option, workspace
from .tune import report_unfinished, show_tuned

if TYPE_CHECKING:
    from ..data.readers.read_options import ReadOptions

_WORDS = {True: "DRIFT", False: "ok", None: "not enough data"}
_COLUMNS = """\
floor: the raters' own mean, less two standard deviations
band: drift if the judge is under the floor
paired: drift if, item by item, the judge is significantly behind a rater"""


@click.command()
@click.argument("ratings", metavar="RATINGS...", nargs=-1, required=True, type=SOURCE)
@click.option(
    "--verdicts",
    type=SOURCE,
    help="The judge's verdicts. By default, those written with the sample.",
)
@click.option(
    "--criterion", help="The criterion of rows that name none. Rows that name another are skipped."
)
@click.option("--week", "name", help="The week's name. A second run of it replaces the first.")
@click.option(
    "--rule",
    type=click.Choice(["band", "paired"]),
    help="The rule that decides on drift. By default, the one in rart.toml.",
)
@click.option("--retune", is_flag=True, help="On drift, tune a candidate for a person to approve.")
@click.option("--no-reasons", is_flag=True, help="Compare labels alone, and call no meta-judge.")
@click.option("--no-add", is_flag=True, help="Keep the week's labels out of the benchmark.")
@reading_options(labels=True)
@json_option
def drift(
    ratings: tuple[Path, ...],
    verdicts: Path | None,
    criterion: str | None,
    name: str | None,
    rule: Literal["band", "paired"] | None,
    retune: bool,
    no_reasons: bool,
    no_add: bool,
    reading: "ReadOptions",
    as_json: bool,
) -> int:
    """Check the judge against a week's raters. Drift exits with 1."""
    from ..data.progress import note
    from ..lifecycle.monitor.drift import check_week
    from ..lifecycle.monitor.retune import retune_week
    from ..lifecycle.monitor.sample import verdicts_beside
    from ..lifecycle.monitor.week import Week
    from .output import print_json

    if retune and no_add:
        raise InputError("--retune learns from the week's labels. Leave out --no-add.")
    if not verdicts and not (verdicts := verdicts_beside(ratings[0])).exists():
        raise InputError(f"{verdicts} is not there. Give the judge's verdicts with --verdicts.")
    space = workspace()
    week = Week.read(ratings, verdicts, reading, criterion)
    summary = check_week(
        space,
        replace(week, name=name or week.name),
        rule or space.settings.monitor.rule,
        reasons=not no_reasons,
        add=not no_add,
        retune=retune_week if retune else None,
    )
    if as_json:
        print_json(summary)
    else:
        _show(summary)
        for each, result in summary["retuned"].items():
            if "version" in result:
                show_tuned(each, result, space.project.root)
    unfinished = report_unfinished(summary["retuned"])
    if errors := summary["reason_errors"]:
        note(f"rart: {len(errors)} pair(s) of reasons are left out ({errors[0]}). Run this again.")
    if summary["drift"] is None:
        note("rart: there is not enough data for any check. Get three ratings for more items.")
    return 1 if summary["drift"] else 3 if errors or summary["drift"] is None else unfinished


def _show(summary: Mapping[str, Any]) -> None:
    from ..data.benchmark import Merge
    from ..lifecycle.monitor.drift import week_answer
    from ..reports.wording import interval
    from .output import say, show_terms, table, warn

    checks, rule = summary["checks"], summary["rule"]
    say(f"{summary['week']}: {week_answer(summary)}", "bold red" if summary["drift"] else "bold")
    table(
        ["criterion", "items", "metric", "n", "judge", "floor", "band", "paired"],
        (
            [
                *(check[key] for key in ("criterion", "slice", "metric", "n")),
                *(
                    None if check[key] is None else f"{check[key]:.2f}"
                    for key in ("judge", "floor")
                ),
                *(_WORDS[check[key]] for key in ("band", "paired")),
            ]
            for check in checks
        ),
    )
    say(_COLUMNS, "dim")
    show_terms(dict.fromkeys(check["metric"] for check in checks))
    for cause, count in summary["left_out"].items():
        say(f"{count} row(s) are left out: {cause}.")
    for conflict in summary["conflicts"][:20]:
        warn(conflict)
    if summary["labels"]:
        show_merge(Merge(**summary["labels"]))
    if summary["outcomes"]:
        say(f"Served outputs that people would fail: {interval(summary['served_defect_rate'])}")
    if differ := sum({check["band"], check["paired"]} == {True, False} for check in checks):
        warn(f"the two rules disagree on {differ} check(s). The {rule} rule decides.")
