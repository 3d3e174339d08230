import numpy as np
import pandas as pd
import pytest

import metabostat as ms
from metabostat.core.arrays import indicators
from metabostat.core.factors import entangled, find_factorial
from metabostat.models.structured import joint_decoder
from metabostat.models.structured.coding import code_design


def propranolol(ordinal=("dose", "time")):
    return find_factorial(ms.datasets.simulate_design().samples, "strain", ordinal)


def positions(levels, spacing=None):
    factor = find_factorial(pd.DataFrame({"x": levels}), None, {"x": spacing}).factors[0]
    return list(zip(factor.levels, factor.positions, strict=True))


def test_the_propranolol_design_gets_the_papers_codes():
    table = 6 * code_design(propranolol()).table
    assert table.shape == (27, 5)
    np.testing.assert_allclose(table.loc[("S2", "0.4", "10")], [0, 6, 0, 4, 1])
    np.testing.assert_allclose(np.unique(table["dose"]), [0, 2, 4, 6])
    np.testing.assert_allclose(np.unique(table["time"]), [0, 1, 6])


def test_even_spacing_and_block_weights():
    table = code_design(propranolol({"dose": None, "time": "even"}), block_weights={"time": 6}).table
    np.testing.assert_allclose(np.unique(table["time"]), [0, 3, 6])
    assert table["strain"].max(axis=None) == 1


@pytest.mark.parametrize(
    ("levels", "spacing", "expected"),
    [
        (["0.4 mg/mL", "0", "0.2mg/mL"], None, [("0", 0), ("0.2mg/mL", 0.2), ("0.4 mg/mL", 0.4)]),
        (["1 h", "10 min", "0 min"], None, [("0 min", 0), ("10 min", 10), ("1 h", 60)]),
        (["T10", "T2"], None, [("T2", 2), ("T10", 10)]),
        (["day -2", "day 1"], None, [("day -2", -2), ("day 1", 1)]),
        ([4.0, -2.0, 1e-5], None, [("-2", -2), ("1e-05", 1e-5), ("4", 4)]),
        (["–5 °C", "–80 °C"], None, [("–80 °C", -80), ("–5 °C", -5)]),
        ([True, False], None, [("False", 0), ("True", 1)]),
        (["high", "low"], ["low", "mid", "high"], [("low", 0), ("high", 2)]),
        (["control", "5 mM"], {"control": 0, "5 mM": 5}, [("control", 0), ("5 mM", 5)]),
        (pd.Categorical(["high", "low"], ["low", "high"], ordered=True), None, [("low", 0), ("high", 1)]),
    ],
)
def test_levels_as_people_type_them(levels, spacing, expected):
    assert positions(levels, spacing) == expected


@pytest.mark.parametrize(
    ("levels", "spacing", "message"),
    [
        (["low", "high"], None, "List them in order"),
        (["1 mM", "500 µM"], None, "not numbers in one unit"),
        (["0,2", "0,4"], None, "not numbers in one unit"),
        (["1-5", "6-10"], None, "not numbers in one unit"),
        (["day-2", "day-4"], None, "not numbers in one unit"),
        (["60 min", "1 h"], None, "same value"),
        (["low", "high"], ["low"], 'lack "high"'),
        (["a", "b"], {"a": 0, "b": "one"}, "must be a number"),
        ([1, 2], "log", "not known"),
        ([1, 1], None, "needs two levels"),
        ([1, 2, None], None, 'have no "x"'),
    ],
)
def test_unclear_levels_are_refused(levels, spacing, message):
    with pytest.raises(ms.InputError, match=message):
        positions(levels, spacing)


def test_decoding_takes_the_largest_column_and_the_nearest_code():
    coding = code_design(propranolol())
    response, Y = coding.responses[0], coding.table.to_numpy()
    to_reduced = np.linalg.lstsq(np.column_stack([Y, np.ones(27)]), response.reduced)[0]
    # The paper's example: on its scale of 0 to 6, a dose of 2.5 is D1 and a time of 0.8 is T1.
    reduced = np.array([[0.3, 0.2, 0.5, 2.5 / 6, 0.8 / 6, 1]]) @ to_reduced
    assert coding.decode(response, np.c_[reduced, [1]] @ response.decoder).tolist() == [[2, 1, 1]]


def test_interaction_blocks_hold_nothing_additive():
    design = propranolol()
    table = code_design(design, "joint").table
    additive = np.hstack([indicators(levels) for levels in design.cells.T])
    np.testing.assert_allclose(additive.T @ table["strain × dose"], 0, atol=1e-12)
    assert np.linalg.matrix_rank(table["strain × dose"], tol=1e-9) == 2 * 3


def test_nested_and_aliased_factors_are_found():
    sheet = pd.DataFrame({"line": list("aabbccdd"), "species": list("xxxxyyyy"), "diet": list("pqpqpqpq")})
    assert entangled(find_factorial(sheet, list(sheet), None)) == {"species": ["line"]}


def test_one_factor_shrinks_its_means_as_the_one_way_random_effects_model_does():
    rng = np.random.default_rng(0)
    design = find_factorial(pd.DataFrame({"a": np.repeat(list("pqrs"), 5)}), "a", None)
    X = rng.normal(size=(20, 30)) + rng.normal(size=(4, 30))[design.cell_of]
    means = X.reshape(4, 5, 30).mean(axis=1)
    within = ((X - means[design.cell_of]) ** 2).sum()
    kept = 1 - (within / 16) / (5 * ((means - means.mean(axis=0)) ** 2).sum() / 3)
    found = joint_decoder.blup_matrix(joint_decoder.effect_covariances(design), np.full(4, 5), means @ means.T, within)
    np.testing.assert_allclose(found, kept * np.eye(4) + (1 - kept) / 4, atol=1e-6)
