"""The errors that a user is meant to read. Each message says what is wrong and what to do."""

from difflib import get_close_matches
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from collections.abc import Iterable

    from pydantic import ValidationError


class RartError(Exception):
    """Base of the errors that the command line prints with no traceback."""

    exit_code = 2


class InputError(RartError, ValueError):
    """A file, setting or argument cannot be used as it is."""


class Stopped(RartError):
    """Work ended early, because of an endpoint or a budget. Running it again is safe."""

    exit_code = 3


def explain(error: "ValidationError") -> str:
    """The first fault that pydantic found, in one line."""
    fault = error.errors()[0]
    field = ".".join(str(part) for part in fault["loc"])
    if fault["type"] == "missing":
        return f"`{field}` is missing"
    if fault["type"] == "extra_forbidden":
        return f"`{field}` is not a known key"
    cause = fault["msg"].removeprefix("Value error, ")
    if fault["type"] == "literal_error":
        cause += f", not {fault['input']!r:.60}"
    return f"`{field}`: {cause}" if field else cause


def suggest(word: str, choices: "Iterable[str]") -> str:
    """A sentence that offers the nearest choice, or nothing when none is near."""
    near = get_close_matches(word, list(choices), n=1)
    return f" Did you mean `{near[0]}`?" if near else ""
