"""Giving a judge that was made in Python a place in a project folder."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..data.benchmark import add_labels, load_benchmark
from ..data.criteria import load_program
from ..data.errors import InputError
from ..data.files import digest, read_text, to_json, write_text
from ..data.models import ModelSettings
from ..data.project import Project
from ..data.readers.row_files import Located
from ..data.rows import Row, Split
from ..lifecycle.workspace import Workspace
from ..programs.frozen import shape_fields
from ..programs.judge import Judge, ProgramJudge

_MODEL = re.compile(r"(?m)^\[model\]\n.*\n")


def adopt(
    root: Path,
    criterion: str,
    judge: Judge | ProgramJudge,
    guideline: str,
    rows: Mapping[Split, list[Row]],
    program: str | None,
) -> tuple[Project, list[list[Row]]]:
    """The project, and the rows as it stores them. What it has already is never overwritten."""
    if Path(criterion).name != criterion or criterion.startswith("."):
        raise InputError(
            f"`{criterion}` cannot name a file. Choose a plain name for the criterion."
        )
    keys = _described(judge, criterion, program)
    project = Project.open(root) if (root / "rart.toml").exists() else _created(root, judge)
    if criterion not in project.guidelines():
        if isinstance(judge, Judge) and judge.template and not (root / keys["template"]).exists():
            write_text(root / keys["template"], judge.template)
        if keys and criterion not in project.settings.criteria:
            table = f"\n[criteria.{to_json(criterion)}]\n{_toml(keys)}"
            write_text(root / "rart.toml", read_text(root / "rart.toml") + table)
        write_text(root / "guidelines" / f"{criterion}.md", guideline + "\n")
        project = Project.open(root)
    with Workspace(project) as space:
        if _identity(space.judge(judge.rubric, criterion)) != _identity(judge):
            raise InputError(
                f"`{criterion}` in {root / 'rart.toml'} has another model, prompt, inputs or scale "
                "than this judge. Make them the same, or choose another folder."
            )
    placed = [[_placed(row, criterion, split) for row in some] for split, some in rows.items()]
    merge = add_labels(project, [Located(row, f"`{row.id}`") for some in placed for row in some])
    stored = {row.id: row for row in load_benchmark(project) if row.criterion == criterion}
    moved = [row.id for some in placed for row in some if stored[row.id].split != row.split]
    if merge.conflicts or moved:
        cause = next(iter(merge.conflicts), None) or f"`{moved[0]}` is in another split"
        raise InputError(f"{project.labels} differs: {cause}. Choose another folder or criterion.")
    return project, [[stored[row.id] for row in some] for some in placed]


def _placed(row: Row, criterion: str, split: Split) -> Row:
    """An example with no id has its place for one, which the next tune would use again."""
    by_place = row.id.startswith(f"{row.criterion}[")
    id_ = digest([row.context, row.output])[:16] if by_place else row.id
    return row.model_copy(update={"id": id_, "criterion": criterion, "split": split})


def _created(root: Path, judge: Judge | ProgramJudge) -> Project:
    model = judge.model()
    options: dict[str, Any] = model.parameters()
    own = {name: options.get(name) for name in ("temperature", "max_tokens")}
    address = model.kwargs.get("api_base") or model.kwargs.get("base_url")
    keys = {"name": model.model, "base_url": address} | own
    ModelSettings.model_validate(keys)
    path = Project.create(root).root / "rart.toml"
    write_text(path, _MODEL.sub(lambda _: f"[model]\n{_toml(keys)}", read_text(path)))
    return Project.open(root)


def _described(judge: Judge | ProgramJudge, criterion: str, program: str | None) -> dict[str, Any]:
    """The judge's `[criteria.NAME]` table."""
    keys = {name: value for name, value in shape_fields(judge.shape).items() if value}
    if isinstance(judge, Judge):
        return keys | ({"template": f"prompts/{criterion}.txt"} if judge.template else {})
    kind = judge.program.__class__
    if not program and kind.__module__.partition(".")[0] in ("dspy", "__main__"):
        raise InputError(
            "A version must be able to import its program. Put yours in a file, and name it, "
            'as in program="judges:Faithful".'
        )
    load_program(program := program or f"{kind.__module__}:{kind.__qualname__}")
    return keys | {"program": program, **vars(judge.parts)}


def _identity(judge: Judge | ProgramJudge) -> object:
    prompt = judge.template if isinstance(judge, Judge) else judge.code
    return judge.model().model, judge.shape, prompt


def _toml(keys: Mapping[str, Any]) -> str:
    return "".join(f"{name} = {to_json(v)}\n" for name, v in keys.items() if v is not None)
