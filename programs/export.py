"""A frozen judge as a file that works with no rart."""

import inspect
from collections.abc import Mapping
from pprint import pformat
from typing import Any

from ..data.files import to_json
from . import runtime
from .frozen import FrozenJudge
from .lm.model import Messages

_PYTHON = '''\
"""A frozen judge, exported by rart. It needs only Python's standard library.

Send `messages(context, output)` to `MODEL` with `PARAMETERS` and, where the endpoint takes one,
`RESPONSE_FORMAT`. Then give the reply's text to `parse`.
"""

{runtime}

JUDGE = {judge}
MODEL = JUDGE["model"]
PARAMETERS = JUDGE["parameters"]
RESPONSE_FORMAT = {{
    "type": "json_schema",
    "json_schema": {{"name": "judge", "schema": JUDGE["response_schema"], "strict": True}},
}}


def messages(context, output):
    """The chat messages for one item, exactly as they were measured."""
    item = {{"context": context, "output": output}}
    return render(JUDGE["template"], JUDGE["rubric"], JUDGE["demos"], item)


def parse(reply, logprobs=None):
    """A dict with `label` and `reason`. An unusable reply has the label ERROR: do not serve it.

    A judge with a cutoff needs `logprobs`, the reply's `logprobs.content` as a list of dicts.
    A FAIL that the cutoff made has no reason; `reason_messages` asks for one.
    """
    cutoff = JUDGE["cutoff"] and JUDGE["cutoff"]["value"]
    try:
        return apply_cutoff(read_verdict(reply or ""), logprobs, cutoff)
    except ValueError as error:
        return {{"label": "ERROR", "reason": str(error)}}


def reason_messages(context, output):
    """For a judge with a cutoff, the messages that ask why an item fails.

    Read the reply with `read_verdict`. Its schema is `JUDGE["cutoff"]["response_schema"]`.
    """
    template = {{**JUDGE["template"], "question": JUDGE["cutoff"]["question"]}}
    item = {{"context": context, "output": output}}
    return render(template, JUDGE["rubric"], JUDGE["demos"], item)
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
    import urllib.request

    config, variables = context.get("config") or {}, context.get("vars") or {}
    name = config.get("context_var", "context")
    if "base_url" not in config:
        raise ValueError("give this assertion a config with the judge's base_url")
    if name and name not in variables:
        raise ValueError(f"the test has no var `{name}`; set context_var, to '' for no context")
    key = os.environ[config["api_key_env"]].strip() if "api_key_env" in config else "none"
    item = variables.get(name, ""), output if isinstance(output, str) else quote(output)

    def ask(chat, schema):
        described = {**RESPONSE_FORMAT["json_schema"], "schema": schema}
        body = {
            "model": config.get("model", MODEL.removeprefix("openai/")),
            "messages": chat,
            "response_format": {"type": "json_schema", "json_schema": described},
            **PARAMETERS,
        }
        url = config["base_url"].rstrip("/") + "/chat/completions"
        request = urllib.request.Request(url, json.dumps(body).encode())
        request.add_header("Content-Type", "application/json")
        request.add_unredirected_header("Authorization", f"Bearer {key}")
        with urllib.request.urlopen(request, timeout=120) as response:
            return json.load(response)["choices"][0]

    choice = ask(messages(*item), JUDGE["response_schema"])
    verdict = parse(choice["message"]["content"], (choice.get("logprobs") or {}).get("content"))
    if verdict["label"] == "ERROR" or choice.get("finish_reason") == "length":
        raise ValueError(f"the judge gave no whole verdict: {verdict['reason']}")
    if JUDGE["cutoff"] and verdict == {"label": "FAIL", "reason": ""}:
        again = ask(reason_messages(*item), JUDGE["cutoff"]["response_schema"])
        explained = read_verdict(again["message"]["content"])
        verdict = explained if explained["label"] == "FAIL" else verdict
    passed = verdict["label"] == "PASS"
    return {"pass": passed, "score": float(passed), "reason": verdict["reason"] or verdict["label"]}
'''


def export(judge: FrozenJudge, form: str, about: Mapping[str, Any]) -> str:
    """The text of an export in one of the forms. `about` names it and gives its figures."""
    document = {"format": judge.format, **about, "digest": judge.digest, **judge.model_dump()}
    if form == "json":
        return to_json(document, indent=2) + "\n"
    if form in ("python", "promptfoo"):
        source = inspect.getsource(runtime).split('"""', 2)[2].strip()
        literal = pformat(document, width=96, sort_dicts=False)
        module = _PYTHON.format(runtime=source + "\n", judge=literal)
        return module + _PROMPTFOO if form == "promptfoo" else module
    text = as_text(judge.messages("{context}", "{output}"))
    if judge.cutoff:
        text += f"\n[cutoff]\nFAIL if the probability of FAIL is over {judge.cutoff.value}\n"
    return text


def as_text(messages: Messages) -> str:
    return "\n".join(f"[{message['role']}]\n{message['content']}\n" for message in messages)
