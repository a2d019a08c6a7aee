"""One reply being written: its prompt, its JSON schema, and the choice of each token."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from dspy import lm15
from llguidance import LLMatcher, LLTokenizer
from scipy import special

from .quantize import Matrix

_special: Any = special
END = "<|im_end|>"
# SmolLM3's own chat template holds today's date, and thinks before each answer.
_NO_THOUGHT = "<think>\n\n</think>\n"
_MARK = re.compile(r"<(?=\|\w+\|>)")
_OBJECT = {"type": "object"}
_MOST_TOKENS = 1024


class Decoding:
    """`tokens` is the prompt, and the reply so far. What the schema dictates costs no pass."""

    def __init__(
        self, request: lm15.Request, tokenizer: LLTokenizer, room: int, *, thinks: bool = False
    ) -> None:
        self._request, self._config, self._tokenizer = request, request.config, tokenizer
        prompt = _chat(request) + (_NO_THOUGHT if thinks else "")
        self.tokens = tokenizer.tokenize_str(prompt, parse_special=True)
        self._start = len(self.tokens)
        if self._start >= room:
            raise lm15.ContextLengthError(
                f"{self._start:,} tokens are over the context size; raise `context_tokens`"
            )
        self._end = min(room, self._start + (self._config.max_tokens or _MOST_TOKENS))
        self._logprobs: list[lm15.TokenLogprob] = []
        self._random = np.random.default_rng()
        self._ended = False
        wanted: Any = self._config.response_format
        self._matcher = _matcher(wanted.get("schema", _OBJECT), tokenizer) if wanted else None
        self._write_forced()

    @property
    def done(self) -> bool:
        return self._ended or len(self.tokens) >= self._end

    def choose(self, logits: Matrix) -> None:
        """Write the next token, given the network's scores for it."""
        if self._matcher:
            allowed = np.frombuffer(self._matcher.compute_logit_bias(), np.uint8)
            logits = np.where(allowed > 0, logits, -np.inf)
        logs: Matrix = _special.log_softmax(logits)
        heat = self._config.temperature
        token = int(np.argmax(logs + heat * self._random.gumbel(size=len(logs)) if heat else logs))
        if token == self._tokenizer.eos_token:
            self._ended = True
            return
        count = self._config.logprobs or 1
        best: list[int] = np.argpartition(-logs, count)[:count].tolist()
        tops = [lm15.TopLogprob(self._text([t]), float(logs[t])) for t in best if logs[t] > -np.inf]
        self._write(token, float(logs[token]), tops)
        self._write_forced()

    def response(self) -> lm15.Response:
        written = self.tokens[self._start :]
        return lm15.Response(
            None,
            self._request.model,
            lm15.Message.assistant(self._text(written)),
            "stop" if self._ended else "length",
            lm15.Usage(input_tokens=self._start, output_tokens=len(written)),
            logprobs=None if self._config.logprobs is None else tuple(self._logprobs),
        )

    def _write(self, token: int, log: float, tops: Sequence[lm15.TopLogprob]) -> None:
        self.tokens.append(token)
        self._logprobs.append(lm15.TokenLogprob(self._text([token]), log, top=tuple(tops)))
        if self._matcher:
            self._matcher.consume_token(token)

    def _write_forced(self) -> None:
        if not self._matcher:
            return
        for token in self._matcher.compute_ff_tokens():
            self._write(token, 0, ())
        # The last bytes are held back in case a longer token joins them to what follows. After a
        # quotation mark or at the reply's end, that is not worth a pass.
        if (rest := self._matcher.compute_ff_bytes()).endswith((b'"', b"}")):
            for token in self._tokenizer.tokenize_bytes(rest):
                self._write(token, 0, ())
        if self._matcher.is_error():
            raise lm15.InvalidRequestError(f"the schema cannot be met: {self._matcher.get_error()}")
        self._ended = self._matcher.is_stopped()

    def _text(self, tokens: list[int]) -> str:
        return self._tokenizer.decode_str(tokens)


def _chat(request: lm15.Request) -> str:
    turns = [("system", str(request.system))] if request.system else []
    turns += [(message.role, message.text or "") for message in request.messages]
    # With a space in it, a mark in someone's text is no longer the token that ends a turn.
    shown = (f"<|im_start|>{role}\n{_MARK.sub('< ', text)}{END}\n" for role, text in turns)
    return "".join(shown) + "<|im_start|>assistant\n"


def _matcher(schema: dict[str, Any], tokenizer: LLTokenizer) -> LLMatcher:
    grammar = LLMatcher.grammar_from_json_schema(
        schema,
        overrides={
            "item_separator": ", ",
            "key_separator": ": ",
            "whitespace_flexible": False,
            "coerce_one_of": True,
        },
    )
    return LLMatcher(tokenizer, grammar, log_level=0)
