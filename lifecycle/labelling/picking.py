"""From raw outputs to a batch of the rows that are most worth rating."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from random import Random
from typing import Literal

from pydantic import BaseModel

from ...data.benchmark import load_ties, stored_rows
from ...data.destinations import BATCH, check_destination
from ...data.errors import InputError, Stopped
from ...data.files import as_text, digest, write_lines
from ...data.progress import note
from ...data.project import Project
from ...data.readers.answers import content_id
from ...data.readers.read_options import ReadOptions, Record
from ...data.readers.row_files import iter_rows
from ...data.rows import Row
from ...data.scales import ERROR, PASS
from ...data.splits import PICKED, families, is_picked
from ...metrics.likeness import Wording
from ...programs.assess import Judged
from ...programs.runtime import log_odds
from ...programs.verdict import Verdict
from ..workspace import Workspace
from .batch import Batch

# With fewer labels to learn from than this, the judge's doubts say little and it is not asked.
JUDGE_FROM = 10
# A larger file is sampled first, so that picking takes seconds.
CONSIDERED = 3000
JUDGED_FOR_EACH = 5
_UNNAMED = "unnamed"
Why = Literal["unsure", "uncovered", "varied"]

# In log odds from the cutoff: between about 20% and 80% where that is a half.
_UNSURE = 1.4


@dataclass(frozen=True)
class Picks:
    """`why` is by id: varied, unsure, uncovered or random. `left_out` counts items by cause.

    `criteria` is empty if nothing names one yet.
    """

    rows: list[Record]
    why: dict[str, str]
    criteria: list[str]
    items: int
    left_out: dict[str, int]


class _Written(BaseModel):
    """A batch that was picked. Its path is from the project's folder, if it lies there."""

    path: str


def pick_rows(
    space: Workspace,
    path: Path,
    out: Path,
    reading: ReadOptions,
    criteria: Sequence[str],
    count: int,
    *,
    random_share: float = 0,
    judged_rows: int | None = None,
    seed: int = 0,
) -> Picks:
    """Write `count` items to `out`. `random_share` of them are random, and so may be test rows.

    Several criteria share the picks, and each item is to be rated on all of them. No item is
    picked that an earlier batch holds, for as long as that file is there.
    """
    project, root = space.project, space.project.root.resolve()
    with project.lock("pick"):
        check_destination(out, BATCH)
        log = project.state / "picked.jsonl"
        listed = [each.row.path for each in iter_rows(log, _Written)] if log.exists() else []
        batches = [name for name in listed if (root / name).is_file()]
        records = _read(space, path, reading, criteria)
        pending = {name: _batch(project, root / name) for name in batches}
        picks = _picks(space, records, pending, count, random_share, judged_rows, seed)
        if not picks.why:
            causes = "; ".join(f"{n} left out: {cause}" for cause, n in picks.left_out.items())
            raise InputError(f"{path} has nothing to pick ({causes}). Give other outputs.")
        written = out.resolve()
        written = written.relative_to(root) if written.is_relative_to(root) else written
        write_lines(log, ({"path": name} for name in dict.fromkeys([*batches, str(written)])))
        write_lines(out, picks.rows)
    return picks


def _batch(project: Project, path: Path) -> list[Row]:
    """Its rows, each on the side of the test split that it will take once it is rated."""

    def prepare(record: Record, _: str) -> Record:
        named = {"criterion": record.get("criterion") or _UNNAMED, "label": PASS, "split": None}
        return record | named | {"among_few_contexts": project.settings.labels.few_contexts}

    # The file is the user's, and may hold something else by now.
    with suppress(InputError):
        rows = [each.row for each in iter_rows(path, Row, prepare=prepare)]
        return [r.model_copy(update={"split": "train" if is_picked(r) else "test"}) for r in rows]
    return []


def _picks(
    space: Workspace,
    records: Sequence[Record],
    pending: Mapping[str, Sequence[Row]],
    count: int,
    random_share: float,
    judged_rows: int | None,
    seed: int,
) -> Picks:
    names = list(dict.fromkeys(record["criterion"] for record in records))
    items = len({record["id"] for record in records})
    stored = stored_rows(space.project)
    stored += load_ties(space.project, stored)
    peoples = [row for row in stored if not row.by_model]
    waiting, drawable, causes = _unlabelled(peoples, pending, records)
    ids = {row.id for row in stored}
    unrated = [row for rows in pending.values() for row in rows if row.id not in ids]
    order = sorted(drawable, key=lambda item: digest([seed, item]))
    rows = [_as_row(space, record) for item in order for record in drawable[item]]
    family, splits = _relatives([*stored, *unrated], rows)

    # The random rows come first, from all the items: what picking leaves over is no random sample.
    testable = sorted(order, key=lambda item: bool(splits[family[item]] - {"test"}))
    why = dict.fromkeys(testable[: round(count * random_share)], "random")
    tested = {family[item] for item in why} | {f for f in splits if "test" in splits[f]}
    others = [item for item in order if item in waiting and item not in why]
    free = [item for item in others if family[item] not in tested]
    left_out = Counter(
        why_not for i, why_not in causes.items() if i not in waiting and i not in why
    )
    if len(why) < count:
        left_out["it shares a context or group with a test row"] = len(others) - len(free)
    considered = {
        (i, r["criterion"]) for i in free[: max(CONSIDERED, 2 * count)] for r in waiting[i]
    }
    for at, name in enumerate(names):
        share = -(-(count - len(why)) // (len(names) - at))
        own = [r for r in rows if r.criterion == name and r.key in considered and r.id not in why]
        most = JUDGED_FOR_EACH * share if judged_rows is None else judged_rows
        why |= _for_criterion(space, name, own, share, most, seed)
    # Where criteria have items of their own, the last ones may have had too few for their share.
    why |= dict.fromkeys([item for item in free if item not in why][: count - len(why)], "varied")

    # In the order chosen, a rater could tell why each is there.
    shown = Random(seed).sample(list(why), len(why))
    chosen = {i: drawable[i] if why[i] == "random" else waiting[i] for i in shown}
    batch = [row for i in shown for row in _written(chosen[i], names, why[i] != "random")]
    return Picks(batch, why, [name for name in names if name != _UNNAMED], items, dict(+left_out))


def _read(space: Workspace, path: Path, reading: ReadOptions, asked: Sequence[str]) -> list[Record]:
    """As `rart review` reads it, so that what is picked opens there."""
    known = dict.fromkeys([*space.project.guidelines(), *space.settings.criteria])
    # `rart review` knows nothing of a criterion that has only labels, unless it is named.
    every = known | dict.fromkeys(row.criterion for row in space.benchmark)
    read = partial(Batch.read, space.project, path, reading, copies=True)
    try:
        batch = read(asked or [*every] * (every != known))
    except InputError:
        if asked or every:
            raise
        batch = read([_UNNAMED])
    if batch.pairs:
        raise InputError(f"{path} holds pairs of reasons. Give a file of outputs.")
    return list(batch.items.values())


def _unlabelled(
    benchmark: Sequence[Row], pending: Mapping[str, Sequence[Row]], records: Sequence[Record]
) -> tuple[dict[str, list[Record]], dict[str, list[Record]], dict[str, str]]:
    """Each item's records that may be picked, those that may be drawn, and why any may not be.

    A text is worth picking once. A random draw is fair only if each copy of it has its chance.
    """
    labelled = {row.key: content_id(row.packed) for row in benchmark}
    texts = {(text, criterion) for (_, criterion), text in labelled.items()}
    batches = {(content_id(r.packed), r.criterion): n for n, rows in pending.items() for r in rows}
    waiting: dict[str, list[Record]] = defaultdict(list)
    drawable: dict[str, list[Record]] = defaultdict(list)
    copies = Counter((content_id(record), record["criterion"]) for record in records)
    held = {(row.id, content_id(row.packed)) for rows in pending.values() for row in rows}
    seen: set[tuple[str, str]] = set()
    causes: dict[str, str] = {}
    for record in records:
        item, text = record["id"], (content_id(record), record["criterion"])
        taken = (item, record["criterion"]) in labelled or (item, text[0]) in held
        if copies[text] > 1 and not taken:
            drawable[item].append(record)
        if text in texts:
            causes[item] = "it has a label already"
        elif batch := batches.get(text) or batches.get((text[0], _UNNAMED)):
            causes[item] = f"it waits to be rated in {batch}; delete that file to free it"
        elif (item, record["criterion"]) in labelled:
            causes[item] = "labels.jsonl has its id with another text; give it a new id"
        elif text in seen:
            causes[item] = "it repeats another item"
        else:
            seen.add(text)
            waiting[item].append(record)
            drawable[item] += [record] * (record not in drawable[item])
    return dict(waiting), dict(drawable), causes


def _as_row(space: Workspace, record: Record) -> Row:
    """It gets a label only because a row needs one. Nothing reads that."""
    shape = space.project.shape(record["criterion"])
    tested = str(record.get("split")).strip().lower() == "test"
    own = {
        "rart_shape": shape,
        "label": shape.scale.labels[-1],
        "split": "test" if tested else None,
    }
    group = record.get("group")
    return Row.model_validate(record | own | {"source": None, "group": group and str(group)})


def _relatives(
    benchmark: Sequence[Row], rows: Sequence[Row]
) -> tuple[dict[str, int], dict[int, set[str]]]:
    """Each item's family, and the splits that each family has rows in."""
    # An item's rows are one family, even where its criteria read different inputs.
    joined = [row.model_copy(update={"group": f"item {row.id}"}) for row in rows]
    everything = [*rows, *benchmark, *joined]
    family: dict[str, int] = {}
    splits: dict[int, set[str]] = {}
    for number, members in enumerate(families(everything)):
        family |= {rows[at].id: number for at in members if at < len(rows)}
        splits[number] = {split for at in members if (split := everything[at].split)}
    return family, splits


def _for_criterion(
    space: Workspace, criterion: str, rows: Sequence[Row], count: int, most_judged: int, seed: int
) -> dict[str, str]:
    labelled = [r for r in space.benchmark if r.criterion == criterion and r.split != "test"]
    judged: list[Judged] = []
    cutoff = 0.5
    ready = len(labelled) >= JUDGE_FROM and criterion in space.project.guidelines()
    if ready and most_judged and 0 < count < len(rows):
        version = space.versions(criterion).newest()
        judge, title = version.judge, f"{criterion}: asking version {version.number}"
        judged = space.judged(judge, rows[:most_judged], title)
        cutoff = judge.cutoff.value if judge.cutoff else cutoff
        if errors := [item.verdict.reason for item in judged if item.verdict.label == ERROR]:
            if len(errors) == len(judged):
                raise Stopped(
                    f"The judge gave no usable verdict ({errors[0]}). Check its model's settings, "
                    "or pick by wording alone with --judge-rows 0."
                )
            note(f"{criterion}: {len(errors)} item(s) got no verdict, such as: {errors[0]}")
    return dict(informative(rows, labelled[-CONSIDERED:], count, seed, judged, cutoff))


def _written(records: Sequence[Record], criteria: Sequence[str], picked: bool) -> list[Record]:
    """One row that names no criterion, if it is the same for all. `rart review` asks for each."""
    rows = [{name: value for name, value in r.items() if name != "split"} for r in records]
    bare = [{name: value for name, value in r.items() if name != "criterion"} for r in rows]
    if criteria == [_UNNAMED] or 1 < len(criteria) == bare.count(bare[0]):
        rows = bare[:1]
    for row in rows if picked else ():
        if row.get("source") not in (None, "", PICKED):
            row["original_source"] = row["source"]
        row["source"] = PICKED
    return rows


def informative(
    rows: Sequence[Row],
    labelled: Sequence[Row],
    count: int,
    seed: int,
    judged: Sequence[Judged] = (),
    cutoff: float = 0.5,
) -> dict[str, Why]:
    """The ids of `count` of the rows, and why each is worth rating.

    `judged` has a judge's verdicts on some of them. Up to a third are then rows that it is unsure
    of, and up to a third rows that no clause covers: it finds no fault in them, and their wording
    is unlike that of the rows in which people found none. The others are varied.
    """
    if not rows or count <= 0:
        return {}
    everything = [*rows, *labelled]
    contexts = [as_text(row.context) for row in everything]
    wording = Wording(contexts, [row.preview for row in everything])
    places, known = {row.id: at for at, row in enumerate(rows)}, range(len(rows), len(everything))
    verdicts = {places[j.row.id]: j.verdict for j in judged if j.verdict.label != ERROR}
    share, scale = -(-count // 3), rows[0].on_scale

    margins = {at: _margin(verdict, cutoff) for at, verdict in verdicts.items()}
    unsure = sorted((at for at in margins if margins[at] < _UNSURE), key=margins.__getitem__)
    chosen: dict[int, Why] = dict.fromkeys(wording.best_varied(unsure, share, seed), "unsure")

    faultless = [at for at, v in verdicts.items() if not scale.needs_reason(v.label)]
    cleared = [at for at in known if not scale.needs_reason(everything[at].label)]
    uncovered = wording.unfamiliar([at for at in faultless if at not in chosen], cleared)
    room = min(share, count - len(chosen))
    chosen |= dict.fromkeys(wording.best_varied(uncovered, room, seed), "uncovered")

    rest = [at for at in range(len(rows)) if at not in chosen]
    varied = wording.varied(rest, [*known, *chosen], count - len(chosen), seed)
    chosen |= dict.fromkeys(varied, "varied")
    return {rows[at].id: why for at, why in chosen.items()}


def _margin(verdict: Verdict, cutoff: float) -> float:
    """How far the verdict is from being another one. With nothing to tell by, it is sure."""
    if verdict.flipped:
        return 0
    if verdict.probability is None:
        return _UNSURE
    return abs(log_odds(verdict.probability) - log_odds(cutoff))
