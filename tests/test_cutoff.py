"""The calibrated cutoff."""

import json
import math
import runpy

import pytest
import scripted
from scripted import Raw


def logprobs(fail):
    tops = [{"token": t, "logprob": math.log(p)} for t, p in (("FAIL", fail), ("PASS", 1 - fail))]
    chosen = max(tops, key=lambda top: top["logprob"])
    return [
        {"token": '{"label": "', "logprob": 0, "top_logprobs": []},
        chosen | {"top_logprobs": tops},
    ]


def leaning(good, bad):
    """A judge that ranks rows well, but leans to one label."""

    def judge(call):
        output = call.field("Output")
        if "The label is FAIL" in call.text:
            return {"label": "FAIL", "reason": f"on second thought {output}"}
        fail = good if "#kind" in output else bad
        reply = (
            {"label": "FAIL", "reason": output}
            if fail > 0.5
            else {"label": "PASS", "reason": "fine"}
        )
        return Raw(
            json.dumps(reply), logprobs=logprobs(fail) if call.body.get("logprobs") else None
        )

    return judge


@pytest.fixture
def calibrating(project):
    project.settings(tune="calibrate = true\nmax_rounds = 0")
    return project


@pytest.mark.parametrize(("good", "bad"), [(0.05, 0.3), (0.7, 0.95)])
def test_a_cutoff_mends_a_lean_and_its_gain_stands_apart(calibrating, server, good, bad, tmp_path):
    server.judge = leaning(good, bad)
    result = calibrating("tune", "--json").tone
    assert good < result["cutoff"] < bad
    assert result["before"]["balanced_accuracy"]["value"] == 0.5
    assert result["after"]["score"]["value"] == 1, "each FAIL's reason names its fault"
    assert result["rubric_gain"]["score"]["value"] == 0
    assert result["cutoff_gain"] == result["gain"]
    assert "The cutoff changes" in calibrating("rubric", "approve", "tone", "--yes").out

    calibrating("export", "tone", "--format", "python", "--out", tmp_path / "judge.py")
    exported = runpy.run_path(tmp_path / "judge.py")
    parse, passed, failed = (
        exported["parse"],
        *(f'{{"label": "{w}", "reason": "x"}}' for w in ("PASS", "FAIL")),
    )
    assert parse(passed, logprobs(bad)) == {"label": "FAIL", "reason": ""}
    assert parse(failed, logprobs(good)) == {"label": "PASS", "reason": ""}
    assert parse(passed)["label"] == "ERROR"
    asked = exported["reason_messages"]("scene test-0", "test-0 #rude")
    assert (asked in [call.body["messages"] for call in server.calls]) == (bad < 0.5)


def test_there_is_no_cutoff_where_it_gains_nothing_or_cannot_be_had(calibrating, server):
    done = calibrating("tune", "--json")
    assert done.tone["cutoff"] is None and "does not give the probability" in done.err
    calibrating.write("guidelines/tone.md", "Another text.")
    server.judge = leaning(0.2, 0.8)
    assert calibrating("tune", "--json").tone["cutoff"] is None


def test_the_test_split_has_no_say_in_the_cutoff(calibrating, server):
    server.judge = leaning(0.05, 0.3)
    first = calibrating("tune", "--json").tone["cutoff"]
    flipped = {"PASS": "FAIL", "FAIL": "PASS"}
    rows = [
        r | {"label": flipped[r["label"]]} if r["split"] == "test" else r for r in scripted.rows()
    ]
    calibrating.rows(rows)
    assert calibrating("tune", "--json").tone["cutoff"] == first


def test_every_arm_gets_the_same_help(calibrating, server):
    server.judge = leaning(0.05, 0.3)
    flags = ["--arms", "vanilla", "--seeds", 1, "--budget", 20, "--json"]
    arms = calibrating("experiment", "ablation", *flags).tone["arms"]
    assert {name: arm["metrics"]["specificity"]["value"] for name, arm in arms.items()} == {
        "seed": 0,
        "seed + cutoff": 1,
        "vanilla": 0,
        "vanilla + cutoff": 1,
    }
