"""A judge with everything that decides its verdicts fixed."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from os.path import commonprefix
from pathlib import Path
from typing import Any, Literal, Protocol, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, model_validator

from ..data.criteria import Shape
from ..data.destinations import EXPORT, check_destination
from ..data.errors import InputError
from ..data.files import digest, read_text, to_json, write_text
from ..data.models import ModelSettings
from ..data.rows import Context, OptionalName, Row
from ..data.scales import Scale
from ..data.validation import validating
from ..models.loop import together
from ..models.model import Messages, Model
from ..models.replies import Failure, Reply
from ..models.watching import traced
from .clauses import clauses
from .export import FORMS, Exported
from .program import Program, ProgramName
from .runtime import Procedure
from .verdict import Verdict

Part = TypeVar("Part", bound=BaseModel)
Form = Literal["whole", "clauses"]
# Among a judge's cutoffs, which go by clause, the key of the one for a whole rubric.
WHOLE = ""


class Asker(Protocol):
    """What a frozen judge holds: a prompt, or a user's program."""

    def requests(self, item: Mapping[str, Any]) -> list[Messages]: ...

    async def answers(self, model: Model, item: Mapping[str, Any]) -> list[Verdict]:
        """The model's own answer to each of `requests`."""
        ...


@dataclass(frozen=True)
class Prompt:
    """It sends a procedure's requests to a model. Each starts with the text that is `shared`."""

    procedure: Procedure
    shared: str | None = None

    def requests(self, item: Mapping[str, Any]) -> list[Messages]:
        return self.procedure.requests(item)

    async def answers(self, model: Model, item: Mapping[str, Any]) -> list[Verdict]:
        asked = enumerate(self.requests(item))
        return await together(self.answer(model, messages, at) for at, messages in asked)

    async def answer(self, model: Model, messages: Messages, at: int) -> Verdict:
        def read(reply: Reply) -> Verdict:
            return Verdict(**self.procedure.read(reply.text, reply.logprobs, at))

        judge = self.procedure.judge
        schema = judge["response_schema"] or None
        found = await model.ask(messages, schema, read, judge["parameters"], self.shared)
        return Verdict.or_error(found)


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
    that shows the clauses `numbered`, for the reply to name one. Format 4 adds the user's
    `own_reply`, which is asked for with no system message and no schema.
    """

    model_config = ConfigDict(frozen=True, extra="ignore")

    format: Literal[1, 2, 3, 4] = 1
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

    def set_up_like(self, later: "FrozenJudge") -> bool:
        """Whether the inputs, the scale, the template and the program are those of `later`."""
        old, new = self.program, later.program
        same = old.covers(new) if old and new else old == new
        return same and self.shape == later.shape and self.own_prompt == later.own_prompt

    @property
    def own_prompt(self) -> dict[str, Any]:
        """The user's `template`, `reply` and `reply_labels`, as a `Judge` takes them."""
        own = self.template.get
        labels = json.loads(own("own_labels", "{}"))
        return {"template": own("prompt"), "reply": own("own_reply"), "reply_labels": labels}

    @property
    def form(self) -> Form:
        return "clauses" if self.checks else "whole"

    @property
    def cutoffs(self) -> dict[str, float]:
        by_clause = {check.clause: check.cutoff for check in self.checks if check.cutoff}
        return {WHOLE: self.cutoff.value} if self.cutoff else by_clause

    @cached_property
    def procedure(self) -> Procedure:
        cited = clauses(self.rubric) if "numbered" in self.template else []
        scale, asks_why = self.shape.scale, self.follow_up or self.cutoff
        explained = [label for label in scale.labels if asks_why and scale.needs_reason(label)]
        return Procedure(self.model_dump(), [clause.text for clause in cited], explained)

    @cached_property
    def asker(self) -> Asker:
        if self.program:
            return self.program.load(self.shape).with_rubric(self.rubric)
        items = (dict.fromkeys(self.shape.inputs.names, value) for value in "ab")
        texts = [self.procedure.requests(item)[0][-1]["content"] for item in items]
        shared = commonprefix(texts)  # noqa: RUF071  These are no paths.
        return Prompt(self.procedure, shared.rpartition("\n\n")[0])

    def holding(self, program: Program) -> Self:
        """This judge on a program that is at hand, and that need not have a name to import."""
        vars(self)["asker"] = program
        return self

    def item(
        self, context: Context = "", output: str = "", more: Mapping[str, Any] | None = None
    ) -> dict[str, Any]:
        """The judge's inputs by name, from a context and an output, or from `more`."""
        inputs = self.shape.inputs
        if not (output or more) and isinstance(context, dict) and context.keys() == {*inputs.names}:
            return context
        given = {"context": context, "output": output, **(more or {})}
        if more and not output and not inputs.usual and more.keys() >= {*inputs.judged}:
            context, output = inputs.split(given)
        return inputs.join(context, output, given if more else None)

    def item_of(self, row: Row) -> dict[str, Any]:
        """A version may know the inputs by other names than today's settings do."""
        same = row.rart_shape.inputs == self.shape.inputs
        return row.inputs if same else self.shape.inputs.join(row.context, row.output)

    def messages(self, context: Context = "", output: str = "", **inputs: Any) -> Messages:
        """The exact messages that judge one item, for a judge that sends one request."""
        if self.checks:
            raise InputError("This judge asks each clause alone. Use `requests(context, output)`.")
        return self.requests(context, output, **inputs)[0]

    def requests(self, context: Context = "", output: str = "", **inputs: Any) -> list[Messages]:
        """The messages of each request that an item's label takes.

        The item may also be one dict, of all the judge's inputs by name.
        """
        return self.asker.requests(self.item(context, output, inputs))

    def decide(self, replies: Sequence[str | Verdict]) -> Verdict:
        """The verdict that the replies to all of `requests` make."""
        try:
            answers = [
                self.procedure.read(reply, at=at) if isinstance(reply, str) else reply.plain()
                for at, reply in enumerate(replies)
            ]
        except ValueError as error:
            return Verdict("ERROR", str(error))
        return Verdict(**self.procedure.decide(answers))

    async def verdict(
        self, model: Model, item: Mapping[str, Any], *, explained: bool = True
    ) -> Verdict:
        """With `explained` off, a FAIL's reason is not asked for where that takes a call."""

        async def work() -> Verdict:
            found = self.decide(await self.asker.answers(model, item))
            return await self._explained(model, item, found) if explained else found

        # A program's own call is its trace.
        return await (work() if self.program else traced("Judge", item, work))

    async def answer(self, model: Model, item: Mapping[str, Any], at: int) -> Verdict:
        """What the model says of one of `checks`, before any cutoff."""
        prompt = Prompt(self.procedure)
        messages = prompt.requests(item)[at]
        return await traced("Judge", item, lambda: prompt.answer(model, messages, at))

    async def explain(self, model: Model, item: Mapping[str, Any], found: Verdict) -> Verdict:
        """The verdict with a reason, if it needs one and came without."""
        return await traced("Judge", item, lambda: self._explained(model, item, found))

    def export(self, path: str | Path, form: str | None = None) -> None:
        """Write it as a file that works with no rart, in a `form` of `rart export`.

        By default the file's name decides: `.py`, `.json` or `.txt`.
        """
        path = Path(path)
        form = form or next((each for each in FORMS if FORMS[each] == path.suffix.lower()), None)
        if form not in FORMS:
            raise InputError(
                f"Which form is {path} to have? End its name in .py, .json or .txt, "
                f"or give a `form`: {', '.join(FORMS)}."
            )
        if form == "json" and self.program and not self.program.name:
            raise InputError(
                "A json export only names its program. Export this one as a .py file, or say "
                'where it can be imported from, as in freeze(judge, program="my_judges:Faithful").'
            )
        check_destination(path, EXPORT)
        write_text(path, self.exported(form, {}))

    def exported(
        self, form: str, about: Mapping[str, Any], served: ModelSettings | None = None
    ) -> str:
        """The text of an export in one of the forms. `about` names it and gives its figures.

        `served` says where the judge's model is served, which decides how a request is spelled.
        """
        first = {"rubric": self.rubric, "format": self.format, **about, "digest": self.digest}
        document = first | self.model_dump()
        if form == "json":
            return to_json(document, indent=2) + "\n"
        program = self.asker if isinstance(self.asker, Program) else None
        return Exported(document, self.shape, self.procedure, program, served).text(form)

    async def _explained(self, model: Model, item: Mapping[str, Any], found: Verdict) -> Verdict:
        procedure, label = self.procedure, found.label
        if not procedure.lacks_reason(label, found.reason):
            return found
        said = await model.ask(
            procedure.reason_request(item, label),
            procedure.reason_schema(label),
            lambda reply: procedure.read_reason(reply.text, label),
            self.parameters,
        )
        return Verdict.or_error(said if isinstance(said, Failure) else replace(found, reason=said))


def format_for(fields: Mapping[str, Any]) -> Literal[1, 2, 3, 4]:
    """The earliest format that holds a judge with these fields."""
    if "own_reply" in fields["template"]:
        return 4
    if "numbered" in fields["template"]:
        return 3
    later = ("follow_up", "checks", "inputs", "scale", "program")
    return 2 if any(map(fields.get, later)) or {"prompt", "slots"} & {*fields["template"]} else 1


def shape_fields(shape: Shape) -> dict[str, Any]:
    """A shape as a frozen judge stores it."""
    scale = shape.scale
    return {
        "inputs": [] if shape.inputs.usual else list(shape.inputs.names),
        "scale": scale.declared,
        "pass_from": scale.pass_from if scale.declared else None,
    }


class Origin(BaseModel):
    """What an export says beside its judge. With no digest to show its version, it is of none."""

    criterion: OptionalName = None
    version: int | None = None
    digest: str | None = None
    context_fields: dict[str, float] | None = None
    tuned: bool = False
    test_rows: int | None = None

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
    advice = (
        "Give a file from `rart export --format json`, made by this release of "
        "rart or an earlier one."
    )
    with validating(path, advice):
        return model.model_validate_json(read_text(Path(path)))
