"""The sentence that opens the ablation, retries and trend reports."""

import pytest

from rart.data.rows import Row
from rart.data.settings import Weights, load_settings
from rart.experiments.ablation.summary import Cell, summarise
from rart.experiments.retries import levelled
from rart.lifecycle.monitor.trend import add_findings, answer
from rart.programs.assess import Judged
from rart.programs.frozen import Verdict
from rart.reports.results import Result
from rart.reports.retries import advice


def cell(arm, seed, caught):
    rows = [
        Row(id=f"{label}{n}", criterion="tone", output=f"{label}{n}", label=label)
        for label in ("FAIL", "PASS")
        for n in range(40)
    ]
    judged = [Judged(r, Verdict("FAIL" if n < caught else "PASS", "")) for n, r in enumerate(rows)]
    return Cell("tone", arm, seed, Result.of(judged), 10, "", [(0, 0.5)])


@pytest.mark.parametrize(
    ("rart", "vanilla", "said"),
    [
        (
            [36],
            [20],
            "rart won with a score of 0.93: 0.49 above the guideline, "
            "and 0.30 above vanilla, which is more than chance.",
        ),
        ([35], [36], "vanilla leads with a score of 0.93"),
        ([36], [35], "0.02 above vanilla, which may be chance."),
        ([36], [36], "rart and vanilla tie at a score of 0.93: 0.49 above the guideline"),
        ([10], [4], "No optimizer beat the guideline"),
        ([40, 20], [12, 21], "but it is ahead at only 1 of 2 random seeds."),
    ],
)
def test_an_ablation_says_who_won_by_how_much_and_whether_that_is_sure(rart, vanilla, said):
    arms = {"seed": [10] * len(rart), "rart": rart, "vanilla": vanilla}
    cells = [cell(arm, *each) for arm, caught in arms.items() for each in enumerate(caught)]
    found = summarise(cells, Weights(), 10)["tone"]["answer"]
    assert said in found
    assert (" won " in found) == (" won " in said)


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
    assert levelled(rates) == flat
    curve = [{"retries": n, "pass_rate": rate} for n, rate in enumerate(rates)]
    said = advice({"curve": curve, "suggested_retries": 1, "levelled": flat})
    assert ("at most 1%" in said, "has not levelled off" in said) == (flat, not flat)


def week(name, **drifts):
    checks = [
        {"criterion": criterion, "slice": "all", "metric": "recall", "paired": drift}
        for criterion, drift in drifts.items()
    ]
    decided = [drift for drift in drifts.values() if drift is not None]
    found = {"week": name, "rule": "paired", "checks": checks, "criteria": {}, "outcomes": {}}
    return found | {"drift": any(decided) if decided else None}


def test_drift_stands_until_the_same_check_has_data_again():
    weeks = [
        week("w1", tone=None, cost=None),
        week("w2", tone=True, cost=False),
        week("w3", tone=None, cost=None),
        week("w4", tone=None, cost=False),
        week("w5", tone=False, cost=None),
    ]
    add_findings(weeks)
    findings = [each["finding"] for each in weeks]
    assert findings == ["unknown", "judge", "unresolved", "unresolved", "steady"]
    assert answer(weeks[:4]).startswith("The judge fell behind the raters on tone in w2")
    assert answer(weeks).endswith("in w5; 1 of 2 checks had too little data.")
    add_findings(weeks, [{"criterion": "tone", "action": "retire", "after_weeks": 3}])
    assert [each["finding"] for each in weeks[2:4]] == ["unresolved", "steady"]


def test_new_projects_start_on_the_paired_rule_and_the_examples_in_comments_work(folder):
    assert load_settings(folder.root / "rart.toml").monitor.rule == "band"
    folder("init", "new")
    text = (folder.root / "new/rart.toml").read_text()
    settings = load_settings(folder.write("all.toml", text.replace("\n# ", "\n")))
    assert settings.monitor.rule == "paired"
    assert settings.criteria["faithful"].pass_from == "Right"
    assert settings.model.with_judge("cheap").for_role("judge").price.input == 0.1
