"""A Study as a SummarizedExperiment."""

import pandas as pd
import pytest

import metabostat as ms


@pytest.mark.summarized_experiment
def test_a_study_survives_the_round_trip_and_the_reader_agrees(tmp_path):
    study = ms.datasets.simulate_study(5, 5, 20, 2)
    experiment = ms.r.to_summarized_experiment(study)
    assert ms.r.call("dim", experiment).tolist() == list(study.intensities.shape[::-1])
    ms.r.write_rds(experiment, tmp_path / "experiment.rds")
    for back in (ms.r.from_summarized_experiment(experiment), ms.read(tmp_path / "experiment.rds")):
        pd.testing.assert_frame_equal(back.observed, study.observed, check_names=False)
        assert (back.roles.tolist(), back.batch) == (study.roles.tolist(), study.batch)
        assert back.features["mz"].tolist() == study.features["mz"].tolist()


@pytest.mark.r
def test_without_the_package_its_source_is_named():
    if not ms.r.available("SummarizedExperiment"):
        with pytest.raises(ms.r.RUnavailableError, match=r'BiocManager::install\("SummarizedExperiment"\)'):
            ms.r.to_summarized_experiment(ms.datasets.simulate_study(5, 5, 20, 2))
    assert "BiocManager" in ms.r.packages.install_advice("SummarizedExperiment")
