"""The optimizers that an ablation can compare."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from ...lifecycle.workspace import Workspace
from ...optimizers.teleprompter import RART, Method
from ..plan import Plan
from .peers import gepa, gepa_obstacle, mlflow_aligner, mlflow_obstacle
from .trial import Trial


@dataclass(frozen=True)
class Arm:
    """`obstacle` says why the arm cannot run a plan, and is asked before any call is made."""

    run: Callable[[Trial], None]
    share_of_budget: float = 1
    obstacle: Callable[[Workspace, Plan], str | None] = lambda space, plan: None


def _ours(trial: Trial, method: Method = "rart", **settings: Any) -> None:
    space, plan = trial.space, trial.plan
    # Only the budget ends a search here, as it does for the peers.
    unbounded: dict[str, Any] = {"max_rounds": min(1000, trial.allowance.limit), "targets": {}}
    unbounded["patience"] = None
    RART(
        space.meta_judge(),
        space.reflector(),
        method=method,
        seed=plan.seed,
        on_round=lambda ended: trial.choose(ended.best.draft),
        **plan.settings.for_search() | unbounded | settings,
    ).compile(trial.judge(plan.start.rubric), trainset=plan.train, valset=plan.validation)


ARMS = {
    "seed": Arm(lambda trial: None, 0),
    "rart": Arm(_ours),
    "rart-half": Arm(_ours, 0.5),
    "rart-plain": Arm(partial(_ours, search="plain")),
    "vanilla": Arm(partial(_ours, method="vanilla")),
    "gepa": Arm(partial(gepa, rationales=False), obstacle=gepa_obstacle),
    "gepa-rationales": Arm(partial(gepa, rationales=True), obstacle=gepa_obstacle),
    "mlflow": Arm(mlflow_aligner, obstacle=mlflow_obstacle),
}
