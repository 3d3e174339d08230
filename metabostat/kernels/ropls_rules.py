"""The conventions of ropls: its folds, its two Q2s, its verdicts, its outlier distances and R's shuffles.

X and Y are scaled once, on all rows, before they come here. That is what makes these Q2s optimistic.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import stats

from metabostat.core.arrays import Array
from metabostat.kernels import nipals
from metabostat.kernels.importance import explained_shares
from metabostat.kernels.nipals import Component, Residual
from metabostat.kernels.principal import distance_limit


class Step(NamedTuple):
    """A model of one more component than the last, with what that component adds and ropls' verdict on it."""

    components: list[Component]
    r2y: float
    q2: float
    verdict: str


def _verdict(r2y: float, q2: float, least_q2: float) -> str:
    return "N4" if r2y < 0.01 else "NS" if q2 < least_q2 else "R1"


def pls_steps(X: Array, Y: Array, folds: list[Array]) -> Iterator[Step]:
    """PLS, where a component's Q2 is cross-validated on the residuals of the model of all rows."""
    components: list[Component] = []
    x_left, y_left = X, Y
    for component in nipals.pls_components(X, Y, as_ropls=True):
        press = 0.0
        for held in folds:
            part = nipals.pls_component(Residual(x_left[~held]), Residual(y_left[~held]), as_ropls=True)
            scores = Residual(x_left[held]).regress_rows(part.weight)
            press += np.nansum((y_left[held] - np.outer(scores, part.y_loading)) ** 2)
        q2 = 1 - press / np.nansum(y_left**2)
        r2y = explained_shares(Y, [component], "y_loading")[0]
        components = [*components, component]
        yield Step(components, r2y, q2, _verdict(r2y, q2, 0.05 if len(X) <= 100 else 0.0))
        x_left = x_left - np.outer(component.score, component.loading)
        y_left = y_left - np.outer(component.score, component.y_loading)


def opls_q2(X: Array, Y: Array, folds: list[Array], n_orthogonal: int) -> Array:
    """Q2 with 0 to `n_orthogonal` orthogonal components. The filter is refitted in each fold; the centring is not."""
    errors = (nipals.opls_path(X[~held], Y[~held], X[held], n_orthogonal) - Y[held] for held in folds)
    return 1 - np.sum([(error**2).sum(axis=(1, 2)) for error in errors], axis=0) / (Y**2).sum()


def opls_steps(X: Array, Y: Array, folds: list[Array], n_orthogonal: int) -> Iterator[Step]:
    """OPLS, where a component is judged by the R2Y and Q2 that it gains."""
    explained = 0.0
    gains = np.diff(opls_q2(X, Y, folds, n_orthogonal), prepend=0.0)
    for q2, components in zip(gains, nipals.opls_stages(X, Y), strict=False):
        r2y = explained_shares(Y, components[-1:], "y_loading")[0] - explained
        explained += r2y
        yield Step(components, r2y, q2, _verdict(r2y, q2, 0.01))


def outlier_distances(X: Array, scores: Array, loadings: Array) -> dict[str, Array | float]:
    """Score and orthogonal distances from two components, their limits, and the half-axes of the 95% ellipse."""
    n = len(X)
    covariance = np.cov(scores.T)
    score_distance = np.sqrt(np.einsum("ij,ij->i", scores @ np.linalg.pinv(covariance), scores))
    orthogonal = np.sqrt(np.nansum((X - scores @ loadings.T) ** 2, axis=1))
    score_limit, orthogonal_limit = np.sqrt(stats.chi2.ppf(0.975, 2)), distance_limit(orthogonal, 0.975)
    hotelling = 2 * (n - 1) * (n**2 - 1) / (n**2 * (n - 2)) * stats.f.ppf(0.95, 2, n - 2) if n > 2 else np.inf
    half_axes = np.sqrt(np.diag(covariance) * hotelling)
    return {
        "score_distance": score_distance,
        "score_limit": score_limit,
        "orthogonal_distance": orthogonal,
        "orthogonal_limit": orthogonal_limit,
        "outlier": (score_distance > score_limit) | (orthogonal > orthogonal_limit),
        "ellipse_x": half_axes[0],
        "ellipse_y": half_axes[1],
    }


def r_shuffles(seed: int, n: int) -> Iterator[Array]:
    """What successive calls of `sample(n)` give in R 3.6 or newer after `set.seed(seed)`, counted from 0."""
    scrambled = [seed]
    for _ in range(51 + 624):
        scrambled.append((69069 * scrambled[-1] + 1) % 2**32)
    twister = np.random.MT19937()
    twister.state = {"bit_generator": "MT19937", "state": {"key": np.array(scrambled[-624:], np.uint32), "pos": 624}}

    def below(limit: int) -> int:
        bits = (limit - 1).bit_length()
        while True:
            value = 0
            for _ in range(bits // 16 + 1):
                value = value << 16 | int(twister.random_raw()) >> 16
            if (value := value % 2**bits) < limit:
                return value

    while True:
        pool, drawn = list(range(n)), []
        while pool:
            index = below(len(pool))
            drawn.append(pool[index])
            pool[index] = pool[-1]
            pool.pop()
        yield np.array(drawn)
