"""Judging one item from an export's data, on the standard library alone.

The python export holds a copy of this file. It decides as `FrozenJudge.verdict` does.
"""

from collections.abc import Callable, Mapping
from typing import Any

from ..models.cuts import CUT_PROMPT, PADDING, is_cut, may_be_cut, tokens_read
from .runtime import (
    apply_cutoff,
    asking_why,
    combine,
    label_chance,
    orders,
    read_check,
    read_verdict,
    render,
    render_check,
    settle,
)

Send = Callable[[dict[str, Any]], Any]


def label_chats(frozen: Mapping[str, Any], item: Mapping[str, object]) -> list[Any]:
    """The messages of each request that an item's label takes."""
    template = frozen["template"]
    asked = [render_check(template, check["question"], item) for check in frozen.get("checks", ())]
    items = orders(item) if frozen.get("scale") == "pairwise" else [item]
    return asked or [render(template, frozen["rubric"], frozen["demos"], each) for each in items]


def reason_chat(
    frozen: Mapping[str, Any], item: Mapping[str, object], label: str = "FAIL"
) -> list[dict[str, str]]:
    """The messages that ask for the reason of a FAIL that came with none."""
    if not (follow_up := frozen.get("follow_up") or frozen["cutoff"]):
        raise ValueError("this judge has no second question; its FAIL comes with its reason")
    template = {**frozen["template"], "question": asking_why(follow_up, label)[0]}
    return render(template, frozen["rubric"], frozen["demos"], item)


def read_whole(frozen: Mapping[str, Any], reply: str, logprobs: Any) -> dict[str, Any]:
    """The `label` and `reason` from a judge that sends one request. Raises ValueError if unsure."""
    if frozen.get("checks"):
        raise ValueError("this judge asks each clause alone, so one reply is no verdict")
    cutoff = frozen["cutoff"]["value"] if frozen["cutoff"] else None
    return apply_cutoff(read_verdict(reply, frozen.get("scale")), logprobs, cutoff)


def judge_item(
    frozen: Mapping[str, Any], bodies: Mapping[str, Any], item: Mapping[str, object], send: Send
) -> dict[str, Any]:
    """`bodies` has the request for a `label`, and for each label's `reason`, less the messages."""
    replies = [_ask(send, bodies["label"], chat) for chat in label_chats(frozen, item)]
    try:
        verdict = _decided(frozen, [_said(reply) for reply in replies])
    except ValueError as error:
        return _no_verdict(error)
    label = verdict["label"]
    if verdict["reason"] or label not in bodies.get("reason", {}):
        return verdict
    reply = _ask(send, bodies["reason"][label], reason_chat(frozen, item, label))
    try:
        again = read_verdict(_said(reply)[0], frozen.get("scale"))
    except ValueError as error:
        return _no_verdict(error)
    # A model that then gives another label has named no reason for this one.
    return verdict | {"reason": again["reason"] if again["label"] == label else ""}


def passes(frozen: Mapping[str, Any], label: str) -> bool:
    """Whether an output with this label may be served."""
    if not (lowest := frozen.get("pass_from")):
        return not frozen.get("scale") and label == "PASS"
    return label in frozen["scale"][frozen["scale"].index(lowest) :]


def _ask(send: Send, body: Mapping[str, Any], chat: list[dict[str, str]]) -> Any:
    """The chat completion or, if the server cut the prompt, the ValueError that says so."""

    def completion(messages: list[dict[str, str]]) -> Any:
        reply = send({"model": body["model"], "messages": messages, **body})
        return reply.model_dump() if hasattr(reply, "model_dump") else reply

    reply = completion(chat)
    cut = is_cut(chat, reply)
    if not cut and may_be_cut(reply):
        longer = [*chat[:-1], {**chat[-1], "content": chat[-1]["content"] + PADDING}]
        cut = tokens_read(completion(longer)) == tokens_read(reply)
    return ValueError(CUT_PROMPT.format(tokens=tokens_read(reply))) if cut else reply


def _decided(frozen: Mapping[str, Any], replies: list[tuple[str, Any]]) -> dict[str, Any]:
    if checks := frozen.get("checks"):
        return combine(checks, [read_check(frozen["template"], *reply) for reply in replies])
    found = [
        read_whole(frozen, *reply) | {"probability": label_chance(reply[1], frozen.get("scale"))}
        for reply in replies
    ]
    return (settle(*found) if found[1:] else found[0]) | {"clause": None}


def _said(reply: Any) -> tuple[str, Any]:
    """The text and the log-probabilities in a chat completion."""
    if isinstance(reply, ValueError):
        raise reply
    try:
        choice = reply["choices"][0]
        message, ended = choice["message"], choice.get("finish_reason")
        if ended == "length":
            raise ValueError("the reply was cut off by `max_tokens`")
        if ended == "content_filter" or message.get("refusal"):
            raise ValueError("the provider refused this item")
        logprobs = choice["logprobs"].get("content") if choice.get("logprobs") else None
        # A reply may hold half of a surrogate pair, which no file can.
        return message["content"].encode(errors="replace").decode(), logprobs
    except (LookupError, TypeError, AttributeError):
        raise ValueError("the reply is no chat completion with a text") from None


def _no_verdict(error: ValueError) -> dict[str, Any]:
    return {"label": "ERROR", "reason": str(error), "probability": None, "clause": None}
