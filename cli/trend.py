"""`rart monitor trend`."""

from pathlib import Path

import click

from .shared import NEW_FILE, json_option, workspace


@click.command()
@click.option("--out", type=NEW_FILE, help="By default, .rart/reports/trend.html.")
@json_option
def trend(out: Path | None, as_json: bool) -> None:
    """Write one HTML report over all the weeks that were checked."""
    from ..data.destinations import TREND, check_destination
    from ..data.files import write_text
    from ..lifecycle.monitor.trend import FINDINGS, trend
    from ..reports.trend import trend_report
    from .output import print_json, say, table

    space = workspace()
    check_destination(out := out or space.project.state / "reports" / "trend.html", TREND)
    found = trend(space)
    write_text(out, trend_report(found, FINDINGS))
    if as_json:
        return print_json(found | {"report": str(out)})
    say(f"{found['answer']}\n", "bold")
    table(["week", "finding"], ([w["week"], FINDINGS[w["finding"]]] for w in found["weeks"]))
    return say(f"Report: {out}")
