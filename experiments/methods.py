"""The methods that a tune can use."""

from collections.abc import Callable
from functools import partial

from ..data.criteria import Shape
from ..data.errors import InputError, suggest
from ..integrations.gepa import with_gepa, with_mlflow_aligner
from ..lifecycle.tuning.tune import Optimizer, with_rart
from ..lifecycle.workspace import Workspace
from ..models.ledger import BudgetSpent, Ledger
from ..optimizers.evaluator import Evaluator
from ..optimizers.examples import with_examples
from ..optimizers.record import Plan, Round, Tuning
from ..optimizers.search import Contest
from ..optimizers.teleprompter import checked

_MLFLOW_LEAST_TRACES = 10


def in_contest(
    method: Callable[[Contest, Workspace], Tuning],
    space: Workspace,
    plan: Plan,
    ledger: Ledger,
    on_round: Callable[[Round], None],
    *,
    reasons: bool = True,
) -> Tuning:
    """Measure the starting rubric, and let a method enter others. `reasons` count in the choice."""
    evaluator = Evaluator(plan.start.of(space.judge(plan.start.rubric, plan.criterion)), None)
    contest = Contest(evaluator, plan, ledger, on_round)
    try:
        if reasons:
            evaluator.meta_judge = checked(space.meta_judge(), plan.train)
        contest.enter(plan.start)
        return method(contest, space) if plan.settings.max_rounds else contest.ended("rounds")
    except BudgetSpent:
        return contest.ended("budget")


def _gepa(contest: Contest, space: Workspace, *, rationales: bool = True) -> Tuning:
    rejected = space.project.rejected(contest.plan.criterion)
    return with_gepa(contest, space.pool.model("reflector"), rejected, rationales=rationales)


def _mlflow(contest: Contest, space: Workspace) -> Tuning:
    rejected = space.project.rejected(contest.plan.criterion)
    return with_mlflow_aligner(contest, space.pool.model("reflector"), rejected)


METHODS: dict[str, Optimizer] = {
    "rart": with_rart,
    "vanilla": with_rart,
    "gepa": partial(in_contest, _gepa),
    "gepa-labels": partial(in_contest, partial(_gepa, rationales=False), reasons=False),
    "examples": partial(in_contest, lambda contest, _: with_examples(contest)),
    "mlflow": partial(in_contest, _mlflow, reasons=False),
}


def check_method(space: Workspace, plan: Plan) -> None:
    """Refuse a method that cannot run this plan, before any call is made."""
    if plan.method not in METHODS:
        raise InputError(
            f"`{plan.method:.60}` is no method.{suggest(plan.method, METHODS)} "
            f"Choose from {', '.join(METHODS)}."
        )
    if obstacle := _obstacle(space, plan):
        raise InputError(
            f"The method `{plan.method}` cannot tune `{plan.criterion}`: {obstacle}. "
            "Choose another."
        )


def _obstacle(space: Workspace, plan: Plan) -> str | None:
    if plan.method == "examples" and space.store.withheld:
        return "its rubric quotes rows, and MLflow gets those only if rart.toml sets `tracking.uri`"
    if plan.method != "mlflow":
        return None
    own = space.project.described(plan.criterion)
    if space.project.shape(plan.criterion) != Shape() or own.template or own.program:
        return "it is set up only for PASS and FAIL on a context and an output, in rart's template"
    if len(plan.validation) < _MLFLOW_LEAST_TRACES:
        return f"it needs {_MLFLOW_LEAST_TRACES} validation rows, and has {len(plan.validation)}"
    return None
