"""The gate, the service and monitoring, for judges with named inputs and grades."""

import json

import dspy
import pytest
import scripted
from helpers import CHAT, as_csv, read

from rart.data.criteria import Shape
from rart.data.errors import InputError
from rart.data.inputs import Inputs
from rart.data.rules import Rule
from rart.programs import Gate, Judge
from rart.programs.intake import Expected, Intake

RAG = '[criteria.tone]\ninputs = ["question", "passages", "answer"]\n'
GRADES = 'scale = ["bad", "fair", "good"]\npass_from = "fair"\n'
ITEM = {"id": "1", "question": "몇 시?", "passages": ["PASSAGE one", "two"], "answer": "At 9."}


def grading(call):
    """#rude is bad and #dull is fair, on whichever scale the judge has."""
    found = scripted.features(call.text.rpartition("FAULTS END")[2])
    labels = (
        ("bad", "fair", "good") if '"fair"' in json.dumps(call.body) else ("FAIL", *["PASS"] * 2)
    )
    label = labels[0 if "rude" in found else 1 if "dull" in found else 2]
    return {"label": label, "reason": f"it has #{found[0]}" if found else "fine"}


@pytest.fixture
def shaped(project, server):
    """Approves the criteria that a piece of rart.toml describes, and `plain` ones."""
    server.judge = grading

    def make(tables, *criteria):
        (project.root / "labels.jsonl").unlink(missing_ok=True)
        project.settings(tune=tables)
        for name in criteria or ["tone"]:
            project.write(f"guidelines/{name}.md", f"Judge {name}. FAULTS END")
            project("rubric", "approve", name, "--yes", "--by", "tester")
        return project

    return make


def gate(project, file, *flags, code=0):
    out = project.root / "out.jsonl"
    done = project("gate", file, "--out", out, "--restart", *flags, code=code)
    done.rows = [] if code else read(out)
    return done


def inspector(*judges, rules=()):
    shapes = {f"c{at}": Shape(Inputs(tuple(names.split()))) for at, names in enumerate(judges)}
    return Intake({n: Expected(s) for n, s in shapes.items()}, [Rule(**r) for r in rules], 3)


def test_a_graded_judge_gates_named_columns_and_a_missing_one_costs_no_call(shaped, server):
    project = shaped(RAG + GRADES)
    items = [ITEM | {"answer": "So #dull"}, ITEM | {"id": "2", "answer": "No #rude"}]
    dull, rude = gate(project, as_csv(project, items)).rows
    assert dull["attempts"][0]["verdicts"]["tone"] | {"reason": ""} == {
        "label": "PASS",
        "grade": "fair",
        "reason": "",
        "version": 1,
    }
    assert (rude["outcome"], rude["output"]) == ("revised", "No")
    assert rude["context"] == {name: ITEM[name] for name in ("question", "passages")}
    assert all("PASSAGE one" in call.text for call in server.calls)
    server.calls.clear()
    file = project.rows([ITEM, {"id": "2", "question": "q", "answer": "a"}], "in.jsonl")
    error = gate(project, file, code=2).err
    assert "line 2: `passages` is missing" in error and "--map passages=" in error
    file = project.rows([{"id": "2", "question": "q", "passages": []}], "in.jsonl")
    assert "`answer` is missing" in gate(project, file, "--retries", 0, code=2).err
    assert server.calls == []


def test_each_of_several_judges_sees_its_own_inputs(shaped, server):
    chat = '[criteria.tools]\ninputs = ["messages"]\n'
    project = shaped(RAG + chat, "tone", "tools", "plain")
    item = ITEM | {"answer": "Booked.", "messages": CHAT}
    assert gate(project, project.rows([item], "in.jsonl")).rows[0]["outcome"] == "served"
    shown = {
        name: [
            word for word in ("몇 시", "PASSAGE", "Two at seven", "Booked.") if word in call.text
        ]
        for call in server.calls
        for name in ("tone", "tools", "plain")
        if f"Judge {name}." in call.text
    }
    assert shown == {
        "tone": ["몇 시", "PASSAGE", "Booked."],
        "tools": ["Two at seven", "Booked."],
        "plain": ["몇 시", "Booked."],
    }


@pytest.mark.parametrize("mixed", [False, True])
def test_a_gate_in_python_takes_named_inputs_and_its_generator_sees_them(server, mixed):
    server.judge, seen = grading, []
    lm = dspy.LM("openai/m", api_base=server.url, api_key="k", model_type="chat", cache=False)
    judges = {"rag": Judge("FAULTS END", inputs=["question", "passages", "answer"])}
    judges |= {"plain": Judge("FAULTS END")} if mixed else {}
    for judge in judges.values():
        judge.set_lm(lm)
    gate = Gate(judges, lambda context, attempts: seen.append(context) or "Written.")
    asked = {name: ITEM[name] for name in ("question", "passages")}
    assert gate(**asked, answer="No #rude").output == "Written."
    assert gate(**asked).outcome == "served"
    assert len(seen) == 2 and all(asked.items() <= context.items() for context in seen)
    with pytest.raises(InputError, match="`passages` is missing"):
        gate(question="q", answer="a")


def test_a_judge_that_passes_nothing_cannot_gate(shaped, server):
    project = shaped('[criteria.tone]\nscale = [1, 2]\n[criteria.better]\nscale = "pairwise"')
    project.write("guidelines/better.md", "Choose.")
    file = project.rows([{"id": "1", "output": "o"}], "in.jsonl")
    assert 'pass_from = "2"' in gate(project, file, "--criterion", "tone", code=2).err
    project("rubric", "approve", "better", "--yes", "--by", "tester")
    assert "which of two" in gate(project, file, "--criterion", "better", code=2).err
    assert "which of two" in project("labels", "boundary", "better", code=2).err
    assert server.calls == []


def test_a_request_carries_named_inputs():
    rag = inspector(
        "question passages answer", rules=[{"name": "r", "field": "question", "matches": "x"}]
    )
    item = rag.request(ITEM | {"locale": "ko"}, "new", only_judge=True)
    assert (item.id, item.output, item.context["passages"]) == ("1", "At 9.", ITEM["passages"])
    assert item.model_extra == {"locale": "ko", "question": ITEM["question"]}
    asked = {"question": "q", "passages": []}
    assert rag.request(asked, "new", only_judge=False).output is None
    with pytest.raises(InputError, match="`answer` is missing"):
        rag.request(asked, "new", only_judge=True)
    with pytest.raises(InputError, match="`passages` is missing"):
        rag.request({"question": "q", "answer": "a"}, "new", only_judge=False)
    with pytest.raises(InputError, match="differ on what the output is"):
        inspector("question answer", "question passages").request(ITEM, "new", only_judge=True)


def test_a_chat_with_no_reply_yet_gets_one_written():
    chat = inspector("messages")
    item = chat.request({"messages": CHAT[:-1]}, "new", only_judge=False)
    assert item.output is None
    assert Inputs(("messages",)).join(item.context, "Booked.") == {"messages": CHAT}


def test_a_week_of_grades_is_checked_by_pass_from(shaped):
    project = shaped(RAG + GRADES, "tone", "plain")
    items = [ITEM | {"id": n, "answer": f"a{n} {'#rude' * (n % 2)}"} for n in range(24)]
    gate(project, project.rows(items, "in.jsonl"), "--retries", 0)
    sample = project.root / "sample.jsonl"
    project("monitor", "sample", project.root / "out.jsonl", "--out", sample)
    rows = [row for row in read(sample) if row["criterion"] == "tone"]
    assert {json.dumps(row["context"]["passages"]) for row in rows} == {'["PASSAGE one", "two"]'}

    def week(clean, *flags, code):
        ratings = [
            row | {"rater": f"r{at}", "label": "bad" if "#rude" in row["output"] else grade}
            for row in rows
            for at, grade in enumerate(clean)
        ]
        file = project.rows(ratings, "sample.ratings.jsonl")
        return project("monitor", "drift", file, "--no-reasons", "--json", *flags, code=code)

    # The judge says `good` where most raters say `fair`, which is on the same side.
    found = week(["fair", "fair", "good"], code=0).json
    assert {c["metric"]: c["judge"] for c in found["checks"]} == {"specificity": 1, "recall": 1}
    assert {row["label"] for row in read(project.root / "labels.jsonl")} == {"bad", "fair"}
    found = week(["bad"] * 3, "--no-add", "--verdicts", project.root / "out.jsonl", code=1).json
    assert found["checks"][0]["judge"] == 0.5
    project.settings(tune=RAG + GRADES.partition("\n")[0])
    assert "Set `pass_from`" in week(["bad"] * 3, code=2).err


def test_reasons_for_grades_are_compared_as_grades_in_drift_and_in_a_check(shaped, server):
    project = shaped(RAG + GRADES)
    items = [ITEM | {"id": n, "answer": f"a{n} {'#rude' * (n % 2)}"} for n in range(24)]
    gate(project, project.rows(items, "in.jsonl"), "--retries", 0)
    sample = project.root / "sample.jsonl"
    project("monitor", "sample", project.root / "out.jsonl", "--out", sample)
    ratings = [
        row | {"rater": rater, "label": "bad" if rude else "good", "rationale": "#rude" * rude}
        for row in read(sample)
        for rude in ["#rude" in row["output"]]
        for rater in "abc"
    ]
    pair = {"human_reason": "#rude", "judge_reason": "#dull", "agree": False}
    for command in (
        ["monitor", "drift", project.rows(ratings, "sample.ratings.jsonl")],
        ["meta-check", project.rows([pair], "unnamed.jsonl")],
        ["meta-check", project.rows([pair | {"criterion": "tone", "output": "o"}], "named.jsonl")],
    ):
        server.calls.clear()
        project(*command)
        asked = server.of("meta_judge")
        assert asked and all("marked the output down" in call.text for call in asked)


def test_audit_and_boundary_draw_the_line_at_pass_from(shaped, server):
    project = shaped(RAG + GRADES)
    given = {"same side": "fair", "other side": "bad", "agreed #rude": "bad"}
    project.rows(
        ITEM | {"id": text, "answer": text, "label": label, "criterion": "tone", "split": "train"}
        for text, label in given.items()
    )
    project("labels", "audit", "--out", out := project.root / "audit.jsonl")
    assert [row["id"] for row in read(out)] == ["other side"]
    server.generator = lambda call: {"output": f"case {hash(call.text)}"}
    project("labels", "boundary", "--count", 9, "--out", out := project.root / "cases.jsonl")
    cases = read(out)
    assert {case["made_from"]: case["intended"] for case in cases}["same side"] == "FAIL"
    assert len(cases) == 4 and all(case["context"]["question"] == "몇 시?" for case in cases)
    assert all("earns fair or better" in call.text for call in server.of("generator"))
