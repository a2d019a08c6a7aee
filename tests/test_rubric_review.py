"""A person decides change by change, and rubrics come in from elsewhere."""

import io
import json
import sys

import pytest
import scripted
from hypothesis import given
from hypothesis import strategies as st
from scripted import SEED, rule

from rart.data.project import Project
from rart.data.rejected import RejectedChange, RejectedText
from rart.data.rows import Row
from rart.data.settings import TuneSettings
from rart.lifecycle.importing import changes_between
from rart.optimizers.edits import Change, Draft, Refused, replay
from rart.optimizers.guards import Guards
from rart.programs.clauses import clauses


def review(project, *flags, code=0):
    return project("rubric", "review", "tone", *flags, code=code)


def rejected(project):
    return Project.open(project.root).rejected("tone")


def imported(project, *features):
    text = "\n- ".join([SEED, *map(rule, features)])
    return project("rubric", "import", "tone", project.write("mine.md", text), "--json").json


def test_each_change_shows_its_own_gain_and_cost(project):
    rows = scripted.rows(groups=(6, 15, 6))
    rows[12] |= {"output": "validation-0 #kind #loud"}
    project.rows(rows)
    imported(project, "price", "loud", "unseen")
    found = review(project, "--json").json
    figures = [change["validation"] for change in found["changes"]]
    assert [(sorted(each["gained"]), each["lost"]) for each in figures] == [
        (sorted(f"validation-{n}-f" for n in range(1, 15, 3)), []),
        ([], ["validation-0-p"]),
        ([], []),
    ]
    assert figures[0]["gain"]["specificity"]["value"] == pytest.approx(2 / 6)
    assert figures[1]["gain"]["recall"]["value"] == pytest.approx(-1 / 15)
    assert found["version"] is None and not rejected(project)


def test_a_rejected_clause_is_dropped_measured_and_not_proposed_again(project, server):
    project("tune")
    out = review(project, "--reject", 1, "--by", "검토자").out
    assert "RATIONALE of train-1" in out and "corrects 4 and makes 0 wrong" in out
    project("rubric", "approve", "tone", "--yes")
    live = project("export", "tone").json
    assert (live["version"], live["rubric"]) == (3, f"{SEED}\n- {rule('spoiler')}")
    assert live["test_metrics"]["specificity"]["value"] == pytest.approx(4 / 6)
    assert rejected(project) == [rule("price")]
    assert "검토자" in (project.root / "rejected/tone.jsonl").read_text()

    def paraphrasing(call):
        edits, reworded = scripted.reflector(call)["edits"], "Money talk, as in #price, is out."
        return {"edits": [e | {"text": reworded} for e in edits if e["text"] == rule("price")]}

    server.reflector = paraphrasing
    server.calls.clear()
    assert project("tune", "--json").tone["rubric"] == live["rubric"]
    assert server.of("reflector") and all(rule("price") in c.text for c in server.of("reflector"))

    assert review(project, "--version", 2, "--accept", 1, "--json").json["version"] == 2
    assert rejected(project) == []


def test_it_asks_for_each_change_and_takes_new_words(project, monkeypatch):
    imported(project, "price", "spoiler", "loud")
    monkeypatch.setattr(sys, "stdin", io.StringIO(""))
    assert "Nothing was changed" in review(project).out
    monkeypatch.setattr(sys, "stdin", io.StringIO("r\n"))
    review(project, code=2)
    assert not rejected(project)
    monkeypatch.setattr(sys, "stdin", io.StringIO("e\n# A heading\n#price 금지.\nwhat\nA\nr\n"))
    assert "1 edited, 2 accepted, 3 rejected" in review(project).out
    made = project("rubric", "show", "tone", "--json").json
    assert made["rubric"] == f"{SEED}\n- #price 금지.\n- {rule('spoiler')}"
    assert rejected(project) == [rule("loud")]


def test_flags_are_checked_before_any_call_and_accept_takes_only_those_named(project, server):
    assert "nothing to review" in review(project, code=2).err
    imported(project, "price", "spoiler")
    for flags in (
        ["--reject", 3],
        ["--accept", 1, "--reject", 1],
        ["--edit", "1= "],
        ["--edit", "one=x"],
        ["--edit", f"1={rule('rude')}"],
    ):
        review(project, *flags, code=2)
    assert not server.calls
    found = review(project, "--accept", 2, "--json").json
    assert [change["decision"] for change in found["changes"]] == ["left out", "accepted"]
    assert not rejected(project)
    assert review(project, "--reject", 1, "--json").json["version"] == 1


def test_an_outcome_that_was_not_measured_cannot_be_approved(project, server):
    imported(project, "price", "spoiler")
    server.first = lambda call: "scene test-" in call.text and scripted.Raw("no", status=401)
    review(project, "--reject", 1, code=3)
    assert "evaluate tone --version 3" in project("rubric", "approve", "tone", "--yes", code=2).err


@pytest.mark.parametrize("form", ["whole", "clauses"])
def test_cutoffs_are_fitted_again(project, server, form):
    server.judge = scripted.with_probabilities(0.02, 0.3)
    project.rows(scripted.rows(groups=(9, 9, 6)))
    project.settings(tune=f'calibrate = true\nform = "{form}"\nmax_rounds = 1')
    project("tune")
    found = review(project, "--edit", "1=No #price, please.", "--json").json
    assert found["after"]["specificity"]["value"] == found["after"]["recall"]["value"] == 1
    made = project("rubric", "show", "tone", "--json").json
    assert (made["origin"], made["form"]) == ("reviewed", form)
    assert 0.02 < (made["cutoff"] or made["clause_cutoffs"]["No #price, please."]) < 0.3


def test_exports_are_imported_whole_and_only_once(project, tmp_path):
    project("tune")
    project("rubric", "approve", "tone", "--yes")
    digest = project("export", "tone").json["digest"]
    for form in ("json", "python", "text"):
        project("export", "tone", "--format", form, "--out", tmp_path / form)
    project.write("guidelines/copy.md", "Other words.\n\n- Fail an output that has #rude.")
    for file in (project.root / "judges/tone.json", tmp_path / "json", tmp_path / "python"):
        found = project("rubric", "import", "copy", file, "--json").json
        assert (found["version"], found["digest"], found["test_metrics"]) == (2, digest, None)
    assert [(c["op"], bool(c["rows"])) for c in found["changes"]] == [
        ("replace", False),
        *[("add", True)] * 2,
    ]
    edited = json.loads((tmp_path / "json").read_text()) | {"rubric": "Pass."}
    for name, text, said in [
        ("a.json", json.dumps(edited), "changed after"),
        ("b.json", "[1]", "Give the rubric as Markdown"),
        ("c.py", "JUDGE = open('ran', 'w')", "no python export"),
        ("d.md", "<<<<<<< HEAD\nOne.\n=======\nTwo.\n>>>>>>> b", "conflict markers"),
        ("e.md", " ", "is empty"),
        ("f.txt", (tmp_path / "text").read_text(), "text export"),
    ]:
        assert said in project("rubric", "import", "copy", project.write(name, text), code=2).err
    project.settings(name="openai/other")
    done = project("rubric", "import", "copy", tmp_path / "json", "--json")
    assert done.json["model"] == "openai/scripted" and "Until rart.toml agrees" in done.err


_TEXTS = st.lists(st.sampled_from([f"Rule {n}." for n in range(8)]), min_size=1, unique=True)


@given(_TEXTS, _TEXTS)
def test_the_changes_between_two_rubrics_give_the_clauses_of_the_second(old, new):
    guideline, rubric = ("Judge.\n\n- " + "\n- ".join(texts) for texts in (old, new))
    draft, conflicts = replay(guideline, changes_between(guideline, rubric))
    assert not conflicts
    assert sorted(clause.text for clause in clauses(draft.rubric)) == sorted(["Judge.", *new])


def refuses(vetoes, change, train=()):
    try:
        Guards(train, TuneSettings(), vetoes).apply(Draft("Judge the reply.\n\nBe fair."), change)
    except Refused as cause:
        assert "a person has rejected" in str(cause)
        return True
    return False


@pytest.mark.parametrize(
    ("old", "new", "alike"),
    [
        ("Fail a reply that promises a refund.", "Any promise of refunds is a FAIL.", True),
        ("Fail a reply that promises a refund.", "Fail a reply that promises a date.", False),
        ("Fail an output that mentions the price.", "Reject outputs which state prices.", True),
        ("Fail an output that mentions the price.", "Fail an output that mentions the end.", False),
        ("환불을 약속하는 답변은 실패다.", "답변이 환불을 약속하면 실패.", True),
        ("환불을 약속하는 답변은 실패다.", "고객을 비난하는 답변은 실패다.", False),
    ],
)
def test_the_guard_knows_a_like_wording(old, new, alike):
    assert refuses([old], Change("add", "", new)) == alike


def test_the_guard_knows_a_paraphrase_by_its_rows():
    said = ["It promises money back."] * 4 + ["It blames the customer."] * 4
    train = [
        Row(id=str(n), criterion="c", context=str(n), output="x", label="FAIL", rationale=text)
        for n, text in enumerate(said)
    ]
    vetoes = [RejectedText.of(RejectedChange(text="Fail a refund offer.", rows=("0", "1")))]
    for text, rows, refused in [
        ("Reimbursement is out.", "01", True),
        ("Reimbursement is out.", "012", True),
        ("Never blame customers.", "45", False),
        ("Never blame customers.", "0124", False),
    ]:
        assert refuses(vetoes, Change("add", "", text, tuple(rows)), train) == refused, (text, rows)
    stays = [RejectedText.of(RejectedChange(op="remove", text="Be fair."))]
    assert refuses(stays, Change("remove", "Be fair.", ""))
    assert not refuses(stays, Change("remove", "Judge the reply.", ""))


def test_a_bad_line_of_the_rejected_file_is_named(project):
    project.write("rejected/tone.jsonl", '{"text": "One."}\r\n\r\n{"text": 2}\n')
    with pytest.raises(ValueError, match="line 3"):
        rejected(project)
