"""A survival time in comparisons and benchmarks. Expected values are those of R's survival and penalized."""

import numpy as np
import pandas as pd
import pytest

import metabostat as ms
from metabostat.kernels import lasso
from metabostat.kernels.survival import martingale_residuals
from metabostat.resampling import risk

SURVIVAL, ON_AGE = ms.Survival("time", "event"), ms.Survival("age_at_exit", "event", entry="age")
QUICK = {"n_permutations": 19, "n_repeats": 1, "n_folds": 4, "n_bootstraps": 5, "n_jobs": 1}
AS_SURV = "y <- do.call(survival::Surv, unname(as.list(as.data.frame(y))))"


def in_r(arguments, body, *values):
    code = ms.r.call("str2lang", f"function({arguments}) {{ {AS_SURV}; {body} }}")
    return ms.r.call(ms.r.call("eval", code), *values)


@pytest.fixture(scope="module")
def cohort():
    return ms.datasets.simulate_cohort(240, n_features=16, n_markers=2, hazard_ratio=2.2, yearly_risk=0.03)


@pytest.fixture(scope="module")
def compared(cohort):
    return ms.compare_methods(cohort, outcome=SURVIVAL, **QUICK)


def tied_times(seed, *, entry, n=70, p=12):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p)) + rng.normal(size=(n, 1))
    start = rng.integers(0, 5, n) * entry
    exit = start + np.ceil(3 * rng.exponential(np.exp(X[:, 1] - X[:, 0])))
    return X, np.column_stack([start, exit, rng.random(n) < 0.7]).astype(float)[:, 1 - entry :]


def nki70():
    """Its time and event, and then its genes."""
    return in_r("y", 'data(nki70, package = "penalized"); unname(as.matrix(nki70[, -(3:7)]))', np.ones((1, 2)))


@pytest.mark.r
def test_the_lasso_on_nki70_is_a_row_of_the_crosscheck():
    table = pd.DataFrame(nki70()).add_prefix("g").rename(columns={"g0": "time", "g1": "event"})
    study = ms.Study(table.iloc[:, 2:], table.iloc[:, :2], intensity_scale="log10")
    result = ms.compare_methods(study, outcome=SURVIVAL, arms="lasso", **QUICK | {"n_permutations": 0})
    check = ms.crosscheck(result)
    assert result.summary.loc["lasso", "n_selected"] > 0
    assert "the Cox LASSO (penalized)" in check.table.to_string()
    assert check.passed


@pytest.mark.r
@pytest.mark.parametrize(("penalty", "ridge"), [(10, 0), (3, 0), (3, 5), (0, 20)])
def test_the_lasso_is_penalized_s_on_nki70(penalty, ridge):
    data = nki70()
    X, y = data[:, 2:], data[:, :2]
    call = "penalized::penalized(y, x, lambda1 = a, lambda2 = b, standardize = TRUE, trace = FALSE, epsilon = 1e-14)"
    expected = in_r("x, y, a, b", f'unname(penalized::coefficients({call}, "all"))', X, y, penalty, ridge)
    for engine in ("native", "r"):
        found = ms.LassoCox(penalty, engine, l2_penalty=ridge).fit(X, y)
        np.testing.assert_allclose(found.coef_, expected, atol=1e-5)


@pytest.mark.r
@pytest.mark.parametrize("entry", [0, 1])
def test_tuning_is_penalized_s_cvl_with_ties_and_delayed_entry(entry):
    X, y = tied_times(0, entry=entry)
    folds = np.arange(len(y)) % 5
    native, of_r = (ms.LassoCox(engine=engine, cv=folds).fit(X, y) for engine in ("native", "r"))
    call = "penalized::cvl(y, x, lambda1 = a, fold = f, standardize = TRUE, trace = FALSE)$cvl"
    assert native.tuning_.max() == pytest.approx(in_r("x, y, a, f", call, X, y, native.penalty_, folds + 1), abs=1e-4)
    pd.testing.assert_series_equal(native.tuning_, of_r.tuning_, atol=1e-5)
    np.testing.assert_allclose(native.coef_, of_r.coef_, atol=1e-6)


@pytest.mark.parametrize("seed", range(8))
def test_the_quick_search_finds_the_best_penalty(seed):
    X, y = tied_times(seed, entry=seed % 2, n=[30, 90][seed // 4], p=60)
    model = ms.LassoCox(stop_early=False).fit(X, y)
    assert model.tuning_[model.penalty_] == pytest.approx(model.tuning_.max(), abs=1e-5)


def test_weights_are_copies():
    (X, y), copies = tied_times(1, entry=1), np.arange(70) % 3 + 1
    rows = np.repeat(np.arange(70), copies)
    weighted, repeated = (
        lasso.solve(lasso.Problem.of(lasso.StandardisedFeatures.of(*table), times, lasso.Family.COX), 4.0, 0.0)
        for table, times in (((X, copies), y), ((X[rows],), y[rows]))
    )
    np.testing.assert_allclose(weighted, repeated, atol=1e-8)


@pytest.mark.r
@pytest.mark.parametrize("entry", [0, 1])
def test_the_statistics_are_survival_s(entry):
    X, y = tied_times(2, entry=entry)
    score, units = X[:, 0].round(1), np.arange(len(y)) // 2
    body = """
        ranks <- survival::concordance(y ~ s, reverse = TRUE, cluster = u)
        cox <- survival::coxph(y ~ s, cluster = u)
        curve <- summary(survival::survfit(y ~ 1, conf.type = "log-log"))
        list(ranks = unname(c(ranks$concordance, sqrt(ranks$var))), cox = c(coef(cox)[[1]], confint(cox)),
             curve = cbind(curve$time, curve$n.risk, curve$surv, curve$lower, curve$upper),
             residuals = unname(residuals(survival::coxph(y ~ 1, ties = "breslow"))))"""
    expected = in_r("y, s, u", body, y, score, units)
    found, (value, error) = risk.c_index(score, y, units), expected["ranks"]
    assert found.estimate == pytest.approx(value)
    assert np.log(found.high / (1 - found.high) / value * (1 - value)) == pytest.approx(
        1.959964 * error / value / (1 - value)
    )
    np.testing.assert_allclose(risk.calibration_slope(score, y, units), expected["cox"], atol=1e-6)
    curve = risk.kaplan_meier(y, 0.0)[["time", "at_risk", "survival", "low", "high"]][1:-1]
    alive = expected["curve"][:, 2] > 0
    np.testing.assert_allclose(curve[alive], expected["curve"][alive])
    np.testing.assert_allclose(martingale_residuals(y), expected["residuals"], atol=1e-12)


def test_a_comparison_finds_the_markers(compared):
    assert compared.summary["c_index"].between(0.65, 0.9).all()
    assert (compared.p, compared.evidence) == (1 / 20, True)
    assert set(compared.markers.index[:2]) == {"m0001", "m0002"}
    last = compared.validation["lasso"].kaplan_meier.groupby("risk_group")["survival"].last()
    assert last["low"] > last["middle"] > last["high"]
    assert isinstance(compared.models["lasso"].model_, ms.LassoCox)


@pytest.mark.parametrize(("outcome", "left"), [(SURVIVAL, "time, event"), (ON_AGE, "age, age_at_exit, event")])
def test_each_feature_has_the_numbers_of_fit_features(cohort, outcome, left):
    values = cohort.intensities.mask(cohort.intensities < cohort.intensities.quantile(0.1))
    study = ms.Study(values, cohort.samples.assign(batch=np.arange(240) % 3), intensity_scale="raw")
    options = QUICK | {"arms": "ridge", "n_permutations": 0}
    found = ms.compare_methods(study, outcome=outcome, covariates=["bmi", "sex"], **options).univariate
    expected = ms.fit_features(study, f"Surv({left}) ~ feature + bmi + sex").coefficients.loc["feature"]
    columns = ["ratio", "ratio_low", "estimate", "se", "p", "q"]
    np.testing.assert_allclose(found[columns], expected.loc[found.index, columns], rtol=1e-6)


def test_age_does_not_pass_for_a_marker_on_the_age_scale():
    rng = np.random.default_rng(0)
    age = rng.uniform(30, 80, 400)
    at_event = np.log(np.exp(0.1 * age) + 3000 * 0.1 * rng.exponential(size=400)) / 0.1
    sheet = pd.DataFrame({"age": age, "age_at_exit": np.minimum(at_event, age + 5), "event": at_event < age + 5})
    study = ms.Study(pd.DataFrame(age[:, None] / 20 + rng.normal(size=(400, 8))), sheet, intensity_scale="log2")
    result = ms.compare_methods(study, outcome=ON_AGE, arms="ridge", **QUICK)
    assert result.evidence is False
    assert not result.markers["hit"].any()


def test_a_benchmark_ranks_by_the_c_index(cohort, compared):
    arms = ["lasso", "blend", "elastic_net", "svm"]
    table = ms.benchmark({"cohort": (cohort, SURVIVAL)}, arms, n_repeats=1, n_folds=4, n_jobs=1).table.set_index("arm")
    assert table.loc["lasso", "c_index"] == pytest.approx(compared.summary.loc["lasso", "c_index"])
    assert (table["score"] == table["c_index"]).all()
    assert (table["c_index"] > 0.6).all()


@pytest.mark.r
def test_an_r_arm_gets_a_surv_object(cohort):
    cox = ms.r.Regressor("function(x, y) coef(survival::coxph(y ~ x, ties = 'breslow'))", "function(b, x) x %*% b")
    arms = {"in_r": cox, "native": ms.LassoCox(0, l2_penalty=1e-9)}
    summary = ms.compare_methods(cohort, outcome=ON_AGE, arms=arms, **QUICK | {"n_permutations": 0}).summary
    assert summary.loc["in_r", "c_index"] == pytest.approx(summary.loc["native", "c_index"])


def test_an_event_may_be_one_of_several_values_and_lacking_times_are_in_the_ledger(cohort):
    status = cohort.samples["event"].map({0: "alive", 1: "dead"})
    study = cohort.with_samples(**{"status": status, "years followed": cohort.samples["time"].iloc[1:]})
    result = ms.compare_methods(study, outcome=ms.Survival("years followed", 'status == "dead"'), arms="ridge", **QUICK)
    assert result.predictions["event"].tolist() == cohort.samples["event"].iloc[1:].tolist()
    assert result.ledger["name"].tolist() == ["p00001"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"outcome": ms.Survival("years", "event")}, '"years"'),
        ({"outcome": ms.Survival("time", "site")}, "must be 1 or TRUE"),
        ({"outcome": ms.Survival("time", "event", entry="age")}, "one time scale"),
        ({"outcome": ms.Survival("time", "time > 99")}, "has 0 events"),
        ({"outcome": SURVIVAL, "covariates": "time"}, "part of the outcome"),
        ({"outcome": SURVIVAL, "arms": "vip_q"}, "no model for this outcome"),
    ],
)
def test_mistakes_are_named(cohort, options, message):
    with pytest.raises(ms.InputError, match=message):
        ms.compare_methods(cohort, **options)
