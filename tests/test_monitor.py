"""The weekly cycle, through the real commands."""

import json
import re
from pathlib import Path

import pytest
import scripted
from helpers import read

from rart.data.project import Project


def gate(project, name, fault="", count=240):
    """A quarter of the items are new, and half of those have the `fault`."""
    items = [
        {"id": n, "context": f"{name} {n}", "fresh": n % 4 == 0}
        | {
            "output": f"text {fault * (n % 8 == 0)}"
            + " #stuck #rude" * (n % 5 == 1)
            + " #rude" * (n % 5 == 2)
        }
        for n in range(count)
    ]
    out = project.root / f"{name}.results.jsonl"
    project("gate", project.rows(items, "items.jsonl"), "--out", out, "--retries", 1)
    return out


def rate(sample, raters="abc", rationales=True):
    """The raters fail what is rude or states a price, and each slips once."""
    rows = []
    for at, item in enumerate(read(sample)):
        faults = [f for f in scripted.features(item["output"]) if f in ("rude", "price")]
        for number, rater in enumerate(raters):
            failed = bool(faults) != (at == number)
            rationale = f"{rater} saw #{[*faults, 'slip'][0]}" * (failed and rationales)
            rows.append(
                item
                | {"rater": rater, "label": "FAIL" if failed else "PASS", "rationale": rationale}
            )
    path = sample.with_suffix(".ratings.jsonl")
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def rated_week(project, name, fault="", **how):
    sample = project.root / f"{name}.jsonl"
    project(
        "monitor",
        "sample",
        gate(project, name, fault),
        "--out",
        sample,
        "--size",
        160,
        "--new-field",
        "fresh",
    )
    return rate(sample, **how)


@pytest.fixture
def live(project):
    """The older rows know only rudeness, and the live judge gets them all right."""
    project.rows(
        [
            row
            for row in scripted.rows(groups=(12, 12, 12))
            if not re.search("price|spoiler", row["output"])
        ]
    )
    project("rubric", "approve", "tone", "--yes")
    return project


def test_a_new_fault_is_flagged_learned_approved_and_rolled_back(live, server):
    def prompt():
        server.calls.clear()
        (live.root / ".rart/calls.sqlite").unlink()
        out = live.root / "probe.jsonl"
        live(
            "gate",
            live.rows([{"id": 1, "context": "c", "output": "#price"}], "p.jsonl"),
            "--out",
            out,
            "--retries",
            0,
            "--restart",
        )
        return read(out)[0]["outcome"], server.calls[0].body

    calm = live("monitor", "drift", rated_week(live, "w1"), "--retune", "--json").json
    assert (calm["drift"], calm["retuned"], calm["served_defect_rate"]["value"]) == (False, {}, 0)
    assert calm["outcomes"] == {"served": 144, "revised": 48, "dropped": 48}
    first = prompt()

    ratings = rated_week(live, "w2", "#price")
    found = live("monitor", "drift", ratings, "--retune", "--json", code=1).json
    flagged = {(c["slice"], c["metric"]) for c in found["checks"] if c["band"] and c["paired"]}
    # An item with both faults is failed for the one that people do not name.
    assert flagged == {(s, m) for s in ("all", "new") for m in ("specificity", "reason_agreement")}
    assert found["served_defect_rate"]["low"] < 24 / 192 < found["served_defect_rate"]["high"]
    tuned = found["retuned"]["tone"]
    assert scripted.rule("price") in tuned["rubric"]
    assert tuned["parts"]["new_week"]["gain"]["specificity"]["value"] > 0
    assert tuned["parts"]["older"]["gain"]["specificity"]["value"] == 0
    assert "The older rows alone" in Path(tuned["report"]).read_text()

    labels = (live.root / "labels.jsonl").read_bytes()
    server.calls.clear()
    again = live("monitor", "drift", ratings, "--retune", code=1).out
    assert "Drift, by the paired rule" in again and tuned["answer"] in again
    assert f"rubric approve tone --version {tuned['version']}" in again
    kept = live("monitor", "drift", ratings, "--retune", "--json", code=1).json["retuned"]
    assert kept == {"tone": tuned}
    assert (server.calls, (live.root / "labels.jsonl").read_bytes()) == ([], labels)
    assert [len(live.store().runs(kind)) for kind in ("week", "tune")] == [2, 1]

    assert prompt() == first and first[0] == "served"
    live("rubric", "approve", "tone", "--yes")
    assert prompt()[0] == "dropped"
    live("monitor", "drift", rated_week(live, "w3", "#price"))
    live("rubric", "rollback", "tone", "--yes")
    assert prompt() == first

    trend = live("monitor", "trend", "--json").json
    assert [week["finding"] for week in trend["weeks"]] == ["steady", "judge", "steady"]
    assert [(e["action"], e["after_weeks"]) for e in trend["events"]][-1] == ("rollback", 3)
    assert "The judge is slipping" in Path(trend["report"]).read_text()

    live("rubric", "retire", "tone", "--yes")
    assert live("monitor", "trend", "--json").json["events"][-1]["action"] == "retire"
    next((live.root / ".rart/artifacts").rglob(f"{calm['run_id']}/**/summary.json")).unlink()
    assert len(live("monitor", "trend", "--json").json["weeks"]) == 2
    live("monitor", "drift", live.root / "w1.ratings.jsonl")
    assert len(live("monitor", "trend", "--json").json["weeks"]) == 3


def test_a_week_under_the_band_is_not_called_steady(live):
    ratings = rated_week(live, "w", rationales=False)
    rows = read(ratings)
    missed = next(row["id"] for row in reversed(rows) if row["outcome"] == "served")
    for row in rows:
        row["label"] = "FAIL" if row["id"] == missed or "#rude" in row["output"] else "PASS"
    week = live("monitor", "drift", live.rows(rows, ratings.name), "--rule", "paired", "--json")
    assert not week.json["drift"] and any(check["band"] for check in week.json["checks"])
    trend = live("monitor", "trend", "--json").json
    assert trend["weeks"][0]["finding"] == "doubt"
    assert "may be slipping on tone" in trend["answer"]
    assert "Steady" not in Path(trend["report"]).read_text()


def test_a_sample_is_stratified_weighted_blind_and_repeatable(live):
    results, out = gate(live, "w", count=800), live.root / "s.jsonl"
    words = ["monitor", "sample", results, "--out", out, "--new-field", "fresh", "--size"]
    strata = live(*words, 80, "--json").json["strata"]
    assert [(s["drawn"], s["new"]) for s in strata.values()] == [(40, 20), (20, 10), (20, 10)]
    rows = read(out)
    assert sum(1 / row["chance"] for row in rows if row["new"]) == pytest.approx(200)
    assert {row["output"][-1] for row in rows if row["outcome"] == "dropped"} == {"!"}
    assert not [row for row in rows if {"label", "reason", "attempts"} & row.keys()]
    assert live(*words, 80).out.startswith("Drew 80 of 800 items")
    then = live("review", out, "--label-studio", live.root / "ls").out
    assert re.search(r"monitor drift EXPORT --verdicts .*s\.verdicts\.jsonl", then)
    assert "exists already" in live(*words, 80, "--seed", 1, code=2).err
    assert read(out) == rows
    out.unlink()
    assert "`revised` runs short: 160 of 200" in live(*words, 800).err
    assert "No result has the field" in live(*words, 80, "--new-field", "frsh", code=2).err


def test_a_date_can_say_what_is_new(live):
    items = [
        {"id": n, "output": "fine", "context": {"added": day}}
        for n, day in enumerate(["2001-05-01", "2001-06-01T10:00:00Z", None])
    ]
    live("gate", live.rows(items, "i.jsonl"), "--out", results := live.root / "r.jsonl")
    words = ["monitor", "sample", results, "--out", live.root / "s.jsonl", "--new-field"]
    assert "neither true or false" in live(*words, "output", code=2).err
    live(*words, "context.added", "--new-since", "2001-06-01")
    assert [row["item_id"] for row in read(live.root / "s.jsonl") if row["new"]] == ["1"]


def test_a_reason_is_never_compared_with_itself_and_no_rationale_means_no_call(live, server):
    bare = rated_week(live, "w1", rationales=False)
    server.calls.clear()
    checks = live(
        "monitor", "drift", bare, "--verdicts", live.root / "w1.results.jsonl", "--json"
    ).json["checks"]
    assert (server.calls, {check["metric"] for check in checks}) == ([], {"specificity", "recall"})

    ratings = rated_week(live, "w2")
    verdicts = [row | {"reason": "it has #loud"} for row in read(live.root / "w2.verdicts.jsonl")]
    live.rows(verdicts, "w2.verdicts.jsonl")
    checks = live("monitor", "drift", ratings, "--json", code=1).json["checks"]
    assert {check["metric"] for check in checks if check["paired"]} == {"reason_agreement"}
    weeks = [call for call in server.of("meta_judge") if "w2" in call.field("Context")]
    assert weeks and all(c.field("Person's reason") != c.field("Judge's reason") for c in weeks)


def test_too_few_raters_is_not_enough_data_and_adds_no_label(live):
    labels = (live.root / "labels.jsonl").read_bytes()
    done = live("monitor", "drift", rated_week(live, "w", raters="ab"), code=3)
    assert "Not enough data" in done.out and "no drift" not in done.out.lower()
    assert "under three raters" in done.out
    assert (live.root / "labels.jsonl").read_bytes() == labels


def test_patterns_are_counted_by_code_and_change_nothing_until_accepted(live, server):
    rows = [
        {
            "id": n,
            "criterion": "tone",
            "context": f"c{n}",
            "output": f"a gem (wow) {n}",
            "label": "PASS",
        }
        | {"rater": "a", "note": f"dull {n}", "split": "test" if n == 5 else "train"}
        for n in range(6)
    ]
    server.judge = lambda call: {
        "patterns": [
            {"name": "Dull", "remarks": [1, 2, 2, 3, 99], "clause": "Fail a dull\noutput."},
            {"name": 'a "gem"', "remarks": [4, 5], "field": "output", "values": ["GEM (wow"]},
            {"name": "once", "remarks": [1], "clause": "No."},
            {"name": "idle rule", "remarks": [1, 2], "field": "kind", "values": ["x"]},
        ]
    }
    dull, gem = live("monitor", "patterns", live.rows(rows, "r.jsonl"), "--json").json["patterns"]
    assert (dull["count"], dull["rows"][0]) == (3, {"id": "0", "remark": "dull 0"})
    assert "dull 5" not in server.calls[0].text
    assert Project.open(live.root).guideline("tone") == scripted.SEED
    for pattern in (dull, dull, gem, gem):
        live("monitor", "patterns", "--accept", pattern["id"], "--yes")
    project = Project.open(live.root)
    assert project.guideline("tone") == f"{scripted.SEED}\n- Fail a dull output."
    assert [bool(rule.breach(rows[0])) for rule in project.settings.gate.rules] == [True]
    assert "dull output" in live("rubric", "show", "tone", "--version", 2).out


def test_a_week_whose_summary_is_damaged_is_named_and_left_out(live):
    live("monitor", "drift", rated_week(live, "w1"))
    (file,) = (live.root / ".rart/artifacts").rglob("summary.json")
    file.write_text(json.dumps(json.loads(file.read_text()) | {"checks": 3}))
    said = live("monitor", "trend", code=2).err
    assert "is damaged: " in said and "`rart monitor drift` on their ratings again" in said


def test_items_in_error_count_against_passing_at_once_but_not_against_the_generator(live):
    live("monitor", "drift", rated_week(live, "w1"), "--no-add", "--no-reasons")
    results = read(gate(live, "w2"))
    results += [results[0] | {"id": f"lost {n}", "outcome": "error"} for n in range(120)]
    sample = live.root / "w2.jsonl"
    live("monitor", "sample", live.rows(results, "w2.results.jsonl"), "--out", sample)
    live("monitor", "drift", rate(sample), "--no-add", "--no-reasons")
    weeks = live("monitor", "trend", "--json").json["weeks"]
    assert [week["first_attempt_pass_rate"] for week in weeks] == [0.6, 0.4]
    assert (weeks[1]["outcomes"]["error"], weeks[1]["finding"]) == (120, "steady")


@pytest.mark.parametrize(("raters", "code"), [("abc", 0), ("ab", 3)])
def test_a_settlement_after_the_weeks_check_reaches_the_benchmark(live, raters, code):
    path = rated_week(live, "w1", raters=raters)
    lines = [row | {"guideline": "g", "rated_at": "2026-01-01"} for row in read(path)]
    settlement = lines[0] | {"rater": None, "settled_by": "kim", "rated_at": "2026-01-02"}

    def label(*more):
        live("monitor", "drift", live.rows([*lines, *more], path.name), "--no-reasons", code=code)
        rows = read(live.root / "labels.jsonl")
        found = [(r["label"], r.get("settled_by")) for r in rows if r["id"] == lines[0]["id"]]
        assert not any("rart_reopened" in row for row in rows)
        return found

    by_vote = [(lines[1]["label"], None)] * (raters == "abc")
    assert label() == by_vote
    assert label(settlement) == label(settlement) == [(lines[0]["label"], "kim")]
    withdrawn = settlement | {"rart_withdrawn": True, "rated_at": "2026-01-03"}
    assert label(settlement, withdrawn) == by_vote


def test_drift_measures_no_reason_with_a_meta_judge_that_is_plainly_wrong(live, server):
    server.meta_judge = lambda call: {"agree": True, "reason": ""}
    done = live("monitor", "drift", rated_week(live, "w"), "--json")
    assert {check["metric"] for check in done.json["checks"]} == {"specificity", "recall"}
    assert "reasons are not measured" in done.err


def test_no_column_of_label_studios_table_tells_the_gates_outcome(live):
    rated_week(live, "w")
    live("review", live.root / "w.jsonl", "--label-studio", live.root / "ls")
    for task in json.loads((live.root / "ls/tasks.json").read_text()):
        assert set(task["data"]) == {"guideline_text", "context", "output", "rart_item"}
        assert not re.search("served|revised|dropped|chance", json.dumps(task))
