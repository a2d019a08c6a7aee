"""rart in MLflow's GenAI tools: a frozen judge as a scorer, and RART as an aligner."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import dspy
from mlflow import entities
from mlflow.genai.judges import base
from mlflow.genai.scorers.base import ScorerKind
from mlflow.genai.utils import trace_utils
from pydantic import PrivateAttr

from ..data.errors import InputError
from ..data.progress import note
from ..data.readers.read_options import Record
from ..data.readers.traces import assessments, traced_item
from ..data.scales import Scale
from ..optimizers.teleprompter import RART
from ..programs.frozen import FrozenJudge
from ..programs.judge import Judge
from ..programs.metric import ServedJudge
from ..programs.program import Parts, label_on
from .mlflow_judge import VARIABLES, MlflowJudge, lm_of, with_instructions

_traces: Any = trace_utils
_FIELDS = {"inputs": "the context", "outputs": "the output"}


class JudgeScorer(base.Judge):
    """A frozen judge for `mlflow.genai.evaluate`. Its value is True for a PASS.

    The context is all of `inputs`, or `inputs["context"]` where that is the only input. Unlike
    `make_judge`, it puts no text of MLflow's around the prompt. What is not given is taken from
    `trace`. An item that the gate would refuse raises `InputError`.
    """

    _served: ServedJudge = PrivateAttr()

    def __init__(
        self, judge: FrozenJudge | str | Path, lm: dspy.BaseLM | None = None, *, name: str
    ) -> None:
        super().__init__(name=name)
        self._served = ServedJudge(judge, lm)

    @property
    def served(self) -> ServedJudge:
        return self._served

    @property
    def kind(self) -> ScorerKind:
        return ScorerKind.CLASS

    @property
    def instructions(self) -> str:
        return self._served.judge.rubric

    @property
    def feedback_value_type(self) -> type[bool] | type[str]:
        return bool if self._served.judge.shape.scale.pass_from else str

    def get_input_fields(self) -> list[base.JudgeField]:
        return [base.JudgeField(name=name, description=text) for name, text in _FIELDS.items()]

    def __call__(
        self, *, inputs: Any = None, outputs: Any = None, trace: Any = None, **_: Any
    ) -> entities.Feedback:
        if trace is not None:
            inputs = _traces.resolve_inputs_from_trace(inputs, trace)
            outputs = _traces.resolve_outputs_from_trace(outputs, trace)
        judge = self._served.judge
        about: dict[str, Any] = {
            "name": self.name,
            "source": entities.AssessmentSource("LLM_JUDGE", judge.model),
            "metadata": {"rart.digest": judge.digest},
        }
        context, output = traced_item(inputs, outputs)
        verdict = self._served(context or None, output)
        if verdict.label == "ERROR":
            return entities.Feedback(
                error=entities.AssessmentError("ERROR", verdict.reason), **about
            )
        scale = judge.shape.scale
        value = scale.passes(verdict.label) if scale.pass_from else verdict.label
        return entities.Feedback(value=value, rationale=verdict.reason, **about)


class RARTAligner(base.AlignmentOptimizer):
    """RART for `judge.align(traces, optimizer)`. It gives back a judge of the same kind.

    A built-in judge comes back as one of `make_judge`, as it does from MLflow's own aligners.

    It learns from people's assessments under the judge's name, and holds a third of them out for
    validation. `lm` is the judge's model, by default the one that the judge names. `options` go
    to `RART`. The last search is kept as `tuning`.
    """

    def __init__(self, lm: dspy.BaseLM | None = None, **options: Any) -> None:
        self._lm, self._optimizer = lm, RART(**options)
        self.tuning: Any = None

    def align(self, judge: base.Judge, traces: list[entities.Trace]) -> base.Judge:
        if other := {field.name for field in judge.get_input_fields()} - {*VARIABLES}:
            raise InputError(
                f"The judge `{judge.name}` reads {', '.join(sorted(other))}. "
                "RART aligns judges of {{ inputs }}, {{ outputs }} and {{ expectations }} alone."
            )
        if isinstance(judge, JudgeScorer):
            lm, frozen = self._lm or judge.served.model, judge.served.judge
            student = Judge(
                frozen.rubric,
                inputs=frozen.inputs,
                scale=frozen.shape.scale,
                **frozen.own_prompt,
            )
            student.predict.lm = lm
            rows = _rows(traces, judge.name, frozen.shape.scale, _as_context_and_output)
            return JudgeScorer(self._tuned(student, rows).freeze(), lm, name=judge.name)
        judge = with_instructions(judge)
        program = MlflowJudge(judge, self._lm or lm_of(judge))
        scale, item = Parts.of(program).scale(program), partial(_as_they_are, program.reads)
        return self._tuned(program, _rows(traces, judge.name, scale, item)).made()

    def _tuned(self, student: Any, rows: list[Record]) -> Any:
        tuned = self._optimizer.compile(student, trainset=rows)
        self.tuning = vars(tuned)["tuning"]
        return tuned


def _rows(
    traces: list[Any], name: str, scale: Scale, item: Callable[[Any], Record]
) -> list[Record]:
    """An example for each trace on which people agree. Names match as in MLflow's own aligners."""
    rows: list[Record] = []
    key = name.strip().lower()
    for trace in traces:
        given = [each for each in assessments(trace) if each["criterion"].strip().lower() == key]
        said = {str(each["label"]) for each in given if each["label"] not in (None, "")}
        labels = {label_on(scale, each) or each for each in said}
        if len(labels) == 1 and None not in (read := item(trace)).values():
            rationale = next((each["rationale"] for each in given if each["rationale"]), "")
            rows.append(
                {"id": given[0]["id"], "label": labels.pop(), "rationale": rationale} | read
            )
    if left_out := len(traces) - len(rows):
        note(
            f"{left_out} trace(s) are left out: no person assessed `{name}`, people disagree, "
            "or they lack what the judge reads."
        )
    return rows


def _as_they_are(names: Sequence[str], trace: Any) -> Record:
    return {name: getattr(_traces, f"resolve_{name}_from_trace")(None, trace) for name in names}


def _as_context_and_output(trace: Any) -> Record:
    texts = traced_item(*_as_they_are(list(_FIELDS), trace).values())
    return dict(zip(("context", "output"), texts, strict=True))
