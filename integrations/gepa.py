"""DSPy's GEPA and MLflow's aligner, on our models and on any judge.

They score row by row, and so cannot hold a floor on recall. So each rubric that they validate is
entered in a `Contest`, which chooses as RART does.
"""

import json
import logging
import sys
from collections import Counter
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from dataclasses import replace
from functools import cache
from io import StringIO
from typing import Any

import dspy

from ..data.errors import InputError, RartError
from ..data.progress import bar
from ..data.rows import Row
from ..lifecycle.importing import changes_between
from ..models.internals import gepa_proposer
from ..models.ledger import exhausted
from ..models.loop import run
from ..models.model import Model
from ..models.replies import Failure, Reply, text_messages
from ..optimizers.edits import Draft, Refused
from ..optimizers.guards import Guards
from ..optimizers.record import Tuning
from ..optimizers.search import Contest
from ..programs.adapter import Fields, PinnedModule, object_schema
from ..programs.clauses import clauses
from ..programs.frozen import FrozenJudge
from ..programs.judge import Judge, normal_rubric
from ..programs.runtime import quote, read_object

_dspy: Any = dspy


def with_gepa(
    contest: Contest, reflector: Model, rejected: Sequence[str], *, rationales: bool = True
) -> Tuning:
    plan, watcher = contest.plan, _Watcher(contest, reflector, contest.plan.train, rejected)
    shape = contest.evaluator.student.shape
    rows = {row.id: row for row in (*plan.train, *plan.validation)}

    def metric(gold: Any, pred: Any, *_: Any) -> dspy.Prediction:
        row = rows[gold["id"]]
        right = getattr(pred, "label", None) == row.label
        feedback = f"{'Right' if right else 'Wrong'}: people labelled this {row.label}."
        if rationales and row.rationale:
            feedback += f" Their reason: {row.rationale}"
        return dspy.Prediction(score=float(right), feedback=feedback)

    def examples(some: Sequence[Row]) -> list[dspy.Example]:
        made = (_dspy.Example({**row.inputs, "id": row.id}) for row in some)
        return [each.with_inputs(*shape.inputs.names) for each in made]

    signature = Judge(inputs=shape.inputs.names, scale=shape.scale).predict.signature
    student = _Student(signature, plan.start.rubric)
    student.predict.lm, student.frozen = watcher.model, watcher.frozen
    student.adapter = _dspy.settings.adapter
    sets = {"trainset": examples(plan.train), "valset": examples(plan.validation)}
    return watcher.watch(lambda options: _dspy.GEPA(metric, **options).compile(student, **sets))


def with_mlflow_aligner(contest: Contest, reflector: Model, rejected: Sequence[str]) -> Tuning:
    """MLflow's GEPA aligner. It takes one set of traces, to learn from and to choose by.

    It gets the validation rows, so that a full pass costs it what one costs the others.
    """
    from mlflow.genai.judges.optimizers import GEPAAlignmentOptimizer

    from .genai import JudgeScorer

    plan, watcher = contest.plan, _Watcher(contest, reflector, contest.plan.validation, rejected)

    class Scorer(JudgeScorer):
        def __call__(self, *, inputs: Any = None, outputs: Any = None, **_: Any) -> Any:
            # The aligner hands over a trace's inputs as text.
            return super().__call__(inputs={"context": json.loads(inputs)}, outputs=outputs)

    def scorer(rubric: str) -> Scorer:
        make: Any = Scorer
        return make(watcher.frozen(rubric), watcher.model, name="label")

    class Aligner(GEPAAlignmentOptimizer):
        def _create_judge_from_dspy_program(
            self, optimized_program: Any, original_judge: Any
        ) -> Any:
            return scorer(optimized_program.signature.instructions)

    def align(options: dict[str, Any]) -> None:
        # The model's name is only a label: `options` gives the aligner our reflector.
        aligner = Aligner("openai:/reflector", options["max_metric_calls"], options)
        aligner.align(scorer(plan.start.rubric), [assessed_trace(row) for row in plan.validation])

    return watcher.watch(align)


class _Student(PinnedModule):
    """Any judge as one predictor, so that GEPA rewrites its rubric and nothing else."""

    role = "judge"
    frozen: Callable[[str], FrozenJudge]
    adapter: dspy.Adapter | None

    def forward(self, **inputs: Any) -> dspy.Prediction:
        return self._predict(**inputs)

    async def reply(
        self,
        model: Model,
        instruction: str,
        demos: Sequence[Fields],
        inputs: Fields,
        options: Fields,
    ) -> dict[str, Any] | Failure:
        # A user's program runs on its own adapter, and not on the one that called this.
        with _dspy.context(adapter=self.adapter, trace=None):
            found = await self.frozen(instruction).verdict(model, inputs)
        if found.label == "ERROR":
            return Failure(found.reason)
        return {"label": found.label, "reason": found.reason, **(found.more or {})}


class _Watcher:
    """Guards the rows that GEPA `reads`, follows its validations, and stops it at the budget."""

    def __init__(
        self, contest: Contest, reflector: Model, reads: Sequence[Row], rejected: Sequence[str]
    ) -> None:
        self._contest, self._proposal = contest, Proposal(reflector, self._check)
        self._guards = Guards(reads, contest.plan.settings, rejected)
        self._error: RartError | None = None
        self._stderr = sys.stderr
        self.model, self.frozen = contest.evaluator.student.model(), cache(self._frozen)

    def watch(self, optimize: Callable[[dict[str, Any]], object]) -> Tuning:
        plan, proposal = self._contest.plan, self._proposal
        options = gepa_options(self.model, proposal) | {
            # A repeated request is free, so with a budget GEPA's own count must not stop it.
            "max_metric_calls": 20 * plan.budget if plan.budget else plan.verdicts,
            "seed": plan.seed,
            "gepa_kwargs": {"callbacks": [self], "stop_callbacks": [self]},
        }
        self._progress = bar("Searching", plan.budget or plan.verdicts, "call")
        try:
            with self._progress, without_printing():
                optimize(options)
        except Exception:
            # GEPA and MLflow wrap or swallow our errors, so ask the sources what went wrong.
            if not self(None):
                raise
        cut = self(None)
        if proposal.failure and not proposal.answered:
            cause = f"The reflector gave no usable reply: {proposal.failure}"
            return self._contest.ended("failed", cause)
        refused = (
            f"{count} of GEPA's rubrics were refused, because {cause}."
            for cause, count in proposal.refusals.items()
        )
        return replace(self._contest.ended("budget" if cut else "spent"), warnings=tuple(refused))

    def __call__(self, gepa_state: object) -> bool:
        self._progress.update(self._contest.ledger.spent - self._progress.n)
        for model in (self.model, self._proposal.model):
            model.endpoint.raise_if_stopped()
        if self._error and not exhausted():
            raise self._error
        return exhausted()

    def on_valset_evaluated(self, event: Mapping[str, Any]) -> None:
        plan, rubric = self._contest.plan, self._rubric(next(iter(event["candidate"].values())))
        try:
            # GEPA may write a slot that nothing fills.
            with suppress(InputError), redirect_stderr(self._stderr):
                if rubric != plan.start.rubric:
                    changes = changes_between(plan.guideline, rubric, plan.start.changes)
                    self._contest.enter(Draft(rubric, changes))
        except RartError as error:
            self._error = error

    def _check(self, instruction: str) -> None:
        start, rubric = self._contest.plan.start.rubric, self._rubric(instruction)
        self._guards.check_rewrite(start, rubric, changes_between(start, rubric))

    def _frozen(self, instruction: str) -> FrozenJudge:
        return Draft(self._rubric(instruction)).of(self._contest.evaluator.student).freeze()

    def _rubric(self, instruction: str) -> str:
        """With any locked clause that GEPA has left out."""
        kept = {clause.text for clause in clauses(instruction)}
        locked = (c.text for c in clauses(self._contest.plan.start.rubric) if c.locked)
        return normal_rubric("\n\n".join([instruction, *(t for t in locked if t not in kept)]))


def gepa_options(student: Model, proposal: "Proposal") -> dict[str, Any]:
    return {
        "reflection_lm": proposal.model,
        "instruction_proposer": gepa_proposer(proposal),
        "num_threads": student.endpoint.settings.concurrency,
    }


@contextmanager
def without_printing() -> Generator[None]:
    """GEPA prints several lines for each step."""
    logging.disable(logging.ERROR)
    try:
        with redirect_stdout(StringIO()), redirect_stderr(StringIO()):
            yield
    finally:
        logging.disable(logging.NOTSET)


class Proposal(dspy.Adapter):
    """Sends GEPA's own reflection prompt with a JSON schema, as RART's reflector gets one.

    `check` raises `Refused` for an instruction that GEPA must not build on.
    """

    def __init__(self, model: Model, check: Callable[[str], None]) -> None:
        super().__init__()
        self.model, self.answered, self._check = model, False, check
        self.refusals = Counter[str]()
        self.failure: str | None = None

    def __call__(
        self,
        lm: dspy.BaseLM,
        lm_kwargs: dict[str, Any],
        signature: type[dspy.Signature],
        demos: list[dict[str, Any]],
        inputs: dict[str, Any],
    ) -> list[dict[str, Any]]:
        messages = text_messages(_dspy.JSONAdapter().format(signature, demos, inputs))
        # A small model would write on until it is cut off, and the proposal would be lost.
        brief = self.model.profile.needs_help
        text, options = ({"maxLength": 600}, {"max_tokens": 320}) if brief else ({}, {})
        schema = object_schema(new_instruction={"type": "string", **text})
        found = run(self.model.ask(messages, schema, _new_instruction, options))
        if isinstance(found, Failure):
            self.failure = found.cause
            return [{"new_instruction": inputs["current_instruction"]}]
        self.answered = True
        try:
            self._check(found)
        except Refused as cause:
            self.refusals[str(cause)] += 1
            return [{"new_instruction": inputs["current_instruction"]}]
        return [{"new_instruction": found}]


def _new_instruction(reply: Reply) -> str:
    text = read_object(reply.text)[0].get("new_instruction")
    if not isinstance(text, str) or not text.strip():
        raise ValueError("the reply has no new_instruction")
    return text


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
