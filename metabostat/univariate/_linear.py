"""A linear model per feature, on its observed values: groups plus covariates."""

import numpy as np
from scipy.special import fdtrc, stdtr

from metabostat.arrays import Array
from metabostat.univariate._independent import satterthwaite

LINEAR_MODELS = ("linear-model", "linear-model-welch")


def linear_tests(X: Array, classes: Array, covariates: Array, test: str) -> dict[str, Array]:
    """The test of the group term after the covariates.

    "linear-model" is R's `lm`. "linear-model-welch" gives each of two groups its own residual variance, and is
    Welch's test when there are no covariates. "auto" reports the larger p of the two, since each is too small
    in some unbalanced designs.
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
    if k > 2:
        statistic = explained / (k - 1) / (squares / df)
        p = fdtrc(k - 1, df, statistic)
        return {"test": names, "statistic": statistic, "p": p, "effect_size": explained / (explained + squares)}

    difference = np.where(np.isnan(df), np.nan, coef[:, -1])
    t = difference / np.sqrt(squares / df * inverse[:, -1, -1])
    p = 2 * stdtr(df, -np.abs(t))
    influence = (design @ inverse[:, -1].T) * seen
    leverage = _products(design) @ inverse.reshape(len(inverse), -1).T
    group_df = member.T @ ((1 - leverage) * seen)
    variances = (member.T @ influence**2) * (member.T @ residual**2) / group_df
    t_welch, p_welch = satterthwaite(difference, variances, group_df)
    use_welch = p_welch > p if test == "auto" else np.full(len(p), test == LINEAR_MODELS[1])
    names[use_welch] = LINEAR_MODELS[1]
    return {
        "test": names,
        "statistic": np.where(use_welch, t_welch, t),
        "p": np.where(use_welch, p_welch, p),
        "effect_size": t / np.sqrt(t**2 + df),
        "adjusted_difference": difference,
        "p_linear_model": p,
        "p_linear_model_welch": p_welch,
    }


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
