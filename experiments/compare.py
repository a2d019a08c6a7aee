"""Tuning runs side by side."""

from collections.abc import Sequence
from typing import Any

from ..data.errors import InputError
from ..reports.results import HEADLINE
from ..tracking.store import RunRecord, Store

RECENT = 10


def compare_runs(store: Store, asked: Sequence[str]) -> list[dict[str, Any]]:
    """The runs whose ids start as asked, or the latest ones."""
    runs = store.records("tune")
    if not runs:
        raise InputError("This project has no tuning run yet. Make one with `rart tune`.")
    chosen = [named_run(runs, start) for start in asked] or runs[-RECENT:]
    return [_described(store, run) for run in chosen]


def named_run(runs: Sequence[RunRecord], start: str) -> RunRecord:
    found = [run for run in runs if run.id.startswith(start) or run.name == start]
    if len(found) != 1:
        raise InputError(
            f"`{start}` names {len(found)} tuning runs. Give an id from `rart compare`."
        )
    return found[0]


def _described(store: Store, run: RunRecord) -> dict[str, Any]:
    summary = store.summary(run.id) or _from_metrics(run) if run.finished else {}
    return {
        "run_id": run.id,
        "name": run.name,
        "status": run.status,
        "started": run.started.isoformat(timespec="seconds"),
        "parameters": run.parameters,
        "metrics": run.metrics,
        **{key: summary.get(key) for key in ("version", "stopped", "before", "after", "gain")},
    }


def _from_metrics(run: RunRecord) -> dict[str, Any]:
    """What the run itself holds of a summary that is lost: the values, with no intervals."""
    metrics: dict[str, float] = run.metrics
    tags: dict[str, str] = run.tags

    def figure(key: str) -> dict[str, float | None]:
        return {"value": metrics.get(key), "low": None, "high": None}

    found: dict[str, Any] = {
        "version": int(tags["version"]) if "version" in tags else None,
        "stopped": tags.get("stopped"),
    }
    if "test_gain_score" in metrics:
        for side in ("before", "after"):
            found[side] = {name: figure(f"test_{side}_{name}") for name in HEADLINE}
        found["gain"] = {"score": figure("test_gain_score") | {"p": metrics.get("test_gain_p")}}
    return found
