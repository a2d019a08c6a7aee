"""`rart meta-check`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from ..data.errors import InputError
from ..data.progress import note
from .options import NEW_FILE, POSITIVE, SOURCE, command, json_option, reading_options, workspace
from .output import clipped, print_json, say, table

if TYPE_CHECKING:
    from ..data.readers.read_options import ReadOptions
    from ..lifecycle.meta_check import MetaCheck

_LISTED = 5
_DRAWN = 100


@click.command("meta-check")
@click.argument("pairs", type=SOURCE, required=False)
@click.option("--sample", type=POSITIVE, help=f"Use this many pairs. With --draw, {_DRAWN}.")
@click.option(
    "--recorded",
    metavar="FIELD",
    help="Also measure another meta-judge, whose answers are in this field.",
)
@click.option(
    "--test-model", is_flag=True, help="Check the model of [model.test_meta_judge] instead."
)
@click.option("--draw", metavar="RUN", help="Write pairs from a tuning run, for people to rate.")
@click.option("--tune", is_flag=True, help="Tune the instruction with GEPA, and write a candidate.")
@click.option(
    "--budget",
    type=POSITIVE,
    default=400,
    show_default=True,
    help="The most calls that --tune may make.",
)
@click.option(
    "--out",
    type=NEW_FILE,
    help="The file for --draw or --tune. By default pairs.jsonl, or meta_judge.candidate.md.",
)
@reading_options()
@json_option
def meta_check(
    pairs: Path | None,
    sample: int | None,
    recorded: str | None,
    test_model: bool,
    draw: str | None,
    tune: bool,
    budget: int,
    out: Path | None,
    reading: "ReadOptions",
    as_json: bool,
) -> int:
    """Check the model that compares reasons (the meta-judge) against people."""
    from ..data.destinations import BATCH, INSTRUCTION, check_destination
    from ..data.files import write_lines, write_text
    from ..data.readers.pairs import read_pairs
    from ..experiments.meta_tuning import tune_meta_judge
    from ..lifecycle.meta_check import draw_pairs, meta_check

    if bool(pairs) == bool(draw) or (tune and (draw or recorded or test_model)):
        raise InputError("Give PAIRS to check, PAIRS and --tune, or --draw RUN.")
    space = workspace()
    if not pairs:
        check_destination(out := out or Path("pairs.jsonl"), BATCH)
        write_lines(out, drawn := draw_pairs(space, draw or "", sample or _DRAWN))
        if as_json:
            print_json({"n": len(drawn), "out": str(out)})
        else:
            say(f"Wrote {len(drawn)} pair(s). Rate them: {command('review', out)}")
        return 0
    rated = read_pairs(pairs, reading)[:sample]
    for cause, count in reading.skipped.items():
        note(f"Skipped {count} pair(s): {cause}.")
    if tune:
        check_destination(out := out or space.project.root / "meta_judge.candidate.md", INSTRUCTION)
        result = tune_meta_judge(space, rated, budget)
        if result.changed:
            write_text(out, f"{result.instruction}\n")
            note(f"To use the tuned instruction, read {out} and save it as meta_judge.md.")
        else:
            note("No instruction beat the present one on validation.")
    else:
        result = meta_check(space, space.meta_judge(test_model), rated, recorded)
    (print_json if as_json else _show)(result)
    if failed := [pair for pair in result.ours.wrong if pair.meta_judge == "error"]:
        note(f"rart: {len(failed)} pair(s) are in ERROR and left out ({failed[0].reason}).")
    return 3 if failed else 0


def _show(result: "MetaCheck") -> None:
    from ..reports.wording import change, interval

    ours, theirs = result.ours, result.recorded
    held_out = " held-out" * bool(ours.gain)
    say(f"{result.parameters['meta_judge']} against people, on {ours.n}{held_out} pairs", "bold")
    columns = {"value [95%]": map(interval, ours.metrics.values())}
    if ours.gain:
        columns["change from tuning"] = map(change, ours.gain.values())
    if theirs and theirs.gain:
        columns["recorded"] = map(interval, theirs.metrics.values())
        columns["recorded less ours"] = map(change, theirs.gain.values())
    table(["", *columns], zip(ours.metrics, *columns.values(), strict=True))
    if wrong := ours.wrong:
        more = f"; these are the first {_LISTED}, and --json has all" * (len(wrong) > _LISTED)
        say(f"It differs from people on {len(wrong)} pair(s){more}:")
        table(
            ["id", "it says", "person's reason", "judge's reason"],
            (
                [
                    p.pair.id,
                    p.meta_judge,
                    clipped(p.pair.human_reason),
                    clipped(p.pair.judge_reason),
                ]
                for p in wrong[:_LISTED]
            ),
        )
