"""`rart evaluate`."""

from datetime import date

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


def test_a_reason_in_the_persons_own_words_takes_no_call(project, server):
    project.rows([row | {"rationale": "It has  #rude."} for row in scripted.rows()])
    assert project("evaluate", "--json").tone["metrics"]["reason_agreement"]["value"] == 1
    assert not [call for call in server.of("meta_judge") if "it has #rude" in call.text]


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


FLOOR = "--no-reasons", "--fail-under", "specificity=0.3"


def test_a_check_measures_the_guideline_and_the_model_as_they_are_now(project, server):
    project("rubric", "approve", "tone", "--yes")
    assert project("evaluate", *FLOOR, "--json").tone["approved"]
    project.write("guidelines/tone.md", "Pass everything.")
    found = project("evaluate", *FLOOR, "--json", code=1).tone
    assert (found["version"], found["metrics"]["specificity"]["value"]) == (2, 0)
    assert "not the approved version 1" in found["warnings"][0]
    live = project("evaluate", "--no-reasons", "--json").tone
    assert live["version"] == 1 and "edited since version 1" in live["warnings"][0]
    project("evaluate", *FLOOR, "--version", 1)
    project.write("guidelines/tone.md", scripted.SEED)
    project.settings(name="openai/weak")
    server.first = lambda call: call.body["model"] == "weak" and {"label": "PASS", "reason": ""}
    assert project("evaluate", *FLOOR, "--json", code=1).tone["model"] == "openai/weak"


def test_a_check_asks_the_model_itself_and_an_unfinished_one_goes_on(project, server):
    project.settings(model="retries = 0")
    project("evaluate", "--no-reasons")
    server.first = lambda call: "test-0 #kind" in call.text and scripted.Raw("?")
    assert not project("evaluate", *FLOOR, "--json", code=3).tone["passed"]
    server.first = lambda call: None
    server.calls.clear()
    project("evaluate", *FLOOR)
    assert len(server.calls) == 1
    server.judge = lambda call: {"label": "PASS", "reason": ""}
    assert "The specificity is 0.000" in project("evaluate", *FLOOR, code=1).err
    server.judge = scripted.judge
    project("evaluate", *FLOOR)
    server.first = lambda call: scripted.Raw("The model does not exist", status=404)
    project("evaluate", *FLOOR, code=3)
    project("evaluate", "--no-reasons")


@pytest.mark.parametrize("given", [verdicts()[:2], verdicts(**{"test-3-f": "ERROR"})])
def test_recorded_verdicts_with_gaps_pass_no_check(folder, given):
    folder.rows(scripted.rows())
    words = "evaluate", "--verdicts", folder.rows(given, "v.jsonl")
    done = folder(*words, "--fail-under", "specificity=0.9", "--json", code=1)
    assert done.tone["metrics"]["specificity"]["value"] == 1 and not done.tone["passed"]
    assert "have no verdict" in done.err
    folder(*words)


def test_a_period_or_a_source_is_measured_alone_and_keeps_the_live_figures(project):
    project("rubric", "approve", "tone", "--yes")
    assert "None has a date" in project("evaluate", "--since", "2020-01-01", code=2).err
    rated = [{"rater": "a", "label": "PASS", "rated_at": "2020-03-01T08:00:00+00:00"}]
    more = {
        "test-0-f": {"added_on": "2020-02-29", "source": "주간"},
        "test-1-f": {"added_on": "2020-03-01", "source": "주간"},
        "test-1-p": {"ratings": rated},
        "test-2-p": {"added_on": "last week"},
        "train-0-p": {"added_on": "2020-03-02"},
    }
    project.rows([row | more.get(row["id"], {}) for row in scripted.rows()])
    found = project("evaluate", "--since", "2020-03-01", "--json").tone
    assert found["answer"].startswith("On 2 test rows added since 2020-03-01, the approved")
    assert [each["id"] for each in found["disagreements"]] == ["test-1-f"]
    assert project("evaluate", "--since", "2020-03-01", "--split", "all", "--json").tone["n"] == 3
    assert "On 2 test rows from `주간`" in project("evaluate", "--source", "주간").out
    recorded = "--verdicts", project.rows(verdicts(), "verdicts.jsonl"), "--json"
    assert (
        project("evaluate", "--source", "주간", "--since", "2020-03-01", *recorded).tone["n"] == 1
    )
    assert "Choose from 주간" in project("evaluate", "--source", "other", code=2).err
    assert "latest is of 2020-03-01" in project("evaluate", "--since", "2020-03-02", code=2).err
    assert project("status", "--json").tone["live"]["test_metrics"] is None


def test_labels_are_dated_when_they_are_added_and_not_when_their_file_comes_again(project):
    since = date.today().isoformat()
    more = project.rows(scripted.rows(groups=(6, 6, 8)), "more.jsonl")
    project("labels", "add", more)
    assert project("evaluate", "--since", since, "--split", "all", "--json").tone["n"] == 4
    copy = project.write("copy.jsonl", (project.root / "labels.jsonl").read_text())
    done = project("labels", "add", copy, "--json").json
    assert (done["updated"], done["unseen"]) == (0, [])
