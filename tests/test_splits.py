"""Stratified splits for new rows."""

from collections import Counter
from random import Random

import pytest

from rart.data.criteria import Shape
from rart.data.rows import SPLITS, Row
from rart.data.sampling import sample
from rart.data.scales import Scale
from rart.data.splits import PICKED, picked_for_test, straddling, stratified, with_splits

SHARES = dict(zip(SPLITS, (0.5, 0.2, 0.3), strict=True))


def made(labels, name="row", **more):
    fields = {"criterion": "tone", "output": "text", **more}
    return [
        Row(**{"id": f"{name} {n}", "context": f"{name} {n}", "label": label, **fields})
        for n, label in enumerate(labels)
    ]


def worst_miss(rows):
    held = Counter((row.criterion, row.label, row.split) for row in rows)
    sizes = Counter((row.criterion, row.label) for row in rows)
    return max(abs(held[*k, s] - n * SHARES[s]) for k, n in sizes.items() for s in SPLITS)


@pytest.mark.parametrize("step", [1, 7, 50])
def test_each_label_is_shared_out_however_the_rows_arrive_and_none_moves(step):
    for seed in range(10):
        rows, stored = made(Random(seed).sample(["FAIL"] * 8 + ["PASS"] * 42, 50), seed), []
        for at in range(0, 50, step):
            grown = stratified(stored + rows[at : at + step])
            assert grown[:at] == stored
            stored = grown
        assert worst_miss(stored) < 1
        assert min(Counter((row.label, row.split) for row in stored).values()) >= 2


def test_grades_and_several_criteria_are_stratified_with_families_kept_whole():
    scale = Scale.of(["Bad", "Fair", "Good"])
    for seed in range(10):
        dice = Random(seed)
        rows = made(dice.choices(["FAIL", "PASS"], [1, 4], k=90), seed)
        grades = dice.choices(scale.labels, [1, 2, 5], k=90)
        rows += made(grades, seed, criterion="right", rart_shape=Shape(scale=scale))
        rows += made(dice.choices(["FAIL", "PASS"], k=30), seed, criterion="cost")
        placed = stratified(rows)
        assert not straddling(placed) and worst_miss(placed) <= 3
        assert stratified(rows[::-1]) == placed[::-1]


def test_the_test_split_does_not_follow_the_order_of_the_file():
    places = [
        at
        for seed in range(40)
        for at, row in enumerate(stratified(made(["PASS"] * 10, seed)))
        if row.split == "test"
    ]
    assert set(places) == set(range(10))


def test_a_benchmark_that_was_split_unevenly_still_gives_new_rows_to_every_split():
    stored = made(["PASS"] * 500, "old", split="train")
    new = Counter(row.split for row in stratified(stored + made(["PASS"] * 100))[500:])
    assert all(abs(new[split] - 100 * SHARES[split]) <= 4 for split in SPLITS)


def test_picked_rows_and_their_relatives_stay_out_of_test_and_random_rows_fill_it():
    picked = made(["FAIL", "PASS"] * 14, source=PICKED)
    relatives = made(["PASS"] * 28, criterion="cost")
    placed = stratified(picked + relatives + made(["FAIL", "PASS", "PASS"] * 4, "random"))
    assert {row.split for row in placed[:56]} == {"train", "validation"}
    assert {row.split for row in placed[56:]} == {"test"}
    assert "test" not in {row.split for row in with_splits(picked)}


def test_a_picked_relative_of_a_test_row_is_found():
    picked = made(["FAIL"] * 3, source=PICKED)
    assert picked_for_test(made(["PASS"], criterion="cost", split="test") + picked) == picked[:1]


def test_rows_with_no_stored_split_keep_the_one_that_their_hash_gives():
    found = "".join(row.split[:2] for row in with_splits(made(["PASS"] * 12)))
    assert found == "vatevatrtetetrtetrtetetr"


def test_a_sample_reaches_every_large_group_and_keeps_small_ones_whole():
    def grouped(size, count):
        labels = ["PASS", "FAIL"] * (size // 2)
        return [row for n in range(count) for row in made(labels, f"g{n}", group=f"g{n}")]

    large = Counter(row.group for row in sample(grouped(50, 5), 60, 0))
    assert len(large) == 5 and max(large.values()) <= 18 and large.total() == 60
    assert set(Counter(row.group for row in sample(grouped(4, 50), 60, 0)).values()) == {4}
