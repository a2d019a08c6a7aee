"""What has changed since a version was made, and the new candidate that the change calls for."""

from collections.abc import Callable

from ..data.progress import note
from ..models.pool import LOGPROBS
from ..optimizers.edits import Draft, replay
from ..programs.frozen import FrozenJudge
from ..tracking.records import Version
from ..tracking.versions import Versions


def add_candidate(
    versions: Versions, guideline: str, plain: FrozenJudge, frozen: Callable[[Draft], FrozenJudge]
) -> None:
    """Afterwards the newest version is one of today's guideline, model and settings.

    `plain` is the guideline's judge on those, and `frozen` gives any draft's.
    """
    criterion, known = versions.criterion, versions.all()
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
    # A version that records less of its program's code must not stand in for today's.
    wanted = draft.rubric, draft.form, plain.program
    if same := [v for v in current if (v.judge.rubric, v.judge.form, v.judge.program) == wanted]:
        number = versions.bring_forward(same).number
        note(f"{criterion}: {origin}, and version {number} fits again, so it is the newest.")
        return
    judge = frozen(draft)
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
    fitting = needed | plain.parameters, chosen_parameters(plain)
    return judge.model == plain.model and judge.parameters in fitting and judge.set_up_like(plain)


def edit_since(version: Version, today: FrozenJudge, guideline: str) -> str | None:
    """What has changed since a version was made, as the start of a sentence."""
    judge = version.judge
    if version.guideline != guideline:
        return "The guideline has been edited"
    if judge.model != today.model:
        return "The judge's model has been changed"
    if chosen_parameters(judge) != chosen_parameters(today):
        return "The model's parameters have been changed"
    if judge.program and today.program and not judge.program.covers(today.program):
        return "The program has been edited"
    return None if judge.set_up_like(today) else "The inputs, scale or template have been changed"


def chosen_parameters(judge: FrozenJudge) -> dict[str, object]:
    """A tune asks for probabilities by itself, so they are no change of the user's."""
    return {key: value for key, value in judge.parameters.items() if key not in LOGPROBS}


def _carried_over(head: Version, guideline: str, plain: FrozenJudge) -> tuple[Draft, list[str]]:
    draft, conflicts = replay(guideline, head.changes)
    if head.guideline == guideline:
        draft, conflicts = head.draft, []
    old = head.judge
    if not old.set_up_like(plain):
        return Draft(draft.rubric, draft.changes), conflicts
    # A clause's cutoff holds for as long as the clause and the model do.
    kept = old.cutoffs if old.checks and old.model == plain.model else {}
    return Draft(draft.rubric, draft.changes, old.form, kept), conflicts


def _origin(newest: Version, guideline: str, plain: FrozenJudge) -> str:
    if newest.guideline != guideline:
        return "guideline edited"
    return "model changed" if newest.judge.set_up_like(plain) else "settings changed"
