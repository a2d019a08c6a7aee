"""`rart compare`."""

from collections.abc import Mapping
from typing import Any

import click

from .shared import json_option, workspace

_ALWAYS_SHOWN = ("criterion", "method")


@click.command()
@click.argument("runs", metavar="[RUN]...", nargs=-1)
@json_option
def compare(runs: tuple[str, ...], as_json: bool) -> None:
    """Show tuning runs side by side.

    RUN is the start of a run's id. By default, the latest ten are shown.
    """
    from ..experiments.compare import compare_runs
    from ..reports.wording import change
    from .output import print_json, say, table, warn

    found = compare_runs(workspace().store, runs)
    if as_json:
        return print_json({"runs": found})

    def figures(run: Mapping[str, Any]) -> list[object]:
        if not run["gain"]:
            return [run["status"].lower() if run["status"] != "FINISHED" else "not measured"]
        after = (
            run["after"][n]["value"]
            for n in ("score", "specificity", "recall", "reasoned_specificity")
        )
        gain = run["gain"]["score"]
        bare = gain["low"] is None and gain["value"] is not None
        shown = f"{gain['value']:+.3f}" if bare else change(gain)
        return [*("" if v is None else f"{v:.3f}" for v in after), shown]

    names = sorted({name for run in found for name in run["parameters"]} - set(_ALWAYS_SHOWN))
    differing = [n for n in names if len({run["parameters"].get(n) for run in found}) > 1]
    say("After tuning, on the test split:")
    table(
        [
            "run",
            *_ALWAYS_SHOWN,
            "version",
            "calls",
            "score",
            "spec.",
            "recall",
            "reasoned",
            "gain in score",
        ],
        (
            [
                run["run_id"][:8],
                *(run["parameters"].get(name) for name in _ALWAYS_SHOWN),
                run["version"],
                int(run["metrics"].get("used_calls", 0)) or None,
                *figures(run),
            ]
            for run in found
        ),
    )
    if differing:
        say("Settings that differ:")
        table(
            ["run", *differing],
            ([run["run_id"][:8], *map(run["parameters"].get, differing)] for run in found),
        )
    tested = {
        (run["parameters"].get("criterion"), run["parameters"].get("test_digest")) for run in found
    }
    if len(tested) > len(dict(tested)):
        warn("runs of one criterion were measured on different test rows; see test_digest.")
    return None
