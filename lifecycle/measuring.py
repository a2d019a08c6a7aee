"""Measuring an app's outputs with the approved judges."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ..data.answers import why_no_sides
from ..data.errors import InputError, suggest
from ..data.progress import note
from ..data.read_options import ReadOptions
from ..data.rows import Row, normal_name
from ..data.unlabelled import NoItems
from ..metrics.correction import ErrorRates
from ..metrics.intervals import Estimate
from ..metrics.variety import nearest
from ..programs.assess import for_rows
from ..programs.clauses import standalone
from ..programs.frozen import Verdict
from ..reports.measurement import JudgedOutput, Measurement, PassRate
from ..tracking.versions import Version, Versions, live_number
from .approval import approved_judge
from .approved_gate import known_criteria
from .outputs import peoples_labels, read_outputs, with_shared_ids
from .workspace import Workspace


def measure_outputs(
    space: Workspace,
    outputs: str | Path,
    *,
    against: str | Path | None = None,
    criteria: Sequence[str] = (),
    fail_under: float | Mapping[str, float] | None = None,
    fail_if_worse: bool = False,
    reading: ReadOptions | None = None,
) -> dict[str, Measurement]:
    """Each criterion's pass rate on a file of outputs, raw and corrected for the judge's errors.

    `against` is a baseline's file, paired by id. `fail_under` is a floor for every criterion, or
    floors by name, where "" stands for the others. `passed` tests those, and `fail_if_worse`.
    """
    if fail_if_worse and not against:
        raise InputError("--fail-if-worse needs a baseline. Add --against FILE.")
    paths = [Path(each) for each in (outputs, against) if each]
    asked = [criteria] if isinstance(criteria, str) else criteria
    judges = _judges(space, asked)
    floors = _floors(fail_under, list(judges))
    # Every file is read before any call is paid for.
    read: dict[str, list[list[Row]]] = {}
    for at, name in enumerate(judges, start=1):
        try:
            sides = [read_outputs(space, path, name, reading or ReadOptions()) for path in paths]
        except NoItems as error:
            if asked or name in floors or (at == len(judges) and not read):
                raise
            note(f"Not measured: {error}")
            continue
        read[name] = with_shared_ids(list(zip(paths, sides, strict=True))) if against else sides
    names = [path.name for path in paths]
    names = names if len(set(names)) == len(names) else list(map(str, paths))
    found: dict[str, Measurement] = {}
    for name, sides in read.items():
        version = judges[name]
        rates = [_pass_rate(space, version, *side) for side in zip(names, sides, strict=True)]
        now, *old = _with_clauses(version.judge.rubric, rates)
        about = name, version.number, bool(version.judge.checks)
        floor = floors.get(name, floors.get(""))
        found[name] = Measurement(*about, now, next(iter(old), None), floor, fail_if_worse)
    return found


def _judges(space: Workspace, asked: Sequence[str]) -> dict[str, Version]:
    """Unless some are `asked` for, every criterion that is live and passes or fails an output."""
    names = known_criteria(space, asked)
    live = [name for name in names if asked or live_number(Versions(space, name).events())]
    found: dict[str, Version] = {}
    for name in live or names:
        version = approved_judge(space, name)
        if not (why := why_no_sides(name, version.judge.shape.scale)):
            found[name] = version
        elif asked or (name == live[-1] and not found):
            raise InputError(why)
    for name in names:
        if name not in found:
            why = "it neither passes nor fails an output" if name in live else "none is approved"
            note(f"Not measured: the judge of `{name}`, since {why}.")
    return found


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


def _pass_rate(space: Workspace, version: Version, file: str, rows: list[Row]) -> PassRate:
    judge, people = version.judge, peoples_labels(space, version, rows)
    model, scale = space.pool.frozen(judge.model, judge.parameters), judge.shape.scale

    async def verdict(row: Row) -> Verdict:
        return await judge.verdict(model, row.context, row.output)

    verdicts = for_rows(verdict, model, rows, f"{version.criterion}: {file}")
    outputs = [
        JudgedOutput(row.id, row.cluster, row.output, found, scale.passes(found.label), said)
        for row, found, said in zip(rows, verdicts, people, strict=True)
    ]
    return PassRate(file, outputs, _error_rates(version))


def _error_rates(version: Version) -> ErrorRates:
    stored: Mapping[str, Mapping[str, float]] = (version.test or {}).get("metrics") or {}
    measured = {name: Estimate(m["value"], m["low"], m["high"]) for name, m in stored.items()}
    return ErrorRates.of(version.confusion or {}, version.judge.shape.scale, measured)


def _with_clauses(rubric: str, sides: Sequence[PassRate]) -> list[PassRate]:
    """A failure that cites no clause gets the nearest to its reason, the same on either side."""
    clauses, failures = list(standalone(rubric)), (o for s in sides for o in s.outputs if o.failed)
    reasons = list({each.verdict.reason: None for each in failures if not each.verdict.clause})
    places = [0] * len(reasons) if len(clauses) == 1 else nearest(reasons, clauses)
    matched = {r: clauses[at] for r, at in zip(reasons, places, strict=True) if at is not None}

    def cited(each: JudgedOutput) -> JudgedOutput:
        clause = each.verdict.clause or matched.get(each.verdict.reason)
        return replace(each, verdict=replace(each.verdict, clause=clause)) if each.failed else each

    return [replace(side, outputs=list(map(cited, side.outputs))) for side in sides]
