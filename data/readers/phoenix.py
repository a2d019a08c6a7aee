"""Phoenix's table of spans, joined with the table of their annotations."""

from collections.abc import Iterable

from ..nested import structure, under
from .assessed import UNSURE, Assessed, Form
from .label_words import folded
from .read_options import ReadOptions, Record
from .turns import context_of, lone_output


def fits(keys: set[str]) -> bool:
    return "attributes.output.value" in keys


def exported(record: Record, reading: ReadOptions) -> Assessed:
    def value(side: str) -> object:
        cell = record.get(f"attributes.{side}.value")
        is_text = record.get(f"attributes.{side}.mime_type") == "text/plain"
        return cell if is_text else structure(cell)

    span = record.get("context.span_id") or record.get("span_id")
    item: Record = {"id": span, "context": context_of(value("input"))}
    item |= {name: cell for name, cell in record.items() if reading.has("label", [name])}
    if value("output") in (None, ""):
        return Assessed(item, [], ["the span has no output"])
    item["output"] = lone_output(value("output"))
    name = record.get("annotation_name")
    return annotated(item, [(name, record | under(record, "result."))] if name else [])


def annotated(item: Record, annotations: Iterable[tuple[str, Record]]) -> Assessed:
    """A label holds over its score, since no export says whether a high score is good."""
    forms: list[Form] = []
    caveat = ""
    for name, given in annotations:
        value = given.get("score") if given.get("label") in (None, "") else given["label"]
        more = {"rater": given.get("user_id"), "rationale": given.get("explanation")}
        # The client calls an annotation HUMAN unless its script says otherwise.
        by = "api" if folded(given.get("source")) == "api" else "person"
        if not (kind := given.get("annotator_kind")):
            caveat = UNSURE
        elif folded(kind) != "human":
            by = "model"
        forms.append(Form({name: value}, more | {"rated_at": given.get("updated_at")}, by=by))
    return Assessed(item, forms, caveat=caveat)
