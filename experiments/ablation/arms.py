"""The optimizers that an ablation can compare."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from ...lifecycle.tuning.plan import Plan
from ...lifecycle.workspace import Workspace
from ...optimizers.record import Method
from ...optimizers.teleprompter import RART
from .peers import gepa, gepa_obstacle, mlflow_aligner, mlflow_obstacle
from .trial import Trial


@dataclass(frozen=True)
class Arm:
    """`obstacle` says why the arm cannot run a plan, and is asked before any call is made."""

    run: Callable[[Trial], None]
    share_of_budget: float = 1
    obstacle: Callable[[Workspace, Plan], str | None] = lambda space, plan: None


def _ours(trial: Trial, method: Method = "rart") -> None:
    space, plan = trial.space, trial.plan
    # As for the peers, the budget ends a search here, unless it has long stopped gaining.
    unbounded: dict[str, Any] = {"max_rounds": min(1000, trial.allowance.limit), "targets": {}}
    unbounded["patience"] = 10
    RART(
        space.meta_judge(),
        space.reflector(),
        method=method,
        seed=plan.seed,
        on_round=lambda ended: trial.choose(ended.best.draft),
        **plan.settings.for_search() | unbounded,
    ).compile(trial.judge(plan.start.rubric), trainset=plan.train, valset=plan.validation)


ARMS = {
    "seed": Arm(lambda trial: None, 0),
    "rart": Arm(_ours),
    "rart-half": Arm(_ours, 0.5),
    "vanilla": Arm(partial(_ours, method="vanilla")),
    "gepa": Arm(partial(gepa, rationales=False), obstacle=gepa_obstacle),
    "gepa-rationales": Arm(partial(gepa, rationales=True), obstacle=gepa_obstacle),
    "mlflow": Arm(mlflow_aligner, obstacle=mlflow_obstacle),
}
