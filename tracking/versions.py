"""A criterion's versions: the approved ones in `judges/`, and all of them in MLflow's registry.

Where `judges/` has a criterion it alone says what is live, and MLflow is not opened to find out.
"""

import os
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, Protocol, cast

from ..data.context_fields import labelled_fields
from ..data.errors import InputError
from ..data.progress import note
from ..data.project import Lost, Project
from ..models.endpoint import without_keys
from ..optimizers.edits import Change
from ..programs.frozen import FrozenJudge
from .judge_files import Approvals, JudgeFiles, held_criteria
from .records import ALIAS as ALIAS
from .records import Action as Action
from .records import Event as Event
from .records import Version as Version
from .records import live_number as live_number
from .records import moment

if TYPE_CHECKING:
    from .registry import Alias, Registry
    from .store import Store


class Home(Protocol):
    """A project that opens its store when that is first needed, as a `Workspace` does."""

    project: Project

    @cached_property
    def store(self) -> "Store": ...


class Versions:
    def __init__(self, store: "Store | Home", criterion: str) -> None:
        self._home, self._project, self.criterion = store, store.project, criterion
        self.files = JudgeFiles(self._project, criterion)
        self._taken_in: Approvals | None = None

    @property
    def name(self) -> str:
        """The prompt's name in MLflow."""
        return self._registry().name

    def all(self) -> list[Version]:
        """Every version by number, each with its latest figures."""
        held = self.files.read()
        return [_overlaid(held and held.versions.get(v.number), v) for v in self._registry().all()]

    def newest(self) -> Version:
        """The version that was last made, or that the guideline and settings last came back to."""
        return self.newest_since()[0]

    def newest_since(self) -> tuple[Version, str]:
        if found := self._registry().newest():
            return found
        raise InputError(f"`{self.criterion}` has no version yet. Write its guideline.")

    def get(self, number: int) -> Version:
        """One that has been approved comes as it was then."""
        approvals = self.files.read()
        if found := (approvals and approvals.versions.get(number)) or self._registry().find(number):
            return found
        raise InputError(
            f"`{self.criterion}` has no version {number}. "
            f"See them all with `rart rubric list {self.criterion}`."
        )

    def approved(self) -> Version | None:
        number = live_number(self.events())
        return self.get(number) if number else None

    def events(self) -> list[Event]:
        if approvals := self.files.read():
            return list(approvals.events)
        return self._registry().events() if has_store(self._project) else []

    def alias(self) -> "Alias":
        return self._registry().alias()

    def add(
        self,
        judge: FrozenJudge,
        guideline: str,
        changes: Sequence[Change],
        origin: str,
        *,
        conflicts: Sequence[str] = (),
        run_id: str | None = None,
    ) -> Version:
        """Register a candidate."""
        about = tuple(changes), origin, "", tuple(conflicts), run_id, None
        return self._registry().add(Version(self.criterion, 0, judge, guideline, *about))

    def put(
        self,
        judge: FrozenJudge,
        guideline: str,
        changes: Sequence[Change],
        origin: str,
        *,
        conflicts: Sequence[str] = (),
        run_id: str | None = None,
    ) -> Version:
        """Register a candidate or, if a version is the same, make that one the newest again."""
        if same := [v for v in self.all() if v.identity == (judge.digest, guideline)]:
            return self.bring_forward(same)
        return self.add(judge, guideline, changes, origin, conflicts=conflicts, run_id=run_id)

    def bring_forward(self, choices: Sequence[Version]) -> Version:
        """Make one of these the newest: the approved one if it is among them, or else the last."""
        live = live_number(self.events())
        chosen = next((version for version in choices if version.number == live), choices[-1])
        self._registry().bring_forward(chosen.number)
        return chosen

    def record_test(self, version: Version, test: dict[str, Any]) -> None:
        fields = labelled_fields(self._project.labels, self.criterion)
        self._registry().record_test(version.number, test, fields)
        live = approvals.live if (approvals := self.files.read()) else None
        if live and live.number == version.number and not live.test:
            note(
                f"{self.criterion}: version {live.number} was approved with no test figures. To "
                f"put these in judges/: rart rubric approve {self.criterion} "
                f"--version {live.number}"
            )

    def with_fields(self, version: Version) -> Version:
        """If it has no record of its labels' fields, those of today's labels stand in."""
        if version.context_fields is not None:
            return version
        fields = labelled_fields(self._project.labels, self.criterion)
        return replace(version, context_fields=fields)

    def with_latest_test(self, version: Version) -> Version:
        """An approved version may have been measured again since."""
        found = self._registry().find(version.number) if has_store(self._project) else None
        return _overlaid(version, found) if found else version

    def with_counts(self, version: Version) -> Version:
        """With its test rows' ids and confusion counts, if the run that has them is not lost."""
        if version.confusion or not version.test:
            return version
        with suppress(Lost):
            stored = self.test_result(version)
            ids = tuple(sorted(outcome["id"] for outcome in stored["outcomes"]))
            return replace(version, confusion=stored["confusion"], test_ids=ids)
        return version

    def test_result(self, version: Version) -> dict[str, Any]:
        """What its test run stored, row by row. Raises `Lost`."""
        if not (version.test and has_store(self._project)):
            raise Lost("The run that measured it is not in this copy of the project.")
        return _store(self._home).read_json(version.test["run_id"], version.test["artifact"])

    def make_live(self, version: Version, action: Literal["approve", "rollback"], by: str) -> Event:
        """A version that is live already gets no new event, but its latest figures are kept."""
        if action == "approve":
            version = self.with_counts(self.with_latest_test(version))
        return self._record(action, version.number, by, version)

    def retire(self, number: int, by: str) -> Event:
        """Take the criterion out of the gate. `number` is the version that was live."""
        return self._record("retire", number, by, None)

    def _record(self, action: Action, number: int, by: str, version: Version | None) -> Event:
        with self._project.lock("judges"):
            self.files.refuse_foreign()
            old = self.files.read() or self._recorded()
            held, events = dict(old.versions), old.events
            if version and (action == "approve" or number not in held):
                held[number] = version
            if live_number(events) != (version and number):
                events = (*events, Event(action, number, by, moment(time.time())))
            self._bring_in_others()
            self.files.write(Approvals(self.criterion, events, held))
            self._mirror(lambda registry: _show(registry, events[-1]))
        return events[-1]

    def _recorded(self) -> Approvals:
        """The registry's record. An earlier version that is damaged there is left out."""
        events, held = tuple(self.events()), dict[int, Version]()
        for number in {event.version for event in events}:
            with suppress(InputError):
                held[number] = self.with_counts(self.get(number))
        return Approvals(self.criterion, events, held)

    def _bring_in_others(self) -> None:
        """The first files in `judges/` come with those of every approval so far, in one set."""
        if held_criteria(self._project):
            return
        names = [name for name in approved_criteria(self._home) if name != self.criterion]
        others = [Versions(self._home, name) for name in names]
        for other in others:
            other.files.refuse_foreign()
            # Raises if the live version is damaged, which files must not hide.
            other.approved()
        for other, recorded in [(other, other._recorded()) for other in others]:
            other.files.write(recorded)
            note(f"The approvals of `{other.criterion}` are now in {other.files.json} too.")

    def _mirror(self, act: Callable[["Registry"], None]) -> None:
        """The files have decided, so no fault of the store may undo or hide that."""
        try:
            if has_store(self._project):
                act(self._registry())
        except Exception as error:
            cause = without_keys(str(error).partition("\n")[0])[:600]
            note(f"Warning: this is recorded in judges/, but not in MLflow. {cause}")

    def _registry(self) -> "Registry":
        """With every version that `judges/` has, under the same numbers."""
        from .registry import Registry

        approvals = self.files.read()
        registry = Registry(_store(self._home), self.criterion)
        if approvals and approvals != self._taken_in:
            live = approvals.live
            registry.take_in(
                sorted(approvals.versions.values(), key=lambda v: (v == live, v.number))
            )
            self._taken_in = approvals
        return registry


def has_store(project: Project) -> bool:
    """Whether there is, or has been, a store. Opening one would make it."""
    state = project.root / ".rart"
    local = any((state / name).exists() for name in ("mlflow.db", "artifacts"))
    return local or bool(os.environ.get("MLFLOW_TRACKING_URI"))


def needs_registry(project: Project) -> bool:
    """Whether a store may hold an approval that `judges/` lacks."""
    held = held_criteria(project)
    return has_store(project) and not (held and set(project.guidelines()) <= set(held))


def approved_criteria(home: "Store | Home") -> list[str]:
    """Each criterion that has ever been approved, with a guideline today or not."""
    names = held_criteria(home.project)
    if needs_registry(home.project):
        from .registry import recorded_criteria

        recorded = recorded_criteria(_store(home))
        # With `judges/` in use, any other in the registry was approved on another branch.
        names += [n for n in recorded if not names or n in home.project.guidelines()]
    return sorted(set(names))


def histories(store: "Store | Home") -> dict[str, list[Event]]:
    """The events of each criterion that has ever been approved."""
    return {name: Versions(store, name).events() for name in approved_criteria(store)}


def _store(home: "Store | Home") -> "Store":
    return cast("Store", getattr(home, "store", home))


def _show(registry: "Registry", event: Event) -> None:
    if live_number(registry.events()) == live_number([event]):
        registry.reset_alias()
    else:
        registry.record(event)


def _overlaid(held: Version | None, registered: Version) -> Version:
    if held is None:
        return registered
    if registered.test in (None, held.test):
        return held
    fields = registered.context_fields
    return replace(held, test=registered.test, context_fields=fields, confusion=None, test_ids=())
