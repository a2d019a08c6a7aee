"""Parquet files, data sets on the Hub, and people's assessments on MLflow traces."""

import importlib
import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from ..errors import InputError
from ..reading import Reading, Record
from ..rows import Context


def parquet(
    path: Path, reading: Reading, known: set[str], longest: int
) -> Iterator[tuple[str, Record]]:
    arrow: Any = importlib.import_module("pyarrow")
    try:
        batches = importlib.import_module("pyarrow.parquet").ParquetFile(path).iter_batches(1000)
        yield from _numbered((row for batch in batches for row in batch.to_pylist()), "row")
    except arrow.ArrowException as error:
        raise InputError(f"{path} is no whole Parquet file ({error}). Save it again.") from None


def hub(name: str, reading: Reading) -> Iterator[tuple[str, Record]]:
    """`name` is `OWNER/NAME[@CONFIG][:SPLIT]`, or a folder in place of `OWNER/NAME`."""
    datasets: Any = importlib.import_module("datasets")
    rest, _, split = name.partition(":")
    repository, _, config = rest.partition("@")
    try:
        loaded = datasets.load_dataset(repository, config or None, split=split or None)
    except Exception as error:
        cause = str(error).partition("\n")[0].rstrip(".")[:300]
        raise InputError(
            f"hf:{name} cannot be loaded: {cause}. Write hf:OWNER/NAME[@CONFIG][:SPLIT], "
            "and set HF_TOKEN if it is private."
        ) from None
    for part, rows in ({split: loaded} if split else loaded).items():
        classes = {
            n: f.names for n, f in rows.features.items() if isinstance(f, datasets.ClassLabel)
        }
        for place, row in _numbered(rows, f"{part}, row"):
            # -1 is the Hub's mark for a row with no label.
            named = {
                n: names[row[n]] if row[n] not in (None, -1) else None
                for n, names in classes.items()
            }
            yield place, row | named


def traces(experiment: str, reading: Reading) -> Iterator[tuple[str, Record]]:
    """A record for each person's assessment, whose name is its criterion."""
    client: Any = importlib.import_module("mlflow").MlflowClient
    if not os.environ.get("MLFLOW_TRACKING_URI"):
        raise InputError("Set MLFLOW_TRACKING_URI to the store that holds the traces.")
    if (found := client().get_experiment_by_name(experiment)) is None:
        raise InputError(f"MLFLOW_TRACKING_URI has no experiment `{experiment}`. Give its name.")
    token = None
    while True:
        page = client().search_traces(locations=[found.experiment_id], page_token=token)
        for trace in page:
            given = assessments(trace)
            reading.skipped.update([] if given else ["no person assessed the trace"])
            yield from ((f"trace {trace.info.trace_id}", record) for record in given)
        if not (token := page.token):
            return


def assessments(trace: Any) -> list[Record]:
    utilities: Any = importlib.import_module("mlflow.genai.utils.trace_utils")
    context, output = traced_item(
        utilities.extract_inputs_from_trace(trace), utilities.extract_outputs_from_trace(trace)
    )
    return [
        {"id": trace.info.trace_id, "criterion": each.name, "context": context, "output": output}
        | {"label": each.value, "rationale": each.rationale, "rater": each.source.source_id}
        for each in trace.info.assessments
        if each.source.source_type == "HUMAN" and each.valid is not False and each.feedback
    ]


def traced_item(inputs: Any, outputs: Any) -> tuple[Context, str]:
    """The context is `inputs["context"]`, or else all of `inputs`."""
    utilities: Any = importlib.import_module("mlflow.genai.utils.trace_utils")
    context = inputs.get("context", inputs) if hasattr(inputs, "get") else inputs
    return context or "", utilities.parse_outputs_to_str(outputs)


def _numbered(rows: Iterable[Record], word: str) -> Iterator[tuple[str, Record]]:
    for number, row in enumerate(rows, start=1):
        # Dates, decimals and NaN become what a JSON file would hold.
        text = to_json(row, inf_nan_mode="null", bytes_mode="base64", fallback=str)
        yield f"{word} {number}", json.loads(text)
