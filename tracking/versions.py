"""A criterion's versions in MLflow's prompt registry, and the record of who made which one live."""

import json
import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from functools import partial
from typing import Any, Literal

from mlflow.exceptions import MlflowException
from pydantic import TypeAdapter, ValidationError

from ..data.context_fields import Shares, labelled_fields
from ..data.errors import InputError
from ..data.files import digest, to_json
from ..data.settings import ModelSettings
from ..optimizers.edits import Change, Draft
from ..programs.export import export
from ..programs.frozen import FrozenJudge
from .store import Store

Action = Literal["approve", "rollback", "retire"]

ALIAS = "approved"
_EVENT = "rart.event."
_FIELDS = "rart.context_fields"
_DESCRIPTION = "The judge of "
_CHANGES = TypeAdapter(tuple[Change, ...])


@dataclass(frozen=True)
class Version:
    """A frozen judge, with the guideline and the tuned changes that its rubric was made from.

    `test` has its latest figures on the test split, and the run and artifact that hold the rows.
    `context_fields` are those that the labels had when it was measured.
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
    context_fields: Shares | None = None

    @property
    def draft(self) -> Draft:
        return Draft(self.judge.rubric, self.changes, self.judge.form, self.judge.cutoffs)

    @property
    def tuned(self) -> bool:
        return bool(self.changes or self.run_id)

    def export(self, form: str, served: ModelSettings | None = None) -> str:
        return export(self.judge, form, self._about(), served)

    def as_json(self) -> dict[str, Any]:
        return self._about() | {
            "origin": self.origin,
            "created": self.created,
            "run_id": self.run_id,
            "digest": self.judge.digest,
            **self.judge.model_dump(include={"rubric", "model", "parameters"}),
            "form": self.judge.form,
            "clause_cutoffs": {check.clause: check.cutoff for check in self.judge.checks},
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
            "tuned": self.tuned,
        } | ({"context_fields": self.context_fields} if self.context_fields else {})


@dataclass(frozen=True)
class Event:
    """A person made a version the approved one, or retired the criterion at that version."""

    action: Action
    version: int
    by: str
    at: str


class Versions:
    def __init__(self, store: Store, criterion: str) -> None:
        self._client, self._store, self.criterion = store.client, store, criterion
        self.name = _name(store.project.settings.name, criterion)

    def all(self) -> list[Version]:
        """Every version, oldest first."""
        return sorted(map(self._version, self._stored()), key=lambda version: version.number)

    def newest(self) -> Version:
        return self.all()[-1]

    def get(self, number: int) -> Version:
        """Other versions are not read, so one that is damaged is in nobody's way."""
        if found := next((p for p in self._stored() if int(p.version) == number), None):
            return self._version(found)
        raise InputError(
            f"`{self.criterion}` has no version {number}. "
            f"See them all with `rart rubric list {self.criterion}`."
        )

    def approved(self) -> Version | None:
        number = live_number(self.events())
        return self.get(number) if number else None

    def events(self) -> list[Event]:
        return _events(self._tags())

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
            self._client.create_prompt(self.name, _DESCRIPTION + self.criterion, tags)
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
        fields = to_json(self._labelled_fields())
        self._client.set_prompt_version_tag(self.name, version.number, _FIELDS, fields)

    def with_fields(self, version: Version) -> Version:
        """If it has no record of its labels' fields, those of today's labels stand in."""
        if version.context_fields is not None:
            return version
        return replace(version, context_fields=self._labelled_fields())

    def _labelled_fields(self) -> Shares:
        return labelled_fields(self._store.project.labels, self.criterion)

    def make_live(self, version: Version, action: Literal["approve", "rollback"], by: str) -> Event:
        """The record says what is live. The alias shows the same to MLflow's users."""
        event = self._record(action, version.number, by)
        self._client.set_prompt_alias(self.name, ALIAS, version.number)
        return event

    def retire(self, number: int, by: str) -> Event:
        """Take the criterion out of the gate. `number` is the version that was live."""
        event = self._record("retire", number, by)
        self._client.delete_prompt_alias(self.name, ALIAS)
        return event

    def _record(self, action: Action, number: int, by: str) -> Event:
        event = Event(action, number, by, _moment(time.time()))
        # It must sort last, also if an earlier one came from a machine whose clock is ahead.
        earlier = (int(key.removeprefix(_EVENT)) for key in self._tags() if key.startswith(_EVENT))
        place = max(time.time_ns(), max(earlier, default=0) + 1)
        self._client.set_prompt_tag(self.name, "rart.criterion", to_json(self.criterion))
        self._client.set_prompt_tag(self.name, f"{_EVENT}{place}", to_json(vars(event)))
        return event

    def _tags(self) -> dict[str, str]:
        prompt = self._client.get_prompt(self.name)
        return prompt.tags if prompt else {}

    def _stored(self) -> list[Any]:
        try:
            found = list(_paged(partial(self._client.search_prompt_versions, self.name, 1000)))
        except MlflowException as error:
            if getattr(error, "error_code", None) == "RESOURCE_DOES_NOT_EXIST":
                return []
            raise
        # A version that was added by hand in MLflow freezes no model, so it is none of ours.
        return [prompt for prompt in found if "rart.judge" in prompt.tags]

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
            context_fields=json.loads(tags.get(_FIELDS, "null")),
        )


def histories(store: Store) -> dict[str, list[Event]]:
    """The events of each criterion that has ever been approved, with a guideline today or not."""
    project = store.project.settings.name
    found: dict[str, list[Event]] = {}
    ours = f"name LIKE '{_plain(project)}.%'"
    for prompt in _paged(partial(store.client.search_prompts, ours, 1000)):
        # Approvals by earlier releases have no tag for the criterion.
        names: list[str] = [
            json.loads(prompt.tags.get("rart.criterion", '""')),
            (prompt.description or "").removeprefix(_DESCRIPTION),
            prompt.name.partition(".")[2],
            *store.project.guidelines(),
        ]
        criterion = next((name for name in names if _name(project, name) == prompt.name), None)
        if criterion and (events := _events(prompt.tags)):
            found[criterion] = events
    return dict(sorted(found.items()))


def live_number(events: Sequence[Event]) -> int | None:
    """The version that these events leave approved."""
    return events[-1].version if events and events[-1].action != "retire" else None


def _events(tags: Mapping[str, str]) -> list[Event]:
    return [Event(**json.loads(tags[key])) for key in sorted(tags) if key.startswith(_EVENT)]


def _name(project: str, criterion: str) -> str:
    name = f"{_plain(project)}.{_plain(criterion)}"
    if (_plain(project), _plain(criterion)) == (project, criterion):
        return name
    # The registry takes few characters in a name, so the digest tells other scripts apart.
    return f"{name[:200]}.{digest([project, criterion])[:8]}"


def _plain(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]+", "_", name)


def _paged(search: Callable[[str | None], Any]) -> Iterator[Any]:
    token = None
    while True:
        yield from (page := search(token))
        if not (token := page.token):
            return


def _moment(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")
