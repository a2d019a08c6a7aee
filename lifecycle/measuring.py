"""Measuring an app's outputs with the approved judges."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ..data.errors import InputError, suggest
from ..data.progress import note
from ..data.readers.read_options import ReadOptions
from ..data.rows import Row, normal_name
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
from .comparison import with_true_figures
from .outputs import paired, peoples_labels, read_outputs
from .serving.approved_gate import expected_by, known_criteria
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
        now, *old = (_pass_rate(space, version, *side) for side in zip(names, files, strict=True))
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
    for name in known_criteria(space, asked):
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


def _pass_rate(space: Workspace, version: Version, file: str, rows: list[Row]) -> PassRate:
    judge, people = version.judge, peoples_labels(space, version, rows)
    model, scale = space.pool.frozen(judge.model, judge.parameters), judge.shape.scale

    async def verdict(row: Row) -> Verdict:
        return await verdict_on(judge, model, row.context, row.output)

    verdicts = for_rows(verdict, model, rows, f"{version.criterion}: {file}")
    outputs = [
        JudgedOutput(row.id, row.cluster, row.output, found, scale.passes(found.label), said)
        for row, found, said in zip(rows, verdicts, people, strict=True)
    ]
    return PassRate(file, outputs, _error_rates(version))


def _error_rates(version: Version) -> ErrorRates:
    measured = version.test.metrics if version.test else dict[str, Estimate]()
    return ErrorRates.of(version.confusion or {}, version.judge.shape.scale, measured)
