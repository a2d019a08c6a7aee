"""RART as a DSPy teleprompter."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal

import dspy
from dspy.teleprompt.teleprompt import Teleprompter
from pydantic import ValidationError

from ..data.errors import InputError, explain
from ..data.progress import note
from ..data.sampling import sample
from ..data.settings import AFTER_SEARCH, TuneSettings
from ..models.ledger import Ledger
from ..models.pool import LOGPROBS
from ..programs.judge import Judge
from ..programs.meta_judge import MetaJudge
from ..programs.reflector import Reflector
from .edits import Change, Draft
from .evaluator import Evaluator
from .evidence import has_probabilities
from .examples import Labelled, as_rows
from .proposals import Proposer
from .record import Round
from .search import Search

Method = Literal["rart", "vanilla"]


class RART(Teleprompter):
    """Tunes a `Judge`'s rubric until it is right, and right for people's reasons.

    `method="vanilla"` is the ablation: label mismatches only, no meta-judge and no rationales.
    `settings` are the search's keys of `[tune]` in rart.toml. `on_round` gets each round.
    A meta-judge or reflector with no model of its own, nor one from DSPy, takes the judge's.
    """

    def __init__(
        self,
        meta_judge: MetaJudge | None = None,
        reflector: Reflector | None = None,
        *,
        method: Method = "rart",
        seed: int = 0,
        max_calls: int | None = None,
        on_round: Callable[[Round], None] | None = None,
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
        self.meta_judge = meta_judge or MetaJudge()
        self.reflector = reflector or Reflector()
        self.method, self.seed, self.max_calls, self.on_round = method, seed, max_calls, on_round

    def compile(
        self,
        student: dspy.Module,
        *,
        trainset: Iterable[Labelled],
        teacher: dspy.Module | None = None,
        valset: Iterable[Labelled] | None = None,
        changes: Sequence[Change] = (),
        **kwargs: Any,
    ) -> Judge:
        """A copy of `student` with the best rubric on `valset`; its `tuning` has each round.

        Examples have `context`, `output`, `label` and, on a FAIL, `rationale`. `changes` are
        those that made the student's rubric, if it was tuned before.
        """
        if not isinstance(student, Judge) or valset is None or teacher or kwargs:
            raise InputError("RART is called as compile(Judge(rubric), trainset=..., valset=...).")
        settings, ids, reasons = self.settings, set[str](), self.method == "rart"
        if student.form == "clauses" and "form" not in settings.model_fields_set:
            settings = settings.model_copy(update={"form": "clauses"})
        train = sample(as_rows(trainset, "trainset", ids), settings.train_rows, self.seed)
        validation = sample(as_rows(valset, "valset", ids), settings.validation_rows, self.seed)
        configured: Any = dspy.settings
        with configured.context(lm=configured.lm or student.predict.lm):
            asked = student.copied()
            if settings.calibrate:
                asked.predict.config |= LOGPROBS
            tuning = Search(
                Evaluator(
                    asked, self.meta_judge if reasons else None, probabilities=settings.calibrate
                ),
                Proposer(self.reflector, train, settings, reasons, self.seed),
                train,
                validation,
                settings,
                Ledger(self.max_calls),
                self.on_round or (lambda _: None),
            ).run(Draft(student.rubric, tuple(changes), student.form, student.cutoffs))
        first = tuning.rounds[0].best.judged if tuning.rounds else ()
        if settings.calibrate and first and not has_probabilities(first):
            note("No cutoff: the judge's endpoint does not give the probability of each label.")
        tuned = tuning.best.of(student)
        vars(tuned).update(tuning=tuning, _compiled=True)
        return tuned
