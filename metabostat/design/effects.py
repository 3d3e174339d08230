"""The terms of a factorial linear model, and the Freedman-Lane test of each on many features at once."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from metabostat import splits
from metabostat.arrays import Array
from metabostat.design.coding import indicators
from metabostat.design.factors import Design
from metabostat.design.resampling import shuffles_within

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


def model_columns(design: Design, cell_of: Array, max_order: int) -> dict[tuple[int, ...], Array]:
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
    return pd.DataFrame(values, copy=False).groupby(groups).mean().to_numpy()


@dataclass(frozen=True)
class EffectTest:
    """The test of one term. Sums of squares and degrees of freedom are per feature, on its observed values."""

    effect: Array
    residual: Array
    df: Array
    df_residual: Array
    null: Array

    @property
    def statistic(self) -> float:
        """The pseudo-F: the ratio of mean squares, each pooled over the features."""
        if not self.df.any() or not self.effect.sum() + self.residual.sum() > 0:
            return np.nan
        return float(_pseudo_f(self.effect.sum(), self.residual.sum(), self.df, self.df_residual))

    @property
    def p(self) -> float:
        if not len(self.null) or np.isnan(self.statistic):
            return np.nan
        return float((1 + (self.null >= self.statistic * (1 - 1e-9)).sum()) / (1 + len(self.null)))


def _pseudo_f(effect: Array, residual: Array, df: Array, df_residual: Array) -> Array:
    with np.errstate(divide="ignore", invalid="ignore"):
        return effect / df.sum() / (np.maximum(residual, 0) / df_residual.sum())


def freedman_lane(X: Array, term: Term, units: Array, n_permutations: int, random_state: int | None) -> EffectTest:
    """Test a term by permuting the residuals of the model without it.

    Each feature is fitted on its observed rows only: imputed values come from neighbours in the same cell, and
    would pass for an interaction. The rows of X are distinct visits, so a unit has one row in a cell.
    """
    X, term, blocks = _stratum(X, term, units)
    effect, residual, df, df_residual = np.zeros((4, X.shape[1]))
    null_effect, null_residual = np.zeros((2, n_permutations))
    for start in range(0, max(n_permutations, 1), _SHUFFLES_AT_ONCE):
        drawn = slice(start, min(start + _SHUFFLES_AT_ONCE, n_permutations))
        rng = splits.generator(random_state, f"residuals {term.factors}", start)
        shuffles = shuffles_within(blocks, drawn.stop - start, rng)
        for rows, columns in _gap_patterns(X):
            values, reduced, own, full = _centred(blocks[rows], X[np.ix_(rows, columns)], term, rows)
            left = rows.sum() - len(np.unique(blocks[rows])) - full.shape[1]
            if not own.shape[1] or left < 1:
                continue
            before = np.einsum("ij,ij->j", values, values)
            values -= reduced @ (reduced.T @ values)
            values *= np.einsum("ij,ij->j", values, values) > 1e-24 * before  # an exact fit leaves only rounding
            effect[columns] = ((own.T @ values) ** 2).sum(axis=0)
            residual[columns] = ((values - full @ (full.T @ values)) ** 2).sum(axis=0)
            df[columns], df_residual[columns] = own.shape[1], left
            explained = _explained(values, full, _among(shuffles, rows))
            null_effect[drawn] += explained[:, reduced.shape[1] : reduced.shape[1] + own.shape[1]].sum(axis=1)
            null_residual[drawn] += (values**2).sum() - explained.sum(axis=1)
    return EffectTest(effect, residual, df, df_residual, _pseudo_f(null_effect, null_residual, df, df_residual))


def _stratum(X: Array, term: Term, units: Array) -> tuple[Array, Term, Array]:
    """The observations that inform on a term, and the blocks within which they are exchangeable."""
    sizes = np.bincount(units)
    if sizes.max() == 1:
        return X, term, np.zeros(len(X), dtype=int)
    if np.allclose(group_means(term.own, units)[units], term.own):
        # A between-subject term is tested on subject means, after taking out what varies within subjects.
        X = X.copy()
        for rows, columns in _gap_patterns(X):
            at = np.ix_(rows, columns)
            within = term.full[rows] - pd.DataFrame(term.full[rows]).groupby(units[rows]).transform("mean").to_numpy()
            shift = term.full[rows] - group_means(term.full, units)[units[rows]]
            X[at] -= shift @ (np.linalg.pinv(within, rcond=1e-10) @ X[at]) if within.any() else 0.0
        means = Term(term.factors, *(group_means(part, units) for part in (term.own, term.reduced, term.full)))
        return group_means(X, units), means, np.zeros(len(sizes), dtype=int)
    # Copies of one row under several labels say nothing about differences between those labels.
    first = np.unique(units, return_index=True)[1][units]
    differs = ((X != X[first]) & ~(np.isnan(X) & np.isnan(X[first]))).any(axis=1)
    kept = (sizes == 1)[units] | (np.bincount(units, differs) > 0)[units]
    blocks = np.where(sizes[units] > 1, units + 1, 0)[kept]
    return X[kept], Term(term.factors, term.own[kept], term.reduced[kept], term.full[kept]), blocks


def _gap_patterns(X: Array) -> Iterator[tuple[Array, list[int]]]:
    """Each set of observed rows, with the columns that have it."""
    seen, found = ~np.isnan(X), dict[bytes, list[int]]()
    for column, pattern in enumerate(np.packbits(seen, axis=0).T):
        found.setdefault(pattern.tobytes(), []).append(column)
    return ((seen[:, columns[0]], columns) for columns in found.values() if seen[:, columns[0]].any())


def _centred(blocks: Array, values: Array, term: Term, rows: Array) -> tuple[Array, Array, Array, Array]:
    """The values centred in their blocks, and bases of the reduced model, of the term, and of both with the rest."""
    blocks = np.unique(blocks, return_inverse=True)[1]
    order, counts = np.argsort(blocks, kind="stable"), np.bincount(blocks)

    def centre(part: Array) -> Array:
        return part - (np.add.reduceat(part[order], np.cumsum(counts) - counts) / counts[:, None])[blocks]

    reduced = basis(centre(term.reduced[rows]))
    own = basis(centre(term.own[rows]), reduced)
    full = np.hstack([reduced, own])
    if term.reduced.shape[1] + term.own.shape[1] < term.full.shape[1]:
        full = np.hstack([full, basis(centre(term.full[rows]), full)])
    return centre(values), reduced, own, full


def _among(shuffles: Array, rows: Array) -> Array:
    """The shuffles cut down to some rows, by following each past the others. Features stay as alike as they can."""
    found = shuffles[:, rows]
    which, where = np.nonzero(~rows[found])
    while len(which):
        found[which, where] = moved = shuffles[which, found[which, where]]
        which, where = which[~rows[moved]], where[~rows[moved]]
    return (np.cumsum(rows) - 1)[found]


def _explained(values: Array, vectors: Array, shuffles: Array) -> Array:
    """The sum of squares of shuffled values along each basis vector: shuffles × vectors."""
    if not len(shuffles):
        return np.empty((0, vectors.shape[1]))
    if values.shape[1] == 1:
        return (values[shuffles, 0] @ vectors) ** 2
    if values.shape[1] > len(values):
        sizes, axes = np.linalg.eigh(values @ values.T)
        values = axes * np.sqrt(np.maximum(sizes, 0))
    step = max(1, _VALUES_AT_ONCE // vectors.size)
    found = []
    for start in range(0, len(shuffles), step):
        moved = vectors.T[:, np.argsort(shuffles[start : start + step], axis=1)]
        found.append(((moved.reshape(-1, len(values)) @ values) ** 2).sum(axis=1).reshape(vectors.shape[1], -1).T)
    return np.vstack(found)
