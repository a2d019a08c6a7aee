"""Langfuse's traces and observations: a table exported from its pages, or what its API returns."""

from typing import Any

from pydantic_core import from_json

from ..nested import as_list, structure
from .assessed import UNSURE, Assessed, Form, Giver, unnamed
from .read_options import ReadOptions, Record
from .turns import context_of, lone_output

_MARKS = ({"bookmarked"}, {"htmlPath"}, {"sessionId", "scores"}, {"traceId", "startTime"})
# A score is a column of lists. These columns of lists are none.
_LISTS = ("tags", "traceTags", "observations", "scores", "toolCalls", "toolCallNames", "metadata")
_GIVERS: dict[object, Giver] = {"ANNOTATION": "person", None: "person", "API": "api"}


def fits(keys: set[str]) -> bool:
    return keys >= {"id", "input", "output"} and any(keys >= marks for marks in _MARKS)


def exported(record: Record, reading: ReadOptions) -> Assessed:
    # Some releases write every cell of a CSV as JSON, so that text keeps its quotes.
    if str(record["id"]).startswith('"'):
        record = {name: _decoded(cell) for name, cell in record.items()}
    item = dict(record)
    texts = {"context": context_of(structure(item.pop("input")))}
    if (output := structure(item.pop("output"))) not in (None, ""):
        # An answer that is JSON text stays as it was written, unless it only wraps a text.
        text = lone_output(output)
        texts["output"] = (
            record["output"] if structure(text) == output != record["output"] else text
        )
    comments = structure(item.pop("comments", None)) or ""
    # Text in place of the list was typed into the table.
    rationale = comments if isinstance(comments, str) else "\n".join(c["content"] for c in comments)
    scores = [each for each in as_list(item.get("scores")) if not isinstance(each, str)]
    if "output" not in texts:
        return Assessed(item | texts, [], ["the trace has no output"])
    if scores:
        # A trace lists the scores of its observations too.
        own = [score for score in scores if score.get("observationId") in (None, "", record["id"])]
        kept = {
            name: value for name, value in item.items() if name not in ("observations", "scores")
        }
        left_out = ["it is about one step of a trace; export the observations"] * (
            len(scores) - len(own)
        )
        forms = [_form(score) for score in own if score.get("dataType") != "CORRECTION"]
        unsure = not all(score.get("source") for score in own)
        return Assessed(kept | texts, forms, left_out, UNSURE * unsure)
    forms: list[Form] = []
    for name in [name for name in item if name not in _LISTS]:
        values = as_list(item[name])
        if values and all(isinstance(value, str | int | float) for value in values):
            forms += unnamed(name, values, rationale)
            del item[name]
    return Assessed(item | texts, forms, caveat=UNSURE * bool(forms))


def _decoded(cell: str) -> Any:
    try:
        return from_json(cell, allow_inf_nan=False)
    except ValueError:
        return cell


def _form(score: Record) -> Form:
    more = {"rater": score.get("authorUserId"), "rationale": score.get("comment")}
    value = score.get("stringValue") or score.get("value")
    said, by = {score["name"]: value}, _GIVERS.get(score.get("source"), "model")
    if score.get("dataType") == "TEXT":
        return Form({}, more, said, by)
    return Form(said, more | {"rated_at": score.get("updatedAt")}, by=by)
