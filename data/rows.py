"""The rows that users bring: labelled items and recorded verdicts."""

import unicodedata
from typing import Annotated, Any, Literal, get_args

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SkipValidation,
    ValidationInfo,
    field_validator,
)

from .criteria import Shape
from .files import as_text, digest
from .scales import Scale

# One of a scale's labels, and for a verdict also ERROR.
Label = str
VerdictLabel = str
Split = Literal["train", "validation", "test"]
SPLITS: tuple[Split, ...] = get_args(Split)
# The `source` of a label that a model or a script gave.
MODEL = "model"
# Rows from promptfoo's assertions were stored under a name of their own.
MACHINES = (MODEL, "promptfoo assertions")
# The day on which a label joined the benchmark. It is no field, since a user's file may have any
# value under this name.
ADDED_ON = "added_on"
Context = str | dict[str, Any] | list[Any]


def normal_name(name: str) -> str:
    """One spelling for a name. macOS stores Korean and accents in file names decomposed."""
    return unicodedata.normalize("NFC", name.strip())


def _text(value: object) -> object:
    if value is None:
        return ""
    return str(value) if type(value) in (int, float) else value


def _name(value: object) -> object:
    text = _text(value)
    return normal_name(text) if isinstance(text, str) else text


def _split(value: object) -> object:
    return (value.strip().lower() or None) if isinstance(value, str) else value


Text = Annotated[str, BeforeValidator(_text)]
OptionalText = Annotated[str | None, BeforeValidator(lambda v: v if v is None else _text(v))]
AnyContext = Annotated[Context, BeforeValidator(_text)]
Name = Annotated[str, Field(min_length=1), BeforeValidator(_name)]
OptionalName = Annotated[str | None, BeforeValidator(lambda value: _name(value) or None)]


class Rating(BaseModel):
    """One rater's answer for a row."""

    model_config = ConfigDict(frozen=True, extra="allow")

    rater: Name
    label: Text
    rationale: Text = ""


class Row(BaseModel):
    """An item with people's label for one criterion. Unknown fields are kept as they are.

    `context` and `output` are its `inputs` as they are stored. Ids and splits are digests of those.
    """

    model_config = ConfigDict(frozen=True, extra="allow")

    # These two are set from the settings when the row is read, and never stored.
    rart_shape: SkipValidation[Shape] = Field(default=Shape(), exclude=True, repr=False)
    among_few_contexts: bool = Field(default=False, exclude=True, repr=False)
    id: Name
    criterion: Name
    context: AnyContext = ""
    output: Text
    label: Text
    rationale: Text = ""
    split: Annotated[Split | None, BeforeValidator(_split)] = None
    group: OptionalName = None
    source: OptionalName = None
    ratings: list[Rating] | None = None
    # Who decided the label, where its raters disagreed.
    settled_by: OptionalName = None
    # Other criteria that the item failed, where one rationale was written for all of them.
    also_failed: list[Name] | None = None

    @field_validator("label")
    @classmethod
    def _on_the_scale(cls, label: str, info: ValidationInfo) -> str:
        return info.data["rart_shape"].scale.read(label)

    @field_validator("ratings")
    @classmethod
    def _all_on_the_scale(
        cls, ratings: list[Rating] | None, info: ValidationInfo
    ) -> list[Rating] | None:
        read = info.data["rart_shape"].scale.read
        return ratings and [
            r if r.label == read(r.label) else r.model_copy(update={"label": read(r.label)})
            for r in ratings
        ]

    @property
    def inputs(self) -> dict[str, Any]:
        """What its judge reads, by name."""
        return self.rart_shape.inputs.join(self.context, self.output)

    @property
    def packed(self) -> dict[str, Any]:
        """Its inputs as files hold them, ids digest them, and the meta-judge reads them."""
        return {"context": self.context, "output": self.output}

    @property
    def preview(self) -> str:
        """What is judged, as one text for people to read."""
        judged = self.rart_shape.inputs.judged
        return " / ".join(as_text(self.inputs[n]) for n in judged) if judged[1:] else self.output

    @property
    def on_scale(self) -> Scale:
        return self.rart_shape.scale

    @property
    def key(self) -> tuple[str, str]:
        return self.id, self.criterion

    @property
    def by_model(self) -> bool:
        """Whether no person gave the label. It may be learned from, but never measured on."""
        return self.source in MACHINES

    @property
    def explained(self) -> bool:
        """Whether this counts in the reason metrics, as a FAIL with a rationale does."""
        return self.on_scale.needs_reason(self.label) and bool(self.rationale.strip())

    @property
    def subject(self) -> str:
        """A digest shared by rows with one context or, where that says little, one output."""
        context = "" if self.among_few_contexts else self.context
        if isinstance(context, str):
            context = " ".join(context.split())
        return digest(context or " ".join(self.output.split()))

    @property
    def cluster(self) -> str:
        """Rows of one cluster are not independent, so intervals resample them together."""
        return self.group or self.subject

    def stored(self) -> dict[str, Any]:
        """The row as `labels.jsonl` holds it."""
        unset = {name for name in Row.model_fields if getattr(self, name) is None}
        return self.model_dump(exclude=unset)


class RecordedVerdict(BaseModel):
    """What some judge said of a row."""

    model_config = ConfigDict(frozen=True, extra="allow")

    id: Name
    criterion: Name
    label: Text
    reason: Text = ""
