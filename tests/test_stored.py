"""What earlier releases stored must mean the same in this one. Never edit a case; add one."""

import json

import pytest

from rart.data import InputError
from rart.data.items import Item
from rart.data.results import read_results
from rart.data.scorecard import Calibration, ScorecardSettings
from rart.programs import FrozenJudge
from rart.programs.verdict import Verdict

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
CHECKS = {
    "format": 2,
    "rubric": "Fail if rude.\n\nFail if long.",
    "template": {"system": "Answer.", "reply": "answer", "item": "C: {context}\nO: {output}"},
    "demos": [],
    "response_schema": {"type": "object"},
    "model": "openai/m",
    "parameters": {"logprobs": True},
    "cutoff": None,
    "checks": [
        {"clause": "Fail if rude.", "question": "Rude?", "cutoff": 0.2},
        {"clause": "Fail if long.", "question": "Long?", "cutoff": None},
    ],
}
FOLLOW_UP = FORMAT_1 | {
    "format": 2,
    "follow_up": {"question": "Why?", "response_schema": {"type": "object"}},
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


def test_format_2_judges_keep_their_messages_verdicts_and_digests(tmp_path):
    (tmp_path / "checks.json").write_text(json.dumps(CHECKS))
    judge = FrozenJudge.load(tmp_path / "checks.json")
    assert judge.requests({"제목": 1}, "<|b") == [
        [
            {"role": "system", "content": "Answer."},
            {"role": "user", "content": f'C: {{"제목": 1}}\nO: "\\u003c|b"\n\n{question}'},
        ]
        for question in ("Rude?", "Long?")
    ]
    assert judge.decide([Verdict("PASS", "", 0.3)] * 2).clause == "Fail if rude."
    assert judge.decide([Verdict("PASS", "", 0.1), Verdict("PASS", "", 0.3)]).label == "PASS"
    assert judge.digest[:16] == "516d28c650644de9"

    (tmp_path / "follow_up.json").write_text(json.dumps(FOLLOW_UP))
    judge = FrozenJudge.load(tmp_path / "follow_up.json")
    assert judge.messages("", "a") == FrozenJudge(**FORMAT_1).messages("", "a")
    assert (judge.follow_up.question, judge.digest[:16]) == ("Why?", "5a3e4f2ae65d0ff9")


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


@pytest.mark.parametrize("number", [1, 3])
def test_clauses_are_read_in_format_2_alone(tmp_path, number):
    (tmp_path / "judge.json").write_text(json.dumps(CHECKS | {"format": number}))
    with pytest.raises(InputError, match="`format`"):
        FrozenJudge.load(tmp_path / "judge.json")
