"""The one guard on every file that a user names for a command to write."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from .errors import InputError
from .results import holds_results

_OF_A_PROJECT = (
    *("rart.toml", "labels.jsonl", "ties.jsonl", "sheets.json"),
    *("generator.md", "meta_judge.md", "scorecard.json"),
)
_IN_ITS_FOLDERS = {"guidelines": (".md",), "judges": (".md", ".json"), "rejected": (".jsonl",)}
_HEAD_BYTES = 1 << 22


@dataclass(frozen=True)
class Kind:
    """What a command writes. `is_one` says if a file holds the same, and so may be written."""

    name: str
    is_one: Callable[[Path], bool]
    suffixes: tuple[str, ...] = ()


def check_destination(path: Path, kind: Kind) -> None:
    """Refuse a path that belongs to a project, or that holds anything but this kind of thing."""
    if any(map(_belongs_to_a_project, (path.absolute(), path.resolve()))):
        raise InputError(f"{path} is one of a project's own files. Name another --out.")
    if kind.suffixes and path.suffix.lower() not in kind.suffixes:
        raise InputError(
            f"{path} will be JSON Lines. Give --out a name that ends in {kind.suffixes[0]}."
        )
    if not path.exists():
        return
    if not path.is_file():
        what = "a folder" if path.is_dir() else "a device or a pipe"
        raise InputError(f"{path} is {what}. Name a file.")
    if path.stat().st_size and not kind.is_one(path):
        holds = f", and holds no {kind.name} that this rart can read" if kind.name else ""
        raise InputError(f"{path} exists already{holds}. Name another --out, or remove the file.")


def _belongs_to_a_project(path: Path) -> bool:
    """Of any project, and whether or not the file is there yet. Some disks ignore letter case."""
    name, folder = path.name.lower(), path.parent
    parts = [part.lower() for part in folder.parts]
    if ".rart" in parts:
        return parts[-1] != "reports" and not name.endswith(".jsonl")
    if parts and name.endswith(_IN_ITS_FOLDERS.get(parts[-1], ())):
        return (folder.parent / "rart.toml").exists()
    return name in _OF_A_PROJECT and (folder / "rart.toml").exists()


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_HEAD_BYTES)


def _is_export(path: Path) -> bool:
    head = _head(path)
    if head.startswith(
        (b'"""A frozen judge, exported', b'"""A tuned judge, exported', b"[system]")
    ):
        return True
    try:
        return {"format", "rubric", "digest"} <= json.loads(head).keys()
    except (ValueError, AttributeError, RecursionError):
        return False


def _has(mark: bytes) -> Callable[[Path], bool]:
    return lambda path: mark in _head(path)


RESULTS = Kind("results", holds_results, (".jsonl", ".ndjson"))
RATINGS = Kind("ratings", _has(b'"rated_at"'), (".jsonl",))
VERDICTS = Kind("verdicts of a sample", _has(b'"week_ended"'))
EXPORT = Kind("export", _is_export)
TREND = Kind("trend report", _has(b"<title>The judge over the weeks</title>"))
COMPARISON = Kind("comparison", _has(b"<title>Quality against cost</title>"))
# Ratings may refer to a batch already, so none is ever replaced.
BATCH = Kind("", lambda _: False, (".jsonl",))
# Plain text bears no mark of its own.
INSTRUCTION = Kind("", lambda path: path.name.endswith(".candidate.md"))
TASKS = Kind("tasks from rart", _has(b'"guideline_text"'))
TASK_CONFIG = Kind("config from rart", _has(b'name="guideline_shown"'))
