"""The optimizers that an ablation can compare."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from ...optimizers.teleprompter import RART, Method
from .peers import gepa, mlflow_aligner
from .trial import Trial


@dataclass(frozen=True)
class Arm:
    run: Callable[[Trial], None]
    share_of_budget: float = 1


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
    ).compile(space.judge(plan.start.rubric), trainset=plan.train, valset=plan.validation)


ARMS = {
    "seed": Arm(lambda trial: None, 0),
    "rart": Arm(_ours),
    "rart-half": Arm(_ours, 0.5),
    "rart-plain": Arm(partial(_ours, search="plain")),
    "vanilla": Arm(partial(_ours, method="vanilla")),
    "gepa": Arm(partial(gepa, rationales=False)),
    "gepa-rationales": Arm(partial(gepa, rationales=True)),
    "mlflow": Arm(mlflow_aligner),
}
