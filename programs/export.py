"""A frozen judge as a file that works with no rart."""

from collections.abc import Mapping
from functools import partial
from pprint import pformat
from typing import Any

from ..data.errors import InputError
from ..data.files import to_json
from ..data.profiles import prefix
from ..data.settings import ModelSettings
from ..models import concessions, cuts
from ..models.model import Messages
from ..models.wire import chat_body
from . import portable, portable_server, runtime
from .frozen import FrozenJudge
from .program_export import program_module
from .runtime import asking_why
from .source import joined

_PYTHON = '''\
"""A frozen judge, exported by rart. It needs only Python's standard library.

    verdict = judge({names}, Server("https://HOST/v1", api_key))

{use}
"""

{source}


JUDGE = {judge}
# What rart sends to /chat/completions beside the messages.
BODIES = {bodies}
MODEL = JUDGE["model"]
PARAMETERS = JUDGE["parameters"]
RESPONSE_FORMAT = {{
    "type": "json_schema",
    "json_schema": {{"name": "judge", "schema": JUDGE["response_schema"], "strict": True}},
}}


def judge({names}, send):
    """A dict with `label`, `reason`, `probability` and `clause`.

    `send` takes the body of a request to /chat/completions, and gives the reply as a dict or as
    OpenAI's object. A `Server` is one. An unusable reply has the label ERROR: do not serve it.
    What `send` raises is passed on.
    """
    return judge_item(JUDGE, BODIES, {item}, send)


def requests({names}):
    """The chat messages of each request that an item's label takes."""
    return label_chats(JUDGE, {item})


def messages({names}):
    """The chat messages for one item, for a judge that sends one request."""
    if JUDGE.get("checks"):
        raise ValueError("this judge asks each clause alone; call judge({names}, send)")
    return label_chats(JUDGE, {item})[0]


def parse(reply, logprobs=None):
    """A dict with `label` and `reason`, from the reply to `messages`. An unusable one is an ERROR.

    A judge with a cutoff needs `logprobs`, the reply's `logprobs.content` as a list of dicts.
    Where a FAIL has no reason, `reason_messages` asks for one.
    """
    try:
        return read_whole(JUDGE, reply or "", logprobs)
    except ValueError as error:
        return {{"label": "ERROR", "reason": str(error)}}


def reason_messages({names}, label="FAIL"):
    """For a judge with a `follow_up` or a `cutoff`, the messages that ask why an item fails.

    Read the reply with `read_verdict`. Its schema is the `response_schema` under that key of JUDGE.
    """
    return reason_chat(JUDGE, {item}, label)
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
    verdict = judge_item(JUDGE, BODIES, item, Server(config["base_url"], key, **options))
    if verdict["label"] == "ERROR":
        raise ValueError(f"the judge gave no whole verdict: {verdict['reason']}")
    passed = passes(JUDGE, verdict["label"])
    return {"pass": passed, "score": float(passed), "reason": verdict["reason"] or verdict["label"]}
'''

_USE = {
    "binary": 'Serve the output only if `verdict["label"]` is PASS.',
    "graded": '`verdict["label"]` is a grade. `passes(JUDGE, label)` says if it may be served.',
    "pairwise": '`verdict["label"]` is A or B. `verdict["flipped"]` says if the order mattered.',
}


def export(
    judge: FrozenJudge, form: str, about: Mapping[str, Any], served: ModelSettings | None = None
) -> str:
    """The text of an export in one of the forms. `about` names it and gives its figures.

    `served` says where the judge's model is served, which decides how a request is spelled.
    """
    document = {"format": judge.format, **about, "digest": judge.digest, **judge.model_dump()}
    if form == "json":
        return to_json(document, indent=2) + "\n"
    scale, names = judge.shape.scale, judge.shape.inputs.names
    if form == "promptfoo" and (judge.program or not scale.pass_from):
        raise InputError(
            "A promptfoo assertion needs a judge that passes or fails an output, and that is no "
            "DSPy program. Export this one with --format python."
        )
    if judge.program and form == "python":
        return program_module(judge, document, _USE[scale.kind])
    if form in ("python", "promptfoo"):
        module = _PYTHON.format(
            names=", ".join(names),
            item="{" + ", ".join(f'"{name}": {name}' for name in names) + "}",
            use=_USE[scale.kind],
            source=joined(runtime, cuts, portable, concessions, portable_server),
            judge=pformat(document, width=92, sort_dicts=False),
            bodies=pformat(_bodies(judge, served), width=91, sort_dicts=False),
        )
        judged = f"\n\nJUDGED = {judge.shape.inputs.judged[0]!r}\n"
        return module + judged + _PROMPTFOO if form == "promptfoo" else module
    return _clauses_text(judge) if judge.checks else _whole_text(judge)


def as_text(messages: Messages) -> str:
    return "\n".join(f"[{message['role']}]\n{message['content']}\n" for message in messages)


def _placeholders(judge: FrozenJudge) -> list[Messages]:
    return judge.chats({name: f"{{{name}}}" for name in judge.shape.inputs.names})


def _whole_text(judge: FrozenJudge) -> str:
    text = as_text(_placeholders(judge)[0])
    if judge.scale == "pairwise":
        text += (
            "\n[orders]\nAsk again with the two outputs swapped, and see that the replies agree\n"
        )
    if judge.cutoff:
        text += f"\n[cutoff]\nFAIL if the probability of FAIL is over {judge.cutoff.value}\n"
    if follow_up := judge.follow_up or judge.cutoff:
        text += (
            "\n[follow-up]\nIf a FAIL has no reason, send the messages again with this last line:\n"
            f"{follow_up.question}\n"
        )
    return text


def _clauses_text(judge: FrozenJudge) -> str:
    word = "yes" if judge.template.get("reply") == "answer" else "FAIL"
    parts: list[str] = []
    for check, messages in zip(judge.checks, _placeholders(judge), strict=True):
        when = f"the reply is {word}"
        if check.cutoff:
            when = f"the probability of {word} is over {check.cutoff}"
        parts.append(f"{as_text(messages)}\n[clause]\nIt fires if {when}\n")
    ending = "[verdict]\nEach clause above is a request of its own. FAIL if any of them fires\n"
    return "\n".join([*parts, ending])


def _bodies(judge: FrozenJudge, served: ModelSettings | None) -> dict[str, Any]:
    if served and prefix(served.name) != prefix(judge.model):
        # The settings have moved on to another provider, and say nothing of this model.
        served = None
    body = partial(chat_body, judge.model, judge.parameters, served)
    bodies = {"label": body(judge.response_schema)}
    if follow_up := judge.follow_up or judge.cutoff:
        explained = filter(judge.shape.scale.needs_reason, judge.shape.scale.labels)
        bodies["reason"] = {each: body(asking_why(vars(follow_up), each)[1]) for each in explained}
    return bodies
