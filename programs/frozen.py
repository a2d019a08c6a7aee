"""A judge with everything that decides its verdicts fixed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from ..data.criteria import Shape
from ..data.errors import InputError, explain
from ..data.files import digest, read_text
from ..data.rows import Context, OptionalName, VerdictLabel
from ..models.endpoint import Failure
from ..models.loop import together
from ..models.model import Messages, Model, Reply
from .runtime import (
    apply_cutoff,
    combine,
    probability,
    read_check,
    read_verdict,
    render,
    render_check,
)

Part = TypeVar("Part", bound=BaseModel)
Form = Literal["whole", "clauses"]
# Among a judge's cutoffs, which go by clause, the key of the one for a whole rubric.
WHOLE = ""


@dataclass(frozen=True, slots=True)
class Verdict:
    """A judge's label and reason, and the model's probability of FAIL where that is known.

    For an ERROR, the reason says what went wrong. `clause` is the one that a FAIL cites, from a
    judge that asks each clause alone.
    """

    label: VerdictLabel
    reason: str
    probability: float | None = None
    clause: str | None = None


class FollowUp(BaseModel):
    """The second question, which asks for the fault of a FAIL that came with no reason."""

    model_config = ConfigDict(frozen=True)

    question: str
    response_schema: dict[str, Any]


class Cutoff(FollowUp):
    """The probability of FAIL over which an item fails, whatever label the model wrote."""

    value: float = Field(ge=0, le=1)


class Check(BaseModel):
    """One clause as it is asked, and the probability over which it fires."""

    model_config = ConfigDict(frozen=True)

    clause: str
    question: str
    cutoff: float | None = Field(default=None, gt=0, le=1)


class FrozenJudge(BaseModel):
    """What a version stores, an export carries, and every measurement runs.

    With `checks` it asks each clause alone. Those and `follow_up` are what format 2 adds.
    """

    model_config = ConfigDict(frozen=True, extra="ignore")

    format: Literal[1, 2] = 1
    rubric: str
    template: dict[str, str]
    demos: list[dict[str, Any]] = []
    response_schema: dict[str, Any]
    model: str
    parameters: dict[str, Any]
    cutoff: Cutoff | None = None
    follow_up: FollowUp | None = Field(default=None, exclude_if=lambda value: not value)
    checks: list[Check] = Field(default=[], exclude_if=lambda value: not value)

    @model_validator(mode="after")
    def _format_fits(self) -> Self:
        if (self.format == 2) != bool(self.checks or self.follow_up):
            raise ValueError(f"a `format` of {self.format} does not fit the other keys")
        return self

    @classmethod
    def load(cls, path: str | Path) -> "FrozenJudge":
        """Read a json export. One that was changed after it was made is refused."""
        judge, stated = _read_export(cls, path), Origin.load(path).digest
        if stated not in (None, judge.digest):
            raise InputError(
                f"{path} was changed after it was exported, so it is not the judge that was "
                "measured and approved. Export it again; to change a rubric, edit its guideline."
            )
        return judge

    @property
    def digest(self) -> str:
        # Defaults are left out, so that a field added later does not change an old digest.
        return digest(self.model_dump(exclude_defaults=True))

    @cached_property
    def shape(self) -> Shape:
        return Shape()

    @property
    def setup(self) -> object:
        """The user's choices that are neither the rubric nor the model, to compare."""
        return self.shape, self.template.get("prompt")

    @property
    def form(self) -> Form:
        return "clauses" if self.checks else "whole"

    @property
    def cutoffs(self) -> dict[str, float]:
        by_clause = {check.clause: check.cutoff for check in self.checks if check.cutoff}
        return {WHOLE: self.cutoff.value} if self.cutoff else by_clause

    def messages(self, context: Context, output: str) -> Messages:
        """The exact messages that judge one item, for a judge that sends one request."""
        if self.checks:
            raise InputError("This judge asks each clause alone. Use `requests(context, output)`.")
        return self._render(self.template, context, output)

    def requests(self, context: Context, output: str) -> list[Messages]:
        """The messages of each request that an item's label takes."""
        item = {"context": context, "output": output}
        asked = [render_check(self.template, check.question, item) for check in self.checks]
        return asked or [self.messages(context, output)]

    async def verdict(
        self, model: Model, context: Context, output: str, *, explained: bool = True
    ) -> Verdict:
        """With `explained` off, a FAIL's reason is not asked for where that takes a call."""
        if self.checks:
            asked = (self.answer(model, check, context, output) for check in self.checks)
            return self.decide(await together(asked))
        messages = self.messages(context, output)
        found = await model.ask(messages, self.response_schema, self._read, self.parameters)
        if isinstance(found, Failure):
            return Verdict("ERROR", found.cause)
        return await self.explain(model, context, output, found) if explained else found

    async def explain(self, model: Model, context: Context, output: str, found: Verdict) -> Verdict:
        """The verdict with a reason, if it is a FAIL that came without one."""
        follow_up = self.follow_up or self.cutoff
        if not follow_up or found.label != "FAIL" or found.reason:
            return found
        messages = self._render(self.template | {"question": follow_up.question}, context, output)
        again = await model.ask(messages, follow_up.response_schema, _reason, self.parameters)
        if isinstance(again, Failure):
            return Verdict("ERROR", again.cause)
        return replace(found, reason=again)

    async def answer(self, model: Model, check: Check, context: Context, output: str) -> Verdict:
        """What the model says of one clause, before any cutoff."""

        def read(reply: Reply) -> Verdict:
            found = read_check(self.template, reply.text, reply.logprobs)
            # A reply that lacks the probability for its cutoff is unusable, and must not be kept.
            combine([dict(check)], [found])
            return Verdict(**found)

        messages = render_check(
            self.template, check.question, {"context": context, "output": output}
        )
        found = await model.ask(messages, self.response_schema, read, self.parameters)
        return Verdict("ERROR", found.cause) if isinstance(found, Failure) else found

    def decide(self, answers: Sequence[Verdict]) -> Verdict:
        """The verdict that the answers to all of `checks` make."""
        if failed := next((answer for answer in answers if answer.label == "ERROR"), None):
            return failed
        plain = [
            {"label": a.label, "reason": a.reason, "probability": a.probability} for a in answers
        ]
        try:
            return Verdict(**combine(list(map(vars, self.checks)), plain))
        except ValueError as error:
            return Verdict("ERROR", str(error))

    def _render(self, template: dict[str, str], context: Context, output: str) -> Messages:
        return render(template, self.rubric, self.demos, {"context": context, "output": output})

    def _read(self, reply: Reply) -> Verdict:
        cutoff = self.cutoff.value if self.cutoff else None
        found = apply_cutoff(read_verdict(reply.text), reply.logprobs, cutoff)
        return Verdict(**found, probability=probability(reply.logprobs, "label", "FAIL", "PASS"))


class Origin(BaseModel):
    """Which version an export was made from. With no digest to show that, it is of none."""

    criterion: OptionalName = None
    version: int | None = None
    digest: str | None = None

    @classmethod
    def load(cls, path: str | Path) -> "Origin":
        found = _read_export(cls, path)
        return found if found.digest else found.model_copy(update={"version": None})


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
