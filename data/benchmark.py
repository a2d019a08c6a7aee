"""The benchmark in `labels.jsonl`: loading it, and adding to it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from .answers import Gathered, add_ratings, differing, gather
from .errors import InputError
from .files import digest, write_lines
from .project import Project
from .readers import Located, read_rows
from .rows import Row
from .splits import straddling, with_splits

_CONTENT = {"id", "criterion", "context", "output", "label", "rationale", "split", "group"}


def load_benchmark(project: Project) -> list[Row]:
    """Every labelled row of the project, each with a split."""
    if not project.labels.exists():
        return []
    seen: dict[tuple[str, str], Located[Row]] = {}
    for found in read_rows(project.labels, Row):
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
    project: Project, answers: Sequence[Located[Row]], *, relabel: bool = False
) -> Merge:
    """A stored text or split never changes, and a label or rationale only with `relabel`."""
    merge = Merge()
    incoming = gather(answers, merge.conflicts)
    with project.lock("labels"):
        rows = {row.key: row for row in load_benchmark(project)}
        places: dict[tuple[str, str], str] = {}
        for new in incoming:
            key, reported = new.row.key, len(merge.conflicts)
            if old := rows.get(key):
                rows[key] = _merged(old, new, merge.conflicts, relabel=relabel)
                merge.updated += rows[key] != old
                merge.unchanged += rows[key] == old and len(merge.conflicts) == reported
            elif row := new.decided():
                rows[key], places[key] = row, new.place
                merge.added += 1
            else:
                merge.ties.append(f"{new.place}: the raters of `{new.row.id}` tie")
        merged = with_splits(list(rows.values()))
        _refuse_leaks(merged, places)
        if merge.added or merge.updated:
            write_lines(project.labels, (row.stored() for row in merged))
    return merge


def _merged(old: Row, new: Gathered, conflicts: list[str], *, relabel: bool) -> Row:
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


def _refuse_leaks(rows: Sequence[Row], new: Mapping[tuple[str, str], str]) -> None:
    for family in straddling(rows):
        members = [rows[at] for at in family]
        if added := [row for row in members if row.key in new]:
            row = added[-1]
            other = next(member for member in members if member.split != row.split)
            raise InputError(
                f"{new[row.key]}: `{row.id}` ({row.split}) shares a context or group with "
                f"`{other.id}` ({other.split}), and such rows must lie in one split. "
                "Remove the file's `split` values or correct its `group`. Nothing was added."
            )
