"""A user's tuned DSPy program as a file that needs DSPy and the program, and no rart."""

from collections.abc import Mapping
from pprint import pformat
from typing import Any

from ..data.profiles import prefix
from ..models import cuts
from . import portable, runtime
from .frozen import FrozenJudge
from .parts import WORDS
from .source import joined

_MODULE = '''\
"""A tuned judge, exported by rart. It needs DSPy, and `{name}` must be importable.

    verdict = judge({names}, dspy.LM(MODEL, {unstored}**PARAMETERS))

{use}
"""

from dataclasses import replace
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

    A label that is not on the scale gives ERROR, as does a prompt that the server cut. What the
    program raises is passed on.
    """
    return _judged({item}, send)


class _Calls(dspy.utils.BaseCallback):
    """The program's calls of an LM."""

    def __init__(self):
        self._started, self._ended = {{}}, []

    def on_lm_start(self, call_id, instance, inputs):
        self._started[call_id] = instance, inputs.get("prompt")

    def on_lm_end(self, call_id, outputs, exception=None):
        self._ended.append((*self._started.pop(call_id), getattr(outputs, "provider_data", None)))

    def cut(self):
        """The count of tokens that a server cut a prompt to, if it did."""
        for lm, request, body in self._ended:
            if not isinstance(request, dspy.lm15.Request) or not (read := tokens_read(body)):
                continue
            *earlier, last = request.messages
            texts = [request.system, *(each.text for each in request.messages)]
            if is_cut([{{"content": text}} for text in texts if isinstance(text, str)], body):
                return read
            if may_be_cut(body):
                longer = dspy.lm15.Message.user((last.text or "") + PADDING)
                again = lm(replace(request, messages=(*earlier, longer)))
                if tokens_read(again.provider_data) == read:
                    return read


def _judged(item, lm):
    found = []
    for each in orders(item) if JUDGE.get("scale") == "pairwise" else [item]:
        calls = _Calls()
        with dspy.context(lm=lm or dspy.settings.lm, callbacks=[*dspy.settings.callbacks, calls]):
            said = program()(**each)
        if tokens := calls.cut():
            return {{"label": "ERROR", "reason": CUT_PROMPT.format(tokens=tokens)}}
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
        # DSPy posts to OpenAI's /responses, which keeps a request unless it is told not to.
        unstored="store=False, " if prefix(judge.model) == "openai" else "",
        source=joined(runtime, cuts, portable),
        judge=pformat(document, width=92, sort_dicts=False),
        labels=WORDS if scale.binary else {label.casefold(): label for label in scale.labels},
    )
