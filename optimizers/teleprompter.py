"""RART as a DSPy teleprompter."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal, TypeVar
from functools import partial

import dspy
from dspy.teleprompt.teleprompt import Teleprompter
from pydantic import ValidationError

from ..data.errors import InputError, explain
from ..data.progress import note
from ..data.sampling import sample
from ..data.settings import AFTER_SEARCH, TuneSettings
from ..models.ledger import Ledger
from ..models.pool import LOGPROBS
from ..programs.judge import Judge, normal_rubric
from ..programs.own import own_lm, runs_own_code
from ..programs.parts import Parts
from ..programs.program_judge import ProgramJudge
from ..programs.stand_ins import as_meta_judge, as_reflector
from ..models.watching import watched
from ..data.rows import Row
from ..data.scales import Scale
from ..programs.meta_judge import MetaJudge
from ..programs.reflector import Reflector
from .edits import Change, Draft
from .evaluator import Evaluator
from .evidence import has_probabilities
from .examples import Labelled, as_rows, held_out
from .proposals import Proposer
from .record import Round, Tuning
from .search import Search

Program = TypeVar("Program", bound=dspy.Module | ProgramJudge)
Method = Literal["rart", "vanilla"]


class RART(Teleprompter):
    """Tunes the rubric of any DSPy judge until it is right, and right for people's reasons.

    `method="vanilla"` is the ablation: label mismatches only, no meta-judge and no rationales.
    `settings` are the search's keys of `[tune]` in rart.toml. `on_round` gets each round.
    `rejected` are clauses that a person turned down, and that are not to come back.
    A meta-judge or reflector with no model of its own, nor one from DSPy, takes the judge's.
    """

    def __init__(
        self,
        meta_judge: dspy.Module | None = None,
        reflector: dspy.Module | None = None,
        *,
        method: Program = TypeVar("Program", bound=dspy.Module | ProgramJudge)
Method = "rart",
        seed: int = 0,
        max_calls: int | None = None,
        on_round: Callable[[Round], None] | None = None,
        rejected: Sequence[str] = (),
        **settings: Any,
    ) -> None:
        super().__init__()
        if method not in ("rart", "vanilla"):
            raise InputError(f"RART: `{method}` is no method. Choose rart or vanilla.")
        if late := [name for name in AFTER_SEARCH if name in settings]:
            raise InputError(f"RART: `{late[0]}` acts after the search. Set it for `rart tune`.")
        try:
            self.settings = TuneSettings(**settings)
        except ValidationError as error:
            raise InputError(f"RART: {explain(error)}. See docs/settings.md.") from None
        self.rejected = rejected
        self.meta_judge = meta_judge or MetaJudge()
        self.reflector = reflector or Reflector()
        self.method, self.seed, self.max_calls, self.on_round = method, seed, max_calls, on_round

    def compile(
        self,
        student: Program,
        *,
        trainset: Iterable[Labelled],
        teacher: dspy.Module | None = None,
        valset: Iterable[Labelled] | None = None,
        changes: Sequence[Change] = (),
        predictor: str | None = None,
        label: str | None = None,
        reason: str | None = None,
        scale: Sequence[object] | None = None,
        **kwargs: Any,
    ) -> Program:
        """A copy of `student` with the best rubric on `valset`; its `tuning` has each round.

        Examples have the student's inputs, a `label` and, on a FAIL, a `rationale`. They may be a
        DataFrame or a Dataset. With no `valset`, a third of them is held out. `predictor`, `label`
        and `reason` name the parts of a program where their types do not tell, and `scale` its
        grades. `changes` are those that made the student's rubric, if it was tuned before.
        """
        if teacher or kwargs:
            unknown = next(iter(kwargs), "teacher")
            raise InputError(f"RART takes no `{unknown}`. Call compile(judge, trainset=...).")
        judge = _as_judge(student, predictor, label, reason, Scale.of(scale) if scale else None)
        named = judge.parts if isinstance(judge, ProgramJudge) else Parts("", "label", "reason")
        read = partial(as_rows, taken=set[str](), shape=judge.shape, fields=(named.label, named.reason))
        train = read(trainset, "trainset")
        if valset is None:
            train, validation = held_out(train, self.seed)
        else:
            validation = read(valset, "valset")
        with watched():
            tuning = self._search(judge, train, validation, tuple(changes))
        best = tuning.best.of(judge)
        tuned: Any = best.program if isinstance(best, ProgramJudge) else best
        vars(tuned).update(tuning=tuning, _compiled=True)
        return tuned

    def _search(
        self,
        judge: Judge | ProgramJudge,
        train: list[Row],
        validation: list[Row],
        changes: tuple[Change, ...],
    ) -> Tuning:
        settings, reasons = self.settings, self.method == "rart"
        if judge.form == "clauses" and "form" not in settings.model_fields_set:
            settings = settings.model_copy(update={"form": "clauses"})
        train = sample(train, settings.train_rows, self.seed)
        validation = sample(validation, settings.validation_rows, self.seed)
        calibrates = settings.calibrate and isinstance(judge, Judge) and judge.scale.binary
        configured: Any = dspy.settings
        with configured.context(lm=configured.lm or _lm_of(judge)):
            if settings.calibrate and isinstance(judge, Judge):
                judge = judge.copied()
                judge.predict.config |= LOGPROBS
            meta_judge = as_meta_judge(self.meta_judge, judge.shape.inputs) if reasons else None
            proposer = Proposer(as_reflector(self.reflector), train, settings, reasons, self.seed)
            proposer.rejected = self.rejected
            tuning = Search(
                Evaluator(judge, meta_judge, probabilities=calibrates),
                proposer,
                train,
                validation,
                settings,
                Ledger(self.max_calls),
                self.on_round or (lambda _: None),
            ).run(Draft(normal_rubric(judge.rubric), changes, judge.form, judge.cutoffs))
        first = tuning.rounds[0].best.judged if tuning.rounds else ()
        if calibrates and first and not has_probabilities(first):
            note("No cutoff: the judge's endpoint does not give the probability of each label.")
        return tuning


def _as_judge(
    student: Any, predictor: str | None, label: str | None, reason: str | None, scale: Scale | None
) -> Judge | ProgramJudge:
    if isinstance(student, ProgramJudge):
        return student
    if isinstance(student, Judge) and not runs_own_code(student, Judge):
        return student
    if not isinstance(student, dspy.Module):
        raise InputError("RART tunes a dspy.Module, such as dspy.Predict(YourSignature) or Judge.")
    if isinstance(student, Judge):
        predictor = predictor or "predict"
    return ProgramJudge.of(student, predictor, label, reason, scale)


def _lm_of(judge: Judge | ProgramJudge) -> Any:
    if isinstance(judge, Judge):
        return judge.predict.lm
    return judge.lm or judge.predict.lm or own_lm(judge.program)
