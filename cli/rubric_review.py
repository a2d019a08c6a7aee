"""`rart rubric review`."""

import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import click

from ..data.errors import InputError
from .shared import POSITIVE, command, json_option, workspace

if TYPE_CHECKING:
    from ..lifecycle.rubric_review import Effect, Reviewed, RubricReview

_ROWS_SHOWN = 3
_Answers = tuple[list[int], list[int], dict[int, str]]


@click.command()
@click.argument("criterion")
@click.option(
    "--version", "number", type=POSITIVE, help="The version to review. By default, the newest."
)
@click.option(
    "--accept",
    type=POSITIVE,
    multiple=True,
    metavar="N",
    help="Take change N. New changes that no flag names are then left out.",
)
@click.option(
    "--reject",
    type=POSITIVE,
    multiple=True,
    metavar="N",
    help="Drop change N, and keep later tunes from proposing it.",
)
@click.option("--edit", multiple=True, metavar="N=TEXT", help="Take change N in your own words.")
@click.option("--by", metavar="NAME", help="Who decided. By default, the login name.")
@json_option
def review(
    criterion: str,
    number: int | None,
    accept: tuple[int, ...],
    reject: tuple[int, ...],
    edit: tuple[str, ...],
    by: str | None,
    as_json: bool,
) -> None:
    """Accept, reject or edit a candidate's changes one by one, and make a new candidate.

    With no decision in the flags it asks for each, or with --json only shows the changes.
    """
    from ..lifecycle.rubric_review import RubricReview
    from .output import print_json, say, warn

    answers: _Answers | None = list(accept), list(reject), _edits(edit)
    reviewing = RubricReview(workspace(), criterion, number)
    reviewing.check(*answers)
    effects, name = reviewing.effects(), reviewing.criterion
    if not as_json:
        say(f"Version {reviewing.version.number} of {name} makes {len(effects)} change(s).\n")
        for effect in effects:
            _show(effect, reviewing)
        for warning in reviewing.warnings:
            warn(warning)
    if not any(answers):
        answers = None if as_json else _ask(reviewing)
    outcome = answers and reviewing.decide(*answers, by)
    if as_json:
        decisions: Mapping[int, str] = outcome.decisions if outcome else {}
        changes = [each.as_json() | {"decision": decisions.get(each.number)} for each in effects]
        about = {"criterion": name, "reviewed": reviewing.version.number, "changes": changes}
        nothing: dict[str, Any] = {"version": None, "warnings": []}
        made = outcome.comparison.as_json() if outcome else nothing
        print_json(about | made | {"warnings": [*reviewing.warnings, *made["warnings"]]})
    elif outcome:
        _show_outcome(outcome, reviewing)
    else:
        say(f"Nothing was changed. To decide: {command('rubric', 'review', name, '--reject', 'N')}")


def _edits(given: tuple[str, ...]) -> dict[int, str]:
    found: dict[int, str] = {}
    for number, sign, text in (each.partition("=") for each in given):
        if not (sign and number.strip().isdecimal()) or int(number) in found:
            raise InputError('Give --edit once for a change, as in --edit "2=The new wording."')
        found[int(number)] = text
    return found


def _ask(reviewing: "RubricReview") -> _Answers | None:
    """None if there is nobody to ask."""
    from ..data.progress import note, printable

    accept, reject, edit = answers = list[int](), list[int](), dict[int, str]()
    choices = click.Choice(["a", "r", "e", "accept", "reject", "edit"], case_sensitive=False)
    try:
        for number, change in reviewing.changes.items():
            question = printable(f"{number}. {change}") + "\n(a)ccept, (r)eject or (e)dit"
            answer = click.prompt(question, type=choices, show_choices=False, err=True)[0]
            if answer == "e":
                edit[number] = _new_wording(reviewing, number)
            else:
                (accept if answer == "a" else reject).append(number)
    except click.Abort:
        if any(answers) or sys.stdin.isatty():
            raise InputError("The review was not finished, so nothing was changed.") from None
        note("")
        return None
    flags = [f"--reject={n}" for n in reject] + [f"--edit={n}={text}" for n, text in edit.items()]
    if flags:
        same = reviewing.criterion, "--version", reviewing.version.number, *flags
        note(f"The same as: {command('rubric', 'review', *same)}")
    return answers


def _new_wording(reviewing: "RubricReview", number: int) -> str:
    from ..data.progress import note

    while True:
        text: str = click.prompt("Your wording", err=True)
        try:
            reviewing.check(edit={number: text})
            return text
        except InputError as error:
            note(str(error))


def _show(effect: "Effect", reviewing: "RubricReview") -> None:
    from dataclasses import asdict

    from ..metrics.measures import measures
    from ..reports.wording import change, finding
    from .output import clipped, say, table

    say(f"{effect.number}. {effect.change}{' (approved already)' * effect.live}", "bold")
    errors = f", and {effect.errors} are in ERROR" * bool(effect.errors)
    say(
        f"Of {effect.n} validation rows, it corrects {len(effect.gained)} "
        f"and makes {len(effect.lost)} wrong{errors}."
    )
    measured = measures(reviewing.version.judge.shape.scale)
    names = ("specificity", "recall") if measured.scale.binary else (measured.headline,)
    figures = {name: asdict(effect.gain[name]) for name in (*names, measured.reasoned, "score")}
    table(
        ["", "the difference it makes [95%]", ""],
        ([name, change(figure), finding(figure, name)] for name, figure in figures.items()),
    )
    if not effect.rows:
        return say("No labelled row is known to have led to it.\n")
    more = f"; these are the first {_ROWS_SHOWN}" * (len(effect.rows) > _ROWS_SHOWN)
    say(f"It came from {len(effect.rows)} training row(s){more}:")
    return table(
        ["id", "label", "output", "person's rationale"],
        (
            [r.id, r.label, clipped(r.output), clipped(r.rationale)]
            for r in effect.rows[:_ROWS_SHOWN]
        ),
    )


def _show_outcome(outcome: "Reviewed", reviewing: "RubricReview") -> None:
    from .output import say
    from .rubric import show_comparison

    name, number = reviewing.criterion, outcome.version.number
    made = ", ".join(f"{at} {decision}" for at, decision in outcome.decisions.items())
    say(f"The outcome is version {number} ({made}).", "bold")
    show_comparison(outcome.comparison)
    if "rejected" in outcome.decisions.values():
        say(f"What you rejected is in {reviewing.rejected_file}. Commit it: tunes read it.")
    say(f"To make it live: {command('rubric', 'approve', name, '--version', number)}")
