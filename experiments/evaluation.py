"""Measuring a version, or recorded verdicts, against people's labels."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..data.benchmark import data_digest
from ..data.errors import InputError
from ..data.read_options import ReadOptions
from ..data.rows import Row, normal_name
from ..data.sampling import shuffled
from ..data.verdicts import read_verdicts
from ..lifecycle.workspace import Workspace
from ..models.ledger import Ledger
from ..models.model import Model
from ..programs.assess import Judged, compare_reasons, judge_rows
from ..programs.export import as_text
from ..programs.frozen import FrozenJudge, Verdict
from ..programs.meta_judge import MetaJudge
from ..reports.expense import Expense
from ..reports.results import Result, as_json, usage, usage_metrics


def measure(
    space: Workspace, judge: FrozenJudge, rows: Sequence[Row], title: str, *, reasons: bool = True
) -> Result:
    return measure_with_cost(space, judge, rows, title, reasons=reasons)[0]


def measure_with_cost(
    space: Workspace,
    judge: FrozenJudge,
    rows: Sequence[Row],
    title: str,
    *,
    reasons: bool = True,
    model: Model | None = None,
) -> tuple[Result, Expense]:
    """`model` serves the judge, in place of the one that the project's settings give it."""
    model = model or space.pool.frozen(judge.model, judge.parameters)
    with Ledger().open() as ledger:
        judged = judge_rows(judge, model, rows, title)
    if reasons:
        judged = compare_reasons(_meta_judge(space, rows), judged, title)
    expense = Expense.of(ledger.roles["judge"], len(rows))
    return Result.of(judged, space.settings.tune.weights), expense


def _meta_judge(space: Workspace, rows: Sequence[Row]) -> MetaJudge:
    return space.fitted_meta_judge(rows[0].criterion, _all_test(rows))


def _all_test(rows: Sequence[Row]) -> bool:
    return all(row.split == "test" for row in rows)


def test_record(result: Result, run_id: str, artifact: str) -> dict[str, Any]:
    """What a version keeps of its measurement on the test split."""
    return {
        "run_id": run_id,
        "artifact": artifact,
        "n": len(result.judged),
        "errors": result.errors,
        "data_digest": data_digest(item.row for item in result.judged),
        "metrics": as_json(result.metrics),
    }


def evaluate_version(
    space: Workspace, criterion: str, number: int | None, split: str, *, reasons: bool
) -> dict[str, Any]:
    """Measure a version (the approved one by default, or else the newest) in an MLflow run."""
    rows = shuffled(space.rows(criterion, split), 0)
    versions = space.versions(criterion)
    version = versions.get(number) if number else versions.approved() or versions.newest()
    name = f"{criterion} v{version.number} on {split}"
    meta_judge = space.meta_judge(_all_test(rows))
    parameters = {
        "criterion": criterion,
        "version": version.number,
        "split": split,
        "rows": len(rows),
        "data_digest": data_digest(rows),
        "judge": version.judge.model,
        "meta_judge": meta_judge.model().model if reasons else None,
    }
    with space.store.run("evaluate", name, parameters) as run, Ledger().open() as ledger:
        result = measure(space, version.judge, rows, name, reasons=reasons)
        run.metrics(result.headline(split) | usage_metrics(ledger))
        run.json("result.json", result.stored())
        if reasons:
            run.text("meta_judge.txt", as_text(meta_judge.messages()))
        if split == "test" and (reasons or not version.test):
            versions.record_test(version, test_record(result, run.id, "result.json"))
    about = {"version": version.number, "split": split, "run_id": run.id}
    return about | result.summary() | usage(ledger)


def evaluate_verdicts(
    space: Workspace,
    path: Path,
    reading: ReadOptions,
    asked: Sequence[str],
    split: str,
    *,
    reasons: bool,
) -> dict[str, dict[str, Any]]:
    """Measure a file of verdicts. Only `reasons` calls a model."""
    recorded = read_verdicts(path, reading)
    criteria = [normal_name(name) for name in asked] or sorted({name for _, name in recorded})
    found: dict[str, dict[str, Any]] = {}
    for criterion in criteria:
        rows = space.rows(criterion, split)
        judged = [
            Judged(row, Verdict(given.label, given.reason.strip()))
            for row in rows
            if (given := recorded.get(row.key))
        ]
        if not judged:
            raise InputError(
                f"No verdict in {path} has the id of a `{criterion}` row in the {split} split, "
                f"such as `{rows[0].id}`. Check the ids, or try --split all."
            )
        with Ledger().open() as ledger:
            if reasons:
                judged = compare_reasons(_meta_judge(space, rows), judged, criterion)
        labelled = {row.id for row in space.rows(criterion)}
        found[criterion] = {
            "split": split,
            **Result.of(judged, space.settings.tune.weights).summary(),
            "missing": [row.id for row in rows if row.key not in recorded],
            "unknown": [id_ for id_, name in recorded if name == criterion and id_ not in labelled],
            **usage(ledger),
        }
    return found
