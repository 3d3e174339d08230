import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats

import metabostat as ms


def inspected(values, **columns):
    ids = [f"s{number:03d}" for number in range(len(values))]
    return ms.inspect(ms.Study(pd.DataFrame(20 + values, ids), pd.DataFrame(columns, ids), intensity_scale="log2"))


def test_shares_are_adjusted_r2_and_components_are_the_svds():
    rng, age = np.random.default_rng(0), np.linspace(20, 70, 40)
    values = rng.normal(size=(40, 15)) + np.outer(age, rng.normal(size=15)) / 20
    result = inspected(values, age=age, sex=["f", "m"] * 20, note=[f"text {number}" for number in range(40)])
    structure, r2 = result.structure, np.corrcoef(age, values.T)[0, 1:] ** 2
    assert list(structure.variance.index) == ["age", "sex"]
    assert structure.variance.loc["age", "share"] == pytest.approx(np.mean(1 - (1 - r2) * 39 / 38))
    sizes = np.linalg.svd(stats.zscore(values), compute_uv=False) ** 2
    assert_allclose(structure.explained, sizes[:10] / sizes.sum())
    assert_allclose(structure.scores[["pc1", "pc2"]], result.pca_before.scores[["pc1", "pc2"]], atol=1e-8)
    assert structure.associations.loc[("age", "pc2"), "p"] == pytest.approx(
        stats.pearsonr(age, structure.scores["pc2"])[1]
    )
    assert 'structured most by "age"' in result.headline[1]
    ax = ms.plot.pca(result, "age", components=(2, 5), ax=Figure().add_subplot())
    assert_allclose(ax.collections[0].get_offsets(), structure.scores[["pc2", "pc5"]])


def test_a_column_gets_no_credit_for_telling_subjects_apart():
    rng, subject, visit = np.random.default_rng(0), *np.divmod(np.arange(60), 5)
    values = sum(rng.normal(size=(codes.max() + 1, 400))[codes] for codes in (subject, visit, np.arange(60)))
    result = inspected(
        values, subject=subject, visit=[f"v{each}" for each in visit], town=[f"t{each % 4}" for each in subject]
    )
    shares = result.structure.variance["share"]
    assert shares["town"] < 0.02  # 0.09 if the samples counted as independent
    assert_allclose(shares[["subject", "visit"]], [0.35, 0.27], atol=0.04)  # 1 and 4/5 in 11/12 + 4/5 + 1, UV-scaled


def test_noise_has_no_structure_and_a_large_table_is_sampled_for_its_maps():
    result = inspected(np.random.default_rng(0).normal(size=(250, 230)), group=["a", "b"] * 125)
    assert "no column" in result.headline[1]
    assert result.structure.sample_correlations.shape == result.structure.feature_correlations.shape == (200, 200)
