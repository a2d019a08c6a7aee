"""`rart monitor`."""

from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import click

from ..data.errors import InputError
from ..data.progress import note
from .labels import show_merge
from .options import (
    FILE,
    NEW_FILE,
    SOURCE,
    command,
    confirmed,
    json_option,
    project,
    reading_options,
    workspace,
)
from .output import clipped, print_json, say, show_diff, show_terms, table, warn
from .tune import report_unfinished, show_standing, show_tunes

if TYPE_CHECKING:
    from ..data.readers.read_options import ReadOptions
    from ..reports.week import CheckedWeek

_WORDS = {True: "DRIFT", False: "ok", None: "not enough data"}
_COLUMNS = """\
floor: the raters' own mean, less two standard deviations
band: drift if the judge is under the floor
paired: drift if, item by item, the judge is significantly behind a rater"""
_LISTED, _CHECKS = 3, 10


@click.group()
def monitor() -> None:
    """Check each week that the judge still agrees with people."""


@monitor.command()
@click.argument("results", metavar="RESULTS...", nargs=-1, required=True, type=FILE)
@click.option(
    "--out",
    type=NEW_FILE,
    default="sample.jsonl",
    show_default=True,
    help="The file to write the items to.",
)
@click.option(
    "--size", type=click.IntRange(12, 100_000), help="How many items to draw. By default, 300."
)
@click.option("--seed", type=int, default=0, help="Another random seed draws other items.")
@click.option(
    "--new-field",
    metavar="FIELD",
    help="The field that says if an item is new: true, false or a date.",
)
@click.option(
    "--new-since",
    type=click.DateTime(["%Y-%m-%d"]),
    help="Items dated from this day on are new. By default, 28 days before the gate ran.",
)
@json_option
def sample(
    results: tuple[Path, ...],
    out: Path,
    size: int | None,
    seed: int,
    new_field: str | None,
    new_since: datetime | None,
    as_json: bool,
) -> None:
    """Draw items for people to rate from a week's gate results."""
    from ..lifecycle.monitor.sample import draw_sample, verdicts_beside

    opened = project()
    given = {name: value for name, value in (("size", size), ("new_field", new_field)) if value}
    settings = opened.settings.monitor.model_copy(update=given)
    if new_since and not settings.new_field:
        raise InputError("--new-since needs the field that holds each date. Give --new-field.")
    since = new_since and new_since.date()
    drawn = draw_sample(results, settings, out.stem, seed, since, opened.shapes)
    drawn.write(out)
    strata = drawn.strata
    for name, found in strata.items():
        if found.drawn < found.wanted:
            note(f"The stratum `{name}` runs short: {found.drawn} of {found.wanted}.")
    if as_json:
        return print_json(
            drawn.as_json() | {"out": str(out), "verdicts": str(verdicts_beside(out))}
        )
    total = sum(found.results for found in strata.values())
    say(f"Drew {drawn.n} of {total} items for people to rate, into {out}.", "bold")
    columns = {"results": "results", "drawn": "drawn"}
    columns |= {"of which new": "new"} if settings.new_field else {}
    table(
        ["outcome", *columns],
        ([name, *(vars(found)[key] for key in columns.values())] for name, found in strata.items()),
    )
    say(f"The judge's verdicts are in {verdicts_beside(out)}. Keep them from the raters.")
    return say(f"Have three people rate it: {command('review', out, '--rater', 'A,B,C')}")


@monitor.command()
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
    from ..lifecycle.monitor.drift import Week, check_week
    from ..lifecycle.monitor.sample import verdicts_beside

    if retune and no_add:
        raise InputError("--retune learns from the week's labels. Leave out --no-add.")
    if not verdicts and not (verdicts := verdicts_beside(ratings[0])).exists():
        raise InputError(f"{verdicts} is not there. Give the judge's verdicts with --verdicts.")
    space = workspace()
    week = Week.read(ratings, verdicts, reading, criterion)
    summary, tunes = check_week(
        space,
        replace(week, name=name or week.name),
        rule or space.settings.monitor.rule,
        reasons=not no_reasons,
        add=not no_add,
        retune=retune,
    )
    if as_json:
        print_json(summary)
    else:
        _show_drift(summary)
        show_tunes(tunes, space.project.root)
        for each, earlier in summary.retuned.items():
            if earlier.version and all(tuned.criterion != each for tuned in tunes):
                say(f"\n{each}, as retuned earlier: {earlier.answer}", "bold")
                say(f"Report:  {earlier.report}")
                show_standing(each, earlier.standing, space.project.root)
        if summary.drift and not retune:
            say("To tune a candidate on this week's labels too, run this again with --retune.")
        elif not summary.drift:
            say(f"To see every week: {command('monitor', 'trend')}")
    unfinished = report_unfinished({name: r.unfinished for name, r in summary.retuned.items()})
    if errors := summary.reason_errors:
        note(f"rart: {len(errors)} pair(s) of reasons are left out ({errors[0]}). Run this again.")
    if summary.drift is None:
        note("rart: there is not enough data for any check. Get three ratings for more items.")
    return 1 if summary.drift else 3 if errors or summary.drift is None else unfinished


def _show_drift(summary: "CheckedWeek") -> None:
    from ..reports.wording import interval

    checks, rule = summary.checks, summary.rule
    say(f"{summary.week}: {summary.answer}", "bold red" if summary.drift else "bold")
    shown = checks
    if len(checks) > _CHECKS:
        # Drift first, and then what only the other rule calls drift.
        shown = sorted(checks, key=lambda c: (not c.drift(rule), not (c.band or c.paired)))[
            :_CHECKS
        ]
        say(f"These are {_CHECKS} of {len(checks)} checks, any drift first. --json has all.")
    table(
        ["criterion", "items", "metric", "n", "judge", "floor", "band", "paired"],
        (
            [
                *(check.criterion, check.slice, check.metric, check.n),
                *(None if x is None else f"{x:.2f}" for x in (check.judge, check.floor)),
                *(_WORDS[check.band], _WORDS[check.paired]),
            ]
            for check in shown
        ),
    )
    say(_COLUMNS, "dim")
    show_terms(dict.fromkeys(check.metric for check in shown))
    for cause, count in summary.left_out.items():
        say(f"{count} row(s) are left out: {cause}.")
    for conflict in summary.conflicts[:_LISTED]:
        warn(conflict)
    if summary.labels:
        show_merge(summary.labels)
    if summary.outcomes:
        say(f"Served outputs that people would fail: {interval(summary.served_defect_rate)}")
    if differ := sum({check.band, check.paired} == {True, False} for check in checks):
        warn(f"the two rules disagree on {differ} check(s). The {rule} rule decides.")


@monitor.command()
@click.option("--out", type=NEW_FILE, help="By default, .rart/reports/trend.html.")
@json_option
def trend(out: Path | None, as_json: bool) -> None:
    """Write one HTML report over all the weeks that were checked."""
    from ..data.destinations import TREND, check_destination
    from ..data.files import write_text
    from ..lifecycle.monitor.trend import trend
    from ..reports.trend import FINDINGS, trend_report

    space = workspace()
    check_destination(out := out or space.project.state / "reports" / "trend.html", TREND)
    found = trend(space)
    write_text(out, trend_report(found))
    if as_json:
        return print_json(found.as_json() | {"report": str(out)})
    say(f"{found.answer}\n", "bold")
    table(["week", "finding"], ([w.week, FINDINGS[w.finding]] for w in found.weeks))
    return say(f"Report: {out}")


@monitor.command()
@click.argument("ratings", metavar="[RATINGS]...", nargs=-1, type=SOURCE)
@click.option(
    "--criterion", help="The criterion of rows that name none. Rows that name another are skipped."
)
@click.option("--accept", metavar="ID", help="Make a pattern's drafted edit or rule.")
@click.option("--yes", is_flag=True, help="Do not ask before accepting.")
@reading_options(labels=True)
@json_option
def patterns(
    ratings: tuple[Path, ...],
    criterion: str | None,
    accept: str | None,
    yes: bool,
    reading: "ReadOptions",
    as_json: bool,
) -> int:
    """Group raters' rationales and notes, and draft a guideline edit or a rule for each group."""
    from ..data.files import to_json
    from ..data.readers.answers import read_answers
    from ..lifecycle.monitor.patterns import find_patterns

    if bool(ratings) == bool(accept):
        raise InputError("Give RATINGS to find patterns in, or --accept with a pattern's id.")
    if accept:
        return _accept(accept, yes, as_json)
    answers = [found for path in ratings for found in read_answers(path, reading, criterion)]
    result = find_patterns(workspace(), answers)
    if as_json:
        print_json(result)
    else:
        say(
            f"{len(result.patterns)} pattern(s) in {result.remarks} remarks. "
            f"{result.test_rows} test row(s) were left out."
        )
        for found in result.patterns:
            say(f"\n{found.name} ({found.criterion}, {found.count} rows)", "bold")
            for row in found.rows[:_LISTED]:
                say(f"  {row.id}: {clipped(row.remark)}")
            say(f"Draft:  {found.clause or to_json(found.rule)}")
            say(f"Accept: {command('monitor', 'patterns', '--accept', found.id)}")
    if errors := result.errors:
        note(
            f"rart: {len(errors)} batch(es) of remarks are left out ({errors[0]}). Run this again."
        )
    return 3 if errors else 0


def _accept(pattern_id: str, yes: bool, as_json: bool) -> int:
    from ..data.files import write_text
    from ..lifecycle.monitor.patterns import remedy
    from ..reports.wording import rubric_diff

    path, old, new = remedy(project(), pattern_id)
    diff = rubric_diff(old, new, str(path), str(path))
    if not as_json:
        show_diff(diff or "It is there already.")
    if diff:
        if not yes and not confirmed("Make this change?"):
            return 1
        write_text(path, new)
    if as_json:
        print_json({"file": str(path), "diff": diff})
    elif path.suffix == ".md":
        say("Raters see it now. The judge does once you approve the candidate that it makes.")
    return 0
