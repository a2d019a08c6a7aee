"""A tree of the tokens that the network has read, so that no shared prefix is read twice."""

from collections import OrderedDict
from collections.abc import Sequence

import numpy as np

from .network import Network

# Longer passes spend more on attention than they save on loading the weights.
PASS_TOKENS = 256
# Each pass copies what its tokens attend to, so a text waits its turn once that is this long.
_SEEN_TOKENS = 1536
_ROOT = -1


class Prefixes:
    """Each token has a slot. When none is free, the tokens that were used longest ago leave."""

    def __init__(self, network: Network, slots: int) -> None:
        self._network, self._size = network, slots
        self._slots: OrderedDict[tuple[int, int], int] = OrderedDict()
        self.tokens_read = 0

    def advance(self, texts: Sequence[Sequence[int]]) -> list[int | None]:
        """One pass, for the first texts first. Gives the last slot of each that is read in full.

        No text may have more tokens than there are slots.
        """
        known = [self._known(text) for text in texts]
        for text, path in reversed(list(zip(texts, known, strict=True))):
            self._touch(text, path)
        held: set[int] = set()
        new: dict[int, tuple[int, list[int]]] = {}
        ends: list[int | None] = [None] * len(texts)
        for at, text in enumerate(texts):
            path = self._known(text)
            if held and len(held.union(path)) + len(text) - len(path) > self._most(path):
                break
            self._touch(text, path)
            for token in text[len(path) : len(path) + PASS_TOKENS - len(new)]:
                path.append(self._take(path[-1] if path else _ROOT, token))
                new[path[-1]] = token, path.copy()
            self._touch(text, path)
            held.update(path)
            ends[at] = path[-1] if len(path) == len(text) else None
        if new:
            self._read(new)
        return ends

    def _most(self, known: Sequence[int]) -> int:
        """A long prefix must not keep the texts that share it apart."""
        return min(self._size, len(known) + _SEEN_TOKENS)

    def _known(self, text: Sequence[int]) -> list[int]:
        path, slot = list[int](), _ROOT
        for token in text:
            if (slot := self._slots.get((slot, token))) is None:
                break
            path.append(slot)
        return path

    def _touch(self, text: Sequence[int], path: Sequence[int]) -> None:
        """Last token first, so that the oldest entry is always one that nothing follows."""
        for at in reversed(range(len(path))):
            self._slots.move_to_end((path[at - 1] if at else _ROOT, text[at]))

    def _take(self, parent: int, token: int) -> int:
        full = len(self._slots) == self._size
        slot = self._slots.popitem(last=False)[1] if full else len(self._slots)
        self._slots[parent, token] = slot
        return slot

    def _read(self, new: dict[int, tuple[int, list[int]]]) -> None:
        tokens, paths = zip(*new.values(), strict=True)
        sees = np.zeros((len(new), self._size), bool)
        for row, path in zip(sees, paths, strict=True):
            row[path] = True
        past = [slot for slot in np.flatnonzero(sees.any(axis=0)).tolist() if slot not in new]
        positions = [len(path) - 1 for path in paths]
        self._network.read(list(tokens), positions, list(new), past, sees[:, [*past, *new]])
        self.tokens_read += len(new)
