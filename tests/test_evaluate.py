"""`rart evaluate`."""

import pytest
import scripted


def verdicts(**labels):
    """Verdicts that follow the test rows' labels, but for the ids that are given."""
    return [
        {
            "id": r["id"],
            "criterion": "tone",
            "label": labels.get(r["id"], r["label"]),
            "reason": "#rude",
        }
        for r in scripted.rows()
        if r["split"] == "test"
    ]


def test_a_version_is_measured_with_its_disagreeing_rows(project):
    result = project("evaluate", "--json").tone
    assert (result["version"], result["n"], result["errors"]) == (1, 12, 0)
    assert result["metrics"]["reasoned_specificity"]["value"] == pytest.approx(1 / 3)
    assert {row["id"] for row in result["disagreements"]} == {f"test-{n}-f" for n in (1, 2, 4, 5)}
    assert "RATIONALE of test-1" in project("evaluate").out
    assert project("evaluate", "--split", "all", "--json").tone["n"] == 36


def test_recorded_verdicts_need_no_model_and_no_store(folder, server):
    folder.rows(scripted.rows())
    given = verdicts(**{"test-0-f": "PASS", "test-1-p": "ERROR"})[:-1]
    result = folder("evaluate", "--verdicts", folder.rows(given, "v.jsonl"), "--json").tone
    assert (result["n"], result["errors"], result["missing"]) == (11, 1, ["test-5-f"])
    assert result["metrics"]["specificity"]["value"] == 0.8
    assert result["metrics"]["recall"]["value"] == 1
    assert result["metrics"]["reason_agreement"] == {"value": None, "low": None, "high": None}
    assert result["metrics"]["reasoned_specificity"]["value"] is None
    assert not server.calls
    assert not (folder.root / ".rart").exists()


def test_reasons_of_recorded_verdicts_are_measured_when_asked(folder):
    folder.rows(scripted.rows())
    file = folder.rows(verdicts(), "v.jsonl")
    metrics = folder("evaluate", "--verdicts", file, "--reasons", "--json").tone["metrics"]
    assert metrics["reason_agreement"]["value"] == pytest.approx(1 / 3)


def test_two_judges_in_one_file_are_refused(folder):
    folder.rows(scripted.rows())
    file = folder.rows(verdicts() + verdicts(**{"test-2-p": "FAIL"}), "v.jsonl")
    message = folder("evaluate", "--verdicts", file, code=2).err
    assert "line 17" in message and "one judge's verdicts at a time" in message


def test_an_item_too_long_for_the_model_is_a_counted_error(project, server):
    refusal = scripted.Raw("This model's maximum context length is 8 tokens", status=400)
    server.first = lambda call: "test-0 #kind" in call.text and refusal
    done = project("evaluate", "--json", code=3)
    assert done.tone["confusion"]["PASS"] == {"FAIL": 0, "PASS": 5, "ERROR": 1}
    assert "too long for the model" in done.err
