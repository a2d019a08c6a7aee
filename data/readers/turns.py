"""What an app was given and what it answered, as a context and an output."""

from functools import lru_cache
from typing import Any

from ..files import to_json
from ..nested import as_list, as_object
from ..rows import Context
from .read_options import ReadOptions, Record, named

CHAT_COLUMNS = ("messages", "conversation", "conversations", "user_input")

_ASSISTANT = ("assistant", "ai", "gpt", "model")


def context_of(inputs: Any) -> Context:
    """All of the inputs. One that is called `context`, and is alone, needs no name."""
    fields = {} if isinstance(inputs, str) else as_object(inputs)
    found: Any = fields["context"] if list(fields) == ["context"] else inputs
    return to_json(found) if isinstance(found, bool) else "" if found in (None, {}) else found


def output_of(reply: Any) -> str:
    """The text of a reply that is one message. Any other is written whole, as JSON."""
    if isinstance(reply, str | None):
        return reply or ""
    if len(members := as_list(reply)) == 1:
        return output_of(members[0])
    fields = as_object(reply)
    if len(choices := as_list(fields.get("choices"))) == 1 and "message" in as_object(choices[0]):
        return output_of(choices[0]["message"])
    if (turns := as_list(fields.get("messages"))) and _speaker(turns[-1]):
        return output_of(turns[-1])
    if len(generations := as_list(fields.get("generations"))) == 1:
        first = as_object((as_list(generations[0]) or generations)[0])
        return first.get("text") or to_json(reply)
    # OpenAI's Responses API lists the steps, of which the last is the answer.
    if (steps := as_list(fields.get("output"))) and _speaker(steps[-1]) in _ASSISTANT:
        return output_of(steps[-1])
    if _speaker(reply) and not (fields.get("tool_calls") or fields.get("function_call")):
        return _content(fields.get("content", fields.get("value"))) or to_json(reply)
    return to_json(reply)


def lone_output(outputs: Any) -> str:
    """As `output_of`, for tools that wrap whatever an app returns in an object."""
    values = [] if isinstance(outputs, str) else list(as_object(outputs).values())
    is_wrapped = len(values) == 1 and (isinstance(values[0], str) or _speaker(values[0]))
    return output_of(values[0] if is_wrapped else outputs)


def is_chat(value: Any) -> bool:
    turns = [] if isinstance(value, str) else as_list(value)
    return bool(turns) and all(map(_speaker, turns))


def awaits_reply(value: Any) -> bool:
    """Whether it is a chat whose last turn is not the assistant's."""
    return is_chat(value) and _speaker(value[-1]) not in _ASSISTANT


def split_chat(record: Record, reading: ReadOptions, output: str = "output") -> Record:
    """In a row with a chat and no output, the assistant's last turn is the output."""
    column = _chat_column(tuple(record))
    if not column or not is_chat(turns := as_list(record[column])):
        return record
    has_output = reading.has("output", record) or reading.has(output, record)
    if _speaker(turns[-1]) not in _ASSISTANT or has_output:
        return record | {column: turns}
    # Where another column is the context, the chat may be no more than a history.
    if reading.has("context", record.keys() - {column}) and not reading.mapped("context"):
        return record
    return record | {column: turns[:-1], output: output_of(turns[-1])}


@lru_cache(1000)
def _chat_column(names: tuple[str, ...]) -> str | None:
    return next(filter(None, (named(name, names) for name in CHAT_COLUMNS)), None)


def _speaker(turn: Any) -> str:
    """Who speaks, if this is a chat's message as OpenAI, LangChain or ShareGPT write one."""
    fields = {} if isinstance(turn, str) else as_object(turn)
    if "content" in fields or "tool_calls" in fields:
        speaker = str(fields.get("role") or fields.get("type") or "").lower()
        return speaker if "role" in fields or speaker in ("ai", "human", "system", "tool") else ""
    return str(fields.get("from") or "").lower() if "value" in fields else ""


def _content(content: Any) -> str | None:
    """A message's text, unless it holds more than text."""
    if isinstance(content, str):
        return content
    texts = [as_object(part).get("text") for part in as_list(content)]
    return "".join(map(str, texts)) if all(isinstance(text, str) for text in texts) else None
