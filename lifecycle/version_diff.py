"""What a person sees before a version goes live."""

from dataclasses import dataclass, replace

from ..data.progress import note
from ..data.project import Lost
from ..metrics.alignment import Outcome, uneven
from ..metrics.intervals import estimates, paired
from ..optimizers.examples import quoted_rows
from ..reports.before_after import Figures
from ..reports.wording import interval, probability, rubric_diff
from ..tracking.records import Version
from ..tracking.versions import Versions
from .candidates import chosen_parameters
from .workspace import Workspace


@dataclass(frozen=True)
class Comparison:
    """A version against another. The figures are from the test rows that both were measured on."""

    old: Version
    new: Version
    diff: str
    figures: Figures | None
    warnings: list[str]

    def as_json(self) -> dict[str, object]:
        unmeasured = {"n": 0, "before": None, "after": None, "gain": None}
        return {
            "version": self.new.number,
            "against": self.old.number,
            "diff": self.diff,
            **(vars(self.figures) if self.figures else unmeasured),
            "warnings": self.warnings,
        }


def baseline(versions: Versions, version: Version) -> Version:
    """What `version` would replace: the approved one, or else the guideline as it came before."""
    if (live := versions.approved()) and live.number != version.number:
        return live
    earlier = [v for v in versions.all() if v.number < version.number]
    return next(
        (v for v in reversed(earlier) if not (v.changes or v.judge.cutoff or v.judge.checks)),
        version,
    )


def compare_versions(space: Workspace, criterion: str, old: Version, new: Version) -> Comparison:
    versions = Versions(space, criterion)
    old, new = (with_true_figures(space, versions.with_latest_test(v)) for v in (old, new))
    names = f"version {old.number}", f"version {new.number}"
    diff = rubric_diff(old.judge.rubric, new.judge.rubric, *names)
    warnings = [*new.conflicts, *quoted_rows(new.judge.rubric)]
    settings = [(v.judge.model, chosen_parameters(v.judge)) for v in (old, new)]
    if settings[0] != settings[1]:
        old_model, new_model = (f"{name} {parameters}" for name, parameters in settings)
        warnings.append(f"The model changes from {old_model} to {new_model}.")
    if not old.judge.set_up_like(new.judge):
        warnings.append("The criterion's inputs, scale, template or program change.")
    if old.judge.form != new.judge.form:
        calls = (len(v.judge.checks) or 1 for v in (old, new))
        warnings.append(
            f"The form changes from {old.judge.form} to {new.judge.form}: "
            "an item took {} call(s), and now takes {}.".format(*calls)
        )
    elif old.judge.checks and old.judge.cutoffs != new.judge.cutoffs:
        warnings.append("The clauses' cutoffs change.")
    if old.judge.cutoff != new.judge.cutoff:
        was, now = (
            probability(v.judge.cutoff.value) if v.judge.cutoff else "none" for v in (old, new)
        )
        warnings.append(f"The cutoff changes from {was} to {now}.")
    if criterion not in space.project.guidelines():
        warnings.append(f"`{criterion}` has no guideline file.")
    elif new.guideline != space.project.guideline(criterion):
        warnings.append(f"Version {new.number} was made from an earlier text of the guideline.")
    warnings += [
        f"Version {number} is not measured on the test split. "
        f"To measure it: rart evaluate {criterion} --version {number}"
        for number in sorted({version.number for version in (old, new) if not version.test})
    ]
    scale = new.judge.shape.scale
    if not (old.test and new.test) or old.number == new.number or old.judge.shape.scale != scale:
        return Comparison(old, new, diff, None, warnings)
    rows = [row for row in space.benchmark if row.criterion == criterion]
    sides: list[list[Outcome]] = []
    for version, test in ((old, old.test), (new, new.test)):
        number = version.number
        try:
            sides.append(versions.test_result(version).weighted(rows))
        except Lost as error:
            warnings.append(
                f"Version {number} scored {interval(test.metrics['score'])} on {test.n} test "
                f"rows, which cannot be compared one by one: {error} "
                f"To measure it again: rart evaluate {criterion} --version {number}"
            )
    if len(sides) < 2:
        return Comparison(old, new, diff, None, warnings)
    shared = {(o.id, o.human) for o in sides[0]} & {(o.id, o.human) for o in sides[1]}
    before, after = ([o for o in side if (o.id, o.human) in shared] for side in sides)
    weights = space.settings.tune.weights
    was, now = (estimates(side, weights, scale=scale) for side in (before, after))
    figures = Figures(len(shared), was, now, paired(before, after, weights, scale=scale))
    warnings += figures.cautions(space.settings.tune.min_recall)
    if errors := new.test.errors:
        warnings.append(f"Version {new.number} left {errors} test row(s) in ERROR.")
    return Comparison(old, new, diff, figures, warnings)


def with_true_figures(space: Workspace, version: Version) -> Version:
    """Earlier releases did not weight a weekly sample's rows, and their figures flatter the judge.

    Such figures are worked out again from their run's verdicts, or dropped if those are lost.
    """
    if not version.test or version.test.weighted:
        return version
    name, ids = version.criterion, set(version.test_ids)
    rows = [row for row in space.benchmark if row.criterion == name and row.split == "test"]
    if not uneven(row for row in rows if row.id in ids or not ids):
        return version
    try:
        outcomes = Versions(space, name).test_result(version).weighted(rows)
    except Lost:
        note(
            f"The test figures of version {version.number} of `{name}` did not weight the weekly "
            f"sample, so they are not used. Measure it again: rart evaluate {name} "
            f"--version {version.number}"
        )
        return replace(version, test=None, confusion=None, test_ids=())
    found = estimates(outcomes, space.settings.tune.weights, scale=version.judge.shape.scale)
    return replace(version, test=replace(version.test, metrics=found, weighted=True))
