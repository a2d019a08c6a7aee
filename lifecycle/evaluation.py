"""Measuring a judge, or recorded verdicts, against people's labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

from ..data.benchmark import data_digest
from ..data.errors import InputError, suggest
from ..data.readers.read_options import ReadOptions
from ..data.readers.row_files import read_verdicts
from ..data.rows import RecordedVerdict, Row, normal_name
from ..data.sampling import Selection, shuffled
from ..data.scales import ERROR
from ..models.ledger import Ledger
from ..models.model import Model
from ..programs.assess import Judged, compare_reasons, judge_rows
from ..programs.export import transcript
from ..programs.frozen import FrozenJudge
from ..programs.meta_judge import MetaJudge
from ..programs.verdict import Verdict
from ..reports.evaluation import Evaluation, Measured
from ..reports.expense import Expense
from ..reports.results import Result, usage, usage_metrics
from ..tracking.records import VersionTest
from ..tracking.store import Run
from ..tracking.traces import log_traces
from .subject import CheckCache, Subject, file_subject, project_subject, served
from .workspace import Workspace

_ON_REASONS = ("reason_agreement", "reasoned_specificity", "reasoned_accuracy")
# Fewer flips are better, and a lean to the longer text is neither better nor worse.
_NOT_GAINS = ("order_flips", "longer_judge", "longer_people")


def measure(space: Workspace, judge: FrozenJudge, rows: Sequence[Row], title: str) -> Result:
    return measure_with_cost(space, judge, rows, title)[0]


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


def _meta_judge(space: Workspace, rows: Sequence[Row]) -> MetaJudge | None:
    return space.fitted_meta_judge(rows[0].criterion, _all_test(rows))


def _all_test(rows: Sequence[Row]) -> bool:
    return all(row.split == "test" for row in rows)


def describe(run: Run, text: str, result: Result) -> None:
    """The run list shows the metric of agreement that no weight changes."""
    name = result.scale.headline
    run.describe(text, result.metrics[name].value, name)


def test_record(result: Result, run_id: str, artifact: str) -> VersionTest:
    rows, digest = len(result.judged), data_digest(item.row for item in result.judged)
    return VersionTest(run_id, artifact, rows, result.errors, digest, result.metrics, weighted=True)


@dataclass(frozen=True)
class EvaluationPlan:
    """An evaluation whose input has been checked. No model has been called for it."""

    criterion: str
    chosen: Selection
    rows: Sequence[Row]
    subject: Subject
    models: Sequence[str]
    reasons: bool
    floors: Mapping[str, float]


def evaluate(
    space: Workspace,
    criterion: str,
    *,
    version: int | None = None,
    frozen: str | Path | None = None,
    models: Sequence[str] = (),
    split: str = "test",
    since: date | None = None,
    source: str | None = None,
    reasons: bool = True,
    fail_under: Mapping[str, float] | None = None,
) -> Evaluation:
    """Measure a judge against people's labels: by default the approved one, or else the newest.

    `frozen` is a json export to measure instead. `models` try the judge's rubric on each model
    named. Neither adds a version. `fail_under` has the floors, by metric, that `passed` tests.
    With floors, a changed guideline or model is measured in place of the approved version, and the
    judge's model is asked again, whatever the cache holds. `since` and `source` take only the rows
    that were added from that day on, or that have that source.
    """
    chosen = Selection(split, since, source)
    names, floors = [models] if isinstance(models, str) else models, fail_under or {}
    plan = plan_evaluation(space, criterion, version, frozen, names, chosen, reasons, floors)
    return run_evaluation(space, plan)


def plan_evaluation(
    space: Workspace,
    criterion: str,
    version: int | None,
    frozen: str | Path | None,
    models: Sequence[str],
    chosen: Selection,
    reasons: bool,
    fail_under: Mapping[str, float],
) -> EvaluationPlan:
    criterion = normal_name(criterion)
    names = list(dict.fromkeys(models))
    if frozen and version:
        raise InputError("Give --frozen or --version, not both.")
    if not all(name.strip() for name in names):
        raise InputError("--model needs a name, such as openai/my-model.")
    if chosen.split == "test" and all(row.split != "test" for row in space.rows(criterion)):
        raise InputError(
            f"The test split of `{criterion}` is empty. Add rows with `rart labels add`, or draw "
            "some to rate: rart labels pick ITEMS --count 30 --random 1 --out FILE"
        )
    rows = shuffled(_peoples_rows(space, criterion, chosen), 0)
    floors = _checked_floors(fail_under, rows[0], reasons)
    if frozen:
        subject = file_subject(space, criterion, Path(frozen))
    else:
        subject = project_subject(space, criterion, version, register=not names, check=bool(floors))
    return EvaluationPlan(criterion, chosen, rows, subject, names, reasons, floors)


def _peoples_rows(space: Workspace, criterion: str, chosen: Selection) -> list[Row]:
    if rows := [row for row in space.rows(criterion, chosen.split) if not row.by_model]:
        return chosen.among(rows)
    raise InputError(
        f"A model gave every label of `{criterion}` in the {chosen.split} split, and those measure "
        "nothing. Add people's labels with `rart labels add`."
    )


def run_evaluation(space: Workspace, plan: EvaluationPlan) -> Evaluation:
    """Several models are children of one MLflow run, which has the report."""
    subject = plan.subject
    empty = Evaluation(
        plan.criterion,
        plan.chosen.split,
        subject.words,
        models=(),
        usage={},
        floors=plan.floors,
        warnings=_warnings(space, plan),
        version=subject.version and subject.version.number,
        approved=subject.approved,
        only=plan.chosen.words,
    )
    with Ledger().open() as ledger:
        if len(plan.models) < 2:
            one = _run_model(space, plan, empty, next(iter(plan.models), ""), None)
            return replace(empty, models=[one], usage=usage(ledger), run_id=one.run_id)
        parameters = _parameters(space, plan) | {"models": ", ".join(plan.models)}
        name = f"{plan.criterion} on {len(plan.models)} models"
        with space.store.run("models", name, parameters) as run:
            each = [_run_model(space, plan, empty, model, run) for model in plan.models]
            found = replace(empty, models=each, usage=usage(ledger), run_id=run.id)
            best = next(m.result for m in each if m.entry is found.board.best)
            describe(run, found.answer, best)
            run.metrics(usage_metrics(ledger))
            return replace(found, report=space.store.publish(run, found.as_json(), found.page))


def _run_model(
    space: Workspace, plan: EvaluationPlan, about: Evaluation, name: str, parent: Run | None
) -> Measured:
    criterion, version = plan.criterion, plan.subject.version
    split, only = plan.chosen.split, plan.chosen.words
    parts = [criterion, version and f"v{version.number}", f"on {split}", only, name]
    title = " ".join(filter(None, parts))
    check = CheckCache(space.pool.cache, f"{criterion} {name}") if plan.floors else None
    with served(space, criterion, plan.subject.judge, name, check) as (judge, model):
        parameters = _parameters(space, plan) | {"judge": judge.model}
        parameters |= {"model": name} if name else {}
        opened = space.store.run("evaluate", title, parameters, parent)
        with opened as run, Ledger().open() as ledger:
            result, expense = measure_with_cost(
                space, judge, plan.rows, title, reasons=plan.reasons, model=model
            )
            if check and not result.errors:
                check.end()
            found = Measured(result, name, judge.model, run.id, expense)
            run.metrics(result.headline(split) | expense.metrics() | usage_metrics(ledger))
            run.tag("score_name", result.score_name)
            said = replace(about, models=[found]).answer
            describe(run, said, result)
            run.json("result.json", result.stored())
            if plan.reasons:
                meta_judge = space.meta_judge(_all_test(plan.rows))
                run.text("meta_judge.txt", transcript(meta_judge.messages()))
            whole = split == "test" and not only
            if version and not name and whole and (plan.reasons or not version.test):
                record = test_record(result, run.id, "result.json")
                space.versions(criterion, update=False).record_test(version, record)
    log_traces(space.store, run, judge, result.judged, about.version)
    return found


def _parameters(space: Workspace, plan: EvaluationPlan) -> dict[str, object]:
    meta_judge = space.meta_judge(_all_test(plan.rows)).model().model if plan.reasons else None
    return {
        "criterion": plan.criterion,
        "version": plan.subject.version and plan.subject.version.number,
        "split": plan.chosen.split,
        **({"only": plan.chosen.words} if plan.chosen.words else {}),
        "rows": len(plan.rows),
        "data_digest": data_digest(plan.rows),
        "meta_judge": meta_judge,
        "weights": space.settings.tune.weights.model_dump(),
    }


def _warnings(space: Workspace, plan: EvaluationPlan) -> list[str]:
    subject, judge = plan.subject, plan.subject.judge
    found = list(subject.warnings)
    if subject.tuned and plan.chosen.split != "test":
        found.append(
            "A tune may have learned from these rows, which makes the figures too good. "
            "Only --split test is held out."
        )
    models = space.settings.model
    others = [n for n in plan.models if models.with_judge(n).for_role("judge").name != judge.model]
    if others and (judge.cutoffs or judge.demos):
        found.append(
            f"The judge's {'cutoffs' if judge.cutoffs else 'examples'} were fitted to "
            f"{judge.model}, so {', '.join(others)} ran without them. For a fair trial, tune: "
            f"rart tune {plan.criterion} --model {others[0]}"
        )
    return found


def _checked_floors(floors: Mapping[str, float], row: Row, reasons: bool) -> dict[str, float]:
    known = [name for name in row.on_scale.metrics if name not in _NOT_GAINS]
    for metric, floor in floors.items():
        if metric not in known:
            raise InputError(
                f"`{row.criterion}` has no metric `{metric}` that a floor can be set on."
                f"{suggest(metric, known)} Choose from {', '.join(known)}."
            )
        if metric in _ON_REASONS and not reasons:
            raise InputError(f"`{metric}` needs the meta-judge. Add --reasons.")
        if not (-1 if "kappa" in metric else 0) <= floor <= 1:
            raise InputError(f"A floor of {floor:g} is out of range. Write 80% as {metric}=0.8.")
    return dict(floors)


def evaluate_recorded(
    space: Workspace,
    path: Path,
    reading: ReadOptions,
    asked: Sequence[str],
    chosen: Selection,
    reasons: bool,
    fail_under: Mapping[str, float],
) -> list[Evaluation]:
    """Measure a file of verdicts, for each criterion. Only `reasons` calls a model."""
    recorded = read_verdicts(path, reading)
    criteria = [normal_name(name) for name in asked] or sorted({name for _, name in recorded})
    split, found = chosen.split, list[Evaluation]()
    for criterion in criteria:
        rows = _peoples_rows(space, criterion, chosen)
        floors = _checked_floors(fail_under, rows[0], reasons)
        judged = [
            Judged(row, Verdict(_on_scale(given, row, path), given.reason.strip()))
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
        measured = Measured(Result.of(judged, space.settings.tune.weights))
        found.append(
            Evaluation(
                criterion,
                split,
                f"the judge recorded in {path.name}",
                [measured],
                usage(ledger),
                floors,
                missing=[row.id for row in rows if row.key not in recorded],
                unknown=[i for i, name in recorded if name == criterion and i not in labelled],
                only=chosen.words,
            )
        )
    return found


def _on_scale(given: RecordedVerdict, row: Row, path: Path) -> str:
    if label := ERROR if given.label == ERROR else row.on_scale.find(given.label):
        return label
    raise InputError(
        f"{path}: the verdict for `{given.id}` is {given.label!r:.60}, and `{row.criterion}` "
        f"takes {row.on_scale.listed}. Correct it."
    )
