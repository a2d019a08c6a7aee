"""How far retries raise the pass rate, and at what cost, for each of several generators."""

import heapq
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random
from typing import Any

from ..data.items import Decision, Item
from ..data.readers.read_options import ReadOptions
from ..lifecycle.workspace import Workspace
from ..metrics.intervals import rate
from ..models.ledger import Ledger
from ..models.loop import run_each
from ..programs.gate_spec import GateSpec, Writer
from ..reports.results import usage_metrics
from ..reports.retries import advice, retries_answer, retries_report

# A budget is enough if all further retries would serve no more than this share of the items.
ENOUGH = 0.01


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
) -> dict[str, Any]:
    retries, generators = spec.settings.retries, contenders(spec)
    parameters = {"items": len(items), "retries": retries, "judges": spec.described}
    found: dict[str, Any] = {}
    with (
        space.store.run("retries", "retries", parameters) as run,
        Ledger(max_calls).open() as ledger,
    ):
        for name, each in generators.items():
            writer = each.writer.function or each.models.for_role("generator").name
            with space.store.run("generator", name, {"generator": writer}, run) as child:
                found[name] = _summary(_traces(each, items, name), retries)
                for point in found[name]["curve"]:
                    names = ("pass_rate", "calls_per_served", "cost_per_served")
                    child.metrics({key: point[key] for key in names}, point["retries"])
                child.metrics({"suggested_retries": found[name]["suggested_retries"]})
                if curve := found[name]["curve"]:
                    child.describe(advice(found[name]), curve[-1]["pass_rate"], "pass_rate")
        summary = {"run_id": run.id, **parameters, "generators": found}
        summary["answer"] = retries_answer(found)
        run.describe(retries_answer(found))
        summary |= ledger.summary(("judge", "generator"))
        run.metrics(usage_metrics(ledger))
        return summary | {"report": space.store.publish(run, summary, retries_report(summary))}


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

        return run_each(traced, items, spec.width, title)


def _summary(traces: Sequence[Trace], retries: int) -> dict[str, Any]:
    errors = [trace.decision.cause for trace in traces if trace.decision.outcome == "error"]
    # An item in error is not served. It is likeliest to be one that needed retries, so leaving it
    # out would flatter the generator.
    counted = [trace for trace in traces if trace.spent]
    curve = [_point(counted, budget) for budget in range(retries + 1)] if counted else []
    enough = (p for p in curve if curve[-1]["served"] - p["served"] <= ENOUGH * len(counted))
    return {
        "n": len(counted),
        "blocked": len(traces) - len(counted),
        "errors": len(errors),
        "first_error": next(iter(errors), None),
        "suggested_retries": next((point["retries"] for point in enough), None),
        "levelled": levelled([point["pass_rate"] for point in curve]),
        "curve": curve,
    }


def levelled(rates: Sequence[float]) -> bool:
    """Whether next to nothing is left to serve, or the last retries tried added next to nothing.

    Those are the last third, and at least two: a slow climb adds little at any one step.
    """
    last = max(2, math.ceil((len(rates) - 1) / 3))
    if rates and 1 - rates[-1] <= ENOUGH + 1e-9:
        return True
    return len(rates) > last and rates[-1] - rates[-1 - last] <= ENOUGH + 1e-9


def _point(traces: Sequence[Trace], budget: int) -> dict[str, Any]:
    """What a gate with this many retries would have done: the same, cut short."""
    served = sum(t.decision.output is not None and len(t.spent) <= budget + 1 for t in traces)
    spent = [trace.spent[: budget + 1][-1] for trace in traces]
    costs = [cost for _, cost in spent if cost is not None]
    passed = rate(served / len(traces), len(traces))
    return {
        "retries": budget,
        "served": served,
        "pass_rate": passed.value,
        "low": passed.low,
        "high": passed.high,
        "calls_per_served": sum(calls for calls, _ in spent) / served if served else None,
        "cost_per_served": sum(costs) / served if served and len(costs) == len(spent) else None,
    }
