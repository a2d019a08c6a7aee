"""Separation, the best cut, and the balanced sample."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from rart.data.rows import Row
from rart.data.sampling import balanced
from rart.optimizers.cutoffs import best_cut, separation


@given(st.lists(st.integers(-3, 3), min_size=4, max_size=30))
def test_separation_is_the_area_under_the_curve(values):
    failed, scores = np.arange(len(values)) % 2 == 0, np.array(values, dtype=float)
    assert separation(failed, scores) == pytest.approx(roc_auc_score(failed, scores))


@pytest.mark.parametrize("min_recall", [0, 0.7, 0.95, 1])
def test_no_recall_floor_keeps_a_cut_from_parting_rows_that_lie_apart(min_recall):
    scores = np.array([-6, -5.5, -5, -5, -4.5, -4, -1, -1, -0.5, 0, 0.5, 1])
    assert -4 < best_cut(scores > -2, scores, min_recall) < -1


def test_a_balanced_sample_does_not_follow_the_ids():
    labels = ("FAIL", "PASS", "PASS")
    rows = [
        Row(id=f"{n:03}", criterion="c", output="x", group="one", label=labels[n % 3])
        for n in range(300)
    ]
    first = balanced(rows, 40)
    assert [row.label for row in first] == ["FAIL", "PASS"] * 20
    assert 10 < sum(row.id < "150" for row in first) < 30
