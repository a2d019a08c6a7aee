"""A user's DSPy program as a judge."""

import ast
import inspect
import textwrap
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, TypeAdapter, ValidationError

from ..data.criteria import Shape, load_program, program_inputs
from ..data.errors import InputError
from ..data.files import digest
from ..data.rows import Context
from ..data.scales import Scale
from ..models.endpoint import Failure
from ..models.internals import adapter_request
from ..models.loop import together
from ..models.model import Messages, Model
from ..models.replies import text_messages
from .fields import described
from .helpers import helper_digests
from .own import call, copy_of, own_lm
from .parts import Parts, label_on
from .prompt_slots import check_slots
from .runtime import orders
from .verdict import Verdict, of_orders

if TYPE_CHECKING:
    from .frozen import Form, FrozenJudge


class ProgramName(BaseModel):
    """Where a frozen judge's program is imported from. `code` changes with its prompt or logic.

    `helpers` has a digest of each thing in the user's code that it uses. Early versions have none.
    """

    model_config = ConfigDict(frozen=True)

    name: str
    predictor: str
    label: str
    reason: str | None
    code: str
    helpers: dict[str, str] = Field(default={}, exclude_if=lambda value: not value)

    def covers(self, today: "ProgramName") -> bool:
        """Whether nothing that it records has changed."""
        same = self.model_dump(exclude={"helpers"}) == today.model_dump(exclude={"helpers"})
        return same and self.helpers.items() <= today.helpers.items()

    def load(self, shape: Shape) -> "ProgramJudge":
        program = load_program(self.name)
        parts = Parts.of(program, self.predictor, self.label, self.reason)
        rubric = dict(program.named_predictors())[parts.predictor].signature.instructions
        helpers = self.helpers and helper_digests(self.name, rubric, self.helpers)
        judge = ProgramJudge(program, parts, shape, self.name, helpers=helpers)
        edited = [name for name, _ in sorted(helpers.items() ^ self.helpers.items())]
        if judge.code != self.code or edited:
            where = f", in `{edited[0]}`," if edited else ""
            raise InputError(
                f"The program `{self.name}` has changed{where} since this judge was measured. "
                "Put it back, or measure and approve a version for the new one: rart evaluate"
            )
        return judge


@dataclass(frozen=True, eq=False)
class ProgramJudge:
    """It has what a search needs of a `Judge`, in the whole form alone.

    `name` is where the program can be imported from. `lm` serves it in a project.
    """

    program: Any
    parts: Parts
    shape: Shape
    name: str | None = None
    lm: Model | None = None
    helpers: dict[str, str] | None = None

    role: ClassVar[str] = "judge"

    def __post_init__(self) -> None:
        if not _takes(self.program, names := self.shape.inputs.names):
            raise InputError(
                f"The program reads {', '.join(program_inputs(self.program))}, but `inputs` lists "
                f"{', '.join(names)}. Make them the same, or leave `inputs` out."
            )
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
    def form(self) -> "Form":
        return "whole"

    @property
    def cutoffs(self) -> dict[str, float]:
        return {}

    @property
    def predict(self) -> Any:
        return dict(self.program.named_predictors())[self.parts.predictor]

    @property
    def rubric(self) -> str:
        return self.predict.signature.instructions

    def model(self) -> Model:
        return Model.of(self.lm or self.predict.lm or own_lm(self.program), "judge")

    def with_rubric(self, rubric: str, form: str | None = None, cutoffs: object = None) -> Self:
        if form == "clauses":
            raise InputError('A program of your own cannot ask clauses alone. Use form = "whole".')
        copy = replace(self, program=copy_of(self.program))
        copy.predict.signature = self.predict.signature.with_instructions(rubric)
        return copy

    def freeze(self) -> "FrozenJudge":
        from .frozen import FrozenJudge, shape_fields

        if not self.name:
            raise InputError(
                "Only a program that can be imported can be frozen. "
                'Name it in rart.toml, as in program = "my_app.judges:Faithful".'
            )
        check_slots(self.rubric, (), "The rubric of a program")
        model = self.model()
        return FrozenJudge(
            format=2,
            rubric=self.rubric,
            template={},
            response_schema={},
            model=model.model,
            parameters=model.parameters(),
            program=ProgramName(
                name=self.name, code=self.code, helpers=self.helpers or {}, **asdict(self.parts)
            ),
            **shape_fields(self.shape),
        )

    @property
    def code(self) -> str:
        """A digest of all in the program that shapes a prompt or a verdict, but for the rubric."""
        said: list[object] = [_logic(type(self.program))]
        for name, each in self.program.named_predictors():
            fields = each.signature.fields.items()
            said += [name, [(n, str(f.annotation), described(f)) for n, f in fields]]
            said += [repr(each.config), [repr(dict(demo)) for demo in each.demos]]
            said += [each.signature.instructions] * (name != self.parts.predictor)
        return digest(said)[:16]

    def messages(self, item: Mapping[str, Any]) -> Messages:
        """What the tuned predictor is sent, as far as the item's own inputs tell."""
        slots = {name: f"{{{name}}}" for name in self.predict.signature.input_fields}
        return text_messages(adapter_request(self.predict, slots | self._typed(item)))

    async def verdict(
        self,
        model: Model | None,
        context: Context,
        output: str,
        *,
        more: Mapping[str, Any] | None = None,
    ) -> Verdict:
        """With no `model`, the program finds its LM as it does when it is called."""
        item = self.shape.inputs.join(context, output, more)
        asked = orders(item) if self.shape.scale.kind == "pairwise" else [item]
        return of_orders(await together(self._ask(model, each) for each in asked))

    async def _ask(self, model: Model | None, item: Mapping[str, Any]) -> Verdict:
        found = await call(self.program, self._typed(item), self._read, "judge", model)
        return Verdict("ERROR", found.cause) if isinstance(found, Failure) else found

    def _read(self, prediction: Any) -> Verdict:
        scale, said = self.shape.scale, getattr(prediction, self.parts.label, None)
        if not (label := label_on(scale, said)):
            raise ValueError(f"`{self.parts.label}` is {said!r:.60}, not {scale.listed}")
        return Verdict(label, str(getattr(prediction, self.parts.reason or "", "") or "").strip())

    def _typed(self, item: Mapping[str, Any]) -> dict[str, Any]:
        """Rows hold JSON, and a signature may ask for a model or a `dspy.History`."""
        typed = dict(item)
        for name in item.keys() & self._types:
            with suppress(ValidationError):
                typed[name] = self._types[name].validate_python(item[name])
        return typed

    @cached_property
    def _types(self) -> dict[str, TypeAdapter[Any]]:
        found: dict[str, TypeAdapter[Any]] = {}
        for each in reversed(self.program.predictors()):
            for name, info in each.signature.input_fields.items():
                with suppress(PydanticUserError):
                    found[name] = TypeAdapter(info.annotation)
        return found


def _takes(program: Any, names: Sequence[str]) -> bool:
    """DSPy's own modules take any keyword, and only warn of an input that is missing."""
    forward = program.__class__.forward
    if forward.__module__.partition(".")[0] == "dspy":
        return set(names) == set(program_inputs(program))
    try:
        inspect.signature(forward).bind(program, **dict.fromkeys(names))
    except TypeError:
        return False
    return True


def _logic(kind: Any) -> str:
    """A user's `forward` without its comments and layout. DSPy's own are known by their names."""
    if kind.forward.__module__.partition(".")[0] not in ("dspy", "rart"):
        with suppress(OSError):
            return ast.unparse(ast.parse(textwrap.dedent(inspect.getsource(kind.forward))))
    return kind.__name__
