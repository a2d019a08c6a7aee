"""A gate that keeps running, and follows approvals and rollbacks."""

import threading
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO, Self

from ..data.errors import RartError, Stopped
from ..data.files import held
from ..data.items import Item, Result
from ..data.progress import note
from ..data.results import check_destination
from ..programs.lm.endpoint import without_keys
from ..programs.recipe import Recipe

POLL_SECONDS = 1.0


class LiveGate:
    """An item keeps the versions that it started with. With `log`, each result is appended."""

    def __init__(self, source: Callable[[], Recipe], log: Path | None = None) -> None:
        self._source, self._ended, self._opened = source, threading.Event(), ExitStack()
        self.recipe = source()
        if log:
            self._opened.enter_context(held(log))
        self._log = self._opened.enter_context(_appending(log)) if log else None
        self._pool = self._opened.enter_context(self.recipe.pool())
        self._current = self.recipe.build(self._pool), self.recipe.digest
        self.fault: str | None = None

    def __enter__(self) -> Self:
        threading.Thread(target=self._watch, name="rart-approvals", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        self._opened.close()

    async def decide(self, item: Item, retries: int | None) -> Result:
        if self.fault:
            raise Stopped(self.fault)
        gate, digest = self._current
        result = Result.of(item, await gate.decide(item, retries), digest)
        if self._log:
            self._log.write(f"{result.line()}\n".encode())
        return result

    def _watch(self) -> None:
        unreachable = False
        while not self._ended.wait(POLL_SECONDS):
            self._pool.resume()
            try:
                self._follow(self._source())
                unreachable = False
            except RartError as error:
                # What is approved now cannot run, and what ran until now is no longer approved.
                if self.fault != str(error):
                    note(f"Nothing is served until this is mended: {error}")
                self.fault = str(error)
            except Exception as error:
                if not unreachable:
                    cause = without_keys(str(error).partition("\n")[0])[:300]
                    note(f"Warning: approvals cannot be read ({cause}). The same versions stay.")
                unreachable = True

    def _follow(self, recipe: Recipe) -> None:
        if recipe.digest != self.recipe.digest:
            self._current = recipe.build(self._pool), recipe.digest
            self.recipe = recipe
            note(f"Now live: {recipe.described}")
        self.fault = None


def _appending(path: Path) -> BinaryIO:
    check_destination(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    # With no buffer, a result is one write, which a kill does not split.
    return path.open("ab", buffering=0)
