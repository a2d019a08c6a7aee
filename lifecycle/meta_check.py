"""The meta-judge against people."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pydantic import TypeAdapter, ValidationError

from ..data.errors import InputError
from ..data.files import digest
from ..data.readers.pairs import Pair
from ..data.readers.read_options import Record
from ..data.sampling import shuffled
from ..metrics.alignment import Outcome, confusion
from ..metrics.intervals import Difference, Estimate, estimates, paired
from ..models.ledger import Ledger, Usage
from ..models.replies import Failure
from ..optimizers.teleprompter import checked
from ..programs.export import transcript
from ..programs.meta_judge import MetaJudge
from ..reports.results import spending, usage, usage_metrics
from ..reports.tuned import LastCheck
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


@dataclass(frozen=True)
class WrongPair:
    """The `meta_judge` found "same", "different" or "error" here, for this `reason`."""

    pair: Pair
    meta_judge: str
    reason: str

    def as_json(self) -> dict[str, object]:
        said = {"agree": self.pair.agree, "meta_judge": self.meta_judge, "reason": self.reason}
        return {"id": self.pair.id, **self.pair.inputs, **said}


@dataclass(frozen=True)
class PairFigures:
    """One meta-judge against people. `gain` is its lead over another, if it is compared."""

    n: int
    errors: int
    metrics: Mapping[str, Estimate]
    confusion: Mapping[str, Mapping[str, int]]
    wrong: Sequence[WrongPair]
    gain: Mapping[str, Difference] | None = None

    def as_json(self) -> dict[str, object]:
        return {key: value for key, value in vars(self).items() if value is not None}


@dataclass(frozen=True)
class MetaCheck:
    """After a tune of the `instruction`, the gain of `ours` is over the one that it began with."""

    run_id: str
    parameters: Mapping[str, object]
    ours: PairFigures
    recorded: PairFigures | None
    usage: Mapping[str, Usage]
    instruction: str | None = None
    changed: bool = False

    def as_json(self) -> dict[str, object]:
        found = {"run_id": self.run_id, **self.parameters, **self.ours.as_json()}
        if self.recorded:
            found["recorded"] = self.recorded
        if self.instruction is not None:
            found |= {"instruction": self.instruction, "changed": self.changed}
        return found | spending(self.usage)


def identity(meta_judge: MetaJudge) -> str:
    """Changes with the meta-judge's prompt, model or parameters."""
    model = meta_judge.model()
    return digest([meta_judge.messages(), model.model, model.parameters()])[:16]


def ask_each(space: Workspace, meta_judge: MetaJudge, pairs: Sequence[Pair]) -> list[Found]:
    model, names = meta_judge.model(), dict.fromkeys(pair.criterion for pair in pairs)
    fitted = {name: _fitted(space, meta_judge, name) for name in names}
    return model.each(
        lambda p: fitted[p.criterion].ask(model, **p.inputs), pairs, "Comparing reasons", "pair"
    )


def _fitted(space: Workspace, meta_judge: MetaJudge, criterion: str | None) -> MetaJudge:
    """The meta-judge as a tune of that criterion uses it: on its scale, and with its cutoff."""
    known = sorted({row.criterion for row in space.benchmark} or space.project.guidelines())
    name = criterion or (known[0] if len(known) == 1 else None)
    if space.benchmark and meta_judge.model().profile.needs_help:
        if name not in known:
            raise InputError(
                "This meta-judge has a cutoff for each criterion, and a pair names "
                f"{f'`{criterion}`' if criterion else 'none'}. "
                f"Give each pair a `criterion` from {', '.join(known)}."
            )
        train = [row for row in space.benchmark if (row.criterion, row.split) == (name, "train")]
        meta_judge = checked(meta_judge, train) or meta_judge
    return meta_judge.on(space.project.shape(name).scale) if name else meta_judge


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


def figures(pairs: Sequence[Pair], found: Sequence[Found]) -> PairFigures:
    scored = outcomes(pairs, found)
    measured, words = estimates(scored), {"PASS": "same", "FAIL": "different", "ERROR": "error"}
    return PairFigures(
        n=len(pairs),
        errors=sum(isinstance(said, Failure) for said in found),
        metrics={name: measured[ours] for name, ours in _METRICS.items()},
        confusion={
            words[people]: {words[model]: count for model, count in row.items()}
            for people, row in confusion(scored).items()
        },
        wrong=[
            WrongPair(
                pair, words[o.judge], said.cause if isinstance(said, Failure) else said["reason"]
            )
            for pair, said, o in zip(pairs, found, scored, strict=True)
            if o.human != o.judge
        ],
    )


def gain(
    pairs: Sequence[Pair], before: Sequence[Found], after: Sequence[Found]
) -> dict[str, Difference]:
    change = paired(outcomes(pairs, before), outcomes(pairs, after))
    return {name: change[ours] for name, ours in _METRICS.items()}


def meta_check(
    space: Workspace, meta_judge: MetaJudge, pairs: Sequence[Pair], recorded: str | None = None
) -> MetaCheck:
    """`recorded` names a field with another meta-judge's findings, to measure beside ours."""
    theirs = [_recorded(pair, recorded) for pair in pairs] if recorded else None
    parameters = {
        "meta_judge": meta_judge.model().model,
        "identity": identity(meta_judge),
        "pairs": len(pairs),
        "data_digest": digest([[pair.inputs, pair.agree] for pair in pairs])[:16],
    }
    with space.store.run("meta_check", "meta-check", parameters) as run, Ledger().open() as ledger:
        ours = ask_each(space, meta_judge, pairs)
        other = replace(figures(pairs, theirs), gain=gain(pairs, ours, theirs)) if theirs else None
        found = MetaCheck(run.id, parameters, figures(pairs, ours), other, usage(ledger))
        values = {name: figure.value for name, figure in found.ours.metrics.items()}
        run.metrics(values | usage_metrics(ledger))
        run.text("meta_judge.txt", transcript(meta_judge.messages()))
        run.summary(found.as_json())
    return found


def last_check(space: Workspace, meta_judge: MetaJudge) -> LastCheck | None:
    """The latest check of this very meta-judge."""
    wanted = identity(meta_judge)
    for run in reversed(space.store.records("meta_check")):
        same = run.finished and run.parameters["identity"] == wanted
        if same and (found := space.store.read(run.id, LastCheck)):
            return found
    return None


def draw_pairs(space: Workspace, run: str, count: int) -> list[Record]:
    """Rows that both people and a run's judge fail. None is a test row, as pairs may tune."""
    found = named_run(space.store.records("tune"), run)
    if "version" not in found.tags:
        raise InputError(f"The run `{run}` did not finish. Choose another from `rart compare`.")
    criterion = found.parameters["criterion"]
    judge = space.versions(criterion, update=False).get(int(found.tags["version"])).judge
    rows = shuffled([r for r in space.rows(criterion) if r.explained and r.split != "test"], 0)
    pairs: list[Record] = []
    while rows and len(pairs) < count:
        some, rows = rows[: count - len(pairs)], rows[count - len(pairs) :]
        pairs += [
            item.row.model_dump(include={"id", "criterion", "context", "output"})
            | {"human_reason": item.row.rationale, "judge_reason": item.verdict.reason}
            for item in space.judged(judge, some, "Drawing pairs")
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
