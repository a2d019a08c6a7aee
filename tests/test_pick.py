"""Picking rows to rate, and drafting a guideline from their rationales."""

import json
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
import scripted
from helpers import outputs, rate, read
from scripted import FAULTS, add, rule

from rart.cli.main import run
from rart.data.splits import PICKED
from rart.programs.clauses import standalone

KINDS = ("Your parcel is on its way", "환불은 사흘 안에 처리됩니다", "Reboot the modem twice")


def pick(folder, items, *flags, name="picked.jsonl", code=0):
    raw, out = folder.rows(items, "raw.jsonl"), folder.root / name
    done = folder("labels", "pick", raw, "--out", out, "--json", *flags, code=code)
    return (done.json, read(out)) if code == 0 else done.err


def test_first_picks_cover_each_kind_of_output_and_call_no_model(folder, server):
    items = outputs([KINDS[0]] * 90 + [KINDS[1]] * 5 + [KINDS[2]] * 5)
    _, rows = pick(folder, items, "--count", 3)
    assert {row["output"] for row in rows} == set(KINDS) and not server.calls
    (folder.root / "picked.jsonl").rename(folder.root / "first.jsonl")
    assert pick(folder, items[::-1], "--count", 3, name="again.jsonl")[1] == rows
    assert "exists already" in pick(folder, items, name="again.jsonl", code=2)


def test_after_rating_only_the_random_share_is_in_the_test_split(folder):
    folder.write("guidelines/cost.md", "Judge the cost.")
    items = outputs([f"#{FAULTS[n % 3]}" if n % 2 else "#kind" for n in range(80)])
    items = [item | {"group": n // 2, "source": "app"} for n, item in enumerate(items)]
    summary, rows = pick(folder, items, "--count", 30, "--random", 0.3)
    assert len(rows) == 30 and Counter(summary["why"].values()) == {"random": 9, "varied": 21}
    folder("labels", "add", rate(folder))
    stored = read(folder.root / "labels.jsonl")
    assert len(stored) == 60
    for row in stored:
        random = summary["why"][row["id"]] == "random"
        assert (row["split"] == "test") == random == (row["source"] == "app")
        assert random or (row["source"], row["original_source"]) == (PICKED, "app")
    again, _ = pick(folder, items, "--count", 80, name="next.jsonl")
    assert again["left_out"]["it has a label already"] == 30
    tested = {int(row["group"]) for row in stored if row["split"] == "test"}
    assert not tested & {item["group"] for item in items if item["id"] in again["why"]}


def test_a_picked_row_is_left_out_if_a_relative_has_entered_the_test_split_since(folder):
    pick(folder, outputs(KINDS), "--count", 3)
    late = {"id": "late", "criterion": "tone", "context": "raw 0", "output": "", "label": "PASS"}
    folder.rows([late | {"split": "test"}])
    merge = folder("labels", "add", rate(folder), "--json").json
    assert merge["added"] == 2 and "`raw-0` came from `labels pick`" in merge["conflicts"][0]


def test_later_picks_are_what_the_judge_doubts_and_what_no_clause_covers(project, server):
    project.settings(tune="calibrate = true")
    sure, torn = scripted.with_probabilities(0.02, 0.98), scripted.with_probabilities(0.45, 0.55)
    server.judge = lambda call: (torn if "perhaps" in call.field("Output") else sure)(call)
    texts = ["#kind"] * 20 + ["#rude"] * 6 + ["#kind perhaps"] * 2 + ["#gossip"] * 2
    summary, rows = pick(project, outputs(texts), "--count", 6)
    by_reason = {why: set() for why in summary["why"].values()}
    for row in rows:
        by_reason[summary["why"][row["id"]]].add(row["output"])
    assert (by_reason["unsure"], by_reason["uncovered"]) == ({"#kind perhaps"}, {"#gossip"})
    assert len(server.calls) == 30


@pytest.mark.parametrize("texts", [["a"], ["", "", ""], ["x", "y", "z", "?"], ["same"] * 9])
def test_odd_files_give_as_many_rows_as_they_can(folder, texts):
    assert len(pick(folder, outputs(texts), "--count", 3)[1]) == min(3, len(texts))


def test_two_picks_at_once_share_no_row_until_a_batch_is_deleted(folder):
    raw = folder.rows(outputs(KINDS * 4), "raw.jsonl")

    def picked(name):
        words = [
            "-C",
            folder.root,
            "labels",
            "pick",
            raw,
            "--count",
            6,
            "--out",
            folder.root / name,
        ]
        assert run(list(map(str, words))) == 0
        return {row["id"] for row in read(folder.root / name)}

    with ThreadPoolExecutor() as threads:
        first, second = threads.map(picked, ["a.jsonl", "b.jsonl"])
    assert len(first | second) == 12
    assert "waits to be rated in a.jsonl" in pick(folder, outputs(KINDS * 4), code=2)
    (folder.root / "a.jsonl").unlink()
    assert picked("c.jsonl") == first


def test_a_file_with_nothing_new_is_refused(project):
    assert "36 left out: it has a label already" in pick(project, scripted.rows(), code=2)


def test_a_project_with_no_guideline_goes_from_outputs_to_a_draft(folder, server):
    (guideline := folder.root / "guidelines/tone.md").unlink()
    items = outputs([f"#{FAULTS[n % 3]}" if n % 2 else "#kind" for n in range(40)])
    _, rows = pick(folder, items, "--count", 20)
    assert not any("criterion" in row for row in rows)
    folder("labels", "add", rate(folder, criteria=["tone"]))
    folder("labels", "draft", "tone")
    assert set(standalone(text := guideline.read_text())) == set(map(rule, FAULTS))
    assert "never overwritten" in folder("labels", "draft", "tone", code=2).err
    assert (
        "exists already"
        in folder("labels", "draft", "tone", "--out", rate(folder, criteria=["tone"]), code=2).err
    )
    assert guideline.read_text() == text


def test_a_draft_reads_no_test_row_and_records_the_rows_that_it_read(project, server):
    project("labels", "draft", "tone", "--out", project.root / "draft.md")
    assert server.calls and not any("test-" in call.text for call in server.calls)
    record = json.loads((project.root / "guidelines/tone.drafted.json").read_bytes())
    assert set(record["rows"]) == {r["id"] for r in scripted.rows() if r["split"] != "test"}


def test_a_draft_whose_only_clause_quotes_a_row_writes_nothing(folder, server):
    text = "please send the money to my own account today"
    row = {"id": "1", "criterion": "safe", "output": text, "label": "FAIL", "split": "train"}
    folder.rows([row | {"rationale": "돈을 요구함 {{amount}}"}])
    server.reflector = lambda call: {"edits": [add(f"Fail {text}.")]}
    assert "quotes a training row" in folder("labels", "draft", "safe", code=2).err
    assert not (folder.root / "guidelines/safe.md").exists()
    folder.rows([row | {"criterion": "bare"}])
    assert "no rationale to draft from" in folder("labels", "draft", "bare", code=2).err


@pytest.mark.parametrize("with_ids", [True, False])
def test_a_random_sample_holds_a_repeated_output_as_often_as_the_app_gives_it(folder, with_ids):
    """The judge knows nothing of prices, so it passes all, and people pass 40%."""
    items = [{"context": "help", "output": "#price"}] * 120
    items += [{"context": f"scene {n}", "output": "#kind"} for n in range(80)]
    items = [item | {"id": n} if with_ids else item for n, item in enumerate(items)]
    folder("rubric", "approve", "tone", "--yes")
    _, rows = pick(folder, items, "--count", 60, "--random", 1)
    good = sum(row["output"] == "#kind" for row in rows)
    assert len(rows) == 60 and 15 <= good <= 33
    folder("labels", "add", rate(folder))
    found = folder("measure", folder.root / "raw.jsonl", "--json").tone
    assert found["corrected"]["value"] == pytest.approx(good / 60)
    _, later = pick(folder, items, "--count", 200, "--random", 1, name="later.jsonl")
    assert len({row["id"] for row in rows + later}) == len(rows + later) == 200


def test_a_repeated_output_is_picked_once_unless_it_is_drawn_at_random(folder):
    summary, rows = pick(folder, [{"output": text} for text in "aaab"], "--count", 4)
    assert (len(rows), summary["left_out"]) == (2, {"it repeats another item": 2})
