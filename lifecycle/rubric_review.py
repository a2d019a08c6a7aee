"""A person takes, drops or rewords a candidate's changes, each shown with what it does."""

import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Literal

from ..data.errors import InputError
from ..data.rejected import RejectedChange, read_rejected, write_rejected
from ..data.rows import Row
from ..metrics.intervals import Difference, paired
from ..models.ledger import Ledger
from ..optimizers.edits import Change, Draft, Refused, replay
from ..optimizers.evaluator import Evaluator
from ..optimizers.forms import Whole
from ..optimizers.guards import Guards
from ..programs.assess import Judged
from ..programs.judge import normal_rubric
from ..reports.results import usage_metrics
from ..tracking.records import Version, moment
from .approval import REVIEWED, who
from .candidates import runs_like
from .evaluation import measure, test_record
from .tuning.plan import Plan, plan_tune
from .version_diff import Comparison, baseline, compare_versions
from .workspace import Workspace

Decision = Literal["accepted", "rejected", "edited", "left out"]


@dataclass(frozen=True)
class Effect:
    """One change: the candidate with it, against the candidate without it, on validation.

    `gained` are the ids of the rows whose label it puts right, and `lost` those that it puts wrong.
    `live` says that the approved version has the change too.
    """

    number: int
    change: Change
    rows: Sequence[Row]
    live: bool
    n: int
    errors: int
    gained: Sequence[str]
    lost: Sequence[str]
    gain: Mapping[str, Difference]

    def as_json(self) -> dict[str, object]:
        shown = {"id", "context", "output", "label", "rationale"}
        return {
            "number": self.number,
            **asdict(self.change),
            "behind": [row.model_dump(include=shown) for row in self.rows],
            "live": self.live,
            "validation": {
                "n": self.n,
                "errors": self.errors,
                "gained": self.gained,
                "lost": self.lost,
                "gain": self.gain,
            },
        }


@dataclass(frozen=True)
class Reviewed:
    """What a review made, and how that compares with the judge that it would replace."""

    version: Version
    decisions: Mapping[int, Decision]
    comparison: Comparison


class RubricReview:
    """The review of one version, by default the newest. Its changes are numbered from 1."""

    def __init__(self, space: Workspace, criterion: str, version: int | None = None) -> None:
        (self.criterion,) = space.project.criteria([criterion])
        self._space, self._versions = space, space.versions(self.criterion)
        self.version = self._versions.get(version) if version else self._versions.newest()
        self.changes = dict(enumerate(self.version.changes, start=1))
        self.rejected_file = space.project.rejected_file(self.criterion)
        name = f"Version {self.version.number} of `{self.criterion}`"
        if not self.changes:
            raise InputError(
                f"{name} has no changes to its guideline, so there is nothing to review. "
                f"Run `rart tune {self.criterion}`, or name another with --version."
            )
        guideline = space.project.guideline(self.criterion)
        self._plain = plain = space.judge(guideline, self.criterion).freeze()
        if self.version.guideline != guideline or not runs_like(self.version.judge, plain):
            raise InputError(
                f"{name} was made for another guideline, model or settings than today's. "
                f"Review the newest, which has today's: rart rubric review {self.criterion}"
            )
        approved = self._versions.approved()
        self._live = set(map(str, approved.changes if approved else ()))

    def effects(self) -> list[Effect]:
        """What each change gains and costs. Each side is at cutoffs of its own, if it has any."""
        _, whole = self._fitted(self._draft(self.version.changes), "All the changes")
        by_id = {row.id: row for row in self._space.rows(self.criterion)}
        scale, weights = self.version.judge.shape.scale, self._space.settings.tune.weights
        found: list[Effect] = []
        for number, change in self.changes.items():
            others = [each for at, each in self.changes.items() if at != number]
            _, without = self._fitted(self._draft(others), f"Without change {number}")
            pairs = list(zip(without, whole, strict=True))
            usable = [(a, b) for a, b in pairs if "ERROR" not in (a.verdict.label, b.verdict.label)]
            before, after = ([item.outcome for item in side] for side in (without, whole))
            found.append(
                Effect(
                    number,
                    change,
                    rows=[by_id[row] for row in change.rows if row in by_id],
                    live=str(change) in self._live,
                    n=len(pairs),
                    errors=len(pairs) - len(usable),
                    gained=[a.row.id for a, b in usable if _right(b) and not _right(a)],
                    lost=[a.row.id for a, b in usable if _right(a) and not _right(b)],
                    gain=paired(before, after, weights, scale=scale),
                )
            )
        return found

    @property
    def warnings(self) -> list[str]:
        if self._plan.train[0] in self._plan.validation:
            return [
                "With this few labels, the validation rows are also those that a tune learns from, "
                "so each change looks better here than it will on new outputs."
            ]
        led = {row for change in self.version.changes for row in change.rows}
        if seen := sum(row.id in led for row in self._plan.validation):
            return [f"{seen} validation row(s) also led to a change, which flatters that change."]
        return []

    def check(
        self,
        accept: Collection[int] = (),
        reject: Collection[int] = (),
        edit: Mapping[int, str] | None = None,
    ) -> dict[int, Decision]:
        """What `decide` would do with each change. It calls no model, and changes nothing."""
        edit = edit or {}
        named = [*set(accept), *set(reject), *edit]
        for number in named:
            if number not in self.changes:
                raise InputError(
                    f"Version {self.version.number} of `{self.criterion}` has no change {number}. "
                    f"Its changes are 1 to {len(self.changes)}: rart rubric review {self.criterion}"
                )
            if named.count(number) > 1:
                raise InputError(f"Change {number} has two decisions. Give it one.")

        def decision(number: int) -> Decision:
            if number in reject or number in edit:
                return "rejected" if number in reject else "edited"
            kept = not accept or number in accept or str(self.changes[number]) in self._live
            return "accepted" if kept else "left out"

        decisions: dict[int, Decision] = {number: decision(number) for number in self.changes}
        self._outcome(decisions, edit)
        return decisions

    def decide(
        self,
        accept: Collection[int] = (),
        reject: Collection[int] = (),
        edit: Mapping[int, str] | None = None,
        by: str | None = None,
    ) -> Reviewed:
        """Make a candidate of the decisions, and measure it on the test split.

        A change that is not named stays, unless some are named in `accept` and it is not live.
        """
        decisions, space, version = self.check(accept, reject, edit), self._space, self.version
        plan, by = self._plan, who(by)
        self._remember(decisions, by)
        about = {"criterion": self.criterion, "reviewed": version.number, "by": by}
        about |= {f"change_{number}": decision for number, decision in decisions.items()}
        name = f"{self.criterion} review of v{version.number}"
        with space.store.run("rubric_review", name, about) as run, Ledger().open() as ledger:
            if set(decisions.values()) != {"accepted"}:
                draft, _ = self._fitted(self._outcome(decisions, edit or {}), "The outcome")
                judge = space.frozen(draft, self.criterion)
                with space.project.lock("versions"):
                    version = self._versions.put(judge, version.guideline, draft.changes, REVIEWED)
            else:
                self._versions.bring_forward([version])
            old = baseline(self._versions, version)
            sides = {"after": version}
            # Another model, prompt or scale may no longer be there to run.
            if old.number != version.number and runs_like(old.judge, self._plain):
                sides["before"] = old
            for side, each in sides.items() if plan.test else ():
                result = measure(space, each.judge, plan.test, f"Test split, {side}")
                run.metrics(result.headline(f"test_{side}"))
                run.json(artifact := f"test/{side}.json", result.stored())
                self._versions.record_test(each, test_record(result, run.id, artifact))
            run.metrics(usage_metrics(ledger))
            run.text("rubric.md", version.judge.rubric)
        comparison = compare_versions(space, self.criterion, old, version)
        return Reviewed(comparison.new, decisions, comparison)

    @cached_property
    def _plan(self) -> Plan:
        return plan_tune(self._space, self.criterion, "rart", 0, self._space.settings.tune)

    @cached_property
    def _form(self) -> Whole:
        plan, judge = self._plan, self._space.judge(self.version.judge.rubric, self.criterion)
        settings = plan.settings
        if self.version.judge.cutoffs:
            judge = judge.with_probabilities()
            settings = settings.model_copy(update={"calibrate": True})
        evaluator = Evaluator(judge, self._space.fitted_meta_judge(self.criterion))
        return Whole(evaluator, Guards((), settings), plan.train, plan.validation, settings)

    def _fitted(self, draft: Draft, title: str) -> tuple[Draft, list[Judged]]:
        """At cutoffs that are fitted as a tune fits them, with its verdicts on validation."""
        draft = self._form.fitted(draft)
        return draft, self._form.evaluator.measure(draft, self._plan.validation, title)

    def _draft(self, changes: Sequence[Change]) -> Draft:
        return replace(replay(self.version.guideline, changes)[0], form=self.version.judge.form)

    def _outcome(self, decisions: Mapping[int, Decision], edit: Mapping[int, str]) -> Draft:
        worded = {number: " ".join(text.split()) for number, text in edit.items()}
        if blank := [number for number, text in worded.items() if not text]:
            raise InputError(f"The new text of change {blank[0]} is empty. To drop it, reject it.")
        renamed = {self.changes[n].new: text for n, text in worded.items() if self.changes[n].new}
        changes: list[Change] = []
        for number, change in self.changes.items():
            if change.op == "add":
                change = replace(change, old=renamed.get(change.old, change.old))
            if number in worded:
                op = "add" if change.op == "add" else "replace"
                change = replace(change, op=op, new=worded[number])
            changes += [change] if decisions[number] in ("accepted", "edited") else []
        draft = Draft(normal_rubric(self.version.guideline), form=self.version.judge.form)
        for change in changes:
            try:
                draft = draft.apply(change)
            except Refused as cause:
                raise InputError(
                    f"The change ({change}) cannot be made, because {cause}. "
                    "Word it otherwise, or reject it."
                ) from None
        return draft

    def _remember(self, decisions: Mapping[int, Decision], by: str) -> None:
        """A change that is accepted after all is no longer a rejected one."""
        path, now = self.rejected_file, moment(time.time())

        def those(*wanted: Decision) -> list[Change]:
            return [self.changes[number] for number, made in decisions.items() if made in wanted]

        def key(change: Change) -> tuple[str, str]:
            return change.op, change.new or change.old

        # A row that led to other changes too says nothing of which fault was turned down.
        wanted = {row for c in those("accepted", "edited", "left out") for row in c.rows}
        with self._space.project.lock("rejected"):
            before = read_rejected(path)
            taken = set(map(key, those("accepted")))
            kept = {(r.op, r.text): r for r in before if (r.op, r.text) not in taken}
            for change in those("rejected"):
                rows = tuple(row for row in change.rows if row not in wanted)
                new = RejectedChange(op=change.op, text=key(change)[1], rows=rows, by=by, at=now)
                kept.setdefault(key(change), new)
            if list(kept.values()) != before:
                write_rejected(path, kept.values())


def _right(item: Judged) -> bool:
    return item.verdict.label == item.row.label
