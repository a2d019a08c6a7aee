"""An approved program is the code that was measured, with all that it calls."""

import importlib
import json
import sys

import pytest

from rart.programs import FrozenJudge
from rart.programs.code_digests import helper_digests

FILES = {
    "shop_judge.py": '''
import dspy
import shop_text
from shop_parts import Base, shorten as cut

LIMIT = 80
LIMIT += 1
CALLS = []
answer = "a script's own"

class Sound(dspy.Signature):
    """Fail a rude answer."""
    answer: str = dspy.InputField()
    sound: bool = dspy.OutputField()

def unused():
    return "nobody calls"

class Checker(Base):
    def __init__(self):
        super().__init__()
        self.check, self.ending = dspy.Predict(Sound), "!"

    def forward(self, answer):
        CALLS.append(answer)
        return self.check(answer=self.tidy(cut(shop_text.clean(answer), LIMIT)) + self.ending)

if __name__ == "__main__":
    LIMIT = 5
''',
    "shop_text.py": '''
from re import sub as swap
WORDS = {"darn"}
WORDS.add("heck")

def clean(text):
    """Masks some words."""
    from shop_parts.marks import MASK
    return swap("|".join(sorted(WORDS)), MASK, text)  # in any place

def other():
    return "never used"
''',
    "shop_parts/__init__.py": "from . import marks\nfrom .inner import *\n",
    "shop_parts/marks.py": 'MASK = "***"\n',
    "shop_parts/inner.py": """
import dspy

def shorten(text, most):
    return text if len(text) <= most else shorten(text[:-1], most)

class Base(dspy.Module):
    def tidy(self, text):
        return text.strip()
""",
}
NAME, RUBRIC = "shop_judge:Checker", "Fail a rude answer."


@pytest.fixture
def edit(folder, monkeypatch):
    """Writes the program with one edit, as a new process would find it."""
    monkeypatch.syspath_prepend(folder.root)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def forget():
        for name in [name for name in sys.modules if name.startswith("shop_")]:
            del sys.modules[name]
        importlib.invalidate_caches()

    def write(old="", new=""):
        assert any(old in text for text in FILES.values())
        for name, text in FILES.items():
            folder.write(name, text.replace(old, new))
        forget()

    write()
    yield write
    forget()


@pytest.mark.parametrize(
    ("old", "new", "changed"),
    [
        ("= 80", "= 90", ["shop_judge:LIMIT"]),
        ("+= 1", "+= 2", ["shop_judge:LIMIT"]),
        ('"!"', '"?"', ["shop_judge:Checker"]),
        ('"heck', '"gosh', ["shop_text:WORDS"]),
        ("import sub", "import subn", ["shop_text:clean"]),
        ("***", "###", ["shop_parts.marks:MASK"]),
        ("<= most", "< most", ["shop_parts.inner:shorten"]),
        ("strip()", "lower()", ["shop_parts.inner:Base"]),
        ("in any place", "a new comment", []),
        ("Masks some", "Hides some", []),
        ("a rude answer", "a curt answer", []),
        ("nobody calls", "", []),
        ("never used", "", []),
        ("a script's own", "", []),
        ("LIMIT = 5", "LIMIT = 6", []),
    ],
)
def test_only_the_code_that_a_program_reaches_counts(edit, old, new, changed):
    before = helper_digests(NAME, RUBRIC)
    edit(old, new)
    after = helper_digests(NAME, RUBRIC, before)
    assert after.keys() == before.keys()
    assert [name for name in before if before[name] != after[name]] == changed


def test_an_edited_helper_stops_the_approved_version_and_an_early_one_loads(project, edit, server):
    (project.root / "guidelines/tone.md").unlink()
    (project.root / "labels.jsonl").unlink()
    project.settings(tune=f'[criteria.tone]\nprogram = "{NAME}"')
    project("rubric", "approve", "tone", "--yes")
    project("status", "--check")
    stored = project("export", "tone").json
    del stored["program"]["helpers"], stored["digest"]
    early = project.write("early.json", json.dumps(stored))

    edit("***", "###")
    items = project.rows([{"id": 1, "answer": "darn"}], "in.jsonl")
    done = project("gate", items, "--out", project.root / "out.jsonl", code=2)
    assert "has changed, in `shop_parts.marks:MASK`" in done.err and not server.calls
    assert "The program has been edited" in project("status", "--check", code=1).out
    assert project("rubric", "list", "--json").tone["newest"] == 2
    judge = FrozenJudge.load(early)
    assert judge.model_dump(mode="json")["program"] == stored["program"]
    assert "darn" in judge.messages(answer="darn")[-1]["content"]


def test_a_version_that_recorded_no_helpers_calls_for_no_candidate(project, edit, monkeypatch):
    (project.root / "guidelines/tone.md").unlink()
    (project.root / "labels.jsonl").unlink()
    project.settings(tune=f'[criteria.tone]\nprogram = "{NAME}"')
    with monkeypatch.context() as early:
        early.setattr("rart.programs.judge.helper_digests", lambda *_: {})
        project("rubric", "approve", "tone", "--yes")
    listed = project("rubric", "list", "--json")
    assert (listed.tone["newest"], listed.err) == (1, "")
    assert project("status", "--json").tone["stage"] == "live"
    project("status", "--check")

    project("rubric", "import", "tone", project.root / "judges/tone.md")
    assert "program change" not in project("rubric", "approve", "tone", "--yes").out
    edit("***", "###")
    assert project("rubric", "list", "--json").tone["newest"] == 3
