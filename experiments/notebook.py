"""The steps after `RART().compile`, each as one call, for a notebook or a script."""

import importlib
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import dspy

from ..data.benchmark import add_labels, load_benchmark
from ..data.errors import InputError, Stopped
from ..data.files import digest, read_text, to_json, write_text
from ..data.models import ModelSettings
from ..data.progress import note
from ..data.project import Project
from ..data.readers.row_files import Located
from ..data.rows import Row, Split
from ..lifecycle import approval
from ..lifecycle.tuning.tune import record
from ..lifecycle.workspace import Workspace
from ..metrics.alignment import DEFAULT_WEIGHTS
from ..models.routes import LMRoute
from ..optimizers.edits import Draft
from ..optimizers.evaluator import Evaluator
from ..optimizers.record import Compiled, Plan
from ..optimizers.teleprompter import SWITCHED_OFF, Labelled, as_rows, checked, unseen
from ..programs.adapter import described
from ..programs.frozen import shape_fields
from ..programs.judge import Judge, ProgramJudge
from ..programs.meta_judge import MetaJudge
from ..programs.program_source import program_source
from ..programs.stand_ins import as_judge, as_meta_judge, imported_as, lm_of
from ..reports.results import Result
from ..reports.tuned import Tuned
from ..tracking.records import Event

_settings: Any = dspy.settings


def evaluate(
    judge: dspy.Module,
    testset: Iterable[Labelled],
    *,
    meta_judge: dspy.Module | None = None,
    reasons: bool = True,
    **parts: Any,
) -> Result:
    """Measure a judge on labelled examples. `parts` are `compile`'s; a tuned judge needs none."""
    found, tuning = as_judge(judge, **parts), getattr(judge, "tuning", None)
    rows = as_rows(testset, "testset", set(), found)
    learned = [*tuning.train, *tuning.validation] if isinstance(tuning, Compiled) else []
    rows = unseen(rows, learned, "testset", "the rows that this judge was tuned on")
    with _settings.context(lm=_settings.lm or lm_of(found)):
        compares = as_meta_judge(meta_judge or MetaJudge(), found.shape.inputs) if reasons else None
        if compares and not (compares := checked(compares, learned or rows)):
            note(SWITCHED_OFF)
        draft = Draft(found.rubric, (), found.form, found.cutoffs)
        judged = Evaluator(found, compares).measure(draft, rows, "Evaluating")
    if failed := [item for item in judged if item.mistake == "error"]:
        cause = f"such as `{failed[0].row.id}`: {failed[0].remark or failed[0].verdict.reason}"
        if all(item.verdict.label == "ERROR" for item in judged):
            raise Stopped(f"The judge gave no usable verdict on any row, {cause}")
        note(f"{len(failed)} of {len(rows)} rows are in ERROR and left out of the figures, {cause}")
    return Result.of(judged, DEFAULT_WEIGHTS)


def log(
    tuned: dspy.Module,
    folder: str | Path,
    criterion: str,
    testset: Iterable[Labelled],
    *,
    program: str | None = None,
) -> Tuned:
    """Make a tuned judge an MLflow run, a report and a candidate version, as `rart tune` does.

    `folder` becomes a project if it is none, and gets the guideline and the labels. `program` is
    where a program of yours can be imported from, as `module:Name`. One that cannot be imported as
    it is gets a file in the folder.
    """
    tuning = getattr(tuned, "tuning", None)
    if not isinstance(tuning, Compiled):
        raise InputError("log takes what RART().compile gives. Tune the judge first.")
    judge, run = as_judge(tuned), tuning
    learned = {row.id: row for row in (*run.validation, *run.train)}
    test = as_rows(testset, "testset", set(learned), judge)
    test = unseen(test, learned.values(), "testset", "the rows that this judge was tuned on")
    # With few labels the two sets are the same rows, which are stored once.
    trained = {row.id for row in run.train}
    held = [row for row in run.validation if row.id not in trained]
    parts: dict[Any, list[Row]] = {"train": run.train, "validation": held, "test": test}
    project, stored = adopt(Path(folder), criterion, judge, run.start.rubric, parts, program)
    # The notebook's own LM holds the key, which the project never stores.
    with Workspace(project, LMRoute(lm_of(judge) or _settings.lm)) as space:
        guideline = project.guideline(criterion)
        train, validation, test = stored
        how = run.method, run.seed, run.settings
        plan = Plan(criterion, *how, guideline, run.start, train, validation or train, test)
        return record(space, plan, tuning)


def approve(
    folder: str | Path, criterion: str, version: int | None = None, by: str | None = None
) -> Event:
    """Make a version live, by default the newest, as `rart rubric approve --yes` does."""
    with Workspace(Project.open(Path(folder))) as space:
        return approval.approve(space, criterion, version, by)


def export(
    folder: str | Path,
    criterion: str,
    version: int | None = None,
    form: str = "json",
    out: str | Path | None = None,
) -> str:
    """The text of a version's export, by default the approved one's. `out` gets it too."""
    with Workspace(Project.open(Path(folder))) as space:
        return approval.export(space, criterion, version, form, out)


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
