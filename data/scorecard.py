"""The scorecard's settings, and the documents that it reads."""

import re
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field, field_validator

from .errors import InputError
from .files import digest, read_text
from .validation import Section, validating

EXAMPLES = Path(__file__).parent / "examples" / "specifications"

_BINARY = re.compile("[\x00-\x08\x0e-\x1a]")


class Dimension(Section):
    """One quality that a document is scored on.

    A dimension with a built-in name keeps its built-in values for the keys that you leave out.
    """

    description: str = ""
    """Tells the scorer what earns a high score."""
    weight: float = Field(default=1, gt=0)
    """How much it counts in the overall score."""
    floor: float = Field(default=0.7, ge=0, le=1)
    """A document that scores under this fails, whatever its overall score."""
    question: str = "What would mend that?"
    """What to ask the writer when this dimension makes a document fail."""


ISO_29148 = {
    "completeness": Dimension(
        description="It covers all that is needed, errors and edge cases included.",
        question="What should happen in the cases that it leaves open?",
        weight=0.25,
        floor=0.75,
    ),
    "consistency": Dimension(
        description="No statement contradicts another, the diff or the rules.",
        question="Which of the conflicting statements holds?",
        weight=0.2,
    ),
    "clarity": Dimension(
        description="Each statement can be read in only one way.",
        question="What exactly is meant?",
        weight=0.2,
    ),
    "verifiability": Dimension(
        description="Each requirement can be checked by a test or a measurement.",
        question="What test or measurement would show that it is met?",
        weight=0.2,
    ),
    "feasibility": Dimension(
        description="It can be built with the stated means and time.",
        question="How can it be done with the means at hand?",
        weight=0.15,
    ),
}


class ScorecardSettings(Section):
    """How `rart scorecard` scores a specification or a plan."""

    dimensions: dict[str, Dimension] = Field(default=ISO_29148, min_length=1, max_length=30)
    """Up to 30 dimensions of your own. They replace all five built-in ones."""
    threshold: float = Field(default=0.75, ge=0, le=1)
    """The least overall score that passes."""
    confidence_floor: float = Field(default=0.5, ge=0, le=1)
    """The least confidence that the scorer must have in each score."""
    min_files: int = Field(default=3, ge=0)
    """A document about a change to fewer files than this is skipped."""
    rounds: int = Field(default=3, ge=0, le=20)
    """The most questions to ask about one document."""
    max_characters: int = Field(default=200_000, ge=1)
    """A longer document, diff or file of rules is refused."""

    @field_validator("dimensions")
    @classmethod
    def _described(cls, dimensions: dict[str, Dimension]) -> dict[str, Dimension]:
        """One of the five keeps its own text and floor, where the user gives none."""
        return {
            name: ISO_29148.get(name, own).model_copy(update=own.model_dump(exclude_unset=True))
            for name, own in dimensions.items()
        }

    @property
    def scale(self) -> str:
        """Changes with what the scores mean, and not with where they are cut."""
        return digest({n: [d.description, d.weight] for n, d in self.dimensions.items()})[:16]

    def fires(self, files: int | None, *, update: bool) -> bool:
        """The narrow trigger. With no count of files, only an update is skipped."""
        return not update and (files is None or files >= self.min_files)


class Calibration(BaseModel):
    """A threshold and floors that a person accepted, as `scorecard.json` holds them."""

    format: Literal[1] = 1
    model: str
    scale: str
    threshold: float = Field(ge=0, le=1)
    floors: dict[str, float]
    documents: int
    by: str = ""
    at: str = ""

    @classmethod
    def applied(
        cls, root: Path, settings: ScorecardSettings
    ) -> "tuple[ScorecardSettings, Calibration | None]":
        """The settings under the folder's calibration, unless it was made for other dimensions."""
        path = root / "scorecard.json"
        with validating(path, "Correct it, or calibrate again."):
            found = cls.model_validate_json(read_text(path)) if path.exists() else None
        fits = found and found.scale == settings.scale
        return (found.over(settings), found) if found and fits else (settings, None)

    def over(self, settings: ScorecardSettings) -> ScorecardSettings:
        dimensions = {
            name: own.model_copy(update={"floor": self.floors.get(name, own.floor)})
            for name, own in settings.dimensions.items()
        }
        return settings.model_copy(update={"threshold": self.threshold, "dimensions": dimensions})


def read_document(path: Path, limit: int, *, may_be_empty: bool = False) -> str:
    """The whole text, or a refusal. It is never cut."""
    # No encoding takes more than four bytes for a character.
    if path.stat().st_size > 4 * limit + 4 or len(text := read_text(path)) > limit:
        raise InputError(
            f"{path} is over {limit:,} characters. Split it, or raise `max_characters` in "
            "[scorecard] if the model can read more."
        )
    if _BINARY.search(text) or text.startswith("%PDF"):
        raise InputError(f"{path} is not text. Save it as Markdown or plain text.")
    if not text.strip() and not may_be_empty:
        raise InputError(f"{path} is empty. Write the document, or name another file.")
    return re.sub("\r\n?", "\n", text)


def files_in_diff(diff: str, path: Path) -> int:
    plain = re.sub("\x1b\\[[0-9;]*m", "", diff)
    found = re.findall("(?m)^diff --(?:git|cc) ", plain) or re.findall(
        r"(?m)^--- .*\n\+\+\+ ", plain
    )
    if diff.strip() and not found:
        raise InputError(f"{path} names no file. Give a diff as `git diff` writes it, or --files.")
    return len(found)
