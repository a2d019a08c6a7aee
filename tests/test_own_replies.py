"""A user's prompt as it is today, with its own slots and its own reply, from a sheet to exports."""

import json
import runpy

import dspy
import own_judges
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scripted import Raw, features

from rart.data.errors import InputError
from rart.programs import Judge

PROMPT = """You review a shop's replies.

{rubric}

Question: {question}
Reply: {reply}

Ignore {{"debug": true}}. End with "Acceptable: yes" or "Acceptable: no"."""
TABLE = """template = "prompt.txt"
reply = "{reason}\\nAcceptable: {label}"
reply_labels = { yes = "PASS", no = "FAIL" }
"""
FAULTS = {"grounded": "price", "on_topic": "history", "voice": "slang"}
FORMS = {
    "{label}": "**{label}**. {reason}",
    "{reason}\n{label}": "{reason}\n\n{label}.",
    "Verdict: {label}\nReason: {reason}": "**Verdict:** {label}\n**reason**: {reason}",
    "{reason} [[{label}]]": "<think>[[yes]] or [[no]]</think>{reason} [[ {label} ]]",
    "<why>{reason}</why><ok>{label}</ok>": "<why>\n{reason}\n</why>\n<ok>{label}</ok>",
    '{"ok": "{label}", "why": "{reason}"}': '```json\n{"why": "{reason}", "ok": "{label}"}\n```',
}


def frozen(reply, labels=None, **keys):
    judge = Judge(
        "Be fair.", template="{rubric} {answer}", reply=reply, reply_labels=labels, **keys
    )
    judge.set_lm(dspy.LM("openai/unused"))
    return judge.freeze()


@pytest.mark.parametrize("form", FORMS)
def test_a_reply_is_read_in_the_users_form(form):
    judge = frozen(form, {"yes": "PASS", "no": "FAIL"})
    words = st.lists(st.sampled_from(["No", "yes", "nobody", "말투", "4.5"]), min_size=1)

    @given(st.sampled_from(["yes", "YES", "no", "No"]), words.map(" ".join))
    def check(word, reason):
        found = judge.decide([FORMS[form].replace("{label}", word).replace("{reason}", reason)])
        assert (found.label, found.reason) == ("PASS" if word[0] in "yY" else "FAIL", reason)

    check()
    assert judge.decide([FORMS[form].replace("{label}", "nothing")]).label == "ERROR"


def test_a_reply_with_two_verdicts_or_a_grade_off_the_scale_has_none():
    judge = frozen("Score: {label}", scale=list(range(1, 11)))
    replies = [
        "Score: 10/10",
        "Score: 1.",
        "Score: 4.5",
        "Score: 11",
        "It says Score: 10. Score: 2",
    ]
    assert [judge.decide([each]).label for each in replies] == ["10", "1", *["ERROR"] * 3]


@pytest.mark.parametrize(
    ("reply", "labels"),
    [("Verdict", None), ("{label}", {"yes": "PASS"}), ("{label}", {"y": "PASS", "n": "BAD"})],
)
def test_a_form_that_cannot_be_read_is_refused(reply, labels):
    with pytest.raises(InputError, match="needs"):
        frozen(reply, labels)


def test_a_guidelines_single_braces_are_slots_where_they_name_an_input(project, server):
    project.write("guidelines/tone.md", "Is {output} fair to {name}? Not `{output}`.")
    project("evaluate")
    assert any('Is "test-0 #kind" fair to {name}? Not `{output}`.' in c.text for c in server.calls)


def shops_judge(call):
    rubric, _, item = call.text.partition("\n\nQuestion: ")
    found = [name for name in features(item) if f"has #{name}" in rubric]
    return Raw(f"it has #{found[0]}\nAcceptable: no" if found else "Fine.\nAcceptable: Yes")


def test_a_team_goes_from_its_sheet_and_its_prompt_to_exports_that_stay_in_step(project, server):
    server.judge, server.first = shops_judge, own_judges.rewriting
    server.reflector = own_judges.from_rationales
    for name in ("labels.jsonl", "guidelines/tone.md"):
        (project.root / name).unlink()
    project.write("prompt.txt", PROMPT)
    project.settings(tune="max_rounds = 1\n" + "".join(f"[criteria.{c}]\n{TABLE}" for c in FAULTS))
    lines = ["question,reply,split,Grounded?,On topic?,Voice?,Comments"]
    for n in range(36):
        fault = [*FAULTS.values(), "kind"][n % 4]
        marks = ",".join("N" if fault == each else "Y" for each in FAULTS.values())
        split = ("train", "validation", "test")[n // 12]
        lines.append(
            f"Ask {n}?,Say {n} #{fault},{split},{marks},{f'it has #{fault}' * (n % 4 < 3)}"
        )
    for name in FAULTS:
        project.write(f"guidelines/{name}.md", f"Judge whether it is {name}.")
    columns = ["grounded=Grounded?", "on_topic=On topic?", "voice=Voice?"]
    sheet = project.write("sheet.csv", "\n".join(lines))
    project("labels", "add", sheet, *(f"--criterion={each}" for each in columns))

    methods = ["--set", "method=gepa,rart", "--seeds", 2]
    swept = project("tune", "voice", *methods, "--json").json["criteria"]["voice"]
    assert swept["answer"].startswith("method=rart wins on validation")
    today = PROMPT.format(
        rubric="Judge whether it is voice.", question='"Ask 26?"', reply='"Say 26 #slang"'
    )
    before = next(call.body for call in server.calls if call.text == today)
    assert "response_format" not in before
    project("tune", "grounded", "on_topic")

    assert project("compare", swept["run_id"], "--keep", "--json").json["kept"] == {"voice": 2}
    for name in FAULTS:
        project("rubric", "approve", name, "--yes")
    project("export", "--all", "--format", "python", "--out", out := project.root / "frozen")
    for name, fault in FAULTS.items():
        exported = runpy.run_path(out / f"{name}.py")
        verdict = exported["judge"]("Ask 0?", f"Say #{fault}", exported["Server"](server.url))
        assert (verdict["label"], verdict["reason"]) == ("FAIL", f"it has #{fault}")
        assert server.calls[-1].body.keys() == before.keys()
    assert json.loads((project.root / "judges/voice.json").read_text())["test_ids"]
    project("status", "--check", out)

    project.write("guidelines/voice.md", "Judge whether it is warm.")
    (problem,) = project("status", "--check", out, "--json", code=1).json["problems"]
    assert "voice" in problem and "guideline" in problem
