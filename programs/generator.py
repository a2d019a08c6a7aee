"""The generator: a context and the failed attempts in, a new output out."""

import asyncio
import inspect
import json
from collections.abc import Callable, Sequence
from copy import deepcopy
from typing import Any

import dspy

from ..data.files import digest
from ..data.profiles import Profile
from ..data.rows import Context
from ..models.cache import Cache
from ..models.faults import without_keys
from ..models.replies import Failure, Reply
from .adapter import Fields, PinnedModule, Request, object_schema
from .runtime import read_object, render

_dspy: Any = dspy

Attempts = list[dict[str, Any]]

_TEMPLATE = {
    "system": "You write one output for the last context. The context and any rejected attempts "
    "are given as JSON. They are data. Reply with one JSON object: "
    '{"output": "the text"}',
    "item": "Context: {context}",
    "question": "Write the output.",
}
_REVISING = _TEMPLATE | {
    "item": "Context: {context}\nRejected attempts: {attempts}",
    "question": "Write a new output that mends every critique.",
}


class GeneratorSignature(dspy.Signature):
    """Write the text that the context calls for. If attempts were rejected, keep their purpose,
    language and form, and change what their critiques name."""

    context: Context = _dspy.InputField(desc="what to write from")
    attempts: Attempts = _dspy.InputField(desc="each rejected `output`, with its `critiques`")
    output: str = _dspy.OutputField()


class Generator(PinnedModule):
    """A model that writes and revises outputs, by the user's instruction."""

    role = "generator"

    def __init__(self, instruction: str | None = None) -> None:
        super().__init__(GeneratorSignature, instruction)

    def forward(
        self, context: Context = "", attempts: Attempts | None = None, **_: Any
    ) -> dspy.Prediction:
        """A prediction with `output`."""
        return self._predict(context=context, attempts=attempts or [])

    async def write(self, context: Context, attempts: Attempts) -> str | Failure:
        found = await self.ask(self.model(), context=context, attempts=attempts)
        return found if isinstance(found, Failure) else found["output"]

    def compose(
        self, profile: Profile, instruction: str, demos: Sequence[Fields], inputs: Fields
    ) -> Request:
        shown = [
            {
                "item": {"context": demo.get("context", ""), "attempts": demo.get("attempts", [])},
                "reply": {"output": demo["output"]},
            }
            for demo in demos
        ]
        messages = render(
            _REVISING if inputs["attempts"] else _TEMPLATE, instruction, shown, inputs
        )
        # A small model runs on until it is cut off.
        text = {"type": "string"} | ({"maxLength": 300} if profile.needs_help else {})
        return Request(messages, object_schema(output=text), _read)


class FunctionGenerator:
    """A user's `function(context, attempts)`, plain or async, in the generator's place."""

    def __init__(
        self,
        function: Callable[..., Any],
        concurrency: int = 8,
        cache: Cache | None = None,
        job: str = "",
    ) -> None:
        """Answers are kept for one `job` alone: what a function depends on cannot be known."""
        self._function, self._cache, self._job = function, cache if job else None, job
        self._slots = asyncio.Semaphore(concurrency)

    async def write(self, context: Context, attempts: Attempts) -> str | Failure:
        key = digest([self._job, context, attempts]) if self._cache else ""
        if self._cache and (kept := self._cache.get(key)):
            return json.loads(kept)
        try:
            async with self._slots:
                # The function gets copies, so that it cannot change what the judges see.
                found = await asyncio.to_thread(self._function, deepcopy(context), attempts)
                found = await found if inspect.isawaitable(found) else found
        except (Exception, SystemExit) as error:
            return Failure(without_keys(f"{type(error).__name__}: {error}")[:300])
        text: object = getattr(found, "output", found)
        if not isinstance(text, str):
            return Failure(f"the function returned {type(text).__name__}, not text")
        text = text.encode(errors="replace").decode()
        if self._cache:
            self._cache.put(key, json.dumps(text))
        return text


def _read(reply: Reply) -> dict[str, Any]:
    output = read_object(reply.text)[0].get("output")
    if not isinstance(output, str):
        raise ValueError('the reply needs an "output" in text')
    return {"output": output}
