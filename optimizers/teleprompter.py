"""RART as a DSPy teleprompter: it checks the examples, tries the meta-judge, and searches."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import cycle, islice
from random import Random
from typing import Any, TypeVar, cast

import dspy
import numpy as np
from dspy.teleprompt.teleprompt import Teleprompter
from pydantic import ValidationError
from pydantic_core import to_jsonable_python

from ..data.criteria import Shape
from ..data.errors import InputError, Stopped, explain
from ..data.files import digest
from ..data.folds import Families
from ..data.progress import note
from ..data.readers.named_inputs import as_stored
from ..data.rows import Row
from ..data.sampling import require_both_labels, sample
from ..data.settings import AFTER_SEARCH, TuneSettings
from ..data.validation import validating
from ..models.ledger import BudgetSpent, Ledger
from ..models.replies import Failure
from ..models.watching import watched
from ..programs.judge import Judge, ProgramJudge, normal_rubric
from ..programs.meta_judge import MetaJudge
from ..programs.program import label_on
from ..programs.reflector import Reflector
from ..programs.runtime import log_odds
from ..programs.stand_ins import as_judge, as_meta_judge, as_reflector, lm_of, parts_of
from .cutoffs import best_cut, chance
from .edits import Change, Draft
from .evaluator import Evaluator
from .forms import Clauses, form_for
from .guards import Guards
from .proposals import proposer_for, worded_alike
from .record import Compiled, Method, Round, Tuning
from .search import Search

Program = TypeVar("Program", bound=dspy.Module | ProgramJudge)
Labelled = dspy.Example | Row | Mapping[str, Any]


class SearchFailed(Stopped):
    """A search could not do its work. `tuning` has how far it got."""

    def __init__(self, tuning: Tuning) -> None:
        super().__init__(f"{tuning.failure}. Check that model's settings, and run this again.")
        self.tuning = tuning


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
        method: Method = "rart",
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
        with validating("RART", "See docs/settings.md."):
            self.settings = TuneSettings(**settings)
        self.rejected = rejected
        self.meta_judge = meta_judge or MetaJudge()
        self.reflector = reflector or Reflector()
        self.method: Method = method
        self.seed, self.max_calls, self.on_round = seed, max_calls, on_round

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
        overlap: bool = False,
        **kwargs: Any,
    ) -> Program:
        """A copy of `student` with the best rubric on `valset`; its `tuning` has each round.

        Examples have the student's inputs, a `label` and, on a FAIL, a `rationale`. They may be a
        DataFrame or a Dataset. With no `valset`, a third of them is held out, unless they are
        too few. `predictor`, `label` and `reason` name the parts of a program where their types do
        not tell, and `scale` its grades. `changes` are those that made the student's rubric, if it
        was tuned before. `overlap` lets the two sets share rows, for labels too few to divide.
        """
        if teacher or kwargs:
            unknown = next(iter(kwargs), "teacher")
            raise InputError(f"RART takes no `{unknown}`. Call compile(judge, trainset=...).")
        judge = as_judge(student, predictor, label, reason, scale)
        taken = set[str]()
        read = partial(as_rows, judge=judge)
        train = read(trainset, "trainset", taken)
        if valset is None:
            train, validation = Families(train).for_search(train, self.seed)
        elif overlap:
            validation = read(valset, "valset", set())
        else:
            validation = unseen(read(valset, "valset", taken), train, "valset", "trainset")
        train = sample(train, self.settings.train_rows, self.seed)
        validation = sample(validation, self.settings.validation_rows, self.seed)
        start = Draft(normal_rubric(judge.rubric), tuple(changes), judge.form, judge.cutoffs)
        with watched():
            found = self._search(judge, train, validation, start)
        if found.failure:
            raise SearchFailed(found)
        tuning = Compiled(
            **vars(found),
            method=self.method,
            seed=self.seed,
            settings=self.settings,
            start=start,
            train=train,
            validation=validation,
            scale=judge.shape.scale,
            parts=parts_of(judge),
        )
        best = tuning.best.of(judge)
        tuned: Any = best.program if isinstance(best, ProgramJudge) else best
        tuned.tuning = tuning
        return tuned

    def _search(
        self,
        judge: Judge | ProgramJudge,
        train: list[Row],
        validation: list[Row],
        start: Draft,
    ) -> Tuning:
        """What a small model needs is chosen here, so that the loop is the same for all."""
        settings, inputs, configured = self.settings, judge.shape.inputs, cast(Any, dspy.settings)
        if self.method == "vanilla":
            train = [row.model_copy(update={"rationale": ""}) for row in train]
        with (
            configured.context(lm=configured.lm or lm_of(judge)),
            Ledger(self.max_calls).open() as ledger,
        ):
            if settings.calibrates(judge.model().profile):
                judge = judge.with_probabilities()
            reflector, meta_judge = as_reflector(self.reflector), None
            if self.method == "rart":
                try:
                    meta_judge = checked(as_meta_judge(self.meta_judge, inputs), train)
                except BudgetSpent:
                    return Tuning(start, (), "budget")
            evaluator = Evaluator(judge, meta_judge)
            kind = form_for(judge, start, settings)
            if settings.form == "clauses" and kind is not Clauses:
                note("This judge cannot ask each clause alone, so its rubric is tuned whole.")
            if settings.form != "auto":
                start = replace(start, form="clauses" if kind is Clauses else "whole")
            guards = Guards(train, settings, self.rejected)
            found = Search(
                evaluator,
                proposer_for(reflector)(reflector, settings, self.rejected),
                kind(evaluator, guards, train, validation, settings),
                train,
                validation,
                settings,
                self.seed,
                ledger,
                self.on_round or (lambda _: None),
            ).run(start)
        off = self.method == "rart" and not meta_judge
        return replace(found, warnings=(*found.warnings, *[SWITCHED_OFF] * off))


def as_rows(
    examples: Iterable[Labelled], name: str, taken: set[str], judge: Judge | ProgramJudge
) -> list[Row]:
    """Checked rows. `taken` collects their ids, which two sets may not share.

    An example may use the program's own names for the verdict and the reason.
    """
    rows: list[Row] = []
    shape, parts = judge.shape, parts_of(judge)
    for position, example in enumerate(_records(examples)):
        place = f"{name}[{position}]"
        try:
            record = _shaped(example, shape, (parts.label, parts.reason))
            row = Row.model_validate({"id": place, "criterion": name} | record)
        except ValidationError as error:
            raise InputError(f"{place}: {explain(error)}. Correct the example.") from None
        except InputError as error:
            raise InputError(f"{place}: {error}. Correct the example.") from None
        if row.split == "test" and name != "testset":
            raise InputError(f"{place} is a test row, which no optimizer may see. Leave it out.")
        if row.id in taken:
            raise InputError(f"{place}: the id `{row.id}` is used twice. Give each row once.")
        taken.add(row.id)
        rows.append(row)
    require_both_labels(rows, name)
    return rows


def unseen(rows: Sequence[Row], seen: Iterable[Row], name: str, where: str) -> list[Row]:
    """The rows less those whose item is in `seen`, on which any figure would be too good."""
    items = {digest(row.packed) for row in seen}
    kept = [row for row in rows if digest(row.packed) not in items]
    if 2 * len(kept) < len(rows):
        raise InputError(
            f"{len(rows) - len(kept)} of the {len(rows)} rows of {name} are also in {where}, so "
            f"figures on them would be too good. Give {name} rows of its own."
        )
    if repeated := len(rows) - len(kept):
        note(f"{repeated} row(s) of {name} are left out, because they are also in {where}.")
        require_both_labels(kept, name)
    return kept


def _records(examples: Any) -> Iterable[dict[str, Any]]:
    if hasattr(examples, "notna"):
        examples = examples.astype(object).where(examples.notna(), None).to_dict("records")
    for example in examples:
        given: Any = example.stored() if isinstance(example, Row) else dict(example.items())
        yield {name: value for name, value in given.items() if value is not None}


def _shaped(record: dict[str, Any], shape: Shape, fields: Sequence[str | None]) -> dict[str, Any]:
    for ours, theirs in zip(("label", "rationale"), fields, strict=True):
        if ours not in record and theirs in record:
            record[ours] = record.pop(theirs)
    if "label" in record:
        record["label"] = label_on(shape.scale, record["label"]) or record["label"]
    for name in record.keys() & shape.inputs.names:
        record[name] = to_jsonable_python(record[name], fallback=_listed)
    return as_stored(record, shape.inputs) | {"rart_shape": shape}


def _listed(value: Any) -> Any:
    """A table's cell may hold one of NumPy's arrays or numbers."""
    return value.tolist() if hasattr(value, "tolist") else str(value)


# A row, a reason for failing it, and whether that is the person's.
_Pair = tuple[Row, str, bool]

_UNRELATED = ("The printer has run out of paper.", "The train to the coast leaves too early.")
_FOR_A_CUTOFF = 16
SWITCHED_OFF = (
    "The meta-judge took a rationale for an unrelated remark, or for another fault than itself. So "
    "reasons are not measured. Choose another model for [model.meta_judge]."
)


def checked(meta_judge: MetaJudge, train: Sequence[Row]) -> MetaJudge | None:
    """The meta-judge, with a cutoff if it needs help, or None if it is plainly wrong."""
    rows = sorted((row for row in train if row.explained), key=lambda row: digest(row.id))
    if meta_judge.model().profile.needs_help:
        meta_judge = _with_cutoff(meta_judge, rows)
    plain: list[_Pair] = []
    for row, unrelated in zip(rows, _UNRELATED, strict=False):
        plain += [(row, row.rationale, True), (row, unrelated, False)]
    answers = _answers(meta_judge, plain)
    for kind in (True, False):
        said = [found["agree"] for found, same in answers if same == kind]
        if said and kind not in said:
            return None
    return meta_judge


def _with_cutoff(meta_judge: MetaJudge, rows: Sequence[Row]) -> MetaJudge:
    """Two wordings of one complaint should agree, and two different complaints should not.

    A repeat of the same words is agreed with so surely that it would lift the cutoff too far.
    """
    rng, groups, pairs = Random(0), worded_alike(rows), list[_Pair]()
    varied = [group for group in groups if len(group.typical(2)) > 1]
    for at, group in enumerate(islice(cycle(varied or groups), _FOR_A_CUTOFF)):
        note, own = rng.choice(group.notes), {row.id for row in group.rows}
        said = {other.text for other in group.notes if other.row.rationale == note.row.rationale}
        alike = [other.text for other in group.typical(8) if other.text not in said]
        words = note.text.split()
        like = rng.choice(alike or [" ".join(words[: max(8, len(words) // 2)])])
        others = [row.rationale for g in groups for row in g.rows if row.id not in own]
        unlike = rng.choice(others) if others else _UNRELATED[at % len(_UNRELATED)]
        pairs += [(note.row, like, True), (note.row, unlike, False)]
    answers = _answers(meta_judge, pairs)
    same, chances = np.array([s for _, s in answers]), [f["probability"] for f, _ in answers]
    if None in chances or len(set(chances)) < 2 or same.all() or not same.any():
        return meta_judge
    meta_judge = meta_judge.copied()
    meta_judge.cutoff = chance(best_cut(same, np.array(list(map(log_odds, chances)))))
    return meta_judge


def _answers(meta_judge: MetaJudge, pairs: Sequence[_Pair]) -> list[tuple[dict[str, Any], bool]]:
    """Each usable reply, and what it should have said."""
    model = meta_judge.model()

    found = model.each(
        lambda pair: meta_judge.compare(model, *pair[:2]), pairs, "Trying the meta-judge", "pair"
    )
    return [
        (f, pair[2]) for f, pair in zip(found, pairs, strict=True) if not isinstance(f, Failure)
    ]
