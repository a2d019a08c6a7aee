"""Running each arm at each seed, as nested MLflow runs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from ...data.errors import InputError
from ...data.progress import note
from ...data.sampling import redrawn, require_both_labels, sample
from ...lifecycle.evaluation import describe, measure
from ...lifecycle.tuning.estimate import FORECAST_KEYS, estimate, test_calls
from ...lifecycle.tuning.plan import Plan, plan_tune
from ...lifecycle.tuning.tune import run_parameters
from ...lifecycle.workspace import Workspace
from ...models.ledger import Ledger
from ...optimizers.edits import Draft
from ...optimizers.evaluator import Evaluator
from ...optimizers.forms import Whole
from ...optimizers.guards import Guards
from ...programs.judge import normal_rubric
from ...reports.ablation import CUT, ablation_report, arm_name, study_answer
from ...reports.results import Result, usage_metrics
from ...reports.sentences import performance
from ...tracking.store import Run
from .arms import ARMS
from .summary import Cell, summarise
from .trial import Trial


@dataclass(frozen=True)
class Study:
    """`plans` has one plan for each criterion and seed. `budget` is for each arm in each plan."""

    plans: list[Plan]
    arms: list[str]
    budget: int
    test: bool


def plan_study(
    space: Workspace,
    criteria: Sequence[str],
    arms: Sequence[str],
    seeds: int,
    budget: int,
    *,
    test: bool = True,
) -> Study:
    """Every arm starts from the guideline. Each seed deals train and validation afresh.

    With `test` off, a third of the training rows stand in for the test split, which is then
    left unseen while a search or a setting is being chosen.
    """
    settings, plans = space.settings.tune, list[Plan]()
    for criterion in criteria:
        first = plan_tune(space, criterion, "rart", 0, settings, cross_validate=False)
        pool = space.rows(criterion, "train")
        if not test:
            third = len(pool) // 3
            pool, held_out = redrawn(pool[third:], pool[:third], -1)
            first = replace(first, test=sample(held_out, settings.test_rows, 0))
        for seed in range(seeds):
            train, validation = redrawn(pool, space.rows(criterion, "validation"), seed)
            for name, rows in (("train", train), ("validation", validation)):
                require_both_labels(rows, f"At seed {seed}, the {name} split of `{criterion}`")
            plans.append(
                replace(
                    first,
                    seed=seed,
                    start=Draft(normal_rubric(first.guideline)),
                    train=sample(train, settings.train_rows, seed),
                    validation=sample(validation, settings.validation_rows, seed),
                )
            )
    for plan in plans:
        _refuse_what_cannot_run(space, plan, arms)
    return Study(plans, list(dict.fromkeys(["seed", *arms])), budget, test)


def _refuse_what_cannot_run(space: Workspace, plan: Plan, arms: Sequence[str]) -> None:
    obstacles = {name: ARMS[name].obstacle(space, plan) for name in arms}
    if refused := next((name for name in arms if obstacles[name]), None):
        able = ",".join(name for name in arms if not obstacles[name]) or "rart,vanilla"
        raise InputError(
            f"The arm `{refused}` cannot tune `{plan.criterion}`: {obstacles[refused]}. "
            f"Run the others with --arms {able}"
        )


def estimate_study(space: Workspace, study: Study) -> dict[str, Any]:
    """Calls, tokens and cost by role, if every budget is spent and nothing is cached."""
    total: dict[str, dict[str, Any]] = {}
    for plan in study.plans:
        # Each arm is measured on the test rows once, and the curve measures some rubrics again.
        measured = test_calls(space, plan) // 2 + len(plan.validation)
        calls = sum(int(study.budget * ARMS[arm].share_of_budget) + measured for arm in study.arms)
        usual = estimate(space, plan, None)
        scale = calls / usual.calls
        for role, own in usual.usage.items():
            used = {key: vars(own)[key] for key in FORECAST_KEYS}
            sums = total.setdefault(role, dict.fromkeys(used, 0))
            for name, value in used.items():
                scaled = value and (value * scale if name == "cost" else round(value * scale))
                sums[name] = None if scaled is None else sums[name] + scaled
    return {"calls": {role: used["calls"] for role, used in total.items()}, "usage": total}


def run_study(space: Workspace, study: Study) -> dict[str, Any]:
    """Run again after a kill, it replays finished calls from the cache and gets the same result."""
    seeds = len({plan.seed for plan in study.plans})
    parameters = {
        "arms": ", ".join(study.arms),
        "seeds": seeds,
        "budget": study.budget,
        "rows": "test" if study.test else "held-out training",
    }
    parameters |= {
        role: space.pool.model(role).model for role in ("judge", "meta_judge", "reflector")
    }
    cells: list[Cell] = []
    with space.store.run("ablation", "ablation", parameters) as run, Ledger().open() as ledger:
        for plan in study.plans:
            for arm in study.arms:
                cells += _run_cell(space, plan, arm, study.budget, run)
        settings = space.settings.tune
        criteria = summarise(cells, settings.weights, study.budget, settings.min_recall)
        summary = {
            "run_id": run.id,
            **parameters,
            "criteria": criteria,
            **ledger.summary(("judge", "meta_judge", "reflector")),
        }
        summary["answer"] = study_answer(criteria)
        run.describe(study_answer(criteria))
        run.metrics(usage_metrics(ledger))
        page = ablation_report(summary, {cell.criterion: cell.scale for cell in cells})
        return summary | {"report": space.store.publish(run, summary, page)}


def _run_cell(space: Workspace, plan: Plan, arm: str, budget: int, parent: Run) -> list[Cell]:
    name = f"{plan.criterion}, {arm_name(arm)}, random seed {plan.seed}"
    scale = space.project.shape(plan.criterion).scale
    trial = Trial(space, plan, Ledger(limit=max(1, int(budget * ARMS[arm].share_of_budget))))
    parameters = run_parameters(space, plan) | {"method": arm, "budget": trial.allowance.limit}
    with space.store.run(
        "arm", f"{plan.criterion} {arm} seed {plan.seed}", parameters, parent
    ) as run:
        with trial.allowance.open():
            ARMS[arm].run(trial)
        if arm != "seed" and not trial.path:
            note(f"{name}: the budget did not cover one pass over validation. Raise --budget.")
        # Not charged to the arm: the curve scores every arm's choices alike, reasons included.
        curve: list[tuple[int, float]] = []
        validated: list[Result] = []
        for calls, draft in [(0, plan.start), *trial.path[1:]]:
            validated.append(measure(space, trial.frozen(draft), plan.validation, name))
            curve.append((calls, validated[-1].metrics["score"].value or 0))
            run.metrics({f"val_{validated[-1].score_name}": curve[-1][1]}, calls)
        draft = trial.draft
        judges = {arm: trial.frozen(replace(draft, cutoffs={}))}
        if plan.settings.calibrates(space.pool.model("judge").profile) and scale.binary:
            evaluator, rows = (
                Evaluator(trial.judge(draft.rubric), None),
                (plan.train, plan.validation),
            )
            draft = Whole(evaluator, Guards((), plan.settings), *rows, plan.settings).fitted(draft)
            judges[arm + CUT] = trial.frozen(draft)
        cells: list[Cell] = []
        for label, judge in judges.items():
            result = measure(space, judge, plan.test, f"{name}, test")
            side = "after" if label == arm else "cut"
            run.metrics(result.headline(f"test_{side}"))
            run.json(f"test/{side}.json", result.stored())
            spent = trial.allowance.spent
            about = (plan.criterion, label, plan.seed, result, spent, draft.rubric)
            cells.append(Cell(*about, curve, validated, scale))
        last = cells[-1].result
        said = (
            f"After {trial.allowance.spent} calls, the judge {performance(scale, last.outcomes)}."
        )
        describe(run, said, last)
        run.metrics({"used_calls": trial.allowance.spent, "used_characters": len(draft.rubric)})
        run.text("rubric.md", draft.rubric)
    note(f"{name}: {trial.allowance.spent} calls, validation score {curve[-1][1]:.2f}")
    return cells
