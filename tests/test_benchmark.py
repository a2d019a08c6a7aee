"""Boundary cases, label audits, and checking the meta-judge."""

import json
import re
from pathlib import Path

import pytest
import scripted
from helpers import read
from searches import logprobs


def test_boundary_cases_come_from_training_rows_and_carry_no_label(project, server):
    server.generator = lambda call: {"output": f"case {hash(call.text)}"}
    before, out = (project.root / "labels.jsonl").read_bytes(), project.root / "b.jsonl"
    assert project("labels", "boundary", "--count", 24, "--out", out, "--json").json["cases"] == 24
    cases = read(out)
    assert not [c for c in server.calls if "validation-" in c.text or "test-" in c.text]
    assert all(scripted.SEED in call.text for call in server.calls)
    flipped = [case for case in cases if case.get("made_from", "").endswith("-f")]
    assert {case["split"] for case in flipped} == {"train"}
    assert {case["intended"] for case in cases} == {"PASS", "FAIL"}
    assert any("made_from" not in case for case in cases)
    assert "`label` is missing" in project("labels", "add", out, code=2).err
    assert (project.root / "labels.jsonl").read_bytes() == before
    assert "exists already" in project("labels", "boundary", "--out", out, code=2).err


def test_an_audit_lists_labels_that_every_version_disputes_and_no_test_row(project):
    rows = scripted.rows()
    for row in rows:
        if row["id"] in ("train-0-p", "test-0-p"):
            row["label"] = "FAIL"
    project.rows(rows)
    project("rubric", "list")
    project.write("guidelines/tone.md", " ".join(map(scripted.rule, scripted.FAULTS)))
    found = project("labels", "audit", "--out", project.root / "a.jsonl", "--json").tone
    (suspect,) = read(project.root / "a.jsonl")
    assert (suspect["id"], suspect["stored_label"], found["versions"]) == (
        "train-0-p",
        "FAIL",
        [2, 1],
    )
    assert "label" not in suspect


@pytest.fixture
def pairs(project):
    """People agree with the scripted meta-judge on three pairs in four."""
    rows = [
        {"id": n, "context": f"c{n}", "output": "o", "human_reason": "#a", "other": n % 4 < 3}
        | {
            "judge_reason": ["#a", "#b", "#a #b", "#c"][n % 4],
            "agree": ["yes", 0, True, "No"][n % 4],
        }
        for n in range(48)
    ]
    return project.rows(
        [*rows, {"human_reason": "", "judge_reason": "", "agree": None}], "pairs.jsonl"
    )


def test_a_check_is_logged_and_a_report_says_how_its_own_meta_judge_did(project, pairs):
    def report():
        return Path(project("tune", "--json").tone["report"]).read_text()

    assert "has not been checked" in report()
    found = project("meta-check", pairs, "--recorded", "other", "--json").json
    assert [found["metrics"][name]["value"] for name in found["metrics"]] == [0.75, 0.5, 0.5, 1]
    assert {pair["judge_reason"] for pair in found["wrong"]} == {"#a #b"}
    assert found["recorded"]["metrics"]["finds_same"]["value"] == 1
    assert project.store().runs("meta_check")[0].data.metrics["kappa"] == 0.5
    assert "recorded less ours" in project("meta-check", pairs, "--recorded", "other").out
    assert "on 48 pairs, its accuracy was 0.750" in report()
    project.write("meta_judge.md", "Another instruction.")
    assert "has not been checked" in report()


def test_a_stronger_meta_judge_compares_the_reasons_on_the_test_rows_alone(project, server):
    project.settings(tune='[model.test_meta_judge]\nname = "openai/strong"')
    project("tune")
    seen = {(c.body["model"], "test-" in c.text) for c in server.of("meta_judge")}
    assert {model for model, tested in seen if tested} == {"strong"}
    strong = [c.text for c in server.of("meta_judge") if c.body["model"] == "strong"]
    assert not any("Judge's reason: \"it has" in text and "test-" not in text for text in strong)


def test_the_instruction_is_tuned_and_measured_on_pairs_that_gepa_never_saw(project, pairs, server):
    def first(call):
        if "new_instruction" in json.dumps(call.body.get("response_format")):
            return {"new_instruction": "MORE IS FINE"}
        return "MORE IS FINE" in call.text and {"agree": "#a" in call.field("Judge's reason")}

    server.first = first
    found = project("meta-check", pairs, "--tune", "--budget", 80, "--json").json
    assert (found["n"], found["metrics"]["accuracy"]["value"]) == (16, 1)
    assert found["gain"]["accuracy"]["value"] > 0
    assert (project.root / "meta_judge.candidate.md").read_text() == "MORE IS FINE\n"
    assert not (project.root / "meta_judge.md").exists()
    held_out = {call.field("Context") for call in server.calls[:16]}
    proposals = [call.text for call in server.calls if "new_instruction" in call.text]
    assert proposals and not [c for c in held_out if re.search(rf"\b{c}\b", " ".join(proposals))]


def test_a_tuned_instruction_carries_no_private_detail_from_a_pair(project, pairs, server):
    rows = [row | {"output": f"Write to u{row.get('id')}@shop.example"} for row in read(pairs)]

    def first(call):
        if "new_instruction" in json.dumps(call.body.get("response_format")):
            address = re.search(r"u\d+@shop.example", call.text)[0]
            return {"new_instruction": f"MORE IS FINE, as for {address}"}
        return "MORE IS FINE" in call.text and {"agree": "#a" in call.field("Judge's reason")}

    server.first = first
    done = project("meta-check", project.rows(rows, "p.jsonl"), "--tune", "--budget", 80, "--json")
    assert not done.json["changed"] and "@shop.example" not in done.json["instruction"]
    assert "was refused, because it " in done.err


def test_pairs_need_no_criterion_where_only_one_has_labels(project, pairs):
    project.settings(tune='[model.meta_judge.profile]\nhelp = "some"')
    project.write("meta_judge.md", "Compare them.")
    project.write("guidelines/brief.md", "Be brief.")
    assert project("meta-check", pairs, "--json").json["metrics"]["accuracy"]["value"] == 0.75


def test_each_pair_is_compared_at_the_cutoff_of_its_own_criterion(project, server):
    def leaning(call):
        chances = (0.97, 0.7) if "MANNER" in call.field("Person's reason") else (0.3, 0.05)
        chance = chances[not scripted.meta_judge(call)["agree"]]
        reply = json.dumps({"agree": chance > 0.5, "reason": ""})
        return scripted.Raw(reply, logprobs=logprobs(chance, "agree", ("true", "false")))

    server.meta_judge = leaning
    project.settings(tune='[model.meta_judge.profile]\nlogprobs = true\nhelp = "some"')
    project.write("meta_judge.md", "Compare them.")
    words = {"manner": "MANNER", "tone": "TONE"}
    project.rows(
        row | ({"rationale": f"{word} {row['output'].split()[-1]}"} if "rationale" in row else {})
        for name, word in words.items()
        for row in scripted.rows(criterion=name)
    )
    pairs = [
        {"criterion": name, "human_reason": f"{word} #a", "judge_reason": r, "agree": r == "#a"}
        for name, word in words.items()
        for r in ("#a", "#b")
    ]
    found = project("meta-check", project.rows(pairs, "pairs.jsonl"), "--json").json
    assert found["metrics"]["accuracy"]["value"] == 1
    unnamed = project.rows([pair | {"criterion": None} for pair in pairs], "pairs.jsonl")
    assert "manner, tone" in project("meta-check", unnamed, code=2).err
