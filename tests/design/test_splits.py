"""Folds, shuffles and resamples keep subjects whole and ignore row order."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import GroupKFold, RepeatedStratifiedKFold, ShuffleSplit

import metabostat as ms
from metabostat.design import splits
from metabostat.design.null_scheme import NullScheme


def unrestricted(codes, units=None):
    return NullScheme(codes, np.arange(len(codes)) if units is None else units, np.zeros_like(codes))


@st.composite
def designs(draw):
    """Units of one to three rows, each in one of two classes."""
    sizes = [draw(st.lists(st.integers(1, 3), min_size=2, max_size=12)) for _ in range(2)]
    units = np.repeat(np.arange(len(sizes[0]) + len(sizes[1])), sizes[0] + sizes[1])
    return units, (units >= len(sizes[0])).astype(int), np.random.default_rng(draw(st.integers(0, 99)))


@given(designs(), st.integers(2, 7))
def test_every_fold_holds_both_classes_and_whole_units(design, n_folds):
    units, y, rng = design
    folds = splits.stratified_folds(units, y, n_folds, rng)
    assert (pd.Series(folds).groupby(units).nunique() == 1).all()
    assert (pd.Series(y).groupby(folds).nunique() == 2).all()
    assert folds.max() + 1 == min(n_folds, *pd.Series(units).groupby(y).nunique())


@given(designs())
def test_shuffles_move_labels_by_subject_inside_their_block(design):
    units, y, rng = design
    folds, first = splits.stratified_folds(units, y, 3, rng), np.unique(units, return_index=True)[1]
    for shuffled in y[unrestricted(y, units).within(folds).draw(5, rng)]:
        assert (shuffled == shuffled[first][units]).all()
        assert (np.bincount(folds[first], shuffled[first]) == np.bincount(folds[first], y[first])).all()


def test_a_within_subject_factor_is_shuffled_inside_each_subject():
    units, y = np.repeat(np.arange(6), 2), np.tile([0, 1], 6)
    shuffled = y[unrestricted(y, units).draw(2000, np.random.default_rng(0))]
    assert (shuffled.reshape(-1, 6, 2).sum(axis=2) == 1).all()
    assert len(np.unique(shuffled, axis=0)) == unrestricted(y, units).n_arrangements == 2**6


def test_repeat_injections_of_a_visit_move_together():
    units, y = np.repeat(np.arange(3), 6), np.tile(np.repeat([0, 1], 3), 3)
    shuffled = y[unrestricted(y, units).draw(200, np.random.default_rng(0))]
    assert not np.ptp(shuffled.reshape(-1, 6, 3), axis=2).any()
    assert len(np.unique(shuffled, axis=0)) == unrestricted(y, units).n_arrangements == 8
    assert unrestricted(y, units).smallest_p == 0.25


def test_ties_in_a_coarse_feature_are_not_copies():
    rng = np.random.default_rng(0)
    assert splits.unit_codes(rng.normal(size=(100, 2)).round()).max() == 99
    assert splits.unit_codes(np.tile(rng.normal(size=(50, 3)), (2, 1))).max() == 49


def test_quantile_normalised_rows_have_an_order():
    rng = np.random.default_rng(0)
    X, order = np.array([rng.permutation(50) ** 0.5 for _ in range(20)]), rng.permutation(20)
    assert (splits.unit_codes(X[order, ::-1]) == splits.unit_codes(X)[order]).all()


def test_the_count_of_shuffles_and_the_smallest_p_match_enumeration():
    assert unrestricted(np.array([0, 0, 0, 1, 1, 2])).n_arrangements == len(set(permutations("aaabbc")))
    assert unrestricted(np.repeat([0, 1], 3)).smallest_p == pytest.approx(2 / 20)
    assert unrestricted(np.repeat([0, 1], [3, 4])).smallest_p == pytest.approx(1 / 35)


@given(designs())
def test_resamples_take_whole_units_and_keep_each_class_size(design):
    units, y, rng = design
    first = np.unique(units, return_index=True)[1]
    copies = splits.bootstrap_counts(units, y, rng)
    assert (copies == copies[first][units]).all()
    assert (np.bincount(y[first], copies[first]) == np.bincount(y[first])).all()
    left, right = splits.complementary_halves(units, y, [rng])
    assert not (left & right).any()
    for half in (left, right):
        assert (np.bincount(y[first], half[first]) == np.bincount(y[first]) // 2).all()


@pytest.mark.parametrize("labelled", [True, False])
def test_units_join_subjects_with_identical_rows_in_any_order(labelled):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(8, 5)), list("abcdefgh"))
    table.loc["a", 0] = np.nan
    table.loc["h"] = table.loc["a"]
    subjects, order = np.array([0, 0, 1, 2, 3, 4, 5, 6]), rng.permutation(8)
    given_as = (lambda frame: frame) if labelled else np.asarray
    units = splits.unit_codes(given_as(table), subjects)
    assert units[0] == units[1] == units[7]
    assert units.max() == 5
    assert (splits.unit_codes(given_as(table.iloc[order, ::-1]), subjects[order]) == units[order]).all()


def test_a_splitter_gives_one_partition_per_repeat_and_must_cover_every_row():
    X, y = np.eye(12), np.repeat([0, 1], 6)
    cv = RepeatedStratifiedKFold(n_splits=3, n_repeats=2, random_state=0)
    found = splits.partitions(cv, X, y, np.arange(12), 0)
    held = [np.flatnonzero(labels == fold).tolist() for labels in found for fold in range(3)]
    assert held == [test.tolist() for _, test in cv.split(X, y)]
    with pytest.raises(ms.InputError, match="once per repeat"):
        splits.partitions(ShuffleSplit(3, random_state=0), X, y, np.arange(12), 0)


def test_a_splitter_is_given_the_units_whatever_its_class_is_called():
    class BySubject(GroupKFold):
        pass

    units = np.repeat(np.arange(6), 2)
    (folds,) = splits.partitions(BySubject(3), np.eye(12), None, units, 0)
    assert (folds[::2] == folds[1::2]).all()


def test_labels_with_other_ids_are_refused_by_name():
    with pytest.raises(ms.InputError, match='lacks "b"'):
        splits.align(pd.Series([1, 2], ["a", "x"]), pd.DataFrame(np.eye(2), ["a", "b"]), "y")


def test_many_levels_do_not_overflow():
    assert unrestricted(np.arange(200)).smallest_p == 1
    assert unrestricted(np.arange(400) // 2).smallest_p < 1e-200
