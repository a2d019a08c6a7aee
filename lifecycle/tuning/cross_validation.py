"""Measuring a tune on few labels: each row is judged by a search that never saw it.

The test split stays out of every search, so the candidate judges the test rows. Each fold of the
other rows is judged by a whole search of its own on the rest. The figures choose nothing.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from statistics import NormalDist

from ...data.folds import Fold
from ...data.progress import note
from ...data.rows import Row
from ...data.sampling import can_learn
from ...metrics.intervals import ALPHA, Difference, estimates, paired
from ...models.ledger import BudgetSpent
from ...optimizers.edits import Draft
from ...optimizers.record import Plan, Tuning
from ...optimizers.teleprompter import SearchFailed
from ...programs.assess import Judged
from ...reports.cross_validation import SMALLEST_GAIN, CrossValidation
from ...reports.wording import direction
from ..evaluation import measure
from ..workspace import Workspace

_POWER = 0.8


def cross_validate(
    space: Workspace, plan: Plan, candidate: Draft, search: Callable[[Plan], Tuning]
) -> CrossValidation:
    """`search` is the one that made the candidate. It gets a plan for each fold."""
    guideline, scale = Draft(plan.guideline), space.project.shape(plan.criterion).scale
    untuned, weights = space.frozen(guideline, plan.criterion), plan.settings.weights
    result = CrossValidation(
        n=len(plan.test) + sum(len(fold.scored) for fold in plan.folds),
        test_rows=len(plan.test),
        folds=len(plan.folds),
        changed=0,
        picked=plan.picked,
        drafted=plan.drafted,
        headline=scale.headline,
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
    gain, same = paired(old, new, weights, scale=scale), old == new
    return replace(
        result,
        before=estimates(old, weights, scale=scale),
        after=estimates(new, weights, scale=scale),
        gain=gain,
        errors=len({item.row.id for item in (*before, *after) if item.mistake == "error"}),
        more_labels=None if same else labels_to_settle(gain[scale.headline], result.n),
        same_verdicts=same,
    )


def labels_to_settle(gain: Difference, rows: int) -> int | None:
    """How many more rows would probably make an unclear change significant, were it real."""
    if gain.value is None or gain.low is None or gain.high is None or direction(gain):
        return None
    sure, likely = (NormalDist().inv_cdf(chance) for chance in (1 - ALPHA / 2, _POWER))
    error = (gain.high - gain.low) / 2 / sure
    needed = rows * ((sure + likely) * error / max(abs(gain.value), SMALLEST_GAIN)) ** 2
    return max(10, math.ceil((needed - rows) / 10) * 10)
