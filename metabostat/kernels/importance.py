"""R2X and R2Y, variable importance in projection (VIP), the selectivity ratio and the S-plot."""

from collections.abc import Sequence

import numpy as np

from metabostat.core.arrays import Array
from metabostat.kernels.nipals import Component, Residual, ratio, unit


def explained_shares(matrix: Array, components: Sequence[Component], field: str) -> Array:
    """R2X (`field="loading"`) or R2Y (`"y_loading"`) of each component, over the observed cells."""
    table = Residual(matrix)
    sums = np.array([table.explained(part.score, getattr(part, field)).sum() for part in components])
    return ratio(sums, table.sum_of_squares())


def weight_vip(components: Sequence[Component], varies: Array) -> Array:
    """Wold's VIP: squared weights, averaged by the Y variance that each component explains."""
    return _vip([part.weight for part in components], _sizes(components, "y_loading"), varies)


def loading_vips(components: Sequence[Component], varies: Array) -> tuple[Array, Array]:
    """The predictive and the orthogonal VIP₄ (Galindo-Prieto et al. 2014). The last component is the predictive one."""
    shares = sum(ratio(size, size.sum()) for size in (_sizes(components, "loading"), _sizes(components, "y_loading")))
    loadings = [unit(part.loading) for part in components]
    return _vip(loadings[-1:], np.ones(1), varies), _vip(loadings[:-1], np.asarray(shares)[:-1], varies)


def _sizes(components: Sequence[Component], field: str) -> Array:
    return np.array([(part.score @ part.score) * (getattr(part, field) ** 2).sum() for part in components])


def _vip(directions: list[Array], shares: Array, varies: Array) -> Array:
    squares = np.reshape(directions, (len(directions), len(varies))) ** 2
    return np.sqrt(varies.sum() * ratio(shares, shares.sum()) @ squares)


def selectivity_ratio(X: Array, fitted: Array) -> Array:
    """Explained over residual variance of each feature, after target projection (Rajalahti et al. 2009)."""
    table = Residual(X)
    loading = table.regress_columns(fitted)
    explained = table.explained(fitted, loading)
    table.remove(fitted, loading)
    # A feature that is the fitted response has no residual; the floor keeps its ratio finite.
    return ratio(explained, np.maximum((table.values**2).sum(axis=0), np.finfo(float).eps * explained))


def s_plot(X: Array, score: Array) -> tuple[Array, Array]:
    """Covariance and correlation of each feature with a score (Wiklund et al. 2008), over its observed rows."""
    observed = ~np.isnan(X)
    count = observed.sum(axis=0)
    x, t = (np.where(observed, values, 0.0) for values in (X, score[:, None]))
    x, t = ((values - ratio(values.sum(axis=0), count)) * observed for values in (x, t))
    cross = (x * t).sum(axis=0)
    return cross / np.maximum(count - 1, 1), ratio(cross, np.sqrt((x**2).sum(axis=0) * (t**2).sum(axis=0)))
