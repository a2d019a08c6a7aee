"""A criterion's versions in MLflow's prompt registry, where an alias shows which is live.

MLflow numbers a prompt's versions itself. Where `judges/` has brought numbers from another clone,
a tag gives a version the number that rart shows, and MLflow's own stays inside this file.
"""

import json
import re
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from ..data.benchmark import Shares
from ..data.errors import InputError
from ..data.files import digest, read_text, to_json, write_text
from ..data.progress import note
from ..data.project import Lost
from ..optimizers.edits import Change
from ..programs.frozen import FrozenJudge
from .judge_files import Approvals
from .records import ALIAS, Event, PromptVersion, Version, VersionTest, live_number, moment
from .store import Store, load_mlflow, paged

_EVENT, _SHOWN = "rart.event.", "rart.shown"
_JUDGE, _WITHHELD = "rart.judge", "rart.withheld"
_FIELDS, _NUMBER, _PLACE = "rart.context_fields", "rart.number", "rart.place"
_DESCRIPTION = "The judge of "
_CHANGES = TypeAdapter(tuple[Change, ...])


@dataclass(frozen=True)
class Alias:
    """Where the alias is, by MLflow's number and by rart's, and whether a person put it there."""

    stored: int | None
    number: int | None
    moved: bool


@dataclass(frozen=True)
class _Entry:
    """`place` is when it last became the newest, in milliseconds."""

    stored: int
    number: int
    place: int
    created: str
    tags: Mapping[str, str]

    @classmethod
    def of(cls, prompt: PromptVersion) -> "_Entry":
        stored, made, tags = prompt
        created = tags.get("rart.created", moment(made / 1000))
        return cls(
            stored, int(tags.get(_NUMBER, stored)), int(tags.get(_PLACE, made)), created, tags
        )


class Registry:
    def __init__(self, store: Store, criterion: str) -> None:
        self._store, self.criterion = store, criterion
        self.name = _name(store.project.settings.name, criterion)

    def all(self) -> list[Version]:
        return sorted(map(self._version, self._entries()), key=lambda version: version.number)

    def find(self, number: int) -> Version | None:
        """Other versions are not read, so one that is damaged is in nobody's way."""
        return next((self._version(e) for e in self._entries() if e.number == number), None)

    def newest(self) -> tuple[Version, str] | None:
        """The version that was last made or brought forward, and when."""
        last = max(self._entries(), key=lambda entry: (entry.place, entry.stored), default=None)
        return last and (self._version(last), moment(last.place / 1000))

    def alias(self) -> Alias:
        try:
            stored = int(self._store.client.get_prompt_version_by_alias(self.name, ALIAS).version)
        except load_mlflow().MlflowException:
            stored = None
        number = next((entry.number for entry in self._entries() if entry.stored == stored), None)
        return Alias(stored, number, stored != self._shown()[0])

    def add(self, version: Version) -> Version:
        """Register a candidate, under the next free number."""
        with self._store.project.lock("numbers"):
            entries = self._entries()
            last = max((entry.number for entry in entries), default=0)
            # MLflow's own number is safe from a teammate's at the same moment, so it is preferred.
            behind = last > max((entry.stored for entry in entries), default=0)
            made = self._create(version, {_NUMBER: str(last + 1)} if behind else {})
        if version.run_id:
            # MLflow's own call for this looks for the run in the default store, not in ours.
            link = [{"name": self.name, "version": str(made.stored)}]
            self._store.client.set_tag(version.run_id, "mlflow.linkedPrompts", to_json(link))
        return self._version(made)

    def bring_forward(self, number: int) -> None:
        self._tag(self._stored(number), _PLACE, str(self._next_place()))

    def record_test(self, number: int, test: VersionTest, fields: Shares) -> None:
        stored = self._stored(number)
        self._tag(stored, "rart.test", to_json(test))
        self._tag(stored, _FIELDS, to_json(fields))

    def show(self, approvals: Approvals | None, *, decided_now: bool = False) -> None:
        """Put the alias on the version that `judges/` has live. Nothing reads it back.

        On a server, a clone that is behind leaves the alias of a later decision where it is.
        """
        live = approvals and approvals.live
        wanted = live and self._stored(live.number), approvals.events[-1].at if approvals else ""
        shown = self._shown()
        behind = self._store.server and wanted[1] <= shown[1]
        if not decided_now and (wanted == shown or behind):
            return
        if wanted[0]:
            self._store.client.set_prompt_alias(self.name, ALIAS, wanted[0])
        elif self.alias().stored:
            self._store.client.delete_prompt_alias(self.name, ALIAS)
        self._store.client.set_prompt_tag(self.name, _SHOWN, to_json(wanted))

    def early_approvals(self) -> Approvals | None:
        """Those of a release that had no `judges/`. An earlier version may be damaged."""
        tags, entries = self._store.prompt_tags(self.name), self._entries()
        events = _events(tags)
        if "rart.criterion" in tags:
            # Releases with `judges/` copied their decisions here, from any branch or project.
            # They are known by the place that they give a version.
            places = [moment(entry.place / 1000) for entry in entries if _PLACE in entry.tags]
            early = [event for event in events if all(event.at < place for place in places)]
            events = early if len(places) < len(entries) else []
        numbers = {entry.stored: entry.number for entry in entries}
        if not events or events[-1].version not in numbers:
            return None
        # A deleted version's approval must not pass to one that has its number now.
        events = [replace(e, version=numbers[e.version]) for e in events if e.version in numbers]
        held: dict[int, Version] = {}
        for entry in entries:
            needed = entry.number == events[-1].version
            if needed or (self._identity(entry) and entry.number in {e.version for e in events}):
                held[entry.number] = version = self._version(entry)
                with suppress(Lost):
                    if test := version.test:
                        result = self._store.result(test.run_id, test.artifact)
                        held[entry.number] = version.counted(result)
        return Approvals(self.criterion, tuple(events), held)

    def knew(self, guideline: str) -> bool:
        """Whether a release with no `judges/` made a version of this guideline."""
        early = (entry.tags for entry in self._entries() if _PLACE not in entry.tags)
        return any(json.loads(tags["rart.guideline"]) == guideline for tags in early)

    def take_in(self, held: Sequence[Version]) -> None:
        """Make each of these versions the registry's, under its number. Others give way."""
        with self._store.project.lock("numbers"):
            entries = self._entries()
            numbers = self._matched(entries, held)
            lacking = [version for version in held if version.number not in numbers.values()]
            taken = {version.number for version in held}
            spare = max([0, *taken, *(entry.number for entry in entries)])
            for entry in entries:
                if entry.stored not in numbers:
                    spare += entry.number in taken
                    numbers[entry.stored] = spare if entry.number in taken else entry.number
                    taken.add(numbers[entry.stored])
            moves = {e.stored: numbers[e.stored] for e in entries if e.number != numbers[e.stored]}
            self._renumber(moves, entries)
            for version in lacking:
                tags = {_NUMBER: str(version.number), "rart.created": version.created}
                tags |= {
                    "rart.test": to_json(version.test),
                    _FIELDS: to_json(version.context_fields),
                }
                self._create(version, tags)

    def _matched(self, entries: Sequence[_Entry], held: Sequence[Version]) -> dict[int, int]:
        """The number that each entry has among the held versions, by MLflow's number."""
        identities = {entry.stored: self._identity(entry) for entry in entries}
        numbers: dict[int, int] = {}
        for same_number in (True, False):
            for version in held:
                for entry in entries:
                    free = entry.stored not in numbers and version.number not in numbers.values()
                    same = identities[entry.stored] == version.identity
                    if free and same and (entry.number == version.number) == same_number:
                        numbers[entry.stored] = version.number
        return numbers

    def _identity(self, entry: _Entry) -> tuple[str, str] | None:
        try:
            return self._version(entry).identity
        except InputError:
            return None

    def _renumber(self, moves: Mapping[int, int], entries: Sequence[_Entry]) -> None:
        """`moves` has the new numbers by MLflow's. Runs that name a version follow it."""
        changed = {e.number: moves[e.stored] for e in entries if e.stored in moves}
        for stored, number in moves.items():
            self._tag(stored, _NUMBER, str(number))
        for old, new in changed.items():
            note(
                f"{self.criterion}: what was version {old} here is now version {new}, to agree "
                "with the numbers in judges/, which come from another clone."
            )
        for run in self._store.records("tune") if moves else ():
            named = run.tags.get("version", "")
            ours = run.parameters.get("criterion") == self.criterion
            if ours and named.isdigit() and int(named) in changed:
                self._store.client.set_tag(run.id, "version", str(changed[int(named)]))

    def _create(self, version: Version, more: Mapping[str, str]) -> _Entry:
        if self._store.client.get_prompt(self.name) is None:
            tags = {"_mlflow_experiment_ids": f",{self._store.experiment},"}
            self._store.client.create_prompt(self.name, _DESCRIPTION + self.criterion, tags)
        judge, key = version.judge.model_dump_json(), _JUDGE
        if version.judge.demos and self._store.withheld:
            # Demos are whole rows. Other clones get this version through `judges/`.
            write_text(self._withheld(version.judge.digest), judge)
            judge, key = version.judge.digest, _WITHHELD
        tags = {
            key: judge,
            "rart.guideline": to_json(version.guideline),
            "rart.changes": to_json(version.changes),
            "rart.conflicts": to_json(version.conflicts),
            "rart.origin": version.origin,
            _PLACE: str(self._next_place()),
            **({"rart.run_id": version.run_id} if version.run_id else {}),
            **more,
        }
        rubric, origin = version.judge.rubric, version.origin
        said = f"{origin}; rart's version {more[_NUMBER]}" if _NUMBER in more else origin
        made = self._store.client.create_prompt_version(self.name, rubric, said, tags)
        return _Entry.of(PromptVersion(int(made.version), made.creation_timestamp, made.tags))

    def _withheld(self, name: str) -> Path:
        return self._store.project.state / "withheld" / f"{digest(name)}.json"

    def _judge(self, tags: Mapping[str, str]) -> str | None:
        if _WITHHELD in tags and (path := self._withheld(tags[_WITHHELD])).exists():
            return read_text(path, "utf-8")
        return tags.get(_JUDGE)

    def _shown(self) -> tuple[int | None, str]:
        """MLflow's number of the version that rart gave the alias, and the decision's time."""
        tags = self._store.prompt_tags(self.name)
        last = [(live_number([event]), event.at) for event in _events(tags)][-1:] or [(None, "")]
        return tuple(json.loads(tags[_SHOWN])) if _SHOWN in tags else last[0]

    def _next_place(self) -> int:
        last = max((entry.place for entry in self._entries()), default=0)
        return max(int(time.time() * 1000), last + 1)

    def _stored(self, number: int) -> int:
        return next((e.stored for e in self._entries() if e.number == number), number)

    def _tag(self, stored: int, key: str, value: str) -> None:
        self._store.client.set_prompt_version_tag(self.name, stored, key, value)

    def _entries(self) -> list[_Entry]:
        found = self._store.prompt_versions(self.name)
        # A version that was added by hand in MLflow freezes no model, so it is none of ours.
        entries = (_Entry.of(prompt) for prompt in found if self._judge(prompt.tags))
        return sorted(entries, key=lambda entry: entry.stored)

    def _version(self, entry: _Entry) -> Version:
        tags = entry.tags
        try:
            judge = FrozenJudge.model_validate_json(self._judge(tags) or "")
        except ValidationError:
            raise InputError(
                f"Version {entry.stored} of `{self.criterion}` was stored by a newer rart, or "
                "edited by hand. Upgrade rart, or delete that version in MLflow."
            ) from None
        return Version(
            criterion=self.criterion,
            number=entry.number,
            judge=judge,
            guideline=json.loads(tags["rart.guideline"]),
            changes=_CHANGES.validate_json(tags["rart.changes"]),
            origin=tags["rart.origin"],
            created=entry.created,
            conflicts=tuple(json.loads(tags["rart.conflicts"])),
            run_id=tags.get("rart.run_id"),
            test=VersionTest.read(json.loads(tags.get("rart.test", "null"))),
            context_fields=json.loads(tags.get(_FIELDS, "null")),
        )


def early_approvals(store: Store) -> list[Approvals]:
    """The approvals of this project that releases with no `judges/` recorded."""
    project = store.project.settings.name
    found: list[Approvals] = []
    named = f"name LIKE '{_plain(project)}.%'"
    for prompt in paged(partial(store.client.search_prompts, named, 1000)):
        # Approvals by earlier releases have no tag for the criterion.
        names: list[str] = [
            json.loads(prompt.tags.get("rart.criterion", '""')),
            (prompt.description or "").removeprefix(_DESCRIPTION),
            prompt.name.partition(".")[2],
            *store.project.guidelines(),
        ]
        criterion = next((name for name in names if _name(project, name) == prompt.name), None)
        if criterion and (approvals := Registry(store, criterion).early_approvals()):
            found.append(approvals)
    guided = (each.criterion for each in found if each.criterion in store.project.guidelines())
    ours = (Registry(store, name).knew(store.project.guideline(name)) for name in guided)
    if found and store.server and not any(ours):
        note(
            f"Warning: the MLflow server has approvals for a project named `{project}`, and none "
            "is of a guideline here, so they are not taken. If they are yours: rart rubric approve"
        )
        return []
    return found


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
