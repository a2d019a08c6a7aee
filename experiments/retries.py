"""How far retries raise the pass rate, and at what cost, for each of several generators."""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random

from ..data.items import Decision, Item
from ..data.readers.read_options import ReadOptions
from ..lifecycle.workspace import Workspace
from ..metrics.intervals import rate
from ..models.ledger import Ledger
from ..models.loop import run_each
from ..programs.gate_spec import GateSpec, Writer
from ..reports.results import usage, usage_metrics
from ..reports.retries import Point, Retried, RetriesStudy, retries_report


@dataclass(frozen=True)
class Trace:
    """An item's decision, and the calls and cost from a cold cache up to each attempt."""

    decision: Decision
    spent: list[tuple[int, float | None]]


def contenders(spec: GateSpec) -> dict[str, GateSpec]:
    """The gate with each of `[gate.generators]`, or else with its own generator."""
    found = {
        name: replace(
            spec,
            models=spec.models.model_copy(update={"generator": own}),
            writer=Writer.read(own.generator, spec.root) if own.generator else spec.writer,
        )
        for name, own in spec.settings.generators.items()
    }
    return found or {spec.writer.function or spec.models.for_role("generator").name: spec}


def draw(spec: GateSpec, path: Path, count: int, reading: ReadOptions) -> list[Item]:
    """A sample that is the same each time, from a file of any length."""
    dice = Random(0)
    items = (found.row for found in spec.read_items(path, reading))
    return heapq.nsmallest(count, items, key=lambda _: dice.random())


def retries_study(
    space: Workspace, spec: GateSpec, items: Sequence[Item], max_calls: int | None = None
) -> RetriesStudy:
    retries, generators = spec.settings.retries, contenders(spec)
    parameters = {"items": len(items), "retries": retries, "judges": spec.described}
    found: dict[str, Retried] = {}
    with (
        space.store.run("retries", "retries", parameters) as run,
        Ledger(max_calls).open() as ledger,
    ):
        for name, each in generators.items():
            writer = each.writer.function or each.models.for_role("generator").name
            with space.store.run("generator", name, {"generator": writer}, run) as child:
                found[name] = own = _summary(_traces(each, items, name), retries)
                for point in own.curve:
                    names = ("pass_rate", "calls_per_served", "cost_per_served")
                    child.metrics({key: vars(point)[key] for key in names}, point.retries)
                child.metrics({"suggested_retries": own.suggested_retries})
                if own.curve:
                    child.describe(own.advice, own.curve[-1].pass_rate, "pass_rate")
        used = usage(ledger, ("judge", "generator"))
        study = RetriesStudy(run.id, len(items), retries, spec.described, found, used)
        run.describe(study.answer)
        run.metrics(usage_metrics(ledger))
        report = space.store.publish(run, study.as_json(), retries_report(study))
        return replace(study, report=report)


def _traces(spec: GateSpec, items: Sequence[Item], title: str) -> list[Trace]:
    with spec.pool() as pool:
        gate = spec.build(pool)

        async def traced(item: Item) -> Trace:
            spent: list[tuple[int, float | None]] = []
            with Ledger().open() as own:
                decision = await gate.decide(
                    item, after_attempt=lambda: spent.append((own.asked, own.full_cost))
                )
            if decision.outcome == "error":
                # The call that failed was made too.
                spent.append((own.asked, own.full_cost))
            return Trace(decision, spent)

        return run_each(traced, items, spec.width, title, unit="item")


def _summary(traces: Sequence[Trace], retries: int) -> Retried:
    errors = [trace.decision.cause for trace in traces if trace.decision.outcome == "error"]
    # An item in error is not served. It is likeliest to be one that needed retries, so leaving it
    # out would flatter the generator.
    counted = [trace for trace in traces if trace.spent]
    curve = [_point(counted, budget) for budget in range(retries + 1)] if counted else []
    blocked = len(traces) - len(counted)
    return Retried(len(counted), blocked, len(errors), next(iter(errors), None), curve)


def _point(traces: Sequence[Trace], budget: int) -> Point:
    """What a gate with this many retries would have done: the same, cut short."""
    served = sum(t.decision.output is not None and len(t.spent) <= budget + 1 for t in traces)
    spent = [trace.spent[: budget + 1][-1] for trace in traces]
    costs = [cost for _, cost in spent if cost is not None]
    passed = rate(served / len(traces), len(traces))
    return Point(
        retries=budget,
        served=served,
        pass_rate=served / len(traces),
        low=passed.low,
        high=passed.high,
        calls_per_served=sum(calls for calls, _ in spent) / served if served else None,
        cost_per_served=sum(costs) / served if served and len(costs) == len(spent) else None,
    )
