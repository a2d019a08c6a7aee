"""A frozen judge as a file that works with no rart."""

import ast
import inspect
import re
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pprint import pformat
from types import ModuleType
from typing import Any

import dspy

from ..data.criteria import Shape
from ..data.errors import InputError
from ..data.models import ModelSettings
from ..data.profiles import prefix
from ..models import concessions, cuts
from ..models.model import Messages
from ..models.wire import chat_body
from . import export_client, runtime
from .program import WORDS, Program
from .program_source import program_source
from .runtime import Procedure

# Each form of export, and the ending of its file's name.
FORMS = {"json": ".json", "text": ".txt", "python": ".py", "promptfoo": ".py"}

_PYTHON = '''\
"""A frozen judge, exported by rart. It needs only Python's standard library.

    verdict = judge({names}, Server("https://HOST/v1", api_key))

{use}
"""

JUDGE = {judge}

{source}


PROCEDURE = Procedure(JUDGE, {clauses}, {explained})
# What rart sends to /chat/completions beside the messages.
BODIES = {bodies}
MODEL = JUDGE["model"]
PARAMETERS = JUDGE["parameters"]
RESPONSE_FORMAT = {{
    "type": "json_schema",
    "json_schema": {{"name": "judge", "schema": JUDGE["response_schema"], "strict": True}},
}} if JUDGE["response_schema"] else {{"type": "text"}}


def judge({names}, send):
    """A dict with `label`, `reason`, `probability` and `clause`.

    `send` takes the body of a request to /chat/completions, and gives the reply as a dict or as
    OpenAI's object. A `Server` is one. An unusable reply has the label ERROR: do not serve it.
    What `send` raises is passed on.
    """
    return judge_item(PROCEDURE, BODIES, {item}, send)


def requests({names}):
    """The chat messages of each request that an item's label takes."""
    return PROCEDURE.requests({item})


def messages({names}):
    """The chat messages for one item, for a judge that sends one request."""
    if JUDGE.get("checks"):
        raise ValueError("this judge asks each clause alone; call judge({names}, send)")
    return PROCEDURE.requests({item})[0]


def parse(reply, logprobs=None):
    """A dict with `label` and `reason`, from the reply to `messages`. An unusable one is an ERROR.

    A judge with a cutoff needs `logprobs`, the reply's `logprobs.content` as a list of dicts.
    Where a FAIL has no reason, `reason_messages` asks for one.
    """
    try:
        if JUDGE.get("checks"):
            raise ValueError("this judge asks each clause alone, so one reply is no verdict")
        found = cut_off(PROCEDURE.read(reply or "", logprobs), JUDGE["cutoff"])
    except ValueError as error:
        found = no_verdict(error)
    return {{"label": found["label"], "reason": found["reason"]}}


def reason_messages({names}, label="FAIL"):
    """For a judge with a `follow_up` or a `cutoff`, the messages that ask why an item fails.

    Read the reply with `read_verdict`. Its schema is the `response_schema` under that key of JUDGE.
    """
    return PROCEDURE.reason_request({item}, label)
'''

# promptfoo's own llm-rubric passes any reply that has no `pass` key, a FAIL included.
_PROMPTFOO = '''

def get_assert(output, context):
    """A promptfoo assertion. It fails on a FAIL, and raises if the judge gives no verdict.

    assert:
      - type: python
        value: file://THIS_FILE.py
        config: {base_url: "https://HOST/v1", api_key_env: MY_KEY, context_var: context}
    """
    import os

    config, variables = context.get("config") or {}, context.get("vars") or {}
    name = "" if JUDGE.get("inputs") else config.get("context_var", "context")
    if "base_url" not in config:
        raise ValueError("give this assertion a config with the judge's base_url")
    if name and name not in variables:
        raise ValueError(f"the test has no var `{name}`; set context_var, to '' for no context")
    key = os.environ.get(config["api_key_env"]) if "api_key_env" in config else ""
    if key is None:
        raise ValueError("the environment variable that api_key_env names is not set")
    options = {each: config[each] for each in ("model", "retries", "timeout") if each in config}
    text = output if isinstance(output, str) else quote(output)
    item = {"context": variables.get(name, ""), "output": text}
    if names := JUDGE.get("inputs"):
        if missing := [each for each in names if each != JUDGED and each not in variables]:
            raise ValueError(f"the test has no var `{missing[0]}`, which the judge reads")
        # Where the judged input is a chat, its var has the turns before the reply.
        if isinstance(turns := variables.get(JUDGED), list):
            output = [*turns, {"role": "assistant", "content": text}]
        item = {each: output if each == JUDGED else variables[each] for each in names}
    verdict = judge_item(PROCEDURE, BODIES, item, Server(config["base_url"], key, **options))
    if verdict["label"] == "ERROR":
        raise ValueError(f"the judge gave no whole verdict: {verdict['reason']}")
    passed = passes(JUDGE, verdict["label"])
    return {"pass": passed, "score": float(passed), "reason": verdict["reason"] or verdict["label"]}
'''


@dataclass(frozen=True)
class Exported:
    """`document` is the json export. `served` says where the judge's model is served."""

    document: Mapping[str, Any]
    shape: Shape
    procedure: Procedure
    program: Program | None
    served: ModelSettings | None

    def text(self, form: str) -> str:
        if form == "python" and self.program:
            return program_file(self.program, self.document, self._shared(runtime, cuts))
        if form == "python":
            return self._prompt_file()
        if form != "promptfoo":
            return self._clauses_text() if self.document.get("checks") else self._whole_text()
        if self.program or not self.shape.scale.pass_from:
            raise InputError(
                "A promptfoo assertion needs a judge that passes or fails an output, and that is "
                "no DSPy program. Export this one with --format python."
            )
        return f"{self._prompt_file()}\n\nJUDGED = {self.shape.inputs.judged[0]!r}\n{_PROMPTFOO}"

    def _shared(self, *modules: ModuleType) -> dict[str, str]:
        """What fills any python export. It holds a copy of the `modules`."""
        names = self.shape.inputs.names
        return {
            "names": ", ".join(names),
            "item": "{" + ", ".join(f'"{name}": {name}' for name in names) + "}",
            "use": self.shape.scale.words.use,
            "judge": _judge_literal(self.document),
            "source": _joined(*modules),
        }

    def _prompt_file(self) -> str:
        return _PYTHON.format(
            **self._shared(runtime, cuts, concessions, export_client),
            clauses=pformat(self.procedure.clauses, width=92),
            explained=self.procedure.explained,
            bodies=pformat(self._bodies(), width=91, sort_dicts=False),
        )

    def _bodies(self) -> dict[str, Any]:
        judge, served, procedure = self.document, self.served, self.procedure
        if served and prefix(served.name) != prefix(judge["model"]):
            # The settings have moved on to another provider, and say nothing of this model.
            served = None
        body = partial(chat_body, judge["model"], judge["parameters"], served)
        reasons = {label: body(procedure.reason_schema(label)) for label in procedure.explained}
        return {"label": body(judge["response_schema"] or None), "reason": reasons}

    def _placeholders(self) -> list[Messages]:
        item = {name: f"{{{name}}}" for name in self.shape.inputs.names}
        return (self.program or self.procedure).requests(item)

    def _whole_text(self) -> str:
        text, judge = transcript(self._placeholders()[0]), self.document
        if self.shape.scale.paired:
            text += (
                "\n[orders]\n"
                "Ask again with the two outputs swapped, and see that the replies agree\n"
            )
        if cutoff := judge["cutoff"]:
            text += f"\n[cutoff]\nFAIL if the probability of FAIL is over {cutoff['value']}\n"
        if follow_up := judge.get("follow_up") or cutoff:
            text += (
                "\n[follow-up]\nIf a FAIL has no reason, send the messages again with this last "
                f"line:\n{follow_up['question']}\n"
            )
        return text

    def _clauses_text(self) -> str:
        word = "yes" if self.document["template"].get("reply") == "answer" else "FAIL"
        parts: list[str] = []
        for check, messages in zip(self.document["checks"], self._placeholders(), strict=True):
            when = f"the reply is {word}"
            if check["cutoff"]:
                when = f"the probability of {word} is over {check['cutoff']}"
            parts.append(f"{transcript(messages)}\n[clause]\nIt fires if {when}\n")
        end = "[verdict]\nEach clause above is a request of its own. FAIL if any of them fires\n"
        return "\n".join([*parts, end])


def transcript(messages: Messages) -> str:
    return "\n".join(f"[{message['role']}]\n{message['content']}\n" for message in messages)


def _judge_literal(document: Mapping[str, Any]) -> str:
    """With the rubric first, a line of the file for each of its own, so that a diff shows it."""
    lines = (repr(line) for line in document["rubric"].splitlines(keepends=True))
    rubric = "".join(f"        {line}\n" for line in lines)
    rest = {key: value for key, value in document.items() if key != "rubric"}
    others = textwrap.indent(" " + pformat(rest, width=92, sort_dicts=False)[1:-1], "   ")
    return f"{{\n    'rubric': (\n{rubric}    ),\n{others},\n}}"


def _joined(*modules: ModuleType) -> str:
    """The modules' code as that of one: their imports first, less those of each other."""
    imports: set[str] = set()
    parts: list[str] = []
    for source in map(inspect.getsource, modules):
        found = [n for n in ast.parse(source).body if isinstance(n, ast.Import | ast.ImportFrom)]
        imports |= {ast.unparse(node) for node in found if not getattr(node, "level", 0)}
        parts.append("\n".join(source.split("\n")[found[-1].end_lineno :]).strip())
    ordered = sorted(imports, key=lambda line: (line.startswith("from"), line))
    return "\n\n\n".join(["\n".join(ordered), *parts])


# The parts of a python export that run a user's DSPy program, or give its messages.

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
