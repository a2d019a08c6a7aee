"""A criterion's versions in MLflow's prompt registry, and the record of who made which one live."""

import json
import re
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from typing import Any, Literal

from mlflow.exceptions import MlflowException
from pydantic import TypeAdapter, ValidationError

from ..data.errors import InputError
from ..data.files import digest, to_json
from ..optimizers.edits import Change, Draft
from ..programs.export import export
from ..programs.frozen import FrozenJudge
from .store import Store

ALIAS = "approved"
_CHANGES = TypeAdapter(tuple[Change, ...])


@dataclass(frozen=True)
class Version:
    """A frozen judge, with the guideline and the tuned changes that its rubric was made from.

    `test` has its latest figures on the test split, and the run and artifact that hold the rows.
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
    test: dict[str, Any] | None

    @property
    def draft(self) -> Draft:
        return Draft(self.judge.rubric, self.changes)

    def export(self, form: str) -> str:
        return export(self.judge, form, self._about())

    def as_json(self) -> dict[str, Any]:
        return self._about() | {
            "origin": self.origin,
            "created": self.created,
            "run_id": self.run_id,
            "digest": self.judge.digest,
            **self.judge.model_dump(include={"rubric", "model", "parameters"}),
            "cutoff": self.judge.cutoff and self.judge.cutoff.value,
            "changes": [asdict(change) for change in self.changes],
            "conflicts": self.conflicts,
        }

    def _about(self) -> dict[str, Any]:
        test = self.test or {}
        return {
            "criterion": self.criterion,
            "version": self.number,
            "test_rows": test.get("n"),
            "test_metrics": test.get("metrics"),
        }


@dataclass(frozen=True)
class Event:
    """A person made a version the approved one."""

    action: Literal["approve", "rollback"]
    version: int
    by: str
    at: str


class Versions:
    def __init__(self, store: Store, criterion: str) -> None:
        self._client, self._store, self.criterion = store.client, store, criterion
        project = store.project.settings.name
        # The registry takes few characters in a name, so the digest tells other scripts apart.
        plain = re.sub(r"[^A-Za-z0-9_-]+", "_", project), re.sub(r"[^A-Za-z0-9_-]+", "_", criterion)
        self.name = ".".join(plain)
        if plain != (project, criterion):
            self.name = f"{self.name[:200]}.{digest([project, criterion])[:8]}"

    def all(self) -> list[Version]:
        """Every version, oldest first."""
        found: list[Any] = []
        token = None
        try:
            while True:
                page = self._client.search_prompt_versions(self.name, 1000, token)
                found += page
                if not (token := page.token):
                    break
        except MlflowException as error:
            if not _absent(error):
                raise
        # A version that was added by hand in MLflow freezes no model, so it is none of ours.
        ours = [self._version(prompt) for prompt in found if "rart.judge" in prompt.tags]
        return sorted(ours, key=lambda version: version.number)

    def newest(self) -> Version:
        return self.all()[-1]

    def get(self, number: int) -> Version:
        if found := next((v for v in self.all() if v.number == number), None):
            return found
        raise InputError(
            f"`{self.criterion}` has no version {number}. "
            f"See them all with `rart rubric list {self.criterion}`."
        )

    def approved(self) -> Version | None:
        try:
            return self.get(int(self._client.get_prompt_version_by_alias(self.name, ALIAS).version))
        except MlflowException as error:
            if _absent(error):
                return None
            raise

    def events(self) -> list[Event]:
        prompt = self._client.get_prompt(self.name)
        tags: dict[str, str] = prompt.tags if prompt else {}
        return [Event(**json.loads(tags[k])) for k in sorted(tags) if k.startswith("rart.event.")]

    def add(
        self,
        judge: FrozenJudge,
        guideline: str,
        changes: Sequence[Change],
        origin: str,
        *,
        conflicts: Sequence[str] = (),
        run_id: str | None = None,
    ) -> Version:
        """Register a candidate."""
        if self._client.get_prompt(self.name) is None:
            tags = {"_mlflow_experiment_ids": f",{self._store.experiment},"}
            self._client.create_prompt(self.name, f"The judge of {self.criterion}", tags)
        tags = {
            "rart.judge": judge.model_dump_json(),
            "rart.guideline": to_json(guideline),
            "rart.changes": to_json([asdict(change) for change in changes]),
            "rart.conflicts": to_json(conflicts),
            "rart.origin": origin,
        } | ({"rart.run_id": run_id} if run_id else {})
        made = self._client.create_prompt_version(self.name, judge.rubric, origin, tags)
        if run_id:
            # MLflow's own call for this looks for the run in the default store, not in ours.
            link = [{"name": self.name, "version": str(made.version)}]
            self._client.set_tag(run_id, "mlflow.linkedPrompts", to_json(link))
        return self._version(made)

    def record_test(self, version: Version, test: dict[str, Any]) -> None:
        self._client.set_prompt_version_tag(self.name, version.number, "rart.test", to_json(test))

    def make_live(self, version: Version, action: Literal["approve", "rollback"], by: str) -> Event:
        """The record is written first, so that nothing is ever live without one."""
        event = Event(action, version.number, by, _moment(time.time()))
        self._client.set_prompt_tag(self.name, f"rart.event.{time.time_ns()}", to_json(vars(event)))
        self._client.set_prompt_alias(self.name, ALIAS, version.number)
        return event

    def _version(self, prompt: Any) -> Version:
        tags: dict[str, str] = prompt.tags
        try:
            judge = FrozenJudge.model_validate_json(tags["rart.judge"])
        except ValidationError:
            raise InputError(
                f"Version {prompt.version} of `{self.criterion}` was stored by a newer rart, or "
                "edited by hand. Upgrade rart, or delete that version in MLflow."
            ) from None
        return Version(
            criterion=self.criterion,
            number=int(prompt.version),
            judge=judge,
            guideline=json.loads(tags["rart.guideline"]),
            changes=_CHANGES.validate_json(tags["rart.changes"]),
            origin=tags["rart.origin"],
            created=_moment(prompt.creation_timestamp / 1000),
            conflicts=tuple(json.loads(tags["rart.conflicts"])),
            run_id=tags.get("rart.run_id"),
            test=json.loads(tags.get("rart.test", "null")),
        )


def _absent(error: MlflowException) -> bool:
    code: object = getattr(error, "error_code", None)
    return code == "RESOURCE_DOES_NOT_EXIST" or f"alias {ALIAS} not found" in str(error)


def _moment(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")
