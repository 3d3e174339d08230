"""Batch centring and ComBat."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import metabostat as ms
from metabostat.preprocess import Pipeline
from metabostat.preprocess.fold import FoldPreprocessor

SVA = json.loads((Path(__file__).parents[1] / "reference" / "sva" / "combat.json").read_text())["cases"]


def study_of(values, batch, scale="log2"):
    ids = [f"s{i:02d}" for i in range(len(values))]
    table = pd.DataFrame(np.array(values, dtype=float), ids).add_prefix("f")
    return ms.Study(table, pd.DataFrame({"batch": batch}, ids), intensity_scale=scale)


def corrected(study, method):
    return ms.prepare(study, ms.Recipe(batch_correction=method)).processed.intensities


@pytest.mark.parametrize("case", SVA)
@pytest.mark.parametrize("scale", ["log2", "raw"])
def test_combat_equals_sva(case, scale):
    values, expected = (np.array(SVA[case][part], dtype=float) for part in ("values", "corrected"))
    found = corrected(study_of(values if scale == "log2" else 2**values, SVA[case]["batch"], scale), "combat")
    np.testing.assert_allclose(np.where(np.isnan(values), np.nan, found), expected, rtol=0, atol=1e-6)


def test_centring_moves_each_batch_to_the_overall_mean():
    study = study_of(SVA["unequal_batches"]["values"], SVA["unequal_batches"]["batch"])
    table = study.intensities
    expected = table - table.groupby(study.samples["batch"]).transform("mean") + table.mean()
    np.testing.assert_allclose(corrected(study, "center"), expected)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.sampled_from(["center", "combat"]), st.floats(0, 0.6), st.sampled_from([0, 3e4]))
def test_gaps_stay_gaps_and_each_held_out_row_is_corrected_on_its_own(seed, method, gaps, baseline):
    rng = np.random.default_rng(seed)
    values = np.where(rng.random((16, 12)) < gaps, np.nan, 2 ** rng.normal(15, 1, (16, 12)) - baseline)
    prepared = ms.prepare(study_of(values, rng.integers(3, size=16), "raw"), ms.Recipe(batch_correction=method))
    X, ids = prepared.study.intensities.to_numpy(), prepared.study.intensities.index
    steps = FoldPreprocessor(prepared).fit(X[:10], ids[:10])
    np.testing.assert_array_equal(np.isfinite(steps.observed(X, ids)), ~np.isnan(X))
    np.testing.assert_allclose(steps.complete(X, ids)[-1:], steps.complete(X[-1:], ids[-1:]))


def test_a_stored_pipeline_corrects_known_batches_and_leaves_a_new_one():
    study = study_of(SVA["unequal_batches"]["values"], SVA["unequal_batches"]["batch"])
    prepared = ms.prepare(study, ms.Recipe(batch_correction="combat"))
    stored = json.dumps(Pipeline.fit(prepared, study.samples.index, ["f4"]).to_dict(), allow_nan=False)
    pipeline, table = Pipeline.from_dict(json.loads(stored)), study.intensities[["f4"]]
    expected = np.array(SVA["unequal_batches"]["corrected"])[:, [4]]
    np.testing.assert_allclose(pipeline.transform(table.join(study.samples)), expected, atol=1e-6)
    np.testing.assert_allclose(pipeline.transform(table.assign(batch="new")), table)
    with pytest.raises(ms.InputError, match='batch column "batch"'):
        pipeline.transform(table)


def test_correction_needs_a_batch_column():
    with pytest.raises(ms.InputError, match="batch="):
        corrected(ms.Study(study_of(np.eye(4) + 9, "a").intensities), "combat")


def test_the_audit_measures_a_batch_effect():
    rng, batch = np.random.default_rng(0), np.arange(200) % 2
    study = study_of(rng.normal(15, 1, (200, 100)) + 2 * batch[:, None], batch)
    row = ms.audit(study).table.set_index("check").loc["batch effect"]
    assert (row["value"], row["verdict"]) == (pytest.approx(0.5, abs=0.02), "note")
    after = ms.audit(ms.prepare(study, ms.Recipe(batch_correction="center")).processed).table.set_index("check")
    assert after.loc["batch effect", "value"] == 0


def test_a_feature_that_combat_skips_is_named():
    table = pd.DataFrame(np.random.default_rng(0).normal(12, 1, (12, 6)), [f"s{row}" for row in range(12)], [*"uvwxyz"])
    table.iloc[:6, 2] = 9.0
    study = ms.Study(table, pd.DataFrame({"batch": np.arange(12) // 6}, table.index), intensity_scale="log2")
    for start in (study, ms.prepare(study).study):
        prepared = ms.prepare(start, ms.Recipe(batch_correction="combat", normalisation=None))
        assert [each.values["names"] for each in prepared.decisions] == [["w"]]
        assert np.isclose(prepared.processed.intensities, table).all(axis=0).tolist() == [*(table.columns == "w")]
