"""What each kind of scale says to a model, and that a new kind is one class."""

import pytest

from rart.data.criteria import Shape
from rart.data.files import digest
from rart.data.profiles import Profile
from rart.data.scales import Scale
from rart.programs import MetaJudge, Reflector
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
        judge = prompt(profile, "whole", "One.\n\nTwo.", {}, Asking(shape=shape))
        sent.append({name: str(value) for name, value in judge.items()})
        requests = [meta_judge.compose(profile, meta_judge.instruction, [], reasons)]
        for wording, strict in ((0, False), (1, False), (0, True)):
            given = {"rubric": "One.", "focus": [case], "anchors": [], "task": drafting(scale)}
            given |= {"scale": declared, "wording": wording, "too_strict": strict}
            requests.append(reflector.compose(profile, reflector.instruction, [], given))
        sent += [[request.messages, request.schema] for request in requests]
    assert digest(sent)[:12] == SENT[scale.kind]
