"""The statistics of a corrected pass rate."""

from dataclasses import astuple, replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rart.metrics.correction import (
    ErrorRates,
    Vote,
    assisted_rate,
    corrected_change,
    corrected_rate,
    pass_rate,
)
from rart.metrics.intervals import Difference, rate


def votes(dice, count, truth):
    good = dice.random(count) < truth
    passed = dice.random(count) < np.where(good, 0.9, 0.25)
    pairs = zip(passed.tolist(), good.tolist(), strict=True)
    return [Vote(str(at), str(at), *pair) for at, pair in enumerate(pairs)]


@pytest.mark.parametrize(("truth", "labels"), [(0.5, 30), (0.5, 300), (0.98, 30), (0.98, 300)])
def test_the_interval_holds_the_true_rate(truth, labels):
    dice, held = np.random.default_rng(0), []
    for _ in range(500):
        bad, good = labels // 3, labels - labels // 3
        errors = ErrorRates(dice.binomial(bad, 0.75), bad, dice.binomial(good, 0.9), good)
        raw = rate(dice.binomial(300, 0.25 + 0.65 * truth) / 300, 300)
        if (found := corrected_rate(raw, errors)).value is not None:
            held.append(found.low <= truth <= found.high)
    assert len(held) > 400 and np.mean(held) >= 0.93


def test_labels_on_some_outputs_give_a_narrower_interval_than_they_do_alone():
    dice, held, widths = np.random.default_rng(0), [], []
    for _ in range(150):
        every = votes(dice, 400, 0.6)
        found = assisted_rate(every[:80] + [replace(v, people=None) for v in every[80:]])
        alone = rate(sum(v.people for v in every[:80]) / 80, 80)
        held.append(found.low <= 0.6 <= found.high)
        widths.append((found.high - found.low) / (alone.high - alone.low))
    assert np.mean(held) >= 0.92 and np.mean(widths) < 0.9


def test_both_samples_widen_the_interval():
    def width(outputs, labels):
        errors = ErrorRates(9 * labels // 10, labels, 9 * labels // 10, labels)
        found = corrected_rate(rate(0.6, outputs), errors)
        return found.high - found.low

    assert min(width(50, 5000), width(5000, 50)) > 3 * width(5000, 5000)


def test_outputs_of_one_conversation_count_for_less():
    alone = [Vote(str(n), str(n), n < 50) for n in range(100)]
    related = pass_rate([replace(vote, cluster=vote.id[:-1]) for vote in alone])
    assert related.low < pass_rate(alone).low - 0.1


@given(st.integers(0, 40), st.integers(0, 40), st.integers(0, 20))
def test_an_estimate_lies_in_its_interval_and_a_clear_change_stays_clear(caught, kept, passed):
    errors = ErrorRates(caught, 40, kept, 40)
    value, low, high = astuple(corrected_rate(rate(passed / 20, 20), errors))
    change = corrected_change(Difference(-0.9, -1.0, -0.1, 0.01), errors)
    if caught + kept < 48:
        assert value is None and change.value is None
    elif value is not None:
        assert 0 <= low <= value <= high <= 1 and high - low > 0.1
        assert -1 <= change.low <= change.value <= change.high < 0
