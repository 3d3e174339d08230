import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import metabostat as ms
from metabostat.preprocess import Pipeline

CLR = ms.Recipe(transform="clr")


def composition():
    amounts = np.exp(np.random.default_rng(0).normal(size=(30, 8)))
    table = pd.DataFrame(np.where(amounts > 0.25, amounts, 0)).rename(index="s{:02d}".format).add_suffix(" %")
    return ms.Study(
        table.div(table.sum(axis=1), axis=0),
        pd.DataFrame({"group": ["a", "b"] * 15}, table.index),
        intensity_scale="raw",
    )


def centred_logs(table, training):
    logs = np.log2(table.fillna(training.min() / 2))
    return logs.sub(logs.mean(axis=1), axis=0)


def test_it_is_aitchisons_on_any_known_scale():
    study = composition()
    expected = centred_logs(study.observed, study.observed)
    assert_allclose(ms.prepare(study, CLR).processed.intensities, expected, atol=1e-12)
    logged = ms.Study(np.log2(study.observed), intensity_scale="log2")
    assert_allclose(ms.prepare(logged, CLR).processed.intensities, expected, atol=1e-12)


def test_a_stored_pipeline_fills_new_rows_from_its_training_rows():
    study = composition()
    table = study.observed
    pipeline = Pipeline.from_dict(Pipeline.fit(ms.prepare(study, CLR), table.index[:15], table.columns[:2]).to_dict())
    assert_allclose(pipeline.transform(study.intensities[15:]), centred_logs(table[15:], table[:15]).iloc[:, :2])


def test_workflows_take_it_but_a_panel_refuses():
    study = composition()
    result = ms.compare_methods(study, "group", recipe=CLR, arms=["opls_uv"], n_permutations=2, n_repeats=1)
    expected = centred_logs(study.observed, study.observed).where(study.observed.notna())
    assert_allclose(result.values[expected.columns], expected)
    with pytest.raises(ms.InputError, match="every feature to be measured"):
        ms.build_panel(study, "group", recipe=CLR)
    with pytest.raises(ms.InputError, match="positive values"):
        ms.prepare(ms.Study(study.intensities, intensity_scale="raw", zeros="measured"), CLR)
