"""A linear model per feature, on its observed values: groups plus covariates."""

import numpy as np
from scipy.special import chdtrc, expit, fdtrc, stdtr

from metabostat.core.arrays import Array
from metabostat.univariate.guard import typical_ratios
from metabostat.univariate.independent import satterthwaite

LINEAR_MODELS = ("linear-model", "linear-model-welch")
_LOGISTIC_STEPS, _RIDGE = 25, 1e-10


def linear_tests(X: Array, classes: Array, covariates: Array, test: str) -> dict[str, Array]:
    """The test of the group term after the covariates.

    "linear-model" is R's `lm`. "linear-model-welch" gives each of two groups its own residual variance, and is
    Welch's test when there are no covariates. "auto" reports the larger p of the two, since each is too small
    in some unbalanced designs. For any number of groups, it guards p with the typical ratios of residual variances.
    """
    k, seen = int(classes.max()) + 1, ~np.isnan(X)
    member = (classes[:, None] == np.arange(k)).astype(float)
    design = np.column_stack([np.ones(len(X)), covariates, member[:, 1:]])
    values = np.where(seen, X - np.nansum(X, axis=0) / np.maximum(seen.sum(axis=0), 1), 0.0)
    inverse, rank, coef, residual = _fit(design, values, seen)
    _, null_rank, _, null_residual = _fit(design[:, : 1 - k], values, seen)
    squares, df = (residual**2).sum(axis=0), seen.sum(axis=0) - rank
    # Gaps can leave a feature's groups inseparable from the covariates, or no residual at all.
    df = np.where((rank - null_rank == k - 1) & (df > 0) & (squares > 1e-20 * (values**2).sum(axis=0)), df, np.nan)
    names = np.full(X.shape[1], LINEAR_MODELS[0], dtype=object)
    explained = np.maximum((null_residual**2).sum(axis=0) - squares, 0)
    leverage = _products(design) @ inverse.reshape(len(inverse), -1).T
    group_df, group_squares = member.T @ ((1 - leverage) * seen), member.T @ residual**2
    enough, least_p = (group_df >= 1).all(axis=0), np.zeros(X.shape[1])
    ratios = typical_ratios((group_squares / group_df)[:, enough], group_df[:, enough]) if test == "auto" else None
    if ratios is not None:
        wald = _wald(design, seen * ratios[classes, None], inverse[:, 1 - k :], coef[:, 1 - k :])
        least_p = fdtrc(k - 1, df, wald / (k - 1) / (1 / ratios @ group_squares / df))
    if k > 2:
        statistic = explained / (k - 1) / (squares / df)
        p = fdtrc(k - 1, df, statistic)
        found = {"test": names, "statistic": statistic, "p": np.maximum(p, least_p)}
        return found | {"effect_size": explained / (explained + squares), "p_linear_model": p}

    difference = np.where(np.isnan(df), np.nan, coef[:, -1])
    t = difference / np.sqrt(squares / df * inverse[:, -1, -1])
    p = 2 * stdtr(df, -np.abs(t))
    reach = member.T @ ((design @ inverse[:, -1].T) * seen) ** 2
    t_welch, p_welch = satterthwaite(difference, reach * group_squares / group_df, group_df)
    use_welch = p_welch > p if test == "auto" else np.full(len(p), test == LINEAR_MODELS[1])
    names[use_welch] = LINEAR_MODELS[1]
    return {
        "test": names,
        "statistic": np.where(use_welch, t_welch, t),
        "p": np.maximum(np.where(use_welch, p_welch, p), least_p),
        "effect_size": t / np.sqrt(t**2 + df),
        "adjusted_difference": difference,
        "p_linear_model": p,
        "p_linear_model_welch": p_welch,
    }


def _wald(design: Array, variances: Array, inverse: Array, coef: Array) -> Array:
    """Each feature's Wald statistic for these coefficients, given their rows of (DᵀD)⁺ and each value's variance."""
    middle = (variances.T @ _products(design)).reshape(-1, design.shape[1], design.shape[1])
    precision = np.linalg.pinv(inverse @ middle @ inverse.swapaxes(1, 2), hermitian=True)
    return np.einsum("fi,fij,fj->f", coef, precision, coef)


def adjusted_presence_p(present: Array, classes: Array, covariates: Array) -> Array:
    """The score test of the groups in a logistic regression of presence (samples × features) on the covariates."""
    null = np.column_stack([np.ones(len(present)), covariates])
    design, width = np.column_stack([null, classes[:, None] == np.arange(1, classes.max() + 1)]), null.shape[1]
    coef = np.zeros((present.shape[1], width, 1))
    for _ in range(_LOGISTIC_STEPS):
        fitted = expit(null @ coef[:, :, 0].T)
        score = ((present - fitted).T @ design)[:, :, None]
        information = ((fitted * (1 - fitted)).T @ _products(design)).reshape(-1, design.shape[1], design.shape[1])
        # Where covariates decide presence, the information vanishes; the ridge then takes the statistic to zero.
        information += _RIDGE * np.eye(design.shape[1])
        step = np.linalg.solve(information[:, :width, :width], score[:, :width])
        if np.abs(step).max(initial=0) < 1e-10:
            break
        coef += step / np.maximum(np.abs(step).max(axis=1, keepdims=True) / 5, 1)
    return chdtrc(design.shape[1] - width, (score * np.linalg.solve(information, score)).sum(axis=(1, 2)))


def _products(design: Array) -> Array:
    return (design[:, :, None] * design[:, None, :]).reshape(len(design), -1)


def _fit(design: Array, values: Array, seen: Array) -> tuple[Array, Array, Array, Array]:
    """Least squares for every feature at once: (DᵀD)⁺, its rank, the coefficients and the residuals."""
    width, has_gaps = design.shape[1], ~seen.all(axis=0)
    patterns = np.column_stack([np.ones(len(seen)), seen[:, has_gaps]])
    eigenvalues, vectors = np.linalg.eigh((patterns.T @ _products(design)).reshape(-1, width, width))
    kept = eigenvalues > 1e-10 * eigenvalues[:, -1:]
    inverse = (vectors / np.where(kept, eigenvalues, np.inf)[:, None, :]) @ vectors.transpose(0, 2, 1)
    pattern = np.cumsum(has_gaps) * has_gaps
    coef = np.einsum("fij,jf->fi", inverse[pattern], design.T @ values)
    return inverse[pattern], kept.sum(axis=1)[pattern], coef, (values - design @ coef.T) * seen
