"""A criterion's approvals as two files in `judges/`, which travel with the project in git.

The json file opens as a json export of the live version, so whatever runs an export runs it.
"""

import json
import shlex
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, cast

from pydantic import BaseModel, ValidationError

from ..data.benchmark import Shares
from ..data.errors import InputError
from ..data.files import digest, has_conflict, read_text, replacing, to_json, write_text
from ..data.project import Lost, Project, named_file
from ..data.rows import normal_name
from ..optimizers.edits import Change
from ..programs.frozen import FrozenJudge
from .records import Event, Version, VersionTest, live_number

FORMAT = 1
_MARK = "judges_format"
_LINE = 100


@dataclass(frozen=True)
class Approvals:
    """A criterion's events, oldest first, and each version that they name, by its number."""

    criterion: str
    events: tuple[Event, ...]
    versions: Mapping[int, Version]

    @property
    def live(self) -> Version | None:
        return self.versions.get(live_number(self.events) or 0)

    @property
    def page(self) -> str:
        """What the Markdown file holds."""
        if self.live:
            return self.live.judge.rubric + "\n"
        return f"Retired by {self.events[-1].by} at {self.events[-1].at}. It is not in the gate.\n"


class _Held(BaseModel):
    version: int
    digest: str
    origin: str
    created: str
    guideline: str
    changes: tuple[Change, ...]
    conflicts: tuple[str, ...]
    run_id: str | None
    test_metrics: dict[str, Any] | None
    test_run: dict[str, Any] | None
    test_confusion: dict[str, dict[str, int]] | None
    test_ids: tuple[str, ...]
    context_fields: Shares | None = None


class _File(BaseModel):
    criterion: str
    history: tuple[Event, ...]
    earlier: list[dict[str, Any]]


class JudgeFiles:
    def __init__(self, project: Project, criterion: str) -> None:
        self._project, self._criterion = project, criterion
        self.json = named_file(project.judges, criterion, ".json")
        self.page = named_file(project.judges, criterion, ".md")

    def exist(self) -> bool:
        """Users may keep files of their own in a folder of that name, such as exports."""
        if not self.json.is_file():
            return self.page.is_file() and self._criterion in self._project.guidelines()
        return self.page.is_file() or holds_approvals(self.json)

    def read(self) -> Approvals | None:
        """None if there are no such files. Raises `Lost` if they are not as rart wrote them."""
        if not self.exist():
            return None
        try:
            return self._read()
        except (Lost, FileNotFoundError):
            # An approval or a checkout may have come between the reading of one and the other.
            return self._read()

    def write(self, approvals: Approvals) -> None:
        self.refuse_foreign()
        page = self.page.resolve()
        aside = page.with_name(f".{page.name}.old")
        # The page may be missing but never wrong, so a kill at any point leaves a sound folder.
        with replacing(page) as scratch:
            scratch.write_bytes(approvals.page.encode())
            with suppress(FileNotFoundError):
                page.replace(aside)
            try:
                write_text(self.json, _laid_out(_document(approvals)) + "\n")
            except BaseException:
                with suppress(FileNotFoundError):
                    aside.replace(page)
                raise
            aside.unlink(missing_ok=True)

    def refuse_foreign(self) -> None:
        for path in () if self.exist() else (self.json, self.page):
            if path.exists():
                raise InputError(
                    f"{path} is where rart keeps the approvals of `{self._criterion}`, and holds "
                    "something else. Move it, and run this again."
                )

    def _read(self) -> Approvals:
        if not self.json.is_file():
            raise Lost(
                f"{self.page} is there without {self.json.name}, which holds the approved judge. "
                f"Restore that from git, or remove {self.page.name} if nothing is approved."
            )
        found = read_approvals(self.json)
        if found.criterion != self._criterion:
            raise Lost(
                f"{self.json} holds the approvals of `{found.criterion}`. Give it that name again. "
                f"To use its judge for another criterion: rart rubric import {self._criterion} FILE"
            )
        if self.page.is_file() and _plain(text := _text(self.page)) != _plain(found.page):
            if has_conflict(text):
                raise _conflict(self.page)
            raise Lost(
                f"{self.page} was changed after it was approved: it is not the rubric in "
                f"{self.json.name}. Restore it with `git checkout HEAD -- {_in_project(self.page)}`"
                f", or delete it. To propose your text, move the file elsewhere and run "
                f"`rart rubric import {self._criterion} FILE`."
            )
        return found


def held_criteria(project: Project) -> list[str]:
    """The criteria whose approvals are in `judges/`."""
    files = (p for p in project.judges.glob("*.*") if p.suffix in (".json", ".md"))
    names = {normal_name(path.stem) for path in files if not path.name.startswith(".")}
    return sorted(name for name in names if JudgeFiles(project, name).exist())


def holds_approvals(path: Path) -> bool:
    return f'"{_MARK}"'.encode() in path.read_bytes()


def read_approvals(path: Path) -> Approvals:
    """Those in a json file. Its layout and line ends may have changed, and nothing else."""
    if has_conflict(text := _text(path)):
        raise _conflict(path)
    edited = Lost(
        f"{path} was changed after it was approved, so it does not match its digest. Restore it "
        f"with `git checkout HEAD -- {_in_project(path)}`. To change a judge, edit its guideline "
        "and approve the new version."
    )
    newer = Lost(f"{path} was written by a newer rart. Upgrade rart.")
    try:
        document: dict[str, Any] = {**json.loads(text)}
        if document[_MARK] > FORMAT:
            raise newer
        sound = document.pop("file_digest") == _seal(document)
    except (json.JSONDecodeError, TypeError, KeyError, RecursionError):
        raise edited from None
    if not sound:
        raise edited
    try:
        found = _File.model_validate(document)
        held = [*found.earlier, document] if live_number(found.history) else found.earlier
        versions = [_version(found.criterion, each) for each in held]
    except ValidationError:
        raise newer from None
    if [v.judge.digest for v in versions] != [each["digest"] for each in held]:
        raise newer
    return Approvals(found.criterion, found.history, {v.number: v for v in versions})


def _conflict(path: Path) -> Lost:
    name = path.stem
    both = " ".join(_in_project(path.with_suffix(suffix)) for suffix in (".json", ".md"))
    return Lost(
        f"{path} has git's conflict markers: two branches each approved a judge for `{name}`. "
        f"A mix of the two was never measured, so take both files from one side: "
        f"`git checkout HEAD -- {both}`, or the other branch's name in place of HEAD. "
        f"To combine the rubrics, write them in one file and run `rart rubric import {name} FILE`."
    )


def _in_project(path: Path) -> str:
    return shlex.quote(f"judges/{path.name}")


def _text(path: Path) -> str:
    try:
        return read_text(path, "utf-8", "restore it from git")
    except InputError as error:
        raise Lost(str(error)) from None


def _plain(page: str) -> str:
    return page.replace("\r\n", "\n").rstrip()


def _seal(document: Mapping[str, Any]) -> str:
    """Of the text and not the value: the order of a schema's keys is part of the prompt."""
    return digest(to_json(document))


def _document(approvals: Approvals) -> dict[str, Any]:
    live, last = approvals.live, approvals.events[-1]
    document: dict[str, Any] = {_MARK: FORMAT, "criterion": approvals.criterion}
    if live:
        document |= {"version": live.number, "approved_by": last.by, "approved_at": last.at}
        document |= _stored(live)
    else:
        document |= {"retired_by": last.by, "retired_at": last.at}
    document["history"] = [vars(event) for event in approvals.events]
    document["earlier"] = [_stored(v) for _, v in sorted(approvals.versions.items()) if v != live]
    return document | {"file_digest": _seal(document)}


def _stored(version: Version) -> dict[str, Any]:
    return {
        "version": version.number,
        "origin": version.origin,
        "created": version.created,
        "digest": version.judge.digest,
        **version.judge.model_dump(mode="json"),
        "guideline": version.guideline,
        "changes": [asdict(change) for change in version.changes],
        "conflicts": version.conflicts,
        "run_id": version.run_id,
        **version.about(),
        "test_confusion": version.confusion,
        "test_ids": version.test_ids,
        "test_run": version.test
        and {k: v for k, v in vars(version.test).items() if k != "metrics"},
    }


def _version(criterion: str, stored: Mapping[str, Any]) -> Version:
    held = _Held.model_validate(stored)
    return Version(
        criterion=criterion,
        number=held.version,
        judge=FrozenJudge.model_validate_json(to_json(stored)),
        guideline=held.guideline,
        changes=held.changes,
        origin=held.origin,
        created=held.created,
        conflicts=held.conflicts,
        run_id=held.run_id,
        test=VersionTest.read(held.test_run and held.test_run | {"metrics": held.test_metrics}),
        context_fields=held.context_fields,
        confusion=held.test_confusion,
        test_ids=held.test_ids,
    )


def _laid_out(value: Any, indent: str = "") -> str:
    """JSON with a line for each event, change and metric, so that a diff is short."""
    flat, inner = to_json(value), indent + "  "
    if isinstance(value, dict):
        items = [(f"{to_json(key)}: ", each) for key, each in cast(dict[str, Any], value).items()]
    elif isinstance(value, list):
        items = [("", each) for each in cast(list[Any], value)]
    else:
        return flat
    is_list = flat[0] == "["
    nested = any(isinstance(each, dict) for _, each in items)
    if not nested or (len(flat) <= _LINE and not is_list):
        return flat
    lines = ",\n".join(inner + key + _laid_out(each, inner) for key, each in items)
    return f"{flat[0]}\n{lines}\n{indent}{flat[-1]}"
