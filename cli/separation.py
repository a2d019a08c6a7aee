"""`rart experiment separation`."""

from pathlib import Path

import click

from .shared import json_option, workspace


@click.command()
@click.argument(
    "documents",
    metavar="[DIR]",
    required=False,
    type=click.Path(exists=True, file_okay=False, path_type=Path),
)
@click.option("--rounds", type=click.IntRange(0, 20), help="The most mending rounds; by default 3.")
@json_option
def separation(documents: Path | None, rounds: int | None, as_json: bool) -> int:
    """Compare self-grading with the separate scorer, on documents with planted defects.

    DIR holds sound documents and defects.jsonl. By default it is the bundled example.
    """
    from ..data.progress import note
    from ..data.scorecard import EXAMPLES, Calibration
    from ..experiments.separation import read_cases, separation_study
    from ..programs.scorer import Scorer
    from ..reports.wording import interval
    from .output import print_json, say, show_usage, table

    space = workspace()
    settings, _ = Calibration.applied(space.project.root, space.settings.scorecard)
    scorer = Scorer(**dict(settings))
    scorer.predict.lm = space.pool.model("scorer")
    cases = read_cases(documents or EXAMPLES / "sound", settings)
    study = separation_study(space, scorer, cases, settings.rounds if rounds is None else rounds)
    if as_json:
        print_json(study)
    else:
        say(f"{study['planted']} documents with a defect, and {study['sound']} sound ones", "bold")
        table(
            ["", "self-graded", "separate", "self less separate"],
            ([name, *map(interval, sides.values())] for name, sides in study["figures"].items()),
        )
        show_usage(study["usage"])
    if errors := study["errors"]:
        note(f"rart: {len(errors)} document(s) are in ERROR and left out ({errors[0]}).")
    return 3 if errors else 0
