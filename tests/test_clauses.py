"""A judge that asks each clause alone, from tuning to serving."""

import json
import runpy

import dspy
import pytest
import scripted
from helpers import read
from hypothesis import given
from hypothesis import strategies as st
from scripted import FAULTS, SEED, Raw, rule

from rart.data import InputError
from rart.optimizers import RART
from rart.programs import Gate, Judge, JudgeMetric
from rart.programs.clauses import standalone

TABLE = "| word | means |\n| --- | --- |\n| TBD | unknown |"


@pytest.mark.parametrize(
    ("rubric", "expected"),
    [
        ("# Tone\n\nA.\n\n## Cost\n\n- B.", {"A.": "# Tone\nA.", "B.": "## Cost\nB."}),
        ("Fail if:\n\n- a\n- b\n\nC.", {"a": "Fail if:\na", "b": "Fail if:\nb", "C.": "C."}),
        ("Fail if:\n- it names:\n  - a\n- b", {"a": "Fail if:\nit names:\na", "b": "Fail if:\nb"}),
        ("9. Not:\n   - a\n10. b", {"a": "Not:\na", "b": "b"}),
        ("Be brief:\n\n# Cost\n\n- a", {"Be brief:": "Be brief:", "a": "# Cost\na"}),
        (f"Use these:\n\n{TABLE}\n\nB.", {"Use these:": f"Use these:\n{TABLE}", "B.": "B."}),
        (f"By this:\n\n{TABLE}\n\n- a", {"a": f"By this:\n{TABLE}\na"}),
        (f"A.\n\n# Terms\n\n{TABLE}\n\nB.", {"A.": "A.", "B.": f"# Terms\n{TABLE}\nB."}),
        (f"A.\n\n# Terms\n\n{TABLE}", {"A.": f"# Terms\n{TABLE}\nA."}),
        ("# Dates\n- Exact.\n# Sums\n- Exact.", {"Exact.": "# Dates\nExact.\n# Sums\nExact."}),
        ("- 금지. <!-- locked -->", {"금지. <!-- locked -->": "금지."}),
        (f"# Only\n\n{TABLE}", {}),
    ],
)
def test_a_clause_is_asked_with_what_gives_it_its_meaning(rubric, expected):
    assert standalone(rubric) == expected


BLOCKS = ["# Title", "@", "@:", "- @", "- @:", "  - @", "> @", "```\n@\n```", "| @ |\n| - |"]


@given(st.lists(st.sampled_from(BLOCKS), max_size=8))
def test_nothing_that_a_guideline_says_is_left_out_of_every_question(blocks):
    words = {at: f"word{at}" for at, block in enumerate(blocks) if "@" in block}
    rubric = "\n\n".join(block.replace("@", f"word{at}") for at, block in enumerate(blocks))
    asked = " ".join(standalone(f"First.\n\n{rubric}").values())
    assert all(word in asked for word in words.values())


@pytest.fixture(params=["labels", "probabilities"])
def tuned(gated, server, request):
    """With probabilities, the model never writes FAIL, and only a cutoff can catch a fault."""
    gated.rows(scripted.rows(groups=(12, 12, 6)))
    gated.cut = request.param == "probabilities"
    gated.settings(tune=f'form = "clauses"\ncalibrate = {json.dumps(gated.cut)}')
    if gated.cut:
        server.judge = scripted.with_probabilities(0.02, 0.3)
    gated.result = gated("tune", "tone", "--json").tone
    return gated


def test_a_tuned_judge_is_approved_measured_served_and_edited(tuned, server, serve, tmp_path):
    result = tuned.result
    assert (result["form"], result["after"]["score"]["value"]) == ("clauses", 1)
    caught = {each["clause"]: each["caught"] for each in result["clauses"] if each["caught"]}
    assert caught == {rule(fault): 2 for fault in FAULTS}
    assert result["serving"]["clauses"]["calls"] == len(result["clauses"])

    assert "from whole to clauses" in tuned("rubric", "approve", "tone", "--yes").out
    cutoffs = tuned("rubric", "show", "tone", "--json").json["clause_cutoffs"]
    shown = tuned("rubric", "show", "tone").out
    assert "Form: clauses" in shown
    for clause in caught:
        assert 0.02 < cutoffs[clause] < 0.3 if tuned.cut else cutoffs[clause] is None
        assert (
            f"Cutoff {cutoffs[clause]:.3g}" if tuned.cut else "No cutoff"
        ) + f": {clause}" in shown
    server.calls.clear()
    assert tuned("evaluate", "tone", "--json").tone["metrics"] == result["after"]
    assert not server.calls, "evaluation asks what the tune asked"

    texts = ["fine", "so #rude #price", "#stuck #spoiler"]
    items = tuned.rows([{"id": t, "context": "c", "output": t} for t in texts], "in.jsonl")
    tuned("gate", items, "--out", tmp_path / "out.jsonl")
    rows = read(tmp_path / "out.jsonl")
    outcomes = [(row["outcome"], row["output"]) for row in rows]
    assert outcomes == [("served", "fine"), ("revised", "so"), ("dropped", None)]
    critique = rows[2]["attempts"][0]["verdicts"]["tone"]["reason"]
    assert rule("spoiler") in critique
    assert any(critique in call.text for call in server.of("generator"))

    status, answer = serve()("/v1/judge", {"context": "d", "output": "#spoiler"})
    assert status == 200 and answer["attempts"][0]["verdicts"]["tone"]["reason"] == critique
    tuned("export", "tone", "--format", "python", "--out", tmp_path / "judge.py")
    module = runpy.run_path(tmp_path / "judge.py")
    assert module["judge"]("d", "#spoiler", module["Server"](server.url))["reason"] == critique

    tuned.write("guidelines/tone.md", f"{SEED}\n- {rule('slang')}")
    listed = tuned("rubric", "list", "--json").tone
    edited = listed["versions"][-1]
    assert (listed["approved"], edited["origin"]) == (result["version"], "guideline edited")
    assert edited["clause_cutoffs"] == cutoffs | {rule("slang"): None}
    assert tuned("rubric", "list", "--json").tone == listed
    tuned.settings(tune='form = "clauses"')
    assert tuned("rubric", "list", "--json").tone == listed, "`calibrate` is no other model"


@pytest.fixture
def lm(server):
    return dspy.LM(
        "openai/scripted", api_base=server.url, api_key="k", model_type="chat", cache=False
    )


@pytest.mark.parametrize("calibrate", [False, True])
def test_a_judge_is_tuned_saved_and_loaded_in_python(lm, server, tmp_path, calibrate):
    if calibrate:
        server.judge = scripted.with_probabilities(0.02, 0.3)
    rows = scripted.rows(groups=(12, 12, 0))
    with dspy.context(lm=lm):
        optimizer = RART(calibrate=calibrate)
        best = optimizer.compile(Judge(SEED, form="clauses"), trainset=rows[:24], valset=rows[24:])
        best.save(tmp_path / "state.json")
        (loaded := Judge()).load(tmp_path / "state.json")
        assert (loaded.form, bool(loaded.cutoffs)) == ("clauses", calibrate)
        assert loaded.freeze() == best.freeze()
        assert loaded(context="", output="#kind").label == "PASS"
        assert rule("price") in loaded(context="", output="#price").reason
        metric = JudgeMetric(loaded.freeze(), lm)
    gold = dspy.Example(context="c").with_inputs("context")
    found = metric(gold, dspy.Prediction(output="#price"), pred_name="write")
    assert found.score == 0 and rule("price") in found.feedback


def test_an_item_with_one_clause_unanswered_is_not_served(lm, server):
    judge = Judge(SEED, form="clauses")
    judge.set_lm(lm)
    server.first = lambda call: "#rude" in call.rubric and Raw("?")
    assert Gate({"tone": judge}, retries=0)(output="fine").outcome == "error"


def test_a_judge_that_cannot_ask_its_clauses_is_refused(lm):
    with dspy.context(lm=lm), pytest.raises(InputError, match="no clause to ask"):
        Judge("# A title alone", form="clauses").freeze()
    with pytest.raises(InputError, match="no form"):
        Judge(SEED, form="auto")
