"""Reading a guideline, or another instruction that a user wrote for a model."""

import re
from pathlib import Path

from .errors import InputError
from .files import read_text
from .settings import MAX_RUBRIC_CHARACTERS


def read_instruction(path: Path) -> str:
    text = re.sub("\r\n?", "\n", read_text(path)).strip()
    if not text:
        raise InputError(f"{path} is empty. Write there what the model is to do, and how.")
    if len(text) > MAX_RUBRIC_CHARACTERS:
        raise InputError(f"{path} is over {MAX_RUBRIC_CHARACTERS:,} characters. Shorten it.")
    return text
