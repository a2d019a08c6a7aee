"""A user's project folder."""

import os
import re
import shutil
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

from filelock import BaseFileLock, FileLock
from platformdirs import user_cache_path
from pydantic import BaseModel

from .criteria import CriterionSettings, Shape, single_slots, with_double_slots
from .errors import InputError, suggest
from .files import read_text, refuse_conflict, to_json, write_text
from .rejected import RejectedText, read_rejected
from .rows import normal_name
from .settings import MAX_RUBRIC_CHARACTERS, Settings, load_settings
from .validation import validating

EXAMPLE = Path(__file__).parent / "examples" / "recommendations"
SETTLE = "Keep the lines that you want, and delete the markers. Indent one that is meant as text."
_DECLARATION = re.compile(r"\A\s*<!--\s*encoding\s*:\s*([\w.-]+)\s*-->", re.IGNORECASE | re.ASCII)
_REMEDY = "save it as UTF-8, or name its encoding on its first line, as in <!-- encoding: gbk -->"
STARTER = """\
format = 1
name = {name}    # names this project's runs and versions in MLflow; keep it

[model]
name = "local/HuggingFaceTB/SmolLM3-3B"    # the embedded model: no key, but slow

# [model.judge]    # or meta_judge, reflector or generator; keys left out come from [model]
# name = "openai/my-model"
# base_url = "http://127.0.0.1:8000/v1"    # vLLM, Ollama or another OpenAI-style server
# api_key_env = "MY_KEY"    # the variable that holds the key

# [model.others.cheap]    # a model to try: rart evaluate --model cheap
# name = "openai/my-small-model"
# price = {{ input = 0.1, output = 0.4 }}    # dollars for a million tokens

# [criteria.faithful]    # optional: guidelines/faithful.md alone makes a PASS/FAIL criterion
# inputs = ["question", "passages", "answer"]    # the fields to read, if not context and output
# scale = ["Wrong", "Partly right", "Right"]    # grades, worst first; or "pairwise"
# pass_from = "Right"    # the lowest grade that the gate lets through

[tune]
{tune}"""
TUNE = """\
# max_rounds = 3    # the draft, and then rounds that mend it
# min_recall = 0.7    # the least share of good outputs that a tuned judge must pass
"""
SHORT_TUNE = """\
max_rounds = 1    # the draft is enough for this example, and keeps the tune short
"""


class Lost(InputError):
    """Something that a project stored is missing or damaged."""


def user_cache() -> Path:
    """The cache file for work that has no project folder."""
    return user_cache_path("rart", ensure_exists=True) / "calls.sqlite"


@dataclass(frozen=True)
class Project:
    """A folder with `rart.toml`, guidelines and labels."""

    root: Path
    settings: Settings

    @classmethod
    def open(cls, root: Path) -> "Project":
        """The project in a folder that has a `rart.toml`."""
        if not (root / "rart.toml").is_file():
            raise InputError(
                f"{root.resolve()} has no rart.toml. Run `rart init` to start a project here, "
                "or name a project's folder: `rart -C DIR ...`."
            )
        return cls(root, load_settings(root / "rart.toml"))

    @classmethod
    def create(cls, root: Path, *, example: bool | str = False, tune: str = TUNE) -> "Project":
        """Start a project. No file that is already there is overwritten.

        `example` names a bundled one to fill it with. True means the usual one.
        """
        folder = EXAMPLE.with_name(example) if isinstance(example, str) else EXAMPLE
        copies = sorted(folder.rglob("*.*")) if example else []
        targets = [root / source.relative_to(folder) for source in copies]
        for path in [root / "rart.toml", *targets]:
            if path.exists():
                raise InputError(f"{path} exists already. Choose another folder.")
        (root / "guidelines").mkdir(parents=True, exist_ok=True)
        for source, target in zip(copies, targets, strict=True):
            shutil.copyfile(source, target)
        name = to_json(root.resolve().name[:100] or "rart")
        write_text(root / "rart.toml", STARTER.format(name=name, tune=tune))
        return cls.open(root)

    @property
    def labels(self) -> Path:
        return self.root / "labels.jsonl"

    @property
    def judges(self) -> Path:
        """The folder of approved judges, which goes into git."""
        return self.root / "judges"

    @property
    def state(self) -> Path:
        """The folder for runs, candidates and the call cache. It keeps itself out of git."""
        folder = self.root / ".rart"
        if not (folder / ".gitignore").exists():
            write_text(folder / ".gitignore", "*\n")
        return folder

    @property
    def server(self) -> str | None:
        """The MLflow store that is used in place of the one in `.rart/`."""
        return self.settings.tracking.uri or os.environ.get("MLFLOW_TRACKING_URI") or None

    @property
    def has_store(self) -> bool:
        """Whether there is, or has been, an MLflow store. Opening one would make it."""
        local = (self.root / ".rart" / name for name in ("mlflow.db", "artifacts"))
        return bool(self.server) or any(path.exists() for path in local)

    @property
    def cache(self) -> Path:
        return self.state / "calls.sqlite"

    def lock(self, name: str) -> BaseFileLock:
        """A lock that other rart processes in this project respect."""
        return FileLock(self.state / f"{name}.lock")

    def guidelines(self) -> dict[str, Path]:
        """Each criterion's guideline file. That of a program need not exist."""
        folder = self.root / "guidelines"
        files = sorted(folder.glob("*.md"))
        found = {normal_name(path.stem): path for path in files if not path.name.startswith(".")}
        programs = (name for name, said in self.settings.criteria.items() if said.program)
        return found | {name: folder / f"{name}.md" for name in programs if name not in found}

    def criteria(self, asked: Sequence[str] = (), also: Iterable[str] = ()) -> list[str]:
        """The criteria asked for, checked, or all: those with a guideline, and those in `also`."""
        known = dict.fromkeys([*self.guidelines(), *also])
        names = list(dict.fromkeys(normal_name(name) for name in asked)) or list(known)
        folder = self.root / "guidelines"
        if not names:
            raise InputError(f"{folder} is empty. Write a guideline there, as <criterion>.md.")
        for name in names:
            if name not in known:
                raise InputError(
                    f"There is no criterion `{name}`.{suggest(name, known)} "
                    f"To add it, write {folder / name}.md."
                )
        return names

    def described(self, criterion: str) -> CriterionSettings:
        return self.settings.criteria.get(criterion) or CriterionSettings()

    def shape(self, criterion: str) -> Shape:
        """What a criterion's judge reads and answers."""
        if criterion not in self._shapes:
            self._shapes[criterion] = self.described(criterion).shape(self.root)
        return self._shapes[criterion]

    @property
    def shapes(self) -> dict[str, Shape]:
        """That of each criterion with a table in `rart.toml`."""
        return {name: self.shape(name) for name in self.settings.criteria}

    @cached_property
    def _shapes(self) -> dict[str, Shape]:
        return {}

    def guideline(self, criterion: str) -> str:
        """With no file, a program's guideline is the instruction in its own code."""
        (name,) = self.criteria([criterion])
        path, said = self.guidelines()[name], self.described(name)
        if said.program:
            return read_instruction(path) if path.exists() else said.program_rubric()
        text = read_instruction(path)
        return (
            with_double_slots(text, self.shape(name).inputs.names) if single_slots(text) else text
        )

    def rejected(self, criterion: str) -> list[str]:
        """The changes that a person rejected. Each text also knows the rows behind it."""
        return [RejectedText.of(each) for each in read_rejected(self.rejected_file(criterion))]

    def rejected_file(self, criterion: str) -> Path:
        return named_file(self.root / "rejected", criterion, ".jsonl")

    def meta_judge_instruction(self) -> str | None:
        """The user's own instruction for the meta-judge, if there is one."""
        path = self.root / "meta_judge.md"
        return read_instruction(path) if path.exists() else None


def named_file(folder: Path, criterion: str, suffix: str) -> Path:
    """A criterion's file, also where a disk spells its name in another Unicode form."""
    name = normal_name(criterion)
    found = (path for path in sorted(folder.glob(f"*{suffix}")) if normal_name(path.stem) == name)
    return next(found, folder / f"{name}{suffix}")


def read_instruction(path: Path) -> str:
    """The text, less a first line that names its encoding."""
    with path.open("rb") as file:
        declared = _DECLARATION.match(file.read(200).decode("latin-1"))
    text = _DECLARATION.sub("", read_text(path, declared[1] if declared else None, _REMEDY))
    text = re.sub("\r\n?", "\n", text).strip()
    if not text:
        raise InputError(f"{path} is empty. Write there what the model is to do, and how.")
    refuse_conflict(path, text, SETTLE)
    if len(text) > MAX_RUBRIC_CHARACTERS:
        raise InputError(f"{path} is over {MAX_RUBRIC_CHARACTERS:,} characters. Shorten it.")
    return text


class _Drafted(BaseModel):
    format: Literal[1] = 1
    rows: list[str]


def drafted_from(project: Project, criterion: str) -> frozenset[str]:
    """The ids of the rows that `labels draft` has read, on which a guideline looks too good."""
    path = drafted_file(project, criterion)
    advice = "Restore it, or remove it if the guideline owes nothing to `rart labels draft`."
    with validating(path, advice):
        return frozenset(
            _Drafted.model_validate_json(read_text(path)).rows if path.exists() else ()
        )


def record_drafted(project: Project, criterion: str, ids: Iterable[str]) -> None:
    record = _Drafted(rows=sorted({*drafted_from(project, criterion), *ids}))
    write_text(drafted_file(project, criterion), to_json(record.model_dump(), indent=1) + "\n")


def drafted_file(project: Project, criterion: str) -> Path:
    return project.root / "guidelines" / f"{criterion}.drafted.json"
