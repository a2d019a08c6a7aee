"""Where each criterion of a project stands, and what to do next. It calls no model."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from ..data.errors import InputError
from ..data.project import Lost
from ..data.rows import Row
from ..data.sampling import require_both_labels
from ..tracking.judge_files import held_criteria
from ..tracking.versions import Event, Version, Versions, approved_criteria, has_store
from .workspace import Workspace

if TYPE_CHECKING:
    from ..tracking.store import RunRecord

Stage = Literal[
    "needs_guideline",
    "needs_labels",
    "needs_tuning",
    "needs_measuring",
    "needs_approval",
    "edited",
    "live",
    "retired",
]


@dataclass(frozen=True)
class CriterionStatus:
    """`next` is the arguments of a rart command, with capitals for a file that the user names."""

    stage: Stage
    summary: str
    next: tuple[str, ...]
    labels: dict[str, int]
    without_rationale: int
    live: Version | None
    decision: Event | None
    candidate: Version | None

    def as_json(self) -> dict[str, Any]:
        return vars(self) | {
            "live": self.live and self.live.about(),
            "decision": self.decision and vars(self.decision),
            "candidate": self.candidate and self.candidate.about(),
        }


@dataclass(frozen=True)
class Status:
    criteria: dict[str, CriterionStatus]
    warnings: list[str]


def project_status(space: Workspace) -> Status:
    """It makes no version, and no store where there is none."""
    project, warnings = space.project, list[str]()
    try:
        tunes = space.store.records("tune") if has_store(project) else None
        approved = approved_criteria(space)
    except Lost as error:
        # What is live can still be told, but only if judges/ has it.
        if not (approved := held_criteria(project)):
            raise
        tunes = None
        warnings.append(f"Candidates are not shown. {error}")
    names = {*project.guidelines(), *approved, *(row.criterion for row in space.benchmark)}
    return Status(
        {name: _Criterion(space, name, tunes).status() for name in sorted(names)}, warnings
    )


class _Criterion:
    def __init__(self, space: Workspace, name: str, tunes: "list[RunRecord] | None") -> None:
        """`tunes` is None if there is no store to read."""
        self._space, self._name, self._tunes = space, name, tunes or []
        self._stored = stored = tunes is not None
        self._rows = [row for row in space.benchmark if row.criterion == name]
        guided = name in space.project.guidelines()
        self._guideline = space.project.guideline(name) if guided else None
        self._versions = versions = Versions(space, name)
        events = versions.events() if stored or versions.files.exist() else []
        self._decision = events[-1] if events else None
        live = versions.approved() if events else None
        self._live = versions.with_latest_test(live) if live and stored else live
        self._candidate = self._waiting()

    def status(self) -> CriterionStatus:
        stage, summary, words = self._next()
        scale = self._space.project.shape(self._name).scale
        counts = Counter(row.label for row in self._rows)
        return CriterionStatus(
            stage,
            summary,
            words,
            labels={label: counts[label] for label in scale.labels},
            without_rationale=sum(
                scale.needs_reason(row.label) and not row.explained for row in self._rows
            ),
            live=self._live,
            decision=self._decision,
            candidate=self._candidate,
        )

    def _next(self) -> tuple[Stage, str, tuple[str, ...]]:
        name, live, candidate = self._name, self._live, self._candidate
        testable = any(row.split == "test" for row in self._rows)
        if candidate and (live or self._came_of_a_tune(candidate)):
            version = name, "--version", str(candidate.number)
            if testable and not candidate.test:
                said = f"Version {candidate.number} has not been measured against your labels."
                return "needs_measuring", said, ("evaluate", *version)
            said = f"Version {candidate.number} is waiting for a person to approve it."
            return "needs_approval", said, ("rubric", "approve", *version)
        if self._decision and not live:
            return "retired", "It is retired, so the gate does not use it.", ()
        if live and (edit := self._edit_since(live)):
            said = f"{edit} since version {live.number} was approved. That version is still live."
            return "edited", said, ("rubric", "diff", name)
        if self._guideline is None and not live:
            return "needs_guideline", "It has labels, but no guideline.", ("labels", "draft", name)
        learnable = self._guideline is not None and _can_learn(self._rows)
        if live and (not learnable or self._came_of_a_tune(live)):
            return "live", f"Version {live.number} is live.", self._use()
        if learnable:
            return "needs_tuning", "It has enough labels to tune.", ("tune", name)
        said = "It has too few labels to tune." if self._rows else "It has no labels yet."
        return "needs_labels", said, ("labels", "add", "FILE", "--criterion", name)

    def _use(self) -> tuple[str, ...]:
        if self._space.project.shape(self._name).scale.kind == "pairwise":
            return "export", self._name
        return "gate", "ITEMS", "--out", "results.jsonl", "--criterion", self._name

    def _waiting(self) -> Version | None:
        """The newest version, unless a person's decision or an edit has come after it."""
        if not (self._stored and self._versions.all()):
            return None
        newest, since = self._versions.newest_since()
        decided = any(e.version == newest.number or e.at > since for e in self._versions.events())
        return None if decided or self._edit_since(newest) else newest

    def _edit_since(self, version: Version) -> str | None:
        if self._guideline is None:
            return None
        if version.guideline != self._guideline:
            return "The guideline has been edited"
        if version.judge.model != self._space.settings.model.for_role("judge").name:
            return "The judge's model has been changed"
        return None

    def _came_of_a_tune(self, version: Version) -> bool:
        """A tune that finds nothing better ends on the version that it started from."""
        wanted = self._name, str(version.number)
        ended_on = {(r.parameters.get("criterion"), r.tags.get("version")) for r in self._tunes}
        return version.tuned or wanted in ended_on


def _can_learn(rows: Sequence[Row]) -> bool:
    try:
        require_both_labels([row for row in rows if row.split != "test"], "")
    except InputError:
        return False
    return True
