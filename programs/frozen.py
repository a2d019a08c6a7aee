"""A judge with everything that decides its verdicts fixed."""

from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from ..data.files import digest
from ..data.rows import Context, VerdictLabel
from .lm.endpoint import Failure
from .lm.model import Messages, Model
from .runtime import read_verdict, render


@dataclass(frozen=True, slots=True)
class Verdict:
    """A judge's label and reason. For an ERROR, the reason says what went wrong."""

    label: VerdictLabel
    reason: str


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

    @property
    def digest(self) -> str:
        # Defaults are left out, so that a field added later does not change an old digest.
        return digest(self.model_dump(exclude_defaults=True))

    def messages(self, context: Context, output: str) -> Messages:
        """The exact messages that judge one item."""
        item = {"context": context, "output": output}
        return render(self.template, self.rubric, self.demos, item)

    async def verdict(self, model: Model, context: Context, output: str) -> Verdict:
        found = await model.ask(
            self.messages(context, output),
            self.response_schema,
            lambda reply: Verdict(**read_verdict(reply.text)),
            self.parameters,
        )
        return Verdict("ERROR", found.cause) if isinstance(found, Failure) else found
