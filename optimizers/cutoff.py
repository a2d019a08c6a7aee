"""Fitting the probability of FAIL over which an item fails."""

from collections.abc import Sequence

import numpy as np

from ..data.progress import note
from ..data.rows import Row
from ..data.settings import TuneSettings
from ..metrics.alignment import Floats
from ..programs.assess import Judged, judge_rows
from ..programs.frozen import FrozenJudge
from ..programs.judge import with_cutoff
from ..programs.lm.model import Model
from .selection import beats_chance, label_rank

_CANDIDATES = 200


def calibrate(
    judge: FrozenJudge, model: Model, validation: Sequence[Row], settings: TuneSettings
) -> FrozenJudge:
    """The judge with a cutoff, if one ranks higher on validation than the model's own labels."""
    judged = judge_rows(judge, model, validation, "Fitting the cutoff")
    judged = [item for item in judged if item.verdict.label != "ERROR"]
    if any(item.verdict.probability is None for item in judged):
        note("No cutoff: the judge's endpoint does not give the probability of each label.")
        return judge
    value = fit_cutoff(judged, settings)
    return judge if value is None else with_cutoff(judge, value)


def fit_cutoff(judged: Sequence[Judged], settings: TuneSettings) -> float | None:
    """The cutoff with the best rank on labels, or None if it would not beat the labels given.

    Each row counts in part on either side of a nearby cutoff. Otherwise the best one sits at the
    very edge of one lucky row.
    """
    failed = np.array([item.row.label == "FAIL" for item in judged])
    chances = np.array([item.verdict.probability for item in judged], dtype=float)
    if failed.all() or not failed.any():
        return None
    odds = _log_odds(chances)
    width = max(float(odds.std()) * len(odds) ** -0.2 / 2, 1e-6)

    def ranked(fails: Floats) -> float:
        metrics = {
            "specificity": float(fails[failed].mean()),
            "recall": 1 - float(fails[~failed].mean()),
        }
        return label_rank(**metrics, settings=settings) if beats_chance(metrics) else -np.inf

    cuts: list[float] = np.linspace(float(odds.min()), float(odds.max()), _CANDIDATES).tolist()
    best = max(cuts, key=lambda cut: ranked((1 + np.tanh((odds - cut) / width)) / 2))
    value = round(float(1 / (1 + np.exp(-best))), 8)
    given = np.array([item.verdict.label == "FAIL" for item in judged], dtype=float)
    return value if ranked((chances > value).astype(float)) > ranked(given) else None


def _log_odds(chances: Floats) -> Floats:
    inside = chances.clip(1e-7, 1 - 1e-7)
    return np.log(inside / (1 - inside))
