"""A frozen judge in other programs: as a plain function, and as a DSPy metric."""

from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import dspy

from ..data.errors import InputError, Stopped
from ..data.models import Models
from ..data.profiles import SERVER_PREFIX, is_embedded
from ..data.project import user_cache
from ..data.readers.named_inputs import unpacked
from ..data.rows import Context
from ..models.loop import run
from ..models.model import Model
from ..models.pool import ModelPool
from .frozen import FrozenJudge, Origin
from .intake import EMPTY, Expected, Intake
from .verdict import Verdict


class ServedJudge:
    """A frozen judge, or the path of its json export, with a model to run on.

    `lm` says where the frozen model is served. By default it is reached by its name alone.
    """

    def __init__(
        self,
        judge: FrozenJudge | str | Path,
        lm: dspy.BaseLM | None = None,
        version: int | str | None = None,
        allow_missing: Collection[str] = (),
    ) -> None:
        if isinstance(judge, FrozenJudge):
            self.expected = Expected(judge.shape)
        else:
            judge, origin = FrozenJudge.load(judge), Origin.load(judge)
            self.expected, version = Expected.of_export(judge.shape, origin), origin.version
        self._intake = Intake({"": self.expected}, allowed=allow_missing)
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

    def __call__(
        self, context: Context | None = None, output: str | None = None, **inputs: Any
    ) -> Verdict:
        """Raises `InputError` for an item that the gate would refuse."""
        names = self.judge.shape.inputs
        if not names.usual and output is not None:
            # A scorer or a metric has one context and one output, whatever the judge calls them.
            inputs = unpacked({"context": context or "", "output": output} | inputs, names)
            inputs.setdefault(names.judged[0], output)
            if context and len(names.others) == 1:
                inputs.setdefault(names.others[0], context)
            if not context and "context" not in names.names:
                inputs.pop("context", None)
            context = output = None
        item = self._intake.call(context, output, inputs)
        return run(verdict_on(self.judge, self.model, item.context, item.output or ""))


async def verdict_on(judge: FrozenJudge, model: Model, context: Context, output: str) -> Verdict:
    """A blank output fails with no call, as at the gate: a judge finds no fault in nothing."""
    if not output.strip():
        return Verdict(judge.shape.scale.labels[0], EMPTY)
    return await judge.verdict(model, judge.item(context, output))


def _inputs(example: Any) -> Context:
    fields: dict[str, Any] = dict(example.inputs())
    return fields.get("context", fields)


class JudgeMetric:
    """A DSPy metric for tuning a generator: 1 for a PASS, with the judge's reason as feedback.

    Grades with no `pass_from` score from 0 to 1.
    `output` names the prediction's field to judge. `context` takes the example and gives the
    judge's context; by default that is its `context` input, or else all its inputs. One that lacks
    a field which the export's labelled rows had is refused, unless `allow_missing` lists it.
    """

    def __init__(
        self,
        judge: FrozenJudge | str | Path,
        lm: dspy.BaseLM | None = None,
        *,
        output: str = "output",
        context: Callable[[Any], Context] = _inputs,
        allow_missing: Collection[str] = (),
    ) -> None:
        self._served = ServedJudge(judge, lm, allow_missing=allow_missing)
        self._output, self._context = output, context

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
        context, output = self._context(gold), pred[self._output]
        text = "" if output is None else str(output)
        verdict = self._served(None if context == {} else context, text)
        if verdict.label == "ERROR":
            raise Stopped(f"The judge gave no verdict: {verdict.reason}")
        scale = self._served.judge.shape.scale
        share = scale.rank(verdict.label) / (len(scale.labels) - 1)
        score = float(scale.passes(verdict.label)) if scale.pass_from else share
        if pred_name is None:
            return score
        return dspy.Prediction(score=score, feedback=f"{verdict.label}. {verdict.reason}".strip())
