"""Rendering a judge's prompt and reading its reply, on the standard library alone.

Tuning runs this code and the python export holds a copy of it, so the two cannot differ.
"""

import json
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

# What chat templates take for the start or end of a turn.
_TURN_MARK = re.compile(r"<(?=[|\uff5c]|/?s>|(?:start|end)_of_turn>)|\[(?=/?INST\])")
_LINE_BREAK = re.compile("[\x85\u2028\u2029]")


def quote(value: object) -> str:
    """The value as JSON on one line, so that it cannot end its field or the model's turn."""
    text = json.dumps(value, ensure_ascii=False)
    for pattern in (_TURN_MARK, _LINE_BREAK):
        text = pattern.sub(lambda found: f"\\u{ord(found[0]):04x}", text)
    return text


def render(
    template: Mapping[str, str],
    instruction: str,
    demos: Sequence[Mapping[str, Any]],
    item: Mapping[str, object],
) -> list[dict[str, str]]:
    """The chat messages: the instruction, any demos, and last the item."""

    def fields(values: Mapping[str, object]) -> str:
        return template["item"].format_map({name: quote(value) for name, value in values.items()})

    shown = [f"{fields(demo['item'])}\n{quote(demo['reply'])}" for demo in demos]
    user = "\n\n".join([instruction, *shown, fields(item), template["question"]])
    return [{"role": "system", "content": template["system"]}, {"role": "user", "content": user}]


def read_object(reply: str) -> tuple[dict[str, Any], str]:
    """The one JSON object in a reply, and the text around it. Raises ValueError if unsure."""
    if reply.lstrip().startswith("<think>"):
        reply = reply.partition("</think>")[2]
    start, end = reply.find("{"), reply.rfind("}") + 1
    try:
        found = json.loads(reply[start:end], strict=False, object_pairs_hook=_each_key_once)
        # JSON can spell half of a surrogate pair, which no file can hold.
        json.dumps(found, ensure_ascii=False).encode()
    except (ValueError, RecursionError):
        found = None
    if start < 0 or found is None:
        raise ValueError("the reply is not one JSON object")
    return found, reply[:start] + reply[end:]


def read_verdict(reply: str) -> dict[str, Any]:
    """The `label` and `reason` of a judge's reply. Raises ValueError if it has no one label."""
    found, around = read_object(reply)
    label, reason = str(found.get("label")).strip().upper(), found.get("reason") or ""
    if label not in ("PASS", "FAIL") or not isinstance(reason, str):
        raise ValueError('the reply needs a "label" of PASS or FAIL, and a "reason" in text')
    if ("FAIL" if label == "PASS" else "PASS") in around:
        raise ValueError("the reply gives both labels")
    return {"label": label, "reason": reason.strip()}


def probability(
    logprobs: Sequence[Mapping[str, Any]] | None, key: str, word: str, other: str
) -> float | None:
    """How likely the model was to give `key` the value `word` and not `other`, if that is known.

    `logprobs` is the `logprobs.content` list of an OpenAI-style reply.
    """
    value, text = re.compile(rf'"{key}"\s*:\s*"?\s*([a-z]+)'), ""
    starts: list[tuple[str, float]] = []
    # The last place counts, since a model may draft its answer while it thinks.
    for step in logprobs or ():
        if value.search(text + step["token"].lower()):
            tops: Sequence[Mapping[str, Any]] = step.get("top_logprobs") or ()
            found = [(value.search(text + top["token"].lower()), top["logprob"]) for top in tops]
            starts, text = [(start[1], math.exp(log)) for start, log in found if start], ""
        else:
            text = (text + step["token"].lower())[-100:]
    first, second = (
        sum(chance for start, chance in starts if whole.lower().startswith(start))
        for whole in (word, other)
    )
    return first / (first + second) if first + second else None


def apply_cutoff(
    verdict: Mapping[str, Any], logprobs: Sequence[Mapping[str, Any]] | None, cutoff: float | None
) -> dict[str, Any]:
    """The verdict, FAIL if its probability is over the cutoff. Raises ValueError if it has none.

    The model's reason argues for the model's label, so an overturned verdict does not keep it.
    """
    if cutoff is None:
        return dict(verdict)
    chance = probability(logprobs, "label", "FAIL", "PASS")
    if chance is None:
        raise ValueError("this judge has a cutoff, and the reply has no log-probabilities")
    label = "FAIL" if chance > cutoff else "PASS"
    overturned = label != verdict["label"]
    return {"label": label, "reason": "" if overturned else verdict["reason"]}


def _each_key_once(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(dict(pairs)) < len(pairs):
        raise ValueError("a key is given twice")
    return dict(pairs)
