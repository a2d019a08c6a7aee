"""The gate that a project's approved versions make."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ..data.context_fields import ContextFields
from ..data.errors import InputError
from ..data.progress import note
from ..data.settings import Settings
from ..programs.gate_spec import GateSpec, Writer
from ..programs.intake import Intake
from ..tracking.versions import Event, Version, Versions, histories, live_number
from .workspace import Workspace


def known_criteria(space: Workspace, asked: Sequence[str] = ()) -> list[str]:
    """As `Project.criteria`, with those that have been approved and have no guideline now."""
    return space.project.criteria(asked, also=histories(space.store))


def versions_of(space: Workspace, criterion: str) -> Versions:
    """With a candidate for any change to the guideline, if there is a guideline."""
    (name,) = known_criteria(space, [criterion])
    return space.versions(name, update=name in space.project.guidelines())


class ApprovedGate:
    """Calling it gives the gate as the approvals stand.

    Unless criteria are `asked` for, it has every approved one, until that is retired. A guideline
    that is there at the start must have been approved too.
    """

    def __init__(
        self,
        space: Workspace,
        settings: Settings,
        writer: Writer,
        intake: Intake,
        asked: Sequence[str],
    ) -> None:
        self._space, self._settings, self._writer = space, settings, writer
        self._intake, self._asked = intake, bool(asked)
        self._needed = known_criteria(space, asked)
        self._said: set[str] = set()

    def __call__(self) -> GateSpec:
        store, project = self._space.store, self._space.project
        store.reconnect()
        events = histories(store)
        if not self._asked:
            self._needed += [name for name in events if name not in self._needed]
        found = {name: self._version(name, events) for name in self._needed}
        versions = {name: version for name, version in found.items() if version}
        if not versions:
            raise InputError(
                "Every criterion is retired, and a gate needs one. "
                f"Bring one back: rart rubric rollback {self._needed[0]}"
            )
        fields = [
            ContextFields(version.context_fields or {}, version.tuned)
            for version in versions.values()
        ]
        return GateSpec(
            root=project.root,
            cache=project.cache,
            models=self._settings.model,
            settings=self._settings.gate,
            judges={name: version.judge for name, version in versions.items()},
            versions={name: version.number for name, version in versions.items()},
            writer=self._writer,
            intake=replace(self._intake, judges=fields),
        )

    def _version(self, name: str, events: Mapping[str, Sequence[Event]]) -> Version | None:
        store = self._space.store
        if name not in events:
            others = ", or choose others with --criterion." if events else f". {store.way_back}"
            raise InputError(
                f"`{name}` has no approved version, and the gate uses no other. "
                f"Run `rart rubric approve {name}`{others}"
            )
        guided, last = name in self._space.project.guidelines(), events[name][-1]
        if number := live_number(events[name]):
            if not guided:
                self._say(
                    f"Warning: `{name}` has no guideline file, and its approved version stays in "
                    f"the gate. To take it out: rart rubric retire {name}"
                )
            versions = Versions(store, name)
            return versions.with_fields(versions.get(number))
        retired = f"`{name}` was retired by {last.by} at {last.at}"
        if self._asked:
            raise InputError(f"{retired}. To bring it back: rart rubric rollback {name}")
        if guided:
            self._say(f"{retired}, and is not in the gate.")
        return None

    def _say(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            note(text)
