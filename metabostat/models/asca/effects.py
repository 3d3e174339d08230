"""The terms of a factorial linear model, and the Freedman-Lane test of each on many features at once."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
from scipy import stats

from metabostat.core import splits
from metabostat.core.arrays import Array
from metabostat.core.factor_splits import shuffles_within
from metabostat.core.factors import Factorial
from metabostat.kernels.observed_fit import centre_in_blocks, fit_observed
from metabostat.models.asca.spreads import MIN_FEATURES, CellSpreads
from metabostat.models.structured.coding import indicators

_SHUFFLES_AT_ONCE = 200
_VALUES_AT_ONCE = 2**20


@dataclass(frozen=True)
class Term:
    """An effect. Its matrices have a row per observation and sum-to-zero coding.

    Attributes:
        factors: The factors that it combines.
        own: Its columns.
        reduced: The columns that it is adjusted for.
        full: The columns of the whole model.
    """

    factors: tuple[int, ...]
    own: Array
    reduced: Array
    full: Array


def model_columns(design: Factorial, cell_of: Array, max_order: int) -> dict[tuple[int, ...], Array]:
    """The columns of the intercept and of each term of up to `max_order` factors."""
    contrasts = [(dummies := indicators(levels))[:, :-1] - dummies[:, -1:] for levels in design.cells.T]
    columns: dict[tuple[int, ...], Array] = {(): np.ones((len(design.cells), 1))}
    for order in range(1, max_order + 1):
        for factors in combinations(range(len(contrasts)), order):
            product = columns[factors[:-1]][:, :, None] * contrasts[factors[-1]][:, None, :]
            columns[factors] = product.reshape(len(product), -1)
    return {factors: values[cell_of] for factors, values in columns.items()}


def terms_of(columns: dict[tuple[int, ...], Array], ss_type: int) -> list[Term]:
    """Each term, adjusted for all others (type 3) or for those that do not contain it (type 2)."""
    full, terms = np.hstack(list(columns.values())), []
    for factors, own in list(columns.items())[1:]:
        kept = [other for other in columns if (other != factors if ss_type == 3 else not set(factors) <= set(other))]
        terms.append(Term(factors, own, np.hstack([columns[other] for other in kept]), full))
    return terms


def basis(columns: Array, beyond: Array | None = None) -> Array:
    """An orthonormal basis of what the columns add to the orthonormal basis `beyond`."""
    if beyond is not None:
        columns = columns - beyond @ (beyond.T @ columns)
    vectors, sizes, _ = np.linalg.svd(columns, full_matrices=False)
    return vectors[:, sizes > 1e-8]  # the columns are codes of about unit size


def group_means(values: Array, groups: Array) -> Array:
    """The mean of each group's observed values; NaN where it has none."""
    if groups.max() + 1 == len(groups):
        return values if (np.diff(groups) > 0).all() else values[np.argsort(groups)]
    return pd.DataFrame(values, copy=False).groupby(groups).mean().to_numpy()


@dataclass(frozen=True)
class EffectTest:
    """The test of one term. Mean squares and degrees of freedom are per feature, and zero where it has no test."""

    effect: Array
    residual: Array
    df: Array
    df_residual: Array
    feature_p: Array
    null: Array
    p_unequal_spreads: float

    @property
    def statistic(self) -> float:
        """The pseudo-F: the ratio of mean squares pooled over features, which weigh less the more gaps they have."""
        weights = self.df + self.df_residual
        with np.errstate(divide="ignore", invalid="ignore"):
            return float((weights @ self.effect) / (weights @ self.residual))

    @property
    def p_pseudo_f(self) -> float:
        return _permutation_p(self.statistic, self.null)


def freedman_lane(X: Array, term: Term, units: Array, n_permutations: int, random_state: int | None) -> EffectTest:
    """Test a term by permuting the residuals of the model without it.

    Each feature is fitted on its observed rows only: imputed values come from neighbours in the same cell, and
    would pass for an interaction. The rows of X are distinct visits, so a unit has one row in a cell.
    """
    X, term, blocks = _stratum(X, term, units)
    reduced = basis(centre_in_blocks(term.reduced, blocks))
    own = basis(centre_in_blocks(term.own, blocks), reduced)
    full = np.hstack([reduced, own])
    full = np.hstack([full, basis(centre_in_blocks(term.full, blocks), full)])
    tested = slice(reduced.shape[1], reduced.shape[1] + own.shape[1])
    fit = fit_observed(X, full, blocks, reduced.shape[1])
    df, df_residual = fit.estimable[tested].sum(axis=0), fit.n_free - fit.estimable.sum(axis=0)
    left = np.einsum("ij,ij->j", fit.residuals, fit.residuals)
    # An exact fit leaves only rounding.
    usable = (df > 0) & (df_residual > 0) & (left > 1e-20 * fit.explained[: tested.start].sum(axis=0))
    effect = fit.explained[tested].sum(axis=0) / np.maximum(df, 1)
    residual = np.maximum(left - fit.explained[tested.start :].sum(axis=0), 0) / np.maximum(df_residual, 1)
    effect, residual, df, df_residual = (values * usable for values in (effect, residual, df, df_residual))
    with np.errstate(divide="ignore", invalid="ignore"):
        f = effect / residual
    feature_p, null, p_unequal = stats.f.sf(f, df, df_residual), np.full(n_permutations, np.nan), np.nan
    if usable.any() and len(X) > blocks.max() + 1 + full.shape[1]:
        spreads, values = CellSpreads.of(term.full, full, tested, blocks), fit.residuals[:, usable]
        if usable.sum() >= MIN_FEATURES:
            seen = ~np.isnan(X)[:, usable]
            noise = (values - full @ (full.T @ values)) * seen
            guarded = spreads.feature_p(f[usable], df[usable], df_residual[usable], noise, seen)
            feature_p[usable] = np.maximum(feature_p[usable], guarded)
        if n_permutations:
            orders = _orders(blocks, full.size, n_permutations, f"residuals {term.factors}", random_state)
            values = _fewest_columns(values)
            pseudo_f, studentised = np.hstack([_statistics(values, full, tested, spreads, each) for each in orders])
            null, p_unequal = pseudo_f[1:], _permutation_p(studentised[0], studentised[1:])
    return EffectTest(effect, residual, df, df_residual, feature_p, null, p_unequal)


def _orders(blocks: Array, size: int, count: int, purpose: str, random_state: int | None) -> Iterator[Array]:
    """The rows as they are, and then their shuffles, in batches."""
    yield np.arange(len(blocks))[None]
    step = max(1, min(_SHUFFLES_AT_ONCE, _VALUES_AT_ONCE // size))
    for start in range(0, count, step):
        yield shuffles_within(blocks, min(step, count - start), splits.generator(random_state, purpose, start))


def _statistics(values: Array, full: Array, tested: slice, spreads: CellSpreads, orders: Array) -> Array:
    """The pseudo-F and the studentised statistic, when row i of the values meets row `order[i]` of the model."""
    moved = full.T[:, orders]
    along = moved.reshape(-1, len(values)) @ values
    back = (along @ values.T).reshape(moved.shape)
    along = along.reshape(*moved.shape[:2], -1).swapaxes(0, 1)
    products, moved = along @ along.swapaxes(1, 2), moved.swapaxes(0, 1)
    residual = (values**2).sum(axis=1) + (moved * (products @ moved - 2 * back.swapaxes(0, 1))).sum(axis=1)
    residual = np.take_along_axis(np.maximum(residual, 0), np.argsort(orders, axis=1), axis=1)
    effect, rest = products[:, tested, tested].trace(axis1=1, axis2=2), np.maximum(residual.sum(axis=1), 1e-300)
    pseudo_f = np.minimum(effect, 1e15 * rest) / rest * spreads.df.sum() / spreads.reach.sum()
    return np.array([pseudo_f, spreads.studentised(effect, residual.T)])


def _permutation_p(observed: float, null: Array) -> float:
    if not len(null) or np.isnan([observed, *null]).any():
        return np.nan
    return float((1 + (null >= observed - 1e-9 * min(abs(observed), 1e300)).sum()) / (1 + len(null)))


def _fewest_columns(values: Array) -> Array:
    """A matrix with the same inner products between rows, and no more columns than rows."""
    if values.shape[1] <= len(values):
        return values
    sizes, axes = np.linalg.eigh(values @ values.T)
    return axes * np.sqrt(np.maximum(sizes, 0))


def _stratum(X: Array, term: Term, units: Array) -> tuple[Array, Term, Array]:
    """The observations that inform on a term, and the blocks (0, 1, ...) within which they are exchangeable."""
    sizes = np.bincount(units)
    if sizes.max() == 1:
        return X, term, np.zeros(len(X), dtype=int)
    if np.allclose(centre_in_blocks(term.own, units), 0):
        # A between-subject term is tested on subject means, which a gap must not pull toward one visit's level.
        within = basis(centre_in_blocks(term.full, units))
        X = X - within @ fit_observed(X, within, units, within.shape[1]).coefficients
        means = Term(term.factors, *(group_means(part, units) for part in (term.own, term.reduced, term.full)))
        return group_means(X, units), means, np.zeros(len(sizes), dtype=int)
    # Copies of one row under several labels say nothing about differences between those labels.
    first = X[np.unique(units, return_index=True)[1][units]]
    differs = ((first != X) & ~(np.isnan(X) & np.isnan(first))).any(axis=1)
    kept = ((sizes == 1) | (np.bincount(units, differs) > 0))[units]
    if not kept.any():
        return X, term, units
    blocks = np.unique(np.where(sizes[units] > 1, units + 1, 0)[kept], return_inverse=True)[1]
    return X[kept], Term(term.factors, term.own[kept], term.reduced[kept], term.full[kept]), blocks
