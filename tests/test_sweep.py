"""`rart tune --model` and `--set`."""

import json
import re
from pathlib import Path

import pytest
import scripted
from scripted import Raw

from rart.data.errors import InputError
from rart.data.settings import Settings
from rart.experiments.overrides import combinations, with_overrides


@pytest.mark.parametrize(
    ("given", "runs"),
    [
        (["max_rounds=2"], [{"max_rounds": 2}]),
        (["tune.form=whole, clauses"], [{"form": "whole"}, {"form": "clauses"}]),
        (["patience=1", "patience=none", "patience=1"], [{"patience": 1}, {"patience": None}]),
        (["weights={recall=2, specificity=1}"], [{"weights": {"recall": 2, "specificity": 1}}]),
        (["model.name=2024-08-06"], [{"model.name": "2024-08-06"}]),
        (["calibrate=true", "seed=1,2"], [{"calibrate": True, "seed": n} for n in (1, 2)]),
    ],
)
def test_values_are_read_as_in_the_settings_file(given, runs):
    assert combinations([], given) == runs


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("max_rounds", "KEY=VALUE"),
        ("max_round=2", "Did you mean `max_rounds`"),
        ("gate.retries=1", "no key of"),
        ("max_rounds=-1", "tune.max_rounds"),
        ("max_rounds.x=1", "tune.max_rounds"),
        ("budget=0", "number of calls"),
        ("seed=x", "whole number"),
        ("model.api_key_env=sk-private", "not the key"),
        (f"seed={','.join(map(str, range(65)))}", "at most 64"),
    ],
)
def test_a_bad_override_is_named(given, message):
    with pytest.raises(InputError, match=message) as caught:
        with_overrides(Settings(), combinations([], [given])[0])
    assert "sk-private" not in str(caught.value)


def test_an_override_leaves_the_other_settings_alone():
    settings = Settings.model_validate({"model": {"name": "openai/a"}, "tune": {"anchors": 3}})
    given = {"model": "openai/b", "model.judge.temperature": 0.5, "targets.recall": 0.5}
    found = with_overrides(settings, given)
    judge, reflector = found.model.for_role("judge"), found.model.for_role("reflector")
    assert (judge.name, judge.temperature) == ("openai/b", 0.5)
    assert (reflector.name, reflector.temperature) == ("openai/a", None)
    assert found.tune.anchors == 3
    assert found.tune.targets == settings.tune.targets | {"recall": 0.5}


def numbers(project):
    return [version["version"] for version in project("rubric", "list", "--json").tone["versions"]]


def test_a_sweep_is_one_parent_run_and_makes_no_version(project, server):
    def first(call):
        if call.body["model"] == "gone":
            return Raw("No such model", status=404)
        return call.body["model"] == "blind" and {"label": "PASS", "reason": "fine"}

    server.first = first
    project.settings(model="price = { input = 1, output = 2 }", tune="max_rounds = 1")
    models = [
        word for name in ("blind", "gone", "scripted") for word in ("--model", f"openai/{name}")
    ]
    done = project("tune", *models, "--json", code=3)
    blind, able = done.tone["runs"]
    assert "model=openai/gone" in done.err
    assert done.tone["leaders"] == [able["run_id"]]
    assert done.tone["answer"].startswith("model=openai/scripted wins on validation")
    for shown in (Path(done.tone["report"]).read_text(), project("compare").out):
        assert "model=openai/gone (" in shown and "No such model" in shown
    assert {call.body["model"] for call in server.of("reflector")} == {"scripted"}
    assert (blind["cost"]["dollars_per_1000"], able["cost"]["dollars_per_1000"]) == (
        None,
        pytest.approx(0.12),
    )
    (parent,) = project.store().records("sweep")
    assert [run.parent for run in project.store().records("tune")] == [parent.id] * 3
    assert (blind["version"], able["version"], numbers(project)) == (None, None, [1])
    assert json.loads(Path(able["export"]).read_text())["rubric"] == able["rubric"] != scripted.SEED


def test_seeds_are_pooled_and_a_sweep_compare_and_mlflow_name_one_winner(project, server):
    project.rows(scripted.rows(decoy=True))

    def judge(call):
        misled = "#loud" in call.rubric and "validation-0 #kind" in call.text
        return {"label": "FAIL", "reason": "it has #loud"} if misled else scripted.judge(call)

    server.judge = judge
    swept = project("tune", "--set", "method=vanilla,rart", "--seeds", 2, "--json").tone
    compared = project("compare", "--json").json
    assert compared["answer"] == swept["answer"] and compared["groups"] == swept["groups"]
    winner, other = swept["groups"][0]["settings"]
    assert (winner["name"], len(winner["runs"]), len(other["runs"])) == ("method=rart", 2, 2)
    top = max(
        project.store().records("tune"), key=lambda r: r.metrics["val_best_balanced_accuracy"]
    )
    assert (
        [top.id] == swept["leaders"] == [run["run_id"] for run in compared["runs"] if run["best"]]
    )
    assert top.metrics["test_after_balanced_accuracy"] == 1
    assert top.metrics["test_gain_balanced_accuracy"] == pytest.approx(1 / 3)
    shown = project("compare").out
    assert "1.000 (1.00 to 1.00)" in shown and re.search(r"run +method +seed +validation", shown)

    server.calls.clear()
    assert "approve tone --version 2" in project("compare", swept["run_id"][:8], "--keep").out
    kept = project("rubric", "show", "tone", "--version", 2, "--json").json
    assert kept["test_metrics"] == swept["runs"][2]["after"] and not server.calls
    project.write("guidelines/tone.md", "Another guideline.")
    assert "has been edited since" in project("compare", "--keep", code=2).err
    assert "not both" in project("tune", "--seeds", 2, "--set", "seed=1", code=2).err


def test_only_a_run_on_the_projects_own_judge_makes_a_version(project):
    trial = project("tune", "--model", "openai/other").out
    assert "rubric import tone" in trial and "rubric approve" not in trial
    assert numbers(project) == [1]
    own = project("tune", "--set", "weights.recall=2", "--method", "vanilla", "--json").tone
    assert (own["version"], numbers(project)) == (2, [1, 2])
    usual, weighted = (set(run.metrics) for run in project.store().records("tune"))
    assert {"val_score", "val_rank", "test_after_score"} <= usual
    assert {"val_score_3_2_0", "test_after_score_3_2_1"} <= weighted
    assert not [name for name in usual & weighted if "score" in name]


def test_a_dry_run_estimates_each_run_of_a_sweep(project, server):
    short, long = project("tune", "--set", "max_rounds=1,4", "--dry-run", "--json").tone["runs"]
    assert short["calls"]["judge"] < long["calls"]["judge"]
    assert not server.calls


def test_a_setting_that_was_given_its_usual_value_is_no_rival_of_the_plain_tune(project):
    project("tune")
    project("tune", "--set", "max_rounds=3", "--seed", 1)
    assert "ties with" not in project("compare").out
    project("tune", "--set", "max_rounds=2")
    assert "ties with" in project("compare").out
