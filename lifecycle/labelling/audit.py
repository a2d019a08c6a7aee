"""Labels that a judge keeps disagreeing with, which may be the labels' fault."""

from typing import Any

from ...data.errors import InputError
from ...data.readers.read_options import Record
from ...data.rows import Row
from ...data.sampling import shuffled
from ...data.scales import ERROR
from ...programs.verdict import Verdict
from ..workspace import Workspace


def audit(space: Workspace, criterion: str, depth: int) -> tuple[list[Record], dict[str, Any]]:
    """Training and validation rows that each of the newest `depth` versions gets wrong."""
    rows = shuffled([row for row in space.rows(criterion) if row.split != "test"], 0)
    if not rows:
        raise InputError(f"`{criterion}` has only test rows, which are not audited. Add more.")
    known = space.versions(criterion).all()
    newest = known[-1].judge
    alike = (v for v in known if (v.judge.model, v.judge.shape) == (newest.model, newest.shape))
    versions = list(alike)[::-1][:depth]
    about = {"rows": len(rows), "versions": [version.number for version in versions]}
    reasons: dict[str, str] = {}
    errors = 0
    for version in versions:
        judged = space.judged(version.judge, rows, f"{criterion}, version {version.number}")
        errors += sum(item.verdict.label == ERROR for item in judged)
        reasons = {item.row.id: item.verdict.reason for item in judged} | reasons
        rows = [item.row for item in judged if _differs(item.row, item.verdict)]
    suspects = [
        row.model_dump(include={"id", "criterion", "context", "output"})
        | {"stored_label": row.label, "stored_rationale": row.rationale}
        | {"judge_reason": reasons[row.id]}
        for row in rows
    ]
    return suspects, about | {"suspects": len(suspects), "errors": errors}


def _differs(row: Row, verdict: Verdict) -> bool:
    """Grades on one side of `pass_from` agree. A choice that the order flips says nothing."""
    scale = row.on_scale
    if verdict.label == ERROR or verdict.flipped:
        return False
    if scale.pass_from is None:
        return verdict.label != row.label
    return scale.passes(verdict.label) != scale.passes(row.label)
