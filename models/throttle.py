"""When a request may start: within the user's rate, and more slowly after a rate limit."""

import asyncio
import math
import time
from collections.abc import Callable

import dspy

from ..data.models import ModelSettings
from ..data.progress import note
from .faults import wait_asked

# Most quotas are for a minute, so a limit that names no wait is sat out for longer than that.
PATIENCE = 90.0
FIRST_PAUSE, LONGEST_PAUSE = 0.25, 20.0
_BETWEEN_NOTES = 30.0


class Throttle:
    """A rate limit pauses every request, and halves how many are under way. Replies undo that."""

    def __init__(self, settings: ModelSettings) -> None:
        self._settings, self._width, self._active = settings, float(settings.concurrency), 0
        self._line, self._left = asyncio.Lock(), asyncio.Event()
        self._next_start = self._paused_until = self._next_note = -math.inf
        self._pauses, self._waited = 0, 0.0

    async def enter(self, check: Callable[[], None]) -> None:
        """Wait for a turn. `check` raises if there is no more use in waiting."""
        rate = self._settings.requests_per_minute
        full = self._active + 1 > self._width
        if rate or full or self._line.locked() or time.monotonic() < self._paused_until:
            async with self._line:
                while self._active + 1 > self._width:
                    self._left.clear()
                    await self._left.wait()
                while (wait := max(self._next_start, self._paused_until) - time.monotonic()) > 0:
                    check()
                    await asyncio.sleep(min(wait, 1))
                if rate:
                    # A timer fires a little late, and at a high rate that must not add up.
                    self._next_start = max(self._next_start, time.monotonic() - 0.005) + 60 / rate
        self._active += 1

    def leave(self) -> None:
        self._active -= 1
        self._left.set()

    def answered(self) -> None:
        self._pauses, self._waited = 0, 0.0
        self._width = min(self._width + 1 / self._width, self._settings.concurrency)

    def hold(self, error: dspy.LMError) -> bool:
        """Pause after a rate limit. False if it has outlasted the tries, with no reply between."""
        now, asked = time.monotonic(), wait_asked(error)
        if now < self._paused_until:
            # This request was already under way, and met the same limit.
            self._paused_until = max(self._paused_until, now + asked)
            return True
        if now > self._paused_until + PATIENCE:
            self._pauses, self._waited = 0, 0.0
        retries = self._settings.retries
        sat_out = error.retry_after is not None or self._waited >= PATIENCE
        if not retries or (self._pauses >= retries and sat_out):
            return False
        pause = max(asked, min(FIRST_PAUSE * 2**self._pauses, LONGEST_PAUSE))
        self._pauses, self._waited = self._pauses + 1, self._waited + pause
        self._paused_until, self._width = now + pause, max(self._width / 2, 1)
        if now >= self._next_note or pause >= LONGEST_PAUSE:
            self._next_note = now + _BETWEEN_NOTES
            note(
                f"Model `{self._settings.name}` is at its rate limit. Waiting {pause:.3g} s, then "
                f"slowing down to {int(self._width)} request(s) at once."
            )
        return True
