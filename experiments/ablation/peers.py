"""DSPy's GEPA and MLflow's aligner, set up to tune our judge on our terms.

They use the same template, models and cache as RART. They score row by row, and so cannot hold a
recall floor; to make up for that, their choice among the rubrics that they validate is made by
RART's rule.
"""

import json
from collections.abc import Generator, Mapping
from contextlib import contextmanager
from typing import Any

import dspy

from ...data.criteria import Shape
from ...data.errors import Stopped
from ...data.progress import bar
from ...data.rows import Row
from ...integrations.gepa import Proposal, gepa_options, without_printing
from ...lifecycle.tuning.plan import Plan
from ...lifecycle.workspace import Workspace
from ...metrics.alignment import alignment
from ...models.ledger import BudgetSpent
from ...optimizers.edits import Draft
from ...optimizers.evaluator import Evaluator
from ...optimizers.objective import beats_chance, objective, shortfall
from ...programs.judge import normal_rubric
from ...programs.runtime import quote
from .trial import Trial

_dspy: Any = dspy
_MLFLOW_LEAST_TRACES = 10


def gepa_obstacle(space: Workspace, plan: Plan) -> str | None:
    """Why GEPA cannot tune this criterion here, if it cannot."""
    own = space.settings.criteria.get(plan.criterion)
    if space.project.shape(plan.criterion) != Shape() or (own and (own.template or own.program)):
        return "it is set up only for PASS and FAIL on a context and an output, in rart's template"
    return None


def mlflow_obstacle(space: Workspace, plan: Plan) -> str | None:
    few = len(plan.validation) < _MLFLOW_LEAST_TRACES
    needs = f"it needs {_MLFLOW_LEAST_TRACES} validation rows, and there are {len(plan.validation)}"
    return gepa_obstacle(space, plan) or (needs if few else None)


def gepa(trial: Trial, *, rationales: bool) -> None:
    def metric(gold: Any, pred: Any, *_: Any) -> dspy.Prediction:
        right = getattr(pred, "label", None) == gold.label
        feedback = f"{'Right' if right else 'Wrong'}: people labelled this {gold.label}."
        if rationales and gold.rationale:
            feedback += f" Their reason: {gold.rationale}"
        return dspy.Prediction(score=float(right), feedback=feedback)

    def examples(rows: list[Row]) -> list[dspy.Example]:
        return [_dspy.Example(**row.stored()).with_inputs("context", "output") for row in rows]

    plan = trial.plan
    with _set_up(trial) as options:
        _dspy.GEPA(metric, **options).compile(
            trial.judge(plan.start.rubric),
            trainset=examples(plan.train),
            valset=examples(plan.validation),
        )


def mlflow_aligner(trial: Trial) -> None:
    """MLflow's GEPA aligner. It takes one set of traces, to learn from and to choose by.

    It gets the validation rows, so that a full pass costs it what one costs the others.
    """
    from mlflow.genai.judges.optimizers import GEPAAlignmentOptimizer

    from ...integrations.genai import JudgeScorer

    space, plan = trial.space, trial.plan

    class Scorer(JudgeScorer):
        def __call__(self, *, inputs: Any = None, outputs: Any = None, **_: Any) -> Any:
            # The aligner hands over a trace's inputs as text.
            return super().__call__(inputs={"context": json.loads(inputs)}, outputs=outputs)

    def scorer(rubric: str) -> Scorer:
        make: Any = Scorer
        return make(trial.judge(rubric).freeze(), space.pool.model("judge"), name="label")

    class Aligner(GEPAAlignmentOptimizer):
        def _create_judge_from_dspy_program(
            self, optimized_program: Any, original_judge: Any
        ) -> Any:
            return scorer(optimized_program.signature.instructions)

    with _set_up(trial) as options:
        # The model's name is only a label: `options` gives the aligner our reflector.
        aligner = Aligner("openai:/reflector", options["max_metric_calls"], options)
        aligner.align(scorer(plan.start.rubric), [assessed_trace(row) for row in plan.validation])


@contextmanager
def _set_up(trial: Trial) -> Generator[dict[str, Any]]:
    """GEPA's options. While they are in use, its several lines of output for each step are off."""
    judge, reflector = trial.space.pool.model("judge"), trial.space.pool.model("reflector")
    watcher, proposal = _Watcher(trial), Proposal(reflector)
    try:
        with watcher.progress, without_printing():
            yield gepa_options(judge, proposal) | {
                # A repeated request is free, so GEPA's own count must not be what stops it.
                "max_metric_calls": 20 * trial.allowance.limit,
                "seed": trial.plan.seed,
                "gepa_kwargs": {"callbacks": [watcher], "stop_callbacks": [watcher]},
            }
    except Exception:
        # GEPA and MLflow wrap or swallow our errors, so ask the sources what went wrong.
        if not watcher(None):
            raise
    watcher(None)
    if proposal.failure and not proposal.answered:
        raise Stopped(f"The reflector gave GEPA no usable reply: {proposal.failure}")


class _Watcher:
    """Follows GEPA's validations, and stops it when the budget is spent."""

    def __init__(self, trial: Trial) -> None:
        self._trial, self._best = trial, (-2.0, -2.0)
        self.progress = bar("Searching", trial.allowance.limit, "call")
        self._evaluator = Evaluator(trial.judge(trial.plan.start.rubric), None)

    def __call__(self, gepa_state: object) -> bool:
        self.progress.update(self._trial.allowance.spent - self.progress.n)
        for role in ("judge", "reflector"):
            self._trial.space.pool.model(role).endpoint.raise_if_stopped()
        return self._trial.allowance.exhausted

    def on_valset_evaluated(self, event: Mapping[str, Any]) -> None:
        trial, settings = self._trial, self._trial.plan.settings
        rubric = normal_rubric(next(iter(event["candidate"].values())))
        try:
            judged = self._evaluator.labels(Draft(rubric), trial.plan.validation, "")
        except BudgetSpent:
            return
        scale, outcomes = judged[0].row.on_scale, (item.outcome for item in judged)
        metrics = alignment(outcomes, settings.weights, errors_as_misses=True, scale=scale)
        rank = -shortfall(metrics, settings), objective(judged)
        if rank > self._best and (beats_chance(metrics, scale) or not trial.path):
            self._best = rank
            trial.choose(Draft(rubric))


def assessed_trace(row: Row) -> Any:
    """A trace with a person's assessment, made in memory."""
    from mlflow import entities

    made: Any = entities
    trace_id = f"tr-{row.subject[:32]}"
    fields = {
        "traceRequestId": trace_id,
        "spanInputs": quote(row.context),
        "spanOutputs": row.output,
    }
    span = {
        "name": "item",
        "trace_id": trace_id,
        "span_id": row.subject[:16],
        "parent_span_id": None,
        "start_time_unix_nano": 0,
        "status": {"code": "OK"},
        "attributes": {f"mlflow.{name}": json.dumps(value) for name, value in fields.items()},
    }
    person = made.AssessmentSource("HUMAN", "rater")
    feedback = made.Feedback("label", row.label == "PASS", source=person, rationale=row.rationale)
    place = made.TraceLocation.from_experiment_id("0")
    info = made.TraceInfo(trace_id, place, 0, made.TraceState.OK, assessments=[feedback])
    return made.Trace(info, made.TraceData([made.Span.from_dict(span)]))
