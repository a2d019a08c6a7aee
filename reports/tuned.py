"""The result of one tune."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

from ..metrics.measures import measures
from ..models.ledger import Usage
from ..optimizers.edits import Change
from ..optimizers.record import Rejection, StopCause, Tuning
from ..programs.assess import Judged
from ..programs.frozen import Form, FrozenJudge
from .before_after import BeforeAfter
from .cautions import cautions
from .diff import rubric_diff
from .fragment import fragment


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


@dataclass(frozen=True)
class Effect:
    """Some of the training rows that led to a change, as judged before and after tuning."""

    change: Change
    rows: tuple[tuple[Judged, Judged], ...]

    @property
    def right_before(self) -> int:
        return sum(old.verdict.label == old.row.label for old, _ in self.rows)

    @property
    def right_after(self) -> int:
        return sum(new.verdict.label == new.row.label for _, new in self.rows)

    def as_json(self) -> dict[str, Any]:
        counts = {"right_before": self.right_before, "right_after": self.right_after}
        return {"change": str(self.change), "n": len(self.rows), **counts}


@dataclass(frozen=True)
class Tuned(Mapping[str, Any]):
    """A tuned judge and its figures. Read by key, it is `as_json()`, which `tune --json` prints.

    A trial registers no `version`, and leaves an `export` to import. `live` is the version that
    was approved when the run ended.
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
    effects: tuple[Effect, ...] = field(repr=False)
    serving: Mapping[Form, Serving] = field(repr=False)
    usage: Mapping[str, Usage] = field(repr=False)
    meta_check: Mapping[str, Any] | None = field(repr=False)
    seconds: float
    overrides: Mapping[str, object] = field(default_factory=dict[str, object])
    export: str | None = None
    report: str | None = None

    @property
    def changed(self) -> bool:
        return self.judge != self.start

    @property
    def answer(self) -> str:
        """Whether tuning helped, in one sentence."""
        return self.test.answer(changed=self.changed)

    @property
    def headline(self) -> float | None:
        """How well the labels agree on the test rows, in a metric that no weight changes."""
        after = self.test.after
        return after and after.metrics[measures(after.scale).headline].value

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
    def dropped(self) -> list[Rejection]:
        """Each edit that was proposed and is not in the result, with the last cause."""
        found: dict[str, Rejection] = {}
        rounds = self.tuning.rounds
        won = rounds[-1].best.round if rounds else 0
        for ended in rounds:
            draft = ended.candidate and ended.candidate.draft
            cause = _SUPERSEDED if ended.number <= won else _UNPROVEN
            # A rejection is the more telling cause, so it comes last.
            for change in draft.since(ended.parent or draft) if draft else ():
                found[str(change)] = Rejection(change, cause)
            found |= {str(each.change): each for each in ended.rejections}
        for change in rounds[0].best.draft.changes if rounds else ():
            found.setdefault(str(change), Rejection(change, _SUPERSEDED))
        kept = set(map(str, self.tuning.best.changes))
        return [each for text, each in found.items() if text not in kept]

    @property
    def warnings(self) -> list[str]:
        compared = self.changed and self.test.gain
        found = cautions(self.test.as_json(), self.min_recall) if compared else []
        return [*found, *self.tuning.warnings]

    @property
    def unfinished(self) -> list[str]:
        """What running the command again could mend."""
        causes: list[str] = []
        if self.stopped == "budget" or not self.test.after:
            part = "the search" if self.test.after else "the test split's figures"
            causes.append(f"--max-calls cut {part} short. Run this again to go on, or raise it.")
        sides = self.test.sides.values()
        if failed := [item for side in sides for item in side.judged if item.mistake == "error"]:
            first = failed[0]
            causes.append(
                f"{len({item.row.id for item in failed})} test row(s) are in ERROR and left out of "
                f"the figures, such as `{first.row.id}`: {first.remark or first.verdict.reason}"
            )
        failures = [each.failure for each in self.tuning.rounds[1:]]
        if failures and all(failures):
            causes.append(f"The reflector gave no usable reply in any round: {failures[-1]}")
        return causes

    def as_json(self) -> dict[str, Any]:
        judge, after, dropped = self.judge, self.test.after, self.dropped
        files = {"export": self.export, "report": self.report}
        return {
            "answer": self.answer,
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
            "changes": [asdict(change) for change in self.tuning.best.changes],
            "effects": [effect.as_json() for effect in self.effects],
            "left_out": [str(each.change) for each in dropped],
            "dropped": [{"change": str(each.change), "cause": each.cause} for each in dropped],
            "rounds": self.rounds,
            "rounds_by_form": dict(Counter(each.form for each in self.tuning.rounds[1:])),
            "stopped": self.stopped,
            **self.test.as_json(),
            "scale": after and asdict(after.scale),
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
        notes = (*self.warnings, *self.unfinished)
        return fragment(self.start.rubric, self.rubric, self.test, answer=self.answer, notes=notes)


_SUPERSEDED = "a later round replaced or removed it"
_UNPROVEN = "it was ahead on validation, but not clearly enough to replace the best rubric"
