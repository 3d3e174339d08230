from itertools import product

import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from metabostat.core.factors import find_factorial
from metabostat.design.design import Design
from metabostat.design.factor_splits import FactorShuffle, HoldOut


def design_of(rows):
    sheet = pd.DataFrame(rows, columns=["a", "b", "unit"])
    return find_factorial(sheet, ["a", "b"], None), pd.factorize(sheet["unit"])[0]


def shuffle_of(design, units, factor):
    rows = np.arange(len(units))
    return FactorShuffle(design, Design.of_rows(pd.Index(rows), rows, units), factor)


def crossed(counts):
    cells = [cell for cell, count in zip(product(range(2), range(3)), counts, strict=True) for _ in range(count)]
    return design_of([(*cell, unit) for unit, cell in enumerate(cells)])


def over_time(injections=1):
    return design_of([(unit % 2, time, unit) for unit in range(8) for time in range(3) for _ in range(injections)])


@given(st.lists(st.integers(2, 5), min_size=6, max_size=6), st.integers(0, 99))
def test_each_split_holds_one_replicate_of_every_cell_and_each_gets_its_turn(counts, seed):
    design, units = crossed(counts)
    tests = HoldOut(design, units).draw(60, np.random.default_rng(seed))
    assert all(sorted(design.cell_of[test]) == list(range(6)) for test in tests)
    np.testing.assert_array_equal(tests.sum(axis=0), 60 // np.array(counts)[design.cell_of])


def test_subjects_are_held_out_whole():
    design, units = over_time()
    hold_out = HoldOut(design, units)
    assert hold_out.scheme == "subject"
    for test in hold_out.draw(10, np.random.default_rng(0)):
        assert sorted(design.cell_of[test]) == list(range(6))
        assert not set(units[test]) & set(units[~test])


def test_a_lone_replicate_stays_in_training_and_many_give_folds():
    tests = HoldOut(*crossed([1, 3, 3, 3, 3, 3])).draw(9, np.random.default_rng(0))
    assert tests.any(axis=0).tolist() == [False] + [True] * 15
    hold_out = HoldOut(*crossed([1, 1, 2, 1, 1, 1]))
    assert hold_out.scheme == "k-fold"
    assert (hold_out.draw(10, np.random.default_rng(0)).sum(axis=0) == 2).all()


@given(st.lists(st.integers(1, 4), min_size=6, max_size=6), st.integers(0, 1), st.integers(0, 99))
def test_a_shuffle_keeps_the_other_factor_and_every_cell_count(counts, factor, seed):
    design, units = crossed(counts)
    cell_of = shuffle_of(design, units, factor).draw(1, np.random.default_rng(seed))[0]
    np.testing.assert_array_equal(design.cells[cell_of, 1 - factor], design.codes[:, 1 - factor])
    np.testing.assert_array_equal(np.bincount(cell_of), counts)


def test_between_factors_move_by_subject_and_within_factors_inside_it():
    (design, units), rng = over_time(injections=2), np.random.default_rng(0)
    between, within = (shuffle_of(design, units, factor) for factor in (0, 1))
    groups = design.cells[between.draw(700, rng), 0].reshape(700, 8, 6)
    assert (groups == groups[:, :, :1]).all()
    assert len(np.unique(groups, axis=0)) == 70
    times = design.cells[within.draw(1, rng)[0], 1].reshape(8, 3, 2)
    assert (np.sort(times, axis=1) == np.arange(3)[:, None]).all()
    assert (times[:, :, 0] == times[:, :, 1]).all()
    assert (times[:, :, 0] != np.arange(3)).any()


def test_a_crossover_swaps_whole_visits():
    design, units = design_of(
        [(treatment, time, unit) for unit, treatment, time in product(range(4), (0, 1), range(3))]
    )
    drawn = design.cells[shuffle_of(design, units, 0).draw(200, np.random.default_rng(0)), 0].reshape(200, 4, 2, 3)
    assert (drawn == drawn[..., :1]).all()
    assert (drawn.sum(axis=2) == 1).all()
    assert len(np.unique(drawn, axis=0)) == 2**4


def test_subjects_with_missing_visits_still_swap_groups():
    design, units = design_of([(unit % 2, time, unit) for unit in range(6) for time in range(6) if time != unit])
    assert len(np.unique(shuffle_of(design, units, 0).draw(400, np.random.default_rng(0)), axis=0)) == 20
