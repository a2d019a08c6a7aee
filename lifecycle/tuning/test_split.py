"""Measuring a finished search on the test split."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from ...data.rows import Row
from ...models.ledger import BudgetSpent
from ...models.replies import Failure
from ...optimizers.edits import Change
from ...optimizers.record import Plan, Tuning
from ...programs.assess import Judged
from ...programs.clauses import clauses
from ...programs.frozen import FrozenJudge
from ...reports.before_after import BeforeAfter
from ...reports.expense import Expense
from ...reports.results import Result
from ...reports.tuned import ClauseFigures
from ..evaluation import measure_with_cost
from ..workspace import Workspace

MOST_FILED = 100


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


def fault_types_of(
    space: Workspace, plan: Plan, tuning: Tuning, after: Result
) -> dict[str, Change]:
    """The fault type of each test row that has one: the clause that names its fault.

    That is the clause which the judge cited for the person's reason. For a row that it got wrong,
    it is the first that the meta-judge finds to name the fault in the rationale.
    """
    added = [c for c in tuning.best.changes if c.new and c.rows]
    named = sorted([c for c in added if c.fault] or added, key=lambda change: -len(change.rows))
    types = {change.new: change for change in named}
    right = (item for item in after.judged if item.match == "same" and item.verdict.clause in types)
    found = {item.row.id: types[item.verdict.clause or ""] for item in right}
    wrong = [item.row for item in after.mistakes if item.row.explained and item.mistake != "error"]
    with suppress(BudgetSpent):
        meta_judge = space.fitted_meta_judge(plan.criterion, for_test=True)
        # A small model agrees too readily to tell one fault among many.
        if not (named and meta_judge) or (model := meta_judge.model()).profile.needs_help:
            return found

        async def file(row: Row) -> None:
            for change in named:
                said = await meta_judge.compare(model, row, change.new)
                if not isinstance(said, Failure) and said["agree"]:
                    found[row.id] = change
                    return

        rows = [row for row in wrong if row.id not in found][:MOST_FILED]
        model.each(file, rows, "Filing the mistakes")
    return found


def clause_figures(judge: FrozenJudge, judged: Sequence[Judged]) -> list[ClauseFigures]:
    """Counted from the clause that each FAIL cites, so a judge that cites none has none."""
    fails = [item for item in judged if item.verdict.label == "FAIL" and item.verdict.clause]
    found: list[ClauseFigures] = []
    for clause in dict.fromkeys(each.text for each in clauses(judge.rubric)):
        cited = [item for item in fails if item.verdict.clause == clause]
        caught = sum(item.row.label == "FAIL" for item in cited)
        same = sum(item.match == "same" for item in cited)
        if cited or any(check.clause == clause for check in judge.checks):
            found.append(ClauseFigures(clause, caught, same, len(cited) - caught))
    return found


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
    judged = space.judged(judge, bare, title)
    return [Judged(row, item.verdict) for row, item in zip(rows, judged, strict=True)]
