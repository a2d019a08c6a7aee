"""What is recorded: runs, a judge's versions, and who made which one live."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from typing import Literal, NamedTuple, Self

from pydantic import BaseModel, TypeAdapter

from ..data.benchmark import Shares
from ..data.models import ModelSettings
from ..data.rows import Row
from ..metrics.alignment import Outcome, drawn
from ..metrics.intervals import Estimate
from ..optimizers.edits import Change, Draft
from ..programs.frozen import FrozenJudge

Action = Literal["approve", "rollback", "retire"]

ALIAS = "approved"
PARENT = "mlflow.parentRunId"


@dataclass(frozen=True)
class VersionTest:
    """A version's figures on the test split. The run's `artifact` holds the rows.

    Figures that are not `weighted` are from a release that did not weight a weekly sample.
    """

    run_id: str
    artifact: str
    n: int
    errors: int
    data_digest: str
    metrics: Mapping[str, Estimate]
    weighted: bool = False

    @classmethod
    def read(cls, stored: object) -> "VersionTest | None":
        return _TEST.validate_python(stored) if stored else None


_TEST = TypeAdapter(VersionTest)


class StoredResult(BaseModel):
    """What a run keeps of one judge on some rows."""

    errors: int
    metrics: dict[str, Estimate]
    confusion: dict[str, dict[str, int]]
    outcomes: list[Outcome]

    def weighted(self, rows: Iterable[Row]) -> list[Outcome]:
        """Earlier releases stored no `chance`, so it comes from the criterion's `rows`."""
        draws = {row.id: dict(zip(("chance", "week"), drawn(row), strict=True)) for row in rows}
        return [o if o.chance else replace(o, **draws.get(o.id, {})) for o in self.outcomes]


@dataclass(frozen=True)
class Version:
    """A frozen judge, with the guideline and the tuned changes that its rubric was made from.

    `context_fields` are those that the labels had when it was measured. `confusion` counts
    those test rows by people's label and then by the verdict, and `test_ids` names them. An
    approved version has both, if it was measured.
    """

    criterion: str
    number: int
    judge: FrozenJudge
    guideline: str
    changes: tuple[Change, ...]
    origin: str
    created: str
    conflicts: tuple[str, ...]
    run_id: str | None
    test: VersionTest | None
    context_fields: Shares | None = None
    confusion: dict[str, dict[str, int]] | None = None
    test_ids: tuple[str, ...] = ()

    @property
    def identity(self) -> tuple[str, str]:
        """The same for one version in every clone, whatever number it has there."""
        return self.judge.digest, self.guideline

    @property
    def draft(self) -> Draft:
        return Draft(self.judge.rubric, self.changes, self.judge.form, self.judge.cutoffs)

    @property
    def tuned(self) -> bool:
        return bool(self.changes or self.run_id)

    def counted(self, result: StoredResult) -> "Version":
        """With the rows' ids and the confusion counts of its test run's stored result."""
        ids = tuple(sorted(outcome.id for outcome in result.outcomes))
        return replace(self, confusion=result.confusion, test_ids=ids)

    def export(self, form: str, served: ModelSettings | None = None) -> str:
        return self.judge.exported(form, self.about(), served)

    def as_json(self) -> dict[str, object]:
        return {
            **self.about(),
            "origin": self.origin,
            "created": self.created,
            "run_id": self.run_id,
            "digest": self.judge.digest,
            **self.judge.model_dump(include={"rubric", "model", "parameters"}),
            "form": self.judge.form,
            "clause_cutoffs": {check.clause: check.cutoff for check in self.judge.checks},
            "cutoff": self.judge.cutoff and self.judge.cutoff.value,
            "changes": self.changes,
            "conflicts": self.conflicts,
        }

    def about(self) -> dict[str, object]:
        return {
            "criterion": self.criterion,
            "version": self.number,
            "test_rows": self.test and self.test.n,
            "test_metrics": self.test and asdict(self.test)["metrics"],
            "tuned": self.tuned,
            **({"context_fields": self.context_fields} if self.context_fields else {}),
        }


@dataclass(frozen=True)
class Event:
    """A person made a version the approved one, or retired the criterion at that version."""

    action: Action
    version: int
    by: str
    at: str


@dataclass(frozen=True)
class RunRecord:
    """A run as the store has it. `metrics` has the last value of each."""

    id: str
    name: str
    kind: str
    status: str
    started: datetime
    parent: str | None
    parameters: dict[str, str]
    metrics: dict[str, float]
    tags: dict[str, str]

    @classmethod
    def of(
        cls,
        id_: str,
        name: str,
        status: str,
        milliseconds: int,
        parameters: dict[str, str],
        metrics: dict[str, float],
        tags: dict[str, str],
    ) -> Self:
        started, parent = datetime.fromtimestamp(milliseconds / 1000, UTC), tags.get(PARENT)
        return cls(id_, name, tags["rart.kind"], status, started, parent, parameters, metrics, tags)

    @property
    def finished(self) -> bool:
        return self.status == "FINISHED"


class PromptVersion(NamedTuple):
    """A version as MLflow's registry has it: under MLflow's number, and `made` in milliseconds."""

    number: int
    made: int
    tags: Mapping[str, str]


def live_number(events: Sequence[Event]) -> int | None:
    """The version that these events leave approved."""
    return events[-1].version if events and events[-1].action != "retire" else None


def moment(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")
