"""One tuning run: search, register the candidate, measure it on the test split, and report."""

import sys
import time
from collections.abc import Callable, Generator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import cast

from ...data.benchmark import data_digest
from ...data.errors import Stopped
from ...data.files import write_text
from ...data.progress import note
from ...data.rows import Row
from ...models.ledger import Ledger
from ...optimizers.record import Method, Plan, Round, Tuning
from ...optimizers.teleprompter import RART, SearchFailed
from ...programs.export import transcript
from ...programs.frozen import FrozenJudge
from ...reports.before_after import BeforeAfter
from ...reports.expense import Expense
from ...reports.results import Result, described, logged, score_name, usage, usage_metrics
from ...reports.tuned import Tuned
from ...reports.tuning import tuning_report
from ...reports.wording import assigned, rubric_diff
from ...tracking.records import Version, live_number
from ...tracking.store import Run
from ...tracking.traces import log_traces
from ...tracking.versions import Versions
from ..evaluation import test_record
from ..meta_check import last_check
from ..workspace import Workspace
from .cross_validation import cross_validate
from .estimate import serving, test_calls
from .test_split import clause_figures, fault_types_of, tested_sides, week_apart

# A method: it gets the ledger that counts its requests, and what to call as each round ends.
Optimizer = Callable[[Workspace, Plan, Ledger, Callable[[Round], None]], Tuning]


def with_rart(space: Workspace, plan: Plan, _: Ledger, on_round: Callable[[Round], None]) -> Tuning:
    optimizer = RART(
        space.meta_judge(),
        space.reflector(),
        method=cast(Method, plan.method),
        seed=plan.seed,
        rejected=space.project.rejected(plan.criterion),
        on_round=on_round,
        **plan.settings.for_search(),
    )
    trained = {row.id for row in plan.train}
    try:
        tuned = optimizer.compile(
            plan.start.of(space.judge(plan.start.rubric, plan.criterion)),
            trainset=plan.train,
            valset=plan.validation,
            changes=plan.start.changes,
            overlap=any(row.id in trained for row in plan.validation),
        )
    except SearchFailed as failed:
        return failed.tuning
    return vars(tuned)["tuning"]


@dataclass(frozen=True)
class Variant:
    """How a run departs from rart.toml. A `trial` leaves the versions as they are."""

    overrides: Mapping[str, object] = field(default_factory=dict[str, object])
    trial: bool = False
    sweep: Run | None = None
    optimizer: Optimizer = with_rart


def tune(
    space: Workspace, plan: Plan, max_calls: int | None = None, variant: Variant | None = None
) -> Tuned:
    """Run a plan. The result's `as_json()` is also the run's `summary.json`."""
    # Calls are held back for the test split, but the search gets at least half.
    for_search = (
        None if max_calls is None else max(max_calls // 2, max_calls - test_calls(space, plan))
    )
    variant = variant or Variant()
    searched = partial(search, space, plan, max_calls=for_search, optimizer=variant.optimizer)
    return _conduct(space, plan, searched, max_calls, variant)


def record(space: Workspace, plan: Plan, tuning: Tuning) -> Tuned:
    """All of `tune` but the search: log a finished one, register its result, and test that."""

    def replayed(run: Run) -> Tuning:
        for ended in tuning.rounds:
            _log_round(run, plan, ended)
        return tuning

    # Cross-validation would search again, and not as this search did.
    return _conduct(space, replace(plan, cross_validated=False), replayed, None, Variant())


def _conduct(
    space: Workspace,
    plan: Plan,
    searched: Callable[[Run], Tuning],
    max_calls: int | None,
    variant: Variant,
) -> Tuned:
    versions, began = space.versions(plan.criterion, update=not variant.trial), time.monotonic()
    parameters = run_parameters(space, plan) | {"max_calls": max_calls}
    parameters |= {"overrides": overrides} if (overrides := assigned(variant.overrides)) else {}
    others = {k: v for k, v in variant.overrides.items() if k not in ("method", "seed")}
    name = f"{plan.criterion} {plan.method} seed {plan.seed} {assigned(others)}".strip()
    opened = space.store.run("tune", name, parameters, variant.sweep)
    with opened as run, _noting_failure(space, run), Ledger(max_calls).open() as ledger:
        run.text("meta_judge.txt", transcript(space.meta_judge().messages()))
        tuning = searched(run)
        judge = space.frozen(tuning.best, plan.criterion)
        version = None if variant.trial else _register(space, versions, plan, tuning, judge, run)
        test, expense = _test(space, plan, tuning, run, None if variant.trial else versions)
        again = partial(search, space, run=None, max_calls=None, optimizer=variant.optimizer)
        repeats = plan.cross_validated and not tuning.failure
        crossed = cross_validate(space, plan, tuning.best, again) if repeats else None
        types = fault_types_of(space, plan, tuning, test.after) if test.after else {}
        result = Tuned(
            criterion=plan.criterion,
            run_id=run.id,
            version=version and version.number,
            live=live_number(versions.events()),
            start=space.frozen(plan.start, plan.criterion),
            judge=judge,
            tuning=tuning,
            test=test,
            min_recall=plan.settings.min_recall,
            parts=week_apart(plan, test),
            clauses=tuple(clause_figures(judge, test.after.judged) if test.after else ()),
            serving=serving(space, tuning.best, plan.train),
            usage=usage(ledger),
            expense=expense,
            meta_check=last_check(space, space.meta_judge(for_test=True)),
            seconds=round(time.monotonic() - began, 1),
            overrides=variant.overrides,
            cross_validation=crossed,
            export=None if version else _export(space, plan, tuning, test, run),
        )
        run.metrics(usage_metrics(ledger))
        _log_result(run, plan, result)
        shape = space.project.shape(plan.criterion)
        started = [each.number for each in versions.all() if each.judge == result.start]
        page = tuning_report(plan, result, parameters, types, shape, max(started, default=None))
        result = replace(result, report=space.store.publish(run, result.as_json(), page))
    if test.after:
        log_traces(space.store, run, judge, test.after.judged, result.version)
    return result


@contextmanager
def _noting_failure(space: Workspace, run: Run) -> Generator[None]:
    try:
        yield
    except Stopped as error:
        # A cause may quote a row.
        if not space.store.withheld:
            run.tag("failure", str(error)[:1000])
        raise


def search(
    space: Workspace,
    plan: Plan,
    run: Run | None,
    max_calls: int | None,
    optimizer: Optimizer = with_rart,
) -> Tuning:
    """The method's part, with each round logged as it ends. It never sees `plan.test`."""

    def ended(each: Round) -> None:
        if run:
            _log_round(run, plan, each, told=True)

    with Ledger(max_calls, limit=plan.budget or sys.maxsize).open() as ledger:
        found = optimizer(space, replace(plan, test=[]), ledger, ended)
    # Unlike `max_calls`, the plan's budget is meant to end a search, and a rerun gets no further.
    spent = found.stopped == "budget" and ledger.spent == plan.budget
    return replace(found, stopped="spent" if spent else found.stopped, requests=ledger.spent)


def run_parameters(space: Workspace, plan: Plan) -> dict[str, object]:
    settings = plan.settings.model_dump(exclude={"train_rows", "validation_rows", "test_rows"})
    splits: dict[str, list[Row]] = {
        "train": plan.train,
        "validation": plan.validation,
        "test": plan.test,
    }
    models = {role: space.pool.model(role) for role in ("judge", "meta_judge", "reflector")}
    return {
        "criterion": plan.criterion,
        "method": plan.method,
        "seed": plan.seed,
        **{role: model.model for role, model in models.items()},
        **{f"{role}_parameters": model.parameters() for role, model in models.items()},
        "test_meta_judge": space.meta_judge(for_test=True).model().model,
        "data_digest": data_digest(space.rows(plan.criterion)),
        "test_digest": data_digest(plan.test),
        "start_digest": space.frozen(plan.start, plan.criterion).digest[:16],
        **{f"{split}_rows": len(rows) for split, rows in splits.items()},
        "most_rows": [plan.settings.train_rows, plan.settings.validation_rows],
        "budget": plan.budget,
        **({"split": "held-out training"} if plan.test and plan.test[0].split != "test" else {}),
        **settings,
    }


def _register(
    space: Workspace, versions: Versions, plan: Plan, tuning: Tuning, judge: FrozenJudge, run: Run
) -> Version:
    with space.project.lock("versions"):
        origin = f"tuned ({plan.method})"
        return versions.put(judge, plan.guideline, tuning.best.changes, origin, run_id=run.id)


def _export(space: Workspace, plan: Plan, tuning: Tuning, test: BeforeAfter, run: Run) -> str:
    """Write a trial's judge as a file that `rubric import` takes, and give its path."""
    about = {
        "criterion": plan.criterion,
        "run_id": run.id,
        "test_rows": test.n,
        "test_metrics": test.after and test.after.metrics,
        "tuned": True,
        "guideline": plan.guideline,
        "changes": [asdict(change) for change in tuning.best.changes],
    }
    text = space.frozen(tuning.best, plan.criterion).exported("json", about)
    run.text("judge.json", text)
    write_text(path := space.project.state / "trials" / f"{run.id}.json", text)
    return str(path)


def _test(
    space: Workspace, plan: Plan, tuning: Tuning, run: Run, versions: Versions | None
) -> tuple[BeforeAfter, Expense | None]:
    sides: dict[str, Result] = {}
    spent: dict[str, Expense | None] = {}
    for side, judge, result, expense in tested_sides(space, plan, tuning):
        spent[side] = expense
        sides[side], artifact = result, f"test/{side}.json"
        run.metrics(result.headline(f"test_{side}"))
        run.json(artifact, result.stored())
        # Figures on labels alone must not replace a version's full ones.
        if versions and side != "uncut":
            for version in versions.all():
                if version.judge == judge:
                    versions.record_test(version, test_record(result, run.id, artifact))
    return BeforeAfter(len(plan.test), sides), spent.get("after")


def _log_round(run: Run, plan: Plan, ended: Round, *, told: bool = False) -> None:
    folder, candidate = f"rounds/{ended.number:02}", ended.candidate
    weights, scale = plan.settings.weights, plan.validation[0].on_scale
    values: dict[str, float | None] = {"val_best_rank": ended.best.rank, "val_calls": ended.calls}
    # The last value of each is the result's, by which runs are compared.
    values |= {f"val_best_{n}": ended.best.metrics.get(n) for n in (scale.headline, "recall")}
    if candidate:
        values |= logged("val", candidate.metrics, weights, scale)
        values |= {"val_rank": candidate.rank, "val_errors": candidate.errors}
    run.metrics(values, ended.number)
    if draft := candidate.draft if candidate else ended.parent:
        run.text(f"{folder}/rubric.md", draft.rubric)
    if draft and ended.parent:
        run.text(
            f"{folder}/diff.txt", rubric_diff(ended.parent.rubric, draft.rubric, "before", "after")
        )
        run.json(f"{folder}/focus.json", [described(item) for item in ended.focus])
        run.json(f"{folder}/rejected.json", ended.rejections)
    if told:
        note(f"Round {ended.number}: {ended.outcome}")


def _log_result(run: Run, plan: Plan, result: Tuned) -> None:
    after, gain = result.test.after, result.test.gain
    run.metrics({"used_seconds": result.seconds, "used_characters": len(result.rubric)})
    run.metrics({"used_search_requests": result.tuning.requests})
    run.columns.append(f"val_best_{result.scale.headline}")
    if after and gain:
        score, name = gain["score"], f"test_gain_{after.score_name}"
        run.metrics({name: score.value, name.replace("score", "p"): score.p})
        run.metrics({f"test_gain_{result.scale.headline}": gain[result.scale.headline].value})
        run.tag("score_name", after.score_name)
    if result.expense:
        run.metrics(result.expense.metrics())
    if result.version:
        run.tag("version", result.version)
    run.tag("stopped", result.stopped)
    if result.worse:
        run.tag("worse", "true")
    run.text("rubric.md", result.rubric)
    scale = result.judge.shape.scale
    if (crossed := result.cross_validation) and crossed.after and crossed.gain:
        name = score_name(
            plan.settings.weights, scale, crossed.after[scale.reasoned].value is not None
        )
        run.metrics({f"cv_gain_{name}": crossed.gain["score"].value, "cv_rows": crossed.n})
    run.describe(result.answer, result.headline, scale.headline)
