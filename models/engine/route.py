"""Requests to the engine. All that are under way share each pass of the network."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from dspy import lm15
from llguidance import LLTokenizer

from .decoding import END, Decoding
from .network import Network
from .prefixes import Prefixes


class BatchRoute:
    """Runs the folder that `quantize` wrote, in this process."""

    def __init__(self, folder: Path, context_tokens: int, threads: int) -> None:
        described = (folder / "tokenizer.json").read_text(encoding="utf-8")
        (end,) = LLTokenizer(described, slices=[]).tokenize_str(END, parse_special=True)
        self._tokenizer = LLTokenizer(described, eos_token=end)
        self._network = Network(folder, context_tokens, threads)
        self._room = context_tokens
        self.prefixes = Prefixes(self._network, context_tokens)
        self._waiting: list[Decoding] = []
        self._pass: asyncio.Future[None] | None = None
        # Each thread that ran a pass would keep a heap of its own, of hundreds of megabytes.
        self._thread = ThreadPoolExecutor(1)

    async def send(self, request: lm15.Request) -> lm15.Response:
        decoding = Decoding(request, self._tokenizer, self._room, thinks=self._network.thinks)
        self._waiting.append(decoding)
        try:
            while not decoding.done:
                if self._pass is None or self._pass.done():
                    self._pass = asyncio.ensure_future(self._next_pass())
                # A request that is cancelled must not take the others' pass with it.
                await asyncio.shield(self._pass)
        finally:
            self._waiting.remove(decoding)
        return decoding.response()

    async def close(self) -> None:
        """A process that ends in the middle of a pass would abort."""
        if self._pass:
            await asyncio.wait([self._pass])

    async def _next_pass(self) -> None:
        # A pass costs nearly as much with one token as with twenty, so let callers catch up.
        await asyncio.sleep(0.005)
        waiting = [each for each in self._waiting if not each.done]
        await asyncio.wrap_future(self._thread.submit(self._advance, waiting))

    def _advance(self, waiting: list[Decoding]) -> None:
        ends = self.prefixes.advance([each.tokens for each in waiting])
        ready = [(each, end) for each, end in zip(waiting, ends, strict=True) if end is not None]
        if ready:
            scores = self._network.logits([end for _, end in ready])
            for (each, _), logits in zip(ready, scores, strict=True):
                each.choose(logits)
