"""Running DSPy's GEPA on our models."""

import logging
from collections.abc import Generator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from io import StringIO
from typing import Any

import dspy

from ..models.internals import gepa_proposer
from ..models.loop import run
from ..models.model import Model
from ..models.replies import Failure, Reply, text_messages
from ..programs.adapter import object_schema
from ..programs.runtime import read_object

_dspy: Any = dspy


def gepa_options(student: Model, proposal: "Proposal") -> dict[str, Any]:
    return {
        "reflection_lm": proposal.model,
        "instruction_proposer": gepa_proposer(proposal),
        "num_threads": student.endpoint.settings.concurrency,
    }


@contextmanager
def without_printing() -> Generator[None]:
    """GEPA prints several lines for each step."""
    logging.disable(logging.ERROR)
    try:
        with redirect_stdout(StringIO()), redirect_stderr(StringIO()):
            yield
    finally:
        logging.disable(logging.NOTSET)


class Proposal(dspy.Adapter):
    """Sends GEPA's own reflection prompt with a JSON schema, as RART's reflector gets one."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.model, self.answered = model, False
        self.failure: str | None = None

    def __call__(
        self,
        lm: dspy.BaseLM,
        lm_kwargs: dict[str, Any],
        signature: type[dspy.Signature],
        demos: list[dict[str, Any]],
        inputs: dict[str, Any],
    ) -> list[dict[str, Any]]:
        messages = text_messages(_dspy.JSONAdapter().format(signature, demos, inputs))
        # A small model would write on until it is cut off, and the proposal would be lost.
        brief = self.model.profile.needs_help
        text, options = ({"maxLength": 600}, {"max_tokens": 320}) if brief else ({}, {})
        schema = object_schema(new_instruction={"type": "string", **text})
        found = run(self.model.ask(messages, schema, _new_instruction, options))
        if isinstance(found, Failure):
            self.failure = found.cause
            return [{"new_instruction": inputs["current_instruction"]}]
        self.answered = True
        return [{"new_instruction": found}]


def _new_instruction(reply: Reply) -> str:
    text = read_object(reply.text)[0].get("new_instruction")
    if not isinstance(text, str) or not text.strip():
        raise ValueError("the reply has no new_instruction")
    return text
