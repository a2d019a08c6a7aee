"""Reading text, writing files whole, and digests."""

import hashlib
import json
import shutil
import uuid
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import charset_normalizer
from filelock import FileLock, Timeout

from .errors import InputError

MAX_FILE_BYTES = 1 << 30

# The strictest come first. Offered all at once, the library takes some UTF-8, and Korean rationales
# in an English file, for cp1252.
_ENCODINGS = (["utf_8", "utf_16"], ["euc_kr"], ["cp1252"], ["cp949"])
_SAMPLE_BYTES = 1 << 24


def read_text(path: Path, encoding: str | None = None) -> str:
    """The file's text with no byte-order mark, and with its line ends as they are."""
    refuse_huge(path)
    return "".join(read_lines(path, encoding, MAX_FILE_BYTES))


def read_lines(path: Path, encoding: str | None, longest: int) -> Iterator[str]:
    """The same text, a line at a time. None is over `longest` characters."""
    number, encoding = 0, encoding or detect_encoding(path)
    try:
        # Bytes that cannot be decoded come through as surrogates, so that their line is known.
        with path.open(encoding=encoding, errors="surrogateescape", newline="") as file:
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
        raise InputError(
            f"{path}, line {number or 1}: not {encoding.replace('_', '-')} text. "
            "Save it as UTF-8 or, for a file of rows, give its --encoding."
        ) from None


def detect_encoding(path: Path) -> str:
    with path.open("rb") as file:
        sample = file.read(_SAMPLE_BYTES) + (rest := file.readline(_SAMPLE_BYTES))
    # A sample ends with a line, which in UTF-16 can be half a character.
    sample += b"\0" * (len(sample) % 2 if rest else 0)
    fits = (charset_normalizer.from_bytes(sample, cp_isolation=some).best() for some in _ENCODINGS)
    return next((fit.encoding for fit in fits if fit), "utf_8")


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
    """JSON in which every script stays readable."""
    return _encoder(indent).encode(value)


@cache
def _encoder(indent: int | None) -> json.JSONEncoder:
    return json.JSONEncoder(ensure_ascii=False, indent=indent)


def digest(value: object) -> str:
    """The SHA-256 of a JSON value. The order of an object's keys does not matter."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
