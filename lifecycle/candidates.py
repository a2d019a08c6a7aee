"""A new candidate version for a guideline, a model or a criterion's settings that have changed."""

from typing import TYPE_CHECKING

from ..data.progress import note
from ..models.pool import LOGPROBS
from ..optimizers.edits import Draft, replay
from ..programs.frozen import FrozenJudge
from ..programs.prompt_slots import check_guideline
from ..tracking.versions import Version, Versions

if TYPE_CHECKING:
    from .workspace import Workspace


def open_versions(space: "Workspace", criterion: str, *, update: bool) -> Versions:
    versions = Versions(space, criterion)
    if update:
        with space.project.lock("versions"):
            add_candidate(space, versions)
    return versions


def add_candidate(space: "Workspace", versions: Versions) -> None:
    """Afterwards the newest version is one of today's guideline, model and settings."""
    criterion = versions.criterion
    guideline, known = space.project.guideline(criterion), versions.all()
    plain = space.judge(guideline, criterion).freeze()
    if not plain.program:
        names, what = plain.shape.inputs.names, f"The guideline of `{criterion}`"
        check_guideline(guideline, names, what, lambda: _fields(space, criterion))
    if not known:
        versions.add(plain, guideline, (), "guideline")
        return
    newest, since = versions.newest_since()
    current = [v for v in known if v.guideline == guideline and runs_like(v.judge, plain)]
    if any(version.number == newest.number for version in current):
        return
    # The tuned clauses come from whichever was a person's later act: a tune or an approval.
    events = versions.events()
    head = (versions.approved() if events and events[-1].at > since else None) or newest
    draft, conflicts = _carried_over(head, guideline, plain)
    origin = _origin(newest, guideline, plain)
    if same := [v for v in current if (v.judge.rubric, v.judge.form) == (draft.rubric, draft.form)]:
        number = versions.bring_forward(same).number
        note(f"{criterion}: {origin}, and version {number} fits again, so it is the newest.")
        return
    judge = space.frozen(draft, criterion)
    if head.judge.cutoffs and not judge.cutoffs:
        conflicts.append("The cutoff is left out, because it was fitted to another prompt.")
    made = versions.add(judge, guideline, draft.changes, origin, conflicts=conflicts)
    note(
        f"{criterion}: {origin}, so version {made.number} is a new candidate, "
        f"with {len(draft.changes)} tuned edit(s) from version {head.number}."
    )
    for conflict in conflicts:
        note(f"Conflict: {conflict}")


def runs_like(judge: FrozenJudge, plain: FrozenJudge) -> bool:
    """Whether it has the model, parameters, inputs, scale and prompt of a judge made today."""
    # A clause's cutoff needs probabilities, whether or not `calibrate` is still set.
    needed = LOGPROBS if judge.checks and judge.cutoffs else {}
    wanted = plain.model, needed | plain.parameters, plain.setup
    return (judge.model, judge.parameters, judge.setup) == wanted


def _carried_over(head: Version, guideline: str, plain: FrozenJudge) -> tuple[Draft, list[str]]:
    draft, conflicts = replay(guideline, head.changes)
    if head.guideline == guideline:
        draft, conflicts = head.draft, []
    old = head.judge
    if old.setup != plain.setup:
        return Draft(draft.rubric, draft.changes), conflicts
    # A clause's cutoff holds for as long as the clause and the model do.
    kept = old.cutoffs if old.checks and old.model == plain.model else {}
    return Draft(draft.rubric, draft.changes, old.form, kept), conflicts


def _fields(space: "Workspace", criterion: str) -> set[str]:
    """The names of the rows' own columns, and of the fields in their context."""
    rows = [row for row in space.benchmark if row.criterion == criterion]
    parts = (part for row in rows for part in (row.model_extra, row.context))
    return {name for part in parts if isinstance(part, dict) for name in part}


def _origin(newest: Version, guideline: str, plain: FrozenJudge) -> str:
    if newest.guideline != guideline:
        return "guideline edited"
    return "model changed" if newest.judge.setup == plain.setup else "settings changed"
