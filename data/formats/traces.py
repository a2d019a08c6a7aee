"""People's assessments on MLflow traces."""

import importlib
import os
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from pydantic_core import to_jsonable_python

from ..errors import InputError
from ..read_options import Record
from ..rows import Context
from .assessed import Assessed, Form
from .turns import context_of, output_of


def assessed(experiment: str) -> Iterator[tuple[str, Assessed]]:
    client: Any = importlib.import_module("mlflow").MlflowClient
    if not os.environ.get("MLFLOW_TRACKING_URI"):
        raise InputError("Set MLFLOW_TRACKING_URI to the store that holds the traces.")
    if (found := client().get_experiment_by_name(experiment)) is None:
        raise InputError(f"MLFLOW_TRACKING_URI has no experiment `{experiment}`. Give its name.")
    token = None
    while True:
        page = client().search_traces(locations=[found.experiment_id], page_token=token)
        for trace in page:
            forms = _forms(trace)
            left_out = [] if forms else ["no person assessed the trace"]
            yield (
                f"trace {trace.info.trace_id}",
                Assessed(_item(trace), forms, left_out, exact=True),
            )
        if not (token := page.token):
            return


def assessments(trace: Any) -> list[Record]:
    """A record for each person's assessment, whose name is its criterion."""
    item = _item(trace)
    return [
        item | form.more | {"criterion": name, "label": value}
        for form in _forms(trace)
        for name, value in form.choices.items()
    ]


def traced_item(inputs: Any, outputs: Any) -> tuple[Context, str]:
    """The context and the output. A scorer may be given objects that a trace would hold as JSON."""
    inputs, outputs = (
        to_jsonable_python(value, inf_nan_mode="null", fallback=_plain)
        for value in (inputs, outputs)
    )
    return context_of(inputs), output_of(outputs)


def _plain(value: Any) -> Any:
    convert = getattr(value, "to_dict", None) or getattr(value, "tolist", None)
    return convert() if convert else str(value)


def _item(trace: Any) -> Record:
    utilities: Any = importlib.import_module("mlflow.genai.utils.trace_utils")
    context, output = traced_item(
        utilities.extract_inputs_from_trace(trace), utilities.extract_outputs_from_trace(trace)
    )
    return {"id": trace.info.trace_id, "context": context, "output": output}


def _forms(trace: Any) -> list[Form]:
    """Each person's latest word under each name."""
    raters: dict[str, str] = {}
    for each in sorted(trace.info.assessments, key=lambda each: each.create_time_ms or 0):
        if each.source.source_type == "HUMAN":
            raters[each.assessment_id] = each.source.source_id
        # An override that names no source is stored as a program's, by the name "default".
        elif each.overrides in raters and each.source.source_id == "default":
            raters[each.assessment_id] = raters[each.overrides]
    latest: dict[tuple[str, str], Form] = {}
    for each in sorted(trace.info.assessments, key=lambda each: each.last_update_time_ms or 0):
        if each.assessment_id in raters and each.valid is not False and each.feedback:
            rater = raters[each.assessment_id]
            at = datetime.fromtimestamp((each.last_update_time_ms or 0) / 1000, UTC)
            more = {"rater": rater, "rated_at": at.isoformat(timespec="milliseconds")}
            latest[each.name, rater] = Form(
                {each.name: each.value}, more | {"rationale": each.rationale}
            )
    return list(latest.values())
