"""A judge from MLflow's `make_judge` as a DSPy program, which sends MLflow's own prompt."""

from copy import copy
from typing import Any

import dspy
import mlflow.genai

from ..data.errors import InputError
from ..models.endpoint import Failure
from ..models.loop import run
from ..models.model import Model, Reply
from ..programs.parts import choices
from ..programs.runtime import read_object

_dspy: Any = dspy
_genai: Any = mlflow.genai
_KEPT = ("inference_params", "base_url", "extra_headers", "generate_rationale_first", "model_api")


class MlflowJudge(dspy.Module):
    """Its predictor holds the instructions, and `forward` puts MLflow's text around them."""

    def __init__(self, judge: Any, lm: dspy.BaseLM) -> None:
        module: Any = super()
        module.__init__()
        kind = judge.feedback_value_type
        fields = {"label": (kind if choices(kind) else str, _dspy.OutputField())}
        fields |= {name: (Any, _dspy.InputField()) for name in ("inputs", "outputs")}
        fields["reason"] = str, _dspy.OutputField()
        self.predict: Any = dspy.Predict(_dspy.make_signature(fields, judge.instructions))
        self.predict.lm = lm
        self._judge = lambda: judge

    def forward(self, inputs: Any, outputs: Any) -> dspy.Prediction:
        judge = copy(self._judge())
        judge._instructions = self.predict.signature.instructions
        messages = [
            {"role": "system", "content": judge._build_system_message(False)},
            {"role": "user", "content": judge._build_user_message(inputs, outputs, None, None)},
        ]
        schema = judge._create_response_format_model().model_json_schema()
        model, closed = Model.of(self.predict.lm, "judge"), {"additionalProperties": False}
        found = run(model.ask(messages, schema | closed, _read, judge._inference_params))
        if isinstance(found, Failure):
            raise ValueError(found.cause)
        return dspy.Prediction(**found)

    def made(self) -> Any:
        """MLflow's judge again, with the instructions as they are now."""
        old = self._judge()
        return _genai.make_judge(
            old.name,
            self.predict.signature.instructions,
            old.model,
            description=old.description,
            feedback_value_type=old.feedback_value_type,
            **{name: getattr(old, f"_{name}") for name in _KEPT},
        )


def lm_of(judge: Any) -> dspy.BaseLM:
    """The model that an MLflow judge names."""
    if judge._base_url or not judge.model.partition(":/")[2]:
        raise InputError(f"`{judge.name}` has its own endpoint. Give RARTAligner an `lm` for it.")
    return dspy.LM(judge.model.replace(":/", "/", 1))


def _read(reply: Reply) -> dict[str, Any]:
    found, _ = read_object(reply.text)
    if "result" not in found:
        raise ValueError('the reply needs a "result"')
    return {"label": found["result"], "reason": found.get("rationale") or ""}
