"""A frozen judge as a file that works with no rart."""

import ast
import inspect
from collections.abc import Mapping
from pprint import pformat
from types import ModuleType
from typing import Any

from ..data.files import to_json
from ..data.profiles import prefix
from ..data.settings import ModelSettings
from ..models.model import Messages
from ..models.wire import chat_body
from . import portable, portable_server, runtime
from .frozen import FrozenJudge

_PYTHON = '''\
"""A frozen judge, exported by rart. It needs only Python's standard library.

    verdict = judge(context, output, Server("https://HOST/v1", api_key))

Serve the output only if `verdict["label"]` is PASS.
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


def judge(context, output, send):
    """A dict with `label`, `reason`, `probability` and `clause`.

    `send` takes the body of a request to /chat/completions, and gives the reply as a dict or as
    OpenAI's object. A `Server` is one. An unusable reply has the label ERROR: do not serve it.
    What `send` raises is passed on.
    """
    return judge_item(JUDGE, BODIES, {{"context": context, "output": output}}, send)


def requests(context, output):
    """The chat messages of each request that an item's label takes."""
    return label_chats(JUDGE, {{"context": context, "output": output}})


def messages(context, output):
    """The chat messages for one item, for a judge that sends one request."""
    if JUDGE.get("checks"):
        raise ValueError("this judge asks each clause alone; call judge(context, output, send)")
    return requests(context, output)[0]


def parse(reply, logprobs=None):
    """A dict with `label` and `reason`, from the reply to `messages`. An unusable one is an ERROR.

    A judge with a cutoff needs `logprobs`, the reply's `logprobs.content` as a list of dicts.
    Where a FAIL has no reason, `reason_messages` asks for one.
    """
    try:
        return read_whole(JUDGE, reply or "", logprobs)
    except ValueError as error:
        return {{"label": "ERROR", "reason": str(error)}}


def reason_messages(context, output):
    """For a judge with a `follow_up` or a `cutoff`, the messages that ask why an item fails.

    Read the reply with `read_verdict`. Its schema is the `response_schema` under that key of JUDGE.
    """
    return reason_chat(JUDGE, {{"context": context, "output": output}})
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
    name = config.get("context_var", "context")
    if "base_url" not in config:
        raise ValueError("give this assertion a config with the judge's base_url")
    if name and name not in variables:
        raise ValueError(f"the test has no var `{name}`; set context_var, to '' for no context")
    key = os.environ.get(config["api_key_env"]) if "api_key_env" in config else ""
    if key is None:
        raise ValueError("the environment variable that api_key_env names is not set")
    options = {each: config[each] for each in ("model", "retries", "timeout") if each in config}
    text = output if isinstance(output, str) else quote(output)
    verdict = judge(variables.get(name, ""), text, Server(config["base_url"], key, **options))
    if verdict["label"] == "ERROR":
        raise ValueError(f"the judge gave no whole verdict: {verdict['reason']}")
    passed = verdict["label"] == "PASS"
    return {"pass": passed, "score": float(passed), "reason": verdict["reason"] or verdict["label"]}
'''


def export(
    judge: FrozenJudge, form: str, about: Mapping[str, Any], served: ModelSettings | None = None
) -> str:
    """The text of an export in one of the forms. `about` names it and gives its figures.

    `served` says where the judge's model is served, which decides how a request is spelled.
    """
    document = {"format": judge.format, **about, "digest": judge.digest, **judge.model_dump()}
    if form == "json":
        return to_json(document, indent=2) + "\n"
    if form in ("python", "promptfoo"):
        module = _PYTHON.format(
            source=_joined(runtime, portable, portable_server),
            judge=pformat(document, width=92, sort_dicts=False),
            bodies=pformat(_bodies(judge, served), width=91, sort_dicts=False),
        )
        return module + _PROMPTFOO if form == "promptfoo" else module
    return _clauses_text(judge) if judge.checks else _whole_text(judge)


def as_text(messages: Messages) -> str:
    return "\n".join(f"[{message['role']}]\n{message['content']}\n" for message in messages)


def _whole_text(judge: FrozenJudge) -> str:
    text = as_text(judge.messages("{context}", "{output}"))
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
    for check, messages in zip(judge.checks, judge.requests("{context}", "{output}"), strict=True):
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
    schemas = {"label": judge.response_schema}
    if follow_up := judge.follow_up or judge.cutoff:
        schemas["reason"] = follow_up.response_schema
    return {
        kind: chat_body(judge.model, judge.parameters, served, schema)
        for kind, schema in schemas.items()
    }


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
