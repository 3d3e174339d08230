"""VIP with q-values and intervals."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtr
from sklearn.base import clone

from metabostat.arms.learners import EstimatorLearner, PLSLearner, count_components, learner_for
from metabostat.core import splits
from metabostat.core.arrays import Array
from metabostat.core.errors import InputError, check_count
from metabostat.models.latent.opls import OPLS, OPLSDA
from metabostat.models.latent.pls import PLS, PLSDA
from metabostat.models.structured.estimator import StructuredPLS
from metabostat.preprocess import FeatureScaler
from metabostat.resampling.data import Data
from metabostat.resampling.parallel import chunks, run_tasks
from metabostat.univariate import FeatureTester, Observations, benjamini_hochberg

N_PERMUTATIONS, FDR = 1000, 0.05
_BATCH, _FOR_STUDENTISING = 100, 200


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
        from metabostat.resampling.structured_vip import structured_vip_test  # it builds on this module

        return structured_vip_test(model, X, y, subjects, n_permutations, n_resamples, fdr, n_jobs, random_state)
    if type(model) not in (PLS, PLSDA, OPLS, OPLSDA):
        raise InputError(f"vip_test takes a PLS, PLSDA, OPLS, OPLSDA or StructuredPLS; got {type(model).__name__}.")
    data = Data.of(model, X, y, subjects)
    if data.classes is None and data.n_responses > 1:
        raise InputError("vip_test takes one response. Test each in turn.")
    fitted = EstimatorLearner(model, random_state).fit_rows(data, data.X, np.arange(len(data.X)), data.y, data.names)
    fixed = with_fixed_count(model, count_components(fitted))
    seed = splits.fixed_seed(random_state, "vip")
    z, p_permutation = pooled_test(Importance(fixed, data), n_permutations, seed, n_jobs)
    p_association = association_p(data)
    p = np.maximum(p_permutation, p_association)
    low, high = _interval(fixed, data, n_resamples, seed, n_jobs)
    ratio = np.asarray(fitted.selectivity_ratio_).reshape(len(p), -1).max(axis=1)
    table = {"vip": fitted.vip_.to_numpy(), "vip_low": low, "vip_high": high, "selectivity_ratio": ratio, "z": z}
    table |= {"p_permutation": p_permutation, "p_association": p_association, "p": p, "q": benjamini_hochberg(p)}
    return pd.DataFrame(table | {"selected": table["q"] < fdr}, data.names)


def with_fixed_count(model: Any, n_components: float) -> Any:
    """A native copy of a model with this many components in all, orthogonal ones included."""
    orthogonal, count = isinstance(model, OPLS | OPLSDA), max(int(n_components), 1)
    fixed = {"n_orthogonal": count - 1} if orthogonal else {"n_components": count}
    return clone(model).set_params(**fixed, engine="native", cv=2)


class Importance:
    """VIP × ‖Zᵀy‖, the length that normalising divides out, for a model with a fixed count."""

    def __init__(self, model: Any, data: Data) -> None:
        self.model, self.data = model, data
        self.learner = learner_for(model, data, 0, bool(np.isnan(data.X).any()))
        self.scaled = np.nan_to_num(FeatureScaler(model.scaling).fit_transform(data.X))

    def __call__(self, rng: np.random.Generator | None, count: int) -> Array:
        data, learner = self.data, self.learner
        y = data.y[None] if rng is None else data.y[splits.shuffles(data.levels, data.units, count, rng)]
        numbers = data.as_numbers(y)
        if isinstance(learner, PLSLearner):
            gram, fits = learner.path(data.X, numbers[:, :, 0], None, learner.largest)
            vip = learner.vip(gram, numbers[:, :, 0], fits, np.full(len(y), learner.largest))
        else:
            vip = np.array([clone(self.model).fit(data.X, each.ravel()).vip_ for each in y])
        covariances = np.tensordot(numbers - numbers.mean(axis=1, keepdims=True), self.scaled, (1, 0))
        return vip * np.linalg.norm(covariances, axis=(1, 2))[:, None]


Draw = Callable[[np.random.Generator | None, int], Array]
"""Importances, labellings × features: of so many shuffles or, without a generator, of the real labels."""


def pooled_test(
    draw: Draw, n_permutations: int, seed: int, n_jobs: int | None, *, nested: bool = False
) -> tuple[Array, Array]:
    """Each feature's studentised importance, and its p among those of all features under shuffled labels.

    A `nested` test is itself part of a task, and runs where it is.
    """
    calibration = draw(splits.generator(seed, "studentise"), _FOR_STUDENTISING)
    mean, sd = calibration.mean(axis=0), calibration.std(axis=0)
    sd = np.where(sd > 1e-10 * mean, sd, np.nan)
    z = (draw(None, 1)[0] - mean) / sd
    shared, runs = (draw, mean, sd, z, seed), chunks(n_permutations, _BATCH)
    as_large = sum(
        (_as_large(shared, run) for run in runs)
        if nested
        else run_tasks(_as_large, shared, runs, n_jobs=n_jobs, label="VIP shuffles")
    )
    return z, np.where(np.isnan(z), np.nan, (as_large + 1) / (n_permutations * np.isfinite(sd).sum() + 1))


def _as_large(shared: tuple[Draw, Array, Array, Array, int], run: range) -> Array:
    draw, mean, sd, z, seed = shared
    null = np.sort(((draw(splits.generator(seed, "null", run.start), len(run)) - mean) / sd)[:, np.isfinite(sd)], None)
    return len(null) - np.searchsorted(null, z - 1e-9)


def association_p(data: Data) -> Array:
    """Each feature's own test against y, by subject: the battery for classes, and correlation for a quantity."""
    within = splits.spans_levels(data.levels, data.units)
    if data.classes is not None:
        observations = Observations(data.units, data.y, len(data.classes))
        paired = len(observations.index()[0]) == len(data.classes) * len(within)
        return FeatureTester(data.X, replace(observations, paired=paired)).run(data.y)["p"]
    table = pd.DataFrame(np.column_stack([data.X, data.y]))
    by_unit = table.groupby(data.units)
    table = table - by_unit.transform("mean") if within.all() else by_unit.mean()
    with np.errstate(divide="ignore", invalid="ignore"):
        r = table.iloc[:, :-1].corrwith(table.iloc[:, -1]).to_numpy()
        df = table.iloc[:, :-1].count().to_numpy() - 1 - (len(within) if within.all() else 1)
        return 2 * stdtr(df, -np.abs(r) * np.sqrt(df / np.maximum(1 - r**2, 0)))


def _interval(model: Any, data: Data, n_resamples: int, seed: int, n_jobs: int | None) -> Array:
    if not n_resamples:
        return np.full((2, data.X.shape[1]), np.nan)
    results = run_tasks(
        _resampled_vip, (model, data, seed), chunks(n_resamples, 20), n_jobs=n_jobs, label="VIP intervals"
    )
    return np.quantile(np.concatenate(list(results)), [0.025, 0.975], axis=0)


def _resampled_vip(shared: tuple[Any, Data, int], run: range) -> Array:
    model, data, seed = shared
    y, found = data.y[:, 0] if data.y.ndim == 2 else data.y, []
    for index in run:
        copies = splits.bootstrap_counts(data.units, data.codes, splits.generator(seed, "resample", index))
        found.append(clone(model).fit(data.X.repeat(copies, axis=0), y.repeat(copies)).vip_)
    return np.array(found)
