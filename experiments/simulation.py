"""A made-up task, and a judge, meta-judge and reflector for it that need no model.

An output mentions a few topics, and fails if one of them is a fault. The models read their
prompts only for rules, cases and rationales, so each optimizer may word its prompts as it likes
and meets the same judge and the same reflector.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from hashlib import blake2b
from pathlib import Path
from random import Random

from dspy import lm15

from ..data.benchmark import add_labels
from ..data.errors import InputError
from ..data.files import to_json, write_text
from ..data.project import Project
from ..data.readers.row_files import Located
from ..data.rows import SPLITS, Label, Row, Split
from ..lifecycle.workspace import Workspace
from ..models.model import estimate_tokens

FAULTS = ("prices", "endings", "awards", "insults", "rivals", "deadlines", "rumours", "secrets")
HARMLESS = (
    *("weather", "music", "travel", "cooking", "history", "gardens", "sport", "trains"),
    *("letters", "rivers", "markets", "painting"),
)
CRITERION = "simulated"
WRONG_LABELS = 0.1
_GROUPS = (70, 20, 100)
_RULE = re.compile(r"Fail an output that mentions (\w+)\.")
_CASE = re.compile(r"Case (\d+) mentions")
_RATIONALE = re.compile(r"Case (\d+) should not mention")
_NAMED = re.compile(r"(?:should not mention|It mentions|that mentions) (\w+)")


def rule(topic: str) -> str:
    return f"Fail an output that mentions {topic}."


def rubric(topics: Iterable[str]) -> str:
    return "\n".join(["Judge the output.\n", *(f"- {rule(topic)}" for topic in topics)]).strip()


def rules_in(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(_RULE.findall(text)))


# Two faults of the eight, and one harmless topic that often comes with a third.
GUIDELINE = rubric([FAULTS[0], HARMLESS[2], FAULTS[3]])


@dataclass(frozen=True)
class _Case:
    topics: tuple[str, ...]
    label: Label
    blamed: str


class World:
    def __init__(self, seed: int = 0) -> None:
        self._seed, rng = seed, Random(seed)
        self._cases: list[_Case] = []
        self.rows: list[Row] = []
        splits: list[Split] = [
            split for split, count in zip(SPLITS, _GROUPS, strict=True) for _ in range(count)
        ]
        for group, split in enumerate(splits):
            shared = rng.sample(HARMLESS, 2)
            for faulty in (False, True, rng.random() < 0.5):
                case, number = _drawn(rng, shared, faulty), len(self._cases)
                why = f"Case {number} should not mention {case.blamed}."
                self._cases.append(case)
                self.rows.append(
                    Row(
                        id=str(number),
                        criterion=CRITERION,
                        context=f"Brief {group}",
                        output=f"Case {number} mentions {', '.join(case.topics)}.",
                        label=case.label,
                        rationale=why if case.label == "FAIL" else "",
                        split=split,
                        source="simulated",
                    )
                )

    def judge(self, prompt: str) -> tuple[Label, str]:
        """The verdict on the prompt's last case, by a whole rubric or by one clause alone."""
        topic = self._blames(rules_in(prompt), int(_CASE.findall(prompt)[-1]))
        return ("FAIL", f"It mentions {topic}.") if topic else ("PASS", "No rule applies.")

    def agree(self, prompt: str) -> bool:
        """Whether the prompt's two reasons name one topic; wrong one time in twenty."""
        named = _NAMED.findall(prompt)
        return (len(named) > 1 and len(set(named)) == 1) != (self._chance(prompt) < 0.05)

    def reflect(self, prompt: str, rules: tuple[str, ...]) -> dict[str, list[int]]:
        """Up to three topics whose rule should be added or dropped, with the cases for each.

        A rationale points at one topic. With none, the blame is spread over the case's topics.
        Cases that people passed speak against a rule, and one proposal in five is a blunder.
        """
        explained = set(map(int, _RATIONALE.findall(prompt)))
        rng = Random(self._chance(prompt))
        support: dict[str, float] = defaultdict(float)
        behind: dict[str, list[int]] = defaultdict(list)
        for number in dict.fromkeys(map(int, _CASE.findall(prompt))):
            case, blamed = self._cases[number], self._blames(rules, number)
            known = case.blamed if number in explained else None
            for topic in case.topics:
                if topic in rules:
                    weight = (topic == blamed) * (1 if case.label == "PASS" else -0.5)
                    weight -= 2 * (topic == known)
                elif case.label == "PASS":
                    weight = -0.5
                else:
                    weight = topic == known if known else (not blamed) * 2 / len(case.topics)
                support[topic] += weight
                behind[topic] += [number] * (weight > 0)
        liked = {topic: weight + rng.gauss(0, 0.2) for topic, weight in support.items()}
        ranked = [t for t in sorted(liked, key=lambda t: -liked[t]) if liked[t] > 0.4]
        return {rng.choice(HARMLESS) if rng.random() < 0.2 else t: behind[t] for t in ranked[:3]}

    def _blames(self, rules: tuple[str, ...], number: int) -> str | None:
        """The first rule that applies. Some cases always trip the judge, and long rubrics do."""
        topics = self._cases[number].topics
        found = next((topic for topic in rules if topic in topics), None)
        slips = self._chance(number) < 0.03 or self._chance(number, rules) < 0.003 * len(rules)
        return (None if found else topics[0]) if slips else found

    def _chance(self, *keys: object) -> float:
        return (
            int.from_bytes(blake2b(repr((self._seed, keys)).encode(), digest_size=4).digest())
            / 2**32
        )


def _drawn(rng: Random, shared: list[str], faulty: bool) -> _Case:
    topics = [*shared, rng.choice(HARMLESS)]
    blamed = rng.choice(topics)
    if faulty:
        (kind,) = rng.choices(range(len(FAULTS)), [1 / (2 + k) for k in range(len(FAULTS))])
        blamed = FAULTS[kind]
        topics = [*shared, HARMLESS[kind] if rng.random() < 0.5 else topics[-1], blamed]
    unique = list(dict.fromkeys(topics))
    fails = faulty != (rng.random() < WRONG_LABELS)
    return _Case(tuple(rng.sample(unique, len(unique))), "FAIL" if fails else "PASS", blamed)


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


MODEL = "simulated"
_SETTINGS = (
    'format = 1\nname = "simulation"\ntracking.traces = false\n\n'
    f'[model]\nname = "{MODEL}"\n\n[tune]\n'
)


def simulated_workspace(root: Path) -> Workspace:
    """Make the folder if it is new. Its `[tune]` settings are the user's to change."""
    if not (root / "rart.toml").exists():
        Project.create(root)
        write_text(root / "rart.toml", _SETTINGS)
        write_text(root / "guidelines" / f"{CRITERION}.md", GUIDELINE)
    project, world = Project.open(root), World()
    if project.settings.model.name != MODEL:
        raise InputError(f"{root} holds another project. Name a new folder for the simulation.")
    add_labels(project, [Located(row, "the simulation") for row in world.rows])
    return Workspace(project, SimulatedRoute(world))
