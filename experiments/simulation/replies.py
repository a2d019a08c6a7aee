"""The simulated world's answer to each kind of prompt, in the format that it asks for."""

import re

from dspy import lm15

from ...data.files import to_json
from ...models.model import estimate_tokens
from .world import World, rubric, rule, rules_in


class SimulatedRoute:
    """Answers in this process."""

    def __init__(self, world: World) -> None:
        self._world = world

    async def send(self, request: lm15.Request) -> lm15.Response:
        system, user = str(request.system), request.messages[-1].text or ""
        text = reply(self._world, system, user)
        read, written = estimate_tokens(system + user), estimate_tokens(text)
        usage = lm15.Usage(input_tokens=read, output_tokens=written)
        return lm15.Response(None, request.model, lm15.Message.assistant(text), "stop", usage)

    async def close(self) -> None:
        """It holds nothing open."""


def reply(world: World, system: str, user: str) -> str:
    if '"edits"' in system:
        return to_json({"edits": _edits(world, user)})
    if "new_instruction" in system:
        return to_json({"new_instruction": _rewritten(world, user)})
    if '"agree"' in system:
        return to_json({"agree": world.agree(user), "reason": "Compared the topics."})
    label, reason = world.judge(user)
    return to_json({"label": label, "reason": reason})


def _rewritten(world: World, prompt: str) -> str:
    rules = rules_in(prompt)
    changed = world.reflect(prompt, rules)
    topics = [t for t in rules if t not in changed] + [t for t in changed if t not in rules]
    return rubric(topics)


def _edits(world: World, prompt: str) -> list[dict[str, object]]:
    shown = prompt.partition("\n\nEarlier edits that were not kept:\n")[0]
    numbers = {
        topic: int(n)
        for n, text in re.findall(r"\[(\d+)\] (.*)", shown)
        for topic in rules_in(text)
    }
    return [
        {
            "op": "remove" if topic in numbers else "add",
            "clause": numbers.get(topic),
            "text": rule(topic),
            "rows": [str(case) for case in cases],
        }
        for topic, cases in world.reflect(shown, tuple(numbers)).items()
    ]
