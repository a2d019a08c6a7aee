"""Progress and notes, on standard error."""

import re
import sys
from typing import NoReturn

from tqdm import tqdm

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """The text with terminal control characters spelled out, so that it cannot act."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def note(text: str) -> None:
    """Tell the user something, clear of any progress bar."""
    tqdm.write(printable(text), file=sys.stderr)


def bar(title: str, total: int | None, unit: str = "row") -> "tqdm[NoReturn]":
    """A progress bar that stays out of quick work, and updates rarely when sent to a log."""
    pause = 0.5 if sys.stderr.isatty() else 20
    return tqdm(
        desc=printable(title), total=total, unit=unit, delay=pause, mininterval=pause, leave=False
    )
