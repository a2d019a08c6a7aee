"""A judge with everything that decides its verdicts fixed."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from ..data.criteria import Shape
from ..data.errors import InputError, explain
from ..data.files import digest, read_text
from ..data.rows import Context, OptionalName
from ..data.scales import Scale
from ..models.endpoint import Failure
from ..models.loop import together
from ..models.model import Messages, Model, Reply
from ..models.watching import traced
from .clauses import clauses
from .program_judge import ProgramJudge, ProgramName
from .runtime import (
    apply_cutoff,
    asking_why,
    combine,
    label_chance,
    orders,
    read_check,
    read_object,
    read_verdict,
    render,
    render_check,
)
from .verdict import Verdict as Verdict
from .verdict import of_orders

Part = TypeVar("Part", bound=BaseModel)
Form = Literal["whole", "clauses"]
# Among a judge's cutoffs, which go by clause, the key of the one for a whole rubric.
WHOLE = ""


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

    With `checks` it asks each clause alone. Format 2 adds those, the keys after `cutoff`, and a
    template with the user's own `prompt` or with `slots` in the rubric. Format 3 adds a template
    that shows the clauses `numbered`, for the reply to name one.
    """

    model_config = ConfigDict(frozen=True, extra="ignore")

    format: Literal[1, 2, 3] = 1
    rubric: str
    template: dict[str, str]
    demos: list[dict[str, Any]] = []
    response_schema: dict[str, Any]
    model: str
    parameters: dict[str, Any]
    cutoff: Cutoff | None = None
    follow_up: FollowUp | None = Field(default=None, exclude_if=lambda value: not value)
    checks: list[Check] = Field(default=[], exclude_if=lambda value: not value)
    inputs: list[str] = Field(default=[], exclude_if=lambda value: not value)
    scale: list[str] | Literal["pairwise"] | None = Field(default=None, exclude_if=lambda v: not v)
    pass_from: str | None = Field(default=None, exclude_if=lambda value: not value)
    program: ProgramName | None = Field(default=None, exclude_if=lambda value: not value)

    @model_validator(mode="after")
    def _format_fits(self) -> Self:
        if self.format != format_for(vars(self)):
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
        return Shape.of(tuple(self.inputs), Scale.of(self.scale, self.pass_from))

    @property
    def setup(self) -> object:
        """The user's choices that are neither the rubric nor the model, to compare."""
        return self.shape, self.template.get("prompt"), self.program

    @property
    def form(self) -> Form:
        return "clauses" if self.checks else "whole"

    @property
    def cutoffs(self) -> dict[str, float]:
        by_clause = {check.clause: check.cutoff for check in self.checks if check.cutoff}
        return {WHOLE: self.cutoff.value} if self.cutoff else by_clause

    def item(
        self, context: Context = "", output: str = "", more: Mapping[str, Any] | None = None
    ) -> dict[str, Any]:
        """The judge's inputs by name, from a row's context and output, or from `more`."""
        inputs = self.shape.inputs
        given = {"context": context, "output": output, **(more or {})}
        if more and not output and not inputs.usual and more.keys() >= {*inputs.judged}:
            context, output = inputs.split(given)
        return inputs.join(context, output, given if more else None)

    def messages(self, context: Context = "", output: str = "", **inputs: Any) -> Messages:
        """The exact messages that judge one item, for a judge that sends one request."""
        if self.checks:
            raise InputError("This judge asks each clause alone. Use `requests(context, output)`.")
        return self.requests(context, output, **inputs)[0]

    def requests(self, context: Context = "", output: str = "", **inputs: Any) -> list[Messages]:
        """The messages of each request that an item's label takes."""
        return self.chats(self.item(context, output, inputs))

    def chats(self, item: Mapping[str, Any]) -> list[Messages]:
        if self.program:
            return [self._running.messages(each) for each in self._orders(item)]
        asked = [render_check(self.template, check.question, item) for check in self.checks]
        return asked or [self._render(self.template, each) for each in self._orders(item)]

    async def verdict(
        self,
        model: Model,
        context: Context,
        output: str,
        *,
        explained: bool = True,
        more: Mapping[str, Any] | None = None,
    ) -> Verdict:
        """With `explained` off, a FAIL's reason is not asked for where that takes a call."""
        if self.program:
            return await self._running.verdict(model, context, output, more=more)
        item = self.item(context, output, more)
        return await traced("Judge", item, lambda: self._verdict(model, item, explained))

    async def explain(self, model: Model, context: Context, output: str, found: Verdict) -> Verdict:
        """The verdict with a reason, if it needs one and came without."""
        item = self.item(context, output)
        return await traced("Judge", item, lambda: self._explain(model, item, found))

    async def answer(self, model: Model, check: Check, context: Context, output: str) -> Verdict:
        """What the model says of one clause, before any cutoff."""
        item = self.item(context, output)
        return await traced("Judge", item, lambda: self._answer(model, check, item))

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

    @cached_property
    def _running(self) -> ProgramJudge:
        assert self.program
        return self.program.load(self.shape).with_rubric(self.rubric)

    def _orders(self, item: Mapping[str, Any]) -> list[Mapping[str, Any]]:
        return orders(item) if self.scale == "pairwise" else [item]

    def _render(self, template: dict[str, str], item: Mapping[str, Any]) -> Messages:
        return render(template, self.rubric, self.demos, item)

    async def _verdict(self, model: Model, item: Mapping[str, Any], explained: bool) -> Verdict:
        if self.checks:
            return self.decide(await together(self._answer(model, c, item) for c in self.checks))
        if self.scale == "pairwise":
            found = of_orders(await together(self._ask(model, each) for each in orders(item)))
        else:
            found = await self._ask(model, item)
        return await self._explain(model, item, found) if explained else found

    async def _ask(self, model: Model, item: Mapping[str, Any]) -> Verdict:
        messages = self._render(self.template, item)
        found = await model.ask(messages, self.response_schema, self.read, self.parameters)
        return Verdict("ERROR", found.cause) if isinstance(found, Failure) else found

    async def _explain(self, model: Model, item: Mapping[str, Any], found: Verdict) -> Verdict:
        follow_up = self.follow_up or self.cutoff
        if not follow_up or found.reason or not self.shape.scale.needs_reason(found.label):
            return found

        def reason(reply: Reply) -> str:
            """A model that then gives another label has named no reason for this one."""
            again = read_verdict(reply.text, self.scale)
            return again["reason"] if again["label"] == found.label else ""

        question, schema = asking_why(vars(follow_up), found.label)
        messages = self._render(self.template | {"question": question}, item)
        said = await model.ask(messages, schema, reason, self.parameters)
        if isinstance(said, Failure):
            return Verdict("ERROR", said.cause)
        return replace(found, reason=said)

    async def _answer(self, model: Model, check: Check, item: Mapping[str, Any]) -> Verdict:
        def read(reply: Reply) -> Verdict:
            found = read_check(self.template, reply.text, reply.logprobs)
            # A reply that lacks the probability for its cutoff is unusable, and must not be kept.
            combine([dict(check)], [found])
            return Verdict(**found)

        messages = render_check(self.template, check.question, item)
        found = await model.ask(messages, self.response_schema, read, self.parameters)
        return Verdict("ERROR", found.cause) if isinstance(found, Failure) else found

    def read(self, reply: Reply) -> Verdict:
        """The verdict in the reply to one of `chats`, for the whole form. Raises ValueError."""
        cutoff = self.cutoff.value if self.cutoff else None
        said = read_verdict(reply.text, self.scale)
        found = apply_cutoff(said, reply.logprobs, cutoff)
        added = self.response_schema.get("properties", {}).keys() - {"label", "reason"}
        more = {name: read_object(reply.text)[0].get(name) for name in added}
        cited = self._cited.get(str(more.pop("clause")).strip("[] ")) if self._cited else None
        return Verdict(
            **found,
            probability=label_chance(reply.logprobs, self.scale),
            clause=cited if found["label"] == said["label"] else None,
            more=more,
        )

    @cached_property
    def _cited(self) -> dict[str, str]:
        """Each clause that a reply can name, by its number."""
        found = clauses(self.rubric) if "numbered" in self.template else []
        return {str(number): clause.text for number, clause in enumerate(found, start=1)}


def format_for(fields: Mapping[str, Any]) -> Literal[1, 2, 3]:
    """The earliest format that holds a judge with these fields."""
    if "numbered" in fields["template"]:
        return 3
    later = ("follow_up", "checks", "inputs", "scale", "program")
    return 2 if any(map(fields.get, later)) or {"prompt", "slots"} & {*fields["template"]} else 1


def shape_fields(shape: Shape) -> dict[str, Any]:
    """A shape as a frozen judge stores it."""
    scale, graded = shape.scale, shape.scale.kind == "graded"
    return {
        "inputs": [] if shape.inputs.usual else list(shape.inputs.names),
        "scale": list(scale.labels) if graded else None if scale.binary else "pairwise",
        "pass_from": scale.pass_from if graded else None,
    }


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
