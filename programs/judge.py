"""The judge: a rubric and an item in, a verdict out."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Self, get_args

import dspy

from ..data.errors import InputError
from ..data.profiles import Profile
from ..data.rows import Context
from ..models.endpoint import Failure
from ..models.model import Model
from ..models.pool import LOGPROBS
from .adapter import Fields, PinnedModule, Request
from .frozen import WHOLE, Form, FrozenJudge
from .prompts import prompt
from .runtime import read_verdict, render

_dspy: Any = dspy


class JudgeSignature(dspy.Signature):
    """Decide whether the output meets the criterion."""

    context: Context = _dspy.InputField(desc="what the output was written from")
    output: str = _dspy.InputField(desc="the text to judge")
    label: Literal["PASS", "FAIL"] = _dspy.OutputField()
    reason: str = _dspy.OutputField(desc="for a FAIL, the fault")


class Judge(PinnedModule):
    """Judges one criterion. The rubric is the instruction of its signature.

    `form="clauses"` asks each of its clauses alone. `cutoffs` are those that a tune fitted.
    """

    role = "judge"

    def __init__(self, rubric: str | None = None, *, form: Form = "whole") -> None:
        super().__init__(JudgeSignature, None if rubric is None else normal_rubric(rubric))
        if form not in get_args(Form):
            raise InputError(f"Judge: `{form}` is no form. Choose whole or clauses.")
        self.form: Form = form
        self.cutoffs: dict[str, float] = {}

    @property
    def rubric(self) -> str:
        return self.instruction

    def forward(self, context: Context = "", output: str = "", **_: Any) -> dspy.Prediction:
        """A prediction with `label` and `reason`. An unusable reply raises AdapterParseError."""
        return self._predict(context=context, output=output)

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

    def freeze(self) -> FrozenJudge:
        """The prompt, with any demos, and the name and parameters of the judge's model."""
        model = self.model()
        parameters = model.parameters(self.predict.config)
        return self._frozen(model, self.rubric, self.predict.demos, parameters)

    def compose(
        self, profile: Profile, instruction: str, demos: Sequence[Fields], inputs: Fields
    ) -> Request:
        asked = prompt(profile, "whole", instruction, {})
        messages = render(asked["template"], instruction, _demos(demos), inputs)
        return Request(messages, asked["response_schema"], lambda reply: read_verdict(reply.text))

    async def reply(
        self,
        model: Model,
        instruction: str,
        demos: Sequence[Fields],
        inputs: Fields,
        options: Fields,
    ) -> dict[str, Any] | Failure:
        frozen = self._frozen(model, instruction, demos, options)
        found = await frozen.verdict(model, inputs["context"], inputs["output"])
        if found.label == "ERROR":
            return Failure(found.reason)
        return {"label": found.label, "reason": found.reason}

    def dump_state(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        module: Any = super()
        return module.dump_state(*args, **kwargs) | {"form": self.form, "cutoffs": self.cutoffs}

    def load_state(self, state: dict[str, Any], *args: Any, **kwargs: Any) -> Any:
        module: Any = super()
        loaded = module.load_state(state, *args, **kwargs)
        self.form, self.cutoffs = state.get("form", "whole"), state.get("cutoffs", {})
        return loaded

    def _frozen(
        self, model: Model, rubric: str, demos: Sequence[Fields], parameters: Fields
    ) -> FrozenJudge:
        if demos and self.form == "clauses":
            raise InputError(
                'A judge that asks each clause alone takes no demos. Use form="whole".'
            )
        return FrozenJudge(
            rubric=rubric,
            demos=_demos(demos),
            model=model.model,
            parameters={**(LOGPROBS if self.cutoffs else {}), **parameters},
            **prompt(model.profile, self.form, rubric, self.cutoffs),
        )


def normal_rubric(rubric: str) -> str:
    """The rubric as DSPy holds it. DSPy tidies indentation each time it copies an instruction."""
    while (tidied := inspect.cleandoc(rubric).strip()) != rubric:
        rubric = tidied
    if not rubric:
        raise InputError("The rubric is empty. Say in it what passes and what fails.")
    return rubric


def _demos(demos: Sequence[Fields]) -> list[dict[str, Any]]:
    return [
        {
            "item": {"context": demo.get("context", ""), "output": demo["output"]},
            "reply": {
                "label": demo["label"],
                "reason": demo.get("reason") or demo.get("rationale") or "",
            },
        }
        for demo in demos
    ]


# An earlier name.
settled = normal_rubric
