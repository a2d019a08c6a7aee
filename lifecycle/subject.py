"""Which judge an evaluation measures, and that judge on another model."""

from collections.abc import Generator
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path
from secrets import token_hex

from ..data.errors import InputError
from ..data.models import Models
from ..data.profiles import is_embedded, prefix
from ..models.cache import Cache
from ..models.model import Model
from ..optimizers.edits import Draft, replay
from ..programs.frozen import FrozenJudge, Origin
from ..tracking.records import Version, live_number
from .candidates import edit_since
from .workspace import Workspace


@dataclass(frozen=True)
class Subject:
    """`words` name the judge in a sentence. One from a file, or unregistered, has no version."""

    judge: FrozenJudge
    words: str
    version: Version | None = None
    approved: bool = False
    tuned: bool = True
    warnings: tuple[str, ...] = ()


def project_subject(
    space: Workspace, criterion: str, number: int | None, *, register: bool, check: bool
) -> Subject:
    """The version asked for, or the approved one, or else the judge of today's guideline.

    A `check` is of the files as they are, so it takes the approved one only if that fits them.
    With `register`, today's judge is made a candidate, so that its figures can back an approval.
    """
    versions = space.versions(criterion, update=False)
    live = None if number else versions.approved()

    def edit(version: Version) -> str | None:
        if criterion not in space.project.guidelines():
            return None
        guideline = space.project.guideline(criterion)
        return edit_since(version, space.judge(guideline, criterion).freeze(), guideline)

    edited = edit(live) if live else None
    if live and not (edited and check):
        stale = f"{edited} since version {live.number} was made, and that is not measured."
        return replace(_of_version(live, True), warnings=(stale,) * bool(edited))
    if register and not any(version.number == number for version in versions.all()):
        versions = space.versions(criterion)
    if number:
        return _of_version(versions.get(number), number == live_number(versions.events()))
    said = f"No version of `{criterion}` is approved, so no gate runs this judge yet."
    if live:
        said = (
            f"{edited}, so this is not the approved version {live.number}. "
            f"To make it live: rart rubric approve {criterion}"
        )
    guideline = space.project.guideline(criterion)
    newest = versions.newest() if versions.all() else None
    if newest and not edit(newest):
        return replace(_of_version(newest, False), warnings=(said,))
    draft, _ = replay(guideline, head.changes if (head := live or newest) else ())
    words = f"the unapproved guideline{' and its tuned edits' * bool(draft.changes)}"
    return Subject(space.frozen(draft, criterion), words, None, False, bool(draft.changes), (said,))


def _of_version(version: Version, approved: bool) -> Subject:
    unapproved = "unapproved candidate" if version.tuned else "unapproved, untuned guideline"
    words = f"the {'approved judge' if approved else unapproved} (version {version.number})"
    return Subject(version.judge, words, version, approved, version.tuned)


def file_subject(space: Workspace, criterion: str, path: Path) -> Subject:
    judge, shape = FrozenJudge.load(path), space.project.shape(criterion)
    if (own := Origin.load(path).criterion) not in (None, criterion):
        raise InputError(f"{path} judges `{own}`, not `{criterion}`. Name that criterion, or none.")
    if judge.shape.scale != shape.scale or judge.shape.inputs != shape.inputs:
        raise InputError(
            f"{path} reads {', '.join(judge.shape.inputs.names)} and answers "
            f"{judge.shape.scale.listed}, which is not how rart.toml sets `{criterion}` up. "
            f"Give an export that fits, or correct [criteria.{criterion}]."
        )
    return Subject(judge, f"the judge in {path.name}")


class CheckCache:
    """Gives only the replies that this check was sent: a name may now mean another model, or none.

    A check that has not reached its `end` goes on where it stopped, until the day is over.
    While it is `trusting`, it gives earlier replies too.
    """

    def __init__(self, cache: Cache, name: str) -> None:
        self._cache, self._name, today = cache, f"check of {name}", date.today().isoformat()
        self._mark, self.trusting = cache.get(self._name) or "", False
        if not self._mark.startswith(today):
            self._mark = f"{today} {token_hex(8)}"
            cache.put(self._name, self._mark)

    def get(self, key: str) -> str | None:
        holds = self.trusting or self._cache.get(f"check of {key}") == self._mark
        return self._cache.get(key) if holds else None

    def put(self, key: str, reply: str) -> None:
        self._cache.put(key, reply)
        self._cache.put(f"check of {key}", self._mark)

    def end(self) -> None:
        self._cache.put(self._name, "")

    def close(self) -> None:
        """The cache under it belongs to its pool."""


@contextmanager
def served(
    space: Workspace, criterion: str, judge: FrozenJudge, name: str = "", cache: Cache | None = None
) -> Generator[tuple[FrozenJudge, Model]]:
    """The judge as it would be on the model `name`, or on its own, and that model.

    `cache` takes the place of the project's, for a model on a server.
    """
    models = space.settings.model
    # A file must not send the rows to a provider that rart.toml does not name.
    known = models.described(judge.model)
    if name or known or prefix(judge.model) == prefix(models.for_role("judge").name):
        models = models.with_judge(name or judge.model)
    with _with_models(space, models) as home:
        if name and models.for_role("judge").name != judge.model:
            judge = home.frozen(Draft(judge.rubric, form=judge.form), criterion)
        pool = copy(home.pool)
        # An embedded model's replies are kept under a digest of its weights, so they always hold.
        if cache and not is_embedded(judge.model):
            pool.cache = cache
        yield judge, pool.frozen(judge.model, judge.parameters)


@contextmanager
def _with_models(space: Workspace, models: Models) -> Generator[Workspace]:
    if models.for_role("judge") == space.settings.model.for_role("judge"):
        yield space
        return
    settings = space.settings.model_copy(update={"model": models})
    with Workspace(replace(space.project, settings=settings)) as other:
        yield other
