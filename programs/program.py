"""A DSPy program that a user wrote: finding its rubric and verdict, calling it, and naming it."""

import ast
import asyncio
import inspect
import textwrap
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, replace
from enum import Enum
from functools import cached_property
from typing import Any, Literal, Self, TypeVar, get_args, get_origin

import dspy
from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, TypeAdapter, ValidationError

from ..data.criteria import Shape, load_program, program_inputs
from ..data.errors import InputError, RartError, Stopped
from ..data.files import digest
from ..data.inputs import PAIR
from ..data.scales import BINARY, FAIL, PAIRWISE, PASS, Scale
from ..models.cache import kept_if_usable
from ..models.faults import without_keys
from ..models.internals import adapter_request
from ..models.loop import together
from ..models.model import Messages, Model
from ..models.plain import counted
from ..models.replies import Failure, text_messages
from .adapter import described
from .code_digests import helper_digests
from .runtime import orders
from .verdict import Verdict

Read = TypeVar("Read")

_settings: Any = dspy.settings
_DOOMED = (dspy.LMAuthError, dspy.LMBillingError, dspy.LMConfigurationError, dspy.LMTransportError)
_REASONS = ("reason", "rationale", "explanation", "justification", "critique", "feedback")
# Text that leads up to a verdict, and is its reason only where there is no other.
_THOUGHTS = ("plan", "reasoning")
WORDS = {"pass": PASS, "yes": PASS, "true": PASS, "fail": FAIL, "no": FAIL, "false": FAIL}


@dataclass(frozen=True)
class Parts:
    """The predictor whose instruction is the rubric, and the prediction's two fields."""

    predictor: str
    label: str
    reason: str | None

    @classmethod
    def of(
        cls,
        program: Any,
        predictor: str | None = None,
        label: str | None = None,
        reason: str | None = None,
    ) -> "Parts":
        """What is not named is found by its type."""
        predictors = dict(program.named_predictors())
        # A ChainOfThought holds its predictor one level down.
        named = [n for n in predictors if predictor in (None, n, n.removesuffix(".predict"))]
        chosen = _one(named, list(predictors), "predictor", "holds the rubric")
        outputs = _outputs(program, chosen)
        if label is None:
            typed = [name for name, kind in outputs.items() if choices(kind)]
            own = [name for name in typed if name in predictors[chosen].signature.output_fields]
            found = ["label"] if "label" in outputs else own or typed
            label = _one(found, list(outputs), "label", "is the verdict")
        if reason is None:
            texts = [
                name
                for name, kind in outputs.items()
                if (kind is str or name in _THOUGHTS) and name != label
            ]
            found = [name for name in _REASONS if name in texts][:1]
            found = found or [name for name in texts if name not in _THOUGHTS] or texts
            reason = _one(found, texts, "reason", "is the reason") if texts else None
        return cls(chosen, label, reason)

    def scale(self, program: Any) -> Scale:
        """What the verdict's type allows. Grades are taken to be listed worst first."""
        words = choices(_outputs(program, self.predictor).get(self.label))
        if set(PAIR) <= set(program_inputs(program)):
            return PAIRWISE
        return BINARY if all(word.casefold() in WORDS for word in words) else Scale.of(words)


@dataclass(frozen=True, eq=False)
class Program:
    """A module that judges, through its own `forward` and DSPy's adapter."""

    program: Any
    parts: Parts
    shape: Shape

    def __post_init__(self) -> None:
        if not _takes(self.program, names := self.shape.inputs.names):
            raise InputError(
                f"The program reads {', '.join(program_inputs(self.program))}, but `inputs` lists "
                f"{', '.join(names)}. Make them the same, or leave `inputs` out."
            )

    @property
    def predict(self) -> Any:
        return dict(self.program.named_predictors())[self.parts.predictor]

    @property
    def rubric(self) -> str:
        return self.predict.signature.instructions

    @property
    def served(self) -> Any:
        """The LM that it came with. A program that a version imports has none."""
        return None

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

    def with_rubric(self, rubric: str) -> Self:
        copy = replace(self, program=copy_of(self.program))
        copy.predict.signature = self.predict.signature.with_instructions(rubric)
        return copy

    def requests(self, item: Mapping[str, Any]) -> list[Messages]:
        """What the tuned predictor is sent, as far as the item's own inputs tell."""
        slots = {name: f"{{{name}}}" for name in self.predict.signature.input_fields}
        asked = (slots | self._typed(each) for each in orders(item, self.shape.scale.paired))
        return [text_messages(adapter_request(self.predict, each, self.served)) for each in asked]

    async def answers(self, model: Model, item: Mapping[str, Any]) -> list[Verdict]:
        asked = map(self._typed, orders(item, self.shape.scale.paired))
        found = await together(
            call(self.program, each, self._read, "judge", self._serving(model)) for each in asked
        )
        return [Verdict.or_error(each) for each in found]

    def _serving(self, model: Model) -> Model | None:
        """The LM for the predictors that have none of their own."""
        return model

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

    def load(self, shape: Shape) -> Program:
        if not self.name:
            raise InputError(
                "This judge was frozen from a program with no name to import, so only its python "
                "export can run it. To make it a version, use rart.experiments.notebook.log."
            )
        program = load_program(self.name)
        parts = Parts.of(program, self.predictor, self.label, self.reason)
        rubric = dict(program.named_predictors())[parts.predictor].signature.instructions
        helpers = self.helpers and helper_digests(self.name, rubric, self.helpers)
        judge = Program(program, parts, shape)
        edited = [name for name, _ in sorted(helpers.items() ^ self.helpers.items())]
        if judge.code != self.code or edited:
            where = f", in `{edited[0]}`," if edited else ""
            raise InputError(
                f"The program `{self.name}` has changed{where} since this judge was measured. "
                "Put it back, or measure and approve a version for the new one: rart evaluate"
            )
        return judge


def own_lm(module: Any) -> Any:
    """The LM of the first predictor that has one, or else the one that DSPy is configured with."""
    return next((p.lm for p in module.predictors() if p.lm), None) or _settings.lm


def copy_of(module: Any) -> Any:
    """A deep copy on the same LMs, so that their histories and limits stay one."""
    return deepcopy(module, {id(p.lm): p.lm for p in module.predictors() if p.lm})


async def call(
    module: Any,
    inputs: Mapping[str, Any],
    read: Callable[[Any], Read],
    role: str,
    lm: Model | None = None,
) -> Read | Failure:
    """What `read` makes of the prediction. `lm` serves the predictors that have none of their own.

    If the module or `read` raises, its replies are not kept in the call cache.
    """

    def called() -> Read:
        with _settings.context(lm=lm or _settings.lm), counted(role), kept_if_usable():
            return read(module(**inputs))

    try:
        return await asyncio.to_thread(called)
    except RartError:
        raise
    except Exception as error:
        cause = without_keys(" ".join(f"{type(error).__name__}: {error}".split()))[:300]
        if isinstance(error, _DOOMED):
            raise Stopped(f"The {role}'s model: {cause}. Check it, and run this again.") from None
        return Failure(cause)


def runs_own_code(module: Any, built_in: Any) -> bool:
    """Whether a module must be called, since the built-in one's fast path would skip its code."""
    return module.__class__.forward is not built_in.forward


def choices(annotation: Any) -> list[str]:
    if annotation is bool:
        return ["False", "True"]
    if isinstance(annotation, type) and issubclass(annotation, Enum):
        return [str(member.value) for member in annotation]
    return list(map(str, get_args(annotation))) if get_origin(annotation) is Literal else []


def label_on(scale: Scale, value: object) -> str | None:
    """The label that a program's or an example's value stands for, such as PASS for True."""
    value = value.value if isinstance(value, Enum) else value
    return scale.find(value) or (WORDS.get(str(value).strip().casefold()) if scale.binary else None)


def _outputs(program: Any, first: str) -> dict[str, Any]:
    predictors = dict(program.named_predictors())
    fields = [p.signature.output_fields for p in (*predictors.values(), predictors[first])]
    return {name: info.annotation for each in fields for name, info in each.items()}


def _one(found: list[str], among: list[str], key: str, does: str) -> str:
    if len(found) != 1:
        raise InputError(
            f"Which part of the program {does}? It has: {', '.join(among) or 'none'}. "
            f'Name it, as in {key}="{(found or among or ["NAME"])[0]}".'
        )
    return found[0]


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
