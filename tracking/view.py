"""A saved view of MLflow's run list, which by default shows no figure and no description."""

import json
import time
from typing import Any

KEY = "rart"
_TAG = f"mlflow.sharedViewState.{KEY}"
_DESCRIPTION = "attributes.`Description`"
_MOST_COLUMNS = 20


def show_column(client: Any, experiment: str, metric: str) -> None:
    """Have the view show a metric. A view that a person has saved over is theirs, and stays."""
    stored = client.get_experiment(experiment).tags.get(_TAG)
    columns: list[str]
    try:
        columns = json.loads(json.loads(stored)["state"])["selectedColumns"] if stored else []
    except (ValueError, KeyError, TypeError):
        return
    if (column := f"metrics.`{metric}`") not in columns:
        kept = [each for each in columns if each != _DESCRIPTION][-_MOST_COLUMNS:]
        state = {"selectedColumns": [*kept, column, _DESCRIPTION]}
        view = {"name": "Scores", "createdAt": int(time.time() * 1000), "state": json.dumps(state)}
        client.set_experiment_tag(experiment, _TAG, json.dumps(view))


def run_list(client: Any, experiment: str) -> str:
    """The run list's address within the UI: in the view, once a run has made it."""
    saved = _TAG in client.get_experiment(experiment).tags
    return f"#/experiments/{experiment}/runs" + f"?viewStateShareKey={KEY}" * saved
