"""How alike texts are in their wording, with no model: typical, unfamiliar or nearly the same."""

import re
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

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
_CHARACTERS, _FEATURES = 2000, 20_000
# Outputs are what is judged, so their contexts count for less.
_CONTEXT_WEIGHT = 0.4


def worded(texts: Sequence[str], **limits: int) -> Any:
    """A sparse row for each text. The product of two rows is their likeness, from 0 to 1.

    Runs of letters need no word breaks and no stemming, and so suit any language.
    """
    from sklearn.feature_extraction import text

    library: Any = text
    runs = {"analyzer": "char_wb", "ngram_range": (3, 4), "sublinear_tf": True}
    return library.TfidfVectorizer(**runs, **limits).fit_transform(texts)


def near_duplicates(texts: Sequence[str], sides: Sequence[str]) -> Iterator[tuple[int, int]]:
    """Each text that is near an earlier one of another side, with that one, by position.

    Near is a Jaccard likeness of 0.8 over runs of four characters. Unlike `worded`, that can be
    hashed, so the time grows in step with the number of texts.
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


class Wording:
    """Items, by position, and which of them are alike."""

    def __init__(self, contexts: Sequence[str], outputs: Sequence[str]) -> None:
        from scipy import sparse

        matrices: Any = sparse
        self._outputs = _vectors(outputs)
        around = _CONTEXT_WEIGHT * _vectors(without_boilerplate(contexts))
        self._items = matrices.hstack([self._outputs, around], format="csr")

    def varied(
        self, among: Sequence[int], known: Sequence[int], count: int, seed: int
    ) -> list[int]:
        """The most typical item of each large group of like items that has few of `known`.

        The items farthest from the rest would be oddities, which teach little about the others.
        """
        if count >= len(among) or count <= 0:
            return list(among[: max(count, 0)])
        everything = [*among, *known]
        groups, distances = self._grouped(everything, count + min(len(known), 3 * count), seed)
        taken, sizes = Counter(groups[len(among) :]), Counter(groups[: len(among)])
        turns: list[tuple[int, int, int]] = []
        for at in sorted(range(len(among)), key=distances.__getitem__):
            turns.append((taken[groups[at]], -sizes[groups[at]], among[at]))
            taken[groups[at]] += 1
        return [item for _, _, item in sorted(turns)[:count]]

    def best_varied(self, ranked: Sequence[int], count: int, seed: int) -> list[int]:
        """From the head of a ranking, the first of each group of like items."""
        if count >= len(ranked) or count <= 0:
            return list(ranked[: max(count, 0)])
        head = ranked[: 2 * count]
        groups, _ = self._grouped(head, count, seed)
        order = sorted(range(len(head)), key=lambda at: groups[:at].count(groups[at]))
        return [head[at] for at in order[:count]]

    def most_like(self, targets: Sequence[int], among: Sequence[int]) -> list[int]:
        """All of `among`: first the one most like each target, then the second, and so on."""
        likeness = (self._items[list(targets)] @ self._items[list(among)].T).toarray()
        turns: list[int] = np.argsort(-likeness, kind="stable").T.ravel().tolist()
        return [among[at] for at in dict.fromkeys(turns)]

    def unfamiliar(self, among: Sequence[int], known: Sequence[int]) -> list[int]:
        """Those whose output has more than the usual wording that `known` lack, the most first."""
        if not among:
            return []
        seen = np.asarray((self._outputs[list(known)] > 0).sum(axis=0)).ravel()
        novel = self._outputs[list(among)].power(2) @ (1 / (1 + seen))
        usual = np.median(novel) + 1e-9
        order: list[int] = np.argsort(-novel, kind="stable").tolist()
        return [among[at] for at in order if novel[at] > usual]

    def _grouped(
        self, items: Sequence[int], count: int, seed: int
    ) -> tuple[list[int], list[float]]:
        """Each item's group, and its distance from that group's centre."""
        from sklearn import cluster, exceptions

        clusters: Any = cluster
        means = clusters.KMeans(min(count, len(items)), max_iter=30, random_state=seed % 2**32)
        # It warns when there are fewer distinct items than groups.
        with warnings.catch_warnings(action="ignore", category=exceptions.ConvergenceWarning):
            distances = means.fit_transform(self._items[list(items)])
        return distances.argmin(axis=1).tolist(), distances.min(axis=1).round(9).tolist()


def _vectors(texts: Sequence[str]) -> Any:
    from scipy import sparse

    matrices: Any = sparse
    # Ids and amounts would make every text look new.
    plain = [re.sub(r"\d+", "0", _ends(each)) for each in texts]
    try:
        return worded(plain, min_df=2, max_features=_FEATURES)
    except ValueError:
        # No two texts have a run of letters in common.
        return matrices.csr_matrix((len(texts), 1))


def _ends(text: str) -> str:
    half = _CHARACTERS // 2
    return text if len(text) <= _CHARACTERS else f"{text[:half]} {text[-half:]}"
