"""What earlier releases stored must mean the same in this one. Never edit a case; add one."""

import json

import pytest

from rart.data import InputError
from rart.data.items import Item
from rart.data.results import read_results
from rart.data.scorecard import Calibration, ScorecardSettings
from rart.programs import FrozenJudge

FORMAT_1 = {
    "format": 1,
    "criterion": "tone",
    "rubric": "Fail if rude.",
    "template": {"system": "Judge.", "item": "C: {context}\nO: {output}", "question": "Well?"},
    "demos": [{"item": {"context": "", "output": "hi"}, "reply": {"label": "PASS", "reason": ""}}],
    "response_schema": {"type": "object"},
    "model": "openai/m",
    "parameters": {"temperature": 0.0},
    "cutoff": None,
}


def test_a_format_1_judge_keeps_its_messages_and_its_digest(tmp_path):
    (tmp_path / "judge.json").write_text(json.dumps(FORMAT_1))
    judge = FrozenJudge.load(tmp_path / "judge.json")
    assert judge.messages({"제목": 1}, 'a\n"<|b') == [
        {"role": "system", "content": "Judge."},
        {
            "role": "user",
            "content": 'Fail if rude.\n\nC: ""\nO: "hi"\n{"label": "PASS", "reason": ""}\n\n'
            'C: {"제목": 1}\nO: "a\\n\\"\\u003c|b"\n\nWell?',
        },
    ]
    assert judge.digest[:16] == "e8b9b3a159751db5"


def test_format_1_results_and_calibrations_open_whole(tmp_path):
    verdicts = {"tone": {"label": "PASS", "reason": "", "version": 2}}
    row = {
        "id": "007",
        "outcome": "served",
        "output": "안녕",
        "attempts": [{"output": "안녕", "verdicts": verdicts, "rules": {}}],
        "rules": {},
        "cause": None,
        "format": 1,
        "context": {"a": 1},
        "time": "2026-03-02T09:30:00+00:00",
        "item_digest": "c69dd07052610db5",
        "gate_digest": "0",
        "mine": [1],
    }
    (tmp_path / "r.jsonl").write_text(json.dumps(row))
    (result,) = read_results(tmp_path / "r.jsonl")
    assert json.loads(result.line()) == row
    assert Item(id="007", context={"a": 1}, output="안녕", mine=[1]).digest == row["item_digest"]

    stored = {
        "format": 1,
        "model": "m",
        "scale": "7a2553b1a22dde0e",
        "threshold": 0.6,
        "documents": 8,
    }
    (tmp_path / "scorecard.json").write_text(json.dumps(stored | {"floors": {"clarity": 0.4}}))
    settings, _ = Calibration.applied(tmp_path, ScorecardSettings())
    assert (settings.threshold, settings.dimensions["clarity"].floor) == (0.6, 0.4)


def test_a_later_format_is_refused_and_not_misread(tmp_path):
    (tmp_path / "judge.json").write_text(json.dumps(FORMAT_1 | {"format": 2}))
    with pytest.raises(InputError, match="`format`"):
        FrozenJudge.load(tmp_path / "judge.json")
