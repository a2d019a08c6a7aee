"""Any DSPy module with the right fields, as the judge, the meta-judge or the reflector."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import dspy
from pydantic import TypeAdapter
from pydantic_core import to_jsonable_python

from ..data.criteria import load_program, program_inputs
from ..data.errors import InputError
from ..data.inputs import Inputs
from ..data.scales import BINARY, PASS, Scale
from ..models.model import Model
from ..models.replies import Failure
from .frozen import FrozenJudge
from .judge import Judge, ProgramJudge
from .meta_judge import MetaJudge
from .program import Parts, call, label_on, own_lm, runs_own_code
from .program_source import program_source
from .reflector import MAX_EDITS, Edit, Reflector, ReflectorSignature

_EDITS = TypeAdapter(list[Edit])


def as_judge(
    student: Any,
    predictor: str | None = None,
    label: str | None = None,
    reason: str | None = None,
    scale: Scale | Sequence[object] | None = None,
) -> Judge | ProgramJudge:
    if isinstance(student, ProgramJudge):
        return student
    if isinstance(student, Judge) and not runs_own_code(student, Judge):
        return student
    if not isinstance(student, dspy.Module):
        raise InputError("RART tunes a dspy.Module, such as dspy.Predict(YourSignature) or Judge.")
    if (tuning := getattr(student, "tuning", None)) and hasattr(tuning, "parts"):
        # A tuned program remembers what `compile` was told.
        told = tuning.parts
        predictor, label = predictor or told.predictor, label or told.label
        reason, scale = reason or told.reason, scale or tuning.scale
    if isinstance(student, Judge):
        predictor = predictor or "predict"
    return ProgramJudge.of(student, predictor, label, reason, Scale.of(scale) if scale else None)


def freeze(judge: dspy.Module, *, program: str | None = None, **parts: Any) -> FrozenJudge:
    """Any DSPy judge as it is now, on its model. It needs no project folder.

    `parts` are `compile`'s; a tuned judge needs none. `program` is where a program of yours can be
    imported from, as `module:Name`. Without it, a python export holds the program as code.
    """
    found = as_judge(judge, **parts)
    if program and isinstance(found, ProgramJudge):
        if not (named := imported_as(found, program)):
            raise InputError(
                f"`{program}` has other fields, demos or code than this judge. Leave `program` out."
            )
        return named.freeze()
    return found.freeze()


def imported_as(judge: ProgramJudge, name: str) -> ProgramJudge | None:
    """The program of that name with the judge's rubric and LM, if it is otherwise the same."""
    program = load_program(name)
    if judge.parts.predictor not in dict(program.named_predictors()):
        return None
    named = ProgramJudge(program, judge.parts, judge.shape, name, judge.model())
    both = named.with_rubric(judge.rubric), judge.with_rubric(judge.rubric)
    # A digest of the code leaves out the arguments that a module was made with.
    with suppress(InputError):
        if len({program_source(each.program, judge.served) for each in both}) > 1:
            return None
    return both[0] if named.code == judge.code else None


def lm_of(judge: Judge | ProgramJudge) -> Any:
    return judge.predict.lm if isinstance(judge, Judge) else judge.served


def parts_of(judge: Judge | ProgramJudge) -> Parts:
    return judge.parts if isinstance(judge, ProgramJudge) else Parts("predict", "label", "reason")


def as_meta_judge(module: Any, inputs: Inputs) -> MetaJudge:
    """It reads `human_reason`, `judge_reason` and any of the judge's inputs, and gives `agree`."""
    offered = ["human_reason", "judge_reason", "context", "output", *inputs.names]
    _check(module, "meta-judge", offered, "agree")
    if isinstance(module, MetaJudge) and not runs_own_code(module, MetaJudge):
        return module
    return _OwnMetaJudge(module, inputs)


def as_reflector(module: Any) -> Reflector:
    """It reads any of the built-in reflector's inputs, and gives `edits`."""
    if isinstance(module, Reflector) and not runs_own_code(module, Reflector):
        return module
    _check(module, "reflector", list(ReflectorSignature.input_fields), "edits")
    return _OwnReflector(module)


class _OwnMetaJudge(MetaJudge):
    def __init__(self, module: Any, inputs: Inputs) -> None:
        super().__init__()
        self._module, self._inputs = module, inputs
        self.predict.lm = own_lm(module)

    async def ask(self, model: Model, **inputs: Any) -> dict[str, Any] | Failure:
        def read(prediction: Any) -> dict[str, Any]:
            if not (agrees := label_on(BINARY, prediction.agree)):
                raise ValueError("`agree` is neither true nor false")
            reason = prediction.get("reason") or ""
            return {"agree": agrees == PASS, "reason": str(reason), "probability": None}

        inputs = self._inputs.join(inputs["context"], inputs["output"]) | inputs
        return await call(self._module, _taken(self._module, inputs), read, self.role)


class _OwnReflector(Reflector):
    def __init__(self, module: Any) -> None:
        super().__init__()
        self._module = module
        self.predict.lm = own_lm(module)

    async def ask(self, model: Model, **inputs: Any) -> dict[str, Any] | Failure:
        def read(prediction: Any) -> dict[str, Any]:
            edits = _EDITS.validate_python(to_jsonable_python(prediction.edits))
            return {"edits": edits[:MAX_EDITS]}

        return await call(self._module, _taken(self._module, inputs), read, self.role)


def _taken(module: Any, inputs: Mapping[str, Any]) -> dict[str, Any]:
    return {name: inputs[name] for name in program_inputs(module) if name in inputs}


def _check(module: Any, role: str, offered: list[str], output: str) -> None:
    if not hasattr(module, "predictors"):
        raise InputError(f"The {role} must be a dspy.Module, such as dspy.Predict(YourSignature).")
    if unknown := [name for name in program_inputs(module) if name not in offered]:
        raise InputError(
            f"The {role} reads `{unknown[0]}`, which nothing fills. "
            f"Choose its inputs from {', '.join(dict.fromkeys(offered))}."
        )
    # A module of the user's own class may make the field in its `forward`.
    from_dspy = type(module).__module__.startswith("dspy.")
    if from_dspy and all(output not in p.signature.output_fields for p in module.predictors()):
        raise InputError(f"The {role} gives no `{output}`. Add that output field.")
