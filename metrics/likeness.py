"""Texts that are nearly the same, found in time that grows in step with their number."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

NEAR = 0.8

_GRAM = 4
# Boilerplate is a run this long that is in three of the texts or more, and in over a tenth of them.
_RUN, _FEWEST, _SHARE = 16, 3, 0.1
_SAMPLED_CHARACTERS = 2_000_000
# MinHash in bands: a pair at the threshold shares one with a probability of 0.997.
_BANDS, _ROWS = 8, 3
_SALTS = np.random.default_rng(0).integers(1 << 62, size=(_BANDS * _ROWS, 1), dtype=np.uint64) | 1


def near_duplicates(texts: Sequence[str], sides: Sequence[str]) -> Iterator[tuple[int, int]]:
    """Each text that is near an earlier one of another side, with that one, by position.

    Near is a Jaccard likeness of 0.8 over runs of four characters, which suits any script.
    """
    firsts: dict[str, dict[int, int]] = {side: {} for side in sides}
    for at, text in enumerate(texts):
        grams = _grams(text)
        least = (_SALTS * grams).min(axis=1).reshape(_BANDS, _ROWS)
        keys: list[int] = least.sum(axis=1).tolist()
        others = (seen for side, seen in firsts.items() if side != sides[at])
        for other in sorted({seen[key] for seen in others for key in keys if key in seen}):
            ours, theirs = set(grams.tolist()), set(_grams(texts[other]).tolist())
            if len(ours & theirs) >= NEAR * len(ours | theirs):
                yield other, at
                break
        for key in keys:
            firsts[sides[at]].setdefault(key, at)


def without_boilerplate(texts: Sequence[str]) -> list[str]:
    """The texts less what many of them repeat, such as a system prompt."""
    distinct = list(dict.fromkeys(texts))
    step = min(sum(map(len, distinct)) // _SAMPLED_CHARACTERS, len(distinct) // 100) + 1
    sample = [np.unique(_runs(text, _RUN)) for text in distinct[::step]]
    if len(sample) < _FEWEST:
        return list(texts)
    runs, counts = np.unique(np.concatenate(sample), return_counts=True)
    common = runs[(counts >= _FEWEST) & (counts > _SHARE * len(sample))]

    def rest(text: str) -> str:
        ours = _runs(text, _RUN)
        starts = common[np.searchsorted(common, ours) % len(common)] == ours
        own = ~np.convolve(starts, np.ones(_RUN, dtype=bool))[: len(text)]
        return _codes(text)[own].tobytes().decode("utf-32-le")

    left = {text: rest(text) for text in distinct} if len(common) else {}
    return [left.get(text, text) for text in texts]


def _grams(text: str) -> NDArray[np.uint64]:
    return _runs(" ".join(text.casefold().split()), _GRAM)


def _runs(text: str, length: int) -> NDArray[np.uint64]:
    """A hash of each run of that many characters."""
    codes = _codes(text.ljust(length)).astype(np.uint64)
    mixed = np.convolve(codes, _SALTS[:length, 0], "valid").astype(np.uint64)
    return mixed ^ (mixed >> np.uint64(29))


def _codes(text: str) -> NDArray[np.uint32]:
    return np.frombuffer(text.encode("utf-32-le"), dtype=np.uint32)
