"""The whole way from an app's raw outputs to a check that fails a worse version of it."""

import scripted
from helpers import Folder, commit, git, give_store, outputs, rate, read
from scripted import FAULTS, rule


def replies(name, faults):
    """Two hundred of an app's outputs, which go through these faults and then three good ones."""
    marks = [*faults, "kind", "kind", "kind"]
    return outputs([f"#{marks[n % len(marks)]}" for n in range(200)], name)


def test_from_raw_outputs_to_a_failed_check(folder, server, empty_store, tmp_path, capsys):
    (guideline := folder.root / "guidelines/tone.md").unlink()
    folder.settings(tune="cross_validate_under = 150")
    give_store(folder, empty_store)

    raw, picked = folder.rows(replies("raw", FAULTS), "raw.jsonl"), folder.root / "picked.jsonl"
    folder("labels", "pick", raw, "--count", 40, "--random", 0.4, "--out", picked)
    folder("labels", "add", rate(folder, criteria=["tone"]))
    assert len(read(folder.root / "labels.jsonl")) == 40

    folder("labels", "draft", "tone")
    assert all(rule(fault) in guideline.read_text() for fault in FAULTS)
    # The person keeps one clause of the draft, so the tune has the others to find.
    guideline.write_text(scripted.SEED)
    tuned = folder("tune", "--json").tone
    assert tuned["cross_validation"]["gain"]["balanced_accuracy"]["value"] > 0

    changes = folder("rubric", "review", "tone", "--json").json["changes"]
    numbers = {change["new"]: change["number"] for change in changes}
    folder("rubric", "review", "tone", "--reject", numbers[rule("spoiler")])
    folder("rubric", "approve", "tone", "--yes")
    commit(folder)

    git(folder, "clone", "-q", ".", str(tmp_path / "clone"))
    clone = Folder(tmp_path / "clone", folder.url, capsys)
    assert (clone.root / "judges/tone.md").read_text() == f"{scripted.SEED}\n- {rule('price')}\n"
    before = clone.rows(replies("new", ["kind"] * 6 + ["rude"]), "before.jsonl")
    after = clone.rows(replies("new", ["kind"] * 3 + ["price"] * 3 + ["rude"]), "after.jsonl")
    clone("measure", before, "--fail-under", 0.75)
    check = "--against", before, "--fail-under", 0.75, "--json"
    found = clone("measure", after, *check, code=1).tone
    assert (found["method"], found["raw"]["value"]) == ("test_split", 0.6)
    assert found["corrected"]["value"] < 0.6 and found["change"]["high"] < 0
    assert (found["clauses"][0]["clause"], len(found["flipped"])) == (rule("price"), 60)
    assert not (clone.root / ".rart/mlflow.db").exists()
