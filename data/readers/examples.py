"""The examples of a LangSmith, Langfuse or Phoenix data set: inputs, outputs and metadata.

In JSON those are three objects. In CSV their keys are columns, such as `input_question`.
"""

from ..nested import as_list, as_object, under
from .assessed import Assessed
from .phoenix import annotated
from .read_options import ReadOptions, Record, plain, spellings
from .turns import context_of, lone_output

_INPUTS, _OUTPUTS = ("inputs", "input"), ("outputs", "output", "expectedOutput")
_PREFIXES = ("input_", "output_", "metadata_")
_OF_A_LABEL = ("label", "rationale", "rater", "criterion")


def fits(keys: set[str]) -> bool:
    return _is_flat(keys) or not (keys.isdisjoint(_INPUTS) or keys.isdisjoint(_OUTPUTS))


def exported(record: Record, reading: ReadOptions) -> Assessed | Record | None:
    """A label is among the outputs or the metadata. If it is the only output, as in a data set
    for testing a judge, the text that was judged is among the inputs."""
    if flat := _is_flat(set(record)):
        inputs, outputs, metadata = (under(record, prefix) for prefix in _PREFIXES)
        row = {name: cell for name, cell in record.items() if not name.startswith(_PREFIXES)}
    else:
        row = dict(record)
        inputs, outputs = (row.pop(next(filter(row.__contains__, n))) for n in (_INPUTS, _OUTPUTS))
        if "expectedOutput" in record and not isinstance(outputs, dict):
            outputs = {"output": outputs}
        if not isinstance(outputs, dict):
            return None
        outputs, metadata = as_object(outputs), as_object(row.pop("metadata", None))
    if reading.has("output", row) or "output" in reading.columns:
        return None
    said = {n: v for n, v in outputs.items() if _is_of_a_label(n, reading)}
    outputs = {name: value for name, value in outputs.items() if name not in said}
    if not outputs:
        inputs = dict(as_object(inputs))
        judged = [name for name in inputs if plain(name) in spellings("output")]
        outputs = {name: inputs.pop(name) for name in judged}
    if not outputs or (flat and len(outputs) > 1):
        return None
    annotations = as_object(metadata.get("annotations"))
    row |= {name: value for name, value in metadata.items() if name not in (*row, "annotations")}
    row |= said | {"output": lone_output(outputs)}
    row |= {} if "context" in record else {"context": context_of(inputs)}
    if not annotations or reading.has("label", row):
        return row
    listed = [
        (name, each) for name, all_ in annotations.items() for each in as_list(all_) or [all_]
    ]
    return annotated(row, listed)


def _is_flat(keys: set[str]) -> bool:
    """A table with other columns of text is the user's own, even if it counts `output_tokens`."""
    others = {plain(key) for key in keys if not key.startswith(_PREFIXES)}
    usual = {name for field in ("id", "split", *_OF_A_LABEL) for name in spellings(field)}
    both = all(any(key.startswith(prefix) for key in keys) for prefix in _PREFIXES[:2])
    return both and others <= usual


def _is_of_a_label(name: str, reading: ReadOptions) -> bool:
    return name == reading.criterion or any(reading.has(field, [name]) for field in _OF_A_LABEL)
