"""The file to which a service appends its results."""

import os
import threading
from pathlib import Path

from ...data.destinations import RESULTS, check_destination
from ...data.errors import InputError, Stopped
from ...data.files import append_whole
from ...data.items import Result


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
