"""`rart scorecard`."""

import sys
from collections.abc import Callable
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from .options import (
    FILE,
    api_key_option,
    base_url_option,
    command,
    confirmed,
    folder,
    json_option,
    overridden,
    settings_and_cache,
)
from .output import print_json, say, table, warn

if TYPE_CHECKING:
    from ..data.scorecard import Calibration
    from ..data.settings import Settings
    from ..metrics.scorecard import Card
    from ..programs.scorer import Scorer

_model = click.option(
    "--model", "name", help="The scorer's model, in place of the one in rart.toml."
)
_EXIT_CODES = {"PASS": 0, "SKIPPED": 0, "FAIL": 1, "ERROR": 3}


@click.group()
def scorecard() -> None:
    """Score a specification or a plan with a model that did not write it."""


@scorecard.command()
@click.argument("paths", metavar="FILE...", type=FILE, nargs=-1, required=True)
@click.option("--diff", type=FILE, help="The change that the document describes.")
@click.option("--rules", type=FILE, help="Rules that the document must keep.")
@click.option(
    "--files",
    type=click.IntRange(min=0),
    help="How many files the change affects. By default, those in the diff.",
)
@click.option(
    "--update",
    is_flag=True,
    help="Skip the scoring, because the document only updates an earlier one.",
)
@click.option(
    "--rounds", type=click.IntRange(0, 20), help="The most questions to ask at a terminal."
)
@_model
@base_url_option
@api_key_option
@json_option
def run(
    paths: tuple[Path, ...],
    diff: Path | None,
    rules: Path | None,
    files: int | None,
    update: bool,
    rounds: int | None,
    as_json: bool,
    **flags: str | None,
) -> int:
    """Score each document on each dimension. A FAIL exits with 1, and comes with one question."""
    from ..data.scorecard import Calibration, files_in_diff, read_document
    from ..metrics.scorecard import Card

    if as_json and paths[1:]:
        raise click.UsageError("--json prints one scorecard. Give one FILE.")
    settings, cache = settings_and_cache()
    settings = overridden(settings, "scorer", flags)
    limit, model = settings.scorecard.max_characters, settings.model.for_role("scorer").name
    documents = {path: read_document(path, limit) for path in paths}
    change, kept = (read_document(p, limit, may_be_empty=True) if p else "" for p in (diff, rules))
    if diff and files is None:
        files = files_in_diff(change, diff)
    cuts, calibration = Calibration.applied(folder(), settings.scorecard)
    about = {
        "model": model,
        "calibrated": bool(calibration and calibration.model == model),
        "calibration": calibration and calibration.model_dump(),
    }

    def told(card: Card) -> Card:
        if as_json:
            print_json(card.as_json() | about)
        else:
            _show(card, model, calibration)
        return card

    if not settings.scorecard.fires(files, update=update):
        few = f"it affects {files} file(s), fewer than {settings.scorecard.min_files}"
        told(Card(verdict="SKIPPED", cause="it is an update" if update else few))
        return 0
    scorer: Any = _scorer(settings.model_copy(update={"scorecard": cuts}), cache)
    scorer.calibrated = about["calibrated"]

    def score(text: str) -> Card:
        return told(Card(**scorer(text, change, kept)))

    asked = settings.scorecard.rounds if rounds is None else rounds
    converses, codes = not as_json and sys.stdin.isatty() and sys.stdout.isatty(), list[int]()
    for path, text in documents.items():
        if len(documents) > 1:
            say(f"\n{path}")
        verdict = _converse(path, text, limit, score, asked) if converses else score(text).verdict
        codes.append(_EXIT_CODES[verdict])
    return max(codes)


@scorecard.command()
@click.argument(
    "archive", metavar="DIR", type=click.Path(exists=True, file_okay=False, path_type=Path)
)
@click.option("--labels", type=FILE, help="Rows of `file` and `label`. By default DIR/labels.*.")
@click.option(
    "--repeats",
    type=click.IntRange(2, 20),
    default=3,
    show_default=True,
    help="How many times to score each document.",
)
@click.option(
    "--accept", is_flag=True, help="Store the proposal in scorecard.json, for later runs."
)
@_model
@base_url_option
@api_key_option
@json_option
def calibrate(
    archive: Path,
    labels: Path | None,
    repeats: int,
    accept: bool,
    as_json: bool,
    **flags: str | None,
) -> None:
    """Propose a threshold and floors from a folder of archived documents."""
    import getpass
    from datetime import UTC, datetime

    from ..data.files import to_json, write_text
    from ..lifecycle.scorecard_calibration import propose, read_archive
    from ..reports.wording import interval

    settings, cache = settings_and_cache()
    settings = overridden(settings, "scorer", flags)
    documents, skipped = read_archive(archive, labels, settings.scorecard)
    found = propose(_scorer(settings, cache), documents, repeats)
    proposal, path = found.proposal, folder() / "scorecard.json"
    if accept:
        record = {"by": getpass.getuser(), "at": datetime.now(UTC).isoformat(timespec="seconds")}
        write_text(path, to_json(proposal.model_dump() | record, indent=2) + "\n")
    if as_json:
        return print_json(found.as_json() | {"skipped": skipped, "accepted": accept})
    words = {"PASS": "accepted", "FAIL": "rejected", None: ""}
    table(
        ["document", "people", "overall, in each run", "would pass"],
        (
            [
                d.file,
                words[d.label],
                " ".join(f"{s:.2f}" for s in d.overall),
                f"{d.passes} of {repeats}",
            ]
            for d in found.documents
        ),
    )
    cuts = [("overall", proposal.threshold, found.wander.overall)]
    cuts += [(n, floor, found.wander.components[n]) for n, floor in proposal.floors.items()]
    table(["", "proposed", "wander (SD)"], ([n, f"{c:.2f}", f"{w:.3f}"] for n, c, w in cuts))
    say(f"{len(skipped)} document(s) are left out, because the trigger would skip them.")
    say(f"Agreement on the same documents, which flatters it: {interval(found.agreement)}")
    for warning in found.warnings:
        warn(warning)
    return say(f"Stored in {path}." if accept else "To use these, run this again with --accept.")


def _scorer(settings: "Settings", cache: Path) -> "Scorer":
    from ..models.pool import ModelPool
    from ..programs.scorer import Scorer

    pool = click.get_current_context().with_resource(ModelPool(settings.model, folder(), cache))
    scorer = Scorer(**dict(settings.scorecard))
    scorer.predict.lm = pool.model("scorer")
    return scorer


def _converse(
    file: Path, text: str, limit: int, score: "Callable[[str], Card]", rounds: int
) -> str:
    """The verdict on the file as it is left, so answers that are not saved cannot pass it."""
    from ..data.files import write_text
    from ..data.scorecard import read_document
    from ..programs.scorer import mend, with_answer

    answers: list[str] = []

    def answered() -> str:
        return reduce(with_answer, answers, read_document(file, limit))

    def ask(*_: str) -> str:
        say("Type an answer, or edit the file and press Enter. With no change, Enter stops.")
        if answer := click.prompt("Answer", default="", show_default=False).strip():
            answers.append(answer)
        return answered()

    scored, cards = mend(text, score, ask, rounds)
    if answers and confirmed(f"Add your {len(answers)} answer(s) to the end of the file?"):
        write_text(file, answered())
    if (left := read_document(file, limit)) == scored:
        return cards[-1].verdict
    say("The file as it stands:")
    return score(left).verdict


def _show(card: "Card", model: str, fitted: "Calibration | None") -> None:

    if not card.components:
        return say(f"{card.verdict}: {card.cause}", "bold")

    def marked(value: float, low: bool) -> str:
        return f"{value:.2f}{' low' * low}"

    table(
        ["dimension", "score", "floor", "confidence", "justification"],
        (
            [
                name,
                marked(c.score, name in card.broken),
                f"{c.floor:.2f}",
                marked(c.confidence, name in card.unsure),
                c.justification,
            ]
            for name, c in card.components.items()
        ),
    )
    say(
        f"{card.verdict}: overall {card.overall:.2f}, threshold {card.threshold:.2f}",
        "bold",
    )
    if fitted:
        other = "" if fitted.model == model else f", and so not for {model}"
        say(f"Calibrated on {fitted.documents} documents for {fitted.model}{other}.")
    else:
        say(f"Uncalibrated for {model}. See `{command('scorecard', 'calibrate', 'DIR')}`.")
    return say(f"\n{card.question}", "bold") if card.question else None
