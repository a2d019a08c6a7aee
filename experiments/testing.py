"""Measuring a finished search: on the test split, and on the rows behind each change."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from ..data.rows import Row
from ..lifecycle.workspace import Workspace
from ..models.ledger import BudgetSpent
from ..optimizers.plan import Plan
from ..optimizers.record import Tuning
from ..programs.assess import Judged, judge_rows
from ..programs.frozen import FrozenJudge
from ..reports.before_after import BeforeAfter
from ..reports.expense import Expense
from ..reports.results import Result
from ..reports.tuned import Effect
from .evaluation import measure_with_cost

ROWS_FOR_A_CHANGE = 8


def tested_sides(
    space: Workspace, plan: Plan, tuning: Tuning
) -> Iterator[tuple[str, FrozenJudge, Result, Expense | None]]:
    """Each side of a `BeforeAfter` as it is measured, for as long as the budget lasts."""
    if not plan.test:
        return
    drafts = {"before": plan.start}
    if tuning.rounds and (untuned := tuning.rounds[0].best.draft).cutoffs:
        drafts["baseline"] = untuned
    if space.frozen(tuning.best, plan.criterion).cutoff:
        drafts["uncut"] = replace(tuning.best, cutoffs={})
    drafts["after"] = tuning.best
    known: dict[str, tuple[Result, Expense]] = {}
    with suppress(BudgetSpent):
        for side, draft in drafts.items():
            judge, title = space.frozen(draft, plan.criterion), f"Test split, {side}"
            if side == "uncut":
                judged = _labels(space, judge, plan.test, title)
                yield side, judge, Result.of(judged, plan.settings.weights), None
                continue
            if judge.digest not in known:
                known[judge.digest] = measure_with_cost(space, judge, plan.test, title)
            yield side, judge, *known[judge.digest]


def effects(space: Workspace, plan: Plan, tuning: Tuning) -> tuple[Effect, ...]:
    """What became of the first rows behind each new change. Empty if the budget ends first."""
    train = {row.id: row for row in plan.train}
    behind = {
        change: [train[id_] for id_ in change.rows if id_ in train][:ROWS_FOR_A_CHANGE]
        for change in tuning.best.since(plan.start)
    }
    rows = list({row.id: row for some in behind.values() for row in some}.values())
    judges = (space.frozen(draft, plan.criterion) for draft in (plan.start, tuning.best))
    try:
        old, new = (_labels(space, judge, rows, "The rows behind each change") for judge in judges)
    except BudgetSpent:
        return ()
    pairs = {pair[0].row.id: pair for pair in zip(old, new, strict=True)}
    return tuple(
        Effect(change, tuple(pairs[row.id] for row in some)) for change, some in behind.items()
    )


def week_apart(plan: Plan, test: BeforeAfter) -> dict[str, BeforeAfter] | None:
    """The figures on the new week's test rows and on the older ones, where forgetting shows."""
    if not plan.new_week or not test.after:
        return None
    ids = {row.id for row in plan.test}
    parts = {"new_week": ids & plan.new_week, "older": ids - plan.new_week}
    return {name: test.only(some) for name, some in parts.items() if some}


def _labels(space: Workspace, judge: FrozenJudge, rows: Sequence[Row], title: str) -> list[Judged]:
    """With no rationale to compare it to, the judge is not asked for a reason that takes a call."""
    bare = [row.model_copy(update={"rationale": ""}) for row in rows]
    judged = judge_rows(judge, space.pool.frozen(judge.model, judge.parameters), bare, title)
    return [Judged(row, item.verdict) for row, item in zip(rows, judged, strict=True)]
