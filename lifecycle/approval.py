"""Approving, rolling back, retiring and exporting. The commands make these same calls."""

import asyncio
import getpass
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ..data.destinations import EXPORT, check_destination
from ..data.errors import InputError, RartError
from ..data.files import has_conflict, write_text
from ..data.progress import note
from ..models.loop import run
from ..models.replies import Failure
from ..programs.contradictions import Contradiction, ContradictionFinder
from ..programs.export import FORMS
from ..tracking.records import Event, RunRecord, Version, live_number
from ..tracking.versions import Versions, approved_criteria
from .workspace import Workspace

# The origin of a version that a person put together from a candidate's changes.
REVIEWED = "reviewed"
_CHECK_SECONDS = 90


def approve(
    space: Workspace, criterion: str, version: int | None = None, by: str | None = None
) -> Event:
    """Make a version live, by default the newest, and write it to `judges/`. It does not ask.

    `by` is the login name by default. For the live version it gives the approval that it has.
    """
    chosen = to_approve(space, criterion, version)
    return Versions(space, chosen.criterion).make_live(chosen, "approve", who(by))


def rollback(
    space: Workspace, criterion: str, version: int | None = None, by: str | None = None
) -> Event:
    """Go back to a version that has been approved, by default the one that was live before."""
    target = to_roll_back_to(space, criterion, version)
    return Versions(space, target.criterion).make_live(target, "rollback", who(by))


def retire(space: Workspace, criterion: str, by: str | None = None) -> Event:
    """Take a criterion out of the gate. Its versions stay, and a rollback brings it back."""
    versions = _as_they_are(space, criterion)
    if not (events := versions.events()):
        raise InputError(
            f"`{versions.criterion}` has never been approved, so it is not in the gate. "
            "To drop it from the project, remove its guideline."
        )
    return versions.retire(events[-1].version, who(by))


def export(
    space: Workspace,
    criterion: str,
    version: int | None = None,
    form: str = "json",
    out: str | Path | None = None,
) -> str:
    """The text of a version's export, by default the approved one's. `out` gets it too."""
    if form not in FORMS:
        raise InputError(f"`{form}` is no format of export. Choose from {', '.join(FORMS)}.")
    versions = _as_they_are(space, criterion)
    held = versions.held()
    if not held or (version and version not in held.versions):
        versions = space.versions_of(criterion)
    chosen = versions.get(version) if version else versions.approved()
    if chosen is None:
        number = held.events[-1].version if held else versions.newest().number
        other = "retired one" if held else "newest candidate"
        raise InputError(
            f"`{criterion}` has no approved version. Run `rart rubric approve {criterion}`, "
            f"or export the {other} with --version {number}."
        )
    text = versions.with_fields(chosen).export(form, space.settings.model.for_role("judge"))
    if out is not None:
        check_destination(Path(out), EXPORT)
        write_text(Path(out), text)
        note(f"Wrote version {chosen.number} of {criterion} to {out}.")
    return text


def export_all(space: Workspace, folder: str | Path, form: str = "json") -> list[Path]:
    """Write each live judge to a file named for its criterion, or none if one cannot be."""
    names = [name for name in approved_criteria(space) if Versions(space, name).approved()]
    if not names:
        raise InputError("No judge is live. Approve one: rart rubric approve CRITERION")
    texts = {name: export(space, name, form=form) for name in names}
    files = {Path(folder) / f"{name}{FORMS[form]}": text for name, text in texts.items()}
    for path in files:
        check_destination(path, EXPORT)
    for path, text in files.items():
        write_text(path, text)
    return list(files)


def approved_judge(space: Workspace, criterion: str) -> Version:
    """The live version, with its `confusion` and `test_ids` if it was measured on the test split.

    It is read from `judges/`.
    """
    versions = _as_they_are(space, criterion)
    if (live := versions.approved()) is None:
        raise InputError(
            f"`{versions.criterion}` has no approved version. "
            f"Run `rart rubric approve {versions.criterion}`."
        )
    return live


def to_approve(space: Workspace, criterion: str, number: int | None) -> Version:
    versions = space.versions_of(criterion)
    version = versions.get(number) if number else versions.newest()
    name = versions.criterion
    if has_conflict(f"{version.judge.rubric}\n{version.judge.template.get('prompt', '')}"):
        raise InputError(
            f"Version {version.number} of `{name}` has git's conflict markers in its prompt. "
            f"Settle the conflict in its guideline or template, and run: rart rubric approve {name}"
        )
    unmeasured = version.origin == REVIEWED and not versions.with_latest_test(version).test
    if unmeasured and any((r.criterion, r.split) == (name, "test") for r in space.benchmark):
        raise InputError(
            f"Version {version.number} of `{name}` came from a review that ended before it was "
            f"measured. Measure it first: rart evaluate {name} --version {version.number}"
        )
    return version


def contradictions(space: Workspace, version: Version) -> list[Contradiction] | Failure:
    """What the reflector's model finds in one call, or why it cannot say. No approval needs it."""
    texts = {"guideline": version.guideline, "rubric": version.judge.rubric}
    try:
        settings = space.settings.model.for_role("reflector")
        if settings.embedded or settings.abilities.needs_help:
            return Failure("that takes a capable model on a server, under [model.reflector].")
        model = space.pool.model("reflector", settings.model_copy(update={"retries": 0}))
        found = run(asyncio.wait_for(ContradictionFinder().ask(model, **texts), _CHECK_SECONDS))
    except TimeoutError:
        return Failure(f"the reflector's model gave no reply in {_CHECK_SECONDS} seconds.")
    except RartError as error:
        return Failure(str(error).partition("\n")[0])
    return found if isinstance(found, Failure) else found["contradictions"]


def found_worse(version: Version, tunes: Sequence[RunRecord]) -> str | None:
    """What to say if the latest tune that ended on a version found it worse on the test rows."""
    wanted = version.criterion, str(version.number)
    own = [r for r in tunes if (r.parameters.get("criterion"), r.tags.get("version")) == wanted]
    if not own or own[-1].tags.get("worse", "").lower() != "true":
        return None
    return (
        f"Version {version.number} did worse than the judge before it on the test rows, "
        "so it should not be approved."
    )


def to_roll_back_to(space: Workspace, criterion: str, number: int | None) -> Version:
    versions = _as_they_are(space, criterion)
    # No fault in today's guideline, model, store or newest version may stand in the way.
    with suppress(Exception):
        if space.project.has_store:
            space.versions(versions.criterion)
    return rollback_target(versions, number)


def rollback_target(versions: Versions, number: int | None) -> Version:
    """The version that was live before, so that each rollback goes one step further back."""
    events = versions.events()
    live: list[int | None] = []
    for event in events:
        if event.action == "rollback" and event.version in live:
            while live.pop() != event.version:
                pass
        live.append(live_number([event]))
    criterion = versions.criterion
    if not events:
        raise InputError(
            f"No version of `{criterion}` has been approved on this branch. "
            f"Choose one with `rart rubric approve {criterion} --version N`."
        )
    number = number or next((n for n in reversed(live) if n not in (None, live[-1])), None)
    if number is None:
        raise InputError(
            f"No version of `{criterion}` was approved before the current one. "
            f"Choose one with `rart rubric approve {criterion} --version N`."
        )
    target = versions.get(number)
    if all(event.version != target.number for event in events):
        raise InputError(
            f"Version {number} of `{criterion}` has never been approved. "
            f"Read its diff first: rart rubric approve {criterion} --version {number}"
        )
    return target


def alias_warning(versions: Versions) -> str | None:
    """What to say if MLflow's `approved` alias is not on the live version."""
    alias, live = versions.alias(), live_number(versions.events())
    if (alias.number == live and (live or not alias.stored)) or not (alias.moved or alias.stored):
        return None
    name = versions.criterion
    place = f"version {alias.number}" if alias.number else "a version that rart did not make"
    if not alias.moved:
        what = f"is on {place}, by a later decision in another clone or branch."
    else:
        done = f"moved by hand, to {place}" if alias.stored else "removed by hand"
        what = f"was {done}. That approves nothing."
    if not live:
        return f"MLflow's `approved` alias {what} No version is live."
    return (
        f"MLflow's `approved` alias {what} Version {live} is live. "
        f"To put the alias there: rart rubric approve {name} --version {live}"
    )


def who(by: str | None) -> str:
    return (by or "").strip() or getpass.getuser()


def _as_they_are(space: Workspace, criterion: str) -> Versions:
    (name,) = space.known_criteria([criterion])
    return Versions(space, name)
