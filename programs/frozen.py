"""A judge with everything that decides its verdicts fixed."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from ..data.errors import InputError, explain
from ..data.files import digest, read_text
from ..data.rows import Context, OptionalName, VerdictLabel
from .lm.endpoint import Failure
from .lm.model import Messages, Model, Reply
from .runtime import apply_cutoff, probability, read_verdict, render

Part = TypeVar("Part", bound=BaseModel)


@dataclass(frozen=True, slots=True)
class Verdict:
    """A judge's label and reason, and the model's probability of FAIL where that is known.

    For an ERROR, the reason says what went wrong.
    """

    label: VerdictLabel
    reason: str
    probability: float | None = None


class Cutoff(BaseModel):
    """The probability of FAIL over which an item fails, whatever label the model wrote.

    Where that overturns a PASS, the model is asked again, with this `question`, for the fault.
    """

    model_config = ConfigDict(frozen=True)

    value: float = Field(ge=0, le=1)
    question: str
    response_schema: dict[str, Any]


class FrozenJudge(BaseModel):
    """What a version stores, an export carries, and every measurement runs."""

    model_config = ConfigDict(frozen=True, extra="ignore")

    format: Literal[1] = 1
    rubric: str
    template: dict[str, str]
    demos: list[dict[str, Any]] = []
    response_schema: dict[str, Any]
    model: str
    parameters: dict[str, Any]
    cutoff: Cutoff | None = None

    @classmethod
    def load(cls, path: str | Path) -> "FrozenJudge":
        """Read a json export."""
        return _read_export(cls, path)

    @property
    def digest(self) -> str:
        # Defaults are left out, so that a field added later does not change an old digest.
        return digest(self.model_dump(exclude_defaults=True))

    def messages(self, context: Context, output: str) -> Messages:
        """The exact messages that judge one item."""
        return self._render(self.template, context, output)

    async def verdict(self, model: Model, context: Context, output: str) -> Verdict:
        messages, cutoff = self.messages(context, output), self.cutoff
        found = await model.ask(messages, self.response_schema, self._read, self.parameters)
        if isinstance(found, Failure):
            return Verdict("ERROR", found.cause)
        if not cutoff or found.label == "PASS" or found.reason:
            return found
        messages = self._render(self.template | {"question": cutoff.question}, context, output)
        again = await model.ask(messages, cutoff.response_schema, _reason, self.parameters)
        if isinstance(again, Failure):
            return Verdict("ERROR", again.cause)
        return Verdict("FAIL", again, found.probability)

    def _render(self, template: dict[str, str], context: Context, output: str) -> Messages:
        return render(template, self.rubric, self.demos, {"context": context, "output": output})

    def _read(self, reply: Reply) -> Verdict:
        cutoff = self.cutoff.value if self.cutoff else None
        found = apply_cutoff(read_verdict(reply.text), reply.logprobs, cutoff)
        return Verdict(**found, probability=probability(reply.logprobs, "label", "FAIL", "PASS"))


class Origin(BaseModel):
    """Which version an export was made from."""

    criterion: OptionalName = None
    version: int | None = None

    @classmethod
    def load(cls, path: str | Path) -> "Origin":
        return _read_export(cls, path)


def exports_by_criterion(paths: Sequence[str | Path]) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for path in map(Path, paths):
        criterion = Origin.load(path).criterion or path.stem
        if found.setdefault(criterion, path) != path:
            raise InputError(f"{found[criterion]} and {path} both judge `{criterion}`. Give one.")
    return found


def _read_export(model: type[Part], path: str | Path) -> Part:
    try:
        return model.model_validate_json(read_text(Path(path)))
    except ValidationError as error:
        raise InputError(
            f"{path}: {explain(error)}. Give a file from `rart export --format json`, "
            "made by this release of rart or an earlier one."
        ) from None


def _reason(reply: Reply) -> str:
    """A model that still says PASS has named no fault."""
    found = read_verdict(reply.text)
    return found["reason"] if found["label"] == "FAIL" else ""
