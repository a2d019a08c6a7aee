"""What each kind of scale says to a model, and that a new kind is one class."""

import json
from dataclasses import dataclass, replace

import own_judges
import pytest
import scripted

from rart.data import scales
from rart.data.criteria import Shape
from rart.data.files import digest
from rart.data.profiles import Profile
from rart.data.scales import Scale
from rart.programs import MetaJudge, Reflector
from rart.programs.judge import JudgeSignature
from rart.programs.prompts import Asking, prompt
from rart.programs.reflector import drafting

SENT = {"binary": "912c79286f00", "graded": "41333fdab68f", "pairwise": "4cf99785dd85"}


@pytest.mark.parametrize("declared", [None, ("bad", "{so-so}", "good"), "pairwise"], ids=str)
def test_the_prompts_on_which_measurements_rest_keep_their_bytes(declared):
    shape = Shape.of(None, scale := Scale.of(declared))
    case = dict.fromkeys(shape.inputs.names, "text") | {"human_label": scale.labels[1]}
    reasons = dict.fromkeys(("context", "output", "human_reason", "judge_reason"), "a fault")
    meta_judge, reflector, sent = MetaJudge().on(scale), Reflector(), []
    for profile in (Profile(), Profile(help="some")):
        judge = prompt(profile, "whole", "One.\n\nTwo.", {}, Asking(JudgeSignature, shape))
        sent.append({name: str(value) for name, value in judge.items()})
        requests = [meta_judge.compose(profile, meta_judge.instruction, [], reasons)]
        for wording, strict in ((0, False), (1, False), (0, True)):
            given = {"rubric": "One.", "focus": [case], "anchors": [], "task": drafting(scale)}
            given |= {"scale": declared, "wording": wording, "too_strict": strict}
            requests.append(reflector.compose(profile, reflector.instruction, [], given))
        sent += [[request.messages, request.schema] for request in requests]
    assert digest(sent)[:12] == SENT[scale.kind]


@dataclass(frozen=True)
class Risk(scales.Graded):
    """Its own words and mistakes, and the plain share of right labels for an objective."""

    kind: str = "risk"
    headline, chance, label_metrics = "accuracy", 1 / 3, ("accuracy",)
    mistakes = (scales.Mistake("let_by", "let by"), scales.Mistake("alarm", "alarm", "", True))
    metrics = ("accuracy", "reason_agreement", "reasoned_accuracy", "score")

    @classmethod
    def declared_by(cls, given):
        return cls(labels=given) if given == tuple(own_judges.GRADES) else None

    @property
    def prompts(self):
        return replace(super().prompts, question="How risky is it?", judge="weighs risks")


def test_a_new_kind_of_scale_is_one_class(project, server, monkeypatch):
    monkeypatch.setattr(scales, "KINDS", (Risk, *scales.KINDS))
    server.judge, server.reflector = own_judges.by_rubric, own_judges.from_rationales
    project.settings(tune=f"[criteria.tone]\nscale = {json.dumps(own_judges.GRADES)}")
    rows = scripted.rows(groups=(12, 12, 6))
    ranks = (2 if row["label"] == "PASS" else "#price" in row["output"] for row in rows)
    project.rows(row | {"label": own_judges.GRADES[next(ranks)]} for row in rows)
    before = project("evaluate", "--json").tone
    assert tuple(before["metrics"]) == Risk.metrics and before["metrics"]["accuracy"]["value"] < 1
    assert "let by" in project("evaluate").out
    assert "accuracy" in project("tune").out
    assert all("How risky is it?" in call.text for call in server.of("judge"))
    assert all("a judge that weighs risks" in call.text for call in server.of("reflector"))
    project("rubric", "approve", "tone", "--yes", "--by", "tester")
    assert project("evaluate", "--json").tone["metrics"]["accuracy"]["value"] == 1
