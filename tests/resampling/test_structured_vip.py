import numpy as np
import pandas as pd
import pytest

import metabostat as ms
from metabostat.models.structured.coding import CODINGS

STUDY = ms.datasets.simulate_design(effects={"strain": 1.5, "dose": 1.0}, n_replicates=3, n_features=80)
X = np.log2(STUDY.intensities)


@pytest.mark.parametrize("coding", CODINGS)
def test_each_block_finds_its_own_markers(coding):
    model = ms.StructuredPLS("strain", ["dose", "time"], coding=coding, max_components=6)
    table = ms.vip_test(model, X, STUDY.samples, n_permutations=100, n_bootstraps=20)
    for factor, least in (("strain", 10), ("dose", 8)):
        planted, selected = STUDY.features["effect"] == factor, table.loc[factor, "selected"]
        assert (selected & planted).sum() >= least
    np.testing.assert_allclose(table["vip"].unstack(0)[["strain", "dose", "time"]], model.fit(X, STUDY.samples).vip_)
    assert (table["vip_low"] < table["vip_high"]).all()
    assert table.loc["strain", "vip_low"][:10].min() > table.loc["strain", "vip_low"][20:].max()


def test_the_lists_keep_their_false_discovery_rate():
    false_shares = []
    for seed in range(10):
        study = ms.datasets.simulate_design(effects={"strain": 1.5, "dose": 1.0}, n_replicates=2, random_state=seed)
        model = ms.StructuredPLS("strain", ["dose", "time"], 5)
        table = ms.vip_test(model, np.log2(study.intensities), study.samples, n_permutations=100, n_bootstraps=0)
        for factor, rows in table.groupby("factor"):
            false = study.features["effect"].to_numpy()[rows["selected"]] != factor
            false_shares.append(false.sum() / max(len(false), 1))
    assert np.mean(false_shares) <= 0.05 + 2 * np.std(false_shares) / np.sqrt(30)


def test_row_order_changes_nothing_and_an_aliased_factor_has_no_p():
    sheet, model = STUDY.samples.assign(twin=STUDY.samples["strain"]), ms.StructuredPLS(["strain", "twin"], "dose", 4)
    first, second = (ms.vip_test(model, rows, sheet, n_permutations=20, n_bootstraps=5) for rows in (X, X.iloc[::-1]))
    pd.testing.assert_frame_equal(first, second)
    assert first.loc["twin", "p"].isna().all()
    assert first.loc["dose", "p"].notna().all()
