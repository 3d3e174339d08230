"""A comparison gives one answer on the overall level, and no answer on a table that it cannot read."""

import warnings

import numpy as np
import pandas as pd
import pytest

import metabostat as ms

QUICK = {"arms": ["ridge"], "n_permutations": 19, "n_bootstraps": 0, "n_repeats": 1, "n_folds": 3, "n_jobs": 1}


def logs_and_sheet(shift=0.0):
    rng, ids = np.random.default_rng(0), [f"x{row:02d}" for row in range(24)]
    group = np.arange(24) % 2
    logs = rng.uniform(4, 7, 40) + 0.15 * rng.normal(size=(24, 40)) + shift * group[:, None]
    return pd.DataFrame(logs, ids).add_prefix("f"), pd.DataFrame({"group": group}, ids)


@pytest.mark.parametrize("scale", ["log10", "unknown"])
def test_dilution_alone_is_no_evidence(scale):
    logs, sheet = logs_and_sheet(-0.15)
    logs = logs.add(np.random.default_rng(1).normal(0, 0.3, 24), axis=0)
    result = ms.compare_methods(ms.Study(logs, sheet, intensity_scale=scale), "group", **QUICK)
    assert result.evidence is False
    assert abs(result.markers["estimate"].median()) < 0.05


def test_where_most_features_rise_the_models_use_them_and_the_headline_gives_both_readings():
    rng, ids, group = np.random.default_rng(0), [f"x{row:02d}" for row in range(80)], np.arange(80) % 2
    rises = np.log2(rng.uniform(1.2, 1.6, 100)) * (np.arange(100) < 70)
    logs = pd.DataFrame(rng.uniform(14, 20, 100) + rng.normal(0, 0.4, (80, 100)) + np.outer(group, rises), ids)
    study = ms.Study(2 ** logs.add_prefix("f"), pd.DataFrame({"group": group}, ids))
    result = ms.compare_methods(study, "group", **QUICK | {"arms": ["opls_uv"]})
    changed = study.intensities.columns[:70]
    assert result.markers.loc[changed, "hit"].mean() > 0.9
    assert result.markers["vip_opls_uv"].nlargest(20).index.isin(changed).all()
    assert sum("biology or the amount of sample" in sentence for sentence in result.headline) == 1


def test_a_model_refuses_a_table_on_another_scale():
    logs, sheet = logs_and_sheet()
    model = ms.compare_methods(ms.Study(10**logs, sheet), "group", **QUICK).models["ridge"]
    assert len(model.predict(10**logs)) == 24
    for other in (logs, 1000 * 10**logs):
        with pytest.raises(ms.InputError, match="as measured, on the raw scale"):
            model.predict(other)


def test_a_diagnosis_is_not_taken_for_subjects():
    logs, sheet = logs_and_sheet()
    sheet["state"] = np.where(sheet["group"], [*"a" * 16, *"b" * 4, *"c" * 4], "healthy")
    assert ms.audit(ms.Study(10**logs, sheet), "group").table["check"].ne("subjects").all()


def test_blanks_of_a_sparse_table_are_not_doubted():
    logs, sheet = logs_and_sheet()
    table = 10**logs * (np.random.default_rng(1).random(logs.shape) < 0.3)
    table.iloc[:3, 4:] = 0
    with warnings.catch_warnings(action="error"):
        study = ms.Study(table, sheet.assign(type=["blank"] * 3 + ["sample"] * 21))
    assert study.notes == ()


def test_a_held_out_batch_is_predicted_alike_whatever_the_batches_are_called():
    logs, sheet = logs_and_sheet()
    batch = np.arange(24) // 6
    table = 10 ** (logs + np.random.default_rng(2).normal(0, 0.3, (4, 40))[batch])
    options = QUICK | {"cv": "batch", "n_permutations": 0, "arms": ["opls_uv"], "n_orthogonal": 0}
    first, second = (
        ms.compare_methods(ms.Study(table, sheet.assign(batch=names)), "group", **options)
        for names in (batch, 3 - batch)
    )
    pd.testing.assert_frame_equal(first.predictions, second.predictions)
    assert "nan" not in first.headline[0]
