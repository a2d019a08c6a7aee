"""The gate and the critic: judge an output, and have it revised until it passes or is dropped."""

import asyncio
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import dspy

from ..data.errors import InputError
from ..data.items import Attempt, Decision, Finding, Item
from ..data.rows import Context
from ..data.rules import Rule
from ..data.scales import ERROR, FAIL, PASS
from ..data.validation import validating
from ..models.loop import run, submit, together
from ..models.replies import Failure
from .frozen import FrozenJudge, exports_by_criterion
from .generator import FunctionGenerator, Generator
from .intake import EMPTY, OUTPUT, Intake
from .judge import Judge
from .metric import ServedJudge
from .verdict import Verdict

AnyJudge = Judge | FrozenJudge | ServedJudge | str | Path


class Gate(dspy.Module):
    """Serves an output only if it breaks no rule and every criterion passes.

    `judges` maps each criterion to a judge or the path of a json export; a list of exports does
    too. `lm` says where their frozen models are served. `generator` is a `Generator`, or any
    `function(context, attempts)` that returns text. With `writes_first` off, an item with no output
    is taken to have an empty one. An item that lacks a field which an export's labelled rows had
    raises `InputError`, unless `allow_missing` lists it.
    """

    def __init__(
        self,
        judges: Mapping[str, AnyJudge] | Sequence[str | Path],
        generator: Generator | FunctionGenerator | Callable[..., Any] | None = None,
        *,
        retries: int = 3,
        rules: Sequence[Rule | Mapping[str, Any]] = (),
        lm: dspy.BaseLM | None = None,
        writes_first: bool = True,
        allow_missing: Collection[str] = (),
    ) -> None:
        module: Any = super()
        module.__init__()
        if not isinstance(judges, Mapping):
            judges = exports_by_criterion(judges)
        if not judges or retries < 0:
            raise InputError("A gate needs at least one judge, and `retries` of 0 or more.")
        self.judges = {name: _served(judge, lm) for name, judge in judges.items()}
        for name, each in self.judges.items():
            if each.judge.shape.scale.pass_from is None:
                raise InputError(
                    f"The judge `{name}` passes or fails nothing, so it cannot gate. Give a graded "
                    "one a `pass_from`, and leave out a pairwise one."
                )
        if generator is None:
            generator = Generator()
            generator.predict.lm = lm
        own = isinstance(generator, Generator | FunctionGenerator)
        self.generator = generator if own else FunctionGenerator(generator)
        self.retries, self.writes_first = retries, writes_first
        with validating("A rule cannot be used", "Correct it."):
            self.rules = [Rule.model_validate(rule) for rule in rules]
        expected = {name: each.expected for name, each in self.judges.items()}
        allowed = [*allow_missing, *[OUTPUT] * writes_first]
        self._intake = Intake(expected, self.rules, retries * writes_first, allowed=allowed)

    def forward(
        self, context: Context | None = None, output: str | None = None, **fields: Any
    ) -> dspy.Prediction:
        """A prediction with `outcome`, `output`, `attempts` and `cause`.

        `fields` are the judges' named inputs, and whatever else the rules read.
        """
        return dspy.Prediction(**run(self.decide(self._item(context, output, fields))).model_dump())

    async def aforward(
        self, context: Context | None = None, output: str | None = None, **fields: Any
    ) -> dspy.Prediction:
        decision = await asyncio.wrap_future(
            submit(self.decide(self._item(context, output, fields)))
        )
        return dspy.Prediction(**decision.model_dump())

    async def decide(
        self,
        item: Item,
        retries: int | None = None,
        after_attempt: Callable[[], None] | None = None,
    ) -> Decision:
        retries = self.retries if retries is None else retries
        if broken := self._breaches(dict(item), on_output=False):
            return Decision(outcome="blocked", rules=broken, cause=_listed(broken))
        attempts: list[Attempt] = []
        # A table cannot tell an empty cell from none, but a mere filter must not start writing.
        text = item.output if not retries or (item.output or "").strip() else None
        if text is None and not self.writes_first:
            text = ""
        while len(attempts) <= retries:
            if attempts or text is None:
                shown = [{"output": a.output, "critiques": a.critiques} for a in attempts]
                text = await self.generator.write(self._intake.to_write_from(item), shown)
            if isinstance(text, Failure):
                cause = f"generator: {text.cause}"
                return Decision(outcome="error", attempts=attempts, cause=cause)
            attempts.append(last := await self._examine(item, text))
            if after_attempt:
                after_attempt()
            if errors := {
                name: v.reason for name, v in last.verdicts.items() if v.label == "ERROR"
            }:
                return Decision(outcome="error", attempts=attempts, cause=_listed(errors))
            if last.passed:
                outcome = "revised" if attempts[1:] else "served"
                return Decision(outcome=outcome, output=text, attempts=attempts)
        if broken := attempts[-1].rules:
            return Decision(outcome="blocked", attempts=attempts, cause=_listed(broken))
        return Decision(outcome="dropped", attempts=attempts)

    def _item(self, context: Context | None, output: str | None, fields: dict[str, Any]) -> Item:
        plain = all(each.judge.shape.inputs.usual for each in self.judges.values())
        if output is None and plain and not self.writes_first:
            output = ""
        return self._intake.call(context, output, fields)

    async def _examine(self, item: Item, output: str) -> Attempt:
        if not output.strip():
            return Attempt(output=output, rules={"empty": EMPTY})
        if broken := self._breaches({"output": output}, on_output=True):
            return Attempt(output=output, rules=broken)
        answers = await together(
            each.judge.verdict(each.model, each.judge.item(item.context, output, item.model_extra))
            for each in self.judges.values()
        )
        found = map(_finding, answers, self.judges.values())
        return Attempt(output=output, verdicts=dict(zip(self.judges, found, strict=True)))

    def _breaches(self, record: dict[str, Any], *, on_output: bool) -> dict[str, str]:
        rules = (rule for rule in self.rules if rule.on_output == on_output)
        return {rule.name: breach for rule in rules if (breach := rule.breach(record))}


def _served(judge: AnyJudge, lm: dspy.BaseLM | None) -> ServedJudge:
    if isinstance(judge, Judge):
        return ServedJudge(judge.freeze(), judge.model())
    return judge if isinstance(judge, ServedJudge) else ServedJudge(judge, lm)


def _finding(found: Verdict, judge: ServedJudge) -> Finding:
    scale = judge.judge.shape.scale
    label = ERROR if found.label == ERROR else PASS if scale.passes(found.label) else FAIL
    graded = {} if scale.binary or label == ERROR else {"grade": found.label}
    return Finding(label=label, reason=found.reason, version=judge.version, **graded)


def _listed(causes: Mapping[str, str]) -> str:
    return "; ".join(f"{name}: {cause}" for name, cause in causes.items())
