"""`rart experiment retries` and `rart experiment abtest`."""

import random
from pathlib import Path

import pytest
from helpers import items
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.weightstats import CompareMeans

from rart.experiments.abtest import Table, abtest
from rart.metrics.effects import holm

GENERATORS = """
[gate.generators.model]
[gate.generators."<b>stubborn"]
generator = "my.py:same"
"""


def test_the_retries_curve_is_what_each_budget_would_have_given_and_cost(gated, server):
    gated.settings("price = { input = 1000, output = 0 }", GENERATORS)
    gated.write("my.py", "def same(context, attempts): return attempts[0]['output']")
    words = ["experiment", "retries", gated.rows(items(8), "in.jsonl"), "--retries", 4]
    study = gated(*words, "--json").json
    model, stubborn = study["generators"].values()
    assert [point["pass_rate"] for point in model["curve"]] == [0.25, 0.5, 0.75, 0.75, 0.75]
    assert (model["suggested_retries"], stubborn["suggested_retries"]) == (2, 0)
    assert "&lt;b&gt;stubborn" in Path(study["report"]).read_text()

    server.calls.clear()
    assert gated(*words, "--json").json["generators"] == study["generators"]
    assert not server.calls
    assert "suggested" in gated(*words).out
    store = gated.store()
    history = store.client.get_metric_history(store.runs("generator")[0].info.run_id, "pass_rate")
    assert {point.step: point.value for point in history}[1] == 0.5

    (gated.root / ".rart/calls.sqlite").unlink()
    real = gated("gate", words[2], "--out", gated.root / "o.jsonl", "--retries", 1, "--json").json
    paid = sum(used["cost"] for used in real["usage"].values())
    assert model["curve"][1]["cost_per_served"] == pytest.approx(paid / 4)


def test_an_item_that_the_generator_fails_on_is_not_served(gated):
    gated.settings(tune='[gate]\ngenerator = "my.py:broken"')
    gated.write("my.py", "def broken(context, attempts): raise OSError('no room')")
    file = gated.rows(items(8), "in.jsonl")
    study = gated("experiment", "retries", file, "--retries", 2, "--json", code=3).json
    (found,) = study["generators"].values()
    assert (found["n"], found["blocked"], found["errors"]) == (8, 0, 6)
    assert [point["pass_rate"] for point in found["curve"]] == [0.25] * 3
    assert "25% of items pass within 2 retries, but 6 of 8 ended in error" in study["answer"]
    real = gated("gate", file, "--out", gated.root / "o.jsonl", "--json", code=3).json
    assert real["first_attempt_pass_rate"] == 0.25


def test_an_effect_is_welchs_on_units_however_many_rows_each_has(folder):
    dice = random.Random(0)
    units = [(f"u{n}", ("control", "Gate")[n % 2], dice.gauss(n % 2, 1)) for n in range(40)]
    lines = [f"{unit},{arm},{value},ko\n" * dice.randint(1, 9) for unit, arm, value in units]
    file = folder.write("ab.csv", "unit,arm,시청,country\n" + "".join(lines) + "u0,control,NA,ko\n")
    result = folder("experiment", "abtest", file, "--json").json
    (found,) = result["effects"]
    peer = CompareMeans.from_data([v for *_, v in units[1::2]], [v for *_, v in units[::2]])
    assert (found["low"], found["high"]) == pytest.approx(peer.tconfint_diff(usevar="unequal"))
    assert (result["units"], result["left_out"]) == ({"Gate": 20, "control": 20}, ["country"])
    assert "시청" in folder("experiment", "abtest", file).out
    skewed = folder(
        "experiment", "abtest", file, "--share", "Gate=1", "--share", "control=9", code=1
    )
    assert "do not trust" in skewed.out


@pytest.mark.parametrize("ps", [[], [0.2], [0.04, 0.01, 0.9, 0.03, 0.01, 0.6]])
def test_holms_correction_is_statsmodels(ps):
    assert holm(ps) == pytest.approx(multipletests(ps, method="holm")[1] if ps else [])


def test_with_no_effect_few_tests_find_one():
    dice, alarms = random.Random(0), 0
    for _ in range(200):
        table = Table(arms={str(n): "ab"[n % 2] for n in range(40)})
        for outcome in "xyz":
            table.values[outcome] = {unit: (dice.gauss(0, 30), 30) for unit in table.arms}
        alarms += any(found.p_holm < 0.05 for found in abtest(table, None, {}).effects)
    assert 2 <= alarms <= 18


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("unit,arm,y\n1,a,1\n1,b,0", "line 3: the unit `1` is in both"),
        ("unit;arm;y\n1;a;1\n2;b;0,5", "line 3: `y` is '0,5'"),
        ("user,arm,y\n1,a,1", "`unit` is missing"),
        ("unit,arm,y\n1,a,1\n2,a,0", "only the arm `a`"),
        ("unit,arm,y\n", "no column of numbers"),
    ],
)
def test_a_table_that_cannot_be_tested_is_refused(folder, text, said):
    assert said in folder("experiment", "abtest", folder.write("ab.csv", text), code=2).err


def test_too_little_data_gives_no_interval(folder):
    file = folder.write("ab.csv", "unit,arm,y\n1,a,yes\n2,b,no\n3,b,no")
    (found,) = folder("experiment", "abtest", file, "--json").json["effects"]
    assert (found["value"], found["low"], found["p"]) == (-1, None, None)
