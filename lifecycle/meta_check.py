"""The meta-judge against people."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from pydantic import TypeAdapter, ValidationError

from ..data.errors import InputError
from ..data.files import digest
from ..data.readers.pairs import Pair
from ..data.readers.read_options import Record
from ..data.sampling import shuffled
from ..metrics.alignment import Outcome, confusion
from ..metrics.intervals import estimates, paired
from ..models.ledger import Ledger
from ..models.loop import run_each
from ..models.replies import Failure
from ..programs.assess import judge_rows
from ..programs.export import as_text
from ..programs.meta_judge import MetaJudge
from ..reports.results import usage, usage_metrics
from ..tracking.store import named_run
from .workspace import Workspace

Found = Record | Failure
# Agreement plays the part of a PASS, so these two are recall and specificity by other names.
_METRICS = {
    "accuracy": "accuracy",
    "kappa": "kappa",
    "finds_same": "recall",
    "finds_different": "specificity",
}


def identity(meta_judge: MetaJudge) -> str:
    """Changes with the meta-judge's prompt, model or parameters."""
    model = meta_judge.model()
    return digest([meta_judge.messages(), model.model, model.parameters()])[:16]


def ask_each(meta_judge: MetaJudge, pairs: Sequence[Pair]) -> list[Found]:
    model = meta_judge.model()
    width = model.endpoint.settings.concurrency
    return run_each(lambda pair: meta_judge.ask(model, **pair.inputs), pairs, width, "Pairs")


def outcomes(pairs: Sequence[Pair], found: Sequence[Found]) -> list[Outcome]:
    return [
        Outcome(
            str(at),
            pair.cluster,
            "PASS" if pair.agree else "FAIL",
            "ERROR" if isinstance(said, Failure) else "PASS" if said["agree"] else "FAIL",
        )
        for at, (pair, said) in enumerate(zip(pairs, found, strict=True))
    ]


def figures(pairs: Sequence[Pair], found: Sequence[Found]) -> Record:
    scored = outcomes(pairs, found)
    measured, words = estimates(scored), {"PASS": "same", "FAIL": "different", "ERROR": "error"}
    return {
        "n": len(pairs),
        "errors": sum(isinstance(said, Failure) for said in found),
        "metrics": {name: asdict(measured[ours]) for name, ours in _METRICS.items()},
        "confusion": {
            words[people]: {words[model]: count for model, count in row.items()}
            for people, row in confusion(scored).items()
        },
        "wrong": [
            {"id": pair.id, **pair.inputs, "agree": pair.agree}
            | {"meta_judge": words[outcome.judge]}
            | {"reason": said.cause if isinstance(said, Failure) else said["reason"]}
            for pair, said, outcome in zip(pairs, found, scored, strict=True)
            if outcome.human != outcome.judge
        ],
    }


def gain(pairs: Sequence[Pair], before: Sequence[Found], after: Sequence[Found]) -> Record:
    change = paired(outcomes(pairs, before), outcomes(pairs, after))
    return {name: asdict(change[ours]) for name, ours in _METRICS.items()}


def meta_check(
    space: Workspace, meta_judge: MetaJudge, pairs: Sequence[Pair], recorded: str | None = None
) -> Record:
    """`recorded` names a field with another meta-judge's findings, to measure beside ours."""
    theirs = [_recorded(pair, recorded) for pair in pairs] if recorded else None
    parameters = {
        "meta_judge": meta_judge.model().model,
        "identity": identity(meta_judge),
        "pairs": len(pairs),
        "data_digest": digest([[pair.inputs, pair.agree] for pair in pairs])[:16],
    }
    with space.store.run("meta_check", "meta-check", parameters) as run, Ledger().open() as ledger:
        ours = ask_each(meta_judge, pairs)
        summary: Record = {"run_id": run.id, **parameters, **figures(pairs, ours), **usage(ledger)}
        if theirs:
            summary["recorded"] = figures(pairs, theirs) | {"gain": gain(pairs, ours, theirs)}
        values = {name: figure["value"] for name, figure in summary["metrics"].items()}
        run.metrics(values | usage_metrics(ledger))
        run.text("meta_judge.txt", as_text(meta_judge.messages()))
        run.json("summary.json", {"format": 1, **summary})
    return summary


def last_check(space: Workspace, meta_judge: MetaJudge) -> Record | None:
    """The latest check of this very meta-judge."""
    wanted = identity(meta_judge)
    for run in reversed(space.store.records("meta_check")):
        same = run.finished and run.parameters["identity"] == wanted
        if same and (summary := space.store.summary(run.id)):
            return {key: summary[key] for key in ("run_id", "n", "metrics")}
    return None


def draw_pairs(space: Workspace, run: str, count: int) -> list[Record]:
    """Rows that both people and a run's judge fail. None is a test row, as pairs may tune."""
    found = named_run(space.store.records("tune"), run)
    if "version" not in found.tags:
        raise InputError(f"The run `{run}` did not finish. Choose another from `rart compare`.")
    criterion = found.parameters["criterion"]
    judge = space.versions(criterion, update=False).get(int(found.tags["version"])).judge
    model = space.pool.frozen(judge.model, judge.parameters)
    rows = shuffled([r for r in space.rows(criterion) if r.explained and r.split != "test"], 0)
    pairs: list[Record] = []
    while rows and len(pairs) < count:
        some, rows = rows[: count - len(pairs)], rows[count - len(pairs) :]
        pairs += [
            item.row.model_dump(include={"id", "criterion", "context", "output"})
            | {"human_reason": item.row.rationale, "judge_reason": item.verdict.reason}
            for item in judge_rows(judge, model, some, "Drawing pairs")
            if item.verdict.label == "FAIL" and item.verdict.reason
        ]
    if not pairs:
        raise InputError("That run's judge fails no row that has a rationale. Choose another run.")
    return pairs


def _recorded(pair: Pair, field: str) -> Found:
    try:
        return {"agree": _TRUTH.validate_python(dict(pair).get(field)), "reason": ""}
    except ValidationError:
        raise InputError(
            f"The pair `{pair.id}` has no true or false under `{field}`. Correct it, or --recorded."
        ) from None


_TRUTH: TypeAdapter[Any] = TypeAdapter(bool)
