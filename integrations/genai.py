"""rart in MLflow's GenAI tools: a frozen judge as a scorer, and RART as an aligner."""

import re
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
from ..data.read_options import ReadOptions
from ..data.rows import Row
from ..data.sampling import redrawn
from ..optimizers.teleprompter import RART
from ..programs.frozen import FrozenJudge
from ..programs.judge import Judge
from ..programs.metric import ServedJudge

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
    def feedback_value_type(self) -> type[bool]:
        return bool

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
        return entities.Feedback(value=verdict.label == "PASS", rationale=verdict.reason, **about)


class RARTAligner(base.AlignmentOptimizer):
    """RART for `judge.align(traces, optimizer)`. It gives back a `JudgeScorer`.

    It learns from people's assessments under the judge's name, and holds a third of them out for
    validation. `lm` is the judge's model, by default the one that the judge names. `options` go
    to `RART`. The last search is kept as `tuning`.
    """

    def __init__(self, lm: dspy.BaseLM | None = None, **options: Any) -> None:
        self._lm, self._optimizer = lm, RART(**options)
        self.tuning: Any = None

    def align(self, judge: base.Judge, traces: list[entities.Trace]) -> JudgeScorer:
        rows = _rows(traces, judge.name)
        third = len(rows) // 3
        train, validation = redrawn(rows[third:], rows[:third], self._optimizer.seed)
        student = Judge(_rubric(judge))
        student.predict.lm = lm = self._lm or _lm_of(judge)
        tuned = self._optimizer.compile(student, trainset=train, valset=validation)
        self.tuning = vars(tuned)["tuning"]
        return JudgeScorer(tuned.freeze(), lm, name=judge.name)


def _rows(traces: list[Any], name: str) -> list[Row]:
    """A row for each trace on which people agree."""
    rows: list[Row] = []
    spelling = ReadOptions()
    for trace in traces:
        given = [record for record in assessments(trace) if record["criterion"] == name]
        labels = {spelling.label(each["label"], f"Trace {each['id']}") for each in given} - {None}
        if len(labels) == 1:
            rationale = next((each["rationale"] for each in given if each["rationale"]), "")
            rows.append(
                Row.model_validate(given[0] | {"label": labels.pop(), "rationale": rationale})
            )
    if left_out := len(traces) - len(rows):
        note(f"{left_out} trace(s) are left out: no person assessed `{name}`, or people disagree.")
    return rows


def _rubric(judge: base.Judge) -> str:
    if other := {field.name for field in judge.get_input_fields()} - _VARIABLES.keys():
        raise InputError(
            f"The judge `{judge.name}` reads {', '.join(sorted(other))}. "
            "RART aligns judges of {{ inputs }} and {{ outputs }} alone."
        )
    return re.sub(r"\{\{\s*(inputs|outputs)\s*\}\}", lambda m: _VARIABLES[m[1]], judge.instructions)


def _lm_of(judge: Any) -> dspy.BaseLM:
    if isinstance(judge, JudgeScorer):
        return judge.served.model
    if getattr(judge, "_base_url", None):
        raise InputError(f"`{judge.name}` has its own base_url. Give RARTAligner an `lm` for it.")
    return dspy.LM(judge.model.replace(":/", "/", 1))
