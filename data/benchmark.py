"""The benchmark in `labels.jsonl`: loading it, and adding to it."""

from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from pydantic_core import from_json

from .answers import Gathered, add_ratings, differing, gather
from .errors import InputError
from .files import MAX_FILE_BYTES, digest, refuse_huge, to_json, write_lines
from .named_inputs import as_stored
from .project import Project
from .read_options import Record
from .row_files import MAX_ROW_CHARACTERS, Located, iter_rows
from .rows import Row, normal_name
from .splits import picked_for_test, straddling, stratified, with_splits
from .widening import earlier_ids, widens

_CONTENT = {"id", "criterion", "context", "output", "label", "rationale", "split", "group"}


def load_benchmark(project: Project) -> list[Row]:
    """Every labelled row of the project, each with a split."""
    return _load(project, whole=True)


def _load(project: Project, *, whole: bool) -> list[Row]:
    """Unless `whole`, a row may lack an input, so that adding its file again can supply it."""
    if not project.labels.exists():
        return []
    seen: dict[tuple[str, str], Located[Row]] = {}
    refuse_huge(project.labels)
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
        return record | {"on_scale": shape.scale, "among_few_contexts": few}

    # The limit on a row's length is for those that come in. What is stored always opens.
    for found in iter_rows(project.labels, Row, prepare=shaped, longest=MAX_FILE_BYTES):
        first = seen.setdefault(found.row.key, found)
        if first is not found:
            raise InputError(
                f"{found.place}: id `{found.row.id}` is used for `{found.row.criterion}` already "
                f"({first.place}). Remove one of the rows, or give it another id."
            )
    return with_splits([found.row for found in seen.values()])


def data_digest(rows: Iterable[Row]) -> str:
    """A digest that changes with any text, label, rationale or split, and not with row order."""
    return digest(sorted(digest(row.model_dump(include=_CONTENT)) for row in rows))[:16]


@dataclass
class Merge:
    """What adding rows did. Each conflict or tie says what was left out, and why."""

    added: int = 0
    updated: int = 0
    unchanged: int = 0
    conflicts: list[str] = field(default_factory=list[str])
    ties: list[str] = field(default_factory=list[str])


def add_labels(
    project: Project, answers: Sequence[Located[Row]], *, relabel: bool = False, widen: bool = False
) -> Merge:
    """A stored output or split never changes, and a label or rationale only with `relabel`.

    With `widen`, a stored context gives way to one that also holds other columns of its row.
    """
    merge = Merge()
    if project.settings.labels.few_contexts:
        marked = {"among_few_contexts": True}
        answers = [replace(each, row=each.row.model_copy(update=marked)) for each in answers]
    incoming = gather(answers, merge.conflicts)
    with project.lock("labels"):
        stored = {row.key: row for row in _load(project, whole=False)}
        rows, outputs = dict(stored), {row.output for row in stored.values()}
        changed: dict[tuple[str, str], str] = {}
        placed: dict[tuple[str, str], str] = {}
        for new in incoming:
            reported, old = len(merge.conflicts), rows.get(new.row.key)
            if not old and new.row.output in outputs:
                old = _under_an_earlier_id(new.row, rows)
            if not (
                row := _merged(old, new, merge.conflicts, relabel, widen) if old else new.decided()
            ):
                merge.ties.append(f"{new.place}: the raters of `{new.row.id}` tie")
            elif row == old:
                merge.unchanged += len(merge.conflicts) == reported
            else:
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
        merged = stratified(list(rows.values()))
        _refuse_leaks(merged, placed, stored)
        if changed:
            write_lines(project.labels, _storable(merged, changed))
    return merge


def _under_an_earlier_id(new: Row, rows: Mapping[tuple[str, str], Row]) -> Row | None:
    found = filter(None, (rows.get((earlier, new.criterion)) for earlier in earlier_ids(new)))
    return next((old for old in found if old.context == new.context or widens(new, old)), None)


def _storable(rows: Iterable[Row], changed: Mapping[tuple[str, str], str]) -> Iterator[object]:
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
    if widens(new.row, old):
        if not widen:
            conflicts.append(f"{new.place}: `{old.id}` is stored with less context; give --widen")
            return old
        old = old.model_copy(update={"context": new.row.context})
    if name := differing(old, new.row, labels=not (new.voted or relabel)):
        conflicts.append(f"{new.place}: `{old.id}` has another {name} in labels.jsonl")
        return old
    said = new.decided()
    stored = {rating.rater: rating for rating in old.ratings or ()}
    if relabel and said:
        rationale = said.rationale or old.rationale * (said.label == old.label)
        old = old.model_copy(update={"label": said.label, "rationale": rationale})
        stored |= new.ratings
    elif said and said.label == old.label and not old.rationale:
        old = old.model_copy(update={"rationale": said.rationale})
    both = Gathered(old, new.place, False, stored)
    conflicts += (f"{new.place}: {clash}" for clash in add_ratings(both, new.ratings.values()))
    vote = replace(both, voted=True).decided() if new.voted and not (relabel and said) else old
    if not vote or vote.label != old.label:
        # The ratings are kept all the same, so that raters' files can come one at a time.
        verdict = f"say {vote.label}" if vote else "tie"
        conflicts.append(f"{new.place}: `{old.id}` stays {old.label}, though its raters {verdict}")
    return (
        (both.decided() or old)
        if new.ratings and stored != {r.rater: r for r in old.ratings or ()}
        else old
    )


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
