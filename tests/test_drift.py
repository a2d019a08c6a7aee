"""The drift rules, and the estimate of served defects."""

import random

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st

from rart.lifecycle.monitor.trend import finding
from rart.metrics import Estimate
from rart.metrics.drift import Check, Rated, drift_checks
from rart.metrics.intervals import Stratum, stratified_rate
from rart.metrics.panels import Agreement
from rart.reports.week import CheckedWeek, Panel

WORDS = {"P": "PASS", "F": "FAIL"}


def rated(votes, judge, **more):
    labels = {f"r{n}": WORDS[vote] for n, vote in enumerate(votes) if vote != "-"}
    return Rated(labels, WORDS[judge], **more)


def test_the_band_is_the_raters_mean_less_two_sample_deviations():
    def specificity(missed):
        items = [rated("PFF", "F")] * 4 + [rated("FPF", "F")] * 2
        items += [rated("FFF", "F")] * (14 - missed) + [rated("FFF", "P")] * missed
        return drift_checks({"c": items})[0]

    assert specificity(0).raters == {"r0": 0.8, "r1": 0.9, "r2": 1}
    assert specificity(0).floor == pytest.approx(0.7)
    assert (specificity(6).band, specificity(7).band) == (False, True)


def test_the_paired_rule_is_a_test_of_the_mean_gap_clustered_by_item():
    dice = random.Random(1)
    items = [rated(dice.choices("PFF", k=3), dice.choice("PFF")) for _ in range(200)]
    gaps, groups = zip(
        *(
            ((item.judge == "FAIL") - (label == "FAIL"), at)
            for at, item in enumerate(items)
            for name, label in item.labels.items()
            if all(other == "FAIL" for key, other in item.labels.items() if key != name)
        ),
        strict=True,
    )
    fit = sm.OLS(gaps, np.ones(len(gaps))).fit(cov_type="cluster", cov_kwds={"groups": groups})
    check = drift_checks({"c": items})[0]
    assert (check.gap, 2 * min(check.p, 1 - check.p)) == pytest.approx((*fit.params, *fit.pvalues))


def test_more_checks_need_more_evidence():
    items = [rated("FFF", "P")] * 4 + [rated("FFF", "F")] * 60 + [rated("PPP", "P")] * 20
    assert drift_checks({"c": items})[0].paired
    assert not drift_checks(dict.fromkeys("abc", items))[0].paired


def test_weights_undo_the_sampling():
    items = [rated("PPP", "P", weight=9)] * 10 + [rated("PPP", "F")] * 10
    assert drift_checks({"c": items})[1].judge == pytest.approx(0.9)


panels = st.lists(
    st.builds(
        rated, st.text("PF-", min_size=5, max_size=5), st.sampled_from("PF"), new=st.booleans()
    ),
    max_size=60,
)


@given(panels)
def test_ties_gaps_and_few_rows_give_an_answer_or_none_and_never_a_guess(items):
    for check in drift_checks({"c": items}):
        assert check.band is None or check.n >= 10
        assert (check.paired is None) == (check.p is None)
        assert check.judge is None or 0 <= check.judge <= 1


def test_a_stratified_rate_weighs_each_stratum_by_its_population():
    found = stratified_rate([Stratum(9000, 100, 0), Stratum(1000, 100, 50)])
    assert found.value == pytest.approx(0.05)
    # No failure in the large stratum does not show that it has none.
    assert found.high > 0.05 + 0.9 * 0.03
    assert stratified_rate([Stratum(9000, 100, 0), Stratum(10, 0, 0)]).value is None


def week(drift=False, paired=False, pairwise=0.9, served=800, version=1):
    check = Check("c", "all", "recall", 20, 0.9, {}, None, None, None, None, drift, paired)
    panels = {"c": Panel(Agreement(20, pairwise), [version])}
    outcomes = {"served": served, "revised": 1000 - served}
    return CheckedWeek("0", "w", "", "band", [check], panels, outcomes, Estimate())


@pytest.mark.parametrize(
    ("now", "expected"),
    [
        (week(served=770), "steady"),
        (week(drift=True), "judge"),
        (week(served=600), "generator"),
        (week(served=600, version=2), "version"),
        (week(drift=True, pairwise=0.7), "hard"),
        (week(drift=True, paired=True, pairwise=0.7), "judge"),
        (week(drift=None), "unknown"),
    ],
)
def test_a_slipping_judge_is_told_from_a_slipping_generator_and_a_hard_week(now, expected):
    assert finding(now, [week(), week()]) == expected
