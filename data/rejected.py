"""The changes to a rubric that a person rejected, kept in a file that goes into git."""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, model_validator

from .files import read_text, refuse_conflict, write_lines
from .validation import validating


class RejectedChange(BaseModel):
    """`text` is the clause that was proposed or, for a remove, the one that has to stay.

    `rows` are the training rows that led to this change, and to none that was kept.
    """

    model_config = ConfigDict(frozen=True)

    op: Literal["add", "replace", "remove"] = "add"
    text: str
    rows: tuple[str, ...] = ()
    by: str = ""
    at: str = ""

    @model_validator(mode="after")
    def _worded(self) -> Self:
        if not self.text.strip():
            raise ValueError("`text` is empty")
        return self


class RejectedText(str):
    """A rejected change as a reflector is told of it. Any plain text can stand in for one."""

    change: RejectedChange

    @classmethod
    def of(cls, change: RejectedChange) -> Self:
        made = cls(f'remove "{change.text}"' if change.op == "remove" else change.text)
        made.change = change
        return made


def read_rejected(path: Path) -> list[RejectedChange]:
    if not path.exists():
        return []
    text = read_text(path, "utf-8")
    refuse_conflict(path, text, "Keep the lines of both sides, and delete the markers.")
    found: list[RejectedChange] = []
    for number, line in enumerate(text.split("\n"), start=1):
        with validating(f"{path}, line {number}", "Mend the line, or delete it."):
            found += [RejectedChange.model_validate_json(line)] if line.strip() else []
    return found


def write_rejected(path: Path, changes: Iterable[RejectedChange]) -> None:
    write_lines(path, (change.model_dump() for change in changes))
