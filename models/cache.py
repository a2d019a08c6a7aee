"""Usable replies, kept on disk so that no call is paid for twice."""

import sqlite3
from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol

import dspy

from ..data.errors import InputError, RartError

_settings: Any = dspy.settings


class Cache(Protocol):
    """An empty reply stands for none."""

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


class Replies:
    """The cache's entries for the replies that one run of a program was given."""

    def __init__(self) -> None:
        self.entries: list[tuple[Cache, str]] = []

    def discard(self) -> None:
        """Take them out of the cache, so that the next run asks again."""
        while self.entries:
            cache, key = self.entries.pop()
            cache.put(key, "")


@contextmanager
def kept_if_usable() -> Generator[Replies]:
    """Around a program that parses its own replies: if it raises, they are not kept.

    An error of a model or a budget says nothing against the replies that came before it.
    """
    replies = Replies()
    try:
        with _settings.context(rart_replies=replies):
            yield replies
    except (RartError, dspy.LMError):
        raise
    except Exception:
        replies.discard()
        raise


def gave(cache: Cache, key: str) -> None:
    """Tell `kept_if_usable` that its program was given this entry."""
    if replies := _settings.get("rart_replies"):
        replies.entries.append((cache, key))
