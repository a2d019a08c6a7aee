"""The metrics of each scale."""

import random
from dataclasses import replace

import pytest
from sklearn.metrics import cohen_kappa_score

from rart.data.scales import BINARY, PAIRWISE, Scale
from rart.metrics import Outcome, alignment, estimates, paired
from rart.metrics.alignment import confusion

GRADES = Scale.of(["bad", "fair", "good", "best"], "good")
SCALES = [BINARY, GRADES, Scale.of([1, 2, 3]), PAIRWISE]


def drawn(scale, count, seed, right=0.6):
    dice, found = random.Random(seed), []
    for n in range(count):
        human = scale.labels[n % len(scale.labels)]
        judge = human if dice.random() < right else dice.choice(scale.labels)
        explained = scale.needs_reason(human)
        match = dice.choice(["same", "different"]) if explained and judge == human else None
        found.append(Outcome(str(n), str(n // 2), human, judge, explained, match))
    return found


def listed(*rows):
    return [Outcome(str(n), str(n), *row) for n, row in enumerate(rows)]


@pytest.mark.parametrize("seed", range(5))
def test_weighted_kappa_is_scikit_learns(seed):
    rows = drawn(GRADES, 30, seed)
    sides = [o.human for o in rows], [o.judge for o in rows]
    expected = cohen_kappa_score(*sides, labels=list(GRADES.labels), weights="quadratic")
    assert alignment(rows, scale=GRADES)["weighted_kappa"] == pytest.approx(expected)


def test_the_rates_of_grades():
    rows = listed(
        ("bad", "bad", True, "same"),
        ("bad", "good", True),
        ("fair", "fair", True, "different"),
        ("fair", "fair", True, "error"),
        ("good", "fair", False),
        ("best", "best"),
        ("best", "ERROR"),
    )
    found = alignment(rows, scale=GRADES)
    kappa = found.pop("weighted_kappa")
    assert found == pytest.approx(
        {
            "within_one": 5 / 6,
            "accuracy": 4 / 6,
            "specificity": 3 / 4,
            "recall": 1 / 2,
            "reason_agreement": 1 / 2,
            "reasoned_accuracy": 1 / 2 * 3 / 4,
            "score": (4 * kappa + 3 / 8) / 5,
        }
    )
    ranked = alignment(rows, errors_as_misses=True, scale=GRADES)
    assert (ranked["recall"], ranked["reasoned_accuracy"]) == (1 / 3, 1 / 4)
    assert confusion(rows, GRADES)["best"] == {
        "bad": 0, "fair": 0, "good": 0, "best": 1, "ERROR": 1,
    }  # fmt: skip


def test_the_rates_of_pairs():
    rows = listed(
        ("A", "A", True, "same", False, "A"),
        ("B", "A", True, None, True, "A"),
        ("B", "B", False, None, False, "B"),
        ("A", "A"),
        ("A", "ERROR", False, None, False, "B"),
    )
    assert alignment(rows, scale=PAIRWISE) == pytest.approx(
        {
            "agreement": 3 / 4,
            "order_flips": 1 / 4,
            "longer_judge": 1,
            "longer_people": 2 / 3,
            "reason_agreement": 1,
            "reasoned_accuracy": 1 / 2,
            "score": (4 * 3 / 4 + 1 / 2) / 5,
        }
    )
    assert [Outcome(**outcome.stored()) for outcome in rows] == rows


@pytest.mark.parametrize("scale", SCALES[1:], ids=lambda scale: scale.listed)
def test_an_error_never_ranks_above_a_label(scale):
    for seed in range(6):
        rows = random.Random(seed).sample(drawn(scale, 30, seed), 9)
        for at, row in enumerate(rows):
            broken = [*rows[:at], replace(row, judge="ERROR", match=None), *rows[at + 1 :]]
            old, new = (
                alignment(side, errors_as_misses=True, scale=scale) for side in (rows, broken)
            )
            assert all(new[name] <= old[name] + 1e-12 for name in (scale.headline, "score"))


@pytest.mark.parametrize("scale", SCALES, ids=lambda scale: scale.listed)
def test_every_figure_has_its_name_and_lies_in_its_interval(scale):
    weak, strong = drawn(scale, 80, 0, 0.1), drawn(scale, 80, 1, 1)
    assert {scale.headline, scale.reasoned, "score"} <= set(scale.metrics)
    for figures in (estimates(strong, scale=scale), paired(weak, strong, scale=scale)):
        assert tuple(figures) == scale.metrics
        assert all(e.low <= e.value <= e.high for e in figures.values() if e.value is not None)
    assert estimates(strong, scale=scale)[scale.headline].low < 0.99
    assert paired(weak, strong, scale=scale)[scale.headline].significant_gain
    same = paired(weak, weak, scale=scale)[scale.headline]
    assert same.low < 0 < same.high
    assert same.p == 1
    nothing = [replace(row, judge="ERROR", match=None) for row in weak]
    for rows in ([], nothing):
        assert set(alignment(rows, scale=scale).values()) == {None}
        assert {e.value for e in estimates(rows, scale=scale).values()} == {None}
        assert {e.value for e in paired(weak, rows, scale=scale).values()} == {None}


def test_copies_of_a_row_narrow_no_interval():
    rows = [replace(row, cluster=row.id) for row in drawn(GRADES, 40, 0)]
    copied = [replace(row, id=f"{row.id}.{n}") for row in rows for n in range(5)]
    once, often = (estimates(each, scale=GRADES)["weighted_kappa"] for each in (rows, copied))
    assert (often.low, often.high) == pytest.approx((once.low, once.high), abs=0.02)


@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("right", [1, 0.6])
def test_no_change_that_was_seen_is_never_proof_of_none(scale, right):
    rows = drawn(scale, 24, 0, right)
    changes = [each for each in paired(rows, rows, scale=scale).values() if each.value is not None]
    assert changes and all(each.low < each.value == 0 < each.high for each in changes)
