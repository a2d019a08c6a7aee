"""Texts that are nearly the same, found in time that grows in step with their number."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

NEAR = 0.8

_GRAM = 4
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


def _grams(text: str) -> NDArray[np.uint64]:
    plain = " ".join(text.casefold().split()).ljust(_GRAM)
    codes = np.frombuffer(plain.encode("utf-32-le"), dtype=np.uint32).astype(np.uint64)
    mixed = np.convolve(codes, _SALTS[:_GRAM, 0], "valid").astype(np.uint64)
    return mixed ^ (mixed >> np.uint64(29))
