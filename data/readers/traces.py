"""The assessments on MLflow traces."""

import importlib
import os
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from pydantic_core import to_jsonable_python

from ..errors import InputError
from ..rows import Context
from .assessed import Assessed, Form
from .read_options import Record
from .turns import context_of, output_of


def assessed(experiment: str, steps: bool) -> Iterator[tuple[str, Assessed]]:
    """With `steps`, a child span that has feedback of its own is an item too."""
    client: Any = importlib.import_module("mlflow").MlflowClient
    if not os.environ.get("MLFLOW_TRACKING_URI"):
        raise InputError("Set MLFLOW_TRACKING_URI to the store that holds the traces.")
    if (found := client().get_experiment_by_name(experiment)) is None:
        raise InputError(f"MLFLOW_TRACKING_URI has no experiment `{experiment}`. Give its name.")
    token = None
    while True:
        page = client().search_traces(locations=[found.experiment_id], page_token=token)
        for trace in page:
            place, forms = f"trace {trace.info.trace_id}", _forms(trace)
            own = forms.pop(None, [])
            left_out = [] if own else ["no person assessed the trace"]
            if own or not (steps and forms):
                yield place, Assessed(_item(trace), own, left_out, exact=True)
            for span in trace.data.spans if steps else ():
                if span.span_id in forms:
                    context, output = traced_item(span.inputs, span.outputs)
                    item: Record = {"id": f"{trace.info.trace_id}/{span.span_id}"}
                    item |= {"context": context, "output": output}
                    yield (
                        f"{place}, span {span.name}",
                        Assessed(item, forms[span.span_id], exact=True),
                    )
        if not (token := page.token):
            return


def assessments(trace: Any) -> list[Record]:
    """A record for each person's assessment of the whole trace, whose name is its criterion."""
    item = _item(trace)
    return [
        item | form.more | {"criterion": name, "label": value}
        for form in _forms(trace).get(None, [])
        if form.by == "person"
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


def _forms(trace: Any) -> dict[str | None, list[Form]]:
    """Each giver's latest word under each name, by its child span. None is the whole trace."""
    raters: dict[str, str] = {}
    for each in sorted(trace.info.assessments, key=lambda each: each.create_time_ms or 0):
        if each.source.source_type == "HUMAN":
            raters[each.assessment_id] = each.source.source_id
        # An override that names no source is stored as a program's, by the name "default".
        # It may be the rater's own correction, or a script's.
        elif each.overrides in raters and each.source.source_id == "default":
            raters[each.assessment_id] = raters[each.overrides]
    root = next((span.span_id for span in trace.data.spans if span.parent_id is None), None)
    latest: dict[str | None, dict[tuple[str, str | None], Form]] = defaultdict(dict)
    for each in sorted(trace.info.assessments, key=lambda each: each.last_update_time_ms or 0):
        if each.valid is not False and each.feedback:
            rater = raters.get(each.assessment_id)
            at = datetime.fromtimestamp((each.last_update_time_ms or 0) / 1000, UTC)
            more = {"rater": rater, "rated_at": at.isoformat(timespec="milliseconds")}
            span = None if each.span_id in (root, "") else each.span_id
            by = "person" if each.source.source_type == "HUMAN" else "api" if rater else "model"
            latest[span][each.name, rater] = Form(
                {each.name: each.value},
                more | {"rationale": each.rationale},
                by=by,
            )
    return {span: list(forms.values()) for span, forms in latest.items()}
