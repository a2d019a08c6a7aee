"""Reading a guideline, or another instruction that a user wrote for a model."""

import re
from pathlib import Path

from .errors import InputError
from .files import read_text
from .merges import refuse_conflict
from .settings import MAX_RUBRIC_CHARACTERS

SETTLE = "Keep the lines that you want, and delete the markers. Indent one that is meant as text."
_DECLARATION = re.compile(r"\A\s*<!--\s*encoding\s*:\s*([\w.-]+)\s*-->", re.IGNORECASE | re.ASCII)
_REMEDY = "save it as UTF-8, or name its encoding on its first line, as in <!-- encoding: gbk -->"


def read_instruction(path: Path) -> str:
    """The text, less a first line that names its encoding."""
    with path.open("rb") as file:
        declared = _DECLARATION.match(file.read(200).decode("latin-1"))
    text = _DECLARATION.sub("", read_text(path, declared[1] if declared else None, _REMEDY))
    text = re.sub("\r\n?", "\n", text).strip()
    if not text:
        raise InputError(f"{path} is empty. Write there what the model is to do, and how.")
    refuse_conflict(path, text, SETTLE)
    if len(text) > MAX_RUBRIC_CHARACTERS:
        raise InputError(f"{path} is over {MAX_RUBRIC_CHARACTERS:,} characters. Shorten it.")
    return text
