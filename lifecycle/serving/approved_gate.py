"""The gate that a project's approved versions make."""

from collections.abc import Collection, Sequence

from ...data.errors import InputError
from ...data.progress import note
from ...data.settings import Settings
from ...programs.gate_spec import GateSpec, Writer
from ...programs.intake import Expected
from ...tracking.records import Version, live_number
from ...tracking.versions import Versions, approved_criteria
from ..workspace import Workspace


def expected_by(space: Workspace, version: Version) -> Expected:
    fields = Versions(space, version.criterion).with_fields(version).context_fields
    return Expected(version.judge.shape, fields or {}, version.tuned or bool(version.test))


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
        allowed: Collection[str],
        asked: Sequence[str],
    ) -> None:
        self._space, self._settings, self._writer = space, settings, writer
        self._allowed, self._asked = allowed, bool(asked)
        self._needed = space.known_criteria(asked)
        self._said: set[str] = set()

    def __call__(self) -> GateSpec:
        project = self._space.project
        approved = approved_criteria(self._space)
        if not self._asked:
            self._needed += [name for name in approved if name not in self._needed]
        found = {name: self._version(name, bool(approved)) for name in self._needed}
        versions = {name: version for name, version in found.items() if version}
        if not versions and any(map(self._paired, self._needed)):
            raise InputError(
                "No criterion can gate: each is retired or pairwise. "
                "Approve one that passes or fails a single output."
            )
        if not versions:
            raise InputError(
                "Every criterion is retired, and a gate needs one. "
                f"Bring one back: rart rubric rollback {self._needed[0]}"
            )
        return GateSpec(
            root=project.root,
            cache=project.cache,
            models=self._settings.model,
            settings=self._settings.gate,
            judges={name: version.judge for name, version in versions.items()},
            versions={name: version.number for name, version in versions.items()},
            writer=self._writer,
            expected={name: expected_by(self._space, v) for name, v in versions.items()},
            habits={**self._settings.labels.map},
            allowed=self._allowed,
        )

    def _version(self, name: str, any_approved: bool) -> Version | None:
        if self._paired(name):
            why = f"`{name}` says which of two outputs is better, so it cannot pass or fail one"
            if self._asked:
                raise InputError(f"{why}. Choose other criteria.")
            self._say(f"{why}, and is not in the gate.")
            return None
        versions = Versions(self._space, name)
        if not (events := versions.events()):
            lost = (
                f". If it was approved, check that {versions.files.json} was committed and merged."
            )
            others = ", or choose others with --criterion." if any_approved else lost
            raise InputError(
                f"`{name}` has no approved version, and the gate uses no other. "
                f"Run `rart rubric approve {name}`{others}"
            )
        guided, last = name in self._space.project.guidelines(), events[-1]
        if number := live_number(events):
            if not guided:
                self._say(
                    f"Warning: `{name}` has no guideline file, and its approved version stays in "
                    f"the gate. To take it out: rart rubric retire {name}"
                )
            return versions.get(number)
        retired = f"`{name}` was retired by {last.by} at {last.at}"
        if self._asked:
            raise InputError(f"{retired}. To bring it back: rart rubric rollback {name}")
        if guided:
            self._say(f"{retired}, and is not in the gate.")
        return None

    def _paired(self, name: str) -> bool:
        return self._space.project.described(name).scale == "pairwise"

    def _say(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            note(text)
