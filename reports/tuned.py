"""The result of one tune."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field

from ..data.scales import Scale
from ..metrics.intervals import Estimate
from ..models.ledger import Usage
from ..optimizers.record import Rejection, StopCause, Tuning
from ..programs.frozen import Form, FrozenJudge
from .before_after import BeforeAfter, fragment
from .cross_validation import CrossValidation
from .expense import Expense
from .results import spending
from .sentences import surely_better
from .wording import STOPPED, direction, listed, plural, price, printed, rubric_diff

_SUPERSEDED = "a later round replaced or removed it"
_LOST = "the rubric that had it was not the best on validation, or broke `min_recall`"


@dataclass(frozen=True)
class Serving:
    """For one item, but `cost`, which is dollars for a thousand. No prefix is taken as cached."""

    calls: int
    input_tokens: int
    cost: float | None

    def words(self, form: Form) -> str:
        how = "the whole rubric at once" if form == "whole" else "each clause alone"
        money = f", {price(self.cost)} for 1,000 items" if self.cost else ""
        calls = plural(self.calls, "call")
        return f"{how}: {calls} and about {self.input_tokens:,} tokens an item{money}"


@dataclass(frozen=True)
class ClauseFigures:
    """The rows whose FAIL cites one clause."""

    clause: str
    caught: int
    same_reason: int
    false_fails: int


@dataclass(frozen=True)
class LastCheck:
    """How the meta-judge did when it was last checked against people, on `n` pairs."""

    run_id: str
    n: int
    metrics: Mapping[str, Estimate]


@dataclass(frozen=True)
class Standing:
    """Where a tune's judge stands. A trial has no `version`, and leaves an `export` to import."""

    version: int | None
    live: int | None
    worse: bool
    export: str | None = None

    def __str__(self) -> str:
        """What is live. If there is a `next_step`, it ends by leading up to that."""
        version, live = self.version, self.live
        now = f"Version {live} is live" if live else "No version is live"
        if self.worse:
            made = f"Version {version}" if version else "This trial's judge"
            return f"{now}. {made} did worse on the test rows, so it should not be approved."
        if version is None:
            return f"{now}, and this trial made none. To make its judge a candidate:"
        if version == live:
            return f"This is version {live}, which is live already, so there is nothing to approve."
        return f"{now}. This is version {version}, which goes live only when a person approves it:"

    def next_step(self, criterion: str) -> list[str]:
        """The words of the command that takes the result further, if any does."""
        if self.worse or (self.version and self.version == self.live):
            return []
        if self.version is None:
            return ["rubric", "import", criterion, str(self.export)]
        return ["rubric", "approve", criterion, "--version", str(self.version)]


@dataclass(frozen=True)
class Tuned:
    """A tuned judge and its figures.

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
    meta_check: LastCheck | None = field(repr=False)
    seconds: float
    overrides: Mapping[str, object] = field(default_factory=dict[str, object])
    cross_validation: CrossValidation | None = field(default=None, repr=False)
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
    def outcome(self) -> str:
        """`answer` in a word or two, to follow "is"."""
        gain, lead = self.test.gain, self.test.lead
        if self.tuning.failure:
            return "not tuned"
        if not self.changed:
            return "unchanged"
        if not gain:
            return "not measured"
        if lead < 0:
            return "worse" if direction(gain[self.scale.headline]) < 0 else "perhaps worse"
        if not lead:
            return "no better"
        return "better" if surely_better(self.scale, gain) else "perhaps better"

    @property
    def standing(self) -> Standing:
        return Standing(self.version, self.live, self.worse, self.export)

    @property
    def scale(self) -> Scale:
        return self.judge.shape.scale

    @property
    def headline(self) -> float | None:
        """How well the labels agree on unseen rows, in a metric that no weight changes."""
        return self.test.after and self.test.after.metrics[self.scale.headline].value

    @property
    def rubric(self) -> str:
        return self.judge.rubric

    @property
    def diff(self) -> str:
        return rubric_diff(self.start.rubric, self.rubric, "before", "after")

    def edits(self, most: int) -> list[str]:
        """The first of the diff's lines that were added or removed, and a count of the rest."""
        lines = [line for line in self.diff.split("\n")[2:] if line[0] in "+-" and line[1:].strip()]
        more = f"… and {plural(len(lines) - most, 'more line')}, in the report."
        return lines if len(lines) <= most + 1 else [*lines[:most], more]

    @property
    def rounds(self) -> int:
        """The rounds that tried edits. Measuring the starting rubric is not one."""
        return max(0, len(self.tuning.rounds) - 1)

    @property
    def stopped(self) -> StopCause:
        return self.tuning.stopped

    @property
    def searched(self) -> str:
        """How far the search got, in one sentence."""
        cause = STOPPED[self.stopped]
        if not self.rounds:
            return f"The search finished no round of edits, because {cause}."
        return f"The search ran {plural(self.rounds, 'round')}, and stopped because {cause}."

    @property
    def warnings(self) -> list[str]:
        figures = self.test.figures if self.changed else None
        return [*(figures.cautions(self.min_recall) if figures else ()), *self.tuning.warnings]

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

    def as_json(self) -> dict[str, object]:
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
            "clauses": self.clauses,
            "serving": self.serving,
            "cost": self.expense,
            "changes": self.tuning.best.changes,
            "left_out": [str(each.change) for each in left],
            "dropped": [{"change": str(each.change), "cause": each.cause} for each in left],
            "rounds": self.rounds,
            "stopped": self.stopped,
            **self.test.as_json(),
            "cross_validation": self.cross_validation,
            "scale": asdict(judge.shape.scale),
            "confusion": after and after.confusion,
            "score_name": after and after.score_name,
            "parts": self.parts,
            "meta_check": self.meta_check,
            **spending(self.usage),
            "unfinished": self.unfinished,
            "seconds": self.seconds,
            "warnings": self.warnings,
        } | {name: path for name, path in files.items() if path}

    def __repr__(self) -> str:
        rows: list[list[str]] = []
        if figures := self.test.figures:
            rows = [["", "before", "after", "change", ""]]
            rows += ([name, *figures.row(name)] for name in self.scale.brief)
        more = [*self.edits(12), *(f"Warning: {each}" for each in self.unfinished + self.warnings)]
        more += [f"Report: {self.report}"] if self.report else []
        return printed(f"{self.criterion}: {self.answer}", rows, more)

    def _repr_html_(self) -> str:
        crossed = self.cross_validation
        notes = (*self.warnings, *self.unfinished, *(crossed.notes if crossed else ()))
        return fragment(self.start.rubric, self.rubric, self.test, answer=self.answer, notes=notes)


def overall(results: Sequence[Tuned]) -> str:
    """Several criteria in one sentence."""
    counts = Counter(result.outcome for result in results).most_common()
    if len(counts) == 1:
        return f"All {len(results)} judges are {counts[0][0]}."
    parts = [f"{count} {'is' if count == 1 else 'are'} {outcome}" for outcome, count in counts]
    return f"Of {plural(len(results), 'judge')}, {listed(parts)}."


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
