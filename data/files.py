"""Reading text, writing files whole, and digests."""

import hashlib
import json
import shutil
import uuid
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import InputError

MAX_FILE_BYTES = 1 << 30


def read_text(path: Path, encoding: str | None = None, advice: str = "Save it as UTF-8.") -> str:
    """The file's text with no byte-order mark, and with its line ends as they are."""
    refuse_huge(path)
    return "".join(read_lines(path, encoding, advice, MAX_FILE_BYTES))


def read_lines(path: Path, encoding: str | None, advice: str, longest: int) -> Iterator[str]:
    """The same text, a line at a time. None is over `longest` characters."""
    number = 0
    try:
        # Bytes that cannot be decoded come through as surrogates, so that their line is known.
        with path.open(encoding=encoding or "utf-8", errors="surrogateescape", newline="") as file:
            for number, line in enumerate(iter(lambda: file.readline(longest + 1), ""), start=1):
                if len(line) > longest:
                    raise InputError(
                        f"{path}, line {number}: over {longest:,} characters. Shorten the row."
                    )
                line.encode()
                yield line.removeprefix("\ufeff") if number == 1 else line
    except LookupError:
        raise InputError(f"`{encoding}` is no encoding. Try cp1252, cp949 or utf-16.") from None
    except UnicodeError:
        kind = encoding or "UTF-8"
        raise InputError(f"{path}, line {number or 1}: not {kind} text. {advice}") from None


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
