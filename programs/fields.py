"""A signature's fields, as a built-in module's prompt shows them."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from pydantic import TypeAdapter

from ..data.errors import InputError, suggest

# An example may carry these beside its inputs, and no prompt shows them.
_OF_A_ROW = {"id", "criterion", "label", "rationale", "split", "group", "source", "ratings"}


def added_fields(fields: Mapping[str, Any], usual: Collection[str]) -> dict[str, Any]:
    return {name: info for name, info in fields.items() if name not in usual}


def described(info: Any) -> str:
    """DSPy fills a description that was left out with `${name}`."""
    text: str = info.json_schema_extra.get("desc") or ""
    return "" if text.startswith("${") else text


def item_lines(names: Iterable[str]) -> str:
    """A line for each input, with its value left as a field to format."""
    return "\n".join(f"{_title(name)}: {{{name}}}" for name in names)


def field_notes(fields: Mapping[str, Any]) -> str:
    notes = ((_title(name), described(info)) for name, info in fields.items())
    return "".join(f"\n{title} is {text}" for title, text in notes if text)


def field_schema(info: Any) -> dict[str, Any]:
    return TypeAdapter(info.annotation).json_schema()


def checked_inputs(names: Collection[str], given: Mapping[str, Any], who: str) -> dict[str, Any]:
    """The named inputs. One that is missing or unknown would be judged as nothing."""
    reads = f"It reads {', '.join(names)}."
    if unknown := [name for name in given if name not in names and name not in _OF_A_ROW]:
        raise InputError(
            f"{who} has no input `{unknown[0]}`.{suggest(unknown[0], names)} {reads} "
            "To read others, name them in its signature."
        )
    if missing := [name for name in names if given.get(name) is None]:
        raise InputError(f"{who} was given no `{missing[0]}`. {reads} Give each.")
    return {name: given[name] for name in names}


def _title(name: str) -> str:
    return {"output_a": "Output A", "output_b": "Output B"}.get(
        name, name.replace("_", " ").capitalize()
    )
