"""Time the two-group jobs beside their peers, warm and on one thread, and check that the results agree."""

import contextlib
import io
from pathlib import Path

import numpy as np
from ikpls.fast_cross_validation.numpy import PLS as FastCrossValidation
from ikpls.numpy import PLS as KernelPLS
from scikit_opls import OPLS
from scipy import stats
from scipy.special import expit
from threadpoolctl import threadpool_limits

import metabostat as ms
from benchmarks.timing import HEADER, best_time, print_row, two_groups
from metabostat.core import splits
from metabostat.kernels.counts import simplest_near_best

UNSCALED = {"algorithm": 1, "center_X": False, "center_Y": False, "scale_X": False, "scale_Y": False}


def r_peers():
    return ms.r.source(Path(__file__).with_name("peers.R"))


def scaled_fold(X, held, power=1.0):
    """Training and test rows, scaled on the first: UV, or Pareto for a power of 0.5."""
    Z = (X - X[~held].mean(axis=0)) / X[~held].std(axis=0, ddof=1) ** power
    return Z[~held], Z[held]


def ikpls_path(train, y, test, count):
    model = KernelPLS(**UNSCALED)
    model.fit(train, y - y.mean(), count)
    return model.predict(test)[:, :, 0] + y.mean()


def opls_permutations():
    study = two_groups()
    X, y, folds = study.intensities.to_numpy(), study.samples["case"].to_numpy(dtype=float), np.arange(150) % 7

    def call():
        return ms.validate(ms.OPLSDA(2), study.intensities, study.samples["case"], cv=folds, n_jobs=1)

    call()
    ours, result = best_time(call, 10)
    # Shuffles stay inside the folds, so the peers too may scale each fold just once.
    prepared = [(folds == fold, *scaled_fold(X, folds == fold)) for fold in range(7)]
    labellings = [y, *y[splits.shuffles(y, np.arange(150), 49, np.random.default_rng(0), folds)]]

    def by_refit(predict):
        return lambda y: sum(((predict(train, y[~held], test) - y[held]) ** 2).sum() for held, train, test in prepared)

    def by_fast_cv(y):
        def press(truth, predicted):
            return ((predicted[-1] - truth) ** 2).sum()

        with contextlib.redirect_stdout(io.StringIO()):
            return sum(
                FastCrossValidation(algorithm=1).cross_validate(X, y, 3, folds, press, n_jobs=1, verbose=0).values()
            )

    peers = {
        "ikpls, refits on scaled folds": by_refit(lambda *fold: ikpls_path(*fold, 3)[-1]),
        "ikpls, fast cross-validation": by_fast_cv,
        "scikit-opls": by_refit(lambda train, y, test: OPLS(1, 2, "center").fit(train, y).predict(test).ravel()),
    }
    job = "OPLS-DA 1+2, 7-fold, 999 permutations, 150 × 650"
    for name, press in peers.items():
        theirs, found = best_time(lambda press=press: [press(each) for each in labellings])
        np.testing.assert_allclose(1 - found[0] / (150 * y.var()), result.q2_tested, rtol=1e-8, err_msg=name)
        print_row(job, ours, f"{name} (50 run)", theirs * 1000 / 50)
    if ms.r.available("ropls"):
        found = [r_peers().ropls_permutations(X, y, count) for count in (1, 49)][-1]
        np.testing.assert_allclose(found["value"], ms.OPLSDA(2).fit(X, y).vip_, rtol=1e-8)
        print_row(job, ours, "ropls (50 run)", found["seconds"] * 1000 / 50)


def first_resamples(y, count):
    """The copies and tuning folds (from 1) of `bootstrap_selection`'s first resamples, one per column."""
    seed, units = splits.fixed_seed(0, "bootstrap"), np.arange(len(y))
    copies = np.array([splits.bootstrap_counts(units, y, splits.generator(seed, "resample", i)) for i in range(count)])
    folds = np.zeros_like(copies)
    for drawn, labels in zip(copies > 0, folds, strict=True):
        labels[drawn] = 1 + splits.partitions(5, None, y[drawn], units[drawn], 0)[0]
    return copies.T, folds.T


def lasso_bootstrap():
    study = two_groups()
    X, y = study.intensities, study.samples["case"].to_numpy()

    def call(count):
        return ms.bootstrap_selection(ms.LassoLogistic(), X, y, n_resamples=count, n_jobs=1)

    call(5)
    ours = best_time(lambda: call(1000), 2)[0]
    for name, function, count in (("cv.glmnet", "glmnet_resamples", 100), ("penalized's optL1", "optl1_resamples", 10)):
        found = [r_peers()[function](X.to_numpy(), y, *first_resamples(y, n)) for n in (2, count)][-1]
        # glmnet scales the penalty by each fold's size and optL1 leaves the grid, so a few choices differ.
        agreement = np.corrcoef(np.mean(found["value"], axis=1), call(count))[0, 1]
        assert agreement > 0.98, f"{name} disagrees: the frequencies correlate at {agreement:.3f}"
        print_row(
            "LASSO, 1000 tuned bootstraps, 150 × 650", ours, f"{name} ({count} run)", found["seconds"] * 1000 / count
        )


def scipy_battery(X, y):
    """q-values by the published routing, running only the tests that each feature needs."""
    p = []
    for x in X.T:
        a, b = (values[~np.isnan(values)] for values in (x[y == 0], x[y == 1]))
        if stats.shapiro(a).pvalue < 0.05 or stats.shapiro(b).pvalue < 0.05:
            p.append(stats.mannwhitneyu(b, a, method="exact" if max(len(a), len(b)) < 50 else "asymptotic").pvalue)
        else:
            p.append(stats.ttest_ind(b, a, equal_var=stats.levene(a, b).pvalue >= 0.05).pvalue)
    return stats.false_discovery_control(p)


def battery(gaps):
    study = two_groups(n_features=5000, gaps=gaps)
    X, y = study.intensities.to_numpy(), study.samples["case"].to_numpy()
    ours, result = best_time(lambda: ms.univariate_tests(study, "case", test="tree"), 10)
    in_r = min((r_peers().battery_loop(X, y) for _ in range(3)), key=lambda found: found["seconds"])
    peers = {"a SciPy loop": best_time(lambda: scipy_battery(X, y), 1), "an R loop": (in_r["seconds"], in_r["value"])}
    for name, (theirs, q) in peers.items():
        np.testing.assert_allclose(q, result["q"], rtol=1e-8, err_msg=name)
        print_row("Test battery, 150 × 5000" + f", {gaps:.0%} gaps" * bool(gaps), ours, name, theirs)


def peer_opls(X, y, test, power):
    """Choose the number of components by 7-fold cross-validation with ikpls, and predict."""
    if not X.shape[1]:
        return np.full(len(test), y.mean())
    folds, count = splits.partitions(7, None, y, np.arange(len(y)), 0)[0], min(6, X.shape[1])
    press = np.zeros(count)
    for held in (folds == fold for fold in range(7)):
        train, new = scaled_fold(X, held, power)
        press += ((ikpls_path(train, y[~held], new, count) - y[held]) ** 2).sum(axis=1)
    train, new = scaled_fold(np.vstack([X, test]), np.arange(len(X) + len(test)) >= len(X), power)
    return ikpls_path(train, y, new, simplest_near_best(1 - press / (len(y) * y.var())) + 1)[-1]


def peer_fold(X, y, held):
    """The five arms' predictions for one fold, from a SciPy loop, ikpls and penalized."""
    train, test, y = X[~held], X[held], y[~held]
    hits = scipy_battery(train, y) < 0.05
    found = [peer_opls(train[:, used], y, test[:, used], power) for used in (slice(None), hits) for power in (0.5, 1)]
    Z, folds = (X - train.mean(axis=0)) / train.std(axis=0), splits.partitions(5, None, y, np.arange(len(y)), 0)[0]
    grid = np.abs(Z[~held].T @ (y - y.mean())).max() * (1 + 1e-6) * np.geomspace(1, 0.01, 30)
    fit = ms.r.penalized.fit(Z[~held], y, grid[ms.r.penalized.cv_loglik(Z[~held], y, grid, folds).argmax()])
    return np.column_stack([*found, expit(Z[held] @ fit.coef + fit.intercept)])


def comparison():
    study = two_groups()
    X, y = study.intensities.to_numpy(), study.samples["case"].to_numpy()
    one_repeat = ms.compare_methods(study, "case", n_permutations=1, n_bootstraps=1, n_repeats=1)
    ours = best_time(lambda: ms.compare_methods(study, "case", n_jobs=1), 1)[0]
    folds = one_repeat.validation["lasso"].folds[0].to_numpy()
    real, found = best_time(lambda: [peer_fold(X, y, folds == fold) for fold in range(3)], 1)
    for fold, predicted in enumerate(found):
        np.testing.assert_allclose(predicted, one_repeat.predictions[folds == fold].drop(columns="group"), atol=1e-5)
    labellings = y[splits.shuffles(y, np.arange(150), 3, np.random.default_rng(0), folds)]
    shuffled = best_time(lambda: [peer_fold(X, each, folds == 0) for each in labellings], 1)[0]
    resample = r_peers().optl1_resamples(X, y, *first_resamples(y, 5))["seconds"]
    # 70 folds and the final fit; then 7 folds and all rows, for the real labels and for 199 shuffles.
    theirs = real / 3 * (71 + 8) + shuffled / 3 * 199 * 8 + resample / 5 * 1000
    print_row("`compare_methods`, defaults, 150 × 650", ours, "penalized, ikpls and a SciPy loop (11 fits run)", theirs)


def main():
    print(HEADER)
    with threadpool_limits(1):
        opls_permutations()
        lasso_bootstrap()
        battery(0.0)
        battery(0.05)
        comparison()


if __name__ == "__main__":
    main()
