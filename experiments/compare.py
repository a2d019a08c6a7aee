"""Tuning runs side by side."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from ..data.errors import InputError
from ..reports.results import HEADLINE
from ..tracking.store import Store

RECENT = 10


def compare_runs(store: Store, asked: Sequence[str]) -> list[dict[str, Any]]:
    """The runs whose ids start as asked, or the latest ones."""
    runs = store.runs("tune")
    if not runs:
        raise InputError("This project has no tuning run yet. Make one with `rart tune`.")
    chosen = [named_run(runs, start) for start in asked] or runs[-RECENT:]
    return [_described(store, run) for run in chosen]


def named_run(runs: Sequence[Any], start: str) -> Any:
    found = [run for run in runs if run.info.run_id.startswith(start) or run.info.run_name == start]
    if len(found) != 1:
        raise InputError(
            f"`{start}` names {len(found)} tuning runs. Give an id from `rart compare`."
        )
    return found[0]


def _described(store: Store, run: Any) -> dict[str, Any]:
    info = run.info
    summary = store.summary(info.run_id) or _from_metrics(run) if info.status == "FINISHED" else {}
    return {
        "run_id": info.run_id,
        "name": info.run_name,
        "status": info.status,
        "started": datetime.fromtimestamp(info.start_time / 1000, UTC).isoformat(
            timespec="seconds"
        ),
        "parameters": run.data.params,
        "metrics": run.data.metrics,
        **{key: summary.get(key) for key in ("version", "stopped", "before", "after", "gain")},
    }


def _from_metrics(run: Any) -> dict[str, Any]:
    """What the run itself holds of a summary that is lost: the values, with no intervals."""
    metrics: dict[str, float] = run.data.metrics
    tags: dict[str, str] = run.data.tags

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
