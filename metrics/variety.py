"""How alike texts are in their wording, with no model: the typical ones, and the unfamiliar."""

import re
import warnings
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from .likeness import without_boilerplate

_CHARACTERS, _FEATURES = 2000, 20_000
# Outputs are what is judged, so their contexts count for less.
_CONTEXT_WEIGHT = 0.4
_LEAST_LIKENESS = 0.08


class Wording:
    """Items, by position, as runs of letters. Those need no word breaks, and suit any language."""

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


def nearest(texts: Sequence[str], choices: Sequence[str]) -> list[int | None]:
    """The position of the choice that each text is most like, or None if it is like none."""
    if not (texts and any(map(str.strip, choices))):
        return [None] * len(texts)
    from sklearn.feature_extraction import text

    library: Any = text
    vectors = library.TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 4), sublinear_tf=True)
    given = vectors.fit_transform([_ends(each) for each in (*choices, *texts)])
    options, asked = given[: len(choices)], given[len(choices) :]
    # What many choices share, such as "Fail an output that", speaks for none of them.
    sharing = np.asarray((options > 0).sum(axis=0)).ravel()
    likeness = (asked @ options.multiply(1 / np.maximum(sharing, 1) ** 2).T).toarray()
    return [int(row.argmax()) if row.max() >= _LEAST_LIKENESS else None for row in likeness]


def _vectors(texts: Sequence[str]) -> Any:
    from scipy import sparse
    from sklearn.feature_extraction import text

    library: Any = text
    matrices: Any = sparse
    # Ids and amounts would make every text look new.
    plain = [re.sub(r"\d+", "0", _ends(each)) for each in texts]
    vectors = library.TfidfVectorizer(
        analyzer="char_wb", ngram_range=(3, 4), sublinear_tf=True, min_df=2, max_features=_FEATURES
    )
    try:
        return vectors.fit_transform(plain)
    except ValueError:
        # No two texts have a run of letters in common.
        return matrices.csr_matrix((len(texts), 1))


def _ends(text: str) -> str:
    half = _CHARACTERS // 2
    return text if len(text) <= _CHARACTERS else f"{text[:half]} {text[-half:]}"
