"""The retries and trend reports: their opening sentences, and each on a phone."""

import pytest
from helpers import opened
from playwright.sync_api import expect

from rart.data.settings import load_settings
from rart.lifecycle.monitor.trend import with_findings
from rart.metrics import Estimate
from rart.metrics.drift import Check
from rart.metrics.panels import Agreement
from rart.reports.retries import Point, Retried, RetriesStudy, retries_report
from rart.reports.trend import TimedEvent, trend_report
from rart.reports.week import CheckedWeek, Panel


@pytest.mark.parametrize(
    ("rates", "flat"),
    [
        ([0.2, 0.4, 0.6], False),
        ([0.5 + 0.008 * n for n in range(13)], False),
        ([0.5, 0.5], False),
        ([0.2, 0.7, 0.7, 0.705], True),
        ([0.5, 1.0], True),
    ],
)
def test_retries_are_called_enough_only_once_the_curve_is_flat(rates, flat):
    found = generator(*rates)
    assert found.levelled == flat
    assert ("at most 1%" in found.advice, "not levelled off" in found.advice) == (flat, not flat)


def generator(*rates):
    curve = [
        Point(n, round(1000 * rate), rate, rate - 0.1, 1, 12.5, 0.001234)
        for n, rate in enumerate(rates)
    ]
    return Retried(1000, 0, 0, None, curve)


def test_the_retries_page_asks_for_more_while_the_best_curve_climbs(chromium):
    found = {"<b>말투": generator(0.2, 0.5, 0.8), "flat": generator(0.3, 0.3, 0.3)}
    page = opened(chromium, retries_report(RetriesStudy("0" * 32, 1000, 2, "tone", found, {})))
    expect(page.locator("h1 + p")).to_contain_text("With <b>말투, the generator that passes")
    expect(page.locator("h1 + p")).to_contain_text("has not levelled off after 2 retries")
    expect(page.get_by_text("Retries do not help")).to_be_visible()
    assert generator(1, 1).advice.startswith("No retries are needed")


def week(name, **drifts):
    checks = [
        Check(criterion, "all", "recall", 20, 0.5, {}, 0.9, 0.8, None, None, drift, drift)
        for criterion, drift in drifts.items()
    ]
    panels = dict.fromkeys(drifts, Panel(Agreement(), [1]))
    return CheckedWeek("0", name, "", "paired", checks, panels, {}, Estimate(0.1, 0.05, 0.2))


def test_drift_stands_until_the_same_check_has_data_again():
    weeks = [
        week("w1", tone=None, cost=None),
        week("w2", tone=True, cost=False),
        week("w3", tone=None, cost=None),
        week("w4", tone=None, cost=False),
        week("w5", tone=False, cost=None),
    ]
    findings = [each.finding for each in with_findings(weeks).weeks]
    assert findings == ["unknown", "judge", "unresolved", "unresolved", "steady"]
    assert with_findings(weeks[:4]).answer.startswith(
        "The judge fell behind the raters on tone in w2"
    )
    assert with_findings(weeks).answer.endswith("in w5; 1 of 2 checks had too little data.")
    retired = with_findings(weeks, [TimedEvent("retire", 1, "tester", "", "tone", after_weeks=3)])
    assert [each.finding for each in retired.weeks[2:4]] == ["unresolved", "steady"]


def test_the_trends_page_keeps_the_drift_in_sight_after_a_thin_week(chromium):
    weeks = [week("w1", tone=True), week("w2", tone=None)]
    page = opened(chromium, trend_report(with_findings(weeks)))
    expect(page.locator("h1 + p")).to_contain_text("fell behind the raters on tone in w1")
    expect(page.locator("td.bad .term")).to_have_text(["tone, in w1: recall", "tone: recall"])


def test_new_projects_start_on_the_paired_rule_and_the_examples_in_comments_work(folder):
    assert load_settings(folder.root / "rart.toml").monitor.rule == "paired"
    folder("init", "new")
    text = (folder.root / "new/rart.toml").read_text()
    settings = load_settings(folder.write("all.toml", text.replace("\n# ", "\n")))
    assert settings.monitor.rule == "paired"
    assert settings.criteria["faithful"].pass_from == "Right"
    assert settings.model.with_judge("cheap").for_role("judge").price.input == 0.1
