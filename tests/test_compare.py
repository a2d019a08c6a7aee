"""`evaluate --model`, `--frozen` and `--fail-under`, and `rart compare`."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import own_judges
import pytest
import scripted
from helpers import JUDGES, opened
from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import expect
from scripted import rule

from rart.data.models import Models
from rart.data.scales import BINARY
from rart.data.settings import Weights
from rart.metrics.alignment import Outcome
from rart.metrics.intervals import Estimate, estimates
from rart.models.ledger import Usage
from rart.reports.comparison import Board, Comparison, Entry, comparison_report, ranked
from rart.reports.expense import Expense

PRICED = """price = { input = 10, output = 100 }
[model.others.cheap]
name = "openai/small"
price = { input = 1, output = 10 }
"""
THREE = ["--model", "openai/scripted", "--model", "cheap", "--model", "openai/blind"]


def versions(project):
    store = project.store()
    return sum(
        len(store.client.search_prompt_versions(p.name)) for p in store.client.search_prompts()
    )


def test_models_stand_side_by_side_in_one_run_and_leave_no_version(project, server):
    project.settings(PRICED)
    project.write("guidelines/tone.md", "\n- ".join(["Judge.\n", *map(rule, scripted.FAULTS)]))
    server.first = lambda call: call.body["model"] == "blind" and {"label": "PASS", "reason": "ok"}
    found = project("evaluate", *THREE, "--json").tone
    large, cheap, blind = found["models"]
    # A reply is 100 tokens in and 10 out, and one model's price is never another's.
    prices = [each["cost"]["dollars_per_1000"] for each in found["models"]]
    assert prices == [pytest.approx(2), pytest.approx(0.2), None]
    assert all(each["cost"]["seconds_per_item"] > 0 for each in found["models"])
    assert (cheap["best"], large["difference"]["score"]["value"]) == (True, 0)
    assert blind["difference"]["specificity"]["value"] == -1
    assert {call.body["model"] for call in server.of("meta_judge")} == {"scripted"}
    assert (found["version"], versions(project)) == (None, 0)
    assert [run.parent for run in project.store().records("evaluate")] == [found["run_id"]] * 3
    assert Path(found["report"]).read_text().count("data:image/png") == 2

    server.calls.clear()
    again = project("evaluate", *THREE, "--json")
    assert not server.calls
    assert again.tone["models"][1]["cost"] == pytest.approx(cheap["cost"], abs=1e-3)
    check = project("evaluate", *THREE, "--fail-under", "specificity=0.9", code=1)
    assert "The specificity of openai/blind is 0.000, under 0.9." in check.err
    runs = project("compare", found["run_id"][:8], "--json").json["runs"]
    assert [run["difference"] for run in runs] == [each["difference"] for each in found["models"]]


def test_a_fresh_clone_measures_the_approved_judge_and_says_when_there_is_none(
    project, empty_store
):
    assert "unapproved, untuned guideline" in project("evaluate").out.splitlines()[0]
    project("tune")
    project("rubric", "approve", "tone", "--yes")
    project.write("out.json", project("export", "tone").out)
    shutil.move(project.root / ".rart", project.root.parent / "left behind")
    project.root = Path(shutil.move(project.root, project.root.parent / "clone"))
    project.write(".rart/mlflow.db", empty_store.read_bytes())
    project.write("guidelines/tone.md", "Pass everything.")
    first = project("evaluate").out.splitlines()[0]
    assert first == (
        "tone: On 12 test rows, the approved judge (version 2) catches 6 of 6 bad outputs, "
        "and rejects 0 of 6 good ones."
    )
    for file in (project.root / "out.json", project.root / "judges/tone.json"):
        found = project("evaluate", "--frozen", file, "--json").tone
        assert (found["version"], found["metrics"]["score"]["value"]) == (None, 1)
    assert versions(project) <= 1  # The approved one, taken in from judges/.
    assert "too good" in project("evaluate", "--split", "train").out


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("--fail-under 0.8", "is not METRIC=X"),
        ("--fail-under recal=0.8", "Did you mean `recall`"),
        ("--fail-under recall=80", "recall=0.8"),
        ("--fail-under recall=nan", "out of range"),
        ("--fail-under recall=0.1 --fail-under recall=0.9", "twice"),
        ("--no-reasons --fail-under reason_agreement=0.5", "needs the meta-judge"),
    ],
)
def test_a_floor_that_cannot_be_tested_is_refused_before_any_call(folder, server, words, said):
    folder.rows(scripted.rows())
    assert said in folder("evaluate", *words.split(), code=2).err
    assert not server.calls


def test_a_floor_is_met_at_its_value_and_never_by_an_undefined_metric(folder):
    folder.rows(passes := [row for row in scripted.rows() if row["label"] == "PASS"])
    words = ["evaluate", "--verdicts", folder.rows(passes, "v.jsonl"), "--fail-under"]
    assert "Every floor is met" in folder(*words, "recall=1").out
    assert "is undefined" in folder(*words, "specificity=0", code=1).err


def test_runs_on_other_rows_never_share_a_table_and_only_a_tune_wins_one(project):
    model = ["evaluate", "--model", "openai/scripted"]
    project(*model)
    assert "no winner to keep" in project("compare", "--keep", code=2).err
    project("tune")
    project(*model, "--no-reasons")
    project(*model, "--split", "validation")
    found = project("compare", "--json").json
    assert [run["group"] for run in found["runs"]] == [1, 1, 1, 0]
    untuned, tuned = found["runs"][:2]
    assert tuned["best"] and untuned["difference"]["specificity"]["value"] == pytest.approx(-2 / 3)
    assert tuned["cost"]["calls_per_item"] == 1
    shown = project("compare").out
    assert "different rows or scales" in shown and "these cannot win" in shown
    assert project("compare", "--keep", "--json").json["kept"] == {"tone": 2}
    assert "project's own" in project("compare", "--out", project.root / "judges/a.md", code=2).err


def entry(name, missed, price, errors=0, seconds=3, rows=60):
    outcomes = [
        Outcome(f"{label}{n}", f"{label}{n}", label, "PASS" if n < missed else label)
        for label in ("FAIL", "PASS")
        for n in range(rows)
    ]
    expense = Expense(price, seconds)
    return Entry(name, name, estimates(outcomes), expense, errors, outcomes)


@pytest.mark.parametrize(
    ("other", "said"),
    [
        ((1, 0.5), "but small may be enough: it costs $0.50 for 1,000 items instead of $5.00"),
        ((1, None, 0, 1), "but small may be enough: it takes 1.0 s an item instead of 3.0 s"),
        ((1, 9.0, 0, 1), "its lead over small may be chance"),
        ((1, 5.0, 0, 2.5), "its lead over small may be chance"),
        ((1, 0.5, 0, 3, 8), "it takes more rows to tell whether small is enough"),
        ((30, 0.5), "and small is clearly worse"),
        ((1, 9.0), "its lead over small may be chance"),
        ((1, 0.5, 40), "its lead over small may be chance"),
    ],
)
def test_a_cheaper_model_is_enough_only_if_it_is_not_clearly_worse(other, said):
    board = Board("", BINARY, Weights(), [entry("small", *other), entry("large", 0, 5.0)])
    assert (
        board.answer.startswith("large has the highest balanced accuracy (1.00)")
        and said in board.answer
    )


def setting(name, *validations, missed=0, price=1.0, **more):
    run = entry(name, missed, price)
    runs = [
        replace(run, run_id=f"{name}{n}", validation=v, **more) for n, v in enumerate(validations)
    ]
    return Entry.pooled(name, runs, BINARY, Weights())


@pytest.mark.parametrize(
    ("rival", "said"),
    [
        (lambda: setting("lucky", 0.95, 0.55), "steady wins on validation."),
        (lambda: setting("strict", 0.9, 0.9, spare_recall=-0.1), "steady wins on validation."),
        (lambda: setting("dear", 0.7, 0.9, price=2.0), "steady ties with dear on validation"),
        (lambda: setting("cheap", 0.7, 0.9, price=0.5), "cheap ties with steady on validation"),
        (lambda: setting("overfit", 0.9, missed=30), "but there steady is clearly better."),
    ],
)
def test_the_winner_is_the_best_on_validation_over_its_seeds(rival, said):
    assert said in Board("", BINARY, Weights(), [rival(), setting("steady", 0.8, 0.8)]).answer


def test_more_seeds_do_not_pass_for_more_rows():
    def gap(seeds):
        pair = [setting("a", *[0.9] * seeds), setting("b", *[0.8] * seeds, missed=4)]
        return Board("", BINARY, Weights(), pair).gap(pair[1])

    assert gap(5).p == pytest.approx(gap(1).p, abs=0.03) and gap(5).p > 0.05


@given(st.lists(st.tuples(*[st.sampled_from([0.5, 0.7, 0.9])] * 3), min_size=1, max_size=6))
def test_the_test_rows_never_choose_between_tunes(figures):
    def order(tested):
        entries = [
            Entry(
                str(n), "", {"balanced_accuracy": Estimate(tested(test))}, Expense(price), 0, (), v
            )
            for n, (v, price, test) in enumerate(figures)
        ]
        return [each.run_id for each in ranked(entries, BINARY)]

    assert order(lambda test: test) == order(lambda test: 1 - test)


def test_the_report_ranks_the_judges_and_fits_a_phone(chromium):
    long = "<b>말투</b>/" + "a-long-name" * 8
    entries = [entry(long, 30, 0.002), entry("free", 9, 0.0), entry("large", 0, 5.0)]
    board = Board("tone", BINARY, Weights(), entries)
    page = opened(chromium, comparison_report(Comparison([board])))
    expect(page.locator("h1 + p")).to_have_text(board.answer)
    names = page.locator("table").first.locator("tbody th")
    expect(names).to_have_text(["1. large", "2. free", f"3. {long}"])
    expect(page.locator("img")).to_have_count(2)


@pytest.mark.parametrize(("kind", "metric"), [("grades", "weighted_kappa"), ("pairs", "agreement")])
def test_models_compare_on_grades_and_on_pairs(project, server, kind, metric):
    def judge(call):
        found = own_judges.by_rubric(call)
        blind = {"label": "A" if kind == "pairs" else "Partly right"}
        return found | blind if call.body["model"] == "blind" else found

    table, shaped, _ = JUDGES[kind]
    server.judge = judge
    project.settings(tune=f"[criteria.tone]\n{table}")
    settings = project.root / "rart.toml"
    settings.write_text(settings.read_text().replace("traces = false", "traces = true"))
    project.write("guidelines/tone.md", "\n- ".join(["Judge.\n", *map(rule, scripted.FAULTS)]))
    kept = ("id", "criterion", "split", "label", "rationale")
    project.rows({name: row.get(name) for name in kept} | shaped(row) for row in scripted.rows())
    words = ["evaluate", "--model", "openai/blind", "--model", "openai/scripted", "--json"]
    found = project(*words, "--fail-under", f"{metric}=0.9", code=1).tone
    blind, able = found["models"]
    assert [each["name"] for each in found["shortfalls"]] == ["openai/blind"]
    assert able["best"] and blind["difference"][metric]["value"] == (
        -1 if kind == "grades" else -0.5
    )
    compared = project("compare", "--json").json
    assert compared["runs"][0]["difference"][metric] == blind["difference"][metric]
    assert metric.replace("_", " ") in Path(compared["report"]).read_text()
    store = project.store()
    assert store.records("models")[0].metrics[f"headline_{metric}"] == 1
    assert (
        len(store.client.search_traces(locations=[store.experiment], run_id=able["run_id"])) == 12
    )


@pytest.mark.parametrize(
    ("amount", "shown"),
    [(0, "$0.00"), (0.00004, "$0.000040"), (0.021, "$0.021"), (1234, "$1,234.00")],
)
def test_a_small_price_is_never_rounded_to_nothing(amount, shown):
    assert Expense(amount).price == shown


def test_an_items_calls_add_up_and_cached_ones_count():
    used = Usage(calls=10, cached=20, cost=1, cached_cost=2, seconds=10, timed=20)
    assert Expense.of(used, 10) == Expense(300, 1.5, 3)
    assert Expense.of(Usage(cached=10), 10) == Expense(None, None, 1)


def test_another_providers_model_gets_neither_the_address_nor_the_key():
    models = Models(name="openai/a", base_url="http://127.0.0.1:1/v1", api_key_env="KEY")
    near, far = (models.with_judge(name) for name in ("openai/b", "anthropic/claude-x"))
    assert (near.for_role("judge").name, near.for_role("judge").api_key_env) == ("openai/b", "KEY")
    assert (far.for_role("judge").base_url, far.for_role("judge").api_key_env) == (None, None)
    assert far.for_role("meta_judge").name == "openai/a"


def test_a_stored_gain_whose_p_contradicts_its_interval_is_worked_out_again(project):
    gain = project("tune", "--json").tone["gain"]
    (file,) = (project.root / ".rart/artifacts").rglob("summary.json")
    stored = json.loads(file.read_text())
    stored["gain"]["score"] |= {"low": -0.1, "p": 0.01}
    file.write_text(json.dumps(stored))
    assert project("compare", "--json").json["runs"][0]["gain"] == gain
