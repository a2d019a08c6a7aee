"""No command writes over what it did not write, and no result is lost to half a line."""

import os
import runpy
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rart.cli.main import rart
from rart.data.destinations import EXPORT, RESULTS, check_destination
from rart.data.errors import InputError
from rart.data.items import Attempt, Decision, Item, Result
from rart.data.results import read_results
from rart.lifecycle.serving.reloading_gate import ResultLog


def result(name):
    decision = Decision(outcome="served", output="안녕", attempts=[Attempt(output="안녕")])
    return Result.of(Item(id=name, context={"id": "inner"}), decision, "digest")


def test_every_out_refuses_what_is_not_its_own(gated):
    root = gated.root
    items = gated.rows([{"id": 1, "context": "c", "output": "a"}], "items.jsonl")
    gated("gate", items, "--out", results := root / "results.jsonl")
    pair = {"id": 1, "human_reason": "a", "judge_reason": "b", "agree": True}
    uses = [
        ["export", "tone"],
        ["gate", items, "--restart"],
        ["serve", "--port", 0],
        ["review", items, "--port", 0],
        ["labels", "boundary"],
        ["labels", "audit"],
        ["meta-check", "--draw", "run"],
        ["meta-check", gated.rows([pair], "pairs.jsonl"), "--tune"],
        ["monitor", "sample", results],
        ["monitor", "trend"],
        ["compare"],
        ["labels", "pick", items, "--count", 1],
        ["labels", "draft", "tone"],
    ]
    tried = [" ".join(["rart", *map(str, words)]) for words in uses]
    leaves = runpy.run_path(str(Path(__file__).parents[1] / "docs/generate.py"))["leaves"]
    for name, command in leaves(rart, "rart"):
        if any("--out" in option.opts for option in command.params):
            assert any(line.startswith(name) for line in tried), name
    (root / "link.jsonl").symlink_to(root / "labels.jsonl")
    mine = [gated.write("mine.jsonl", '{"id": "7", "note": "mine"}\n'), root / "link.jsonl"]
    mine += [root / ".rart/mlflow.db", root / "rart.toml"]
    before = [path.read_bytes() for path in (*mine, results)]
    for words in uses:
        for path in mine + [results] * (words[0] not in ("gate", "serve")):
            said = gated(*words, "--out", path, code=2).err
            assert str(path) in said and "--out" in said
    assert [path.read_bytes() for path in (*mine, results)] == before

    verdicts = gated.write("s.verdicts.jsonl", "mine")
    gated("monitor", "sample", results, "--out", root / "s.jsonl", code=2)
    tasks = gated.write("studio/tasks.json", "mine")
    gated("review", items, "--label-studio", tasks.parent, code=2)
    assert verdicts.read_text() == tasks.read_text() == "mine"
    for _ in range(2):
        gated("review", items, "--label-studio", root / "new")
    for form in ("json", "text", "python", "promptfoo", "json"):
        gated("export", "tone", "--format", form, "--out", root / "judge.txt")


@pytest.mark.parametrize(
    "name",
    ["generator.md", "Labels.JSONL", "guidelines/new.md", ".rart/mlflow.db", ".rart/a/../b.sqlite"],
)
def test_a_projects_own_names_are_refused_before_they_exist(folder, name):
    with pytest.raises(InputError, match="project's own"):
        check_destination(folder.root / name, EXPORT)
    check_destination(folder.root / "elsewhere" / name.rpartition("/")[2], EXPORT)


def test_a_device_is_never_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe.jsonl")
    with pytest.raises(InputError, match="pipe"):
        check_destination(tmp_path / "pipe.jsonl", RESULTS)


@given(cut=st.integers(1, len(result("b").line().encode()) - 1), glued=st.booleans())
def test_a_line_cut_anywhere_costs_that_result_alone(tmp_path, capsys, cut, glued):
    first, torn, last = (f"{result(name).line()}\n".encode() for name in "abc")
    path = tmp_path / "log.jsonl"
    path.write_bytes(first + torn[:cut] + last * glued)
    ResultLog(path).add(result("d"))
    assert [found.id for found in read_results(path)] == ["a", *["c"] * glued, "d"]
    assert "1 result(s) that were cut short, the first at line 2" in capsys.readouterr().err


def test_other_damage_to_results_is_refused(tmp_path):
    (path := tmp_path / "log.jsonl").write_text(f"{result('a').line()}\n<<<<<<< ours\n", "utf-8")
    with pytest.raises(InputError, match="line 2: not valid JSON"):
        list(read_results(path))
