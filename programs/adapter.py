"""The one adapter, the base of the modules that are pinned to it, and their signatures' fields.

DSPy's default adapter asks again in another format after a parse error, and does not escape
inputs. This one sends one prompt, and a reply that cannot be read is an error.
"""

import asyncio
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, ClassVar, Self, TypeVar

import dspy
from pydantic import BaseModel, TypeAdapter, ValidationError

from ..data.errors import InputError, explain, suggest
from ..data.profiles import Profile
from ..models.loop import run
from ..models.model import Messages, Model, Schema
from ..models.replies import Failure, Reply
from ..models.watching import traced
from .runtime import read_object

Fields = Mapping[str, Any]
Read = TypeVar("Read", bound=BaseModel)


def object_schema(**properties: Schema) -> Schema:
    """The JSON schema of an object, in the strict form that every provider takes."""
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


@dataclass(frozen=True)
class Request:
    """What to send, and how to read the reply. `read` raises ValueError on one it cannot use."""

    messages: Messages
    schema: Schema
    read: Callable[[Reply], dict[str, Any]]
    options: Fields = field(default_factory=dict[str, Any])

    async def send(self, model: Model, options: Fields) -> dict[str, Any] | Failure:
        return await model.ask(self.messages, self.schema, self.read, {**self.options, **options})


def read_as(shape: type[Read], reply: Reply) -> Read:
    """The reply's JSON object, validated. Raises ValueError if it does not fit."""
    try:
        return shape.model_validate(read_object(reply.text)[0])
    except ValidationError as error:
        raise ValueError(explain(error)) from None


def chat(system: str, parts: Iterable[str]) -> Messages:
    """A system message, and one from the user with a paragraph for each part that has text."""
    user = "\n\n".join(filter(None, parts))
    return [{"role": "system", "content": system}, {"role": "user", "content": user}]


class PinnedModule(dspy.Module):
    """One predictor, whose instruction is the text that can be tuned.

    Calling the module goes through `Predict`, and leaves the trace that DSPy's optimizers need.
    `ask` skips that for speed. Both send the same request and use the same parser.
    """

    role: ClassVar[str]
    predictor: ClassVar[type[dspy.Predict]] = dspy.Predict

    def __init__(self, signature: type[dspy.Signature], instruction: str | None) -> None:
        module: Any = super()
        module.__init__()
        self.predict: Any = self.predictor(signature)
        if instruction is not None:
            self.predict.signature = signature.with_instructions(instruction)

    @property
    def instruction(self) -> str:
        return self.predict.signature.instructions

    def model(self) -> Model:
        """The module's own LM, or else the one that DSPy is configured with."""
        return Model.of(self.predict.lm or getattr(dspy.settings, "lm", None), self.role)

    def compose(
        self, profile: Profile, instruction: str, demos: Sequence[Fields], inputs: Fields
    ) -> Request:
        raise NotImplementedError

    async def ask(self, model: Model, **inputs: Any) -> dict[str, Any] | Failure:
        demos, options = self.predict.demos, self.predict.config
        work = partial(self.reply, model, self.instruction, demos, inputs, options)
        return await traced(type(self).__name__, inputs, work)

    async def reply(
        self,
        model: Model,
        instruction: str,
        demos: Sequence[Fields],
        inputs: Fields,
        options: Fields,
    ) -> dict[str, Any] | Failure:
        """The output fields, for `ask` and for `Predict` alike."""
        return await self.compose(model.profile, instruction, demos, inputs).send(model, options)

    def copied(self) -> Self:
        """A copy on the same model."""
        module: Any = self
        copy = module.deepcopy()
        copy.predict.lm = self.predict.lm
        return copy

    def _predict(self, **inputs: Any) -> dspy.Prediction:
        settings: Any = dspy.settings
        with settings.context(adapter=PinnedAdapter(self)):
            return self.predict(**inputs)

    async def aforward(self, *args: Any, **inputs: Any) -> dspy.Prediction:
        module: Any = self
        return await asyncio.to_thread(object.__getattribute__(module, "forward"), *args, **inputs)


class PinnedAdapter(dspy.Adapter):
    """Lets `Predict` send a `PinnedModule`'s request."""

    def __init__(self, module: PinnedModule) -> None:
        super().__init__()
        self._module = module

    def __call__(
        self,
        lm: dspy.BaseLM,
        lm_kwargs: dict[str, Any],
        signature: type[dspy.Signature],
        demos: list[dict[str, Any]],
        inputs: dict[str, Any],
    ) -> list[dict[str, Any]]:
        module, model = self._module, Model.of(lm, self._module.role)
        fields = run(module.reply(model, signature.instructions, demos, inputs, lm_kwargs))
        if isinstance(fields, Failure):
            described: Any = signature
            raise dspy.AdapterParseError(type(self).__name__, described, "", fields.cause)
        return [fields]


# An example may carry these beside its inputs, and no prompt shows them.
_OF_A_ROW = {"id", "criterion", "label", "rationale", "split", "group", "source", "ratings"}


def added_fields(fields: Mapping[str, Any], usual: Collection[str]) -> dict[str, Any]:
    return {name: info for name, info in fields.items() if name not in usual}


def described(info: Any) -> str:
    """DSPy fills a description that was left out with `${name}`."""
    text: str = info.json_schema_extra.get("desc") or ""
    return "" if text.startswith("${") else text


def item_lines(names: Iterable[str]) -> str:
    """A line for each input, with its value left as a field to format."""
    return "\n".join(f"{_title(name)}: {{{name}}}" for name in names)


def field_notes(fields: Mapping[str, Any]) -> str:
    notes = ((_title(name), described(info)) for name, info in fields.items())
    return "".join(f"\n{title} is {text}" for title, text in notes if text)


def field_schema(info: Any) -> dict[str, Any]:
    return TypeAdapter(info.annotation).json_schema()


def checked_inputs(names: Collection[str], given: Mapping[str, Any], who: str) -> dict[str, Any]:
    """The named inputs. One that is missing or unknown would be judged as nothing."""
    reads = f"It reads {', '.join(names)}."
    if unknown := [name for name in given if name not in names and name not in _OF_A_ROW]:
        raise InputError(
            f"{who} has no input `{unknown[0]}`.{suggest(unknown[0], names)} {reads} "
            "To read others, name them in its signature."
        )
    if missing := [name for name in names if given.get(name) is None]:
        raise InputError(f"{who} was given no `{missing[0]}`. {reads} Give each.")
    return {name: given[name] for name in names}


def _title(name: str) -> str:
    return {"output_a": "Output A", "output_b": "Output B"}.get(
        name, name.replace("_", " ").capitalize()
    )
