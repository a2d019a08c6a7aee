"""Usable replies, kept on disk so that no call is paid for twice."""

import sqlite3
from pathlib import Path
from typing import Protocol

from ..data.errors import InputError


class Cache(Protocol):
    def get(self, key: str) -> str | None: ...

    def put(self, key: str, reply: str) -> None: ...

    def close(self) -> None: ...


class CallCache:
    """Each reply is committed as it arrives. Several processes may share the file."""

    def __init__(self, path: Path) -> None:
        self._db = sqlite3.connect(path, timeout=60, isolation_level=None, check_same_thread=False)
        try:
            self._db.executescript(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
                "CREATE TABLE IF NOT EXISTS replies_v1 (key TEXT PRIMARY KEY, reply TEXT NOT NULL);"
            )
        except sqlite3.DatabaseError as error:
            raise InputError(
                f"{path} cannot be opened ({error}). It holds only cached calls: "
                "move it away and run the command again."
            ) from None

    def get(self, key: str) -> str | None:
        found = self._db.execute("SELECT reply FROM replies_v1 WHERE key = ?", (key,)).fetchone()
        return found[0] if found else None

    def put(self, key: str, reply: str) -> None:
        self._db.execute("INSERT OR REPLACE INTO replies_v1 VALUES (?, ?)", (key, reply))

    def close(self) -> None:
        self._db.close()
