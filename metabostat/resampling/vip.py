"""VIP with q-values and intervals."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from metabostat.arms.estimator import EstimatorLearner, Rows
from metabostat.arms.screens import screen_for
from metabostat.arms.selection import count_components
from metabostat.arms.vip_q import N_PERMUTATIONS, Importance, pooled_test, with_fixed_count
from metabostat.core import splits
from metabostat.core.arrays import Array
from metabostat.core.dataset import Dataset
from metabostat.core.errors import InputError, check_count
from metabostat.models.latent.opls import OPLS, OPLSDA
from metabostat.models.latent.pls import PLS, PLSDA
from metabostat.models.structured.estimator import StructuredPLS
from metabostat.resampling.arguments import read_dataset
from metabostat.resampling.parallel import chunks, run_tasks
from metabostat.resampling.structured_vip import structured_vip_test
from metabostat.univariate import benjamini_hochberg

FDR = 0.05


def vip_test(
    model: Any,
    X: Any,
    y: Any,
    subjects: Any = None,
    *,
    n_permutations: int = N_PERMUTATIONS,
    n_resamples: int = 200,
    fdr: float = FDR,
    n_jobs: int | None = None,
    random_state: int | None = 0,
) -> pd.DataFrame:
    """Give each feature's VIP a q-value and an interval.

    VIP has a mean square of 1 whatever the data, so the test is on its unnormalised form. That is studentised
    per feature by its mean and SD under shuffled labels, and compared with the shuffles of all features, pooled.
    A feature can be important only as the correlate of a marker, and shuffles assume equal spreads, so the final
    p is the larger of that p and the feature's own test against y.

    Args:
        model: A `PLSDA`, `OPLSDA`, `PLS` or `OPLS` of one response, or a `StructuredPLS`. A count left out is
            chosen once, then fixed.
        X: Samples in rows.
        y: Classes or one quantity; for a `StructuredPLS`, the sample sheet.
        subjects: The subject of each row.
        n_permutations: Shuffles of y. The smallest p is about 1 / (shuffles × features).
        n_resamples: Bootstrap resamples of subjects for the 95% percentile interval; 0 leaves it out.
        fdr: The false discovery rate of `selected`.
        n_jobs: Workers for a long job; left out, every core. It changes no result.
        random_state: The seed.

    Returns:
        One row per feature: `vip`, `vip_low`, `vip_high`, `selectivity_ratio`, `z`, `p_permutation`,
        `p_association`, `p`, `q` and `selected`. A `StructuredPLS` gives one row per (factor, feature), with
        q-values within each factor and no selectivity ratio.
    """
    check_count("n_permutations", n_permutations, 1)
    check_count("n_resamples", n_resamples)
    if not 0 < fdr < 1:
        raise InputError(f"fdr must lie between 0 and 1, such as 0.05; got {fdr!r}.")
    if isinstance(model, StructuredPLS):
        return structured_vip_test(model, X, y, subjects, n_permutations, n_resamples, fdr, n_jobs, random_state)
    if type(model) not in (PLS, PLSDA, OPLS, OPLSDA):
        raise InputError(f"vip_test takes a PLS, PLSDA, OPLS, OPLSDA or StructuredPLS; got {type(model).__name__}.")
    data = read_dataset(model, X, y, subjects)[0]
    if data.outcome.classes is None and data.outcome.n_responses > 1:
        raise InputError("vip_test takes one response. Test each in turn.")
    fitted = EstimatorLearner(model, random_state).fit_rows(
        Rows(data, data.X, np.arange(len(data.X)), data.names), data.y
    )
    fixed = with_fixed_count(model, count_components(fitted))
    seed = splits.fixed_seed(random_state, "vip")
    run = partial(run_tasks, n_jobs=n_jobs, label="VIP shuffles")
    z, p_permutation = pooled_test(Importance(fixed, data), n_permutations, seed, run)
    p_association = association_p(data)
    p = np.maximum(p_permutation, p_association)
    low, high = _interval(fixed, data, n_resamples, seed, n_jobs)
    ratio = np.asarray(fitted.selectivity_ratio_).reshape(len(p), -1).max(axis=1)
    table = {"vip": fitted.vip_.to_numpy(), "vip_low": low, "vip_high": high, "selectivity_ratio": ratio, "z": z}
    table |= {"p_permutation": p_permutation, "p_association": p_association, "p": p, "q": benjamini_hochberg(p)}
    return pd.DataFrame(table | {"selected": table["q"] < fdr}, data.names)


def association_p(data: Dataset) -> Array:
    """Each feature's own test against y, by subject: the battery for classes, and correlation for a quantity."""
    return screen_for(data.X, data.design, data.outcome).run(data.y[None], np.ones((1, len(data.names)), bool))[0][0]


def _interval(model: Any, data: Dataset, n_resamples: int, seed: int, n_jobs: int | None) -> Array:
    if not n_resamples:
        return np.full((2, data.X.shape[1]), np.nan)
    results = run_tasks(
        _resampled_vip, (model, data, seed), chunks(n_resamples, 20), n_jobs=n_jobs, label="VIP intervals"
    )
    return np.quantile(np.concatenate(list(results)), [0.025, 0.975], axis=0)


def _resampled_vip(shared: tuple[Any, Dataset, int], run: range) -> Array:
    model, data, seed = shared
    y, found = data.outcome.target(data.y), []
    for index in run:
        copies = splits.bootstrap_counts(data.units, data.strata, splits.generator(seed, "resample", index))
        found.append(clone(model).fit(data.X.repeat(copies, axis=0), y.repeat(copies)).vip_)
    return np.array(found)
