"""Small tunes on the scripted server, with the rows and the reflector's edits laid out."""

import json
import math

import scripted
from scripted import SEED, Raw, add, features, rule

from rart.optimizers import RART
from rart.programs import Judge

PASSES = ["#kind"] * 12
FAILS = ["#rude", "#price", "#spoiler"] * 4


def labelled(split, passes=PASSES, fails=FAILS):
    """A FAIL's fault is its last feature."""
    shown = [*(("PASS", text) for text in passes), *(("FAIL", text) for text in fails)]
    return [
        {"id": f"{split}-{n}", "context": f"scene {split}-{n}", "output": text, "label": label}
        | ({"rationale": f"RATIONALE: it has #{features(text)[-1]}"} if label == "FAIL" else {})
        for n, (label, text) in enumerate(shown)
    ]


def search(models, rubric=SEED, *, passes=PASSES, fails=FAILS, train=None, few=False, **options):
    """The record of a tune. Unless `train` is given, it has rows like those of validation.

    With `few`, it has those very rows.
    """
    student = Judge(rubric)
    student.set_lm(models.model("judge"))
    optimizer = RART(**options)
    optimizer.meta_judge.set_lm(models.model("meta_judge"))
    optimizer.reflector.set_lm(models.model("reflector"))
    train, validation = train or labelled("train", passes, fails), labelled("val", passes, fails)
    train = validation if few else train
    return optimizer.compile(student, trainset=train, valset=validation, overlap=few).tuning


def in_turn(*rounds):
    """A reflector that gives the next list of edits to each call. The first is the draft."""
    left = list(rounds)
    return lambda call: {"edits": left.pop(0) if left else []}


def finishing(call):
    """A small reflector, which finishes a sentence about the first feature that it is shown."""
    return {"edits": [add(rule(features(call.text)[0]))]}


def logprobs(chance, key="label", words=("FAIL", "PASS")):
    tops = [
        {"token": word, "logprob": math.log(each)}
        for word, each in zip(words, (chance, 1 - chance), strict=True)
    ]
    chosen = max(tops, key=lambda top: top["logprob"])
    return [
        {"token": f'{{"{key}": "', "logprob": 0, "top_logprobs": []},
        chosen | {"top_logprobs": tops},
    ]


def by_odds(odds):
    """A judge whose log odds of FAIL are `odds(call)`, and whose reason is the last feature."""

    def judge(call):
        chance = 1 / (1 + math.exp(-odds(call)))
        label = "FAIL" if chance > 0.5 or "The label is FAIL" in call.text else "PASS"
        reason = f"it has #{features(call.field('Output'))[-1]}"
        return Raw(json.dumps({"label": label, "reason": reason}), logprobs=logprobs(chance))

    return judge


def fires(call):
    return scripted.judge(call)["label"] == "FAIL"
