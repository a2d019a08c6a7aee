"""Judged rows as MLflow traces, each with the judge's and the person's assessments."""

import time
import uuid
from collections.abc import Sequence
from typing import Any

from mlflow import entities
from mlflow.exceptions import MlflowException

from ..data.files import as_text, to_json
from ..data.progress import bar, note
from ..data.scales import ERROR
from ..programs.assess import Judged
from ..programs.frozen import FrozenJudge
from .store import Run, Store

MAX_TRACES = 500
_BATCH = 100
_PREVIEW_CHARACTERS = 900
_entities: Any = entities


def log_traces(
    store: Store, run: Run, judge: FrozenJudge, judged: Sequence[Judged], version: int | None
) -> int:
    """Log rows as traces of a run, which may have ended, and say how many were logged.

    Past `MAX_TRACES`, the judge's mistakes are kept first. A store that refuses traces costs only
    a warning, since the run's own artifacts hold the same rows.
    """
    if store.withheld or not store.project.settings.tracking.traces:
        return 0
    chosen = sorted(judged, key=lambda item: item.mistake is None)[:MAX_TRACES]
    # The fluent API takes a global store and a thread, and stores each assessment on its own.
    client, logged, now = store.client._tracing_client, 0, int(time.time() * 1000)
    whose = {"run": f"{run.name[:200]} ({run.id[:8]})", "version": str(version or "none")}
    try:
        with bar("Logging traces", len(chosen), "row") as progress:
            for start in range(0, len(chosen), _BATCH):
                spans: list[Any] = []
                for place, item in enumerate(chosen[start : start + _BATCH], start):
                    # The UI lists the newest first, which should be the mistakes.
                    info, span = _trace(store.experiment, run, judge, item, now - place)
                    info.tags.update(whose)
                    client.start_trace(info)
                    spans.append(span)
                    progress.update()
                client.log_spans(store.experiment, spans)
                logged += len(spans)
    except (MlflowException, NotImplementedError) as error:
        note(
            f"Warning: MLflow took {logged} of {len(chosen)} traces ({type(error).__name__}). "
            "The run itself is whole. To log none, set `traces = false` under [tracking]."
        )
    return logged


def _trace(experiment: str, run: Run, judge: FrozenJudge, item: Judged, at: int) -> tuple[Any, Any]:
    row, key = item.row, uuid.uuid4().hex
    trace_id, inputs, values = f"tr-{key}", row.rart_shape.inputs, row.inputs
    request = {name: values[name] for name in inputs.others}
    response = {name: values[name] for name in inputs.judged}
    response = response if inputs.judged[1:] else values[inputs.judged[0]]
    fields = {"traceRequestId": trace_id, "spanInputs": request, "spanOutputs": response}
    span = {
        "name": row.criterion,
        "trace_id": trace_id,
        "span_id": key[:16],
        "parent_span_id": None,
        "start_time_unix_nano": at * 1_000_000,
        "end_time_unix_nano": at * 1_000_000,
        "status": {"code": "OK"},
        "attributes": {f"mlflow.{name}": to_json(value) for name, value in fields.items()},
    }
    info = _entities.TraceInfo(
        trace_id,
        _entities.TraceLocation.from_experiment_id(experiment),
        at,
        _entities.TraceState.OK,
        # The UI pairs two runs' traces by this text, and rows may share a context or have none.
        request_preview=_preview(f"[{row.id}] {as_text(row.context)}".strip()),
        response_preview=_preview(row.preview),
        execution_duration=0,
        trace_metadata={"mlflow.sourceRun": run.id, "mlflow.trace_schema.version": "3"},
        tags={
            "mlflow.traceName": row.criterion,
            "row": row.id[:250],
            "mistake": item.mistake or "none",
        },
        assessments=_assessments(trace_id, run, judge, item),
    )
    return info, _entities.Span.from_dict(span)


def _assessments(trace_id: str, run: Run, judge: FrozenJudge, item: Judged) -> list[Any]:
    """A name is a column. The person's is the criterion's own, as MLflow's aligners expect."""

    def feedback(name: str, kind: str, by: str, **said: Any) -> Any:
        # MLflow keeps a dot in a name for its own paths.
        return _entities.Feedback(
            name.replace(".", "_"),
            source=_entities.AssessmentSource(kind, by),
            trace_id=trace_id,
            metadata={"mlflow.assessment.sourceRunId": run.id},
            **said,
        )

    row, verdict = item.row, item.verdict
    judges = f"{row.criterion}_judge"
    kind = "CODE" if row.by_model else "HUMAN"
    source = (row.source or "labels")[:250]
    person = feedback(row.criterion, kind, source, value=row.label, rationale=row.rationale)
    if verdict.label == ERROR:
        error = _entities.AssessmentError(ERROR, verdict.reason)
        return [person, feedback(judges, "LLM_JUDGE", judge.model, error=error)]
    found = [
        person,
        feedback(judges, "LLM_JUDGE", judge.model, value=verdict.label, rationale=verdict.reason),
        feedback("same_label", "CODE", "rart", value=verdict.label == row.label),
    ]
    if item.match in ("same", "different"):
        said = {"value": item.match == "same", "rationale": item.remark}
        found.append(feedback("same_reason", "LLM_JUDGE", "meta-judge", **said))
    return found


def _preview(value: object) -> str:
    return as_text(value)[:_PREVIEW_CHARACTERS]
