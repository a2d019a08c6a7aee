"""Which judge an evaluation measures, and that judge on another model."""

from collections.abc import Generator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from ..data.errors import InputError
from ..data.models import Models
from ..data.profiles import prefix
from ..lifecycle.workspace import Workspace
from ..models.model import Model
from ..optimizers.edits import Draft, replay
from ..programs.frozen import FrozenJudge, Origin
from ..tracking.versions import Version, live_number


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
    space: Workspace, criterion: str, number: int | None, *, register: bool
) -> Subject:
    """The version asked for, or the approved one, or else the judge of today's guideline.

    With `register`, that last one is made a candidate, so that its figures can back an approval.
    """
    versions = space.versions(criterion, update=False)
    if not number and (live := versions.approved()):
        return _of_version(live, True)
    if register and not any(version.number == number for version in versions.all()):
        versions = space.versions(criterion)
    if number:
        return _of_version(versions.get(number), number == live_number(versions.events()))
    nothing = (f"No version of `{criterion}` is approved, so no gate runs this judge yet.",)
    guideline = space.project.guideline(criterion)
    newest = versions.newest() if versions.all() else None
    if newest and newest.guideline == guideline:
        return replace(_of_version(newest, False), warnings=nothing)
    draft, _ = replay(guideline, newest.changes if newest else ())
    words = f"the unapproved guideline{' and its tuned edits' * bool(draft.changes)}"
    return Subject(space.frozen(draft, criterion), words, None, False, bool(draft.changes), nothing)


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


@contextmanager
def served(
    space: Workspace, criterion: str, judge: FrozenJudge, name: str = ""
) -> Generator[tuple[FrozenJudge, Model]]:
    """The judge as it would be on the model `name`, or on its own, and that model."""
    models = space.settings.model
    # A file must not send the rows to a provider that rart.toml does not name.
    known = models.described(judge.model)
    if name or known or prefix(judge.model) == prefix(models.for_role("judge").name):
        models = models.with_judge(name or judge.model)
    with _with_models(space, models) as home:
        if name and models.for_role("judge").name != judge.model:
            judge = home.frozen(Draft(judge.rubric, form=judge.form), criterion)
        yield judge, home.pool.frozen(judge.model, judge.parameters)


@contextmanager
def _with_models(space: Workspace, models: Models) -> Generator[Workspace]:
    if models.for_role("judge") == space.settings.model.for_role("judge"):
        yield space
        return
    settings = space.settings.model_copy(update={"model": models})
    with Workspace(replace(space.project, settings=settings)) as other:
        yield other
