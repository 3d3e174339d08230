"""`enrich` on each kind of result."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import metabostat as ms
from metabostat.workflows.enrichment.terms import question_of
from tests.studies import gaussian_study

pytestmark = pytest.mark.filterwarnings("ignore:The overall level differs")

QUICK = {"arms": ["opls_uv"], "n_permutations": 0, "n_repeats": 1, "n_folds": 2, "n_jobs": 1, "engine": "native"}
NAMES = [f"m{j:04d}" for j in range(100)]
SETS = {f"set {each}": NAMES[10 * each : 10 * each + 10] for each in range(10)}


def with_sheet(study, intensities=None, **columns):
    table = study.intensities if intensities is None else intensities
    return ms.Study(table, study.samples.assign(**columns), study.features, intensity_scale="log2")


def found(table):
    return table.loc[table["q"] < 0.05, "direction"].to_dict()


@pytest.fixture(scope="module")
def study():
    study = gaussian_study(n_features=100, n_markers=10)
    table = study.intensities.copy()
    table.iloc[20:, 10:20] -= 1.5
    table.iloc[20:, 20:30] += np.tile([2, -2], 5)
    return with_sheet(study, table)


@pytest.fixture(scope="module")
def comparison(study):
    return ms.compare_methods(study, "group", **QUICK)


@pytest.fixture(scope="module")
def table(comparison):
    return ms.enrich(comparison, SETS | {"tiny": ["m0000", "urea"], "copy": [*SETS["set 0"], "M0001"]})


def test_two_groups(table):
    assert isinstance(table, pd.DataFrame)
    assert found(table) == {"set 0": "up", "copy": "up", "set 1": "down", "set 2": "mixed"}
    assert table.loc[["set 0", "set 1"], "higher_in"].tolist() == ["b", "a"]
    assert table.loc["copy", ["n_compounds", "q"]].tolist() == table.loc["set 0", ["n_compounds", "q"]].tolist()
    assert set(table.loc["set 1", "leading"].split("; ")) <= set(SETS["set 1"])
    assert table.loc["tiny", ["unmatched", "reason"]].tolist() == ["urea", "fewer than 3 tested compounds"]
    assert table.not_matched["member"].tolist() == ["urea"]
    assert 'Lower in "b" than in "a": "set 1".' in table.headline
    assert pickle.loads(pickle.dumps(table)).headline == table.headline
    assert "set 0" in repr(table) + table._repr_html_()
    assert type(table.head()) is pd.DataFrame


def test_a_formula_and_any_order_or_unit_give_the_same_answer(study, table):
    moved = with_sheet(study, study.intensities.iloc[::-1, ::-1] + 10)
    again = ms.enrich(ms.fit_features(moved, "group"), dict(reversed(SETS.items())), term="group")
    pd.testing.assert_frame_equal(again[["p", "q", "direction"]], table.loc[again.index, ["p", "q", "direction"]])


def test_many_sets_and_few_shuffles_leave_q_reachable():
    rng, names = np.random.default_rng(0), [f"m{j:04d}" for j in range(400)]
    sets = {f"random {each}": rng.choice(names[10:], 8, replace=False) for each in range(1000)} | {"true": names[:10]}
    fit = ms.fit_features(gaussian_study(n_features=400, n_markers=10, shift=2), "group")
    assert found(ms.enrich(fit, sets, term="group", n_permutations=199)) == {"true": "up"}


def test_four_against_four_can_show_a_set():
    table = ms.enrich(ms.fit_features(gaussian_study(4, 4, 100, n_markers=10, shift=5), "group"), SETS, term="group")
    assert found(table) == {"set 0": "up"}
    assert table.background["rotations"].all()


def test_one_marker_makes_no_set_however_many_ions_it_has():
    study = gaussian_study(n_features=100, n_markers=6, shift=6)
    features = pd.DataFrame({"name": ["Citrate"] * 6}, NAMES[:6])
    fit = ms.fit_features(ms.Study(study.intensities, study.samples, features, intensity_scale="log2"), "group")
    table = ms.enrich(fit, SETS, term="group")
    assert table.loc["set 0", "n_compounds"] == 5
    assert not found(table)


def with_ions_of_a_marker(seed, r, features=None, shift=3):
    study = gaussian_study(n_features=100, n_markers=1, shift=shift, seed=seed)
    values = study.intensities.copy()
    noise = np.random.default_rng([seed, 1]).normal(0, np.sqrt(1 / r - 1), (40, 4))
    values.iloc[:, :4] = values.iloc[:, [0]].to_numpy() + noise
    return ms.univariate_tests(ms.Study(values, study.samples, features, intensity_scale="log2"), "group")


@pytest.mark.parametrize(("r", "shift"), [(0.96, 3), (0.9, 8), (0.8, 3)])
def test_unnamed_ions_of_one_marker_make_no_set(r, shift):
    tables = [ms.enrich(with_ions_of_a_marker(seed, r, shift=shift), SETS, n_permutations=499) for seed in range(10)]
    assert all(table.members.set_index("feature").loc[NAMES[:4], "counted"].sum() == 1 for table in tables)
    assert sum(table.loc["set 0", "q"] < 0.05 for table in tables) <= 1


def test_a_set_of_nothing_but_ions_is_not_tested():
    table = ms.enrich(with_ions_of_a_marker(0, 0.96), {"ions": NAMES[:4], "other": NAMES[4:9]}, n_permutations=19)
    assert table["reason"].to_dict() == {"other": "", "ions": "unnamed members that all vary as one compound"}


def test_unnamed_compounds_that_correlate_throughout_a_set_make_it_a_hit():
    study = gaussian_study(n_features=100, n_markers=10, shift=3)
    values = study.intensities.copy()
    values.iloc[:, :10] += np.random.default_rng(1).normal(0, 1.2, (40, 1))
    assert found(ms.enrich(ms.univariate_tests(with_sheet(study, values), "group"), SETS)) == {"set 0": "up"}


@pytest.mark.parametrize(
    "columns",
    [
        {"name": [f"TG {50 + each}:1" for each in range(100)]},
        {"HMDB": [f"HMDB{1 + each:07d}" for each in range(100)]},
        {"mz": 500.1234, "rt": np.arange(100) % 9 + 1},
    ],
)
def test_compounds_with_their_own_names_ids_or_times_count_however_they_correlate(columns):
    table = ms.enrich(with_ions_of_a_marker(0, 0.96, pd.DataFrame(columns, NAMES)), SETS)
    assert found(table) == {"set 0": "up"}


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_a_copy_keeps_its_figures(table, duplicate):
    again = duplicate(table)
    pd.testing.assert_frame_equal(again, table)
    assert again.headline == table.headline
    assert len(ms.plot.set_members(again, "set 1", ax=Figure().add_subplot()).patches) == 10


def test_an_unchanged_set_is_not_called_because_the_rest_changed():
    fit = ms.fit_features(gaussian_study(n_features=100, n_markers=80, shift=3), "group")
    assert not found(ms.enrich(fit, SETS, term="group"))


def test_several_groups_and_a_quantity():
    study = gaussian_study(30, 15, 100, n_markers=10, shift=2)
    study = with_sheet(study, three=np.repeat(["x", "z", "y"], 15), dose=np.linspace(5, 0, 45))
    several = ms.enrich(ms.compare_methods(study, "three", **QUICK), SETS)
    assert several.loc[several["q"] < 0.05, "higher_in"].to_dict() == {"set 0": "y"}
    assert found(ms.enrich(ms.compare_methods(study, outcome="dose", **QUICK), SETS)) == {"set 0": "down"}
    assert found(ms.enrich(ms.fit_features(study, "dose"), SETS)) == {("dose", "set 0"): "down"}


def test_a_design_and_a_formula_find_each_term_s_own_set():
    study, diet = gaussian_study(18, 18, 100, n_markers=10, shift=2), np.tile(["fat", "lean", "rich"], 12)
    values = study.intensities.copy()
    values.iloc[diet == "lean", 10:20] -= 2
    study = with_sheet(study, values, diet=diet)
    design = ms.analyse_design(study, ["group", "diet"], n_splits=2, n_permutations=0, n_jobs=1)
    for result in (design, ms.fit_features(study, "group * diet")):
        directions = found(ms.enrich(result, SETS))
        assert set(directions) == {("group", "set 0"), ("diet", "set 1")}
        assert directions["group", "set 0"] == "up"
        assert directions["diet", "set 1"].endswith("lowest in lean")


def test_an_interaction_has_its_signs_flipped_since_its_cells_are_not_exchangeable(study):
    study = with_sheet(study, diet=np.tile(["fat", "lean"], 20))
    design = ms.analyse_design(study, ["group", "diet"], n_splits=2, n_permutations=0, n_jobs=1)
    for result in (design, ms.fit_features(study, "group * diet")):
        assert [term.relabelling.scheme is None for term in question_of(result).terms] == [False, False, True]


def test_ions_count_once_in_a_comparison_and_its_sets():
    study = ms.datasets.simulate_ions(n_compounds=40, shift=3, noise=0.05, missing=0)
    result = ms.compare_methods(study, "group", **QUICK | {"arms": ["lasso"]}, n_bootstraps=20)
    markers = result.markers
    truth = study.features.loc[markers.index[markers["q"] < 0.05], "true_group"]
    assert f"q < 0.05 ({truth.nunique()} compounds)" in " ".join(result.headline)
    by_compound, together = markers.groupby("ion_of")["lasso_frequency"], markers["lasso_compound_frequency"]
    assert together.between(by_compound.transform("max"), by_compound.transform("sum").clip(upper=1) + 1e-12).all()
    assert (together > by_compound.transform("max")).any()
    assert set(ms.enrich(result, "pathway", n_permutations=19)["n_compounds"]) == {10}


def test_save_and_plot(table, tmp_path):
    folder = ms.save(table, tmp_path / "sets")
    saved = pd.read_csv(folder / "tables/sets.csv", index_col="set")
    np.testing.assert_allclose(saved["q"], table["q"])
    assert "urea" in (folder / "report.html").read_text()
    bars = ms.plot.enrichment(table[table["q"] < 0.05], ax=Figure().add_subplot()).patches
    np.testing.assert_allclose([bar.get_width() for bar in bars], -np.log10(table["q"].iloc[:4]))
    assert all(bar.get_width() < 0 for bar in ms.plot.set_members(table, "set 1", ax=Figure().add_subplot()).patches)


def test_an_aliased_term_leaves_the_others_testable(study):
    aliased = with_sheet(study, diet=np.tile(["x", "y"], 20), dose=np.tile([0.5, 2], 20))
    table = ms.enrich(ms.fit_features(aliased, "diet + dose + group"), SETS)
    pd.testing.assert_series_equal(table["p"], ms.enrich(ms.fit_features(aliased, "diet + group"), SETS)["p"])


def test_the_published_recipe_is_tested_on_logs(study):
    raw = ms.Study(2**study.intensities, study.samples, intensity_scale="raw")
    tests = ms.univariate_tests(raw, "group", test="tree", recipe=ms.Recipe.published())
    assert found(ms.enrich(tests, SETS)) == {"set 0": "up", "set 1": "down", "set 2": "mixed"}


def test_no_testable_set_is_a_result(comparison, tmp_path):
    table = ms.enrich(comparison, {"tiny": NAMES[:2], "all": NAMES})
    assert table["q"].isna().all()
    assert table.headline[0].startswith("No set could be tested")
    assert (ms.save(table, tmp_path / "none") / "report.html").exists()


@pytest.mark.parametrize("options", [{"term": "age"}, {"fdr": 5}, {"min_size": 1}, {"n_permutations": 0}])
def test_bad_arguments(comparison, options):
    with pytest.raises(ms.InputError, match=next(iter(options))):
        ms.enrich(comparison, SETS, **options)


def test_a_table_that_has_lost_its_data_is_refused_with_a_remedy(comparison):
    with pytest.raises(ms.InputError, match="univariate_tests"):
        ms.enrich(comparison.univariate, SETS)


@pytest.mark.parametrize("test", ["auto", "welch"])
def test_a_table_of_tests_gives_the_answer_of_a_comparison(study, table, test):
    again = ms.enrich(ms.univariate_tests(study, "group", test=test), SETS)
    pd.testing.assert_frame_equal(again[["p", "q", "direction"]], table.loc[again.index, ["p", "q", "direction"]])


def test_the_blocks_of_a_merged_study_are_one_background(study):
    merged = ms.merge({"late": study.subset(features=NAMES[5:]), "early": study.subset(features=NAMES[:5])})
    table = ms.enrich(ms.univariate_tests(merged, "group"), SETS)
    assert found(table) == {"set 0": "up", "set 1": "down", "set 2": "mixed"}
    assert table.loc["set 0", "n_compounds"] == 10


@pytest.mark.parametrize(("change", "expected"), [(0, {}), (1.5, {}), (7, {"set 0": "up"})])
def test_a_set_must_differ_from_no_change_and_lead_the_rest(change, expected):
    study = gaussian_study(n_features=100, n_markers=0)
    table = study.intensities.copy()
    table.iloc[20:] += np.where(np.arange(100) < 10, change, 1.5)
    tests = ms.univariate_tests(with_sheet(study, table), "group", recipe=ms.Recipe(normalisation=None))
    assert found(ms.enrich(tests, SETS)) == expected


def test_sums_and_ratios_are_no_compounds(study):
    features = pd.DataFrame({"derived": np.arange(100) >= 90}, NAMES)
    marked = ms.Study(study.intensities, study.samples, features, intensity_scale="log2")
    table = ms.enrich(ms.compare_methods(marked, "group", **QUICK), SETS)
    assert "the rest of the 90 compounds" in table.headline[0]
    assert table.loc["set 9", ["n_compounds", "n_unmatched"]].tolist() == [0, 10]
    assert "(10 in all) were set aside" in " ".join(table.decisions)
