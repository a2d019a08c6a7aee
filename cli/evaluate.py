"""`rart evaluate`."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..data.errors import InputError
from .read_options import SOURCE, reading_options
from .shared import POSITIVE, json_option, workspace

if TYPE_CHECKING:
    from ..data.read_options import ReadOptions

_LISTED = 20


@click.command()
@click.argument("criteria", metavar="[CRITERION]...", nargs=-1)
@click.option("--version", type=POSITIVE, help="By default the approved one, or else the newest.")
@click.option(
    "--split",
    type=click.Choice(["train", "validation", "test", "all"]),
    default="test",
    help="The default is test.",
)
@click.option("--verdicts", type=SOURCE, help="Measure these recorded verdicts, and call no judge.")
@click.option(
    "--reasons/--no-reasons",
    default=None,
    help="Call the meta-judge. On for a version, off for --verdicts.",
)
@reading_options(labels=True)
@json_option
def evaluate(
    criteria: tuple[str, ...],
    version: int | None,
    split: str,
    verdicts: Path | None,
    reasons: bool | None,
    reading: "ReadOptions",
    as_json: bool,
) -> int:
    """Measure a version, or recorded verdicts, against people's labels."""
    from ..data.progress import note
    from ..experiments.evaluation import evaluate_verdicts, evaluate_version
    from .output import print_json

    if verdicts and version:
        raise InputError("Give --verdicts or --version, not both.")
    space = workspace()
    if verdicts:
        results = evaluate_verdicts(
            space, verdicts, reading, criteria, split, reasons=bool(reasons)
        )
    else:
        names = space.project.criteria(criteria)
        for name in names:
            space.rows(name, split)
        results = {
            name: evaluate_version(space, name, version, split, reasons=reasons is not False)
            for name in names
        }
    if as_json:
        print_json({"criteria": results})
    else:
        for name, result in results.items():
            _show(name, result)
    failed = [row for r in results.values() for row in r["disagreements"] if row["kind"] == "error"]
    # A recorded ERROR is part of the data, and no rerun would change it.
    if failed := [row for row in failed if not verdicts or row["verdict"] != "ERROR"]:
        note(
            f"rart: {len(failed)} row(s) are in ERROR, such as `{failed[0]['id']}`: "
            f"{failed[0]['meta_judge'] or failed[0]['reason']}. A rerun asks again for those alone."
        )
    return 3 if failed else 0


def _show(criterion: str, result: Mapping[str, Any]) -> None:
    from ..reports.wording import METRICS, MISTAKES, interval
    from .output import clipped, say, table, warn

    what = f"version {result['version']}" if "version" in result else "recorded verdicts"
    say(
        f"{criterion}, {what}: {result['n']} rows ({result['split']}), {result['errors']} in ERROR",
        "bold",
    )
    metrics = result["metrics"]
    table(["", "value [95%]"], ([n, interval(metrics[n])] for n in (*METRICS, "accuracy")))
    table(
        ["", "judge FAIL", "judge PASS", "judge ERROR"],
        ([f"people {label}", *row.values()] for label, row in result["confusion"].items()),
    )
    if wrong := result["disagreements"]:
        more = f"; these are the first {_LISTED}, and --json has all" * (len(wrong) > _LISTED)
        say(f"{len(wrong)} row(s) disagree{more}:")
        table(
            ["id", "mistake", "person's rationale", "judge's reason"],
            (
                [
                    row["id"],
                    MISTAKES[row["kind"]],
                    clipped(row["rationale"]),
                    clipped(row["reason"]),
                ]
                for row in wrong[:_LISTED]
            ),
        )
    if bare := result["fails_without_rationale"]:
        warn(f"{bare} FAIL row(s) have no rationale, and count in the label metrics only.")
    if missing := result.get("missing"):
        warn(f"{len(missing)} row(s) have no verdict and are left out, such as `{missing[0]}`.")
    if unknown := result.get("unknown"):
        warn(f"{len(unknown)} verdict(s) match no labelled row, such as `{unknown[0]}`.")
