"""What a tune will take in calls, tokens and money, and its judge to serve. It makes no call."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, get_args

from ...data.folds import Fold
from ...data.rows import Row
from ...models.ledger import Usage
from ...models.model import Messages, estimate_tokens
from ...optimizers.edits import Draft
from ...optimizers.forms import FITTING_ROWS, Clauses, form_for
from ...optimizers.proposals import USUAL_TOKENS
from ...optimizers.record import Method, Plan
from ...optimizers.search import parts_of_training
from ...programs.clauses import standalone
from ...programs.frozen import Form
from ...reports.results import spending
from ...reports.tuned import Serving
from ..workspace import Workspace

_CLAUSE = "Fail an output that has a fault which takes about this many words to name."
# Of a usual tune: its new clauses, the length of a large model's in `_CLAUSE`s, and the share of
# faulty rows that a judge catches, and whose reasons are therefore compared.
_CLAUSES, _LONGER, _CAUGHT = 6, 5, 0.7
# For each clause of a small model's: its wordings, and the rows that each is tried on.
_WORDINGS, _PROBED = 3, 15
# Of the calls of a search that only its budget ends.
_REFLECTS = 0.04
_SAMPLE = 50
FORECAST_KEYS = ("calls", "input_tokens", "output_tokens", "cost")
REPLY_TOKENS = {"judge": 40, "meta_judge": 35, "reflector": 600}
_SERVED_SAMPLE = 200


@dataclass(frozen=True)
class Forecast:
    """What each role would use with nothing cached, and what the result would take to serve."""

    usage: Mapping[str, Usage]
    folds: int
    serving: Mapping[Form, Serving]

    @property
    def calls(self) -> int:
        return sum(used.calls for used in self.usage.values())

    def as_json(self) -> dict[str, object]:
        usage = {role: {k: vars(u)[k] for k in FORECAST_KEYS} for role, u in self.usage.items()}
        return spending(self.usage) | vars(self) | {"usage": usage}


@dataclass
class _Tally:
    calls: Counter[str] = field(default_factory=Counter[str])
    tokens: Counter[str] = field(default_factory=Counter[str])

    def add(self, role: str, calls: float, tokens_each: float) -> None:
        self.calls[role] += math.ceil(calls)
        self.tokens[role] += math.ceil(calls * tokens_each)


def test_calls(space: Workspace, plan: Plan) -> int:
    """About the most that measuring before and after can take."""
    asked = sum(len(each) for each in _requests(space, plan, plan.test[:1]))
    return asked * len(plan.test) + 2 * sum(row.explained for row in plan.test)


def estimate(space: Workspace, plan: Plan, max_calls: int | None) -> Forecast:
    """Each fold is a search of its own."""
    rows, settings, tally = plan.train[:_SAMPLE], plan.settings, _Tally()
    before, after = (
        (len(asked) / len(rows), sum(map(prompt_tokens, asked)) / len(asked))
        for asked in _requests(space, plan, rows)
    )
    reasons = {"human_reason": _CLAUSE, "judge_reason": _CLAUSE}
    meta_judge, small = space.meta_judge(), space.pool.model("reflector").profile.needs_help
    asked = [meta_judge.messages(**r.packed, **reasons) for r in rows]
    compared = sum(map(prompt_tokens, asked)) / len(rows)
    shown = sum(estimate_tokens(f"{r.context}{r.output}{r.rationale}") + 20 for r in rows) / len(
        rows
    )
    # A search may end at any round from the draft on, so the estimate is for the middle one.
    most = min(settings.max_rounds, 2 + (settings.patience or settings.max_rounds))
    rounds = (1 + most) / 2 if most else 0

    def judge(some: Sequence[Row], how: tuple[float, float], times: float, reasons: bool) -> None:
        tally.add("judge", len(some) * how[0] * times, how[1])
        explained = sum(row.explained for row in some) * reasons
        tally.add("meta_judge", explained * _CAUGHT * times, compared)

    rart = plan.method == "rart"
    judge(plan.validation, before, 1, rart)
    for at, fold in enumerate([Fold(plan.train, plan.validation, plan.test), *plan.folds]):
        judge(fold.scored, before, not at, True)
        judge(fold.scored, after, bool(rounds), True)
        if plan.method == "examples":
            longer = before[0], before[1] + settings.max_rubric_characters / 8
            judge(fold.validation, longer, settings.max_rounds, True)
            continue
        if rounds and (plan.budget or plan.method not in get_args(Method)):
            calls = plan.budget or plan.verdicts * before[0]
            tally.add("judge", max(0, calls * (1 - _REFLECTS) - len(plan.validation)), after[1])
            tally.add("reflector", calls * _REFLECTS, 700 + 3 * shown)
            continue
        chosen_on = {row.id for row in fold.validation}
        train = [row for row in fold.train if row.id not in chosen_on]
        if _form(space, plan) is Clauses:
            # Asked alone, a clause is paid for once on each row, however many rounds there are.
            judge([*fold.validation, *train[:FITTING_ROWS]], after, bool(rounds), rart)
            tally.add("judge", bool(rounds) * _CLAUSES * _WORDINGS * _PROBED * small, after[1])
        else:
            judge(fold.validation, after, rounds, rart)
            judge(parts_of_training(train, 0)[0], after, max(0, rounds - 1), rart)
        read = shown * len(fold.train)
        drafts = (
            _CLAUSES * _WORDINGS
            if small
            else math.ceil(read / (settings.focus_tokens or USUAL_TOKENS))
        )
        if rounds:
            tally.add("reflector", drafts + rounds - 1, 200 if small else 700 + read / drafts)
    share = min(1, max_calls / tally.calls.total()) if max_calls is not None else 1
    used: dict[str, Usage] = {}
    for role in ("judge", "meta_judge", "reflector"):
        calls, read = int(share * tally.calls[role]), int(share * tally.tokens[role])
        written = calls * REPLY_TOKENS[role]
        cost = space.pool.model(role).endpoint.cost(read, written)
        used[role] = Usage(calls, input_tokens=read, output_tokens=written, cost=cost)
    return Forecast(used, len(plan.folds), serving(space, _usual(space, plan), plan.train))


def _form(space: Workspace, plan: Plan) -> type:
    return form_for(space.judge(plan.start.rubric, plan.criterion), plan.start, plan.settings)


def _usual(space: Workspace, plan: Plan) -> Draft:
    """A tuned rubric of the usual length."""
    length = 1 if space.pool.model("reflector").profile.needs_help else _LONGER
    count = max(1, _CLAUSES + 1 - len(standalone(plan.start.rubric)))
    added = (f"{_CLAUSE * length} ({n})" for n in range(count))
    alone = _form(space, plan) is Clauses
    return Draft("\n\n".join([plan.start.rubric, *added]), form="clauses" if alone else "whole")


def _requests(space: Workspace, plan: Plan, rows: Sequence[Row]) -> list[list[Any]]:
    """Those that judge the rows, before a tune and after it."""
    judges = (space.frozen(draft, plan.criterion) for draft in (plan.start, _usual(space, plan)))
    return [[m for row in rows for m in j.asker.requests(j.item_of(row))] for j in judges]


def takes_clauses(space: Workspace, criterion: str) -> bool:
    """A program makes its own requests, and only PASS or FAIL can be built from clauses."""
    project = space.project
    return project.shape(criterion).scale.binary and not project.described(criterion).program


def serving(space: Workspace, draft: Draft, rows: Sequence[Row]) -> dict[Form, Serving]:
    """The cost of one rubric in each form that it can take."""
    found: dict[Form, Serving] = {}
    rows = rows[:_SERVED_SAMPLE]
    divisible = takes_clauses(space, rows[0].criterion) and standalone(draft.rubric)
    for form in get_args(Form) if divisible else ("whole",):
        judge = space.frozen(replace(draft, form=form, cutoffs={}), rows[0].criterion)
        asked = [judge.asker.requests(judge.item_of(row)) for row in rows]
        calls, read = len(asked[0]), sum(map(prompt_tokens, chain(*asked))) // len(rows)
        endpoint = space.pool.model("judge").endpoint
        cost = endpoint.cost(1000 * read, 1000 * calls * REPLY_TOKENS["judge"])
        found[form] = Serving(calls, read, cost)
    return found


def prompt_tokens(messages: Messages) -> int:
    return sum(estimate_tokens(message["content"]) + 5 for message in messages)
