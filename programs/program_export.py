"""A user's tuned DSPy program as a file that needs DSPy and the program, and no rart."""

from collections.abc import Mapping
from pprint import pformat
from typing import Any

from . import portable, runtime
from .frozen import FrozenJudge
from .parts import WORDS
from .source import joined

_MODULE = '''\
"""A tuned judge, exported by rart. It needs DSPy, and `{name}` must be importable.

    verdict = judge({names}, dspy.LM(MODEL, **PARAMETERS))

{use}
"""

from pkgutil import resolve_name

import dspy
{source}


JUDGE = {judge}
MODEL = JUDGE["model"]
PARAMETERS = JUDGE["parameters"]
LABELS = {labels}


def program():
    """Your program, with the tuned rubric as its instruction."""
    found = resolve_name(JUDGE["program"]["name"])
    if isinstance(found, type):
        found = dspy.Predict(found) if issubclass(found, dspy.Signature) else found()
    found = found.deepcopy()
    predictor = dict(found.named_predictors())[JUDGE["program"]["predictor"]]
    predictor.signature = predictor.signature.with_instructions(JUDGE["rubric"])
    return found


def judge({names}, send=None):
    """A dict with `label` and `reason`. `send` is a dspy.LM, by default the configured one.

    A label that is not on the scale gives ERROR. What the program raises is passed on.
    """
    return _judged({item}, send)


def _judged(item, lm):
    found = []
    for each in orders(item) if JUDGE.get("scale") == "pairwise" else [item]:
        with dspy.context(lm=lm or dspy.settings.lm):
            said = program()(**each)
        value = said.get(JUDGE["program"]["label"])
        label = LABELS.get(str(getattr(value, "value", value)).strip().casefold())
        if label is None:
            return {{"label": "ERROR", "reason": f"{{value!r}} is not on the scale"}}
        reason = str(said.get(JUDGE["program"]["reason"]) or "").strip()
        found.append({{"label": label, "reason": reason, "probability": None}})
    return settle(*found) if found[1:] else found[0]
'''


def program_module(judge: FrozenJudge, document: Mapping[str, Any], use: str) -> str:
    assert judge.program
    scale, names = judge.shape.scale, judge.shape.inputs.names
    return _MODULE.format(
        name=judge.program.name,
        names=", ".join(names),
        item="{" + ", ".join(f'"{name}": {name}' for name in names) + "}",
        use=use,
        source=joined(runtime, portable),
        judge=pformat(document, width=92, sort_dicts=False),
        labels=WORDS if scale.binary else {label.casefold(): label for label in scale.labels},
    )
