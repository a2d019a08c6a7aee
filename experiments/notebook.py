"""The steps after `RART().compile`, each as one call, for a notebook or a script."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import dspy

from ..data.errors import InputError
from ..data.project import Project
from ..data.rows import Row
from ..lifecycle import approval
from ..lifecycle.workspace import Workspace
from ..metrics.alignment import DEFAULT_WEIGHTS
from ..models.routes import LMRoute
from ..optimizers.compiled import Compiled
from ..optimizers.edits import Draft
from ..optimizers.evaluator import Evaluator
from ..optimizers.examples import Labelled, as_rows
from ..optimizers.faults import fault_types
from ..optimizers.meta_fit import fit_meta_judge, takes_cutoff
from ..optimizers.plan import Plan
from ..programs.judge import Judge
from ..programs.meta_judge import MetaJudge
from ..programs.program_judge import ProgramJudge
from ..programs.stand_ins import as_judge, as_meta_judge, lm_of, parts_of
from ..reports.results import Result
from ..reports.tuned import Tuned
from ..tracking.versions import Event
from .adoption import adopt
from .tuning import record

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
    found, tuning = _judge(judge, parts), getattr(judge, "tuning", None)
    rows = as_rows(testset, "testset", set(), found.shape, parts_of(found))
    with _settings.context(lm=_settings.lm or lm_of(found)):
        compares = as_meta_judge(meta_judge or MetaJudge(), found.shape.inputs) if reasons else None
        if compares and isinstance(tuning, Compiled) and takes_cutoff(compares):
            compares = fit_meta_judge(compares, fault_types(tuning.run.train)).meta_judge
        draft = Draft(found.rubric, (), found.form, found.cutoffs)
        evaluator = Evaluator(found, compares, probabilities=True)
        return Result.of(evaluator.measure(draft, rows, "Evaluating"), DEFAULT_WEIGHTS)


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
    where a program of yours can be imported from, as `module:Name`.
    """
    tuning = getattr(tuned, "tuning", None)
    if not isinstance(tuning, Compiled):
        raise InputError("log takes what RART().compile gives. Tune the judge first.")
    judge, run = _judge(tuned, {}), tuning.run
    seen = {row.id for row in (*run.train, *run.validation)}
    test = as_rows(testset, "testset", seen, judge.shape, tuning.parts)
    parts: dict[Any, list[Row]] = {"train": run.train, "validation": run.validation, "test": test}
    project, stored = adopt(Path(folder), criterion, judge, run.start.rubric, parts, program)
    # The notebook's own LM holds the key, which the project never stores.
    with Workspace(project, LMRoute(lm_of(judge) or _settings.lm)) as space:
        guideline = project.guideline(criterion)
        train, validation, test = stored
        how = run.method, run.seed, run.settings
        plan = Plan(criterion, *how, guideline, run.start, train, validation, test)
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


def _judge(module: Any, parts: dict[str, Any]) -> Judge | ProgramJudge:
    if isinstance(tuning := getattr(module, "tuning", None), Compiled):
        parts = vars(tuning.parts) | {"scale": tuning.scale} | parts
    return as_judge(module, **parts)
