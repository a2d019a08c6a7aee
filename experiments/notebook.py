"""The steps after `RART().compile`, each as one call, for a notebook or a script."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import dspy

from ..data.errors import InputError, Stopped
from ..data.progress import note
from ..data.project import Project
from ..data.rows import Row
from ..lifecycle import approval
from ..lifecycle.tuning.tune import record
from ..lifecycle.workspace import Workspace
from ..metrics.alignment import DEFAULT_WEIGHTS
from ..models.routes import LMRoute
from ..optimizers.edits import Draft
from ..optimizers.evaluator import Evaluator
from ..optimizers.meta_trial import SWITCHED_OFF, checked
from ..optimizers.record import Compiled, Plan
from ..optimizers.teleprompter import Labelled, as_rows, unseen
from ..programs.meta_judge import MetaJudge
from ..programs.stand_ins import as_judge, as_meta_judge, lm_of, parts_of
from ..reports.results import Result
from ..reports.tuned import Tuned
from ..tracking.records import Event
from .adoption import adopt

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
    rows = as_rows(testset, "testset", set(), found.shape, parts_of(found))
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
    test = as_rows(testset, "testset", set(learned), judge.shape, tuning.parts)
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
