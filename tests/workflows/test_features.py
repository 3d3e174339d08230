"""`fit_features`: R's numbers where the formula says all, and the design's rules where it does not."""

import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats

import metabostat as ms
from metabostat.cli.main import main
from metabostat.datasets import simulate_visits
from metabostat.report.contents.formulas import formula_report
from metabostat.report.plot.formulas import axes_of
from tests.studies import gaussian_study
from tests.visits import AS_WRITTEN, mixed_study, oracle

VISITS = "group * time + (1 | subject)"
TOLERANCE = 1e-4
"""lme4 and its numerical derivatives are good to about five digits."""


def with_sheet(study, **columns):
    return ms.Study(study.intensities, study.samples.assign(**columns), intensity_scale=study.intensity_scale)


@pytest.mark.r
class TestAgainstR:
    @pytest.mark.parametrize(
        "formula",
        [
            "group * time + age + (1 | id)",
            "group * day + (1 | box / id)",
            "time + (1 | id)",
            "stage * smoker + (1 | box) + (1 | id)",
            "group / time + (1 | id)",
            "0 + group + poly(day, 2) + (1 | id)",
        ],
    )
    def test_terms_are_lmertest_s(self, formula):
        study = mixed_study()
        fit = ms.fit_features(study, formula, **AS_WRITTEN)
        assert fit.engines == {"models": "native"}
        for name, values in study.intensities.items():
            theirs = oracle().terms_of(study.samples, values.to_numpy(), formula)
            ours = fit.terms.xs(name, level="feature").loc[theirs.index, theirs.columns]
            np.testing.assert_allclose(ours, theirs, rtol=TOLERANCE)

    @pytest.mark.parametrize("where", ["feature", "study"])
    def test_an_empty_cell(self, where):
        study, formula = mixed_study(2), "group * time + age + (1 | id)"
        empty = (study.samples["group"] == "sham") & (study.samples["time"] == "t2")
        study = study.subset(~empty) if where == "study" else study.with_intensities(study.intensities.mask(empty))
        fit, values = ms.fit_features(study, formula, **AS_WRITTEN), study.intensities["m0"].to_numpy()
        theirs = oracle().terms_of(study.samples, values, formula)
        np.testing.assert_allclose(fit.terms.xs("m0", level="feature")[theirs.columns], theirs, rtol=TOLERANCE)
        theirs = oracle().means_of(study.samples, values, formula, "~ group | time")
        ours = fit.means("group", by="time", features="m0")
        np.testing.assert_allclose(ours[theirs.columns], theirs, rtol=TOLERANCE)
        assert list(ours.index[ours["reason"] != ""]) == [("t2", "sham", "m0")]

    @pytest.mark.parametrize(
        ("formula", "arguments", "specs", "at"),
        [
            ("group * log(age) + time * smoker", ("group",), "~ group", {}),
            ("group * poly(day, 2) + `body mass` + (1 | id)", ("group", "day"), "~ group | day", {"day": [0.0, 5.0]}),
            ("group * factor(day) + (1 | id)", ("group",), "~ group", {"day": [3.0, 7.0]}),
        ],
    )
    def test_means_are_emmeans_s(self, formula, arguments, specs, at):
        study = mixed_study(1)
        ours = ms.fit_features(study, formula, **AS_WRITTEN).means(*arguments, at=at)
        at = {name: np.array(values) for name, values in at.items()}
        theirs = oracle().means_of(study.samples, study.intensities["m0"].to_numpy(), formula, specs, at)
        np.testing.assert_allclose(ours[theirs.columns], theirs, rtol=TOLERANCE)

    @pytest.mark.parametrize("formula", ["group * time + age", "group * time + (1 | box / id)"])
    def test_the_engines_agree(self, formula):
        study = mixed_study(3)
        study.intensities.loc[study.samples["time"] == "t0", "m2"] = np.nan
        native, in_r = (ms.fit_features(study, formula, engine=engine, **AS_WRITTEN) for engine in ("native", "r"))
        assert "fitted in R" in " ".join(in_r.headline)
        for table in (lambda fit: fit.terms, lambda fit: fit.coefficients, lambda fit: fit.contrasts("time", "group")):
            pd.testing.assert_frame_equal(table(native), table(in_r), rtol=TOLERANCE)

    @pytest.mark.parametrize("formula", ["group * day + (day | id)", "group + age + (1 | id) + (1 | time)"])
    def test_other_random_terms_go_to_lmertest(self, formula):
        study = mixed_study(1)
        fit = ms.fit_features(study, formula)
        theirs = oracle().terms_of(study.samples, study.intensities["m0"].to_numpy(), formula)
        assert fit.engines == {"models": "r"}
        np.testing.assert_allclose(fit.terms[theirs.columns], theirs, rtol=TOLERANCE)


def test_without_r_other_random_terms_say_what_to_install(monkeypatch, tmp_path):
    monkeypatch.setenv("R_HOME", str(tmp_path / "absent"))
    with pytest.raises(ms.InputError, match=r"needs lmerTest.*r-lmertest"):
        ms.fit_features(mixed_study(), "day + (day | id)")


def test_the_default_finds_the_markers_of_a_trial_and_says_how_to_get_r_s_numbers():
    study = simulate_visits(n_features=60)
    default, written = ms.fit_features(study, VISITS), ms.fit_features(study, VISITS, moderate=False)
    tests = default.terms.loc["group:time"]
    np.testing.assert_allclose(tests["q"], stats.false_discovery_control(tests["p"]))
    assert study.features.loc[default.hits.loc["group:time"].index, "is_marker"].mean() > 0.8
    assert "moderate=False" in [decision.undo for decision in default.decisions]
    assert written.decisions == ()


def test_order_and_unit_change_no_finding():
    study = simulate_visits(12, 5, n_features=30, serial_correlation=0.6)
    other = ms.Study(1000 * study.intensities.iloc[::-1, ::-1], study.samples)
    first, second = ms.fit_features(study, VISITS, n_jobs=1), ms.fit_features(other, VISITS, n_jobs=2)
    pd.testing.assert_frame_equal(first.terms, second.terms, rtol=1e-5)
    pd.testing.assert_frame_equal(first.contrasts("group"), pickle.loads(pickle.dumps(first)).contrasts("group"))


def test_a_feature_that_is_seen_once_in_each_subject_gets_least_squares():
    study = simulate_visits(30, 2, n_features=10, gaps=0, dropout=0)
    once = study.samples.groupby("subject").sample(1, random_state=0)
    study.intensities.loc[study.samples.index.difference(once.index), "m0001"] = np.nan
    fit = ms.fit_features(study, "group + (1 | subject)", **AS_WRITTEN)
    by_group = np.log2(study.intensities["m0001"].dropna()).groupby(once["group"])
    expected = stats.ttest_ind(*(values for _, values in by_group))
    assert fit.terms.loc[("group", "m0001"), ["df_residual", "p"]].tolist() == pytest.approx(
        [28, expected.pvalue], 1e-5
    )


def test_contrasts_name_their_direction():
    study = gaussian_study(12, 14, 3, n_markers=3)
    found = ms.fit_features(study, "group", moderate=False).contrasts("group").loc["b - a"]
    exact = stats.ttest_ind(study.intensities[12:], study.intensities[:12])
    np.testing.assert_allclose(found[["low", "high"]].T, exact.confidence_interval())


class TestDesignRules:
    def test_evident_repeats_get_a_random_intercept(self):
        study = simulate_visits(n_features=30)
        found = ms.fit_features(study, "group * time")
        assert found.formula == "group + time + group:time + (1 | subject)"
        assert '40 by "subject"' in " ".join(found.headline)
        pd.testing.assert_frame_equal(found.terms, ms.fit_features(study, VISITS).terms)
        assert "|" not in ms.fit_features(study, "group * time", subject=False).formula
        assert "|" not in ms.fit_features(study, "time + subject").formula

    def test_cages_above_the_formula_s_subjects(self):
        study = mixed_study()
        study = with_sheet(study, cage=study.samples["box"], box=0)
        assert ms.fit_features(study, "group + (1 | id)").formula == "group + (1 | id) + (1 | cage)"
        assert ms.fit_features(study, "group + (1 | id)", subject=False).formula == "group + (1 | id)"

    def test_the_periods_of_a_crossover_are_its_error_stratum(self):
        rng, periods = np.random.default_rng(0), np.arange(80) // 4
        sheet = pd.DataFrame({"subject": periods // 2, "drug": periods % 2 == 1, "time": [*"abcd"] * 20})
        values = pd.DataFrame(12 + rng.normal(size=(80, 600)) + rng.normal(size=(20, 600))[periods])
        study = ms.Study(values, sheet, intensity_scale="log2")
        default, written = (ms.fit_features(study, "drug * time", moderate=each) for each in ("auto", False))
        assert (default.terms.loc["drug", "p"] < 0.05).mean() < 0.075
        assert (written.terms.loc["drug", "p"] < 0.05).mean() > 0.2

    def test_the_batch_is_adjusted_for(self):
        study = with_sheet(gaussian_study(20, 20, 30), batch=[1] * 14 + [2] * 20 + [1] * 6)
        fit = ms.fit_features(study, "group")
        assert (fit.formula, fit.asked) == ("group + batch", ("group",))
        written = ms.fit_features(study, "group + factor(batch)")
        pd.testing.assert_frame_equal(fit.terms.loc["group"], written.terms.loc["group"])
        assert ms.fit_features(study, "group", recipe=ms.Recipe(adjust_batch=False)).formula == "group"
        with pytest.raises(ms.InputError, match="confounded with the batch"):
            ms.fit_features(with_sheet(study, batch=[1] * 20 + [2] * 20), "group")

    def test_codes_are_factors_and_quantities_are_not(self):
        study = with_sheet(
            gaussian_study(), site=[1, 2, 3, 4] * 10, day=[0] * 10 + [1, 7] * 15, male=[0, 0, 1, 1, 1] * 8
        )
        fit = ms.fit_features(study, "group + site + day + male")
        assert list(fit.model_matrix)[2:] == ["site2", "site3", "site4", "day", "male"]
        assert "as.numeric(site)" in [decision.undo for decision in fit.decisions]
        assert ms.fit_features(study, "as.numeric(site)").model_matrix.shape[1] == 2

    def test_hits_that_only_follow_the_overall_level_are_marked(self):
        study = gaussian_study(30, 30, 100, n_markers=10, shift=3)
        study.intensities.iloc[30:] -= 1
        fit = ms.fit_features(study, "group")
        holding = fit.hits.query("not follows_overall_level").index.get_level_values("feature")
        assert set(study.features.index[:10]) <= set(holding)
        assert len(holding) <= 12
        assert fit.contrasts("group")["follows_overall_level"].sum() == fit.summary.loc["group", "n_follow_level"] > 60
        assert f"{len(holding)} of the {len(fit.hits)} hits hold either way" in " ".join(fit.headline)

    def test_a_small_noisy_group_is_weighted_down(self):
        study = gaussian_study(30, 10, 2000)
        study.intensities.iloc[30:] = 12 + 3 * (study.intensities.iloc[30:] - 12)
        default, plain = (ms.fit_features(study, "group", moderate=choice) for choice in ("auto", False))
        assert (default.terms["p"] < 0.05).mean() < 0.065
        assert (plain.terms["p"] < 0.05).mean() > 0.15

    def test_copied_rows_count_once(self):
        study = gaussian_study(15, 15, 30)
        doubled = ms.Study(
            *(pd.concat([part, part.rename(index="x{}".format)]) for part in (study.intensities, study.samples))
        )
        once, twice = (ms.fit_features(each, "group", moderate=False) for each in (study, doubled))
        np.testing.assert_allclose(twice.terms["p"], once.terms["p"])


@pytest.mark.parametrize("formula", ["group * time", "group * day", "I(day > 1) * age + day + I(age > 45 & smoker)"])
def test_the_report_draws_any_model(formula):
    study = mixed_study(3)
    study.features["name"] = ["Citrate", "$x_1$", "<b>"]
    document = formula_report(fit := ms.fit_features(study, formula))
    assert fit.formula in " ".join(document.methods)
    assert all(chart.draw(ax=Figure().add_subplot()).has_data() for chart in document.charts)
    drawn = ms.plot.trajectories(fit, "citrate", ax=Figure().add_subplot())
    time, group = axes_of(fit)
    assert drawn.get_xlabel() == time
    if formula == "group * time":
        means = fit.means(time, group, features="m0")["estimate"]
        np.testing.assert_allclose(np.concatenate([line.get_ydata() for line in drawn.lines]), means)


def test_the_command_writes_a_report_that_repeats(tmp_path):
    study = simulate_visits(12, 3, n_features=12, n_markers=0)
    study.intensities.to_csv(tmp_path / "peaks.csv")
    study.samples.to_csv(tmp_path / "sheet.csv")
    files = [str(tmp_path / "peaks.csv"), "--samples", str(tmp_path / "sheet.csv"), "--out", str(tmp_path / "out")]
    assert main(["fit", *files, "--formula", VISITS, "--moderate", "no"]) == 0
    saved = pd.read_csv(tmp_path / "out" / "tables" / "terms.csv")
    np.testing.assert_allclose(saved["p"], ms.fit_features(study, VISITS, moderate=False).terms["p"], rtol=1e-5)
    assert ms.repeat(tmp_path / "out", tmp_path / "again").identical


def test_a_cluster_gives_the_same_fits():
    from distributed import Client

    study = simulate_visits(n_features=10)
    with Client(processes=False, n_workers=1, dashboard_address=None):
        spread = ms.fit_features(study, VISITS)
    pd.testing.assert_frame_equal(spread.terms, ms.fit_features(study, VISITS).terms)


def test_a_fall_below_the_detection_limit_is_a_hit():
    study = gaussian_study(20, 20, 40)
    study.intensities.iloc[20:, :3] = np.nan
    fit = ms.fit_features(study, "group")
    assert list(fit.hits.loc["group"].index[:3].sort_values()) == ["m0000", "m0001", "m0002"]
    assert (fit.coefficients.loc["groupb", "low"][:3] == -np.inf).all()
    assert fit.features["below_limit"].sum() == 3
    assert all(chart.draw(ax=Figure().add_subplot()) for chart in formula_report(fit).charts)
    assert ms.fit_features(study, "group", moderate=False).hits["p"].notna().all()


def test_nothing_disappears():
    study = with_sheet(gaussian_study(10, 10, 5), age=[np.nan, *range(19)])
    study.intensities.iloc[3:, 0], study.intensities.iloc[:, 1], study.intensities.iloc[10:, 2] = np.nan, 5.0, np.nan
    fit = ms.fit_features(study, "group + age", moderate=False)
    reasons = fit.terms.loc["group", "reason"]
    assert [bool(reason) for reason in reasons] == [True, True, True, False, False]
    assert (fit.terms["p"].isna() == (fit.terms["reason"] != "")).all()
    assert fit.terms.loc[("age", "m0002"), "df_residual"] == 7
    assert dict(zip(fit.ledger["name"], fit.ledger["rule"], strict=True)) == {
        "s000": "no value of age",
        "m0000": "group presence",
    }


def test_gaps_that_confound_a_term_leave_it_untested():
    study = with_sheet(gaussian_study(20, 20, 2), batch=[1] * 14 + [2] * 20 + [1] * 6)
    study.intensities.iloc[[*range(14, 20), *range(34, 40)], 0] = np.nan
    assert ms.fit_features(study, "group", moderate=False).terms.loc["group", "p"].isna().tolist() == [True, False]


@pytest.mark.parametrize("repeated", [False, True])
def test_a_quantity_gets_the_same_answer_from_a_comparison(repeated):
    study = simulate_visits(12, 3, n_features=30)
    study = with_sheet(study, batch=np.arange(len(study.samples)) % 3)
    study = study if repeated else study.subset(study.samples["time"] == "t0")
    ours = ms.fit_features(study, "age").coefficients.loc["age", ["estimate", "se", "low", "p", "q"]]
    quickly = {"arms": ["ridge"], "n_permutations": 0, "n_bootstraps": 0, "n_folds": 3, "n_repeats": 1, "n_jobs": 1}
    table = ms.compare_methods(study, outcome="age", **quickly).univariate.loc[ours.index]
    np.testing.assert_allclose(table[["slope", "se", "slope_low", "p", "q"]], ours, rtol=1e-6)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda study: ms.fit_features(study, "age ~ group"), "compare_methods"),
        (lambda study: ms.fit_features(study, "group + (1 | id)", moderate=True), "without random terms"),
        (lambda study: ms.fit_features(study, "factor(`body mass`)"), "as many coefficients"),
        (lambda study: ms.fit_features(study, "I(age > 0)"), "in all"),
        (lambda study: ms.fit_features(study, "group", fdr=5), "between 0 and 1"),
        (lambda study: ms.fit_features(study, "group + age").contrasts("age"), "at="),
        (lambda study: ms.fit_features(study, "group").contrasts("time"), "not among"),
        (lambda study: ms.fit_features(study, "group").means("group", at={"group": "none"}), "but it has"),
        (lambda study: ms.fit_features(study, "day", recipe="pqn"), "recipe must be an ms.Recipe"),
    ],
)
def test_mistakes_are_explained(call, words):
    with pytest.raises(ms.InputError, match=words):
        call(mixed_study())


def test_features_that_a_small_knockout_lacks_are_hits():
    values = np.random.default_rng(0).normal(16, 1, (20, 60))
    values[16:, :10] = np.nan
    sheet = pd.DataFrame({"genotype": np.repeat(["het", "wt", "ko"], [8, 8, 4])})
    fit = ms.fit_features(ms.Study(pd.DataFrame(values), sheet, intensity_scale="log2"), "genotype")
    assert (fit.hits.loc["genotype"].index.astype(int) < 10).sum() >= 8  # four gaps can hardly give p < 1 / C(20, 4)
    assert len(fit.hits) <= 11


@pytest.mark.parametrize("levels", [["a", "b", "c"], ["1", "5", "9"], [1.0, 5.0, 9.0], pd.Categorical(["a", "b", "c"])])
def test_a_factor_s_codes_as_a_quantity_give_the_means_of_the_codes_themselves(levels, tmp_path):
    study = simulate_visits(n_features=12)
    codes = np.random.default_rng(0).integers(3, size=len(study.samples))
    study = with_sheet(study, grade=pd.Series(levels).array.take(codes), code=codes + 1.0)
    fit, plain = (
        ms.fit_features(study, f"group * {term}", moderate=False, subject=False)
        for term in ("as.numeric(factor(grade))", "as.numeric(code)")
    )
    np.testing.assert_allclose(fit.contrasts("grade")["estimate"], plain.contrasts("code")["estimate"])
    for ours, theirs in ((None, [1, 2, 3]), ({"grade": levels[2]}, 3)):
        expected = plain.contrasts("group", at={"code": theirs})["estimate"]
        np.testing.assert_allclose(fit.contrasts("group", at=ours)["estimate"], expected)
    with pytest.raises(ms.InputError, match='at= gives "grade" the levels "4"'):
        fit.contrasts("group", at={"grade": 4})
    if levels[0] == "1":
        ms.save(fit, tmp_path / "report")


@pytest.mark.parametrize("n_jobs", [0, "all", 1.5])
def test_a_bad_n_jobs_is_refused_under_the_default_model(n_jobs):
    with pytest.raises(ms.InputError, match="n_jobs must be"):
        ms.fit_features(simulate_visits(n_features=12), "group", n_jobs=n_jobs)


@pytest.mark.r
def test_what_r_says_of_a_feature_is_kept_whole():
    study = ms.datasets.simulate_visits(n_features=3, n_markers=0)
    table = study.intensities.copy()
    table.loc[study.samples["subject"].duplicated(), table.columns[0]] = np.nan  # one visit each
    fit = ms.fit_features(study.with_intensities(table), "group + (1 | subject)", engine="r")
    reason, message = fit.features.loc[table.columns[0], ["reason", "r_warning"]]
    assert reason == "R could not fit it"
    assert "number of levels of each grouping factor must be < number of observations" in message
    assert any(message in note for note in fit.notes)
