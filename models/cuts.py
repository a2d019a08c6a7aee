"""Whether a server read all of a prompt. Ollama cuts one that is too long, and gives no error.

It goes by the count of prompt tokens in a chat completion. The python export holds a copy of this
file, so it uses the standard library alone.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any

CUT_PROMPT = (
    "the server read only {tokens:,} tokens of the prompt; raise its context length "
    "(for Ollama, OLLAMA_CONTEXT_LENGTH or the model's num_ctx)"
)
# Added to a prompt, this raises the count of a whole one. A cut one is cut to the same count again.
PADDING = "\n" + " ." * 16

# No context is shorter, so a lower count is a server's stand-in and says nothing.
_SHORTEST_CONTEXT = 256
_DENSE = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
# About the most that one token holds: a word, or two characters of Chinese, Japanese or Korean.
_PIECE = re.compile(rf"[{_DENSE}]{{1,2}}|[^\s!-/:-@\[-`{{-~{_DENSE}]{{1,12}}")
_SLACK = 0.8


def tokens_read(completion: Mapping[str, Any]) -> int:
    """0 where the reply does not say."""
    match completion:
        case {"choices": _, "usage": {"prompt_tokens": int(read)}}:
            return read
        case _:
            return 0


def is_cut(messages: Sequence[Mapping[str, str]], completion: Mapping[str, Any]) -> bool:
    """Whether the count is clearly too low for the messages."""
    match completion:
        # Some servers leave the tokens from their own cache out of the count.
        case {"usage": {"prompt_tokens_details": {"cached_tokens": int(cached)}}}:
            return dropped_text(messages, tokens_read(completion) + cached)
        case _:
            return dropped_text(messages, tokens_read(completion))


def may_be_cut(completion: Mapping[str, Any], context: int | None = None) -> bool:
    """Whether a cut would leave this count. A whole prompt can have it too: `PADDING` tells which.

    Ollama leaves half its context and half of `num_keep`, and its older releases all the context.
    """
    read = tokens_read(completion)
    if not read or completion.get("system_fingerprint") != "fp_ollama":
        return context in (read, read + 1)
    # Contexts are round numbers, of either kind.
    halves = (256, 500, *([context // 2] if context else []))
    return read >= _SHORTEST_CONTEXT and any((read + 1) % half <= 17 for half in halves)


def dropped_text(messages: Sequence[Mapping[str, str]], read: int) -> bool:
    """Whether `read` tokens are clearly too few to hold the messages."""
    if read < _SHORTEST_CONTEXT:
        return False
    text = "\n".join(message["content"] for message in messages)
    # The count of bytes is quick, and clears nearly every prompt.
    if len(text.encode()) / 4 * _SLACK <= read:
        return False
    return len(_PIECE.findall(text)) * _SLACK > read
