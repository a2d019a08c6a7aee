"""A gate that keeps running, follows approvals and rollbacks, and logs its results."""

import os
import sqlite3
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self

from ...data.destinations import RESULTS, check_destination
from ...data.errors import InputError, RartError, Stopped
from ...data.files import append_whole, held
from ...data.items import Item, Result
from ...data.progress import note
from ...data.project import Lost
from ...models.faults import without_keys
from ...programs.gate_spec import GateSpec

POLL_SECONDS = 1.0
STALE_SECONDS = 30.0


class ReloadingGate:
    """An item keeps the versions that it started with. With `log`, none is served unrecorded."""

    def __init__(self, source: Callable[[], GateSpec], log: Path | None = None) -> None:
        self._source, self._ended, self._opened = source, threading.Event(), ExitStack()
        self.spec = source()
        if log:
            check_destination(log, RESULTS)
            self._opened.enter_context(held(log))
        self._log = ResultLog(log) if log else None
        self._pool = self._opened.enter_context(self.spec.pool())
        self._current = self.spec.build(self._pool), self.spec.digest
        self._read_at = time.monotonic()
        self._troubles: dict[str, str | None] = {}

    def __enter__(self) -> Self:
        threading.Thread(target=self._watch, name="rart-approvals", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        self._opened.close()

    def faults(self) -> dict[str, str]:
        """Why nothing can be served now, by the part at fault."""
        if self._log:
            self._report("out", self._log.fault())
        return self._troubles_of("versions", "out")

    def warnings(self) -> dict[str, str]:
        """What is wrong, though items are still taken."""
        found = self._troubles_of("approvals", "calls")
        if time.monotonic() - self._read_at > STALE_SECONDS:
            found.setdefault("approvals", "The store of approvals does not answer.")
        return found

    async def decide(self, item: Item, retries: int | None) -> Result:
        for fault in self.faults().values():
            raise Stopped(fault)
        gate, digest = self._current
        try:
            result = Result.of(item, await gate.decide(item, retries), digest)
        except (RartError, sqlite3.Error) as error:
            cache = f"The cache of calls cannot be used: {error}. Check the disk."
            self._report("calls", cause := str(error) if isinstance(error, RartError) else cache)
            raise Stopped(cause) from None
        self._report("calls", None)
        if self._log:
            self._log.add(result)
        return result

    def _watch(self) -> None:
        while not self._ended.wait(POLL_SECONDS):
            self._pool.resume()
            self.faults()
            try:
                self._follow(self._source())
            except Exception as error:
                if isinstance(error, Lost) or not isinstance(error, RartError):
                    cause = without_keys(str(error).partition("\n")[0])[:600]
                    stay = "Approvals cannot be read, so the same versions stay live."
                    self._report("approvals", f"{stay} {cause}")
                    continue
                # What is approved now cannot run, and what ran until now is no longer approved.
                self._report("versions", f"Nothing is served until this is mended: {error}")
            self._report("approvals", None)
            self._read_at = time.monotonic()

    def _follow(self, spec: GateSpec) -> None:
        if spec.digest != self.spec.digest:
            self._current = spec.build(self._pool), spec.digest
            _say(f"Now live: {spec.described}")
        # An equal one is kept, since its intake knows which warnings it has given.
        self.spec = self.spec if spec == self.spec else spec
        self._report("versions", None)

    def _report(self, part: str, trouble: str | None) -> None:
        if trouble and trouble != self._troubles.get(part):
            _say(f"Warning: {trouble}")
        self._troubles[part] = trouble

    def _troubles_of(self, *parts: str) -> dict[str, str]:
        return {part: trouble for part in parts if (trouble := self._troubles.get(part))}


def _say(text: str) -> None:
    # Standard error may go to the disk that is full.
    with suppress(OSError):
        note(text)


class ResultLog:
    """The path is opened for each result, so renaming the file starts a new one."""

    def __init__(self, path: Path) -> None:
        self._path, self._lock = path, threading.Lock()
        self._checked: tuple[int, int] | None = None
        self._refused_bytes = 0
        self._append(b"")

    def add(self, result: Result) -> None:
        """Raises `Stopped`, and leaves the file as it was, if the whole line cannot be written."""
        line = f"{result.line()}\n".encode()
        with self._lock:
            try:
                self._append(line)
            except (OSError, InputError) as error:
                self._refused_bytes = len(line)
                raise Stopped(self._explained(error)) from None

    def fault(self) -> str | None:
        """Why a result could not be written now. After a refusal, it tries as much again."""
        with self._lock:
            try:
                # Readers pass over spaces, should they see them before they are taken back.
                self._append(b" " * self._refused_bytes, keep=False)
            except (OSError, InputError) as error:
                return self._explained(error)
            self._refused_bytes = 0
            return None

    def _append(self, data: bytes, *, keep: bool = True) -> None:
        if not self._path.exists() or _identity(self._path.stat()) != self._checked:
            check_destination(self._path, RESULTS)
            self._path.parent.mkdir(parents=True, exist_ok=True)
        with self._path.open("ab+", buffering=0) as file:
            before = os.fstat(file.fileno())
            self._checked = _identity(before)
            if data:
                append_whole(file, data)
                if not keep:
                    file.truncate(before.st_size)

    def _explained(self, error: OSError | InputError) -> str:
        if isinstance(error, InputError):
            return str(error)
        return f"Results cannot be written to {self._path}: {error.strerror}. Check the disk."


def _identity(status: os.stat_result) -> tuple[int, int]:
    return status.st_dev, status.st_ino
