"""Product rules: conditions on an item's fields or on an output, which need no model."""

import unicodedata
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import Any, Self, cast

from pydantic import Field, field_validator, model_validator
from pydantic_core import SchemaError, SchemaValidator, core_schema

from .files import as_text, to_json
from .validation import Section


class Rule(Section):
    """A field breaks the rule if it meets any one of the conditions that are set."""

    name: str = Field(min_length=1)
    """The rule's name in results."""
    field: str = Field(default="output", min_length=1)
    """The field to check. Dots lead into objects, each member of a list is checked, and a missing
    field counts as empty."""
    one_of: tuple[str | bool | int, ...] = ()
    """Values that the field must not have, in upper or lower case."""
    matches: str | None = None
    """A regular expression that the field must not match. The syntax is Rust's, which takes linear
    time and has no look-around or back-references."""
    must_match: str | None = None
    """A regular expression that the field must match."""
    min_characters: int | None = Field(default=None, ge=1)
    """The fewest characters that it may have."""
    max_characters: int | None = Field(default=None, ge=1)
    """The most characters that it may have."""
    max_words: int | None = Field(default=None, ge=1)
    """The most words that it may have."""
    message: str | None = None
    """What to tell the generator, in place of the built-in critique."""

    @field_validator("matches", "must_match")
    @classmethod
    def _compiles(cls, pattern: str | None) -> str | None:
        try:
            _finder(pattern or "")
        except SchemaError as error:
            cause = str(error).rpartition("error: ")[2].strip()
            raise ValueError(f"not a pattern that rart takes ({cause})") from None
        return pattern

    @model_validator(mode="after")
    def _has_a_condition(self) -> Self:
        if not self.model_dump(exclude_defaults=True).keys() - {"name", "field", "message"}:
            raise ValueError("give the rule a condition, such as `one_of` or `max_words`")
        return self

    @property
    def on_output(self) -> bool:
        return self.field == "output"

    def breach(self, record: Mapping[str, Any]) -> str | None:
        """How the record breaks this rule, if it does. A missing field counts as empty."""
        fault = next(filter(None, map(self._fault, values_at(record, self.field) or [""])), None)
        return fault and (self.message or f"The {self.field} {fault}.")

    def _fault(self, text: str) -> str | None:
        if _folded(text) in map(_folded, self.one_of):
            return f"must not be {to_json(text)}"
        if self.matches and _finder(self.matches)(text):
            return f"must not match {self.matches}"
        if self.must_match and not _finder(self.must_match)(text):
            return f"must match {self.must_match}"
        if self.min_characters and len(text) < self.min_characters:
            return f"has {len(text)} characters, and needs at least {self.min_characters}"
        if self.max_characters and len(text) > self.max_characters:
            return f"has {len(text)} characters, and may have at most {self.max_characters}"
        if self.max_words and (words := len(text.split())) > self.max_words:
            return f"has {words} words, and may have at most {self.max_words}"
        return None


def values_at(record: Mapping[str, Any], field: str) -> list[str]:
    """A field's values as text. Dots lead into objects, and a list gives each member."""
    return [_composed(as_text(v)) for v in _at(record, field)]


@cache
def _finder(pattern: str) -> Callable[[str], bool]:
    # Unlike `re`, pydantic's Rust engine takes linear time whatever the pattern and the text.
    schema = core_schema.str_schema(pattern=_composed(pattern), regex_engine="rust-regex")
    return SchemaValidator(schema).isinstance_python


def _at(value: object, path: str) -> Iterator[object]:
    if isinstance(value, list):
        for member in cast(list[object], value):
            yield from _at(member, path)
    elif not path:
        if value is not None:
            yield value
    elif isinstance(value, dict):
        fields = cast(dict[str, object], value)
        key, _, rest = (path, "", "") if path in fields else path.partition(".")
        yield from _at(fields.get(key), rest)


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def _folded(value: object) -> str:
    return _composed(str(value)).strip().casefold()
