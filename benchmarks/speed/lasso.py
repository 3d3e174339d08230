"""Tuned LASSO fits beside adelie and glmnet, on the same folds and grid."""

from pathlib import Path

import numpy as np

import metabostat as ms
from benchmarks import adelie_peer, jobs
from benchmarks.timing import Row, cpu_time, two_groups
from metabostat.design import splits

N_RESAMPLES = 40


def arrays(n_samples):
    study = two_groups(n_samples)
    return study.intensities.to_numpy(), study.samples["case"].to_numpy()


def first_resamples(y, count):
    """The copies and tuning folds (from 1) of `bootstrap_selection`'s first resamples, one per column."""
    seed, units = splits.fixed_seed(0, "bootstrap"), np.arange(len(y))
    copies = np.array([splits.bootstrap_counts(units, y, splits.generator(seed, "resample", i)) for i in range(count)])
    folds = np.zeros_like(copies)
    for drawn, labels in zip(copies > 0, folds, strict=True):
        labels[drawn] = 1 + splits.partitions(5, None, y[drawn], units[drawn], 0)[0]
    return copies.T, folds.T


def glmnet_fits(X, y, copies, folds):
    found = ms.r.source(Path(__file__).parents[1] / "peers.R").glmnet_resamples(X, y, copies, folds)
    return found["seconds"], np.asarray(found["value"]).reshape(X.shape[1], -1).T


def bootstraps():
    (X, y), call, scale = arrays(150), jobs.bootstrap(N_RESAMPLES), 1000 / N_RESAMPLES
    job, ours = "1000 bootstraps, each tuned, 150 × 650", scale * cpu_time(call, 5)
    peers = {}
    for name, peer in (("adelie", adelie_peer.tuned_fits), ("cv.glmnet", glmnet_fits)):
        theirs, selected = peer(X, y, *first_resamples(y, N_RESAMPLES))
        # glmnet scales the penalty by each fold's size, so a few choices differ.
        agreement = np.corrcoef(selected.mean(axis=0), call())[0, 1]
        assert agreement > 0.98, f"{name} disagrees: the frequencies correlate at {agreement:.3f}"
        peers[name] = scale * theirs
    yield Row(job, ours, peers)


def one_fit():
    (X, y), folds = arrays(1500), 1 + np.arange(1500) % 5
    model = ms.LassoLogistic(engine="native", cv=folds)
    ours = cpu_time(lambda: model.fit(X, y), 5)
    theirs, selected = adelie_peer.tuned_fits(X, y, np.ones((1500, 1)), folds[:, None])
    assert np.mean(selected[0] == model.get_support()) > 0.99, "adelie selects other features"
    yield Row("One tuned fit, 1500 × 650", ours, {"adelie": theirs})


def cox_fit(n_samples, n_features):
    cohort = ms.datasets.simulate_cohort(n_samples, n_features=n_features, hazard_ratio=1.8, yearly_risk=0.03)
    X, y = np.log(cohort.intensities.to_numpy()), cohort.samples[["time", "event"]].to_numpy()
    folds = 1 + np.arange(n_samples) % 5
    model = ms.LassoCox(cv=folds)
    ours = cpu_time(lambda: model.fit(X, y), 5)
    grid = model.tuning_.index[0] * np.geomspace(1, 0.01, 30)
    theirs = ms.r.source(Path(__file__).parents[1] / "peers.R").glmnet_cox(X, y, folds, grid, model.penalty_)
    agreement = np.corrcoef(theirs["value"], model.standardised_coef_)[0, 1]
    assert agreement > 0.99, f"cv.glmnet disagrees: the coefficients correlate at {agreement:.3f}"
    yield Row(f"One tuned `LassoCox`, {n_samples} × {n_features}", ours, {"cv.glmnet": theirs["seconds"]})


def rows():
    yield from bootstraps()
    yield from one_fit()
    yield from cox_fit(2000, 250)
