"""Whether a server read all of a prompt. Ollama cuts one that is too long, and gives no error."""

import re
from collections.abc import Mapping, Sequence

from dspy import lm15

from ..data.profiles import Profile

CUT_PROMPT = (
    "the server read only {tokens:,} tokens of the prompt; raise its context length "
    "(for Ollama, OLLAMA_CONTEXT_LENGTH or the model's num_ctx)"
)

# No context is shorter, so a lower count is a server's stand-in and says nothing.
_SHORTEST_CONTEXT = 256
_OLLAMA_CONTEXTS = tuple(2**power for power in range(11, 21))
_DENSE = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
# About the most that one token holds: a word, or two characters of Chinese, Japanese or Korean.
_PIECE = re.compile(rf"[{_DENSE}]{{1,2}}|[^\s!-/:-@\[-`{{-~{_DENSE}]{{1,12}}")
_SLACK = 0.8


def was_cut(
    messages: Sequence[Mapping[str, str]], response: lm15.Response, profile: Profile
) -> bool:
    """Goes by the count of prompt tokens in an OpenAI-style server's reply."""
    body, read = response.provider_data or {}, response.usage.input_tokens or 0
    if "choices" not in body:
        return False
    contexts = _OLLAMA_CONTEXTS if body.get("system_fingerprint") == "fp_ollama" else ()
    if profile.context_tokens:
        contexts = (profile.context_tokens,)
    # A prompt that was only a little too long shows by filling the context to the last token.
    filled = read in contexts or read + 1 in contexts
    return filled or dropped_text(messages, read + (response.usage.cache_read_tokens or 0))


def dropped_text(messages: Sequence[Mapping[str, str]], read: int) -> bool:
    """Whether `read` tokens are clearly too few to hold the messages."""
    if read < _SHORTEST_CONTEXT:
        return False
    text = "\n".join(message["content"] for message in messages)
    # The count of bytes is quick, and clears nearly every prompt.
    if len(text.encode()) / 4 * _SLACK <= read:
        return False
    return len(_PIECE.findall(text)) * _SLACK > read
