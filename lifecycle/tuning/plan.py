"""What a tune will work on, checked before any call is made."""

from dataclasses import replace

from ...data.errors import InputError
from ...data.files import to_json
from ...data.folds import Families, Fold
from ...data.progress import note
from ...data.project import drafted_from
from ...data.rows import SPLITS
from ...data.sampling import can_learn, require_both_labels, sample, shuffled
from ...data.settings import TuneSettings
from ...data.splits import is_picked, straddling
from ...optimizers.edits import Draft, replay
from ...optimizers.record import Plan
from ..workspace import Workspace

_FEW_GROUPS = 6


def plan_tune(
    space: Workspace,
    criterion: str,
    method: str,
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
    if not cross_validate:
        for split, rows in stored.items():
            require_both_labels(rows, f"The {split} split of `{criterion}`")
    if mixed := straddling(everything):
        ids = {everything[at].split: everything[at].id for at in mixed[0]}
        raise InputError(
            f"{space.project.labels}: rows that share a context or group lie in several splits "
            f"({to_json(ids)}), which would leak into the test. Give them one `split`."
        )
    warnings: list[str] = []
    if bare := sum(row.label == "FAIL" and not row.explained for row in everything):
        warnings.append(f"{bare} FAIL row(s) have no rationale, and count in label metrics only.")
    versions = space.versions(criterion, update=False)
    base = versions.get(from_version) if from_version else versions.approved()
    start, _ = replay(guideline, base.changes if base else ())
    if base and base.guideline == guideline:
        start = Draft(base.judge.rubric, base.changes)
    if base and base.judge.checks:
        model = space.pool.model("judge")
        same = settings.calibrates(model.profile) and base.judge.model == model.model
        start = replace(start, form="clauses", cutoffs=base.judge.cutoffs if same else {})
    train, validation = stored["train"], stored["validation"]
    if cross_validate:
        learnable = shuffled([*train, *validation], seed)
        require_both_labels(learnable, f"Outside its test split, `{criterion}`")
        train, validation = Families(space.benchmark).for_search(learnable, seed)
        require_both_labels(validation, f"Among people's labels, `{criterion}`")
    train = sample(train, settings.train_rows, seed)
    validation = sample(validation, settings.validation_rows, seed)
    # Not the run's seed, so that all runs are measured on the same rows.
    test = sample(stored["test"], settings.test_rows, 0)
    if 3 * (groups := len({row.cluster for row in test})) < len(test) and groups < _FEW_GROUPS:
        warnings.append(
            f"The {len(test)} test rows share only {groups} group(s) or context(s), "
            "so the intervals will be wide. Rows from other groups would narrow them most."
        )
    plan = Plan(criterion, method, seed, settings, guideline, start, train, validation, test)
    plan = replace(plan, warnings=tuple(warnings))
    for warning in warnings:
        note(f"{criterion}: {warning}")
    few = len(everything) < settings.cross_validate_under or not can_learn(stored["test"])
    return _with_folds(space, plan) if few and cross_validate else plan


def _with_folds(space: Workspace, plan: Plan) -> Plan:
    """Each fold learns from all but the test rows and its own."""
    criterion, settings, seed = plan.criterion, plan.settings, plan.seed
    learnable = shuffled([row for row in space.rows(criterion) if row.split != "test"], seed)
    related, read = Families(space.benchmark), drafted_from(space.project, criterion)
    random = [row for row in learnable if not (is_picked(row) or row.by_model)]
    scored = [row for row in random if row.id not in read]

    def capped(fold: Fold) -> Fold:
        train = sample(fold.train, settings.train_rows, seed)
        return Fold(train, sample(fold.validation, settings.validation_rows, seed), fold.scored)

    return replace(
        plan,
        cross_validated=True,
        folds=tuple(map(capped, related.folds(learnable, scored, settings.folds, seed))),
        picked=len(learnable) - len(random),
        drafted=len(random) - len(scored),
    )
