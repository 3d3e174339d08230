import json

import numpy as np
import pandas as pd
import pytest

import metabostat as ms
from metabostat.preprocess import Pipeline
from metabostat.preprocess.fold import FoldPreprocessor

RECIPES = [
    ms.Recipe(),
    ms.Recipe(normalisation="pqn", imputation="knn"),
    ms.Recipe(normalisation="total", transform="glog", sample_factor="weight"),
    ms.Recipe(internal_standard="standard", exclude_samples=["S003"]),
]


@pytest.fixture(scope="module")
def study():
    study = ms.datasets.simulate_study(n_features=40)
    rng = np.random.default_rng(0)
    table = study.intensities.assign(standard=1e4 * rng.lognormal(0, 0.03, len(study.samples)))
    return ms.Study(table, study.samples.assign(weight=rng.uniform(1, 2, len(table))))


def fitted(study, recipe):
    prepared = ms.prepare(study, recipe)
    table = prepared.study.intensities
    return prepared, Pipeline.fit(prepared, table.index[::2], table.columns[[7, 2, 5]])


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_stored_pipeline_turns_the_study_as_measured_into_what_the_model_saw(study, recipe):
    prepared, pipeline = fitted(study, recipe)
    table = prepared.study.intensities
    steps = FoldPreprocessor(prepared).fit(table.to_numpy()[::2], table.index[::2])
    expected = pd.DataFrame(steps.complete(table.to_numpy(), table.index), table.index, table.columns)
    restored = Pipeline.from_dict(json.loads(json.dumps(pipeline.to_dict(), allow_nan=False)))
    for each in (pipeline, restored):
        np.testing.assert_allclose(each.transform(study).loc[table.index], expected[pipeline.features], rtol=1e-12)


def test_one_sample_of_a_targeted_table_is_enough_and_its_zero_is_a_gap(study):
    prepared, pipeline = fitted(study, ms.Recipe())
    first, second, third = pipeline.needs.intersection(pipeline.features)
    new = pd.DataFrame({third: [8.0], "note": ["text"], first: [0.0], second: [4.0]}, ["new"])
    lowest = prepared.study.intensities[first][::2].min()
    np.testing.assert_allclose(pipeline.transform(new).loc["new", [first, second, third]], [np.log2(lowest / 2), 2, 3])


def test_missing_features_are_named(study):
    prepared, pipeline = fitted(study, ms.Recipe(normalisation="pqn"))
    assert pipeline.needs.equals(prepared.study.intensities.columns)
    with pytest.raises(ms.InputError, match=pipeline.needs[0]):
        pipeline.transform(study.intensities.drop(columns=pipeline.needs[0]))


def test_a_prepared_or_logged_study_gives_the_same_input_as_the_measured_one(study):
    prepared, pipeline = fitted(study, ms.Recipe(internal_standard="standard", sample_factor="weight"))
    logged = ms.Study(np.log10(study.intensities), study.samples, intensity_scale="log10")
    for same in (prepared.study, logged):
        np.testing.assert_allclose(pipeline.transform(same), pipeline.transform(study))
