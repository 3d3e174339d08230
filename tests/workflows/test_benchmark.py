"""Studies × recipes × arms."""

import numpy as np
import pytest
from scipy import stats
from sklearn.dummy import DummyClassifier

import metabostat as ms
from tests.studies import gaussian_study


def with_dose(study):
    sheet = study.samples.assign(dose=study.intensities.iloc[:, :3].sum(axis=1))
    return ms.Study(study.intensities, sheet, intensity_scale="log2")


@pytest.fixture(scope="module")
def studies():
    return {"groups": (gaussian_study(n_markers=4), "group"), "dose": (with_dose(gaussian_study(seed=1)), "dose")}


@pytest.fixture(scope="module")
def result(studies):
    recipes = {"plain": ms.Recipe(), "pqn": ms.Recipe(normalisation="pqn")}
    return ms.benchmark(studies, ["opls_uv", "lasso"], recipes, n_repeats=2)


def test_each_row_is_what_a_comparison_finds(studies, result):
    assert len(result.table) == 8
    assert (result.table["seconds"] > 0).all()
    options = {"arms": ["opls_uv", "lasso"], "n_permutations": 0, "n_bootstraps": 0, "n_repeats": 2, "engine": "native"}
    alone = ms.compare_methods(studies["dose"][0], outcome="dose", recipe=ms.Recipe(normalisation="pqn"), **options)
    columns = ["q2", "auc", "n_selected", "stability"]
    np.testing.assert_allclose(
        result.table.query("study == 'dose' and recipe == 'pqn'")[columns], alone.summary[columns]
    )


def test_ranks_and_the_test_over_studies_are_scipys():
    studies = {f"s{seed}": (gaussian_study(8, 8, 20, seed, 5, 2), "group") for seed in range(6)}
    result = ms.benchmark(studies, {"ridge": "ridge", "blind": DummyClassifier()}, n_repeats=1)
    areas = result.table.pivot(index="study", columns="arm", values="auc")
    assert result.overall["p"].item() == pytest.approx(stats.wilcoxon(areas["ridge"], areas["blind"]).pvalue)
    assert result.ranks.set_index("arm")["mean_rank"].to_dict() == {"ridge": 1, "blind": 2}
    assert result.best == ("default", "ridge")


def test_methods_that_are_alike_have_no_winner_and_a_report(result, tmp_path):
    assert result.best is None
    assert "may be chance" in repr(result)
    folder = ms.save(result, tmp_path / "out")
    assert "LASSO (pqn)" in (folder / "figures" / "benchmark.svg").read_text()
    assert "opls_uv" not in (folder / "report.html").read_text()


def test_a_mistake_names_its_study(studies):
    with pytest.raises(ms.InputError, match=r'In the study "dose".*"sex" is not in the sample sheet'):
        ms.benchmark(studies | {"dose": (studies["dose"][0], "sex")})
