"""Measuring an app's outputs with the approved judges, alone or paired with a baseline's."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from random import sample

from ..data.errors import InputError, suggest
from ..data.files import digest
from ..data.items import Item
from ..data.profiles import is_embedded
from ..data.progress import note
from ..data.project import drafted_from
from ..data.readers.answers import content_id
from ..data.readers.read_options import ReadOptions, Record
from ..data.rows import OptionalName, Row, normal_name
from ..data.scales import ERROR
from ..data.splits import is_picked
from ..metrics.correction import ErrorRates
from ..metrics.intervals import Estimate
from ..programs.assess import for_rows
from ..programs.gate_spec import other_model
from ..programs.intake import Intake, NoItems
from ..programs.metric import verdict_on
from ..programs.verdict import Verdict
from ..reports.measurement import JudgedOutput, Measurement, PassRate
from ..tracking.records import Version, live_number
from ..tracking.versions import Versions
from .approval import approved_judge
from .serving.approved_gate import expected_by
from .subject import CheckCache
from .version_diff import with_true_figures
from .workspace import Workspace

# Of the outputs that passed, and of those that failed, how many a check asks about again.
_PROBES = 10


def measure_outputs(
    space: Workspace,
    outputs: str | Path,
    *,
    against: str | Path | None = None,
    criteria: Sequence[str] = (),
    fail_under: float | Mapping[str, float] | None = None,
    fail_if_worse: bool = False,
    reading: ReadOptions | None = None,
    allow_missing: Collection[str] = (),
    contexts_differ: bool = False,
) -> dict[str, Measurement]:
    """Each criterion's pass rate on a file of outputs, raw and corrected for the judge's errors.

    `against` is a baseline's file, paired by id. `fail_under` is a floor for every criterion, or
    floors by name, where "" stands for the others. `passed` tests those, and `fail_if_worse`,
    and is false if an output got no verdict. The last two arguments are as the command's options.
    """
    if fail_if_worse and not against:
        raise InputError("--fail-if-worse needs a baseline. Add --against FILE.")
    paths = [Path(each) for each in (outputs, against) if each]
    asked = [criteria] if isinstance(criteria, str) else criteria
    checks_all = fail_if_worse or _has_floor_for_all(fail_under)
    judges = _judges(space, asked, needs_all=checks_all)
    floors = _floors(fail_under, list(judges))
    if "output" in allow_missing:
        raise InputError("--allow-missing output: nothing is measured without one. Leave it out.")
    shapes = {name: version.judge.shape for name, version in judges.items()}
    reading, said = replace(reading or ReadOptions(), shapes=shapes), set[str]()
    # Every file is read before any call is paid for.
    read: dict[str, list[list[Row]]] = {}
    for at, (name, version) in enumerate(judges.items(), start=1):
        if checks_all or name in floors:
            _refuse_other_model(space, version)
        expected, habits = {name: expected_by(space, version)}, {**space.settings.labels.map}
        intake = Intake(expected, habits=habits, allowed=allow_missing, said=said)
        try:
            sides = [(path, read_outputs(intake, path, reading)) for path in paths]
        except NoItems as error:
            if asked or name in floors or (at == len(judges) and not read):
                raise
            if checks_all:
                raise InputError(f"{error} Or choose other criteria with --criterion.") from None
            note(f"Not measured: {error}")
            continue
        read[name] = paired(sides, contexts_differ=contexts_differ) if against else [sides[0][1]]
    names = [path.name for path in paths]
    names = names if len(set(names)) == len(names) else list(map(str, paths))
    found: dict[str, Measurement] = {}
    for name, files in read.items():
        version = with_true_figures(space, judges[name])
        every = [row for rows in files for row in rows]
        verdicts = iter(_verdicts(space, version, every, is_check=checks_all or name in floors))
        now, *old = (
            _pass_rate(space, version, file, rows, [next(verdicts) for _ in rows])
            for file, rows in zip(names, files, strict=True)
        )
        baseline, floor = next(iter(old), None), floors.get(name, floors.get(""))
        found[name] = Measurement(name, version.number, now, baseline, floor, fail_if_worse)
    return found


def _has_floor_for_all(given: float | Mapping[str, float] | None) -> bool:
    return "" in given if isinstance(given, Mapping) else given is not None


def _judges(space: Workspace, asked: Sequence[str], *, needs_all: bool) -> dict[str, Version]:
    """Unless some are `asked` for, every criterion that is live and passes or fails an output.

    With `needs_all`, only those are left out that the gate leaves out: retired and pairwise ones.
    """
    found: dict[str, Version] = {}
    left_out: dict[str, InputError] = {}
    for name in space.known_criteria(asked):
        try:
            version = approved_judge(space, name)
            if why := version.judge.shape.scale.why_no_sides(name):
                raise InputError(why)
            found[name] = version
        except InputError as error:
            if asked:
                raise
            events = Versions(space, name).events()
            retired = bool(events) and not live_number(events)
            if needs_all and not retired and space.project.described(name).scale != "pairwise":
                commit = "" if events else " Then commit judges/."
                raise InputError(f"{error}{commit} Or check others with --criterion.") from None
            left_out[name] = error
    for name, error in left_out.items():
        if not found:
            raise error
        note(f"Not measured: the judge of `{name}`. {error}")
    return found


def _refuse_other_model(space: Workspace, version: Version) -> None:
    """A server may answer to any name with the one model that it has."""
    if (served := space.settings.model.for_role("judge").name) != version.judge.model:
        raise InputError(other_model(version.criterion, version.number, version.judge, served))


def _floors(given: float | Mapping[str, float] | None, names: Sequence[str]) -> dict[str, float]:
    by_name = given if isinstance(given, Mapping) else {} if given is None else {"": given}
    floors = {normal_name(name): floor for name, floor in by_name.items()}
    for name, floor in floors.items():
        if name and name not in names:
            raise InputError(
                f"--fail-under names `{name}`, which is not measured.{suggest(name, names)} "
                f"Choose from {', '.join(names)}."
            )
        if not 0 <= floor <= 1:
            raise InputError(f"A floor of {floor:g} is out of range. Write 80% as 0.8.")
    return floors


def _verdicts(
    space: Workspace, version: Version, rows: list[Row], *, is_check: bool
) -> list[Verdict]:
    """A check takes cached verdicts only if the model still gives a sample of them."""
    judge, name, pool = version.judge, version.criterion, copy(space.pool)

    def ask(some: list[Row]) -> list[Verdict]:
        model = pool.frozen(judge.model, judge.parameters)
        return for_rows(lambda r: verdict_on(judge, model, r.context, r.output), model, some, name)

    if not is_check or is_embedded(judge.model):
        return ask(rows)
    pool.cache = check = CheckCache(pool.cache, f"outputs for {name}")
    # Stored, since a run that is stopped halfway leaves the replies of two models in the cache.
    doubt = f"the model of {name} has changed"
    check.trusting = not space.pool.cache.get(doubt)
    found = ask(rows)
    if check.trusting:
        check.trusting, sides = False, dict[bool, list[int]]()
        for at, (row, verdict) in enumerate(zip(rows, found, strict=True)):
            if row.output.strip() and verdict.label != ERROR:
                sides.setdefault(judge.shape.scale.passes(verdict.label), []).append(at)
        probes = [at for side in sides.values() for at in sample(side, min(_PROBES, len(side)))]
        again = dict(zip(probes, ask([rows[at] for at in probes]), strict=True))
        if any(now.label not in (found[at].label, ERROR) for at, now in again.items()):
            space.pool.cache.put(doubt, "yes")
            note(f"`{judge.model}` now gives other verdicts than the cache has. Asking for all.")
            again = dict(enumerate(ask(rows)))
        found = [again.get(at, verdict) for at, verdict in enumerate(found)]
    if all(verdict.label != ERROR for verdict in found):
        space.pool.cache.put(doubt, "")
        check.end()
    return found


def _pass_rate(
    space: Workspace, version: Version, file: str, rows: list[Row], verdicts: list[Verdict]
) -> PassRate:
    scale, people = version.judge.shape.scale, peoples_labels(space, version, rows)
    outputs = [
        JudgedOutput(row.id, row.cluster, row.output, found, scale.passes(found.label), said)
        for row, found, said in zip(rows, verdicts, people, strict=True)
    ]
    return PassRate(file, outputs, _error_rates(version))


def _error_rates(version: Version) -> ErrorRates:
    measured = version.test.metrics if version.test else dict[str, Estimate]()
    return ErrorRates.of(version.confusion or {}, version.judge.shape.scale, measured)


_NO_ID = "(none)"


class _Output(Item):
    criterion: OptionalName = None
    group: OptionalName = None


def read_outputs(intake: Intake, path: Path, reading: ReadOptions) -> list[Row]:
    """For an intake of one judge. Rows that name another criterion are left out.

    An output with no id gets the one that `labels add` would give. Each gets a label only because
    a row needs one.
    """
    ((criterion, expected),) = intake.judges.items()
    shape, rows, places = expected.shape, list[Row](), dict[str, str]()
    shared = {"criterion": criterion, "rart_shape": shape, "label": shape.scale.labels[-1]}

    def with_id(record: Record, _: str) -> Record:
        return record | {"id": _NO_ID} if record.get("id") in (None, "") else record

    for found in intake.read(path, replace(reading, criterion=criterion), _Output, with_id):
        item = found.row
        fields = {"id": item.id, "context": item.context, "output": item.output or ""}
        if item.id == _NO_ID:
            fields["id"] = content_id(fields)
        elif places.setdefault(item.id, found.place) is not found.place:
            raise InputError(
                f"{found.place}: the id `{item.id}` is also in {places[item.id]}. "
                "Give each output an id of its own, or name another column with --map id=COLUMN."
            )
        rows.append(Row.model_validate(shared | fields | {"group": item.group}))
    return rows


def paired(sides: Sequence[tuple[Path, list[Row]]], *, contexts_differ: bool) -> list[list[Row]]:
    """The rows of a file and of its baseline, with one id for the two outputs of one input."""
    (first, _), (second, _) = sides
    new, old = (_with_ids_of_inputs(*side) for side in sides)
    before = {row.id: row for row in old}
    pairs = [(row, before[row.id]) for row in new if row.id in before]
    if not pairs:
        raise InputError(
            f"{first} and {second} have no id in common: one begins with `{new[0].id}`, and "
            f"the other with `{old[0].id}`. Run both versions of the app on the same inputs."
        )
    apart = [a.id for a, b in pairs if a.context != b.context and not _same_text(a, b)]
    if apart and not contexts_differ and not _share_an_input(pairs):
        raise InputError(
            f"{first} and {second} have different contexts under {len(apart):,} id(s), such as "
            f"`{apart[0]}`. Run both versions of the app on the same inputs, with the same ids. "
            "If the app makes the context itself, as by retrieval, add --contexts-differ."
        )
    return [new, old]


def _with_ids_of_inputs(path: Path, rows: Sequence[Row]) -> list[Row]:
    """An id that rart gave is made from the output too, and would pair only what did not change."""
    found, seen = list[Row](), Counter[str]()
    for row in rows:
        if row.id == _text(row):
            if not row.context:
                raise InputError(
                    f"{path} has outputs with no id, and no context of their own to pair them by. "
                    "Give each an `id` that is the same in both files, or give --map id=COLUMN."
                )
            seen[name := _input(row)] += 1
            row = row.model_copy(update={"id": name + f"-{seen[name]}" * (seen[name] > 1)})
        found.append(row)
    return found


def _same_text(a: Row, b: Row) -> bool:
    """Whether the contexts differ in white space alone, as after a trip through another format."""
    return bool(a.context and b.context) and a.subject == b.subject


def _share_an_input(pairs: Sequence[tuple[Row, Row]]) -> bool:
    """Whether a part of the context tells the items apart and is the same in each pair.

    A question is such a part, while the passages that the app finds for it may change.
    """
    parts = [[r.context if isinstance(r.context, dict) else {} for r in pair] for pair in pairs]
    return any(
        all(key in a and a[key] == b.get(key) for a, b in parts)
        and len({digest(a[key]) for a, _ in parts}) > len(parts) / 2
        for key in parts[0][0]
    )


def peoples_labels(space: Workspace, version: Version, rows: Sequence[Row]) -> list[bool | None]:
    """For each output, whether people passed it, if a label of it can show the judge's errors.

    A picked row is no random sample, and the judge looks too good on one that it learned from.
    """
    name, scale = version.criterion, version.judge.shape.scale
    labelled = [row for row in space.benchmark if row.criterion == name and not row.by_model]
    drafted, texts = drafted_from(space.project, name), [_text(row) for row in rows]
    now, present = set(map(_input, rows)), set(texts)
    # Labels of another version of the app match only the outputs that it left as they were.
    stale = any(_input(row) in now and _text(row) not in present for row in labelled)
    fair = (
        row
        for row in labelled
        if not is_picked(row) and not (stale and _input(row) in now)
        if row.split == "test"
        or _rated_since(row, version.created)
        or not (version.tuned or row.id in drafted)
    )
    usable: dict[str, list[bool]] = {}
    for row in fair:
        usable.setdefault(_text(row), []).append(scale.passes(row.label))
    # Each label counts for one copy of a repeated output.
    return [usable[text].pop() if usable.get(text) else None for text in texts]


def _text(row: Row) -> str:
    return content_id(row.packed)


def _input(row: Row) -> str:
    """What stays the same when another version of the app answers."""
    return row.subject[:12] if row.context and row.id.startswith(_text(row)) else row.id


def _rated_since(row: Row, moment: str) -> bool:
    with suppress(ValueError, TypeError):
        times = (str(getattr(rating, "rated_at", "")) for rating in row.ratings or ())
        return min(map(datetime.fromisoformat, times)) > datetime.fromisoformat(moment)
    return False
