"""RART as a DSPy teleprompter."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal

import dspy
from dspy.teleprompt.teleprompt import Teleprompter
from pydantic import ValidationError

from ..data.errors import InputError, explain
from ..data.sampling import sample
from ..data.settings import AFTER_SEARCH, TuneSettings
from ..programs.judge import Judge
from ..programs.lm.ledger import Ledger
from ..programs.meta_judge import MetaJudge
from ..programs.reflector import Reflector
from .bench import Bench
from .edits import Change, Draft
from .examples import Labelled, as_rows
from .record import Round
from .screened import ScreenedSearch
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
        train = sample(as_rows(trainset, "trainset", ids), settings.train_rows, self.seed)
        validation = sample(as_rows(valset, "valset", ids), settings.validation_rows, self.seed)
        search = (Search if settings.search == "plain" else ScreenedSearch)(
            Bench(student, self.meta_judge if reasons else None),
            self.reflector,
            train,
            validation,
            settings,
            reasons,
            self.seed,
            Ledger(self.max_calls),
            self.on_round or (lambda _: None),
        )
        configured: Any = dspy.settings
        with configured.context(lm=configured.lm or student.predict.lm):
            tuning = search.run(Draft(student.rubric, tuple(changes)))
        tuned = student.with_rubric(tuning.best.rubric)
        vars(tuned).update(tuning=tuning, _compiled=True)
        return tuned
