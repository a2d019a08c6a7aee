"""The calibrated cutoff."""

import json
import runpy

import pytest
import scripted
from scripted import Raw
from searches import by_odds, logprobs, search

from rart.data.rows import Row
from rart.optimizers.cutoffs import chance, clause_cutoffs
from rart.programs.assess import Judged
from rart.programs.runtime import log_odds
from rart.programs.verdict import Verdict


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
    for name in ("specificity", "recall", "balanced_accuracy"):
        assert result["cutoff_gain"][name]["value"] == result["gain"][name]["value"]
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
    flags = ["--arms", "examples", "--seeds", 1, "--budget", 40, "--json"]
    arms = calibrating("experiment", "ablation", *flags).tone["arms"]
    assert [arm["metrics"]["specificity"]["value"] for arm in arms.values()] == [1, 1]


def fitted(pool, server, passes, fails, **options):
    """The start of a tune, on rows with these log odds of FAIL."""
    server.judge = by_odds(lambda call: float(call.field("Output").split()[0]))
    rows = {
        "passes": [f"{odds} #kind" for odds in passes],
        "fails": [f"{odds} #rude" for odds in fails],
    }
    return search(pool(), **rows, calibrate=True, max_rounds=0, **options).rounds[0].best


@pytest.mark.parametrize(("missed", "adopted"), [(0, False), (1, True)])
def test_a_cutoff_is_adopted_only_if_it_gains(pool, server, missed, adopted):
    best = fitted(pool, server, [-6] * 12, [-0.5] * missed + [2] * (12 - missed))
    assert bool(best.draft.cutoffs) == adopted


@pytest.mark.parametrize(("level", "fitted"), [("none", False), ("some", True)])
def test_by_default_only_a_model_that_needs_help_gets_a_cutoff(pool, server, level, fitted):
    server.judge = scripted.with_probabilities(0.05, 0.3)
    best = search(pool(judge={"profile": {"help": level}}), max_rounds=0).best
    assert bool(best.cutoffs) == fitted
    assert any(call.body.get("logprobs") for call in server.calls) == fitted


def test_a_cutoff_keeps_the_recall_floor(pool, server):
    passes, fails = [-6] * 10 + [-3] * 6, [-3] * 16
    assert fitted(pool, server, passes, fails, min_recall=0.3).metrics["recall"] == 10 / 16
    assert fitted(pool, server, passes, fails).metrics["recall"] == 1


def test_a_calibrated_tune_pays_once_for_the_test_split(calibrating, server):
    server.judge = leaning(0.05, 0.3)
    calibrating("tune")
    calibrating("evaluate")
    asked = [call.text for call in server.calls]
    assert len(asked) == len(set(asked))


def answers(rows):
    """Each row is its label, and the log odds that a steady and a wavering clause give it."""
    return {
        clause: [
            Judged(
                Row(id=str(number), criterion="tone", output=str(number), label=row[0]),
                Verdict("ERROR", "") if row[at] is None else Verdict("PASS", "", chance(row[at])),
            )
            for number, row in enumerate(rows)
        ]
        for at, clause in enumerate(("steady", "wavering"), 1)
    }


@pytest.mark.parametrize("steady_fail", [-12.5, 16])
def test_each_clause_gets_room_for_its_own_spread(steady_fail):
    """At -12.5 the steady clause's FAILs stand out less than the other's PASSes do."""
    passes = [("PASS", -16 + (at % 3) / 10, -8 + 4 * (at % 3 - 1)) for at in range(48)]
    fails = [("FAIL", steady_fail, -8), ("FAIL", -16, 4)] * 24
    cutoffs = clause_cutoffs(answers([*passes, *fails]), 0.7)
    assert -15.8 < log_odds(cutoffs["steady"]) < steady_fail
    assert -4 < log_odds(cutoffs["wavering"]) < 4


def test_a_row_with_an_error_has_no_say_in_the_clauses_cutoffs():
    rows = [("PASS", -5, -3), ("PASS", -4, -6), ("FAIL", 1, -4), ("FAIL", -5, 2)]
    broken = answers([*rows, ("PASS", 9, None)])
    assert clause_cutoffs(broken, 0.7) == clause_cutoffs(answers(rows), 0.7)
    assert clause_cutoffs(answers(rows[:2]), 0.7) == {"steady": 0.5, "wavering": 0.5}
