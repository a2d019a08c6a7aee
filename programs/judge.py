"""The judge: a rubric and an item in, a verdict out."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, ClassVar, Literal, Self, cast, get_args

import dspy
from pydantic_core import to_jsonable_python

from ..data.criteria import (
    Shape,
    as_template,
    check_slots,
    check_template,
    program_inputs,
    reply_words,
    slots,
)
from ..data.errors import InputError
from ..data.profiles import Profile
from ..data.rows import Context
from ..data.scales import Scale
from ..models.model import Model
from ..models.pool import LOGPROBS
from ..models.replies import Failure
from .adapter import Fields, PinnedModule, checked_inputs
from .code_digests import helper_digests
from .frozen import WHOLE, Form, FrozenJudge, shape_fields
from .program import Parts, Program, ProgramName, own_lm
from .prompts import Asking, prompt
from .verdict import Verdict

_dspy: Any = dspy


class JudgeSignature(dspy.Signature):
    """Decide whether the output meets the criterion."""

    context: Context = _dspy.InputField(desc="what the output was written from")
    output: str = _dspy.InputField(desc="the text to judge")
    label: Literal["PASS", "FAIL"] = _dspy.OutputField()
    reason: str = _dspy.OutputField(desc="for a FAIL, the fault")


class Predict(dspy.Predict):
    """It holds the form and the cutoffs, since a module around a judge saves only predictors."""

    def __init__(self, signature: type[dspy.Signature]) -> None:
        predict: Any = super()
        predict.__init__(signature)
        self.form: Form = "whole"
        self.cutoffs: dict[str, float] = {}

    def dump_state(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        predict: Any = super()
        return predict.dump_state(*args, **kwargs) | {"form": self.form, "cutoffs": self.cutoffs}


class Judge(PinnedModule):
    """Judges one criterion. The rubric is the instruction of its signature.

    `form="clauses"` asks each of its clauses alone. `inputs`, `scale`, `pass_from`, `reply`,
    `reply_labels` and the text of a `template` are as in `[criteria.NAME]`. `cutoffs` are those
    that a tune fitted.
    """

    role = "judge"
    predictor = Predict
    _calibrating = False
    own_reply: tuple[str, dict[str, str]] | None = None

    def __init__(
        self,
        rubric: str | None = None,
        *,
        form: Form = "whole",
        inputs: Sequence[str] | None = None,
        scale: Scale | Sequence[object] | None = None,
        pass_from: object = None,
        template: str | None = None,
        reply: str | None = None,
        reply_labels: Mapping[str, object] | None = None,
    ) -> None:
        if form not in get_args(Form):
            raise InputError(f"Judge: `{form}` is no form. Choose whole or clauses.")
        if template is not None:
            template = as_template(template, tuple(inputs or ()), "The template")
        elif reply is not None:
            raise InputError("Judge: a `reply` goes with the `template` that asks for it.")
        names = inputs or [name for name in slots(template or "") if name != "rubric"]
        shape = Shape.of(tuple(names), Scale.of(scale, pass_from))
        if template is not None:
            check_template(template, shape.inputs.names, "The template")
        super().__init__(_signature(shape), None if rubric is None else normal_rubric(rubric))
        self.form, self.scale, self.template = form, shape.scale, template
        if reply is not None:
            self.own_reply = reply, reply_words(reply, reply_labels or {}, shape.scale)

    @property
    def form(self) -> Form:
        return self.predict.form

    @form.setter
    def form(self, form: Form) -> None:
        self.predict.form = form

    @property
    def cutoffs(self) -> dict[str, float]:
        return self.predict.cutoffs

    @cutoffs.setter
    def cutoffs(self, cutoffs: dict[str, float]) -> None:
        self.predict.cutoffs = cutoffs

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A program that was pickled with its form beside its predictor opens too."""
        module: Any = super()
        module.__setstate__(state)
        if "form" in state:
            held = Predict(self.predict.signature)
            vars(held).update(
                vars(cast(object, state["predict"])), form=state["form"], cutoffs=state["cutoffs"]
            )
            self.predict = held
            del vars(self)["form"], vars(self)["cutoffs"]

    @property
    def shape(self) -> Shape:
        return Shape.of(tuple(self.predict.signature.input_fields), self.scale)

    @property
    def rubric(self) -> str:
        return self.instruction

    def forward(
        self, context: Context = "", output: str | None = None, **inputs: Any
    ) -> dspy.Prediction:
        """A prediction with `label` and `reason`. An unusable reply raises AdapterParseError."""
        names = self.shape.inputs.names
        inputs |= {"context": context} if context or "context" in names else {}
        inputs |= {} if output is None else {"output": output}
        return self._predict(**checked_inputs(names, inputs, "The judge"))

    def with_rubric(
        self, rubric: str, form: Form | None = None, cutoffs: Mapping[str, float] | None = None
    ) -> Self:
        """A copy with another rubric, and the same model and demos.

        Unless `cutoffs` are given, a clause keeps its own, and a whole rubric's is dropped.
        """
        copy = self.copied()
        copy.predict.signature = self.predict.signature.with_instructions(normal_rubric(rubric))
        copy.form = form or self.form
        kept = {clause: value for clause, value in self.cutoffs.items() if clause != WHOLE}
        copy.cutoffs = kept if cutoffs is None else dict(cutoffs)
        return copy

    def with_probabilities(self) -> Self:
        """A copy that asks for log-probabilities with no cutoff yet, so that one can be fitted."""
        copy = self.copied()
        copy._calibrating = True
        return copy

    def freeze(self) -> FrozenJudge:
        """The prompt, with any demos, and the name and parameters of the judge's model."""
        model = self.model()
        parameters = model.parameters(self.predict.config)
        return self._frozen(model.profile, model.model, self.rubric, self.predict.demos, parameters)

    async def reply(
        self,
        model: Model,
        instruction: str,
        demos: Sequence[Fields],
        inputs: Fields,
        options: Fields,
    ) -> dict[str, Any] | Failure:
        frozen = self._frozen(model.profile, model.model, instruction, demos, options)
        found = await frozen.verdict(model, to_jsonable_python(inputs))
        return Failure(found.reason) if found.label == "ERROR" else _fields(found)

    def load_state(self, state: dict[str, Any], *args: Any, **kwargs: Any) -> Any:
        """A file may have the form and the cutoffs beside the predictor, or not at all."""
        beside = {"form": state.get("form", "whole"), "cutoffs": state.get("cutoffs", {})}
        module: Any = super()
        return module.load_state(state | {"predict": beside | state["predict"]}, *args, **kwargs)

    def _frozen(
        self, profile: Profile, model: str, rubric: str, demos: Sequence[Fields], parameters: Fields
    ) -> FrozenJudge:
        if demos and self.form == "clauses":
            raise InputError(
                'A judge that asks each clause alone takes no demos. Use form="whole".'
            )
        if demos and self.template:
            raise InputError("A judge on your own template takes no demos. Write them in it.")
        asking = Asking(self.predict.signature, self.shape, self.template, self.own_reply)
        return FrozenJudge(
            rubric=rubric,
            demos=_demos(demos, asking.shape.inputs.names),
            model=model,
            parameters={**(LOGPROBS if self.cutoffs or self._calibrating else {}), **parameters},
            **prompt(profile, self.form, rubric, self.cutoffs, asking),
        )


@dataclass(frozen=True, eq=False)
class ProgramJudge(Program):
    """A user's program, with what a search needs of a `Judge`. It has the whole form alone.

    `name` is where the program can be imported from. `lm` serves it in a project.
    """

    name: str = ""
    lm: Model | None = None
    helpers: dict[str, str] | None = None

    role: ClassVar[str] = "judge"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.name and self.helpers is None:
            # Now, while the rubric is the one in the program's source. Copies keep them.
            object.__setattr__(self, "helpers", helper_digests(self.name, self.rubric))

    @classmethod
    def of(
        cls,
        program: Any,
        predictor: str | None = None,
        label: str | None = None,
        reason: str | None = None,
        scale: Scale | None = None,
    ) -> Self:
        """The inputs and, unless it is given, the scale are read from the program."""
        parts = Parts.of(program, predictor, label, reason)
        scale = scale or (
            program.scale if isinstance(getattr(program, "scale", 0), Scale) else None
        )
        return cls(program, parts, Shape.of(program_inputs(program), scale or parts.scale(program)))

    @property
    def form(self) -> Form:
        return "whole"

    @property
    def cutoffs(self) -> dict[str, float]:
        return {}

    def model(self) -> Model:
        return Model.of(self.served, self.role)

    def with_rubric(self, rubric: str, form: str | None = None, cutoffs: object = None) -> Self:
        if form == "clauses":
            raise InputError('A program of your own cannot ask clauses alone. Use form = "whole".')
        return super().with_rubric(rubric)

    def with_probabilities(self) -> Self:
        """A program has no cutoff, and so no use for them."""
        return self

    def freeze(self) -> FrozenJudge:
        if self.name:
            check_slots(self.rubric, (), "The rubric of a program")
        model = self.model()
        frozen = FrozenJudge(
            format=2,
            rubric=self.rubric,
            template={},
            response_schema={},
            model=model.model,
            parameters=model.parameters(None if self.name else self.predict.config),
            program=ProgramName(
                name=self.name, code=self.code, helpers=self.helpers or {}, **asdict(self.parts)
            ),
            **shape_fields(self.shape),
        )
        return frozen.holding(self)

    @property
    def served(self) -> Any:
        return self.lm or self.predict.lm or own_lm(self.program)

    def _serving(self, model: Model) -> Model | None:
        """On the LM that it came with, the program finds its LMs as it does when it is called."""
        return self.lm if model.stands_for(self.served) else model


def normal_rubric(rubric: str) -> str:
    """The rubric as DSPy holds it. DSPy tidies indentation each time it copies an instruction."""
    while (tidied := inspect.cleandoc(rubric).strip()) != rubric:
        rubric = tidied
    if not rubric:
        raise InputError("The rubric is empty. Say in it what passes and what fails.")
    return rubric


def _signature(shape: Shape) -> type[dspy.Signature]:
    if shape == Shape():
        return JudgeSignature
    labels: Any = Literal
    fields: dict[str, Any] = {name: (Any, _dspy.InputField()) for name in shape.inputs.names}
    fields["label"] = labels[shape.scale.labels], _dspy.OutputField()
    fields["reason"] = str, _dspy.OutputField()
    return _dspy.make_signature(fields, JudgeSignature.instructions, "JudgeSignature")


def _fields(verdict: Verdict) -> dict[str, Any]:
    return {"label": verdict.label, "reason": verdict.reason, **(verdict.more or {})}


def _demos(demos: Sequence[Fields], names: Sequence[str]) -> list[dict[str, Any]]:
    return [
        {
            "item": {
                name: demo.get(name, "") if name == "context" else demo[name] for name in names
            },
            "reply": {
                "label": demo["label"],
                "reason": demo.get("reason") or demo.get("rationale") or "",
            },
        }
        for demo in demos
    ]
