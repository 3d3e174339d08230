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


@pytest.mark.summarized_experiment
def test_what_was_declared_comes_back_but_no_scale_for_an_assay_from_r(tmp_path):
    sheet = pd.DataFrame({"day": [1, 1, 2, 2], "batch": "B", "group": ["a", "A", "QC", "b"]}, list("wxyz"))
    values = pd.DataFrame({"f": [0, 1.5, 2, None], "g": [3, 4, 5, 6]}, sheet.index)
    study = ms.Study(values, sheet, intensity_scale="log2", zeros="measured", qc=["w"], blanks=["z"], batch="day")
    ms.r.write_rds(experiment := ms.r.to_summarized_experiment(study), path := tmp_path / "experiment.rds")
    for back in (ms.r.from_summarized_experiment(experiment), ms.read(path)):
        assert (back.intensity_scale, back.batch, back.run_order) == ("log2", "day", None)
        assert back.roles.tolist() == ["qc", "sample", "sample", "blank"]
        assert back.samples["group"].tolist() == ["a", "A", "QC", "b"]
        pd.testing.assert_frame_equal(back.observed, values, check_dtype=False)
    (script := tmp_path / "areas.R").write_text(
        "add <- function(x) { SummarizedExperiment::assay(x, 'areas') <- 1e4 * 2^SummarizedExperiment::assay(x); x }"
    )
    ms.r.write_rds(added := ms.r.source(script).add(experiment), path)
    for back in (ms.r.from_summarized_experiment(added, 2), ms.read(path, measured="areas")):
        assert (back.intensity_scale, back.roles["w"]) == ("raw", "qc")


@pytest.mark.r
def test_without_the_package_its_source_is_named():
    if not ms.r.available("SummarizedExperiment"):
        with pytest.raises(ms.r.RUnavailableError, match=r'BiocManager::install\("SummarizedExperiment"\)'):
            ms.r.to_summarized_experiment(ms.datasets.simulate_study(5, 5, 20, 2))
    assert "BiocManager" in ms.r.packages.install_advice("SummarizedExperiment")
