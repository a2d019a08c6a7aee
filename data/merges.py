"""What git leaves in a file when two branches changed the same lines."""

import re
from pathlib import Path

from .errors import InputError

# A line of `=` alone is also how Markdown underlines a heading.
_MARKER = re.compile(r"^(<{7}|>{7})( |\r?$)", re.MULTILINE)


def has_conflict(text: str) -> bool:
    return bool(_MARKER.search(text))


def refuse_conflict(path: Path, text: str, remedy: str) -> None:
    if has_conflict(text):
        raise InputError(f"{path} has git's conflict markers. {remedy}")
