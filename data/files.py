"""Reading text, writing files and lines whole, and digests."""

import codecs
import errno
import hashlib
import json
import os
import re
import shutil
import uuid
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import fields
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, BinaryIO

import chardet
from filelock import FileLock, Timeout

from .errors import InputError
from .progress import note

MAX_FILE_BYTES = 1 << 30
# For what is parsed in one piece, which takes many times its size in memory.
MAX_TEXT_BYTES = 128 << 20
ROWS_REMEDY = "save it as UTF-8, or give its --encoding"

_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "cp1252", "cp949", "cp932", "gb18030")
_HEAD_BYTES = 4 << 20
_FOREIGN = re.compile(r".{0,12}[^\x00-\x7f].{0,24}")
# A line of `=` alone is also how Markdown underlines a heading.
_MARKER = re.compile(r"^(<{7}|>{7})( |\r?$)", re.MULTILINE)


class LongLine(InputError):
    """A line is over its limit. No more of it than that was read."""


def read_text(path: Path, encoding: str | None = None, remedy: str = "save it as UTF-8") -> str:
    """The file's text with no byte-order mark, and with its line ends as they are."""
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise InputError(f"{path} is over 128 MiB. Check that it is the right file.")
    return "".join(read_lines(path, encoding, MAX_TEXT_BYTES, remedy))


def read_lines(
    path: Path, encoding: str | None, longest: int, remedy: str = ROWS_REMEDY
) -> Iterator[str]:
    """The same text, a line at a time. None is over `longest` characters.

    The user is told of any encoding but Unicode's. `remedy` is what to do if it is the wrong one.
    """
    number, encoding = 0, encoding or _encoding(path)
    try:
        told = codecs.lookup(encoding).name.startswith("utf")
        # Bytes that cannot be decoded come through as surrogates, so that their line is known.
        with path.open(encoding=encoding, errors="surrogateescape", newline="") as file:
            for number, line in enumerate(iter(lambda: file.readline(longest + 1), ""), start=1):
                if len(line) > longest:
                    raise LongLine(
                        f"{path}, line {number}: over {longest:,} characters. Shorten the row."
                    )
                line.encode()
                if not told and (shown := _FOREIGN.search(line)):
                    told = True
                    _tell_once(
                        f"{path} is read as {encoding}, which gives `{shown[0].strip()}`. "
                        f"If that is wrong, {remedy}."
                    )
                yield line.removeprefix("\ufeff") if number == 1 else line
    except LookupError:
        raise InputError(
            f"{path}: `{encoding}` is no encoding. Try cp1252, cp949, gbk or shift_jis."
        ) from None
    except UnicodeError:
        raise InputError(
            f"{path}, line {number or 1}: not {encoding} text. {remedy[0].upper()}{remedy[1:]}."
        ) from None


def _encoding(path: Path) -> str:
    with path.open("rb") as file:
        # ASCII says nothing of the encoding, and a page of it would outweigh a Korean sentence.
        words = b" ".join(word for word in file.read(_HEAD_BYTES).split() if not word.isascii())
    found = chardet.detect(words, include_encodings=_ENCODINGS, compat_names=False)
    return found["encoding"] or "utf-8"


# A command reads a guideline many times.
_tell_once = lru_cache(100)(note)


def refuse_huge(path: Path) -> None:
    """For a file that is to be held in memory."""
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path} is larger than the limit of 1 GiB. Split it.")


@contextmanager
def replacing(path: Path) -> Generator[Path]:
    """Yield a scratch path that takes the place of `path` only if the block succeeds."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        yield scratch
        if path.exists():
            shutil.copymode(path, scratch)
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def held(path: Path) -> Generator[None]:
    """Be the one process that writes `path`, or refuse."""
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path.with_name(f".{path.name}.lock"), blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(f"Another rart is writing {path}. Stop it, or wait for it.") from None
    try:
        yield
    finally:
        with suppress(OSError):
            Path(lock.lock_file).unlink()
        lock.release()


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 text atomically."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file.")
    with replacing(path) as scratch:
        scratch.write_bytes(text.encode())


def write_lines(path: Path, rows: Iterable[object]) -> None:
    """Write JSON Lines atomically, a row at a time."""
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="\n") as file:
        file.writelines(f"{to_json(row)}\n" for row in rows)


def to_json(value: object, indent: int | None = None) -> str:
    """JSON in which every script stays readable. A result gives its `as_json()`, or its fields."""
    return _encoder(indent).encode(value)


@cache
def _encoder(indent: int | None) -> json.JSONEncoder:
    return json.JSONEncoder(ensure_ascii=False, indent=indent, default=_keys)


def _keys(result: Any) -> object:
    if hasattr(result, "as_json"):
        return result.as_json()
    return {each.name: getattr(result, each.name) for each in fields(result)}


def as_text(value: object, indent: int | None = None) -> str:
    """A text as it is, and any other value as JSON."""
    return value if isinstance(value, str) else to_json(value, indent)


def digest(value: object) -> str:
    """The SHA-256 of a JSON value. The order of an object's keys does not matter."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def has_conflict(text: str) -> bool:
    return bool(_MARKER.search(text))


def refuse_conflict(path: Path, text: str, remedy: str) -> None:
    if has_conflict(text):
        raise InputError(f"{path} has git's conflict markers. {remedy}")


def append_whole(file: BinaryIO, data: bytes, *, sync: bool = False) -> None:
    """Add all of `data`, or nothing. `file` is opened as `ab+`, with no buffer.

    It starts on a line of its own, as an editor or a crash may have left the last one open.
    """
    end = file.seek(0, os.SEEK_END)
    file.seek(max(0, end - 1))
    data = data if file.read(1) in (b"", b"\n") else b"\n" + data
    try:
        # A full disk takes what fits, and reports no error.
        if file.write(data) < len(data):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        if sync:
            os.fsync(file.fileno())
    except OSError:
        file.truncate(end)
        raise


def append_to(path: Path, data: bytes) -> os.stat_result:
    """Add `data` to the file that has this name now, and flush it. Gives the file's state after.

    Editors, `sed -i` and git put a new file in a name's place, so a file kept open may be no one's.
    """
    for _ in range(3):
        with path.open("ab+", buffering=0) as file:
            append_whole(file, data, sync=True)
            written = os.fstat(file.fileno())
        if path.exists() and os.path.samestat(written, path.stat()):
            return written
    raise OSError(errno.ESTALE, os.strerror(errno.ESTALE))
