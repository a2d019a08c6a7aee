"""Giving a judge that was made in Python a place in a project folder."""

import importlib
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..data.benchmark import add_labels, load_benchmark
from ..data.errors import InputError
from ..data.files import digest, read_text, to_json, write_text
from ..data.models import ModelSettings
from ..data.project import Project
from ..data.readers.row_files import Located
from ..data.rows import Row, Split
from ..lifecycle.workspace import Workspace
from ..programs.fields import described
from ..programs.frozen import shape_fields
from ..programs.judge import Judge, ProgramJudge
from ..programs.source import program_source
from ..programs.stand_ins import imported_as

_WRITTEN = '"""A judge that was tuned in Python, written out by rart. rart.toml names it."""'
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
    if isinstance(judge, Judge) and not _fits_settings(judge):
        judge = ProgramJudge.of(judge, "predict")
    keys = {name: value for name, value in shape_fields(judge.shape).items() if value}
    files: dict[str, str] = {}
    if isinstance(judge, ProgramJudge):
        name, files = _importable(judge, guideline, program)
        keys |= {"program": name, **vars(judge.parts)}
    elif judge.template:
        keys["template"] = f"prompts/{criterion}.txt"
        files = {keys["template"]: judge.template}
    project = Project.open(root) if (root / "rart.toml").exists() else _created(root, judge)
    if criterion not in project.guidelines():
        for name, text in files.items():
            if not (root / name).exists():
                write_text(root / name, text)
        importlib.invalidate_caches()
        if keys and criterion not in project.settings.criteria:
            table = f"\n[criteria.{to_json(criterion)}]\n{_toml(keys)}"
            write_text(root / "rart.toml", read_text(root / "rart.toml") + table)
        write_text(root / "guidelines" / f"{criterion}.md", guideline + "\n")
        project = Project.open(root)
    with Workspace(project) as space:
        # A written program is named for its content. Its classes have moved, so `code` differs.
        written = keys.get("program") if files else None
        kept = written and written == project.described(criterion).program
        ours, theirs = _identity(space.judge(judge.rubric, criterion)), _identity(judge)
        if ours[:2] != theirs[:2] or not (kept or ours == theirs):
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


def _fits_settings(judge: Judge) -> bool:
    """Whether rart.toml can say all of it. Demos and added fields it cannot."""
    plain = Judge(inputs=judge.shape.inputs.names, scale=judge.scale)
    fields = [
        {name: described(info) for name, info in each.predict.signature.fields.items()}
        for each in (judge, plain)
    ]
    return not judge.predict.demos and fields[0] == fields[1]


def _importable(
    judge: ProgramJudge, guideline: str, given: str | None
) -> tuple[str, dict[str, str]]:
    """A name that gives the program as it is, and the file that this takes, if any."""
    kind = judge.program.__class__
    if given and imported_as(judge, given):
        return given, {}
    if kind.__module__.partition(".")[0] not in ("dspy", "rart", "__main__"):
        with suppress(InputError):
            if imported_as(judge, own := f"{kind.__module__}:{kind.__qualname__}"):
                return own, {}
    source = program_source(judge.with_rubric(guideline).program, judge.served)
    module = "judge_" + digest(program_source(judge.with_rubric(".").program, judge.served))[:8]
    return f"{module}:program", {f"{module}.py": f"{_WRITTEN}\n\n{source}"}


def _identity(judge: Judge | ProgramJudge) -> tuple[object, ...]:
    prompt = judge.template if isinstance(judge, Judge) else judge.code
    return judge.model().model, judge.shape, prompt


def _toml(keys: Mapping[str, Any]) -> str:
    return "".join(f"{name} = {to_json(v)}\n" for name, v in keys.items() if v is not None)
