"""What a tune will work on, checked before any call is made, and what it may cost."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

from ..data.drafted import drafted_from
from ..data.errors import InputError
from ..data.files import to_json
from ..data.folds import Families, Fold
from ..data.progress import note
from ..data.rows import SPLITS, Row
from ..data.sampling import require_both_labels, sample, shuffled
from ..data.settings import TuneSettings
from ..data.splits import is_picked, straddling
from ..lifecycle.workspace import Workspace
from ..models.model import Messages, estimate_tokens
from ..optimizers.edits import Draft, replay
from ..optimizers.faults import MAX_TYPES
from ..optimizers.plan import Plan as Plan
from ..optimizers.proposals import focus_tokens
from ..optimizers.teleprompter import Method
from ..optimizers.wordings import FITTING_ROWS
from ..programs.clauses import standalone
from .serving import REPLY_TOKENS, prompt_tokens, serving, takes_clauses

_FEW_GROUPS = 6
_USUAL_CLAUSE = "Fail an output that has a fault which takes about this many words to name."


def plan_tune(
    space: Workspace,
    criterion: str,
    method: Method,
    seed: int,
    settings: TuneSettings,
    from_version: int | None = None,
    *,
    cross_validate: bool = True,
) -> Plan:
    """A tune starts from today's guideline, with the approved version's tuned edits on top.

    With `cross_validate` off, the stored splits are used however small, or else refused.
    """
    guideline, everything = space.project.guideline(criterion), space.rows(criterion)
    stored = {split: [row for row in everything if row.split == split] for split in SPLITS}
    few = len(everything) < settings.cross_validate_under or not can_learn(*stored.values())
    if not cross_validate:
        for split, rows in stored.items():
            require_both_labels(rows, f"The {split} split of `{criterion}`")
    if mixed := straddling(everything):
        ids = {everything[at].split: everything[at].id for at in mixed[0]}
        raise InputError(
            f"{space.project.labels}: rows that share a context or group lie in several splits "
            f"({to_json(ids)}), which would leak into the test. Give them one `split`."
        )
    if bare := sum(row.label == "FAIL" and not row.explained for row in everything):
        note(f"{criterion}: {bare} FAIL row(s) have no rationale, and count in label metrics only.")
    versions = space.versions(criterion, update=False)
    base = versions.get(from_version) if from_version else versions.approved()
    start, _ = replay(guideline, base.changes if base else ())
    if base and base.guideline == guideline:
        start = Draft(base.judge.rubric, base.changes)
    if base and base.judge.checks:
        same = settings.calibrate and base.judge.model == space.pool.model("judge").model
        start = replace(start, form="clauses", cutoffs=base.judge.cutoffs if same else {})
    train = sample(stored["train"], settings.train_rows, seed)
    validation = sample(stored["validation"], settings.validation_rows, seed)
    # Not the run's seed, so that all runs are measured on the same rows.
    test = sample(stored["test"], settings.test_rows, 0)
    if 3 * (groups := len({row.cluster for row in test})) < len(test) and groups < _FEW_GROUPS:
        note(
            f"{criterion}: the {len(test)} test rows share only {groups} group(s) or context(s), "
            "so the intervals will be wide. Rows from other groups would narrow them most."
        )
    plan = Plan(criterion, method, seed, settings, guideline, start, train, validation, test)
    return _with_folds(space, plan) if few and cross_validate else plan


def can_learn(*sets: Sequence[Row]) -> bool:
    """Whether each set of rows has enough of each label for a search."""
    try:
        for rows in sets:
            require_both_labels(rows, "")
    except InputError:
        return False
    return True


def _with_folds(space: Workspace, plan: Plan) -> Plan:
    """The search learns from all but the test rows, and each fold from those less its own."""
    criterion, settings, seed = plan.criterion, plan.settings, plan.seed
    learnable = shuffled([row for row in space.rows(criterion) if row.split != "test"], seed)
    require_both_labels(learnable, f"Outside its test split, `{criterion}`")
    related, read = Families(space.benchmark), drafted_from(space.project, criterion)
    random = [row for row in learnable if not is_picked(row)]
    scored = [row for row in random if row.id not in read]

    def capped(fold: Fold) -> Fold:
        train = sample(fold.train, settings.train_rows, seed)
        return Fold(train, sample(fold.validation, settings.validation_rows, seed), fold.scored)

    whole = capped(Fold(*related.for_search(learnable, seed), plan.test))
    if not can_learn(whole.train, whole.validation):
        whole = capped(Fold(learnable, learnable, plan.test))
    return replace(
        plan,
        train=whole.train,
        validation=whole.validation,
        cross_validated=True,
        folds=tuple(map(capped, related.folds(learnable, scored, settings.folds, seed))),
        picked=len(learnable) - len(random),
        drafted=len(random) - len(scored),
    )


def estimate(space: Workspace, plan: Plan, max_calls: int | None) -> dict[str, Any]:
    """Calls, tokens and cost by role, if every round runs in full and nothing is cached.

    Each fold counts as a search of its own, less the guideline's verdicts, which all of them share.
    """
    judge, meta_judge = space.judge(plan.start.rubric, plan.criterion), space.meta_judge()
    rounds, frozen = plan.settings.max_rounds, judge.freeze()
    alone = plan.settings.form != "whole" and takes_clauses(space, plan.criterion)
    form = plan.settings.form if alone and plan.settings.form != "auto" else plan.start.form
    # Asked alone, a clause is paid for once on each row, and a round brings about two more.
    tried = plan.clauses + 2 * rounds
    searched: list[tuple[Sequence[Row], int]] = []
    checked: list[tuple[Sequence[Row], int]] = []
    measured: list[tuple[Sequence[Row], int]] = []
    for at, fold in enumerate([Fold(plan.train, plan.validation, plan.test), *plan.folds]):
        chosen_on = {row.id for row in fold.validation}
        train = [row for row in fold.train if row.id not in chosen_on]
        searched += [(fold.validation, rounds + (not at)), (train, rounds)]
        checked += [(train[:FITTING_ROWS], tried), (fold.validation, tried)] * alone
        checked += [(fold.scored, plan.clauses)] * alone
        measured += [(fold.scored, 1 + (not at))]
    compared = [*measured, *(searched if plan.method == "rart" else [])]
    # About one clause is added in each round, so the mean prompt has half of them.
    growth = min(15 * rounds, plan.settings.max_rubric_characters // 4)

    one_clause = space.frozen(Draft(_USUAL_CLAUSE, form="clauses"))
    reflections = rounds * (1 + (alone and form == "whole"))
    reflections += MAX_TYPES * (rounds > 0 and plan.method == "rart")
    reflections *= 1 + len(plan.folds)

    def asked_of_meta_judge(row: Row) -> Messages:
        reasons = {"human_reason": row.rationale, "judge_reason": row.rationale}
        return meta_judge.messages(context=row.context, output=row.output, **reasons)

    reflection = focus_tokens(plan.settings, space.reflector().model()) * 3 // 2 + 350
    requests = {
        "judge": [
            (prompt_tokens(frozen.messages(row.context, row.output)) + growth, times)
            for rows, times in [*measured, *searched * (form == "whole")]
            for row in rows
        ]
        + [
            (prompt_tokens(one_clause.requests(row.context, row.output)[0]), times)
            for rows, times in checked
            for row in rows
        ],
        "meta_judge": [
            (prompt_tokens(asked_of_meta_judge(row)), times)
            for rows, times in compared
            for row in rows
            if row.explained
        ],
        "reflector": [(reflection + estimate_tokens(plan.start.rubric) + growth, reflections)],
    }
    total = sum(times for each in requests.values() for _, times in each)
    share = min(1, max_calls / total) if max_calls is not None else 1
    used: dict[str, dict[str, Any]] = {}
    for module in (judge, meta_judge, space.reflector()):
        calls = int(share * sum(times for _, times in requests[module.role]))
        read = int(share * sum(tokens * times for tokens, times in requests[module.role]))
        written = calls * REPLY_TOKENS[module.role]
        cost = module.model().endpoint.cost(read, written)
        used[module.role] = {
            "calls": calls,
            "input_tokens": read,
            "output_tokens": written,
            "cost": cost,
        }
    added = range(plan.clauses - len(standalone(plan.start.rubric)))
    grown = Draft("\n\n".join([plan.start.rubric, *(f"{_USUAL_CLAUSE} ({n})" for n in added)]))
    return {
        "calls": {role: each["calls"] for role, each in used.items()},
        "usage": used,
        "folds": len(plan.folds),
        "serving": {form: asdict(cost) for form, cost in serving(space, grown, plan.train).items()},
    }
