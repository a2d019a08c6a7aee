"""The benchmark in `labels.jsonl`, and the ties beside it: loading them, and adding to them."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from functools import lru_cache
from itertools import combinations
from pathlib import Path

from pydantic import BaseModel
from pydantic_core import from_json

from .errors import InputError
from .files import (
    MAX_FILE_BYTES,
    MAX_TEXT_BYTES,
    digest,
    refuse_huge,
    replacing,
    to_json,
    write_lines,
)
from .nested import as_list, as_object, at_path, structure
from .progress import note
from .project import Project
from .readers.answers import Gathered, add_ratings, content_id, differing, gather, with_failures_of
from .readers.named_inputs import as_stored
from .readers.read_options import Record
from .readers.row_files import MAX_ROW_CHARACTERS, Located, iter_rows
from .rows import ADDED_ON, AnyContext, Context, Name, Row, normal_name
from .splits import PICKED, is_picked, picked_for_test, straddling, stratified, with_splits

_CONTENT = {"id", "criterion", "context", "output", "label", "rationale", "split", "group"}
TIES = "ties.jsonl"

Key = tuple[str, str]
_MOST_COLUMNS = 8


def load_benchmark(project: Project) -> list[Row]:
    """The labelled rows of the project, each with a split. A model's labels only train."""
    return [row for row in stored_rows(project) if row.split == "train" or not row.by_model]


def stored_rows(project: Project) -> list[Row]:
    """Also a model's labels in the other splits, which keep their place for a person's."""
    return with_splits(_load(project, project.labels, whole=True))


def load_ties(project: Project, labelled: Iterable[Row]) -> list[Row]:
    """Rows whose raters tie. Each has its first rating for a label, since a row needs one."""
    decided = {row.key for row in labelled if not row.by_model}
    return [r for r in _load(project, project.root / TIES, whole=False) if r.key not in decided]


def _load(project: Project, path: Path, *, whole: bool) -> list[Row]:
    """Unless `whole`, a row may lack an input, so that adding its file again can supply it."""
    if not path.exists():
        return []
    seen: dict[Key, Located[Row]] = {}
    refuse_huge(path)
    few = project.settings.labels.few_contexts

    def shaped(record: Record, place: str) -> Record:
        shape = project.shape(normal_name(str(record.get("criterion"))))
        try:
            record = as_stored(record, shape.inputs)
        except InputError as error:
            if whole:
                raise InputError(
                    f"{place}: {error}. Add the row's file again with --widen, "
                    "or correct the row or `inputs` in rart.toml."
                ) from None
        if path.name == TIES and (ratings := as_list(record.get("ratings"))):
            record = record | {"label": as_object(ratings[0]).get("label")}
        return record | {"rart_shape": shape, "among_few_contexts": few}

    # The limit on a row's length is for those that come in. What is stored always opens.
    for found in iter_rows(path, Row, prepare=shaped, longest=MAX_TEXT_BYTES):
        first = seen.setdefault(found.row.key, found)
        if first is not found:
            raise InputError(
                f"{found.place}: id `{found.row.id}` is used for `{found.row.criterion}` already "
                f"({first.place}). Remove one of the rows, or give it another id."
            )
    return [found.row for found in seen.values()]


def data_digest(rows: Iterable[Row]) -> str:
    """A digest that changes with any text, label, rationale or split, and not with row order."""
    return digest(sorted(digest(row.model_dump(include=_CONTENT)) for row in rows))[:16]


@dataclass
class Merge:
    """What adding rows did. Each conflict says what was left out, and each tie what waits."""

    added: int = 0
    updated: int = 0
    unchanged: int = 0
    conflicts: list[str] = field(default_factory=list[str])
    ties: list[str] = field(default_factory=list[str])


def add_labels(
    project: Project,
    answers: Sequence[Located[Row]],
    *,
    relabel: bool = False,
    settle: bool = False,
    widen: bool = False,
) -> Merge:
    """A stored output or split never changes, and a label or rationale only with `relabel`.

    `settle` relabels only the rows that were settled, or whose settlement no longer holds.
    With `widen`, a stored context gives way to one that also holds other columns of its row.
    """
    merge = Merge()
    if project.settings.labels.few_contexts:
        marked = {"among_few_contexts": True}
        answers = [replace(each, row=each.row.model_copy(update=marked)) for each in answers]
    incoming = gather(answers, merge.conflicts)
    with project.lock("labels"):
        stored = {r.key: r for r in with_splits(_load(project, project.labels, whole=False))}
        waiting = {row.key: row for row in load_ties(project, stored.values())}
        rows, ties = dict(stored), dict(waiting)
        outputs = {row.output for row in (*stored.values(), *ties.values())}
        changed: dict[Key, str] = {}
        placed: dict[Key, str] = {}
        tied_at: dict[Key, str] = {}
        for new in incoming:
            reported, seen = len(merge.conflicts), new.row.output in outputs
            old, tied = (_earlier(new.row, each, seen) for each in (rows, ties))
            if new.row.by_model and (tied or (old and not old.by_model)):
                merge.unchanged += 1
                continue
            anew = relabel or (settle and bool(new.row.settled_by or new.reopened))
            if before := tied or (old if old and _gives_way(old, new, anew) else None):
                if not (new := _joined(before, new, merge.conflicts, anew, widen)):
                    continue
                row = new.decided()
            else:
                row = _merged(old, new, merge.conflicts, anew, widen) if old else new.decided()
            if not row:
                merge.ties.append(f"{new.place}: the raters of `{new.row.id}` tie")
                ratings = sorted(new.ratings.values(), key=lambda rating: rating.rater)
                ties[new.row.key] = new.row.model_copy(update={"ratings": ratings})
                tied_at[new.row.key] = new.place
                if rows.pop(new.row.key, None):
                    changed[new.row.key] = new.place
            elif row == old:
                merge.unchanged += len(merge.conflicts) == reported
            else:
                if not old or (old.by_model and not row.by_model):
                    day = getattr(new.row, ADDED_ON, None) or date.today().isoformat()
                    row = row.model_copy(update={ADDED_ON: day})
                rows[row.key], changed[row.key] = row, new.place
                merge.added, merge.updated = merge.added + (not old), merge.updated + bool(old)
                placed |= {} if old and old.context == row.context else {row.key: new.place}
        for row in picked_for_test(list(rows.values())):
            if row.key not in stored:
                del rows[row.key], placed[row.key]
                merge.added -= 1
                merge.conflicts.append(
                    f"{changed.pop(row.key)}: `{row.id}` came from `labels pick`, so neither it "
                    "nor a row that shares its context or group may be in the test split. "
                    "It is left out"
                )
        ties = {key: row for key, row in ties.items() if key not in rows}
        # A tie that has had a split keeps it for its relatives.
        merged = stratified([*rows.values(), *(r for r in ties.values() if r.split)])[: len(rows)]
        _refuse_leaks(merged, placed, stored)
        if changed:
            # A row that moves between the two files is in one of them whenever this is killed.
            with replacing(project.labels) as scratch:
                write_lines(scratch, _storable(merged, changed))
                _write_ties(project, waiting | ties, tied_at)
        _write_ties(project, ties, tied_at)
    return merge


def _write_ties(project: Project, ties: Mapping[Key, Row], changed: Mapping[Key, str]) -> None:
    """With no label, `rart review` opens them to be settled."""
    if ties:
        rows = (row.items() for row in _storable(ties.values(), changed))
        lines = ({n: v for n, v in row if n not in ("label", "rationale")} for row in rows)
        write_lines(project.root / TIES, lines)
    else:
        (project.root / TIES).unlink(missing_ok=True)


def _earlier(new: Row, rows: Mapping[Key, Row], is_output_seen: bool) -> Row | None:
    """The same row, under its id or under the one that it had with less context."""
    if new.key in rows or not is_output_seen:
        return rows.get(new.key)
    found = filter(None, (rows.get((earlier, new.criterion)) for earlier in earlier_ids(new)))
    return next((old for old in found if old.context == new.context or widens(new, old)), None)


def _gives_way(old: Row, new: Gathered, relabel: bool) -> bool:
    """A model's label does to a person's. One rater's does to a tie, whichever file came first.

    With `relabel`, so does a settlement that no longer holds.
    """
    if old.by_model:
        return not new.row.by_model
    if old.settled_by:
        return relabel and new.reopened and new.voted
    votes = {rating.rater: rating for rating in old.ratings or ()}
    is_one_vote = [rating.label for rating in votes.values()] == [old.label]
    if relabel or not (is_one_vote and new.voted):
        return False
    return not replace(new, ratings=new.ratings | votes).decided()


def _joined(
    old: Row, new: Gathered, conflicts: list[str], relabel: bool, widen: bool
) -> Gathered | None:
    """All that people have said of a row that is to be decided afresh. It keeps its place."""
    if not _same_item(old, new, conflicts, widen, labels=False):
        return None
    kept = {} if old.by_model else {rating.rater: rating for rating in old.ratings or ()}
    own = {name: value for name, value in new.row if value is not None}
    place = {"id": old.id, "split": old.split or new.row.split}
    own["settled_by"] = new.row.settled_by
    origin = {"source": new.row.source, "ratings": None} if old.by_model else {}
    row = with_failures_of(old, old.model_copy(update=own | place | origin))
    row = row.model_copy(update={"source": PICKED}) if is_picked(old) else row
    both = Gathered(row, new.place, new.voted, kept | new.ratings if relabel else kept)
    conflicts += (f"{new.place}: {clash}" for clash in add_ratings(both, new.ratings.values()))
    return both


def _same_item(old: Row, new: Gathered, conflicts: list[str], widen: bool, *, labels: bool) -> bool:
    if widens(new.row, old):
        if not widen:
            conflicts.append(f"{new.place}: `{old.id}` is stored with less context; give --widen")
            return False
        old = old.model_copy(update={"context": new.row.context})
    if name := differing(old, new.row, labels=labels):
        conflicts.append(f"{new.place}: `{old.id}` has another {name} in labels.jsonl")
    return not name


def _storable(rows: Iterable[Row], changed: Mapping[tuple[str, str], str]) -> Iterator[Record]:
    """The rows as they are stored. It raises before any could keep the file from opening."""
    size = 0
    for row in rows:
        line = to_json(stored := row.stored())
        if place := changed.get(row.key):
            if len(line) >= MAX_ROW_CHARACTERS:
                raise InputError(
                    f"{place}: the row takes {len(line):,} characters, and the limit is "
                    f"{MAX_ROW_CHARACTERS:,}. Shorten it. Nothing was added."
                )
            try:
                from_json(line, allow_inf_nan=False)
            except ValueError:
                raise InputError(
                    f"{place}: the row holds a number that is not finite, or over 200 levels of "
                    "nesting. Correct it. Nothing was added."
                ) from None
        if (size := size + len(line.encode()) + 1) > MAX_FILE_BYTES:
            raise InputError("labels.jsonl would be over 1 GiB. Add fewer rows. Nothing was added.")
        yield stored


def _merged(old: Row, new: Gathered, conflicts: list[str], relabel: bool, widen: bool) -> Row:
    if not _same_item(old, new, conflicts, widen, labels=not (new.voted or relabel)):
        return old
    old = with_failures_of(new.row, old.model_copy(update={"context": new.row.context}))
    said = new.decided()
    stored = {rating.rater: rating for rating in old.ratings or ()}
    if relabel and said:
        rationale = said.rationale or old.rationale * (said.label == old.label)
        by = said.settled_by or (old.settled_by if said.label == old.label else None)
        old = old.model_copy(update={"label": said.label, "rationale": rationale, "settled_by": by})
        stored |= new.ratings
    elif said and said.label == old.label:
        rationale, by = old.rationale or said.rationale, said.settled_by or old.settled_by
        old = old.model_copy(update={"rationale": rationale, "settled_by": by})
    both = Gathered(old, new.place, False, stored)
    conflicts += (f"{new.place}: {clash}" for clash in add_ratings(both, new.ratings.values()))
    vote = replace(both, voted=True).decided() if new.voted and not (relabel and said) else old
    is_news = stored != {rating.rater: rating for rating in old.ratings or ()}
    # A tie that was settled, or reported before, is no conflict when its file comes again.
    if vote.label != old.label if vote else is_news:
        # The ratings are kept all the same, so that raters' files can come one at a time.
        verdict = f"say {vote.label}" if vote else "tie"
        conflicts.append(f"{new.place}: `{old.id}` stays {old.label}, though its raters {verdict}")
    return (both.decided() or old) if is_news else old


def _refuse_leaks(
    rows: Sequence[Row], new: Mapping[tuple[str, str], str], stored: Container[tuple[str, str]]
) -> None:
    for family in straddling(rows):
        members = [rows[at] for at in family]
        if added := [row for row in members if row.key in new]:
            row = added[-1]
            other = next(member for member in members if member.split != row.split)
            advice = (
                "Take this file's rows out of labels.jsonl, and add it again"
                if row.key in stored
                else "Remove the file's `split` values or correct its `group`. If all rows share "
                "a few contexts on purpose, set `few_contexts = true` under [labels] in rart.toml"
            )
            raise InputError(
                f"{new[row.key]}: `{row.id}` ({row.split}) shares a context or group with "
                f"`{other.id}` ({other.split}), and such rows must lie in one split. "
                f"{advice}. Nothing was added."
            )


def earlier_ids(row: Row) -> Iterator[str]:
    """A row with no id of its own has a digest of its text. These are those of less context."""
    if row.id != content_id(dict(row)):
        return
    parts = row.context if isinstance(row.context, dict) else {}
    smaller: list[Context] = ["", *parts.values()]
    for size in range(2, len(parts) if len(parts) <= _MOST_COLUMNS else 0):
        smaller += map(dict, combinations(parts.items(), size))
    yield from (content_id({"context": context, "output": row.output}) for context in smaller)


def widens(new: Row, old: Row) -> bool:
    """Whether the new context has all of the old one, and besides only the old row's columns."""
    if new.output != old.output or new.context == old.context or not new.context:
        return False
    columns = old.model_extra or {}
    if not isinstance(new.context, dict):
        return not old.context and structure(new.context) in map(structure, columns.values())
    parts = {name: structure(value) for name, value in new.context.items()}
    before = old.context if isinstance(old.context, dict) else {}
    is_one_part = structure(old.context) in parts.values()
    if old.context and not is_one_part and not (before and before.keys() <= parts.keys()):
        return False
    return all(
        value in (structure(at_path(columns | before, name)), structure(old.context))
        for name, value in parts.items()
    )


# Which fields of context a judge's labels had, so that the gate shows the judge no less.

# The share of labelled rows past which a field is due in each item, or in some item of a file.
IN_EACH, IN_SOME = 0.9, 0.5
CONTEXT = "context"
_INSIDE = f"{CONTEXT}."

Shares = dict[str, float]


class _Labelled(BaseModel):
    criterion: Name
    context: AnyContext = ""


def labelled_fields(labels: Path, criterion: str) -> Shares:
    """`context`, and each `context.KEY`, that most of a criterion's rows have, with its share."""
    if not labels.exists():
        return {}
    status = labels.stat()
    return _counted(labels, status.st_mtime_ns, status.st_size).get(criterion, {})


@lru_cache(1)
def _counted(labels: Path, *_state: int) -> dict[str, Shares]:
    rows, counts = Counter[str](), defaultdict[str, Counter[str]](Counter)
    try:
        for found in iter_rows(labels, _Labelled):
            criterion, context = found.row.criterion, found.row.context
            rows[criterion] += 1
            counts[criterion][CONTEXT] += bool(context)
            if isinstance(context, dict):
                filled = (key for key, value in context.items() if value not in (None, "", [], {}))
                counts[criterion].update(_INSIDE + key for key in filled)
    except InputError as error:
        note(f"Warning: items cannot be checked against the labels' fields. {error}")
        return {}
    return {
        name: {
            field: round(n / total, 3) for field, n in counts[name].items() if n > total * IN_SOME
        }
        for name, total in rows.items()
    }
