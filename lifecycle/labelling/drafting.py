"""A first guideline, written from people's rationales."""

from dataclasses import dataclass
from pathlib import Path

from ...data.destinations import Kind, check_destination
from ...data.errors import InputError, Stopped
from ...data.files import write_text
from ...data.project import record_drafted
from ...data.sampling import dealt
from ...data.scales import Scale
from ...optimizers.edits import Draft
from ...optimizers.evaluator import Evaluator
from ...optimizers.forms import Whole
from ...optimizers.guards import Guards
from ...optimizers.proposals import proposer_for
from ..workspace import Workspace

_NEW = Kind("", lambda _: False)


@dataclass(frozen=True)
class DraftedClause:
    text: str
    rows: tuple[str, ...]


@dataclass(frozen=True)
class Drafted:
    """`unused` has the ids of the rows whose rationale led to no clause."""

    path: Path
    text: str
    clauses: list[DraftedClause]
    rationales: int
    unused: list[str]


def draft_guideline(space: Workspace, criterion: str, out: Path | None = None) -> Drafted:
    """Write one clause for each kind of fault. It reads no test row, and replaces no file."""
    rows = [row for row in space.rows(criterion) if row.split != "test"]
    path = _destination(space, criterion, out)
    explained = [row for row in rows if row.explained]
    if not explained:
        raise InputError(
            f"Outside its test split, `{criterion}` has no rationale to draft from. Rate some "
            "outputs that have faults, say why, and add them with `rart labels add`."
        )
    shape, settings, reflector = (
        space.project.shape(criterion),
        space.settings.tune,
        space.reflector(),
    )
    opening = _opening(criterion, shape.scale)
    unasked = Evaluator(space.judge(opening, criterion), None)
    form = Whole(unasked, Guards(rows, settings), rows, rows, settings)
    proposer = proposer_for(reflector)(reflector, settings)
    revision = proposer.draft(Draft(opening), dealt(rows, 1, 0)[0], form)
    clauses = {c.new: DraftedClause(c.new, c.rows) for c in revision.draft.changes if c.new}
    if revision.failure and not proposer.answered:
        raise Stopped(f"The reflector gave no usable reply: {revision.failure}. Run this again.")
    if not clauses:
        cause = next((f"one was refused because {r.cause}" for r in revision.rejections), "")
        raise InputError(
            f"The reflector wrote no clause for `{criterion}` that can be used"
            f"{cause and f': {cause}'}. Write {path} by hand, or add more rationales."
        )
    text = "\n".join([f"{opening}\n", *(f"- {clause}" for clause in clauses)]) + "\n"
    with space.project.lock("guidelines"):
        _destination(space, criterion, out)
        record_drafted(space.project, criterion, (row.id for row in rows))
        write_text(path, text)
    used = {row for clause in clauses.values() for row in clause.rows}
    unused = [row.id for row in explained if row.id not in used]
    return Drafted(path, text, list(clauses.values()), len(explained), unused)


def _destination(space: Workspace, criterion: str, out: Path | None) -> Path:
    if criterion.startswith(".") or set(criterion) & set("/\\\0"):
        raise InputError(f"`{criterion}` cannot name a file. Rename the criterion in labels.jsonl.")
    usual = space.project.root / "guidelines" / f"{criterion}.md"
    usual = space.project.guidelines().get(criterion, usual)
    if out and out.resolve() != usual.resolve():
        check_destination(out, _NEW)
        return out
    if usual.exists() and usual.stat().st_size:
        raise InputError(
            f"{usual} exists already, and is never overwritten. For a draft to compare it with, "
            "give --out draft.md."
        )
    return usual


def _opening(criterion: str, scale: Scale) -> str:
    """A heading, since a paragraph would be asked as a clause of its own."""
    title = " ".join(criterion.replace("_", " ").split())
    return f"# {title}: {scale.words.task}"
