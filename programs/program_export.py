"""The parts of a python export that run a user's DSPy program, or give its messages."""

import re
import textwrap
from collections.abc import Mapping
from pprint import pformat
from typing import Any

import dspy

from ..data.profiles import prefix
from .program import WORDS, Program
from .source import program_source

_dspy: Any = dspy
_ADAPTERS = (_dspy.XMLAdapter, _dspy.ChatAdapter, _dspy.JSONAdapter)

_PROGRAM = '''\
"""A frozen judge, exported by rart. `judge` needs DSPy{needs}.

    verdict = judge({names}, dspy.LM(MODEL, {unstored}**PARAMETERS))

{use}
"""

JUDGE = {judge}

from dataclasses import replace
{source}


MODEL = JUDGE["model"]
PARAMETERS = JUDGE["parameters"]
LABELS = {labels}


def program():
    """Your program, with the tuned rubric as its instruction."""
{built}
    predictor = dict(program.named_predictors())[JUDGE["program"]["predictor"]]
    predictor.signature = predictor.signature.with_instructions(JUDGE["rubric"])
    return program


def judge({names}, send=None):
    """A dict with `label` and `reason`. `send` is a dspy.LM, by default the configured one.

    A label that is not on the scale gives ERROR, as does a prompt that the server cut. What the
    program raises is passed on.
    """
    return _judged({item}, send)


def _judged(item, lm):
    import dspy

    class Calls(dspy.utils.BaseCallback):
        def on_lm_start(self, call_id, instance, inputs):
            started[call_id] = instance, inputs.get("prompt")

        def on_lm_end(self, call_id, outputs, exception=None):
            ended.append((*started.pop(call_id), getattr(outputs, "provider_data", None)))

    found, callbacks = [], [*dspy.settings.callbacks, Calls()]
    for each in orders(item, JUDGE.get("scale") == "pairwise"):
        started, ended = {{}}, []
        with dspy.context(lm=lm or dspy.settings.lm, callbacks=callbacks{adapter}):
            said = program()(**each)
        for call in ended:
            if tokens := _cut_to(*call):
                return no_verdict(CUT_PROMPT.format(tokens=tokens))
        parts = JUDGE["program"]
        found.append(_answer(said.get(parts["label"]), said.get(parts["reason"])))
    return Procedure(JUDGE).decide(found)


def _answer(value, reason):
    label = LABELS.get(str(getattr(value, "value", value)).strip().casefold())
    if label is None:
        return no_verdict(f"{{value!r}} is not on the scale")
    reason = str(reason or "").strip()
    return {{"label": label, "reason": reason, "probability": None, "clause": None}}


def _cut_to(lm, request, body):
    """The count of tokens that a server cut a call's prompt to, if it did."""
    from dspy import lm15

    if not isinstance(request, lm15.Request) or not (read := tokens_read(body)):
        return None
    *earlier, last = request.messages
    texts = [request.system, *(each.text for each in request.messages)]
    if is_cut([{{"content": text}} for text in texts if isinstance(text, str)], body):
        return read
    if may_be_cut(body):
        longer = lm15.Message.user((last.text or "") + PADDING)
        if tokens_read(lm(replace(request, messages=(*earlier, longer))).provider_data) == read:
            return read
'''

_IMPORTED = """\
from pkgutil import resolve_name

import dspy

program = resolve_name(JUDGE["program"]["name"])
if isinstance(program, type):
    program = dspy.Predict(program) if issubclass(program, dspy.Signature) else program()
program = program.deepcopy()
"""

_MESSAGES = '''

# What DSPy sends: these messages, and then one with the inputs, each after its piece of text.
EARLIER = {earlier}
PIECES = {pieces}
ENDING = {ending!r}
TEXT_INPUTS = {texts}


def messages({names}):
    """The chat messages that the program sends for one item. This needs no DSPy."""
    return _messages({item})


def requests({names}):
    """The chat messages of each request that an item's label takes."""
    return _requests({item})


def _requests(item):
    return [_messages(each) for each in orders(item, JUDGE.get("scale") == "pairwise")]


def _messages(item):
    text = "".join(piece + _shown(name, item[name]) for name, piece in PIECES.items())
    return [*map(dict, EARLIER), {{"role": "user", "content": text + ENDING}}]


def _shown(name, value):
    if name in TEXT_INPUTS and isinstance(value, list):
        quoted = [
            "«««\\n    " + each.replace("\\n", "\\n    ") + "\\n»»»"
            if re.search("[\\n«»]", each)
            else f"«{{each}}»"
            for each in value
        ]
        listed = [f"[{{number}}] {{each}}" for number, each in enumerate(quoted, start=1)]
        return "\\n".join(listed if quoted[1:] else quoted) or "N/A"
    plain = json.loads(json.dumps(value, default=_as_json))
    return json.dumps(plain, ensure_ascii=False) if isinstance(plain, dict | list) else str(plain)


def _as_json(value):
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    return getattr(value, "value", str(value))
'''

_PARSE = '''

def parse(reply):
    """A dict with `label` and `reason`, from the reply to `messages`. The label may be ERROR."""
    label, reason = (re.findall(f"(?s)<{{tag}}>(.*?)</{{tag}}>", reply or "") for tag in {tags})
    if len(label) != 1:
        return {{"label": "ERROR", "reason": "the reply does not give its verdict once"}}
    found = _answer(label[0].strip(), reason[0] if reason else "")
    return {{"label": found["label"], "reason": found["reason"]}}
'''


def program_file(program: Program, document: Mapping[str, Any], shared: Mapping[str, str]) -> str:
    """`shared` has what fills any python export."""
    name, scale = document["program"]["name"], program.shape.scale
    built = _IMPORTED if name else program_source(program.with_rubric(".").program, program.served)
    adapter = (_dspy.settings.adapter or _dspy.XMLAdapter()).__class__
    text = _PROGRAM.format(
        **shared,
        needs=f", and `{name}` must be importable" if name else "",
        # DSPy posts to OpenAI's /responses, which keeps a request unless it is told not to.
        unstored="store=False, " if prefix(document["model"]) == "openai" else "",
        labels=WORDS if scale.binary else {label.casefold(): label for label in scale.labels},
        built=textwrap.indent(built, "    "),
        adapter=f", adapter=dspy.{adapter.__name__}()" if adapter in _ADAPTERS else "",
    )
    if adapter not in _ADAPTERS or not _is_one_text_prompt(program):
        return text
    return text + _messages(program, shared, xml=adapter is _dspy.XMLAdapter)


def _is_one_text_prompt(program: Program) -> bool:
    """Images, tools and a history are no text that could be put in a slot."""
    kinds = [info.annotation for info in program.predict.signature.input_fields.values()]
    special = any(_dspy.Type.extract_custom_type_from_annotation(kind) for kind in kinds)
    single = type(program.program) in (dspy.Predict, dspy.ChainOfThought)
    return single and not special and dspy.History not in kinds


def _messages(program: Program, shared: Mapping[str, str], *, xml: bool) -> str:
    fields = program.predict.signature.input_fields
    *earlier, last = program.requests({name: f"\0{name}\0" for name in fields})[0]
    *between, ending = last["content"].split("\0")
    text = _MESSAGES.format(
        **shared,
        earlier=pformat(earlier, width=90, sort_dicts=False),
        pieces=pformat(dict(zip(between[1::2], between[::2], strict=True)), sort_dicts=False),
        ending=ending,
        texts=[name for name, info in fields.items() if info.annotation is str],
    )
    label, reason = program.parts.label, program.parts.reason or ""
    # A ChainOfThought asks for its `reasoning` as a plan.
    tags = label, reason if re.search(f"<{reason}>", ending) else "plan"
    return text + _PARSE.format(tags=tags) * xml
