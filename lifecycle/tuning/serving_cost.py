"""What a judge costs to serve, and what each of its clauses does."""

from collections.abc import Sequence
from dataclasses import replace
from typing import get_args

from ...data.rows import Row
from ...models.model import Messages, estimate_tokens
from ...optimizers.edits import Draft
from ...programs.assess import Judged
from ...programs.clauses import clauses, standalone
from ...programs.frozen import Form, FrozenJudge
from ...reports.tuned import ClauseFigures, Serving
from ..workspace import Workspace

REPLY_TOKENS = {"judge": 40, "meta_judge": 35, "reflector": 600}
_SAMPLE = 200


def takes_clauses(space: Workspace, criterion: str) -> bool:
    """A program makes its own requests, and only PASS or FAIL can be built from clauses."""
    project = space.project
    return project.shape(criterion).scale.binary and not project.described(criterion).program


def serving(space: Workspace, draft: Draft, rows: Sequence[Row]) -> dict[Form, Serving]:
    """The cost of one rubric in each form that it can take."""
    found: dict[Form, Serving] = {}
    rows = rows[:_SAMPLE]
    divisible = takes_clauses(space, rows[0].criterion) and standalone(draft.rubric)
    for form in get_args(Form) if divisible else ("whole",):
        judge = space.frozen(replace(draft, form=form, cutoffs={}), rows[0].criterion)
        calls = len(judge.requests(rows[0].context, rows[0].output))
        asked = (each for row in rows for each in judge.requests(row.context, row.output))
        read = sum(map(prompt_tokens, asked)) // len(rows)
        endpoint = space.pool.model("judge").endpoint
        cost = endpoint.cost(1000 * read, 1000 * calls * REPLY_TOKENS["judge"])
        found[form] = Serving(calls, read, cost)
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


def prompt_tokens(messages: Messages) -> int:
    return sum(estimate_tokens(message["content"]) + 5 for message in messages)
