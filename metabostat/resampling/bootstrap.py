"""How often each feature is selected when the subjects are drawn again."""

from typing import Any

import numpy as np
import pandas as pd

from metabostat.arms.learners import Fold, LassoLearner, Learner, learner_for
from metabostat.core import splits
from metabostat.core.arrays import Array
from metabostat.core.errors import InputError, check_count
from metabostat.models.lasso.fitting import fit_lasso
from metabostat.resampling.data import Data
from metabostat.resampling.parallel import chunks, run_tasks


def bootstrap_selection(
    model: Any,
    X: Any,
    y: Any,
    subjects: Any = None,
    n_resamples: int = 1000,
    n_jobs: int | None = None,
    *,
    random_state: int | None = 0,
) -> pd.Series:
    """The share of bootstrap resamples in which each feature is selected.

    Subjects are drawn with replacement within each class. The model is tuned again on every resample, with all
    copies of a subject in one tuning fold. A frequency describes reproducibility and carries no error rate; for
    that, see `stability_selection`.

    Args:
        model: An estimator or pipeline that selects: by `get_support()`, VIP > 1 or non-zero coefficients.
        X: Samples in rows.
        y: Classes or quantities.
        subjects: The subject of each row.
        n_resamples: How many resamples.
        n_jobs: Workers for a long job; left out, every core. It changes no result.
        random_state: The seed.
    """
    check_count("n_resamples", n_resamples, 1)
    data = Data.of(model, X, y, subjects)
    learner = learner_for(model, data, random_state, bool(np.isnan(data.X).any()))
    seed = splits.fixed_seed(random_state, "bootstrap")
    tasks = chunks(n_resamples, int(np.clip(1e6 // data.X.size, 1, 10)))
    in_numba = isinstance(learner, LassoLearner) and learner.settings.engine == "native"
    counts = sum(run_tasks(_count, (learner, data, seed), tasks, n_jobs=n_jobs, label="Bootstrap", threads=in_numba))
    return pd.Series(np.asarray(counts) / n_resamples, data.names, name="frequency")


def _count(shared: tuple[Learner, Data, int], run: range) -> Array:
    learner, data, seed = shared
    draws = (splits.bootstrap_counts(data.units, data.codes, splits.generator(seed, "resample", i)) for i in run)
    return np.sum([selected_in_resample(learner, data, copies) for copies in draws], axis=0)


def selected_in_resample(learner: Learner, data: Data, copies: Array) -> Array:
    """The features selected when each row is present `copies` times."""
    as_weights = isinstance(learner, LassoLearner)
    rows = np.flatnonzero(copies) if as_weights else np.repeat(np.arange(len(copies)), copies)
    fold = Fold(data, data.X[rows], rows, data.y[None, rows], select=True)
    if isinstance(learner, LassoLearner):
        folds = fold.own_folds(learner.model, fold.y[0]) if learner.settings.needs_folds else None
        return fit_lasso(fold.X, fold.y[0], learner.settings, folds, copies[rows]).coef != 0
    selected = learner.fit(fold, None).selected
    if selected is None:
        raise InputError("The model shows no selection: it needs get_support(), vip_ or coef_ on the features of X.")
    return selected[0]
