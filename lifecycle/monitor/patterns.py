"""Recurring complaints in raters' rationales and notes, and a remedy for a person to accept."""

import re
import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from ...data.errors import InputError
from ...data.files import digest, read_text, to_json, write_text
from ...data.progress import bar
from ...data.project import Project
from ...data.readers.answers import gather
from ...data.readers.read_options import Record
from ...data.readers.row_files import Located
from ...data.rows import Row
from ...data.rules import Rule
from ...data.settings import Settings
from ...data.splits import stratified, with_splits
from ...models.loop import run
from ...models.model import estimate_tokens
from ...models.replies import Failure
from ...optimizers.edits import inserted
from ...programs.patterns import Found, PatternFinder
from ..workspace import Workspace

MIN_ROWS = 2
_CHARACTERS_SHOWN = 500
_KNOWN_SHOWN = 40


@dataclass(frozen=True)
class Remark:
    id: str
    remark: str


@dataclass(frozen=True)
class Pattern:
    """A complaint on `count` rows. Its remedy is a `clause`, or a table for `[[gate.rules]]`."""

    id: str
    name: str
    count: int
    criterion: str
    clause: str | None
    rule: Record | None
    rows: Sequence[Remark]


@dataclass(frozen=True)
class Patterns:
    """`errors` has the cause of each batch of `remarks` that could not be read."""

    patterns: Sequence[Pattern]
    errors: Sequence[str]
    remarks: int
    test_rows: int


def find_patterns(space: Workspace, answers: Sequence[Located[Row]]) -> Patterns:
    """Test rows are left out, since an edit drawn from them would be measured on them."""
    gathered = gather(answers, [])
    rows = [
        g.decided() or g.row.model_copy(update={"ratings": list(g.ratings.values())})
        for g in gathered
    ]
    # New rows get the splits that `add_labels` would give them, and tied ones a relative's.
    stored = {row.key for row in space.benchmark}
    coming = [row for g in gathered if (row := g.decided()) and row.key not in stored]
    placed = with_splits([*stratified([*space.benchmark, *coming]), *rows])
    splits = {row.key: row.split for row in placed[::-1]}
    tested = {key for key, split in splits.items() if split == "test"}
    usable = [row for row in rows if row.key not in tested]
    errors: list[str] = []
    patterns = [
        pattern
        for name in space.project.criteria(sorted({row.criterion for row in rows}))
        for pattern in _patterns(space, name, [r for r in usable if r.criterion == name], errors)
    ]
    patterns.sort(key=lambda pattern: -pattern.count)
    for pattern in patterns:
        write_text(_stored(space.project, pattern.id), to_json({"format": 1, **vars(pattern)}, 1))
    remarks = sum(len(_remarks(row)) for row in usable)
    return Patterns(patterns, errors, remarks, len(rows) - len(usable))


def remedy(project: Project, pattern_id: str) -> tuple[Path, str, str]:
    """The file that accepting a pattern changes, with its text before and after."""
    if not re.fullmatch("[0-9a-f]+", pattern_id) or not _stored(project, pattern_id).exists():
        raise InputError(
            f"There is no pattern `{pattern_id}`. Give an id that this command listed."
        )
    pattern = TypeAdapter(Pattern).validate_json(read_text(_stored(project, pattern_id)))
    if rule := pattern.rule:
        old = read_text(path := project.root / "rart.toml")
        if Rule(**rule) in project.settings.gate.rules:
            return path, old, old
        table = "".join(f"{name} = {to_json(value)}\n" for name, value in rule.items())
        new = f"{old.rstrip()}\n\n[[gate.rules]]\n{table}"
        try:
            Settings.model_validate(tomllib.loads(new))
        except ValueError:
            raise InputError(
                f"The rule does not fit into {path}. Add it by hand:\n{table}"
            ) from None
        return path, old, new
    old, clause = project.guideline(pattern.criterion), pattern.clause or ""
    new = old if clause in old else inserted(old, None, clause)
    return project.guidelines()[pattern.criterion], f"{old}\n", f"{new}\n"


def _patterns(
    space: Workspace, criterion: str, rows: Sequence[Row], errors: list[str]
) -> Iterator[Pattern]:
    finder, model = PatternFinder(), space.pool.model("reflector")
    remarks = [(row, text) for row in rows for text in _remarks(row)]
    drafts: dict[str, Found] = {}
    members: dict[str, set[int]] = {}
    with bar(f"Patterns in {criterion}", len(remarks), "remark") as progress:
        for shown in _batches(remarks, small=model.profile.needs_help):
            known = sorted(members, key=lambda name: -len(members[name]))[:_KNOWN_SHOWN]
            guideline = space.project.guideline(criterion)
            reply = run(finder.ask(model, guideline=guideline, known=known, remarks=shown))
            progress.update(len(shown))
            if isinstance(reply, Failure):
                errors.append(reply.cause)
                continue
            for found in reply["patterns"]:
                drafts.setdefault(name := " ".join(found.name.lower().split()), found)
                numbers = {remark["number"] for remark in shown} & set(found.remarks)
                members.setdefault(name, set()).update(numbers)
    for name, numbers in members.items():
        behind = [remarks[number - 1] for number in sorted(numbers)]
        rule = _rule(name, drafts[name], [row for row, _ in behind])
        clause = " ".join(drafts[name].clause.replace("<!--", "").split())
        if (count := len({row.id for row, _ in behind})) >= MIN_ROWS and (rule or clause):
            draft = {"criterion": criterion, "clause": None if rule else clause, "rule": rule}
            listed = [Remark(row.id, text) for row, text in behind]
            yield Pattern(
                digest(draft)[:6], name, count, criterion, None if rule else clause, rule, listed
            )


def _remarks(row: Row) -> list[str]:
    said = [
        text for r in row.ratings or [row] for text in (r.rationale, str(getattr(r, "note", "")))
    ]
    return list(dict.fromkeys(filter(None, map(str.strip, said))))


def _batches(remarks: Sequence[tuple[Row, str]], *, small: bool) -> Iterator[list[Record]]:
    batch: list[Record] = []
    tokens = 0
    for number, (row, text) in enumerate(remarks, start=1):
        shown: Record = {"number": number, "remark": text[:_CHARACTERS_SHOWN]}
        if not small:
            short = len(context := to_json(row.context)) <= _CHARACTERS_SHOWN
            shown["context"] = row.context if short else context[:_CHARACTERS_SHOWN]
            shown["output"] = row.output[:_CHARACTERS_SHOWN]
        batch.append(shown)
        if (tokens := tokens + estimate_tokens(to_json(shown))) > (500 if small else 8000):
            yield batch
            batch, tokens = [], 0
    if batch:
        yield batch


def _rule(name: str, found: Found, rows: Sequence[Row]) -> Record | None:
    """A drafted rule counts only if it would have stopped some of the pattern's own rows."""
    if not (values := [value for value in found.values if value.strip()]) or not found.field:
        return None
    rule: Record = {"name": name, "field": found.field, "one_of": values}
    if found.field == "output":
        literal = (re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", value) for value in values)
        rule = {"name": name, "matches": f"(?i){'|'.join(literal)}"}
    try:
        return rule if any(Rule(**rule).breach(dict(row)) for row in rows) else None
    except ValidationError:
        return None


def _stored(project: Project, pattern_id: str) -> Path:
    return project.state / "patterns" / f"{pattern_id}.json"
