"""A first guideline, written from people's rationales."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from ..data.criteria import SLOT
from ..data.destinations import Kind, check_destination
from ..data.drafted import record_drafted
from ..data.errors import InputError
from ..data.files import write_text
from ..data.rows import Row
from ..data.scales import Scale
from ..optimizers.edits import Change, Draft, Refused
from ..optimizers.faults import FaultType, Note, fault_types
from ..optimizers.guards import Guards
from ..optimizers.proposals import Proposer
from .workspace import Workspace

MAX_CLAUSES = 12
_NOTE_CHARACTERS = 300
_NEW = Kind("", lambda _: False)


@dataclass(frozen=True)
class DraftedClause:
    """`worded` is false where the reflector gave nothing usable, and a rationale stands in."""

    text: str
    rows: tuple[str, ...]
    worded: bool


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
    types, settings = _every_fault(rows), space.settings.tune
    opening = _opening(criterion, space.project.shape(criterion).scale)
    guards, draft = Guards(rows, settings), Draft(opening)
    proposer = Proposer(space.reflector(), rows, settings, True, 0, types)
    wordings = [change for each in proposer.for_fault_types(draft, 0) for change in each]
    clauses: dict[str, DraftedClause] = {}
    for kind in types:
        ids = tuple(row.id for row in kind.rows)
        worded = [change.new for change in wordings if change.rows == ids]
        for text in [*worded, *_in_own_words(kind)]:
            if old := clauses.get(text):
                clauses[text] = replace(old, rows=tuple(dict.fromkeys(old.rows + ids)))
                break
            with suppress(Refused):
                draft = guards.apply(draft, Change("add", "", text))
                clauses[text] = DraftedClause(text, ids, text in worded)
                break
    if not clauses:
        raise InputError(
            f"Every clause for `{criterion}` quoted a row or carried its private details. Write "
            f"{path} by hand, or add rationales that name each fault in general words."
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


def _every_fault(rows: Sequence[Row]) -> list[FaultType]:
    """Among few labels a fault may show only once, and a person can strike it out."""
    types = fault_types(rows)
    grouped = {row.id for kind in types for row in kind.rows}
    alone = [row for row in rows if row.explained and row.id not in grouped]
    return [*types, *(FaultType((Note(row, row.rationale),)) for row in alone)][:MAX_CLAUSES]


def _opening(criterion: str, scale: Scale) -> str:
    """A heading, since a paragraph would be asked as a clause of its own."""
    title = " ".join(criterion.replace("_", " ").split())
    if scale.kind == "pairwise":
        return f"# {title}: choose the better output by these rules"
    if scale.binary:
        return f"# {title}: an output passes unless it has a fault that is named here"
    return f"# {title}: grade an output {scale.labels[-1]} unless it has a fault that is named here"


def _in_own_words(kind: FaultType) -> Iterable[str]:
    for note in kind.typical(3):
        scale, said = note.row.on_scale, " ".join(note.text.split())[:_NOTE_CHARACTERS]
        # In a guideline, double braces are a slot to fill.
        said = SLOT.sub(r"{\1}", said)
        if scale.kind == "pairwise":
            yield f"Choose for reasons like this one: {said}"
        elif scale.binary:
            yield f"Fail an output that has a fault like this one: {said}"
        else:
            yield f"Grade an output {note.row.label} if it has a fault like this one: {said}"
