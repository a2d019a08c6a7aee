"""The metrics, against hand-worked figures and against scikit-learn and statsmodels."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import Design, Truth, coverage
from scipy.stats import binom
from sklearn.metrics import cohen_kappa_score
from statsmodels.stats.contingency_tables import mcnemar

from rart.metrics import Outcome, alignment, estimates, paired
from rart.metrics.effects import mean_estimate
from rart.metrics.intervals import rate


def outcomes(*kinds):
    """Each kind is (how many, human, judge) and then perhaps `explained` and `match`."""
    flat = [kind[1:] for kind in kinds for _ in range(kind[0])]
    return [Outcome(str(n), str(n), *kind) for n, kind in enumerate(flat)]


def test_each_definition():
    found = alignment(
        outcomes(
            (3, "FAIL", "FAIL", True, "same"),
            (1, "FAIL", "FAIL", True, "different"),
            (2, "FAIL", "FAIL", False),
            (2, "FAIL", "PASS", True),
            (4, "PASS", "PASS"),
            (1, "PASS", "FAIL"),
        )
    )
    assert found["specificity"] == 6 / 8
    assert found["recall"] == 4 / 5
    assert found["reason_agreement"] == 3 / 4
    assert found["reasoned_specificity"] == 3 / 6
    assert found["score"] == pytest.approx((3 * 0.75 + 0.8 + 0.5) / 5)


def test_an_empty_denominator_is_undefined_and_leaves_the_score():
    found = alignment(outcomes((1, "FAIL", "FAIL"), (1, "FAIL", "PASS")))
    assert (found["recall"], found["reason_agreement"], found["score"]) == (None, None, 0.5)
    assert set(alignment([]).values()) == {None}


def test_an_error_is_left_out_of_figures_and_is_a_miss_in_ranking():
    rows = outcomes(
        (1, "FAIL", "FAIL", True, "same"),
        (1, "FAIL", "ERROR", True),
        (2, "FAIL", "FAIL", True, "error"),
    )
    assert alignment(rows)["score"] == 1
    ranked = alignment(rows, errors_as_misses=True)
    assert (ranked["specificity"], ranked["reasoned_specificity"]) == (0.75, 0.25)


labels = st.sampled_from(["PASS", "FAIL"])
any_outcomes = st.lists(
    st.tuples(
        st.sampled_from("abcdef"),
        labels,
        labels | st.just("ERROR"),
        st.booleans(),
        st.sampled_from(["same", "different", "error"]),
    ),
    max_size=20,
).map(lambda rows: [Outcome(str(n), *row) for n, row in enumerate(rows)])


@given(any_outcomes)
def test_invariants_of_every_metric(rows):
    found = estimates(rows)
    assert found == estimates(rows[::-1])
    for name, estimate in found.items():
        assert estimate.value == alignment(rows)[name]
        if estimate.value is not None:
            assert (
                (-1 if name == "kappa" else 0)
                <= estimate.low
                <= estimate.value
                <= estimate.high
                <= 1
            )
    assert all(d.value is None or (d.value, d.p) == (0, 1) for d in paired(rows, rows).values())


@given(st.lists(st.tuples(labels, labels), max_size=30))
def test_kappa_is_scikit_learns(pairs):
    pairs += [("PASS", "PASS"), ("FAIL", "PASS")]
    found = alignment(outcomes(*((1, *pair) for pair in pairs)))["kappa"]
    assert found == pytest.approx(cohen_kappa_score(*zip(*pairs, strict=True)))


def test_a_perfect_figure_on_few_rows_is_not_certain():
    assert estimates(outcomes((10, "FAIL", "FAIL")))["specificity"].low == pytest.approx(
        0.722, abs=0.001
    )


def test_a_perfect_judge_on_few_fails_is_certain_in_no_metric():
    rows = outcomes((10, "FAIL", "FAIL", True, "same"), (190, "PASS", "PASS"))
    found, change = estimates(rows), paired(rows, rows)
    assert max(found[name].low for name in ("score", "balanced_accuracy", "kappa")) < 0.9
    assert all(each.low < 0 < each.high for each in change.values())


@pytest.mark.parametrize("rows", [3, 10, 11, 20, 60])
def test_a_rates_interval_covers_every_truth(rows):
    truths, covered = np.linspace(0.001, 0.999, 999), 0
    for count in range(rows + 1):
        found = rate(count / rows, rows)
        covered += binom.pmf(count, rows, truths) * (found.low <= truths) * (truths <= found.high)
    assert covered.min() >= 0.92
    assert covered.mean() < (0.975 if rows >= 10 else 0.99)


@pytest.mark.parametrize(
    ("design", "truth", "widest_score"),
    [
        (Design(20, 180), Truth(0.95, 0.9, 0.9), 0.25),
        (Design(10, 90), Truth(0.8, 0.98, 0.6), 0.4),
        (Design(10, 10, alike=1, mixed=True), Truth(0.8, 0.7, 0.9), 0.5),
        (Design(10, 40, size=2, alike=1), Truth(0.7, 0.9, 0.9), 0.6),
    ],
)
def test_every_metrics_interval_covers_the_truth(design, truth, widest_score):
    found = coverage(design, truth, trials=400)
    assert not {name: covered for name, (covered, _) in found.items() if covered < 0.92}
    assert found["score"][1] < widest_score


def test_intervals_cover_the_truth_when_related_rows_move_together():
    covered = 0
    for caught in range(31):
        verdicts = ["FAIL"] * caught + ["PASS"] * (30 - caught)
        rows = [
            Outcome(f"{c} {n}", str(c), "FAIL", v) for c, v in enumerate(verdicts) for n in range(5)
        ]
        found = estimates(rows)["specificity"]
        covered += binom.pmf(caught, 30, 0.7) * (found.low <= 0.7 <= found.high)
    assert 0.92 < covered < 0.98


@pytest.mark.parametrize(("mended", "significant"), [(1, False), (12, True)])
def test_catching_more_fails_is_not_by_itself_a_gain_in_reason_agreement(mended, significant):
    right = ("FAIL", "FAIL", True, "same")
    before = outcomes(
        (27, *right), (mended, "FAIL", "FAIL", True, "different"), (9, "FAIL", "PASS", True)
    )
    gain = paired(before, outcomes((36 + mended, *right)))["reason_agreement"]
    assert gain.significant_gain == significant


def test_the_paired_test_is_mcnemars_on_independent_rows():
    before = outcomes((9, "FAIL", "PASS"), (2, "FAIL", "FAIL"), (30, "FAIL", "FAIL"))
    after = outcomes((9, "FAIL", "FAIL"), (2, "FAIL", "PASS"), (30, "FAIL", "FAIL"))
    gain = paired(before, after)["specificity"]
    assert gain.value == pytest.approx(7 / 41)
    assert gain.p == pytest.approx(mcnemar([[30, 2], [9, 0]]).pvalue, abs=0.01)


def test_a_means_interval_stays_in_range_and_needs_some_spread():
    near_the_top = mean_estimate([1] * 9 + [0.5], 0, 1)
    assert (near_the_top.low, near_the_top.high) == pytest.approx((0.837, 1), abs=1e-3)
    assert mean_estimate([0] * 9 + [1], 0, 3).low == 0
    assert mean_estimate([0] * 9 + [1]).low == pytest.approx(-0.126, abs=1e-3)
    level = mean_estimate([0.3, 0.1 + 0.2], 0, 1)
    assert (level.value, level.low, level.high) == (pytest.approx(0.3), None, None)


@pytest.mark.parametrize("match", [True, False, "Same"])
def test_a_match_that_is_no_finding_is_refused(match):
    with pytest.raises(ValueError, match='"same", "different"'):
        Outcome("a", "a", "FAIL", "FAIL", explained=True, match=match)
