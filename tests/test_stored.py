"""What earlier releases stored must mean the same in this one. Never edit a case; add one."""

import json

import pytest

from rart.data import InputError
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


def test_a_later_format_is_refused_and_not_misread(tmp_path):
    (tmp_path / "judge.json").write_text(json.dumps(FORMAT_1 | {"format": 2}))
    with pytest.raises(InputError, match="`format`"):
        FrozenJudge.load(tmp_path / "judge.json")
