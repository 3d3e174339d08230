from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import metabostat as ms
from benchmarks.calibration.areas.correlations import NULL
from metabostat.cli.main import main
from metabostat.featurewise.correlation import gehan_scores
from tests.studies import SHARED

IDS = [f"s{number:02d}" for number in range(48)]
SHEET = pd.DataFrame({"age": np.geomspace(20, 70, 48) // 3, "sex": ["f", "m"] * 24}, IDS)
IN_R = """function(x, y, sheet, method) {
  curve <- function(v) splines::ns(v, knots = seq(min(v), max(v), length.out = 4)[2:3])
  if (method == "spearman" && ncol(sheet)) sheet$age <- curve(rank(sheet$age))
  given <- function(v) residuals(lm((if (method == "spearman") rank(v) else v) ~ ., sheet))
  if (ncol(sheet) == 0) {
    test <- cor.test(x, y, method = method, exact = FALSE)
    return(unname(c(test$estimate, test$p.value)))
  }
  if (method == "spearman") { x <- rank(x); y <- rank(y) }
  c(cor(given(x), given(y)), coef(summary(lm(y ~ x + ., sheet)))["x", 4])
}"""


def block(seed, n_features=3, sheet=SHEET, signal=0.0):
    values = 10 + np.random.default_rng(seed).normal(size=(48, n_features)) + signal
    return ms.Study(pd.DataFrame(values, IDS).add_prefix("f"), sheet, intensity_scale="log2")


@pytest.mark.r
@pytest.mark.parametrize("method", ["spearman", "pearson"])
@pytest.mark.parametrize("adjusted", [False, True])
def test_r_and_p_are_those_of_r(method, adjusted, tmp_path):
    own, others = ({"batch": pd.Series(np.arange(48) % count, IDS).map("b{}".format)} for count in (3, 5))
    first = block(0, sheet=SHEET.assign(**own) if adjusted else SHEET)
    second = block(1, 2, pd.DataFrame(others) if adjusted else None, signal=first.intensities[["f0"]].to_numpy() / 2)
    first.intensities = first.intensities.round(1)  # ties
    sheet = SHEET.assign(one=own["batch"], two=others["batch"]) if adjusted else SHEET[[]]
    table = ms.correlate(first, second, method, list(SHEET) if adjusted else (), n_permutations=0).table
    (tmp_path / "pair.R").write_text(f"pair <- {IN_R}")
    pair = ms.r.source(tmp_path / "pair.R").pair
    expected = [
        pair(first.intensities[x].to_numpy(), second.intensities[y].to_numpy(), sheet, method) for x, y in table.index
    ]
    assert_allclose(table[["r", "p"]], expected, rtol=1e-8)
    assert_allclose(table["q"], stats.false_discovery_control(table["p"]))


@pytest.mark.parametrize(("n_samples", "curve"), [(200, np.log), (1000, stats.zscore), (300, lambda c: np.log(c) ** 2)])
def test_features_that_follow_a_skewed_covariate_do_not_correlate_given_it(n_samples, curve):
    rng = np.random.default_rng(0)
    sheet = pd.DataFrame({"crp": rng.lognormal(size=n_samples)}).rename(index="s{}".format)
    values = 15 + rng.normal(size=(n_samples, 20)) + curve(sheet[["crp"]].to_numpy())
    study = ms.Study(pd.DataFrame(values, sheet.index), sheet, intensity_scale="log2")
    r = ms.correlate(study, covariates="crp", subject=False, recipe=ms.Recipe(normalisation=None)).table["r"]
    assert abs(r.mean()) < 0.25 / np.sqrt(n_samples)  # a quarter of one r's error


def test_one_study_has_each_pair_once_and_gaps_rank_lowest():
    study = block(0, 4)
    study.intensities.iloc[:9, 0] = np.nan
    table, expected = ms.correlate(study).table, stats.spearmanr(study.intensities.fillna(0))
    assert_allclose(table[["r", "p"]].T, [each[np.triu_indices(4, 1)] for each in expected])


def test_features_that_are_constant_within_subjects_have_the_degrees_of_freedom_of_the_subjects():
    means = np.random.default_rng(0).normal(size=(12, 200))
    sheet = pd.DataFrame({"subject": np.arange(48) // 4}, IDS)
    study = ms.Study(pd.DataFrame(10 + means.repeat(4, axis=0), IDS), sheet, intensity_scale="log2")
    assert_allclose(ms.correlate(study).table["df"].median(), 10, rtol=0.02)  # each pair's is an estimate


def test_gehans_scores_count_the_values_that_are_surely_lower_and_higher():
    values, limits = np.array([[1, 4, 4, np.nan, np.nan, 2]]).T, np.array([[0, 0, 0, 1, 3, 2]]).T
    assert gehan_scores(values, limits).ravel().tolist() == [1 - 3, 4 - 0, 4 - 0, 0 - 4, 0 - 2, 2 - 2]


def test_two_rare_features_that_meet_have_about_fishers_p():
    table = pd.DataFrame(np.nan, [f"s{number}" for number in range(280)], ["a", "b"]).assign(c=np.linspace(9, 11, 280))
    table.iloc[:10, 0], table.iloc[6:16, 1] = np.linspace(10, 11, 10), np.linspace(10, 11, 10)
    p = ms.correlate(ms.Study(table, intensity_scale="log2"), subject=False).table.loc[("a", "b"), "p"]
    assert 1 < p / stats.hypergeom.sf(3, 280, 10, 10) < 10  # the t test has 1e-10


def test_the_permutation_test_is_seeded_and_blind_to_order_and_workers():
    first, second = NULL[6].studies(0)
    shuffled = second.subset(second.intensities.index[::-1], second.features.index[::-1])
    one, two = ms.correlate(first, second, n_jobs=1), ms.correlate(first, shuffled, n_jobs=2)
    assert_allclose(one.shared.shuffled, two.shared.shuffled)
    pd.testing.assert_frame_equal(one.table, two.table)
    assert (
        one.shared.p
        > 0.05
        > ms.correlate(
            first, second, recipe=(free := ms.Recipe(adjust_batch=False)), other_recipe=free, subject=False
        ).shared.p
    )


def test_the_permutation_test_runs_on_dask():
    distributed = pytest.importorskip("distributed")
    studies = NULL[3].studies(0)
    with distributed.Client(processes=False, n_workers=1, dashboard_address=None) as client, ms.cluster(client):
        on_dask = ms.correlate(*studies)
    assert_allclose(on_dask.shared.shuffled, ms.correlate(*studies, n_jobs=1).shared.shuffled)


def test_the_statistic_is_the_squared_correlations_over_chance():
    first, second = block(0), block(1, 5)
    x, y = (stats.zscore(each.intensities.to_numpy()) for each in (first, second))
    expected = np.sum((x.T @ y) ** 2) / np.sum((x**2).T @ y**2)
    assert ms.correlate(first, second, "pearson", n_permutations=1).shared.statistic == pytest.approx(expected)


def test_mistakes_name_their_cause():
    renamed = ms.Study(block(1).intensities.rename(index=str.upper), intensity_scale="log2")
    with pytest.raises(ms.InputError, match=r'0 sample IDs in common.*"s00".*"S00"'):
        ms.correlate(block(0), renamed)
    with pytest.raises(ms.InputError, match="independent samples or subjects, and there are 2"):
        ms.correlate(block(0), subject="sex")
    with pytest.raises(ms.InputError, match="limit is 25,000,000"):
        ms.correlate(block(0, 8000))


@pytest.mark.filterwarnings("ignore::metabostat.MetabostatWarning")
def test_the_command_writes_a_network_and_repeats(tmp_path):
    first = block(0)
    second = block(1, 2, signal=np.outer(first.intensities["f0"], [3, 0]))
    (2**first.intensities).to_csv(tmp_path / "a.csv")
    (2**second.intensities).rename(columns={"f0": "<b> & co"})[1:].to_csv(tmp_path / "b.csv")
    files = [str(tmp_path / "a.csv"), "--other", str(tmp_path / "b.csv"), "--other-transform", "log"]
    assert main(["correlate", *files, "--out", str(tmp_path / "out")]) == 0
    graph = ElementTree.parse(tmp_path / "out/network.graphml")
    assert [each.text for each in graph.findall(".//{*}data[@key='name']")] == ["f0", "<b> & co"]
    assert len(graph.findall(".//{*}edge")) == 1
    assert "not in both studies" in (tmp_path / "out/tables/ledger.csv").read_text()
    assert ms.repeat(tmp_path / "out", tmp_path / "again").identical


@pytest.mark.realdata
@pytest.mark.filterwarnings("error::metabostat.MetabostatWarning")
def test_infants_against_their_genera():
    folder = SHARED / "data/he-infants"
    study, genera = ms.read(folder / "intensities.csv", samples=folder / "samples.csv"), ms.read(folder / "genera.tsv")
    result = ms.correlate(study, genera, covariates="Age")
    assert (result.design.subjects.max() + 1, result.shared.p) == (80, 0.005)
    assert "composition_found" in [each.code for each in result.decisions]
    assert ("p-Cresol", "g__Clostridioides") in result.named(result.hits).index  # it is known to make p-cresol
    # Moving each infant's genera to another infant leaves nothing.
    ids = study.samples.sort_values(["Age", "Subject"]).groupby("Age").groups.values()
    moved = {old: new for each in ids for old, new in zip(each, np.roll(each, 30), strict=True)}
    null = ms.correlate(study, ms.Study(genera.intensities.rename(index=moved)), covariates="Study.Group")
    assert null.table["hit"].sum() <= 2


@pytest.mark.parametrize("method", ["spearman", "pearson"])
def test_a_level_that_two_tables_share_gets_both_readings(method):
    rng = np.random.default_rng(0)
    level, values = rng.normal(0, 0.3, (100, 1)), rng.normal(15, 0.5, (2, 100, 60))
    values[:, :, 0] += rng.normal(0, 1, 100)  # the one true pair
    first, second = (ms.Study(pd.DataFrame(each + level).add_prefix("f"), intensity_scale="log2") for each in values)
    result = ms.correlate(first, second, method, n_permutations=0)
    hits = result.hits
    assert len(hits) > 100
    assert hits.index[~hits["follows_overall_level"]].tolist() == [("f0", "f0")]
    assert result.table["follows_overall_level"].sum() == len(hits) - 1
    assert f"1 of the {len(hits)} hits holds either way" in result.headline[-1]

    named = ms.correlate(first, second, method, other_recipe=ms.Recipe(normalisation=None), n_permutations=0)
    unrelated = ms.correlate(first, second.with_intensities(second.intensities - level), method, n_permutations=0)
    for each in (named, unrelated):
        assert not each.table["follows_overall_level"].any()
        assert len(each.headline) == 1
