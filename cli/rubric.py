"""`rart rubric` and `rart export`."""

import sys
from collections.abc import Mapping
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import click

from ..data.errors import InputError
from ..data.progress import note, printable
from .options import FILE, POSITIVE, command, confirmed, json_option, workspace
from .output import clipped, print_json, say, show_before_after, show_diff, table, warn

if TYPE_CHECKING:
    from ..lifecycle.rubric_review import Effect, Reviewed, RubricReview
    from ..lifecycle.version_diff import Comparison
    from ..lifecycle.workspace import Workspace
    from ..programs.contradictions import Contradiction
    from ..tracking.records import Version, VersionTest
    from ..tracking.versions import Versions

_criterion = click.argument("criterion")
_newest = click.option(
    "--version", "number", type=POSITIVE, help="The version to use. By default, the newest."
)
_by = click.option("--by", metavar="NAME", help="Who decided. By default, the login name.")
_yes = click.option("--yes", is_flag=True, help="Do not ask for confirmation.")
_ROWS_SHOWN = 3
_Answers = tuple[list[int], list[int], dict[int, str]]


@click.group()
def rubric() -> None:
    """Read, approve or roll back a judge's versions."""


@rubric.command("list")
@click.argument("criteria", metavar="[CRITERION]...", nargs=-1)
@json_option
def list_versions(criteria: tuple[str, ...], as_json: bool) -> None:
    """List versions, and who approved which."""
    from ..lifecycle.approval import alias_warning
    from ..tracking.records import live_number

    space = workspace()
    found = {name: space.versions_of(name) for name in space.known_criteria(criteria)}
    if as_json:
        return print_json({"criteria": {name: _listed(each) for name, each in found.items()}})
    for name, versions in found.items():
        events = versions.events()
        statuses: dict[int | None, str] = {event.version: "was approved" for event in events}
        statuses[live_number(events)] = "approved"
        say(name, "bold")
        table(
            ["version", "status", "origin", "model", "on test rows", "created (UTC)"],
            (
                [
                    each.number,
                    statuses.get(each.number, "candidate"),
                    each.origin,
                    each.judge.model,
                    each.test and _headline(each, each.test),
                    each.created[:16].replace("T", " "),
                ]
                for each in versions.all()
            ),
        )
        for event in events:
            say(f"{event.at}  {event.action}: version {event.version}, by {event.by}")
        if warning := alias_warning(versions):
            warn(warning)
    return None


def _headline(version: "Version", test: "VersionTest") -> str:
    from ..reports.wording import interval, named

    name = version.judge.shape.scale.headline
    return f"{named(name)} {interval(test.metrics[name])}"


def _listed(versions: "Versions") -> dict[str, object]:
    from ..lifecycle.approval import alias_warning

    live, warning = versions.approved(), alias_warning(versions)
    return {
        "approved": live and live.number,
        "newest": versions.newest().number,
        "versions": versions.all(),
        "history": versions.events(),
        "alias_moved": versions.alias().moved,
        "warnings": [warning] if warning else [],
    }


@rubric.command()
@_criterion
@click.option(
    "--version",
    "number",
    type=POSITIVE,
    help="The version to show. By default the live one, or else the newest.",
)
@click.option("--prompt", is_flag=True, help="Show the whole prompt around the rubric.")
@json_option
def show(criterion: str, number: int | None, prompt: bool, as_json: bool) -> None:
    """Show a version's rubric, and the rows behind each tuned clause."""
    from ..reports.wording import probability

    _, versions = _open(criterion)
    version = versions.get(number) if number else versions.approved() or versions.newest()
    if as_json:
        return print_json(version.as_json() | {"prompt": version.export("text")})
    judge = version.judge
    say(f"{criterion}, version {version.number}: {version.origin}", "bold")
    say(f"Model {judge.model} {judge.parameters}, digest {judge.digest[:12]}")
    asked = f"{len(judge.checks)} call(s) for an item" if judge.checks else "one prompt for an item"
    say(f"Form: {judge.form}, {asked}\n")
    say(version.export("text") if prompt else judge.rubric + "\n")
    if judge.cutoff and not prompt:
        say(f"An item fails if the probability of FAIL is over {probability(judge.cutoff.value)}.")
    for check in () if prompt else judge.checks:
        cutoff = f"Cutoff {probability(check.cutoff)}" if check.cutoff else "No cutoff"
        say(f"{cutoff}: {check.clause}")
    for change in version.changes:
        rows = f"\n  from rows {', '.join(change.rows)}" * bool(change.rows)
        say(f"Round {change.round}: {change}{rows}" if change.round else f"{change}{rows}")
    for conflict in version.conflicts:
        warn(conflict)
    return None


@rubric.command()
@_criterion
@_newest
@click.option(
    "--against",
    type=POSITIVE,
    help="The version to compare with. By default the live one, or else the guideline.",
)
@json_option
def diff(criterion: str, number: int | None, against: int | None, as_json: bool) -> None:
    """Show how a version differs from another, in text and in figures."""
    from ..lifecycle.version_diff import baseline, compare_versions

    space, versions = _open(criterion)
    version = versions.get(number) if number else versions.newest()
    old = versions.get(against) if against else baseline(versions, version)
    comparison = compare_versions(space, versions.criterion, old, version)
    return print_json(comparison) if as_json else show_comparison(comparison)


@rubric.command()
@_criterion
@_newest
@_by
@_yes
@json_option
def approve(criterion: str, number: int | None, by: str | None, yes: bool, as_json: bool) -> int:
    """Make a version live, after showing its diff, its figures and any contradictions in it."""
    from ..lifecycle.approval import to_approve

    space = workspace()
    return _make_live(space, to_approve(space, criterion, number), "approve", by, yes, as_json)


@rubric.command()
@_criterion
@click.option(
    "--version",
    "number",
    type=POSITIVE,
    help="The version to go back to. By default, the one that was live before.",
)
@_by
@_yes
@json_option
def rollback(criterion: str, number: int | None, by: str | None, yes: bool, as_json: bool) -> int:
    """Go back to a version that was approved earlier."""
    from ..lifecycle.approval import to_roll_back_to

    space = workspace()
    target = to_roll_back_to(space, criterion, number)
    # With no terminal it does not ask: the version has had its approval, and time is short.
    yes = yes or not sys.stdin.isatty()
    return _make_live(space, target, "rollback", by, yes, as_json)


@rubric.command()
@_criterion
@_by
@_yes
@json_option
def retire(criterion: str, by: str | None, yes: bool, as_json: bool) -> int:
    """Take a criterion out of the gate. Its versions stay, and a rollback brings it back."""
    from ..lifecycle import approval
    from ..tracking.records import live_number

    space = workspace()
    (name,) = space.known_criteria([criterion])
    live = live_number(space.versions(name, update=False).events())
    if live and not yes and not confirmed(f"Serve outputs that `{name}` has not judged?"):
        note("Nothing was changed.")
        return 1
    event = approval.retire(space, name, by)
    if as_json:
        print_json(event)
    else:
        say(f"{name} was retired by {event.by} at {event.at}, and is not in the gate.")
        say(f"To bring version {event.version} back: {command('rubric', 'rollback', name)}")
    return 0


@rubric.command("import")
@_criterion
@click.argument("file", type=FILE)
@json_option
def import_file(criterion: str, file: Path, as_json: bool) -> None:
    """Make a candidate of a rubric in Markdown, or of a json or python export."""
    from ..lifecycle.importing import import_rubric

    version = import_rubric(workspace(), criterion, file)
    if as_json:
        return print_json(version)
    name, number = version.criterion, version.number
    say(f"{file} is version {number} of {name}: {len(version.changes)} change(s) to the guideline.")
    for conflict in version.conflicts:
        warn(conflict)
    say(f"  measure it:   {command('evaluate', name, '--version', number)}")
    return say(f"  make it live: {command('rubric', 'approve', name, '--version', number)}")


def _open(criterion: str) -> tuple["Workspace", "Versions"]:

    space = workspace()
    return space, space.versions_of(criterion)


def _make_live(
    space: "Workspace",
    version: "Version",
    action: Literal["approve", "rollback"],
    by: str | None,
    yes: bool,
    as_json: bool,
) -> int:
    from ..lifecycle import approval
    from ..lifecycle.version_diff import Comparison, baseline, compare_versions
    from ..models.faults import without_keys
    from ..tracking.records import live_number

    versions = space.versions(version.criterion, update=False)
    name = f"Version {version.number} of {versions.criterion}"
    try:
        old = baseline(versions, version)
        comparison = compare_versions(space, versions.criterion, old, version)
    except Exception as error:
        if action != "rollback":
            raise
        cause = "No diff can be shown. " + without_keys(str(error).partition("\n")[0])
        comparison = Comparison(version, version, "", None, [cause])
    if action == "approve" and (
        worse := approval.found_worse(version, space.store.records("tune"))
    ):
        comparison.warnings.append(worse)
    already = live_number(versions.events()) == version.number
    found = None
    with redirect_stdout(sys.stderr if as_json else sys.stdout):
        if not already:
            show_comparison(comparison)
            if action == "approve" and version.changes:
                found = _show_contradictions(space, version)
            if not yes and not confirmed(f"Make version {version.number} live?"):
                say("Nothing was changed.")
                return 1
        act = approval.approve if action == "approve" else approval.rollback
        held = versions.held()
        event = act(space, versions.criterion, version.number, by)
        if already:
            say(f"{name} is the approved one already.")
            if held and held != versions.held():
                say("Its latest test figures are now recorded with it.")
        else:
            say(f"{name} is now the approved one, by {event.by} at {event.at}.")
        say(f"Commit the folder {space.project.judges}, so that every clone uses it.")
    if as_json:
        print_json(
            comparison.as_json() | {"contradictions": found} | ({} if already else vars(event))
        )
    return 0


def _show_contradictions(space: "Workspace", version: "Version") -> "list[Contradiction] | None":
    from ..lifecycle.approval import contradictions
    from ..models.replies import Failure

    found = contradictions(space, version)
    if isinstance(found, Failure):
        return say(f"The clauses were not checked for contradictions: {found.cause}")
    for each in found:
        warn(str(each))
    if found:
        review = command("rubric", "review", version.criterion, "--version", version.number)
        say(f"To reject or reword a clause: {review}")
    else:
        say("The reflector found no clause that contradicts another, or the guideline.")
    return found


def show_comparison(comparison: "Comparison") -> None:

    if comparison.diff:
        show_diff(comparison.diff)
    elif comparison.old.number == comparison.new.number:
        say(comparison.new.judge.rubric + "\n")
    else:
        say(f"Versions {comparison.old.number} and {comparison.new.number} have one rubric.")
    if comparison.figures:
        show_before_after(comparison.figures, comparison.new.judge.shape.scale)
    for warning in comparison.warnings:
        warn(warning)


@rubric.command()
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

    answers: _Answers | None = list(accept), list(reject), _edits(edit)
    reviewing = RubricReview(workspace(), criterion, number)
    reviewing.check(*answers)
    effects, name = reviewing.effects(), reviewing.criterion
    if not as_json:
        say(f"Version {reviewing.version.number} of {name} makes {len(effects)} change(s).\n")
        for effect in effects:
            _show_effect(effect, reviewing)
        for warning in reviewing.warnings:
            warn(warning)
    if not any(answers):
        answers = None if as_json else _ask(reviewing)
    outcome = answers and reviewing.decide(*answers, by)
    if as_json:
        decisions: Mapping[int, str] = outcome.decisions if outcome else {}
        changes = [each.as_json() | {"decision": decisions.get(each.number)} for each in effects]
        about = {"criterion": name, "reviewed": reviewing.version.number, "changes": changes}
        made = outcome.comparison.as_json() if outcome else {"version": None}
        warnings = [*reviewing.warnings, *(outcome.comparison.warnings if outcome else ())]
        print_json({**about, **made, "warnings": warnings})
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

    while True:
        text: str = click.prompt("Your wording", err=True)
        try:
            reviewing.check(edit={number: text})
            return text
        except InputError as error:
            note(str(error))


def _show_effect(effect: "Effect", reviewing: "RubricReview") -> None:

    from ..reports.wording import change, finding

    say(f"{effect.number}. {effect.change}{' (approved already)' * effect.live}", "bold")
    errors = f", and {effect.errors} are in ERROR" * bool(effect.errors)
    say(
        f"Of {effect.n} validation rows, it corrects {len(effect.gained)} "
        f"and makes {len(effect.lost)} wrong{errors}."
    )
    scale = reviewing.version.judge.shape.scale
    names = scale.label_metrics
    figures = {name: effect.gain[name] for name in (scale.headline, *names, scale.reasoned)}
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
            [r.id, r.label, clipped(r.preview), clipped(r.rationale)]
            for r in effect.rows[:_ROWS_SHOWN]
        ),
    )


def _show_outcome(outcome: "Reviewed", reviewing: "RubricReview") -> None:

    name, number = reviewing.criterion, outcome.version.number
    made = ", ".join(f"{at} {decision}" for at, decision in outcome.decisions.items())
    say(f"The outcome is version {number} ({made}).", "bold")
    show_comparison(outcome.comparison)
    if "rejected" in outcome.decisions.values():
        say(f"What you rejected is in {reviewing.rejected_file}. Commit it: tunes read it.")
    say(f"To make it live: {command('rubric', 'approve', name, '--version', number)}")


@click.command()
@click.argument("criterion", required=False)
@click.option("--all", "every", is_flag=True, help="Write every live judge into the folder --out.")
@click.option(
    "--version", "number", type=POSITIVE, help="The version to export. By default, the live one."
)
@click.option(
    "--format",
    "form",
    type=click.Choice(["json", "text", "python", "promptfoo"]),
    default="json",
    help="The kind of file to write. By default, json.",
)
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    help="The file to write, by default standard output; with --all, the folder.",
)
def export(
    criterion: str | None, every: bool, number: int | None, form: str, out: Path | None
) -> None:
    """Write a judge as Python, JSON or text, to use without rart."""
    from ..lifecycle import approval

    if every:
        if criterion or number or out is None:
            raise click.UsageError("--all takes --out DIR, and no criterion or --version.")
        for path in approval.export_all(workspace(), out, form):
            note(f"Wrote {path}.")
        return
    if criterion is None:
        raise click.UsageError("Name a criterion, or give --all --out DIR.")
    text = approval.export(workspace(), criterion, number, form, out)
    if out is None:
        click.echo(text.encode(), nl=False)
