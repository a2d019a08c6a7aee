"""rart in MLflow's GenAI tools: a frozen judge as a scorer, and RART as an aligner."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import dspy
from mlflow import entities
from mlflow.genai.judges import base
from mlflow.genai.scorers.base import ScorerKind
from pydantic import PrivateAttr

from ..data.errors import InputError
from ..data.formats.traces import assessments, traced_item
from ..data.progress import note
from ..data.read_options import Record
from ..data.scales import Scale
from ..optimizers.teleprompter import RART
from ..programs.frozen import FrozenJudge
from ..programs.judge import Judge
from ..programs.metric import ServedJudge
from ..programs.parts import Parts, label_on
from .mlflow_judge import MlflowJudge, lm_of

_VARIABLES = {"inputs": "the context", "outputs": "the output"}


class JudgeScorer(base.Judge):
    """A frozen judge for `mlflow.genai.evaluate`. Its value is True for a PASS.

    The context is all of `inputs`, or `inputs["context"]` where that is the only input. Unlike
    `make_judge`, it puts no text of MLflow's around the prompt.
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
        return [base.JudgeField(name=name, description=text) for name, text in _VARIABLES.items()]

    def __call__(self, *, inputs: Any = None, outputs: Any = None, **_: Any) -> entities.Feedback:
        judge = self._served.judge
        about: dict[str, Any] = {
            "name": self.name,
            "source": entities.AssessmentSource("LLM_JUDGE", judge.model),
            "metadata": {"rart.digest": judge.digest},
        }
        verdict = self._served(*traced_item(inputs, outputs))
        if verdict.label == "ERROR":
            return entities.Feedback(
                error=entities.AssessmentError("ERROR", verdict.reason), **about
            )
        scale = judge.shape.scale
        value = scale.passes(verdict.label) if scale.pass_from else verdict.label
        return entities.Feedback(value=value, rationale=verdict.reason, **about)


class RARTAligner(base.AlignmentOptimizer):
    """RART for `judge.align(traces, optimizer)`. It gives back a judge of the same kind.

    It learns from people's assessments under the judge's name, and holds a third of them out for
    validation. `lm` is the judge's model, by default the one that the judge names. `options` go
    to `RART`. The last search is kept as `tuning`.
    """

    def __init__(self, lm: dspy.BaseLM | None = None, **options: Any) -> None:
        self._lm, self._optimizer = lm, RART(**options)
        self.tuning: Any = None

    def align(self, judge: base.Judge, traces: list[entities.Trace]) -> base.Judge:
        if other := {field.name for field in judge.get_input_fields()} - _VARIABLES.keys():
            raise InputError(
                f"The judge `{judge.name}` reads {', '.join(sorted(other))}. "
                "RART aligns judges of {{ inputs }} and {{ outputs }} alone."
            )
        if isinstance(judge, JudgeScorer):
            lm, frozen = self._lm or judge.served.model, judge.served.judge
            student = Judge(
                frozen.rubric,
                inputs=frozen.inputs,
                scale=frozen.shape.scale,
                template=frozen.template.get("prompt"),
            )
            student.predict.lm = lm
            rows = _rows(traces, judge.name, frozen.shape.scale, _as_context_and_output)
            return JudgeScorer(self._tuned(student, rows).freeze(), lm, name=judge.name)
        program = MlflowJudge(judge, self._lm or lm_of(judge))
        scale = Parts.of(program).scale(program)
        return self._tuned(program, _rows(traces, judge.name, scale, _as_they_are)).made()

    def _tuned(self, student: Any, rows: list[Record]) -> Any:
        tuned = self._optimizer.compile(student, trainset=rows)
        self.tuning = vars(tuned)["tuning"]
        return tuned


def _rows(
    traces: list[Any], name: str, scale: Scale, item: Callable[[Any, Any], Record]
) -> list[Record]:
    """An example for each trace on which people agree."""
    rows: list[Record] = []
    for trace in traces:
        given = [record for record in assessments(trace) if record["criterion"] == name]
        said = {str(each["label"]) for each in given if each["label"] not in (None, "")}
        labels = {label_on(scale, each) or each for each in said}
        if len(labels) == 1:
            root = next(span for span in trace.data.spans if span.parent_id is None)
            rationale = next((each["rationale"] for each in given if each["rationale"]), "")
            rated = {"id": given[0]["id"], "label": labels.pop(), "rationale": rationale}
            rows.append(rated | item(root.inputs, root.outputs))
    if left_out := len(traces) - len(rows):
        note(f"{left_out} trace(s) are left out: no person assessed `{name}`, or people disagree.")
    return rows


def _as_they_are(inputs: Any, outputs: Any) -> Record:
    return {"inputs": inputs or "", "outputs": "" if outputs is None else outputs}


def _as_context_and_output(inputs: Any, outputs: Any) -> Record:
    return dict(zip(("context", "output"), traced_item(inputs, outputs), strict=True))
