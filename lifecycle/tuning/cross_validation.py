"""Measuring a tune on few labels: each row is judged by a search that never saw it.

The test split stays out of every search, so the candidate judges the test rows. Each fold of the
other rows is judged by a whole search of its own on the rest. The figures choose nothing.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from statistics import NormalDist
from typing import Any

from ...data.folds import Fold
from ...data.progress import note
from ...data.rows import Row
from ...data.sampling import MIN_OF_EACH_LABEL, can_learn
from ...metrics.intervals import ALPHA, Difference, Estimate
from ...metrics.measures import measures
from ...models.ledger import BudgetSpent
from ...optimizers.edits import Draft
from ...optimizers.record import Plan, Tuning
from ...optimizers.teleprompter import SearchFailed
from ...programs.assess import Judged
from ...reports.results import as_json
from ...reports.wording import change, direction, plural
from ..evaluation import measure
from ..workspace import Workspace

# A change this small is not worth the labels that it would take to prove.
_SMALLEST_GAIN, _POWER = 0.05, 0.8


@dataclass(frozen=True)
class CrossValidation:
    """The guideline (`before`) against tuning it (`after`), on `n` rows.

    `changed` counts the folds whose search changed the judge. `picked` and `drafted` count the
    rows that were learned from and not scored. `more_labels` is None if the answer is clear, or if
    there is no figure to go by.
    """

    n: int
    test_rows: int
    folds: int
    changed: int
    picked: int
    drafted: int
    headline: str
    before: dict[str, Estimate] | None = None
    after: dict[str, Estimate] | None = None
    gain: dict[str, Difference] | None = None
    errors: int = 0
    more_labels: int | None = None
    same_verdicts: bool = False
    from_tuned: bool = False
    unfinished: tuple[str, ...] = ()

    @property
    def answer(self) -> str:
        """What the rows show, in one sentence."""
        if self.unfinished:
            return "Cross-validation did not finish, so it has no figures."
        if not self.n:
            return "No row can measure this tune, because none was drawn at random and kept back."
        rows, name = plural(self.n, "row"), self.headline.replace("_", " ")
        if not self.gain or self.gain[self.headline].value is None:
            return f"The {rows} that can be scored cannot measure this tune: a label is missing."
        if self.same_verdicts:
            return f"Tuning changed no verdict on {rows} that it did not learn from."
        figure = asdict(self.gain[self.headline])
        return {
            1: f"As a method, tuning beat the guideline on {rows} held out in turn",
            -1: f"As a method, tuning did worse than the guideline on {rows} held out in turn",
            0: f"{rows.capitalize()} cannot show whether tuning beats the guideline",
        }[direction(figure)] + f": {name} {change(figure)}."

    @property
    def notes(self) -> list[str]:
        """The answer, how far it goes, and what would take it further."""
        said = [self.answer]
        if self.gain and self.folds:
            said.append(
                f"Cross-validation: {plural(self.n - self.test_rows, 'row')} were judged by "
                f"{self.folds} more searches, each without the rows that it judged, and "
                f"{self.changed} of those changed the judge. The candidate judged the "
                f"{plural(self.test_rows, 'test row')}. So the figures describe tuning on about "
                "this many labels, and the candidate itself may be better or worse."
            )
        if self.gain and self.from_tuned:
            said.append(
                "This tune started from a tuned version, which may have learned from these rows. "
                "So this comparison is with the guideline, and the folds started from it."
            )
        if self.picked:
            said.append(f"Not scored: {plural(self.picked, 'row')} that `labels pick` chose.")
        if self.drafted:
            said.append(f"Not scored: {plural(self.drafted, 'row')} that `labels draft` read.")
        if self.errors:
            said.append(f"Left out of the figures: {plural(self.errors, 'row')} in ERROR.")
        if self.more_labels and self.gain:
            small = abs(self.gain[self.headline].value or 0) < _SMALLEST_GAIN
            what = f"of {_SMALLEST_GAIN}" if small else "of this size"
            said.append(
                f"About {self.more_labels:,} more labels, on rows drawn at random, would show a "
                f"change {what} four times in five."
            )
        elif not self.unfinished and not (self.gain and self.gain[self.headline].value is not None):
            said.append(
                f"Rate rows drawn at random, until each label has {MIN_OF_EACH_LABEL} or more: "
                "rart labels pick ITEMS --count 30 --random 1 --out FILE"
            )
        return said

    def as_json(self) -> dict[str, Any]:
        """It has `n`, `before`, `after` and `gain` as the test split's figures have them."""
        sides = {"before": self.before, "after": self.after, "gain": self.gain}
        figures = {name: side and as_json(side) for name, side in sides.items()}
        words = {"answer": self.answer, "notes": self.notes, "unfinished": list(self.unfinished)}
        return vars(self) | figures | words


def cross_validate(
    space: Workspace, plan: Plan, candidate: Draft, search: Callable[[Plan], Tuning]
) -> CrossValidation:
    """`search` is the one that made the candidate. It gets a plan for each fold."""
    guideline, scale = Draft(plan.guideline), space.project.shape(plan.criterion).scale
    untuned, metrics = space.frozen(guideline, plan.criterion), measures(scale)
    result = CrossValidation(
        n=len(plan.test) + sum(len(fold.scored) for fold in plan.folds),
        test_rows=len(plan.test),
        folds=len(plan.folds),
        changed=0,
        picked=plan.picked,
        drafted=plan.drafted,
        headline=metrics.headline,
        from_tuned=space.frozen(plan.start, plan.criterion) != untuned,
    )
    before: list[Judged] = []
    after: list[Judged] = []

    def score(tuned: Draft, rows: Sequence[Row], title: str) -> bool:
        # As test rows, they get the meta-judge that the test split gets.
        rows = [row.model_copy(update={"split": "test"}) for row in rows]
        judge = space.frozen(tuned, plan.criterion)
        old = measure(space, untuned, rows, f"{title}, the guideline").judged
        before.extend(old)
        after.extend(old if judge == untuned else measure(space, judge, rows, title).judged)
        return judge != untuned

    def searched(fold: Fold) -> Draft:
        if not can_learn(fold.train, fold.validation):
            return guideline
        rows = {"train": fold.train, "validation": fold.validation, "test": list[Row]()}
        tuning = search(replace(plan, start=guideline, folds=(), **rows))
        if tuning.stopped == "budget":
            raise BudgetSpent(0)
        if tuning.failure:
            raise SearchFailed(tuning)
        return tuning.best

    try:
        if plan.test:
            score(candidate, plan.test, "Test split")
        for number, fold in enumerate(plan.folds, start=1):
            note(title := f"Cross-validation, fold {number} of {len(plan.folds)}")
            changed = score(searched(fold), fold.scored, title)
            result = replace(result, changed=result.changed + changed)
    except BudgetSpent:
        cause = "--max-calls cut cross-validation short. Run this again to go on, or raise it."
        return replace(result, unfinished=(cause,))
    except SearchFailed as error:
        return replace(result, unfinished=(f"Cross-validation failed. {error}",))
    if not result.n:
        return result
    old, new = ([item.outcome for item in side] for side in (before, after))
    gain, same = metrics.paired(old, new, plan.settings.weights), old == new
    return replace(
        result,
        before=metrics.estimates(old, plan.settings.weights),
        after=metrics.estimates(new, plan.settings.weights),
        gain=gain,
        errors=len({item.row.id for item in (*before, *after) if item.mistake == "error"}),
        more_labels=None if same else labels_to_settle(gain[metrics.headline], result.n),
        same_verdicts=same,
    )


def labels_to_settle(gain: Difference, rows: int) -> int | None:
    """How many more rows would probably make an unclear change significant, were it real."""
    if gain.value is None or gain.low is None or gain.high is None or direction(asdict(gain)):
        return None
    sure, likely = (NormalDist().inv_cdf(chance) for chance in (1 - ALPHA / 2, _POWER))
    error = (gain.high - gain.low) / 2 / sure
    needed = rows * ((sure + likely) * error / max(abs(gain.value), _SMALLEST_GAIN)) ** 2
    return max(10, math.ceil((needed - rows) / 10) * 10)
