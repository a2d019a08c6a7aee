"""Tunes under other settings than rart.toml's, one or several."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..data.errors import Stopped
from ..data.progress import note
from ..lifecycle.tuning.plan import Plan, plan_tune
from ..lifecycle.tuning.tune import Variant, tune
from ..lifecycle.workspace import Workspace
from ..metrics.measures import measures
from ..models.ledger import Ledger
from ..optimizers.record import Method
from ..reports.swept import Swept
from ..reports.tuned import Tuned
from ..reports.wording import assigned
from .overrides import METHOD, SEED, with_overrides


@dataclass(frozen=True)
class Prepared:
    """A tune that has been checked, with a workspace on its own settings."""

    space: Workspace
    plan: Plan
    overrides: Mapping[str, object]


def prepare(
    space: Workspace,
    criterion: str,
    overrides: Mapping[str, object],
    method: Method = "rart",
    seed: int = 0,
    from_version: int | None = None,
) -> Prepared:
    """No call is made. With overrides the workspace is a new one, which the tune closes."""
    varied = space
    if overrides:
        varied = Workspace(
            replace(space.project, settings=with_overrides(space.settings, overrides))
        )
        vars(varied).update(benchmark=space.benchmark, store=space.store)
    chosen: dict[str, Any] = {METHOD: method, SEED: seed, **overrides}
    settings = varied.settings.tune
    plan = plan_tune(varied, criterion, chosen[METHOD], chosen[SEED], settings, from_version)
    return Prepared(varied, plan, overrides)


def tune_once(space: Workspace, one: Prepared, max_calls: int | None = None) -> Tuned:
    """A judge with another model or other parameters than the project's is a trial.

    As a version, it would look to the next command as if rart.toml had changed.
    """
    if one.space is space:
        return tune(space, one.plan, max_calls)
    with one.space as varied:
        ours, theirs = (s.frozen(one.plan.start, one.plan.criterion) for s in (space, varied))
        return tune(varied, one.plan, max_calls, Variant(one.overrides, trial=ours != theirs))


def sweep(space: Workspace, runs: Sequence[Prepared], max_calls: int | None = None) -> Swept:
    """Trials of one criterion under one parent run. One that stops does not stop the others."""
    criterion = runs[0].plan.criterion
    values = {key: [str(run.overrides[key]) for run in runs] for key in runs[0].overrides}
    parameters = {f"set.{key}": ", ".join(dict.fromkeys(each)) for key, each in values.items()}
    parameters |= {"criterion": criterion, "runs": str(len(runs))}
    done: list[Tuned] = []
    stopped: list[str] = []
    with space.store.run("sweep", f"{criterion} sweep", parameters) as run, Ledger().open() as used:
        for at, one in enumerate(runs):
            note(f"Run {at + 1} of {len(runs)}: {assigned(one.overrides)}")
            share = max_calls and (max_calls - used.calls) // (len(runs) - at)
            try:
                with one.space as varied:
                    done.append(tune(varied, one.plan, share, Variant(one.overrides, True, run)))
            except Stopped as error:
                stopped.append(f"{assigned(one.overrides)}: {error}")
        result = Swept(run.id, tuple(done), tuple(stopped))
        run.json("summary.json", {"format": 1, **result.as_json()})
        name = measures(space.project.shape(criterion).scale).headline
        run.describe(result.answer, result.leaders[0].headline if result.leaders else None, name)
    return result
