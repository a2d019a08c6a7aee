"""`rart experiment`: the arms, their budget and their figures."""

import shutil
from pathlib import Path

import pytest
import scripted
from own_judges import rewriting
from scripted import rule

from rart.data.rows import Row
from rart.data.sampling import redrawn
from rart.data.splits import straddling
from rart.metrics.intervals import sign_test

PEERS = ["gepa", "gepa-rationales", "mlflow"]


def ablate(project, arms, budget=150, seeds=1, *more, code=0):
    flags = ["--arms", arms, "--budget", budget, "--seeds", seeds, *more]
    return project("experiment", "ablation", *flags, "--json", code=code)


@pytest.mark.parametrize("arm", PEERS)
def test_a_peer_tunes_our_judge_within_the_budget(project, server, arm):
    server.first = rewriting
    found = ablate(project, arm, budget=60).tone["arms"]
    assert found[arm]["gain"]["specificity"]["value"] > 0
    assert 12 < found[arm]["calls"] <= 60
    reflections = [call.text for call in server.calls if "new_instruction" in call.text]
    assert any("RATIONALE" in text for text in reflections) == (arm == "gepa-rationales")
    assert not any("test-" in text for text in reflections)


def test_arms_are_nested_runs_and_a_rerun_is_free_and_the_same(project, server):
    first = ablate(project, "rart,vanilla,rart-half", 40, 2)
    arms = first.tone["arms"]
    assert list(arms) == ["seed", "rart", "vanilla", "rart-half"]
    assert arms["rart-half"]["calls"] == 20
    gain = arms["rart"]["gain"]["score"]
    assert gain["value"] > 0 == arms["rart-half"]["gain"]["score"]["value"]
    # Four groups of rows changed. Measuring them at two seeds does not make them eight.
    assert gain["low"] <= 0 and gain["p"] == pytest.approx(2 / 2**4, abs=0.02)
    assert arms["rart"]["curve"][0][1] < arms["rart"]["curve"][-1][1]
    children = project.store().records("tune")
    assert [run.parent for run in children] == [first.tone["run_id"]] * 8
    assert first.tone["lead"]["winner"] == "rart" and first.tone["answer"].startswith("rart ")
    assert "cutoff" not in Path(first.tone["report"]).read_text()

    server.calls.clear()
    assert ablate(project, "rart,vanilla,rart-half", 40, 2).tone["arms"] == arms
    assert not server.calls


def test_an_arm_that_buys_its_score_with_recall_is_warned_of(project, server):
    def strict_on_test_rows(call):
        if call.role == "judge" and "test-" in call.text and rule("price") in call.text:
            return {"label": "FAIL", "reason": "it has #price"}
        return None

    server.first = strict_on_test_rows
    study = ablate(project, "rart", 80)
    assert study.tone["arms"]["seed"]["warnings"] == []
    fell, under = study.tone["arms"]["rart"]["warnings"]
    assert fell.startswith("The recall is lower than before: -1.000")
    assert under == "The recall on test rows is 0.000, under min_recall (0.7)."
    assert under in Path(study.tone["report"]).read_text()
    shown = project("experiment", "ablation", "--arms", "rart", "--budget", 80, "--seeds", 1).out
    assert "Warning: rart: The recall is lower" in shown


def test_a_dry_run_calls_nothing_and_no_test_leaves_the_test_split_unseen(project, server):
    project.settings(model="price = { input = 1, output = 1 }")
    guess = ablate(project, "all", 100, 3, "--dry-run").json
    assert guess["total"]["calls"] > 3 * 650 and guess["total"]["cost"] > 0
    assert not server.calls
    ablate(project, "rart", 50, 1, "--no-test")
    assert "held-out training rows" in project("compare", "--keep").out
    assert not project("rubric", "show", "tone", "--json").json["test_metrics"]
    assert server.calls and not any("test-" in call.text for call in server.calls)
    assert "Did you mean `gepa`" in ablate(project, "gepo", code=2).err


def test_seeds_deal_other_splits_with_related_rows_together():
    rows = [Row(**row) for row in scripted.rows()]
    dealt = [redrawn(rows[:12], rows[12:24], seed) for seed in (0, 1)]
    assert dealt[0] != dealt[1]
    for train, validation in dealt:
        assert (len(train), len(validation)) == (12, 12)
        assert not straddling(train + validation)


def test_the_sign_test_needs_six_seeds_that_differ():
    assert sign_test([1] * 5 + [0] * 3) is None
    assert sign_test([1] * 7 + [-1]) == pytest.approx(18 / 256)


def test_the_simulation_says_that_it_is_one(folder, empty_store):
    (folder.root / "sim/.rart").mkdir(parents=True)
    shutil.copy(empty_store, folder.root / "sim/.rart")
    flags = ["--seeds", 1, "--arms", "rart", "--budget", 300, "--json"]
    study = folder("experiment", "simulation", "sim", *flags).json["criteria"]["simulated"]
    assert study["arms"]["rart"]["calls"] == 300
    assert "This is a simulation" in Path(study["report"]).read_text()
    assert "another project" in folder("experiment", "simulation", ".", code=2).err
