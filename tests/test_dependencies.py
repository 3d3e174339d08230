"""One short journey through every library. `make lowest` takes it with the oldest versions that are allowed."""

import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_info

import metabostat as ms
from metabostat.resampling.parallel import one_blas_thread


@pytest.fixture
def study():
    return ms.datasets.simulate_study(10, 10, 15, 3, shift=4.0)


def test_every_library_has_a_lower_bound():
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    extras = [each for extra in ("r", "cluster", "anndata") for each in project["optional-dependencies"][extra]]
    assert [each for each in [*project["dependencies"], *extras] if ">=" not in each] == []


@pytest.mark.skipif(sys.platform == "darwin", reason="Apple's Accelerate has no control of its threads")
def test_numpys_blas_is_found_and_held_to_one_thread():
    script = "import numpy, threadpoolctl; assert threadpoolctl.ThreadpoolController().select(user_api='blas').info()"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
    with one_blas_thread():
        assert {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"} == {1}


def test_a_comparison_loads_no_library_that_it_does_not_use():
    script = (
        "import sys, metabostat as ms\n"
        "study, few = ms.datasets.simulate_study(10, 10, 15, 3), dict(n_permutations=1, n_repeats=1, n_jobs=1)\n"
        "assert len(ms.compare_methods(study, 'group', arms=['opls_uv'], **few).effects)\n"
        "print(*{'matplotlib', 'pygoslin', 'scipy.signal', 'statsmodels'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == []


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
def test_a_table_is_read(study, suffix, tmp_path):
    path, table = tmp_path / f"peaks.{suffix}", study.intensities
    {"csv": table.to_csv, "xlsx": table.to_excel, "parquet": table.to_parquet}[suffix](path)
    np.testing.assert_allclose(ms.read(path).intensities, table)


def test_a_study_passes_through_anndata(study):
    np.testing.assert_array_equal(ms.from_anndata(ms.to_anndata(study)).observed, study.observed)


def test_a_comparison_is_saved_and_repeated(study, tmp_path):
    study.intensities.to_csv(tmp_path / "peaks.csv")
    study.samples.to_csv(tmp_path / "samples.csv")
    study = ms.read(tmp_path / "peaks.csv", tmp_path / "samples.csv")
    quick = {"n_permutations": 3, "n_bootstraps": 3, "n_repeats": 1, "engine": "native"}
    result = ms.compare_methods(study, "group", checkpoint=tmp_path / "kept", **quick)
    assert result.summary["auc"].min() > 0.8
    assert ms.repeat(ms.save(result, tmp_path / "first"), tmp_path / "second").identical
    assert len(pd.read_excel(tmp_path / "first" / "tables.xlsx", "summary", engine="calamine")) == len(result.summary)


def test_a_formula_and_effect_sizes_find_the_planted_markers(study):
    planted = study.features.query("planted").index
    p = ms.fit_features(study, "group + poly(run_order, 2)").terms.loc["group", "p"]
    assert p.idxmin() in planted
    assert list(ms.effect_sizes(study, "group", [p.idxmin()]).index) == [p.idxmin()]
