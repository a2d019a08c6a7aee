"""Judges as users write them, and a scripted model that answers them."""

import re
from typing import Literal

import dspy
import scripted

GRADES = ["Wrong", "Partly right", "Right"]


class Faithful(dspy.Signature):
    """The answer must follow from the passages.

    - Fail an output that has #rude.
    """

    question: str = dspy.InputField()
    passages: list[str] = dspy.InputField()
    answer: str = dspy.InputField()
    faithful: bool = dspy.OutputField()
    reason: str = dspy.OutputField()


class Graded(dspy.Signature):
    """Grade the answer."""

    answer: str = dspy.InputField()
    grade: Literal["Wrong", "Partly right", "Right"] = dspy.OutputField()


class Thoughtful(dspy.Module):
    def __init__(self):
        super().__init__()
        self.check = dspy.ChainOfThought(Faithful)

    def forward(self, question, passages, answer):
        return self.check(question=question, passages=passages, answer=answer)


class TwoSteps(dspy.Module):
    def __init__(self):
        super().__init__()
        self.shorten = dspy.Predict("answer -> claim")
        self.check = dspy.Predict(Faithful)

    def forward(self, question, passages, answer):
        claim = self.shorten(answer=answer).claim
        return self.check(question=question, passages=passages, answer=claim)


def rag_rows(**keys):
    return [
        {name: value for name, value in row.items() if name not in ("context", "output")}
        | {"question": row["context"], "passages": ["첫째", "two"], "answer": row["output"]}
        for row in scripted.rows(**keys)
    ]


def as_dspy_asks(call):
    """Answers the XML adapter's prompt for any of the signatures above."""
    system, user = call.body["messages"][0]["content"], call.body["messages"][-1]["content"]
    if "<answer>" not in user:
        return None
    answer = re.search(r"(?s)<answer>\s*(.*?)\s*</answer>", user)[1]
    found = [name for name in scripted.features(answer) if name in scripted.features(system)]
    fields = {
        "claim": answer,
        "plan": "Read it.",
        "reasoning": "I read it.",
        "faithful": not found,
        "reason": f"it has #{found[0]}" if found else "fine",
    }
    return scripted.Raw(
        "\n".join(f"<{n}>{v}</{n}>" for n, v in fields.items() if f"<{n}>" in system)
    )


def by_rubric(call):
    """A judge on any scale and template: what comes before the item's first quote is the rubric."""
    rubric, _, item = call.body["messages"][-1]["content"].partition('"')
    labels = call.body["response_format"]["json_schema"]["schema"]["properties"]["label"]["enum"]

    def faults(text):
        return [name for name in scripted.features(text) if name in scripted.features(rubric)]

    found = faults(item)
    if labels == ["A", "B"]:
        label = "B" if faults(call.field("Output A")) else "A"
    elif labels == GRADES:
        label = "Partly right" if found == ["price"] else "Wrong" if found else "Right"
    else:
        label = "FAIL" if found else "PASS"
    return {"label": label, "reason": f"it has #{found[0]}" if found else "fine"}


def rewriting(call):
    """For `first`. GEPA's reflection: the seed's rule, and one for each fault in sight."""
    if "new_instruction" in call.text:
        seen = [fault for fault in scripted.FAULTS[1:] if fault in scripted.features(call.text)]
        return {"new_instruction": "\n- ".join([scripted.SEED, *map(scripted.rule, seen)])}
    return None


def by_examples(call):
    """It fails a fault that a rule names, or that an example was failed for."""
    known = re.findall(r"(?:that|it) has #(\w+)", call.rubric)
    found = [name for name in scripted.features(call.field("Output")) if name in known]
    return {"label": "FAIL" if found else "PASS", "reason": f"it has #{found[0]}" if found else ""}


def from_rationales(call):
    named = {name for case in call.cases for name in scripted.features(case.get("rationale", ""))}
    new = sorted(name for name in named if scripted.rule(name) not in call.text)
    return {"edits": [scripted.add(scripted.rule(name)) for name in new]}
