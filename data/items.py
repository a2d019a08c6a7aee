"""What goes into the gate, and what comes out."""

from datetime import UTC, datetime
from typing import Any, Literal, Self, get_args

from pydantic import BaseModel, ConfigDict, Field

from .files import digest, to_json
from .rows import AnyContext, Name, OptionalText
from .scales import FAIL, PASS

GateOutcome = Literal["served", "revised", "dropped", "blocked", "error"]
OUTCOMES: tuple[GateOutcome, ...] = get_args(GateOutcome)


class Item(BaseModel):
    """With no `output`, the generator writes the first attempt. Other fields are kept."""

    model_config = ConfigDict(frozen=True, extra="allow")

    id: Name
    context: AnyContext = ""
    output: OptionalText = None

    @property
    def digest(self) -> str:
        return digest(self.model_dump())[:16]


class Finding(BaseModel):
    """One criterion's verdict. `version` is its judge's number, or else that judge's digest.

    A graded judge's `label` says whether its `grade` reaches the scale's `pass_from`.
    """

    label: Literal["PASS", "FAIL", "ERROR"]
    reason: str
    version: int | str
    grade: str | None = Field(default=None, exclude_if=lambda grade: grade is None)


class Attempt(BaseModel):
    """A text and what was found in it. One that breaks `rules` reaches no judge."""

    output: str
    verdicts: dict[str, Finding] = {}
    rules: dict[str, str] = {}

    @property
    def critiques(self) -> dict[str, str]:
        """What to mend, by criterion or rule."""
        failed = {name: v.reason for name, v in self.verdicts.items() if v.label == FAIL}
        return self.rules | failed

    @property
    def passed(self) -> bool:
        return bool(self.verdicts) and all(v.label == PASS for v in self.verdicts.values())


class Decision(BaseModel):
    """`output` is null unless it may be served. `cause` explains a block or an error.

    `rules` has those that the item's own fields break, in which case no attempt is made.
    """

    outcome: GateOutcome
    output: str | None = None
    attempts: list[Attempt] = []
    rules: dict[str, str] = {}
    cause: str | None = None


class Result(Decision):
    """A stored decision. `item_digest` and `gate_digest` tell whether it still holds."""

    model_config = ConfigDict(extra="allow")

    format: Literal[1] = 1
    id: Name
    context: AnyContext = ""
    time: str = ""
    item_digest: str = ""
    gate_digest: str = ""

    @classmethod
    def of(cls, item: Item, decision: Decision, gate_digest: str) -> Self:
        others: dict[str, Any] = {}
        for name, value in (item.model_extra or {}).items():
            while name in cls.model_fields or name in others:
                name = f"item_{name}"
            others[name] = value
        return cls(
            id=item.id,
            context=item.context,
            time=datetime.now(UTC).isoformat(timespec="seconds"),
            item_digest=item.digest,
            gate_digest=gate_digest,
            **dict(decision),
            **others,
        )

    def line(self) -> str:
        """The row as a results file holds it, with its id first."""
        return to_json({"id": self.id} | self.model_dump())
