"""Rows, the benchmark, settings and the project folder."""

import os

from .errors import InputError, RartError, Stopped

__all__ = ["InputError", "RartError", "Stopped"]


# Every other package imports this one before it loads MLflow, DSPy or the Hub client, each of
# which calls home unless told not to.
for _name, _value in {
    "DO_NOT_TRACK": "true",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_UPDATE_DOWNLOAD_COUNTS": "0",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
}.items():
    os.environ.setdefault(_name, _value)
