"""Approving, rolling back, retiring and exporting. The commands make these same calls."""

import getpass
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from ..data.destinations import EXPORT, check_destination
from ..data.errors import InputError
from ..data.files import write_text
from ..data.progress import note
from ..tracking.versions import Event, Home, Version, Versions, has_store, live_number
from .approved_gate import known_criteria, versions_of, way_back
from .comparison import Comparison as Comparison
from .comparison import baseline as baseline
from .comparison import compare_versions as compare_versions
from .workspace import Workspace

if TYPE_CHECKING:
    from ..tracking.store import Store

FORMS = ("json", "text", "python", "promptfoo")
# The origin of a version that a person put together from a candidate's changes.
REVIEWED = "reviewed"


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
    held = versions.files.read()
    if not held or (version and version not in held.versions):
        versions = versions_of(space, criterion)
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


def approved_judge(space: Workspace, criterion: str) -> Version:
    """The live version, with its `confusion` and `test_ids` if it was measured on the test split.

    Where `judges/` has the criterion, no store is opened.
    """
    versions = _as_they_are(space, criterion)
    if (live := versions.approved()) is None:
        raise InputError(
            f"`{versions.criterion}` has no approved version. "
            f"Run `rart rubric approve {versions.criterion}`."
        )
    return live if versions.files.exist() else versions.with_counts(live)


def to_approve(space: Workspace, criterion: str, number: int | None) -> Version:
    versions = versions_of(space, criterion)
    version = versions.get(number) if number else versions.newest()
    name = versions.criterion
    unmeasured = version.origin == REVIEWED and not versions.with_latest_test(version).test
    if unmeasured and any((r.criterion, r.split) == (name, "test") for r in space.benchmark):
        raise InputError(
            f"Version {version.number} of `{name}` came from a review that ended before it was "
            f"measured. Measure it first: rart evaluate {name} --version {version.number}"
        )
    return version


def to_roll_back_to(space: Workspace, criterion: str, number: int | None) -> Version:
    versions = _as_they_are(space, criterion)
    # No fault in today's guideline, model, store or newest version may stand in the way.
    with suppress(Exception):
        if has_store(space.project):
            space.versions(versions.criterion)
    return rollback_target(space, versions, number)


def rollback_target(store: "Store | Home", versions: Versions, number: int | None) -> Version:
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
            f"No version of `{criterion}` has been approved. {way_back(store)} "
            f"If not, choose one with `rart rubric approve {criterion} --version N`."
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
        what = f"is still on {place}, since the latest decision was made in another clone."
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
    (name,) = known_criteria(space, [criterion])
    return Versions(space, name)
