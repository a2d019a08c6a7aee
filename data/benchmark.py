"""The benchmark in `labels.jsonl`: loading it, adding to it, and counting it."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .errors import InputError, suggest
from .files import digest, to_json, write_text
from .project import Project
from .readers import Located, Record, read_rows
from .rows import SPLITS, Row
from .sampling import MIN_OF_EACH_LABEL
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


def read_labels(
    path: Path,
    *,
    criterion: str | None = None,
    source: str | None = None,
    columns: Mapping[str, str] | None = None,
    encoding: str | None = None,
) -> list[Located[Row]]:
    """Read a user's label file. `columns` maps our fields to the file's column names."""

    def prepare(record: Record, place: str) -> Record:
        mapped = dict(columns or {})
        for name in record:
            if name.lower() in Row.model_fields and name not in mapped.values():
                mapped.setdefault(name.lower(), name)
        for name, column in mapped.items():
            if column not in record and name in ("id", "output", "label"):
                raise InputError(
                    f"{place}: no column `{column}`.{suggest(column, record)} "
                    f"Correct --map; the row has: {', '.join(record)}."
                )
        ours = {name: record[column] for name, column in mapped.items() if column in record}
        for name in ("output", "label"):
            if name not in ours:
                raise InputError(
                    f"{place}: no `{name}` among {', '.join(record)}. "
                    f"Put the column names on the first line, or give --map {name}=COLUMN."
                )
        ours["criterion"] = ours.get("criterion") or criterion
        if not ours["criterion"]:
            raise InputError(f"{place}: the row names no criterion. Give one with --criterion.")
        if criterion and ours["criterion"] != criterion:
            raise InputError(
                f"{place}: the row's criterion is `{ours['criterion']}`, not `{criterion}`. "
                "Leave out --criterion, which is for rows that name none."
            )
        ours["source"] = ours.get("source") or source
        if ours.get("id") in (None, ""):
            ours["id"] = digest([ours.get("context") or "", ours["output"]])[:12]
        used.update(record.keys() & mapped.values())
        return {name: value for name, value in record.items() if name not in mapped.values()} | ours

    used: set[str] = set()
    rows = read_rows(path, Row, encoding=encoding, prepare=prepare)
    if not rows:
        raise InputError(f"{path} holds no rows. Check that it is the right file.")
    if unused := set((columns or {}).values()) - used:
        raise InputError(f"{path}: no row has the column `{min(unused)}`. Correct --map.")
    return rows


@dataclass
class Merge:
    """What adding rows did. Each conflict is a row that was left out, with the cause."""

    added: int = 0
    updated: int = 0
    unchanged: int = 0
    conflicts: list[str] = field(default_factory=list[str])


def add_labels(project: Project, incoming: Sequence[Located[Row]]) -> Merge:
    """Merge rows into the benchmark. A stored text, label, rationale or split never changes."""
    merge = Merge()
    with project.lock("labels"):
        rows = {row.key: row for row in load_benchmark(project)}
        places: dict[tuple[str, str], str] = {}
        for found in incoming:
            new, old = found.row, rows.get(found.row.key)
            if old is None:
                rows[new.key], places[new.key] = new, found.place
                merge.added += 1
            elif differing := _differing(old, new):
                merge.conflicts.append(
                    f"{found.place}: `{new.id}` has another {differing} "
                    f"in {places.get(new.key, project.labels.name)}"
                )
            elif new.rationale and not old.rationale:
                rows[new.key] = old.model_copy(update={"rationale": new.rationale})
                merge.updated += 1
            else:
                merge.unchanged += 1
        merged = with_splits(list(rows.values()))
        _refuse_leaks(merged, places)
        if merge.added or merge.updated:
            write_text(project.labels, "".join(to_json(row.stored()) + "\n" for row in merged))
    return merge


def _differing(old: Row, new: Row) -> str | None:
    for name in ("context", "output", "label"):
        if getattr(old, name) != getattr(new, name):
            return name
    for name in ("rationale", "split"):
        if getattr(old, name) and getattr(new, name) not in (getattr(old, name), None, ""):
            return name
    return None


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


def describe(rows: Sequence[Row]) -> dict[str, Any]:
    """Counts for the rows of one criterion."""
    counts = Counter((row.split, row.label) for row in rows)
    return {
        "n": len(rows),
        "groups": len({row.cluster for row in rows}),
        "splits": {s: {"PASS": counts[s, "PASS"], "FAIL": counts[s, "FAIL"]} for s in SPLITS},
        "too_few": [
            s for s in SPLITS if min(counts[s, "PASS"], counts[s, "FAIL"]) < MIN_OF_EACH_LABEL
        ],
        "sources": dict(Counter(row.source or "" for row in rows)),
        "fails_without_rationale": sum(r.label == "FAIL" and not r.explained for r in rows),
    }
