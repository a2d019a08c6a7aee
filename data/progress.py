"""Progress and notes, on standard error."""

import re
import sys
import time
from typing import TYPE_CHECKING, Any, NoReturn

from tqdm import tqdm

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")

# tqdm is generic only in its stubs.
if TYPE_CHECKING:
    _Tqdm = tqdm[NoReturn]
else:
    _Tqdm = tqdm


class _Bar(_Tqdm):
    """Waits for its `delay` also when a note, which redraws every bar, asks for it sooner."""

    def clear(self, nolock: bool = False) -> None:
        if self._is_due():
            super().clear(nolock)

    def refresh(self, nolock: bool = False, lock_args: Any = None) -> None:
        if self._is_due():
            # On closing, tqdm goes by this time to tell whether there is anything to wipe.
            self.last_print_t = max(self.last_print_t, self.start_t + self.delay)
            super().refresh(nolock, lock_args)

    def _is_due(self) -> bool:
        return not self.disable and time.time() >= self.start_t + self.delay


def printable(text: str) -> str:
    """The text with terminal control characters spelled out, so that it cannot act."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def note(text: str) -> None:
    """Tell the user something, clear of any progress bar."""
    tqdm.write(printable(text), file=sys.stderr)


def bar(title: str, total: int | None, unit: str = "row") -> "tqdm[NoReturn]":
    """A progress bar that stays out of quick work, and updates rarely when sent to a log."""
    pause = 0.5 if sys.stderr.isatty() else 20
    return _Bar(
        desc=printable(title), total=total, unit=unit, delay=pause, mininterval=pause, leave=False
    )
