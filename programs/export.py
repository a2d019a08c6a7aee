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


def export(judge: FrozenJudge, form: str, about: Mapping[str, Any]) -> str:
    """The text of a `json`, `text` or `python` export. `about` names it and gives its figures."""
    document = {"format": judge.format, **about, "digest": judge.digest, **judge.model_dump()}
    if form == "json":
        return to_json(document, indent=2) + "\n"
    if form == "python":
        source = inspect.getsource(runtime).split('"""', 2)[2].strip()
        literal = pformat(document, width=96, sort_dicts=False)
        return _PYTHON.format(runtime=source + "\n", judge=literal)
    text = as_text(judge.messages("{context}", "{output}"))
    if judge.cutoff:
        text += f"\n[cutoff]\nFAIL if the probability of FAIL is over {judge.cutoff.value}\n"
    return text


def as_text(messages: Messages) -> str:
    return "\n".join(f"[{message['role']}]\n{message['content']}\n" for message in messages)
