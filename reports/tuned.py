"""The result of one tune."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any, Protocol

from ..metrics.measures import measures
from ..models.ledger import Usage
from ..optimizers.record import Rejection, StopCause, Tuning
from ..programs.frozen import Form, FrozenJudge
from .before_after import BeforeAfter
from .expense import Expense
from .fragment import piece
from .sentences import cautions
from .wording import STOPPED, plural, rubric_diff

_SUPERSEDED = "a later round replaced or removed it"
_LOST = "the rubric that had it was not the best on validation, or broke `min_recall`"


@dataclass(frozen=True)
class Serving:
    """For one item, but `cost`, which is dollars for a thousand. No prefix is taken as cached."""

    calls: int
    input_tokens: int
    cost: float | None


@dataclass(frozen=True)
class ClauseFigures:
    """The rows whose FAIL cites one clause."""

    clause: str
    caught: int
    same_reason: int
    false_fails: int


class CrossValidated(Protocol):
    """What a result shows of a cross-validation."""

    @property
    def answer(self) -> str: ...
    @property
    def notes(self) -> list[str]: ...
    @property
    def unfinished(self) -> tuple[str, ...]: ...
    def as_json(self) -> dict[str, Any]: ...


@dataclass(frozen=True)
class Tuned(Mapping[str, Any]):
    """A tuned judge and its figures. Read by key, it is `as_json()`, which `tune --json` prints.

    A trial registers no `version`, and leaves an `export` to import. `live` is the version that
    was approved when the run ended. With few labels, `test` may have no rows.
    """

    criterion: str
    run_id: str
    version: int | None
    live: int | None
    start: FrozenJudge = field(repr=False)
    judge: FrozenJudge = field(repr=False)
    tuning: Tuning = field(repr=False)
    test: BeforeAfter
    min_recall: float
    parts: Mapping[str, BeforeAfter] | None = field(repr=False)
    clauses: tuple[ClauseFigures, ...] = field(repr=False)
    serving: Mapping[Form, Serving] = field(repr=False)
    usage: Mapping[str, Usage] = field(repr=False)
    expense: Expense | None = field(repr=False)
    meta_check: Mapping[str, Any] | None = field(repr=False)
    seconds: float
    overrides: Mapping[str, object] = field(default_factory=dict[str, object])
    cross_validation: CrossValidated | None = field(default=None, repr=False)
    export: str | None = None
    report: str | None = None

    @property
    def changed(self) -> bool:
        return self.judge != self.start

    @property
    def answer(self) -> str:
        """Whether tuning helped, in one sentence."""
        if self.tuning.failure:
            return f"The tune failed. {self.tuning.failure}"
        return self.test.answer(changed=self.changed, tried=self.rounds > 0)

    @property
    def worse(self) -> bool:
        """Whether the test rows speak against approving it."""
        return self.changed and self.test.lead < 0

    @property
    def figures(self) -> dict[str, Any]:
        """The `n`, `before`, `after` and `gain` that the answer rests on."""
        return self.test.as_json()

    @property
    def headline(self) -> float | None:
        """How well the labels agree on unseen rows, in a metric that no weight changes."""
        after = self.figures["after"]
        return after and after[measures(self.judge.shape.scale).headline]["value"]

    @property
    def on_validation(self) -> float | None:
        """The same metric on the validation rows, which is the one to choose between runs by."""
        if not self.tuning.rounds:
            return None
        return self.tuning.rounds[-1].best.metrics[measures(self.judge.shape.scale).headline]

    @property
    def rubric(self) -> str:
        return self.judge.rubric

    @property
    def diff(self) -> str:
        return rubric_diff(self.start.rubric, self.rubric, "before", "after")

    @property
    def rounds(self) -> int:
        """The rounds that tried edits. Measuring the starting rubric is not one."""
        return max(0, len(self.tuning.rounds) - 1)

    @property
    def stopped(self) -> StopCause:
        return self.tuning.stopped

    @property
    def warnings(self) -> list[str]:
        found: list[str] = []
        if self.changed and (figures := self.figures)["gain"]:
            found = cautions(figures, self.min_recall)
        return [*found, *self.tuning.warnings]

    @property
    def unfinished(self) -> list[str]:
        """What running the command again could mend."""
        causes = list(self.cross_validation.unfinished if self.cross_validation else ())
        untested = self.test.n and not self.test.after
        if self.stopped == "budget" or untested:
            part = "the test split's figures" if untested else "the search"
            causes.append(f"--max-calls cut {part} short. Run this again to go on, or raise it.")
        sides = self.test.sides.values()
        if failed := [item for side in sides for item in side.judged if item.mistake == "error"]:
            first = failed[0]
            causes.append(
                f"{len({item.row.id for item in failed})} test row(s) are in ERROR and left out of "
                f"the figures, such as `{first.row.id}`: {first.remark or first.verdict.reason}"
            )
        return causes + ([self.tuning.failure] if self.tuning.failure else [])

    def as_json(self) -> dict[str, Any]:
        judge, after, left = self.judge, self.test.after, dropped(self.tuning)
        files = {"export": self.export, "report": self.report}
        return {
            "answer": self.answer,
            "changed": self.changed,
            "worse": self.worse,
            "run_id": self.run_id,
            "version": self.version,
            "live": self.live,
            "overrides": dict(self.overrides),
            "rubric": self.rubric,
            "diff": self.diff,
            "cutoff": judge.cutoff and judge.cutoff.value,
            "form": judge.form,
            "clauses": [asdict(clause) for clause in self.clauses],
            "serving": {form: asdict(cost) for form, cost in self.serving.items()},
            "cost": self.expense and asdict(self.expense),
            "changes": [asdict(change) for change in self.tuning.best.changes],
            "left_out": [str(each.change) for each in left],
            "dropped": [{"change": str(each.change), "cause": each.cause} for each in left],
            "rounds": self.rounds,
            "stopped": self.stopped,
            **self.test.as_json(),
            "cross_validation": self.cross_validation and self.cross_validation.as_json(),
            "scale": asdict(judge.shape.scale),
            "confusion": after and after.confusion,
            "score_name": after and after.score_name,
            "parts": self.parts and {name: part.as_json() for name, part in self.parts.items()},
            "meta_check": self.meta_check,
            "calls": {role: used.calls for role, used in self.usage.items()},
            "usage": {role: asdict(used) for role, used in self.usage.items()},
            "unfinished": self.unfinished,
            "seconds": self.seconds,
            "warnings": self.warnings,
        } | {name: path for name, path in files.items() if path}

    def __getitem__(self, key: str) -> Any:
        return self._document[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._document)

    def __len__(self) -> int:
        return len(self._document)

    def __or__(self, more: Mapping[str, Any]) -> dict[str, Any]:
        return {**self, **more}

    @cached_property
    def _document(self) -> dict[str, Any]:
        return self.as_json()

    def _repr_html_(self) -> str:
        crossed = self.cross_validation
        notes = (*self.warnings, *self.unfinished, *(crossed.notes if crossed else ()))
        return piece(
            self.answer,
            self.diff,
            self.rubric,
            self.figures,
            self.judge.shape.scale,
            measured_on(self),
            notes,
        )


def dropped(tuning: Tuning) -> list[Rejection]:
    """Each edit that was proposed and is not in the result, with the last cause."""
    found: dict[str, Rejection] = {}
    rounds = tuning.rounds
    won = rounds[-1].best.round if rounds else 0
    for ended in rounds:
        draft = ended.candidate and ended.candidate.draft
        cause = _SUPERSEDED if ended.number <= won else _LOST
        # A rejection is the more telling cause, so it comes last.
        for change in draft.since(ended.parent or draft) if draft else ():
            found[str(change)] = Rejection(change, cause)
        # An edit that is proposed again after it was taken is refused, but that is not why it lost.
        held = set(map(str, ended.parent.changes if ended.parent else ()))
        found |= {str(r.change): r for r in ended.rejections if str(r.change) not in held}
    for change in rounds[0].best.draft.changes if rounds else ():
        found.setdefault(str(change), Rejection(change, _SUPERSEDED))
    kept = set(map(str, tuning.best.changes))
    return [each for text, each in found.items() if text not in kept]


def measured_on(run: Mapping[str, Any]) -> str:
    """The rows behind the figures, to follow "On"."""
    return plural(run["n"], "test row")


def searched(run: Mapping[str, Any]) -> str:
    cause = STOPPED[run["stopped"]]
    if not run["rounds"]:
        return f"The search finished no round of edits, because {cause}."
    return f"The search ran {plural(run['rounds'], 'round')}, and stopped because {cause}."


def status(run: Mapping[str, Any]) -> str:
    """What is live. If there is a `next_step`, it ends by leading up to that."""
    version, live = run["version"], run.get("live")
    now = f"Version {live} is live" if live else "No version is live"
    if run.get("worse"):
        made = f"Version {version}" if version else "This trial's judge"
        return f"{now}. {made} did worse on the test rows, so it should not be approved."
    if version is None:
        return f"{now}, and this trial made none. To make its judge a candidate:"
    if version == live:
        return f"This is version {live}, which is live already, so there is nothing to approve."
    return f"{now}. This is version {version}, which goes live only when a person approves it:"


def next_step(criterion: str, run: Mapping[str, Any]) -> list[str]:
    """The words of the command that takes the result further, if any does."""
    if run.get("worse"):
        return []
    if run["version"] is None:
        return ["rubric", "import", criterion, run["export"]]
    if run["version"] == run.get("live"):
        return []
    return ["rubric", "approve", criterion, "--version", str(run["version"])]
