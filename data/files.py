"""Reading text, writing files whole, and digests."""

import hashlib
import json
import shutil
import uuid
from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path

from .errors import InputError

MAX_FILE_BYTES = 1 << 30


def read_text(path: Path, encoding: str | None = None, advice: str = "Save it as UTF-8.") -> str:
    """The file's text with no byte-order mark, and with its line ends as they are."""
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path} is larger than the limit of 1 GiB. Split it.")
    raw = path.read_bytes()
    try:
        return raw.decode(encoding or "utf-8").removeprefix("\ufeff")
    except LookupError:
        raise InputError(f"`{encoding}` is no encoding. Try cp1252, cp949 or utf-16.") from None
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: not {encoding or 'UTF-8'} text. {advice}") from None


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


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 text atomically."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file.")
    with replacing(path) as scratch:
        scratch.write_bytes(text.encode())


def to_json(value: object, indent: int | None = None) -> str:
    """JSON in which every script stays readable."""
    return json.dumps(value, ensure_ascii=False, indent=indent)


def digest(value: object) -> str:
    """The SHA-256 of a JSON value. The order of an object's keys does not matter."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
