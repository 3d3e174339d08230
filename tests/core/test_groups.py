"""Naming, pooling and refusing groups."""

import numpy as np
import pandas as pd
import pytest

import metabostat as ms
from metabostat.core.groups import find_groups


def study_with(labels):
    values = np.random.default_rng(0).normal(12, 1, (len(labels), 3))
    return ms.Study(pd.DataFrame(values), pd.DataFrame({"g": labels}), intensity_scale="log2")


STAGES = study_with(["healthy", "benign", "early", "late"] * 3)


@pytest.mark.parametrize(
    ("reference", "case", "sizes"),
    [
        (["healthy", "benign"], "late", {"benign + healthy": 6, "late": 3}),
        ("healthy", ("early", "late"), {"healthy": 3, "early + late": 6}),
        (None, {"benign", "early", "late"}, {"healthy": 3, "benign + early + late": 9}),
        (["late", "early"], None, {"early + late": 6, "benign": 3, "healthy": 3}),
        (["late"], np.array(["early"]), {"late": 3, "early": 3}),
    ],
)
def test_a_list_of_groups_is_pooled(reference, case, sizes):
    groups = find_groups(STAGES, "g", reference, case, allow_many=True)
    assert groups.levels == tuple(sizes)
    assert groups.labels.value_counts().to_dict() == sizes
    assert len(groups.left_out) == 12 - sum(sizes.values())


@pytest.mark.parametrize(
    ("reference", "case", "message"),
    [
        (["healthy", "benign"], ["benign", "late"], 'both "benign"'),
        (["healthy", "bening"], "late", 'reference "bening" is not a group'),
        ([], "late", "empty list"),
        (["healthy", "benign", "early", "late"], None, "none to compare"),
    ],
)
def test_mistakes_in_pooling_are_named(reference, case, message):
    with pytest.raises(ms.InputError, match=message):
        find_groups(STAGES, "g", reference, case)


@pytest.mark.parametrize("values", [np.linspace(18, 31, 6), np.arange(200) % 40, [*range(12), *range(11)]])
def test_a_quantity_is_not_taken_for_groups(values):
    with pytest.raises(ms.InputError, match='outcome="g"'):
        find_groups(study_with(values), "g", allow_many=True)


def test_doses_are_groups():
    assert find_groups(study_with([0, 0.5, 10, 2] * 3), "g", allow_many=True).levels == ("0", "0.5", "2", "10")
