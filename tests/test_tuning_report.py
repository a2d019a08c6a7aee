"""What a tune says: its sentences, its typed result, and its report in a real browser."""

import dataclasses
import json
import re
from pathlib import Path

import dspy
import pytest
import scripted
from helpers import LAPTOP, opened
from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import expect
from scripted import add, rule

from rart.data.criteria import Shape
from rart.data.files import to_json
from rart.data.project import Project
from rart.data.readers.named_inputs import as_stored
from rart.data.rows import Row
from rart.data.scales import BINARY, PAIRWISE, Scale
from rart.data.settings import TuneSettings
from rart.lifecycle.tuning.plan import plan_tune
from rart.lifecycle.tuning.tune import record, search
from rart.lifecycle.workspace import Workspace
from rart.metrics import Outcome, paired
from rart.optimizers.edits import Change, Draft
from rart.optimizers.record import Candidate, Plan, Rejection, Round, Tuning
from rart.programs import Judge
from rart.programs.assess import Judged
from rart.programs.verdict import Verdict
from rart.reports.before_after import BeforeAfter, tuning_fragment
from rart.reports.results import Result
from rart.reports.tuned import Tuned, dropped
from rart.reports.tuning import tuning_report
from rart.reports.wording import change, finding

GRADES = Scale.of(["Incorrect", "Partially correct", "Correct"])
MARKUP = '<img src=x onerror="document.title=1"> 결말 $x$'
FIRST_KEYS = (
    "run_id version rubric diff cutoff form clauses serving changes left_out rounds stopped n "
    "errors before after gain baseline baseline_gain rubric_gain cutoff_gain parts meta_check "
    "calls usage unfinished seconds warnings report"
)


def sides(scale, *kinds, shape=None, inputs=None, reasons=("it is wrong",)):
    """Each kind is a count of rows, with people's label and the verdicts before and after."""
    found, shape = {"before": [], "after": []}, shape or Shape.of(None, scale)
    for count, label, *verdicts in kinds:
        for _ in range(count):
            at = len(found["after"])
            fields = {"id": f"r{at}", "criterion": "tone", "label": label, "group": f"g{at}"}
            fields["rationale"] = reasons[at % len(reasons)] * scale.needs_reason(label)
            values = inputs or dict.fromkeys(shape.inputs.names, f"text {at}")
            row = Row(**as_stored(fields | values, shape.inputs), rart_shape=shape)
            for side, verdict in zip(found.values(), verdicts, strict=True):
                side.append(Judged(row, Verdict(verdict, "because")))
    return BeforeAfter.of({name: Result.of(judged) for name, judged in found.items()})


def report_of(figures, shape, types=None):
    """The report of a run with these figures, whose search added one clause."""
    rows = [item.row for item in figures.after.judged]
    start = Draft("Judge it.")
    best = start.apply(Change("add", "", MARKUP, (rows[0].id,), 1))
    rounds = []
    for at, (draft, side) in enumerate([(start, figures.before), (best, figures.after)]):
        values = {name: estimate.value for name, estimate in side.metrics.items()}
        kept = Candidate(draft, values, 0.5, 0, at, tuple(side.judged))
        rounds.append(Round(at, 100 * (at + 1), kept, kept, start if at else None))
    plan = Plan("tone", "rart", 0, TuneSettings(), start.rubric, start, rows, rows, rows)
    judge = Judge(start.rubric, inputs=shape.inputs.names, scale=shape.scale)
    judge.set_lm(dspy.LM("openai/a"))
    judges = judge.freeze(), best.of(judge).freeze()
    tuning = Tuning(best, tuple(rounds), "rounds")
    tuned = Tuned(
        "tone", "0" * 32, 2, None, *judges, tuning, figures, 0.7, None, (), {}, {}, None, None, 1
    )
    models = {"judge": "openai/a", "test_meta_judge": "openai/a"}
    return tuning_report(plan, tuned, models, types or {}, shape)


@pytest.mark.parametrize(
    ("scale", "kinds", "sentence"),
    [
        (
            BINARY,
            [
                *[(44, "FAIL", "FAIL", "FAIL"), (37, "FAIL", "PASS", "FAIL")],
                *[(19, "FAIL", "PASS", "PASS"), (4, "PASS", "PASS", "FAIL")],
                (96, "PASS", "PASS", "PASS"),
            ],
            "is better: it catches 81 of 100 bad outputs, up from 44, "
            "and rejects 4 of 100 good ones, up from 0.",
        ),
        (
            BINARY,
            [(2, "FAIL", "PASS", "FAIL"), (8, "FAIL", "FAIL", "FAIL"), (9, "PASS", "PASS", "PASS")],
            "did better, but on 19 test rows that may be chance: it catches 10 of 10",
        ),
        (
            BINARY,
            [
                *[(60, "FAIL", "PASS", "FAIL"), (40, "FAIL", "FAIL", "FAIL")],
                (99, "PASS", "PASS", "FAIL"),
            ],
            "is worse",
        ),
        (BINARY, [(30, "FAIL", "FAIL", "PASS"), (30, "PASS", "PASS", "PASS")], "is worse"),
        (
            GRADES,
            [(30, "Incorrect", "Correct", "Incorrect"), (30, "Correct", "Correct", "Correct")],
            "is better: it gives people's grade to 60 of 60 outputs, up from 30.",
        ),
        (
            PAIRWISE,
            [(5, "A", "A", "A"), (5, "B", "A", "A"), (1, "B", "ERROR", "ERROR")],
            "does no better: it prefers what people preferred in 5 of 11 pairs, as before, "
            "and gives no verdict on 1.",
        ),
    ],
)
def test_the_opening_sentence_answers_on_each_scale(scale, kinds, sentence):
    assert sides(scale, *kinds).answer().startswith(f"The tuned judge {sentence}")


@given(st.sampled_from([BINARY, PAIRWISE, Scale.of(["bad", "fair", "good"])]), st.randoms())
def test_a_changes_words_interval_and_p_say_the_same(scale, dice):
    old, new, size = [], [], dice.choice([1, 2, 5])
    for n in range(dice.randint(1, 60)):
        human = dice.choice(scale.labels)
        for side, skill in ((old, 0.2), (new, 0.7)):
            judge = human if dice.random() < skill else dice.choice(scale.labels)
            side.append(Outcome(str(n), str(n // size), human, judge))
    for figure in paired(*dice.sample([old, new], 2), scale=scale).values():
        if figure.value is not None:
            low, high, p = map(float, re.search(r"\[(.*), (.*)\] p.(.*)", change(figure)).groups())
            assert (low > 0 or high < 0) == (p < 0.05) == (finding(figure) in ("better", "worse"))


def test_each_edit_that_was_dropped_has_its_own_cause():
    start, good, bad = Draft("Judge."), Change("add", "", "Good."), Change("add", "", "Bad.")
    first, ahead = Candidate(start, {}, 0, 0, 0), Candidate(start.apply(good), {}, 1, 0, 1)
    later = Round(1, 2, first, ahead, start, rejections=(Rejection(bad, "it quotes a row"),))
    again = Round(2, 3, first, None, ahead.draft, rejections=(Rejection(good, "it is there"),))
    found = dropped(Tuning(start, (Round(0, 1, first, first), later, again), "rounds"))
    assert [each.change for each in found] == [good, bad]
    assert "not the best on validation" in found[0].cause and found[1].cause == "it quotes a row"


def test_a_round_that_was_measured_and_lost_says_so():
    first, lost = Candidate(Draft("Judge."), {}, 1, 0, 0), Candidate(Draft("No."), {}, 0, 0, 1)
    assert Round(1, 2, first, lost).outcome.endswith("(not kept)")
    assert "(" not in Round(0, 1, first, first).outcome


def test_a_finished_search_is_recorded_as_a_typed_result(project, server, chromium):
    with Workspace(Project.open(project.root)) as space:
        plan = plan_tune(space, "tone", "rart", 0, space.settings.tune)
        tuning = search(space, plan, None, None)
        result = record(space, plan, tuning)
        (run,) = space.store.records("tune")
    printed = json.loads(to_json(result))
    assert result.usage["reflector"].calls == 0 and result.version == printed["version"] == 2
    assert printed.keys() >= set(FIRST_KEYS.split())
    assert result.test.gain["specificity"].value == printed["gain"]["specificity"]["value"] > 0
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.version = 3
    assert run.metrics["val_specificity"] == run.metrics["headline_balanced_accuracy"] == 1
    assert run.metrics["cost_calls_per_item"] == 1
    assert "catches 6 of 6 bad outputs" in run.tags["mlflow.note.content"]
    for html, bad in ((result._repr_html_(), 6), (tuning_fragment(tuning), 12)):
        assert f"catches {bad} of {bad} bad outputs, up from {bad // 3}" in html
        assert rule("price") in html
    assert "The judge catches 2 of 6" in result.test.before._repr_html_()

    page = opened(chromium, Path(result.report).read_text())
    expect(page.locator("h1 + p")).to_have_text(result.answer)
    card = page.locator(".change", has_text=rule("price"))
    expect(card).to_contain_text("it catches 2 bad outputs, 2 for people's reason")
    card.get_by_text("Examples").click()
    card.locator(".row summary").first.click()
    expect(card.get_by_text("RATIONALE of").first).to_be_visible()
    expect(page.locator("img")).to_have_count(2)


def test_with_no_edit_kept_the_report_has_the_losers_and_what_is_live(project, server, chromium):
    project.settings(tune="max_rounds = 1")
    project("rubric", "approve", "tone", "--yes", "--by", "tester")
    server.reflector = lambda call: {"edits": [add("Be fair.")]}
    done = project("tune")
    (report,) = (project.root / ".rart/reports").iterdir()
    page = opened(chromium, report.read_text())
    expect(page.locator(".dropped")).to_be_visible()
    for text in (done.out, page.locator("body").inner_text()):
        assert "No edit was better" in text[:60] and "Be fair." in text
        assert "version 1, which is live already" in text and "rubric approve" not in text


def test_a_judge_that_meets_its_targets_is_not_said_to_have_beaten_any_edit(project):
    project.write("guidelines/tone.md", "\n- ".join(["Judge.\n", *map(rule, scripted.FAULTS)]))
    shown = project("tune").out
    assert "No edit was tried, so the judge stays as it is: it catches 6 of 6" in shown
    assert "every target was met" in shown and "p=" not in shown


def test_the_uncut_side_asks_for_no_reason(project, server):
    project.settings(tune="calibrate = true")
    server.judge = scripted.with_probabilities(clean=0.6, faulty=0.9)
    result = project("tune", "--json").tone
    assert result["cutoff_gain"]["recall"]["value"] == 1
    for gain in (result["rubric_gain"], result["cutoff_gain"]):
        assert gain.keys() == result["gain"].keys()
        assert gain["reasoned_specificity"]["value"] is None
    stored = project.store().read_json(result["run_id"], "test/uncut.json")
    assert {outcome["match"] for outcome in stored["outcomes"]} == {None}


def test_hundreds_of_long_mistakes_fold_and_filter(chromium):
    kinds = (300, "FAIL", "PASS", "PASS"), (30, "PASS", "PASS", "FAIL"), (9, "PASS", "PASS", "PASS")
    reasons = "It promises a refund.", "The tone was mocking.", "Gives away who dies."
    long = {"context": "word " * 400, "output": "x" * 300}
    figures = sides(BINARY, *kinds, shape=Shape(), inputs=long, reasons=reasons)
    named = {why: Change("add", "", "A clause.", fault=why) for why in reasons[:2]}
    rows = [item.row for item in figures.after.judged]
    types = {row.id: named[row.rationale] for row in rows if row.rationale in named}
    page = opened(chromium, report_of(figures, Shape(), types))
    expect(page.locator(".group", has_text="fit no fault type")).to_contain_text("100 of 100 wrong")
    assert page.evaluate("document.documentElement.scrollHeight") < 5000
    groups = page.locator(".group:visible")
    expect(groups).to_have_count(4)
    page.get_by_label("missed FAIL (300)").check()
    expect(groups).to_have_count(3)
    page.get_by_label("Fault type").select_option(label=reasons[1])
    expect(groups).to_have_text(re.compile(f"100 of 100 wrong.*{reasons[1]}"))
    expect(page.locator(".nothing")).to_be_hidden()
    page.locator(".filters label", has_text="(30)").click()
    expect(groups).to_have_count(0)
    expect(page.get_by_text("No listed row fits both filters")).to_be_visible()
    page.get_by_label("missed FAIL (300)").check()
    groups.locator("summary").first.click()
    (row := groups.locator(".row").first).locator("summary").click()
    assert 200 < row.bounding_box()["height"] < 1000


def test_grades_have_a_confusion_matrix_and_a_chat_reads_as_one(chromium):
    shape = Shape.of(("passages", "chat"), GRADES)
    call = {"function": {"name": "look_up", "arguments": '{"order": 7}'}}
    chat = [{"role": "user", "content": MARKUP}, {"role": "assistant", "tool_calls": [call]}]
    inputs = {
        "passages": ["First.", "Second."],
        "chat": [*chat, {"role": "assistant", "content": "No."}],
    }
    kinds = (3, "Incorrect", "Correct", "Partially correct"), (5, "Correct", "Correct", "Correct")
    page = opened(chromium, report_of(sides(GRADES, *kinds, shape=shape, inputs=inputs), shape))
    expect(page.locator(".confusion td")).to_have_text(list("030000005"))
    expect(page.locator(".figures")).to_contain_text("a near miss counts less")
    row = page.locator("#wrong .row").first
    expect(row.locator(".turn > b")).to_have_text(["user", "assistant", "assistant"])
    expect(row.locator("section").first.locator("li")).to_have_text(inputs["passages"])
    expect(row.locator(".turn").first).to_contain_text(MARKUP)
    expect(row).to_contain_text("look_up")


def test_a_pair_stands_side_by_side_where_there_is_room(chromium):
    shape = Shape.of(None, PAIRWISE)
    inputs = {"context": "Ban bottles?", "output_a": "Yes, ban them.", "output_b": "No, keep them."}
    figures = sides(PAIRWISE, (3, "A", "B", "B"), (3, "B", "A", "B"), shape=shape, inputs=inputs)
    page = opened(chromium, report_of(figures, shape))
    (row := page.locator("#wrong .row").first).locator("summary").click()
    halves = row.locator(".half .field")
    expect(halves).to_have_text([inputs["output_a"], inputs["output_b"]])
    assert len({each.bounding_box()["y"] for each in halves.all()}) == 2
    page.set_viewport_size(LAPTOP)
    assert len({each.bounding_box()["y"] for each in halves.all()}) == 1


def test_with_few_labels_and_no_test_row_cross_validation_answers(project, chromium):
    project.settings(tune="max_rounds = 1\nfolds = 2")
    project.rows(scripted.rows(groups=(12, 6, 0)))
    result = project("tune", "--json").tone
    assert (result["n"], result["gain"], result["unfinished"]) == (0, None, [])
    page = opened(chromium, Path(result["report"]).read_text())
    expect(page.locator("h1 + p")).to_contain_text("The judge is not measured")
    expect(page.locator("body")).to_contain_text(result["cross_validation"]["answer"])
    expect(page.locator(".figures")).to_contain_text("better")
