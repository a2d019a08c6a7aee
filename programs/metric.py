"""A frozen judge in other programs: as a plain function, and as a DSPy metric."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import dspy

from ..data.errors import InputError, Stopped
from ..data.project import user_cache
from ..data.rows import Context
from ..data.settings import Models, is_embedded
from ..models.loop import run
from ..models.model import Model
from ..models.pool import ModelPool
from ..models.routes import SERVER_PREFIX
from .frozen import FrozenJudge, Origin, Verdict


class ServedJudge:
    """A frozen judge, or the path of its json export, with a model to run on.

    `lm` says where the frozen model is served. By default it is reached by its name alone.
    """

    def __init__(
        self,
        judge: FrozenJudge | str | Path,
        lm: dspy.BaseLM | None = None,
        version: int | str | None = None,
    ) -> None:
        if not isinstance(judge, FrozenJudge):
            judge, version = FrozenJudge.load(judge), Origin.load(judge).version
        self.judge, self.version = judge, version or judge.digest[:12]
        name = self.judge.model
        if lm is None and is_embedded(name):
            lm = ModelPool(Models(name=name), Path(), user_cache()).frozen(name, judge.parameters)
        self.model = Model.of(lm or dspy.LM(name), "judge")
        if SERVER_PREFIX.sub("", self.model.model) != SERVER_PREFIX.sub("", name):
            raise InputError(
                f"This judge was measured on `{name}`, not `{self.model.model}`. "
                "Give an LM for that model, or tune a version for the other."
            )

    def __call__(self, context: Context = "", output: str = "", **inputs: Any) -> Verdict:
        held = self.judge.shape.inputs.split(self.judge.item(context, output, inputs))
        return run(self.judge.verdict(self.model, *held))


def _inputs(example: Any) -> Context:
    fields: dict[str, Any] = dict(example.inputs())
    return fields.get("context", fields)


class JudgeMetric:
    """A DSPy metric for tuning a generator: 1 for a PASS, with the judge's reason as feedback.

    Grades with no `pass_from` score from 0 to 1.
    `output` names the prediction's field to judge. `context` takes the example and gives the
    judge's context; by default that is its `context` input, or else all its inputs.
    """

    def __init__(
        self,
        judge: FrozenJudge | str | Path,
        lm: dspy.BaseLM | None = None,
        *,
        output: str = "output",
        context: Callable[[Any], Context] = _inputs,
    ) -> None:
        self._served, self._output, self._context = ServedJudge(judge, lm), output, context

    def __call__(
        self,
        gold: Any,
        pred: Any,
        trace: Any = None,
        pred_name: str | None = None,
        pred_trace: Any = None,
    ) -> dspy.Prediction | float:
        """GEPA names a predictor when it wants feedback. Other callers get the number alone.

        A prediction is always true, so with one, a bootstrapping optimizer would keep FAILs too.
        """
        verdict = self._served(self._context(gold), str(pred[self._output]))
        if verdict.label == "ERROR":
            raise Stopped(f"The judge gave no verdict: {verdict.reason}")
        scale = self._served.judge.shape.scale
        share = scale.rank(verdict.label) / (len(scale.labels) - 1)
        score = float(scale.passes(verdict.label)) if scale.pass_from else share
        if pred_name is None:
            return score
        return dspy.Prediction(score=score, feedback=f"{verdict.label}. {verdict.reason}".strip())
