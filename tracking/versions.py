"""A criterion's versions: the approved ones in `judges/`, and all of them in MLflow's registry.

`judges/` alone says what is live, and MLflow is not opened to find out.
"""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Literal, Protocol

from ..data.benchmark import labelled_fields
from ..data.errors import InputError
from ..data.files import digest, write_text
from ..data.progress import note
from ..data.project import Lost, Project
from ..models.faults import without_keys
from ..optimizers.edits import Change
from ..programs.frozen import FrozenJudge
from .judge_files import Approvals, JudgeFiles, held_criteria
from .records import Action, Event, StoredResult, Version, VersionTest, live_number, moment
from .registry import Alias, Registry, early_approvals
from .store import Store

_ERRORS = 0.05


class Home(Protocol):
    """A project that opens its store when that is first needed, as a `Workspace` does."""

    project: Project

    @cached_property
    def store(self) -> Store: ...


class Versions:
    def __init__(self, home: Home, criterion: str) -> None:
        self._home, self._project, self.criterion = home, home.project, criterion
        self.files = JudgeFiles(self._project, criterion)
        self._followed: list[Approvals | None] = []

    def held(self) -> Approvals | None:
        """What `judges/` has of the criterion."""
        if not self.files.exist():
            _migrate(self._home)
        return self.files.read()

    def all(self) -> list[Version]:
        """Every version by number, each with its latest figures."""
        held = self.held()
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
        approvals = self.held()
        if found := (approvals and approvals.versions.get(number)) or self._registry().find(number):
            return found
        raise InputError(
            f"`{self.criterion}` has no version {number}. "
            f"See them all with `rart rubric list {self.criterion}`."
        )

    def approved(self) -> Version | None:
        return approvals.live if (approvals := self.held()) else None

    def events(self) -> list[Event]:
        return list(approvals.events) if (approvals := self.held()) else []

    def alias(self) -> Alias:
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

    def record_test(self, version: Version, test: VersionTest) -> None:
        """The live version's figures go into `judges/` too, unless they say less than those."""
        fields = labelled_fields(self._project.labels, self.criterion)
        self._registry().record_test(version.number, test, fields)
        with self._project.lock("judges"):
            old = self.files.read()
            if not (old and old.live and old.live.number == version.number):
                return
            measured = replace(old.live, test=test, context_fields=fields)
            new = self.with_counts(replace(measured, confusion=None, test_ids=()))
            if _says_more(new, old.live):
                self.files.write(replace(old, versions={**old.versions, new.number: new}))
                note(f"Version {new.number}'s new figures are in {self.files.json}. Commit it.")

    def with_fields(self, version: Version) -> Version:
        """If it has no record of its labels' fields, those of today's labels stand in."""
        if version.context_fields is not None:
            return version
        fields = labelled_fields(self._project.labels, self.criterion)
        return replace(version, context_fields=fields)

    def with_latest_test(self, version: Version) -> Version:
        """An approved version may have been measured again since."""
        found = self._registry().find(version.number) if self._project.has_store else None
        return _overlaid(version, found) if found else version

    def with_counts(self, version: Version) -> Version:
        """With its test rows' ids and confusion counts, if the run that has them is not lost."""
        if version.confusion or not version.test:
            return version
        with suppress(Lost):
            return version.counted(self.test_result(version))
        return version

    def test_result(self, version: Version) -> StoredResult:
        """What its test run stored, row by row. Raises `Lost`."""
        if not (version.test and self._project.has_store):
            raise Lost("The run that measured it is not in this copy of the project.")
        return self._home.store.result(version.test.run_id, version.test.artifact)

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
            old = self.held() or Approvals(self.criterion, (), {})
            held, events = dict(old.versions), old.events
            if version and (action == "approve" or number not in held):
                held[number] = version
            if live_number(events) != (version and number):
                events = (*events, Event(action, number, by, moment(time.time())))
            self.files.write(new := Approvals(self.criterion, events, held))
            try:
                if self._project.has_store:
                    self._registry().show(new, decided_now=True)
            except Exception as error:
                # The files have decided, so no fault of the store may undo or hide that.
                cause = without_keys(str(error).partition("\n")[0])[:600]
                note(f"Warning: this is recorded in judges/, but not in MLflow. {cause}")
        return events[-1]

    def _registry(self) -> Registry:
        """With every version that `judges/` has under the same number, and the live one marked."""
        approvals = self.held()
        registry = Registry(self._home.store, self.criterion)
        if self._followed != [approvals]:
            if approvals:
                held, live = approvals.versions.values(), approvals.live
                registry.take_in(sorted(held, key=lambda v: (v == live, v.number)))
            registry.show(approvals)
            self._followed = [approvals]
        return registry


def approved_criteria(home: Home) -> list[str]:
    """Each criterion that has ever been approved, with a guideline today or not."""
    _migrate(home)
    return held_criteria(home.project)


def _says_more(new: Version, old: Version) -> bool:
    """Other figures, from neither a part of the same rows nor a run that errors spoiled."""
    now, before = new.test, old.test
    if not (now and new.confusion):
        return False
    if now.errors > max(before.errors if before else 0, _ERRORS * now.n):
        return False
    same = before and (now.metrics, new.test_ids) == (before.metrics, old.test_ids)
    return not (same or set(new.test_ids) < set(old.test_ids))


def _overlaid(held: Version | None, registered: Version) -> Version:
    if held is None:
        return registered
    if registered.test in (None, held.test):
        return held
    fields = registered.context_fields
    return replace(held, test=registered.test, context_fields=fields, confusion=None, test_ids=())


def _migrate(home: Home) -> None:
    """A project with any file in `judges/` has had it done, here or in another clone."""
    project = home.project
    name = digest([project.server, project.settings.name])[:16]
    done = project.root / ".rart" / "migrated" / name
    begun = done.with_suffix(".begun")

    def due() -> bool:
        return not done.exists() and (begun.exists() or not held_criteria(project))

    if not (project.has_store and due()):
        return
    with project.lock("migration"):
        if not due():
            return
        found = [(JudgeFiles(project, a.criterion), a) for a in early_approvals(home.store)]
        for files, _ in found:
            files.refuse_foreign()
        # A kill between two criteria must not leave the gate with only one of them.
        write_text(begun, "")
        for files, approvals in found:
            if not files.exist():
                files.write(approvals)
                note(
                    f"The approvals of `{approvals.criterion}` have moved from MLflow to "
                    f"{files.json}. Commit that folder: it alone says what is live."
                )
        begun.replace(done)
