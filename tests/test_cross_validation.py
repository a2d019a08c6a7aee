"""Tuning on few labels."""

from collections import Counter
from dataclasses import replace

import pytest
import scripted
from scripted import FAULTS, SEED, rule

from rart.data.errors import InputError
from rart.data.folds import FEWEST_FOR_VALIDATION
from rart.data.project import Project, record_drafted
from rart.data.splits import PICKED
from rart.lifecycle.tuning.cross_validation import cross_validate, labels_to_settle
from rart.lifecycle.tuning.estimate import estimate
from rart.lifecycle.tuning.plan import plan_tune
from rart.lifecycle.workspace import Workspace
from rart.metrics.intervals import Difference
from rart.models.ledger import Ledger
from rart.optimizers.edits import Change, Draft
from rart.optimizers.record import Tuning

FEW = "cross_validate_under = 150"
COMPLETE = Draft("\n".join(f"- {rule(fault)}" for fault in FAULTS))


@pytest.fixture
def planned(project):
    opened = []

    def plan(rows=None, tune=FEW, **options):
        project.settings(tune=tune)
        project.rows(rows or scripted.rows())
        opened.append(space := Workspace(Project.open(project.root)))
        return space, plan_tune(space, "tone", "rart", 0, space.settings.tune, **options)

    yield plan
    for space in opened:
        space.__exit__()


def ids(rows):
    return {row.id for row in rows}


def finding(draft):
    return lambda plan: Tuning(draft, (), "targets")


@pytest.mark.parametrize(
    ("groups", "sizes"), [((6, 15, 6), (12, 30)), ((42, 6, 6), (64, 32)), ((6, 6, 6), (24, 24))]
)
def test_too_few_validation_rows_are_dealt_again_or_shared_with_training(planned, groups, sizes):
    _, plan = planned(scripted.rows(groups=groups), tune="")
    assert (len(plan.train), len(plan.validation)) == sizes and not plan.folds
    assert not any(row.split == "test" for row in plan.train + plan.validation)


def test_by_default_folds_measure_a_tune_only_if_the_test_split_cannot(planned):
    assert not planned(tune="cross_validate_under = 36")[1].cross_validated
    assert planned(scripted.rows(groups=(6, 6, 1)), tune="")[1].cross_validated
    lacking = scripted.rows(groups=(6, 1, 6))
    with pytest.raises(InputError, match="The validation split"):
        planned(lacking, cross_validate=False)
    with pytest.raises(InputError, match="Outside its test split"):
        planned(scripted.rows(groups=(1, 0, 6)))


@pytest.mark.parametrize("groups", [(6, 6, 6), (2, 0, 0), (60, 0, 1)])
def test_each_row_is_scored_once_by_a_search_that_saw_no_relative_and_no_test_row(planned, groups):
    rows = scripted.rows(groups=groups)
    # Only another criterion's rows show that the first two scenes are related.
    joined = [row | {"criterion": "cost", "group": "both"} for row in rows[:4]]
    space, plan = planned(rows + joined)
    others = {row["id"] for row in rows if row["split"] != "test"}
    assert ids(plan.train + plan.validation) == others
    assert (plan.train == plan.validation) == (len(others) < 3 * FEWEST_FOR_VALIDATION)
    assert Counter(row.id for fold in plan.folds for row in fold.scored) == Counter(others)
    for fold in plan.folds:
        assert ids(fold.train + fold.validation) == others - ids(fold.scored)
        assert not {r.context for r in fold.scored} & {r.context for r in fold.train}
        assert len(ids(fold.scored) & {row["id"] for row in joined}) in (0, 4)
    assert cross_validate(space, replace(plan, folds=plan.folds[:1]), COMPLETE, finding(COMPLETE)).n


def test_a_search_that_learns_its_rows_by_heart_shows_no_gain(planned):
    rows = [
        row | {"output": f"#own{n}", "rationale": f"it has #own{n}"}
        for n, row in enumerate(scripted.rows())
    ]
    space, plan = planned(rows)

    def by_heart(plan):
        failed = [row.output[1:] for row in plan.train + plan.test if row.label == "FAIL"]
        return Tuning(Draft("\n".join(f"- {rule(each)}" for each in failed)), (), "targets")

    found = cross_validate(space, plan, by_heart(replace(plan, test=[])).best, by_heart)
    assert (found.n, found.changed, found.after["specificity"].value) == (36, 5, 0)
    assert found.answer.startswith("Tuning changed no verdict on 36 rows")


def test_a_clear_gain_is_called_one_and_an_unclear_one_says_how_many_labels_it_needs(planned):
    space, plan = planned()
    clear = cross_validate(space, plan, COMPLETE, finding(COMPLETE))
    assert clear.gain["specificity"].value == pytest.approx(2 / 3) and clear.more_labels is None
    assert clear.answer.startswith("As a method, tuning beat the guideline on 36 rows")
    unclear = cross_validate(space, plan, COMPLETE, finding(Draft(SEED)))
    assert unclear.answer.startswith("36 rows cannot show") and unclear.changed == 0
    assert f"About {unclear.more_labels} more labels" in unclear.notes[-1]


def test_the_labels_needed_follow_the_usual_sample_size():
    # A standard error of 0.1 on 50 rows, and (1.96 + 0.84)^2 * 50 = 392 rows to show 0.1.
    assert labels_to_settle(Difference(0.1, -0.096, 0.296, 0.3), 50) == 350


def test_picked_and_drafted_rows_are_learned_from_and_never_scored(planned, project):
    rows = [r | {"source": PICKED} if r["split"] == "train" else r for r in scripted.rows()]
    record_drafted(Project.open(project.root), "tone", ["validation-0-f", "validation-0-p"])
    space, plan = planned(rows)
    assert len(plan.train) == 24
    found = cross_validate(space, plan, COMPLETE, finding(COMPLETE))
    assert (found.n, found.picked, found.drafted) == (22, 12, 2)
    space, plan = planned(rows[:12])
    found = cross_validate(space, plan, COMPLETE, None)
    assert found.answer.startswith("No row can measure") and "--random 1" in found.notes[-1]


def test_folds_start_from_the_guideline_since_a_tuned_version_has_seen_their_rows(planned):
    space, plan = planned()
    plan = replace(plan, start=plan.start.apply(Change("add", "", rule("price"))))
    found = cross_validate(space, plan, plan.start, lambda fold: Tuning(fold.start, (), "targets"))
    assert found.changed == 0 and found.before["specificity"].value == pytest.approx(1 / 3)
    assert any("started from a tuned version" in line for line in found.notes)


def test_a_spent_budget_gives_no_figures(planned):
    space, plan = planned()
    cut = cross_validate(space, plan, COMPLETE, lambda fold: Tuning(fold.start, (), "budget"))
    with Ledger(3).open():
        capped = cross_validate(space, plan, COMPLETE, finding(COMPLETE))
    assert cut.unfinished and capped.unfinished and cut.gain is capped.gain is None


def test_a_dry_run_counts_the_folds(planned):
    space, plan = planned(tune=f"{FEW}\nfolds = 3")
    whole, alone = (estimate(space, p, None) for p in (plan, replace(plan, folds=())))
    assert whole.folds == 3
    assert whole.usage["reflector"].calls == 4 * alone.usage["reflector"].calls
    assert whole.usage["judge"].calls > 2 * alone.usage["judge"].calls
