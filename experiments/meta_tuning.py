"""Tuning the meta-judge's instruction on rated pairs, with DSPy's GEPA."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import dspy

from ..data.errors import InputError
from ..data.progress import bar, note
from ..data.readers.pairs import INPUTS, Pair
from ..data.rows import Row
from ..integrations.gepa import Proposal, gepa_options, without_printing
from ..lifecycle.meta_check import MetaCheck, ask_each, gain, meta_check
from ..lifecycle.workspace import Workspace
from ..models.ledger import Ledger
from ..optimizers.guards import Guards
from ..programs.meta_judge import MetaJudge
from ..reports.results import usage

_dspy: Any = dspy
_LEAST = 12


def tune_meta_judge(space: Workspace, pairs: Sequence[Pair], budget: int) -> MetaCheck:
    """Pairs are dealt by context into thirds: to learn from, to choose by, and to check on."""
    clusters = {name: at % 3 for at, name in enumerate(sorted({pair.cluster for pair in pairs}))}
    if len(clusters) < _LEAST or len({pair.agree for pair in pairs}) < 2:
        raise InputError(
            f"Tuning needs pairs of both kinds, on at least {_LEAST} contexts. Rate more."
        )
    train, validation, test = ([p for p in pairs if clusters[p.cluster] == n] for n in range(3))
    student, reflector = space.meta_judge(), space.pool.model("reflector")
    guards = Guards([_as_row(pair) for pair in train], space.settings.tune)
    proposal = Proposal(reflector, lambda new: guards.check_rewrite(student.instruction, new, ()))

    def metric(gold: Any, pred: Any, *_: Any) -> dspy.Prediction:
        progress.update()
        right = getattr(pred, "agree", None) == gold.agree
        found = "the same fault" if gold.agree else "different faults"
        feedback = f"{'Right' if right else 'Wrong'}: people found {found}. {gold.note}"
        return dspy.Prediction(score=float(right), feedback=feedback.strip())

    def examples(some: Sequence[Pair]) -> list[dspy.Example]:
        return [_dspy.Example(**{"note": ""} | dict(pair)).with_inputs(*INPUTS) for pair in some]

    with Ledger().open() as ledger:
        before = ask_each(space, student, test)
        with bar("Tuning the meta-judge", budget, "call") as progress, without_printing():
            options = gepa_options(student.model(), proposal)
            optimizer = _dspy.GEPA(metric, max_metric_calls=budget, **options)
            best = optimizer.compile(student, trainset=examples(train), valset=examples(validation))
        for cause in sorted(proposal.refusals):
            note(f"An instruction was refused, because {cause}.")
        # GEPA swallows the error of a single call.
        for model in (student.model(), reflector):
            model.endpoint.raise_if_stopped()
        tuned = MetaJudge(best.instruction)
        tuned.predict.lm = student.model()
        checked = meta_check(space, tuned, test)
        change = gain(test, before, ask_each(space, tuned, test))
    return replace(
        checked,
        ours=replace(checked.ours, gain=change),
        usage=usage(ledger),
        instruction=tuned.instruction,
        changed=tuned.instruction != student.instruction,
    )


def _as_row(pair: Pair) -> Row:
    """The pair's texts, for the guards to read."""
    return Row(
        id=pair.id or pair.cluster,
        criterion="pairs",
        context=pair.context,
        output=pair.output,
        label="FAIL",
        rationale=f"{pair.human_reason}\n{pair.judge_reason}",
    )
