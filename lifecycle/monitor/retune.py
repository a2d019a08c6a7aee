"""A tune after a week that drifted."""

from dataclasses import replace

from ...data.benchmark import data_digest
from ...data.errors import InputError
from ...data.files import digest
from ...data.readers.read_options import Record
from ...tracking.versions import live_number
from ..tuning.plan import plan_tune
from ..tuning.tune import tune
from ..workspace import Workspace
from .week import Week


def retune_week(space: Workspace, week: Week, criterion: str, earlier: Record | None) -> Record:
    """`earlier` is this week's last retune, which stands if nothing has changed since."""
    try:
        plan = plan_tune(space, criterion, "rart", 0, space.settings.tune)
    except InputError as error:
        return {"unfinished": [f"It cannot be retuned. {error}"]}
    basis = digest([data_digest(space.rows(criterion)), plan.guideline, plan.settings.model_dump()])
    if earlier and earlier.get("basis") == basis and not earlier["unfinished"]:
        return earlier | {"live": live_number(space.versions(criterion, update=False).events())}
    ours = frozenset(each.row.id for each in week.panels)
    return tune(space, replace(plan, new_week=ours)) | {"basis": basis}
