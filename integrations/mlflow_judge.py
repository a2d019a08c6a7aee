"""One of MLflow's judges as a DSPy program, which sends MLflow's own prompt."""

import re
from copy import copy
from typing import Any

import dspy
import mlflow.genai

from ..data.errors import InputError
from ..data.files import digest
from ..models.ledger import Usage, admit, record
from ..models.loop import run
from ..models.model import Model
from ..models.replies import Failure, Reply
from ..programs.program import choices
from ..programs.runtime import read_object

_dspy: Any = dspy
_genai: Any = mlflow.genai
_KEPT = ("inference_params", "base_url", "extra_headers", "generate_rationale_first", "model_api")
VARIABLES = ("inputs", "expectations", "outputs")
_SLOT = re.compile(r"\{\{\s*(\w+)\s*\}\}")
# What the built-in judges' instructions call the variables.
_BUILT_IN_SLOTS = {
    "input": "{{ inputs }}",
    "output": "{{ outputs }}",
    "ground_truth": "{{ expectations }}",
    "expected_output": "{{ expectations }}",
    "guidelines_context": "",
}


class MlflowJudge(dspy.Module):
    """Its predictor holds the instructions, and `forward` puts MLflow's text around them."""

    def __init__(self, judge: Any, lm: dspy.BaseLM) -> None:
        module: Any = super()
        module.__init__()
        kind = judge.feedback_value_type
        fields = {"label": (kind if choices(kind) else str, _dspy.OutputField())}
        self.reads = [name for name in VARIABLES if name in judge.template_variables]
        fields |= {name: (Any, _dspy.InputField()) for name in self.reads}
        if not _decides(judge):
            fields["reason"] = str, _dspy.OutputField()
        self.predict: Any = dspy.Predict(_dspy.make_signature(fields, judge.instructions))
        self.predict.lm = lm
        self._judge = lambda: judge

    def forward(self, **item: Any) -> dspy.Prediction:
        judge = copy(self._judge())
        judge._instructions = self.predict.signature.instructions
        if _decides(judge):
            # Only MLflow's own clients speak the Decisions APIs.
            admit(digest([judge.instructions, item]))
            record("judge", Usage(calls=1))
            return dspy.Prediction(label=judge(**item).value)
        given = (item.get(name) for name in ("inputs", "outputs", "expectations"))
        messages = [
            {"role": "system", "content": judge._build_system_message(False)},
            {"role": "user", "content": judge._build_user_message(*given, None)},
        ]
        schema = judge._create_response_format_model().model_json_schema()
        model, closed = Model.of(self.predict.lm, "judge"), {"additionalProperties": False}
        found = run(model.ask(messages, schema | closed, _read, judge._inference_params))
        if isinstance(found, Failure):
            raise ValueError(found.cause)
        return dspy.Prediction(**found)

    def made(self) -> Any:
        """MLflow's judge again, with the instructions as they are now."""
        return _made(self._judge(), self.predict.signature.instructions)


def with_instructions(judge: Any) -> Any:
    """A built-in judge's prompt is fixed, so it is made anew, as MLflow's own aligners make it."""
    if hasattr(judge, "template_variables"):
        return judge
    if not hasattr(judge, "model"):
        raise InputError(f"The judge `{judge.name}` calls no model, so it has no rubric to tune.")
    rules = getattr(judge, "guidelines", "")
    listed = "\n".join(f"- {rule}" for rule in ([rules] if isinstance(rules, str) else rules))
    slots = _BUILT_IN_SLOTS | {"guidelines": listed}
    text = _SLOT.sub(lambda slot: slots.get(slot[1], slot[0]), judge.instructions).strip()
    unnamed = [f.name for f in judge.get_input_fields() if f.name not in _SLOT.findall(text)]
    return _made(judge, "\n\n".join([text, *(f"{name}: {{{{ {name} }}}}" for name in unnamed)]))


def _made(old: Any, instructions: str) -> Any:
    kept = {name: getattr(old, f"_{name}", getattr(old, name, None)) for name in _KEPT}
    return _genai.make_judge(
        old.name,
        instructions,
        old.model,
        description=old.description,
        feedback_value_type=old.feedback_value_type,
        **{name: value for name, value in kept.items() if value is not None},
    )


def _decides(judge: Any) -> bool:
    """Whether it is asked through a Decisions API, which gives a label and no reason."""
    return getattr(judge, "_model_api_mode", None) == "decisions"


def lm_of(judge: Any) -> dspy.BaseLM:
    """The model that an MLflow judge names."""
    if _decides(judge):
        raise InputError(f"`{judge.name}` cannot write. Give RARTAligner an `lm` that can.")
    if judge._base_url or not judge.model.partition(":/")[2]:
        raise InputError(f"`{judge.name}` has its own endpoint. Give RARTAligner an `lm` for it.")
    return dspy.LM(judge.model.replace(":/", "/", 1))


def _read(reply: Reply) -> dict[str, Any]:
    found, _ = read_object(reply.text)
    if "result" not in found:
        raise ValueError('the reply needs a "result"')
    return {"label": found["result"], "reason": found.get("rationale") or ""}
