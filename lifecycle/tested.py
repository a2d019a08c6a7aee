"""A version's test figures, as they can be relied on."""

from dataclasses import replace

from ..data.progress import note
from ..data.project import Lost
from ..metrics.alignment import uneven
from ..metrics.measures import measures
from ..reports.results import as_json, stored_outcomes
from ..tracking.versions import Version, Versions
from .workspace import Workspace


def with_true_figures(space: Workspace, version: Version) -> Version:
    """Earlier releases did not weight a weekly sample's rows, and their figures flatter the judge.

    Such figures are worked out again from their run's verdicts, or dropped if those are lost.
    """
    if not version.test or version.test.get("weighted"):
        return version
    name, ids = version.criterion, set(version.test_ids)
    rows = [row for row in space.benchmark if row.criterion == name and row.split == "test"]
    if not uneven(row for row in rows if row.id in ids or not ids):
        return version
    try:
        outcomes = stored_outcomes(Versions(space, name).test_result(version), rows)
    except Lost:
        note(
            f"The test figures of version {version.number} of `{name}` did not weight the weekly "
            f"sample, so they are not used. Measure it again: rart evaluate {name} "
            f"--version {version.number}"
        )
        return replace(version, test=None, confusion=None, test_ids=())
    found = measures(version.judge.shape.scale).estimates(outcomes, space.settings.tune.weights)
    return replace(version, test=version.test | {"metrics": as_json(found), "weighted": True})
