"""Tunes under other settings than rart.toml's: one, a sweep of them, or the ablation's sweep."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any

from ..data.errors import InputError, Stopped, suggest
from ..data.progress import note
from ..data.sampling import redrawn, require_both_labels, sample
from ..lifecycle.tuning.plan import Plan, plan_tune
from ..lifecycle.tuning.tune import Variant, tune
from ..lifecycle.workspace import Workspace
from ..models.ledger import Ledger
from ..optimizers.edits import Draft
from ..programs.judge import normal_rubric
from ..reports.comparison import comparison_report
from ..reports.swept import Swept
from ..reports.tuned import Tuned
from ..reports.wording import assigned
from ..tracking.store import Run
from .compare import compare
from .methods import METHODS, check_method
from .overrides import BUDGET, METHOD, SEED, with_overrides

# Each arm's method, and its share of the budget.
ARMS = {
    "seed": ("vanilla", 0),
    "rart": ("rart", 1),
    "rart-half": ("rart", 0.5),
    "vanilla": ("vanilla", 1),
    "gepa": ("gepa-labels", 1),
    "gepa-rationales": ("gepa", 1),
    "examples": ("examples", 1),
    "mlflow": ("mlflow", 1),
}


@dataclass(frozen=True)
class Prepared:
    """A tune that has been checked, with a workspace on its own settings."""

    space: Workspace
    plan: Plan
    overrides: Mapping[str, object]

    def __post_init__(self) -> None:
        check_method(self.space, self.plan)


def prepare(
    space: Workspace,
    criterion: str,
    overrides: Mapping[str, object],
    method: str = "rart",
    seed: int = 0,
    from_version: int | None = None,
) -> Prepared:
    """No call is made. On other settings the workspace is a new one, which the tune closes."""
    varied = space
    if (settings := with_overrides(space.settings, overrides)) is not space.settings:
        varied = Workspace(replace(space.project, settings=settings))
        vars(varied).update(benchmark=space.benchmark, store=space.store)
    chosen: dict[str, Any] = {METHOD: method, SEED: seed, BUDGET: None, **overrides}
    method = str(chosen[METHOD])
    plan = plan_tune(varied, criterion, method, chosen[SEED], settings.tune, from_version)
    return Prepared(varied, replace(plan, budget=chosen[BUDGET]), overrides)


def prepare_ablation(
    space: Workspace, criterion: str, arms: Sequence[str], seeds: int, budget: int, *, test: bool
) -> list[Prepared]:
    """Every arm starts from the guideline, and each seed deals train and validation afresh.

    With `test` off, a third of the training rows stand in for the test split.
    """
    for arm in (arm for arm in arms if arm not in ARMS):
        raise InputError(f"`{arm}` is no arm.{suggest(arm, ARMS)} Choose from {', '.join(ARMS)}.")
    # The budget ends a search here, unless it has long stopped gaining.
    usual = space.settings.tune.model_copy(update={"targets": {}, "patience": 10})
    first = plan_tune(space, criterion, "rart", 0, usual, cross_validate=False)
    first = replace(first, start=Draft(normal_rubric(first.guideline)))
    pool, runs = space.rows(criterion, "train"), list[Prepared]()
    if not test:
        pool, held_out = redrawn(pool[len(pool) // 3 :], pool[: len(pool) // 3], -1)
        first = replace(first, test=sample(held_out, usual.test_rows, 0))
    for seed in range(seeds):
        train, validation = redrawn(pool, space.rows(criterion, "validation"), seed)
        for name, rows in (("train", train), ("validation", validation)):
            require_both_labels(rows, f"At seed {seed}, the {name} split of `{criterion}`")
        train = sample(train, usual.train_rows, seed)
        validation = sample(validation, usual.validation_rows, seed)
        dealt = replace(first, seed=seed, train=train, validation=validation)
        for arm in dict.fromkeys(["seed", *arms]):
            method, share = ARMS[arm]
            rounds = usual.max_rounds if method == "examples" else min(1000, budget)
            settings = usual.model_copy(update={"max_rounds": rounds if share else 0})
            allowed = max(1, int(budget * share)) if share else None
            plan = replace(dealt, method=method, settings=settings, budget=allowed)
            runs.append(
                Prepared(space, plan, {"arm": arm.replace("seed", "guideline"), SEED: seed})
            )
    return runs


def tune_once(
    space: Workspace, one: Prepared, max_calls: int | None = None, parent: Run | None = None
) -> Tuned:
    """A sweep's run is a trial, and so is a judge with another model than the project's.

    As a version, that would look to the next command as if rart.toml had changed.
    """
    with nullcontext(space) if one.space is space else one.space as varied:
        start = one.plan.start, one.plan.criterion
        trial = bool(parent) or space.frozen(*start) != varied.frozen(*start)
        variant = Variant(one.overrides, trial, parent, METHODS[one.plan.method])
        return tune(varied, one.plan, max_calls, variant)


def sweep(space: Workspace, runs: Sequence[Prepared], max_calls: int | None = None) -> Swept:
    """Trials of one criterion under one parent run. One that stops does not stop the others."""
    criterion = runs[0].plan.criterion
    values = {key: [str(run.overrides[key]) for run in runs] for key in runs[0].overrides}
    parameters = {f"set.{key}": ", ".join(dict.fromkeys(each)) for key, each in values.items()}
    parameters |= {"criterion": criterion, "runs": str(len(runs))}
    done: list[Tuned] = []
    stopped: list[str] = []
    with space.store.run("sweep", f"{criterion} sweep", parameters) as run, Ledger().open() as used:
        for at, one in enumerate(runs):
            note(f"Run {at + 1} of {len(runs)}: {assigned(one.overrides)}")
            share = max_calls and (max_calls - used.calls) // (len(runs) - at)
            try:
                done.append(tune_once(space, one, share, run))
            except Stopped as error:
                stopped.append(f"{assigned(one.overrides)}: {error}")
        found = compare(space.store, space.benchmark, [run.id])
        result = Swept(run.id, tuple(done), found, tuple(stopped))
        if board := next(iter(found.boards), None):
            run.tag("winner", board.best.run_id)
            run.describe(found.answer, board.figure(board.best).value, board.scale.headline)
        else:
            run.describe(found.answer)
        report = space.store.publish(run, result.as_json(), comparison_report(found))
    return replace(result, report=report)
