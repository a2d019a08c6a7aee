"""LangSmith's runs with their feedback, and an experiment's `get_test_results` or `to_pandas`."""

from typing import Any

from ..nested import as_list, as_object, structure, under
from .assessed import UNSURE, Assessed, Form, Giver, unnamed
from .read_options import ReadOptions, Record
from .turns import context_of, lone_output

# Every other source computes its scores, such as `model`, `auto_eval` or a composite.
_GIVERS: dict[object, Giver] = {"app": "person", None: "person", "api": "api"}
_MOST_VOTES = 1000


def fits(keys: set[str]) -> bool:
    is_table = all(any(k.startswith(part) for k in keys) for part in ("feedback.", "outputs."))
    return is_table or ("inputs" in keys and bool(keys & {"feedback_stats", "run_type"}))


def exported(record: Record, reading: ReadOptions) -> Assessed:
    # `to_pandas` spells its inputs so, and has only the scores of the experiment's evaluators.
    evaluated = under(record, "inputs.")
    inputs = structure(record.get("inputs")) or under(record, "input.") or evaluated
    outputs = structure(record.get("outputs")) or under(record, "outputs.")
    item: Record = {"id": record.get("id") or record.get("run_id"), "context": context_of(inputs)}
    item |= {name: value for name, value in record.items() if reading.has("label", [name])}
    if not outputs:
        return Assessed(item, [], ["the run has no output"])
    item["output"] = lone_output(outputs)
    if listed := as_list(record.get("feedback")):
        unsure = not all(each.get("feedback_source") for each in listed)
        return Assessed(item, list(map(_form, listed)), caveat=UNSURE * unsure)
    stats = as_object(record.get("feedback_stats"))
    stats |= {name: {"avg": score} for name, score in under(record, "feedback.").items()}
    notes = structure(as_object(stats.pop("note", None)).get("comments") or record.get("notes"))
    # Text in place of the list was typed into the table.
    notes = [notes] if isinstance(notes, str) else as_list(notes)
    forms: list[Form] = []
    left_out: list[str] = []
    caveat = ""
    for name, given in stats.items():
        # An average over people and a model is no person's label.
        givers = {_giver(each) for each in as_list(given.get("sources"))}
        by = "model" if evaluated or "model" in givers else "api" if "api" in givers else "person"
        if not given.get("values") and (given.get("stdev") or given.get("min") != given.get("max")):
            left_out.append("it is an average of scores that differ; export the feedback itself")
        elif votes := _votes(given):
            comments = filter(None, as_list(given.get("comments")))
            forms += unnamed(name, votes, "\n".join(comments) or "\n".join(notes), by)
            caveat = caveat if givers or evaluated else UNSURE
    return Assessed(item, forms, left_out, caveat)


def _votes(stats: Record) -> list[Any]:
    counts = as_object(stats.get("values"))
    if sum(counts.values()) > _MOST_VOTES:
        raise ValueError("too many votes")
    votes = [value for value, count in counts.items() for _ in range(count)]
    return votes or ([] if stats.get("avg") in (None, "") else [stats["avg"]])


def _giver(source: Any) -> Giver:
    return _GIVERS.get(
        source if isinstance(source, str) else as_object(source).get("type"), "model"
    )


def _form(feedback: Record) -> Form:
    value = feedback.get("value") if feedback.get("score") is None else feedback["score"]
    source, comment = feedback.get("feedback_source"), feedback.get("comment")
    more = {"rater": as_object(source).get("user_id"), "rated_at": feedback.get("modified_at")}
    if value is None and comment and feedback["key"] == "note":
        return Form({}, more, {"notes": comment}, _giver(source))
    return Form({feedback["key"]: value}, more | {"rationale": comment}, by=_giver(source))
