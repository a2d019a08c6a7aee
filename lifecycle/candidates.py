"""A new candidate version for a guideline or a model that has changed."""

from typing import TYPE_CHECKING

from ..data.progress import note
from ..models.pool import LOGPROBS
from ..optimizers.edits import Draft, replay
from ..tracking.versions import Versions

if TYPE_CHECKING:
    from .workspace import Workspace


def open_versions(space: "Workspace", criterion: str, *, update: bool) -> Versions:
    versions = Versions(space.store, criterion)
    if update:
        with space.project.lock("versions"):
            add_candidate(space, versions)
    return versions


def add_candidate(space: "Workspace", versions: Versions) -> None:
    guideline, known = space.project.guideline(versions.criterion), versions.all()
    plain = space.judge(guideline, versions.criterion).freeze()
    if not known:
        versions.add(plain, guideline, (), "guideline")
        return
    newest = known[-1]
    # A clause's cutoff needs probabilities, whether or not `calibrate` is still set.
    needed = LOGPROBS if newest.judge.checks and newest.judge.cutoffs else {}
    same_model = (newest.judge.model, newest.judge.parameters) == (
        plain.model,
        needed | plain.parameters,
    )
    if same_model and newest.guideline == guideline:
        return
    # The tuned clauses come from whichever was a person's later act: a tune or an approval.
    events = versions.events()
    chosen_since = events and events[-1].at > newest.created
    head = (versions.approved() if chosen_since else None) or newest
    draft, conflicts = replay(guideline, head.changes)
    # A clause's cutoff holds for as long as the clause and the model do.
    kept = head.judge.cutoffs if head.judge.checks and head.judge.model == plain.model else {}
    judge = space.frozen(
        Draft(draft.rubric, draft.changes, head.judge.form, kept), versions.criterion
    )
    if head.judge.cutoffs and not judge.cutoffs:
        conflicts.append("The cutoff is left out, because it was fitted to another prompt.")
    origin = "model changed" if newest.guideline == guideline else "guideline edited"
    made = versions.add(judge, guideline, draft.changes, origin, conflicts=conflicts)
    note(
        f"{versions.criterion}: {origin}, so version {made.number} is a new candidate, "
        f"with {len(draft.changes)} tuned edit(s) from version {head.number}."
    )
    for conflict in conflicts:
        note(f"Conflict: {conflict}")
