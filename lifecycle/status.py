"""Where each criterion of a project stands, and what to do next. It calls no model."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

import dspy

from ..data.destinations import EXPORT
from ..data.errors import InputError
from ..data.files import read_text
from ..data.project import Lost, Project
from ..data.sampling import can_learn
from ..models.pool import ModelPool
from ..models.routes import LMRoute
from ..programs.frozen import FrozenJudge
from ..tracking.judge_files import held_criteria
from ..tracking.records import Event, RunRecord, Version
from ..tracking.versions import Versions, approved_criteria
from .approval import found_worse
from .candidates import edit_since
from .importing import read_export
from .workspace import Workspace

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
    """`next` is the arguments of a rart command, with capitals for a file that the user names.

    `unmeasured` counts the test rows that the live version has not been measured on.
    """

    stage: Stage
    summary: str
    next: tuple[str, ...]
    labels: dict[str, int]
    without_rationale: int
    unmeasured: int
    live: Version | None
    decision: Event | None
    candidate: Version | None

    def as_json(self) -> dict[str, object]:
        return {
            **vars(self),
            "live": self.live and self.live.about(),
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
        tunes = space.store.records("tune") if project.has_store else None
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


def out_of_step(space: Workspace, exports: Sequence[Path] = ()) -> list[str]:
    """Where the guidelines, the settings, the live judges and these exports disagree.

    It reads only what is in git, so every clone gets the same answer.
    """
    project, found, live = space.project, list[str](), dict[str, Version]()
    for name in project.criteria(also=approved_criteria(space)):
        versions = Versions(space, name)
        if not (version := versions.approved()):
            if not versions.events():
                found.append(f"`{name}` has no approved version. Run: rart rubric approve {name}")
            continue
        live[name] = version
        if name not in project.guidelines():
            found.append(
                f"`{name}` is live, and has no guideline. "
                f"Put that back, or run: rart rubric retire {name}"
            )
        elif edit := edit_since(version, judge_today(project, name), project.guideline(name)):
            found.append(
                f"{edit} since version {version.number} of `{name}` was approved. "
                f"Put that back, or run: rart rubric approve {name}"
            )
    return [*found, *stale_exports(exports, live)]


class _Criterion:
    def __init__(self, space: Workspace, name: str, tunes: list[RunRecord] | None) -> None:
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
        self._unmeasured = self._new_test_rows(live) if live else 0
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
            unmeasured=self._unmeasured,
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
            if said := found_worse(candidate, self._tunes):
                more = "labels", "add", "FILE", "--criterion", name
                return "live" if live else "needs_labels", said, more
            said = f"Version {candidate.number} is waiting for a person to approve it."
            return "needs_approval", said, ("rubric", "approve", *version)
        if self._decision and not live:
            return "retired", "It is retired, so the gate does not use it.", ()
        if live and (edit := self._edit_since(live)):
            said = f"{edit} since version {live.number} was approved. That version is still live."
            return "edited", said, ("rubric", "diff", name)
        if self._guideline is None and not live:
            return "needs_guideline", "It has labels, but no guideline.", ("labels", "draft", name)
        untested = [row for row in self._rows if row.split != "test"]
        learnable = self._guideline is not None and can_learn(untested)
        if live and self._unmeasured and (not learnable or self._came_of_a_tune(live) or live.test):
            said = (
                f"Version {live.number} is live, and has not been measured on "
                f"{self._unmeasured:,} of the test rows."
            )
            return "live", said, ("evaluate", name, "--version", str(live.number))
        if live and (not learnable or self._came_of_a_tune(live)):
            return "live", f"Version {live.number} is live.", self._use()
        if learnable:
            return "needs_tuning", "It has enough labels to tune.", ("tune", name)
        said = "It has too few labels to tune." if self._rows else "It has no labels yet."
        return "needs_labels", said, ("labels", "add", "FILE", "--criterion", name)

    def _new_test_rows(self, live: Version) -> int:
        tests = {row.id for row in self._rows if row.split == "test"}
        if live.test and not live.test_ids:
            return max(0, len(tests) - live.test.n)
        return len(tests - set(live.test_ids))

    def _use(self) -> tuple[str, ...]:
        if self._space.project.shape(self._name).scale.paired:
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
        return edit_since(version, self._today, self._guideline)

    @cached_property
    def _today(self) -> FrozenJudge:
        return judge_today(self._space.project, self._name)

    def _came_of_a_tune(self, version: Version) -> bool:
        """A tune that finds nothing better ends on the version that it started from."""
        wanted = self._name, str(version.number)
        ended_on = {(r.parameters.get("criterion"), r.tags.get("version")) for r in self._tunes}
        return version.tuned or wanted in ended_on


def judge_today(project: Project, criterion: str) -> FrozenJudge:
    """The guideline on today's settings, made with no key, weights or file in `.rart/`."""
    with Workspace(project) as space:
        idle = LMRoute(dspy.LM("openai/none"))
        with ModelPool(project.settings.model, project.root, Path(":memory:"), idle) as space.pool:
            return space.judge(project.guideline(criterion), criterion).freeze()


def stale_exports(paths: Sequence[Path], live: Mapping[str, Version]) -> Iterator[str]:
    """A sentence for each file that is not a live judge. A folder must have all of them."""
    for path in paths:
        files = [path]
        if path.is_dir():
            files = [
                file for file in sorted(path.iterdir()) if file.is_file() and EXPORT.is_one(file)
            ]
        found: set[str] = set()
        for file in files:
            name, fault = _checked(file, live)
            found.add(name)
            yield from [fault] if fault else ()
        for name in sorted(live.keys() - found) if path.is_dir() else ():
            yield f"{path} has no export of `{name}`. Add it: rart export --all --out {path}"


def _checked(path: Path, live: Mapping[str, Version]) -> tuple[str, str | None]:
    """The criterion that a file judges, and why it is out of step."""
    try:
        text = read_text(path).replace("\r\n", "\n")
        if text.startswith("[system]"):
            # A text export names no criterion, and has no digest.
            same = [name for name, version in live.items() if version.export("text") == text]
            fault = f"{path} is not the text of any live judge. Export it again."
            return (same[0], None) if same else (path.stem, fault)
        judge, lineage = read_export(path)
    except InputError as error:
        return path.stem, str(error)
    same = [name for name, version in live.items() if version.judge.digest == judge.digest]
    name = lineage.criterion or next(iter(same), path.stem)
    if name in same:
        return name, None
    if name not in live:
        return name, f"{path} is a judge of `{name}`, which has no live version. Remove the file."
    return (
        name,
        f"{path} is not version {live[name].number} of `{name}`, which is live. Export it again.",
    )
