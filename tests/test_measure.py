"""`rart measure`: an app's pass rate, corrected for the judge's errors."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import scripted
from markdown_it import MarkdownIt

from rart.data.files import to_json
from rart.data.project import Project
from rart.data.splits import PICKED
from rart.lifecycle.measuring import measure_outputs
from rart.lifecycle.workspace import Workspace
from rart.metrics import Estimate
from rart.optimizers.edits import Change, Draft
from rart.tracking.judge_files import Approvals, JudgeFiles
from rart.tracking.records import Event, Version, VersionTest

RUBRIC = f"{scripted.SEED}\n- {scripted.rule('price')}"
MADE = "2026-01-01T00:00:00.000+00:00"


def counts(caught=40, missed=10, rejected=5, kept=45):
    return {
        "FAIL": {"FAIL": caught, "PASS": missed, "ERROR": 0},
        "PASS": {"FAIL": rejected, "PASS": kept, "ERROR": 3},
    }


def approve(folder, confusion, criterion="tone", form="whole", test=None, fields=None):
    """A tuned judge in `judges/`, as a clone has it."""
    folder.write(f"guidelines/{criterion}.md", scripted.SEED)
    project, changes = Project.open(folder.root), (Change("add", "", scripted.rule("price")),)
    with Workspace(project) as space:
        judge = space.frozen(Draft(RUBRIC, changes, form), criterion)
    about = scripted.SEED, changes, "tuned (rart)", MADE, (), None, test
    version = Version(criterion, 2, judge, *about, fields, confusion)
    events = (Event("approve", 2, "tester", MADE),)
    JudgeFiles(project, criterion).write(Approvals(criterion, events, {2: version}))


def outputs(rude=0, price=0, count=40):
    marks = ["#rude"] * rude + ["#price"] * price + ["#kind"] * (count - rude - price)
    return [
        {"id": f"q{n}", "context": f"scene {n}", "output": f"reply {n} {mark}"}
        for n, mark in enumerate(marks)
    ]


@pytest.fixture
def app(folder):
    approve(folder, counts())
    return folder


def test_the_rate_is_corrected_for_the_judges_errors_with_no_store(app, server):
    file = app.rows(outputs(rude=12, price=6), "new.jsonl")
    found = app("measure", file, "--json").tone
    assert (found["n"], found["errors"], found["raw"]["value"]) == (40, 0, 0.55)
    corrected, raw = found["corrected"], found["raw"]
    assert corrected["value"] == pytest.approx((0.55 - 0.2) / (0.9 - 0.2))
    assert corrected["high"] - corrected["low"] > (raw["high"] - raw["low"]) / 0.7
    assert "change" not in found
    assert not (app.root / ".rart/mlflow.db").exists()
    said = app("measure", file).out
    assert said.startswith("tone: People would pass about 50% of 40 outputs (")
    assert "caught 40 of 50 bad outputs and passed 45 of 50 good ones" in said
    with Workspace(Project.open(app.root)) as space:
        assert json.loads(to_json(measure_outputs(space, str(file))["tone"])) == found
    assert len(server.calls) == 40


def test_test_rows_that_are_related_widen_the_interval(app):
    file = app.rows(outputs(rude=40, count=100), "new.jsonl")
    alone = app("measure", file, "--json").tone
    metrics = {"specificity": Estimate(0.8, 0.4, 0.95)}
    approve(app, counts(), test=VersionTest("run", "result.json", 103, 0, "", metrics))
    related = app("measure", file, "--json").tone
    assert related["corrected"]["low"] < alone["corrected"]["low"] - 0.1
    assert "known from only 100 test rows" in related["warnings"][0] and not alone["warnings"]


@pytest.mark.parametrize("form", ["clauses"])
def test_a_baseline_is_paired_by_id_and_failures_are_grouped_by_clause(folder, form):
    approve(folder, counts(), form=form)
    old = outputs(rude=2, count=20)
    new = outputs(rude=1, price=11, count=21)[::-1]
    new[-1] = new[-1] | {"output": "mended"}
    words = "measure", folder.rows(new, "new.jsonl"), "--against", folder.rows(old, "old.jsonl")
    found = folder(*words, "--json").tone
    assert found["raw_change"]["value"] == pytest.approx(-9 / 20)
    assert found["change"]["value"] == pytest.approx(-9 / 20 / 0.7)
    assert found["change"]["high"] < 0 < found["change"]["p"] < 0.05
    flips = {flip["id"]: flip["after"] for flip in found["flipped"]}
    assert flips == {"q0": "PASS"} | {f"q{n}": "FAIL" for n in range(2, 12)}
    assert [(c["clause"], len(c["ids"]), c["before"]) for c in found["clauses"]] == [
        (scripted.rule("price"), 11, 0),
        (scripted.rule("rude"), 0, 2),
    ]
    done = folder(*words, "--fail-if-worse", code=1)
    assert "That is worse than old.jsonl." in done.out
    assert "errs at those rates on both versions" in done.out
    assert "1 id only in new.jsonl" in done.out
    assert "fell by more than chance" in done.err
    back = folder("measure", words[3], "--against", words[1], "--fail-if-worse", code=1)
    assert "That is better" in back.out and "old.jsonl lacks 1 of the 21 ids" in back.err


def test_outputs_with_no_id_are_paired_by_context_or_refused(app):
    def without(rows, *names):
        return [{key: row[key] for key in row.keys() - {*names}} for row in rows]

    def against(*names, code=0):
        new = app.rows(without(outputs(rude=3, count=6), *names), "new.jsonl")
        old = app.rows(without(outputs(count=6), *names), "old.jsonl")
        return app("measure", new, "--against", old, "--json", code=code)

    assert against("id").tone["raw_change"]["value"] == -0.5
    assert "no context of their own" in against("id", "context", code=2).err


def test_a_floor_holds_the_corrected_rate_of_each_criterion(app):
    approve(app, counts(50, 0, 0, 50), "cost")
    file = app.rows(outputs(rude=18), "new.jsonl")
    assert "The check passed." in app("measure", file, "--fail-under", 0.5).out
    done = app("measure", file, "--fail-under", 0.52, code=1)
    assert (
        done.err.splitlines(keepends=True)[-1]
        == "rart: tone: the corrected pass rate, 50.0%, is under the floor of 52.0%.\n"
    )
    app("measure", file, "--fail-under", 0.52, "--fail-under", "tone=0.4")


def test_a_judge_near_chance_corrects_nothing_and_passes_no_check(folder):
    approve(folder, counts(caught=5, missed=45, rejected=3, kept=47))
    file = folder.rows(outputs(count=5), "new.jsonl")
    found = folder("measure", file, "--json").tone
    assert found["corrected"] == {"value": None, "low": None, "high": None}
    assert "near chance" in found["warnings"][0]
    assert "near chance" in folder("measure", file, "--fail-under", 0.5, code=1).err


@pytest.mark.parametrize(
    ("confusion", "why"), [(None, "no test figures"), (counts(1, 0, 0, 2), "only 1 bad and 2 good")]
)
def test_a_judge_that_is_not_shown_to_beat_chance_passes_no_check(folder, confusion, why):
    approve(folder, confusion)
    file = folder.rows(outputs(rude=1, count=20), "new.jsonl")
    said = folder("measure", file).out
    assert "The judge passes 95%" in said and "not corrected" in said and why in said
    for check in (["--fail-under", 0.1], ["--against", file, "--fail-if-worse"]):
        error = folder("measure", file, *check, code=1).err
        assert why in error and "rart evaluate tone" in error


def test_empty_outputs_fail_with_no_call_and_are_not_corrected_twice(app, server):
    empty = [row | {"output": [None, "", " \n"][n % 3]} for n, row in enumerate(outputs())]
    found = app("measure", app.rows(empty, "new.jsonl"), "--fail-under", 0.1, "--json", code=1).tone
    assert (found["raw"]["value"], found["corrected"]["value"]) == pytest.approx((0, 0))
    assert (found["clauses"][0]["clause"], server.calls) == ("The output is empty.", [])
    # This judge passes 90% of good outputs, so all 40 of the baseline's are good, and 20 remain.
    old = outputs(rude=2, count=20) + [r | {"id": f"r{r['id']}"} for r in outputs(2, count=20)]
    new = old[:20] + [row | {"output": None} for row in old[20:]]
    files = app.rows(new, "new.jsonl"), "--against", app.rows(old, "old.jsonl")
    found = app("measure", *files, "--fail-if-worse", "--json", code=1).tone
    assert (found["corrected"]["value"], found["change"]["value"]) == pytest.approx((0.5, -0.5))


def test_outputs_are_refused_as_the_gate_refuses_them(folder, server):
    approve(folder, counts(), fields={"context": 1.0})
    for header, flag in [
        ("id,scene,output", "context=scene"),
        ("id,context,blurb", "output=blurb"),
    ]:
        file = folder.write("new.csv", f"{header}\n1,rain,It is wet.\n")
        for words in (["measure"], ["gate", "--retries", 0, "--out", folder.root / "out.jsonl"]):
            assert f"--map {flag}" in folder(*words, file, code=2).err
        assert not server.calls
    folder("measure", file, "--map", "output=blurb")
    assert server.calls[0].field("Context") == "rain"
    unfilled = folder.rows([row | {"context": None} for row in outputs()], "new.jsonl")
    assert "`context`, which is empty in all 40 items" in folder("measure", unfilled, code=2).err
    assert folder("measure", unfilled, "--allow-missing", "context", "--json").tone["n"] == 40


def test_the_approved_version_says_which_inputs_are_read(app, server):
    app.settings(tune='[criteria.tone]\ninputs = ["question", "answer"]')
    app("measure", app.rows(outputs(count=1), "new.jsonl"))
    assert server.calls[0].field("Context") == "scene 0"


def test_a_check_fails_if_outputs_are_lost_or_too_few_to_show_a_loss(app):
    few, every = app.rows(outputs(count=3), "few.jsonl"), app.rows(outputs(), "all.jsonl")
    for check in (["--fail-if-worse"], ["--fail-under", 0.1]):
        error = app("measure", few, "--against", every, *check, code=1).err
        assert "few.jsonl lacks 37 of the 40 ids of all.jsonl, such as `q3`" in error
    error = app("measure", few, "--against", few, "--fail-if-worse", code=1).err
    assert "3 pairs of outputs could not show a loss" in error
    most = app.rows(outputs(count=30), "most.jsonl")
    assert "The check passed." in app("measure", every, "--against", most, "--fail-if-worse").out


def test_only_outputs_of_one_input_are_paired(app):
    def against(old, new, *flags, code=0):
        sides = ([r | {"context": each(n)} for n, r in enumerate(outputs())] for each in (new, old))
        new, old = (app.rows(rows, f"{n}.jsonl") for n, rows in enumerate(sides))
        return app("measure", new, "--against", old, *flags, code=code)

    shifted = (lambda n: f"scene {n}"), (lambda n: f"scene {n + 1}")
    assert "different contexts under 40 id(s), such as `q0`" in against(*shifted, code=2).err
    against(*shifted, "--contexts-differ")
    against(lambda n: f"a\r\n{n}", lambda n: f"a\n{n}")
    against(lambda n: {"question": n, "found": "a"}, lambda n: {"question": n, "found": "b"})
    against(lambda n: {"question": n, "in": "ko"}, lambda n: {"question": -n, "in": "ko"}, code=2)


def test_a_check_refuses_a_version_of_another_model(app):
    app.settings(name="openai/other")
    file = app.rows(outputs(count=2), "new.jsonl")
    assert "names `openai/other`" in app("measure", file, "--fail-under", 0.1, code=2).err


def test_peoples_labels_on_these_outputs_correct_only_if_they_are_a_fair_sample(app):
    rows = outputs(rude=20, count=80)
    file = app.rows(rows, "new.jsonl")

    def measured(some=rows[::2], **fields):
        # People fail all that the judge fails, and a third of the rest.
        labels = ({"label": "FAIL" if int(r["id"][1:]) < 40 else "PASS"} | r for r in some)
        app.rows([{"criterion": "tone", "split": "test"} | row | fields for row in labels])
        return app("measure", file, "--json").tone

    found = measured()
    assert (found["method"], found["labelled"]) == ("labelled_outputs", 40)
    assert found["corrected"]["value"] == pytest.approx(0.75 * 2 / 3)
    old = app.rows([row | {"output": "an older reply"} for row in rows], "old.jsonl")
    assert re.search(
        r"old.jsonl +80 +100.0% \S+ \S+ +none", app("measure", file, "--against", old).out
    )
    assert measured(split="train")["labelled"] == 0
    later = [{"rater": "a", "label": "PASS", "rated_at": "2026-02-01T00:00:00+00:00"}]
    assert measured(split="train", ratings=later)["labelled"] == 40
    assert measured(split="train", ratings=later, source=PICKED)["labelled"] == 0
    assert measured([*rows[::2], rows[1] | {"output": "an older reply"}])["labelled"] == 0
    failures = measured(rows[:24])
    assert failures["method"] == "test_split"
    assert "no random sample" in failures["warnings"][0]


def test_grades_pass_as_they_do_at_the_gate(folder, server):
    folder.settings(tune='[criteria.tone]\nscale = ["Bad", "Fair", "Good"]\npass_from = "Fair"')
    confusion = {"Bad": {"Bad": 16, "Fair": 4}, "Fair": {"Good": 9}, "Good": {"Fair": 11}}
    approve(folder, confusion)
    grades = {"rude": "Bad", "price": "Fair", "kind": "Good"}
    server.judge = lambda call: {
        "label": grades[scripted.features(call.field("Output"))[0]],
        "reason": "so",
    }
    found = folder("measure", folder.rows(outputs(2, 3, 10), "new.jsonl"), "--json").tone
    assert (found["raw"]["value"], found["corrected"]["value"]) == pytest.approx((0.8, 0.75))


def test_outputs_with_no_verdict_count_in_no_rate(app, server):
    server.first = lambda call: "#price" in call.field("Output") and scripted.Raw("no idea")
    found = app("measure", app.rows(outputs(1, 1, 5), "new.jsonl"), "--json", code=3).tone
    assert (found["n"], found["errors"], found["raw"]["value"]) == (5, 1, 0.75)
    most = app.rows(outputs(0, 38), "most.jsonl")
    said = app("measure", most, "--fail-under", 0.1, "--markdown", code=3).out
    assert said.startswith("### `tone`: failed") and "38 outputs got no verdict" in said
    with Workspace(Project.open(app.root)) as space:
        assert not measure_outputs(space, most, fail_under=0.1)["tone"].passed
    lost = app.rows(outputs(0, 2, 2), "lost.jsonl")
    done = app("measure", lost, "--against", lost, "--fail-under", 0.1, code=3)
    assert "no usable verdict" in done.out


def test_the_markdown_summary_keeps_users_text_as_text(app):
    text = "`a` | <img src=x> @team [x](http://x.test)\n# 무례한 #rude"
    new = app.rows([outputs(count=1)[0] | {"output": text}], "new.jsonl")
    old = app.rows(outputs(count=1), "<b>*old*.jsonl")
    said = app("measure", new, "--against", old, "--markdown", "--fail-under", 0.5, code=1).out
    page = MarkdownIt("commonmark").enable("table").render(said)
    assert page.startswith("<h3><code>tone</code>: failed</h3>")
    assert (
        "<td><code>`a` | &lt;img src=x&gt; @team [x](http://x.test) # 무례한 #rude</code>" in page
    )
    assert not any(tag in page for tag in ("<img", "<a ", "<b>", "<em>"))


def test_criteria_that_the_file_or_the_approvals_lack_are_named_and_left_out(app):
    approve(app, counts(), "cost")
    app.write("guidelines/new.md", scripted.SEED)
    file = app.rows([row | {"criterion": "tone"} for row in outputs(count=2)], "new.jsonl")
    done = app("measure", file, "--json")
    assert list(done.json["criteria"]) == ["tone"]
    assert "no items for `cost`" in done.err and "`new`" in done.err
    app("measure", file, "--fail-under", "cost=0.5", code=2)
    app("measure", file, "--fail-under", "tone=0.5")
    assert "`new` has no approved version" in app("measure", file, "--fail-under", 0.5, code=2).err
    (app.root / "guidelines/new.md").unlink()
    assert "no items for `cost`" in app("measure", file, "--fail-under", 0.5, code=2).err
    app("rubric", "retire", "cost", "--yes")
    app("measure", file, "--fail-under", 0.5)


def test_bad_input_is_refused_before_any_call(app, server):
    file = app.rows(outputs(count=2), "new.jsonl")
    twice = app.rows([*outputs(count=2), *outputs(count=1)], "twice.jsonl")
    other = app.write("other.jsonl", json.dumps({"id": "z", "output": "x"}))
    for words, message in {
        (twice,): "line 3: the id `q0` is also in",
        (file, "--against", other): "no id in common",
        (app.write("empty.jsonl", ""),): "empty.jsonl",
        (file, "--fail-under", "90"): "Write 80% as 0.8",
        (file, "--fail-under", "nan"): "out of range",
        (file, "--fail-under", "high"): "is no floor",
        (file, "--fail-under", "tome=0.5"): "Did you mean `tone`?",
        (file, "--fail-if-worse"): "Add --against",
    }.items():
        assert message in app("measure", *words, code=2).err
    shutil.rmtree(app.root / "judges")
    assert "rart rubric approve tone" in app("measure", file, code=2).err
    assert not server.calls


def test_measuring_the_live_version_again_gives_the_correction_its_latest_figures(project):
    file = project.rows(outputs(count=2), "new.jsonl")
    project("rubric", "approve", "tone", "--yes")
    assert project("measure", file, "--json").tone["judge"]["bad"] == 0
    assert "new figures" in project("evaluate", "--no-reasons").err
    judge = project("measure", file, "--json").tone["judge"]
    assert judge == {"caught": 2, "bad": 6, "kept": 6, "good": 6}


@pytest.mark.parametrize("blank", [6, 9, 12])
def test_a_changes_p_allows_for_blank_outputs_as_its_interval_does(folder, blank):
    approve(folder, counts(caught=25, missed=25))
    old = outputs()
    new = [row | {"output": ""} for row in old[:blank]] + old[blank:]
    files = folder.rows(new, "new.jsonl"), "--against", folder.rows(old, "old.jsonl")
    found = folder("measure", *files, "--json").tone
    assert found["raw_change"]["p"] < found["change"]["p"]
    assert (found["change"]["p"] < 0.05) == (found["change"]["high"] < 0)


def test_a_check_asks_about_a_few_cached_outputs_and_about_all_if_the_model_changed(app, server):
    check = "measure", app.rows(outputs(rude=3, count=60), "new.jsonl"), "--fail-under", 0.5

    def calls(*flags, code=0):
        server.calls.clear()
        app(*check, *flags, code=code)
        return len(server.calls)

    assert [calls(), calls()] == [60, 13]
    server.judge = lambda call: {"label": "FAIL", "reason": "Another model."}
    assert calls("--max-calls", 30, code=3) + calls(code=1) == 60
    assert calls(code=1) == 10


def test_a_check_does_not_pass_from_the_cache_when_the_model_is_gone(app, server):
    app("measure", file := app.rows(outputs(), "new.jsonl"), "--fail-under", 0.5)
    server.close()
    app("measure", file)
    app("measure", file, "--fail-under", 0.5, code=3)


@pytest.mark.parametrize(("rude", "code"), [(2, 0), (20, 1)])
def test_the_manuals_pytest_recipe_passes_and_fails(app, rude, code):
    page = (Path(__file__).parent.parent / "docs/pull-request.md").read_text()
    app.write("test_app.py", page.partition("```python\n")[2].partition("```")[0])
    app.rows(outputs(rude=rude, count=40), "outputs.jsonl")
    words = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", "test_app.py"]
    done = subprocess.run(words, cwd=app.root, capture_output=True, text=True)
    assert done.returncode == code, done.stdout
    assert ("People would pass about" in done.stdout) == bool(code)
