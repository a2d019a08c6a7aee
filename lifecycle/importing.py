"""Making a candidate of a rubric or an export that comes from elsewhere."""

import ast
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from difflib import SequenceMatcher
from itertools import zip_longest
from pathlib import Path

from pydantic import BaseModel, ValidationError

from ..data.errors import InputError, explain
from ..data.files import read_text, to_json
from ..data.progress import note
from ..data.project import read_instruction
from ..optimizers.edits import Change, Draft, Refused, replay
from ..programs.clauses import clauses
from ..programs.frozen import FrozenJudge
from ..programs.judge import normal_rubric
from ..tracking.judge_files import holds_approvals, read_approvals
from ..tracking.records import Version
from .candidates import runs_like
from .workspace import Workspace

_PYTHON, _TEXT = '"""A frozen judge, exported by rart.', "[system]"
_JSON = re.compile(r'\{\s*"')
_USE_JSON = "Give the rubric as Markdown, or a file from `rart export --format json`."


class Lineage(BaseModel):
    """What some exports say beside the judge."""

    criterion: str | None = None
    digest: str | None = None
    changes: tuple[Change, ...] = ()


def import_rubric(space: Workspace, criterion: str, path: str | Path) -> Version:
    """The file as a candidate, or the version that is the same. Nothing goes live.

    An export keeps its model, form and cutoffs. A plain rubric is asked whole, on today's model.
    """
    (name,) = space.project.criteria([criterion])
    judge, known = _read(space, name, path := Path(path))
    return as_candidate(space, name, judge, known, "imported", str(path))


def as_candidate(
    space: Workspace,
    name: str,
    judge: FrozenJudge,
    known: Sequence[Change],
    origin: str,
    source: str,
    run_id: str | None = None,
) -> Version:
    """A judge from `source`, which is a file or a run, with the changes that are `known` of it."""
    versions, guideline = space.versions(name), space.project.guideline(name)
    plain = space.judge(guideline, name).freeze()
    if judge.shape != plain.shape:
        raise InputError(
            f"{source} is a judge with other inputs or another scale than `{name}` has. "
            f"Make [criteria.{name}] in rart.toml agree with it, or import its rubric alone."
        )
    changes, conflicts = tuple(known), list[str]()
    if replay(guideline, changes)[0].rubric != judge.rubric:
        changes = changes_between(guideline, judge.rubric, known)
    if replay(guideline, changes)[0].rubric != judge.rubric:
        conflicts.append(
            "The rubric differs from the guideline in more than its clauses: in headings, layout, "
            "order or a locked clause. A review or an edit of the guideline keeps only the changes "
            "to clauses. To keep it all, make it the guideline."
        )
    with space.project.lock("versions"):
        made = versions.put(judge, guideline, changes, origin, conflicts=conflicts, run_id=run_id)
    if not runs_like(judge, plain):
        note(
            f"Warning: version {made.number} keeps its own prompt and model, "
            f"`{judge.model}` with {judge.parameters}. Until rart.toml agrees with it, the newest "
            f"candidate will be its rubric on `{plain.model}` with {plain.parameters}."
        )
    return made


def changes_between(
    guideline: str, rubric: str, known: Sequence[Change] = ()
) -> tuple[Change, ...]:
    """The changes to clauses that lead from one to the other, with any rows that are `known`."""
    draft, sources = Draft(normal_rubric(guideline)), {c.new or c.old: c for c in known}
    old, new = ([clause.text for clause in clauses(text)] for text in (draft.rubric, rubric))
    for change in _differences(old, new):
        if source := sources.get(change.new or change.old):
            change = replace(change, rows=source.rows, round=source.round)
        with suppress(Refused):
            draft = draft.apply(change)
    return draft.changes


def _differences(old: list[str], new: list[str]) -> Iterator[Change]:
    for kind, start, end, first, last in SequenceMatcher(None, old, new, False).get_opcodes():
        # A clause that only moved is no change.
        gone = [text for text in old[start:end] if text not in new]
        come = [at for at in range(first, last) if new[at] not in old]
        for text, at in () if kind == "equal" else zip_longest(gone, come):
            if at is None:
                yield Change("remove", text, "")
            elif text is None:
                yield Change("add", new[at - 1] if at else "", new[at])
            else:
                yield Change("replace", text, new[at])


def _read(space: Workspace, criterion: str, path: Path) -> tuple[FrozenJudge, Sequence[Change]]:
    with path.open("rb") as file:
        head = file.read(200).decode("utf-8-sig", "replace").lstrip()
    if head.startswith(_TEXT):
        raise InputError(f"{path} is a text export, which lacks the model and schema. {_USE_JSON}")
    if head.startswith(_PYTHON) or path.suffix.lower() == ".py":
        return _exported(criterion, path)
    if path.suffix.lower() != ".json" and not _JSON.match(head):
        return space.frozen(Draft(_rubric(path)), criterion), ()
    if not holds_approvals(path):
        return _exported(criterion, path)
    approvals = read_approvals(path)
    version = approvals.versions[approvals.events[-1].version]
    return version.judge, version.changes


def _rubric(path: Path) -> str:
    text = read_instruction(path)
    if "\0" in text:
        raise InputError(f"{path} is not text. {_USE_JSON}")
    return text


def read_export(path: Path) -> tuple[FrozenJudge, Lineage]:
    """The judge in a json or python export. One that was edited is refused."""
    text = read_text(path)
    if text.lstrip().startswith('"""') or path.suffix.lower() == ".py":
        text = _from_python(path)
    try:
        judge, lineage = FrozenJudge.model_validate_json(text), Lineage.model_validate_json(text)
    except ValidationError as error:
        raise InputError(f"{path}: {explain(error)}. {_USE_JSON}") from None
    if lineage.digest not in (None, judge.digest):
        raise InputError(
            f"{path} was changed after it was exported. Export it again, or put the rubric that "
            "you want in a Markdown file, and import that."
        )
    return judge, lineage


def _exported(criterion: str, path: Path) -> tuple[FrozenJudge, Sequence[Change]]:
    judge, lineage = read_export(path)
    if lineage.criterion not in (None, criterion):
        note(f"Warning: {path} was exported as a judge of `{lineage.criterion}`.")
    return judge, lineage.changes


def _from_python(path: Path) -> str:
    """The judge in a python export, as JSON. The file is read, and never run."""
    with suppress(SyntaxError, ValueError, TypeError, RecursionError):
        for node in ast.parse(read_text(path)).body:
            if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "JUDGE":
                return to_json(ast.literal_eval(node.value))
    raise InputError(f"{path} is no python export of rart's. {_USE_JSON}")
