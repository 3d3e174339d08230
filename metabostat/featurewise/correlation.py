"""Partial correlations between the columns of two tables, and their tests.

Without repeats, a pair gets the t test of R's `cor.test`. With repeats it gets the modified t test of Dutilleul (1993,
Biometrics 49:305), whose degrees of freedom follow from how alike a subject's samples are in the two features.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.linalg import orth
from scipy.special import stdtr
from scipy.stats import rankdata

from metabostat.core.arrays import Array
from metabostat.design.design import Design
from metabostat.design.nuisance import Nuisance
from metabostat.design.technical import natural_spline
from metabostat.kernels.nipals import ratio

METHODS = ("spearman", "pearson")
_ROUNDING = 1e-12
_NOTHING_LEFT = 1e-10
"""A column is constant if the nuisance leaves less than this share of its length."""


class SameUnit:
    """The ordered pairs of rows that share a code, each row with itself included.

    Attributes:
        first: The first row of each pair.
        second: Its second row.
    """

    def __init__(self, codes: Array) -> None:
        order = np.argsort(codes, kind="stable")
        sizes = np.bincount(codes)[codes[order]]
        self._units = [order[sizes == size].reshape(-1, size) for size in np.unique(sizes)]
        self.first = np.concatenate([np.repeat(rows, rows.shape[1]) for rows in self._units])
        self.second = np.concatenate([np.tile(rows, rows.shape[1]).ravel() for rows in self._units])

    def inner_products(self, values: Array) -> Array:
        """The entries of `values @ values.T` for these pairs."""
        stacks = (values[rows] for rows in self._units)
        return np.concatenate([(stack @ stack.swapaxes(1, 2)).ravel() for stack in stacks])


def gehan_scores(values: Array, limits: Array) -> Array:
    """Ranks of columns whose gaps lie below known limits (Gehan 1965, Biometrika 52:203), up to a linear map.

    A value's score is the number that are surely lower, less the number that are surely higher. With one limit, the
    gaps tie as the lowest. After normalisation a dilute sample has a higher limit, so its gaps say less; ranking them
    lowest would make all features with gaps follow the dilution, and so each other.
    """
    scores = 2 * rankdata(values, axis=0) - len(values) - 1
    for column in np.flatnonzero(np.isnan(values).any(axis=0)):
        is_gap = np.isnan(own := values[:, column])
        limit = limits[:, column]
        upper = np.where(is_gap, limit - _ROUNDING * np.abs(limit) - _ROUNDING, own)
        n_lower = np.searchsorted(np.sort(upper), upper) * ~is_gap
        n_higher = (~is_gap).sum() - np.searchsorted(np.sort(own[~is_gap]), upper, side="right")
        scores[:, column] = n_lower - n_higher
    return np.asarray(scores)


@dataclass(frozen=True)
class Residuals:
    """The features of one table, ready to be correlated.

    Attributes:
        values: Samples × features: what the nuisance leaves of each, with a length of 1; zeros if it leaves nothing.
        skewness: That of each feature with gaps, and 0 for the others.
    """

    values: Array
    skewness: Array

    @property
    def varies(self) -> Array:
        return np.asarray(self.values.any(axis=0))


def with_rank_splines(nuisance: Nuisance) -> Nuisance:
    """Each covariate that is a quantity replaced by a natural spline of its ranks.

    A feature's ranks are not linear in a quantity, nor in its ranks, and the curve that a line leaves would correlate
    all the features that follow it. The degrees of freedom are the cube root of the samples per quantity, so that what
    is left shrinks faster than the error of r.
    """
    quantities = nuisance.columns[nuisance.covariates].select_dtypes(exclude="category")
    for name in quantities:
        ranks = quantities[name].rank()
        df = max(int(np.cbrt(len(ranks) / quantities.shape[1]) + _ROUNDING), 1)
        nuisance = nuisance.without([name]).joined(Nuisance.of(natural_spline(ranks, df)))
    return nuisance


class PartialCorrelation:
    """Correlations by one of `METHODS` among the samples of a design, given its batches, run order and covariates."""

    def __init__(self, design: Design, method: str) -> None:
        self.design = design
        self.nuisance = with_rank_splines(design.nuisance) if method == "spearman" else design.nuisance
        self.same_cluster = SameUnit(design.clusters)
        self._fixed_effects = self.nuisance.fixed_effects()

    @cached_property
    def _basis(self) -> Array:
        """Orthonormal columns that span the intercept and the nuisance."""
        intercept, nuisance = np.ones((len(self.design.ids), 1)), self.nuisance.matrix
        return np.asarray(orth(intercept if nuisance is None else np.hstack([intercept, nuisance]), rcond=1e-9))

    @property
    def residual_df(self) -> int:
        return len(self.design.ids) - self._fixed_effects.rank

    @property
    def has_repeats(self) -> bool:
        return len(self.same_cluster.first) > len(self.design.ids)

    def adjusted(self, values: Array) -> Array:
        """What the nuisance leaves of each column."""
        return self._fixed_effects.residuals(values)

    def residuals(self, scores: Array, has_gaps: Array) -> Residuals:
        """Adjust a table of values, or of their ranks. `has_gaps` marks the features that had any."""
        centred, left = scores - scores.mean(axis=0), self.adjusted(scores)
        lengths = np.linalg.norm(left, axis=0)
        lengths[lengths <= _NOTHING_LEFT * np.linalg.norm(scores, axis=0)] = 0
        squares = centred**2
        skewness = ratio((squares * centred).mean(axis=0), squares.mean(axis=0) ** 1.5)
        return Residuals(ratio(left, lengths), skewness * has_gaps)

    def test(self, x: Residuals, y: Residuals, rows: Array, columns: Array) -> dict[str, Array]:
        """`r`, `df` and the two-sided `p` of the pairs whose features are at `rows` in x and at `columns` in y."""
        r = np.clip((x.values.T @ y.values)[rows, columns], -1, 1)
        r[~(x.varies[rows] & y.varies[columns])] = np.nan
        df = np.full(len(r), self.residual_df - 1.0)
        if self.has_repeats:
            variance = 1 / self.residual_df + np.maximum(self._excess_variance(x.values, y.values)[rows, columns], 0)
            df = np.maximum(1 / variance - 1, 1)
        size = np.abs(r)
        if x.skewness.any() and y.skewness.any():
            size = _allow_for_skewness(size, np.sign(r) * x.skewness[rows] * y.skewness[columns], df + 1)
        with np.errstate(divide="ignore"):
            t = size * np.sqrt(df / (1 - size**2))
        return {"r": r, "df": df, "p": 2 * stdtr(df, -t)}

    def _excess_variance(self, x: Array, y: Array) -> Array:
        """What repeats add to the variance of r between independent features: x's features × y's.

        That variance is the inner product of the two features' covariance matrices over the samples. Each is estimated
        by least squares, as a sum of the identity and of `_covariance_patterns` (Rao's MINQUE).
        """
        patterns, basis = self._covariance_patterns(x, y), self._basis
        once = np.array([pattern @ basis for pattern in patterns])
        twice = basis.T @ once
        traces = -np.einsum("aii->a", twice)
        # The inner products of the patterns after adjustment, less their parts along the identity.
        gram = np.array([[one.data @ other.data for other in patterns] for one in patterns])
        gram += np.einsum("aij,bij->ab", twice, twice) - 2 * np.einsum("aij,bij->ab", once, once)
        gram -= np.outer(traces, traces) / self.residual_df
        sizes, axes = np.linalg.eigh(gram)
        estimable = sizes > _NOTHING_LEFT
        whitening = axes[:, estimable] / np.sqrt(sizes[estimable])

        def coordinates(values: Array) -> Array:
            forms = np.column_stack([np.einsum("ij,ij->j", values, pattern @ values) for pattern in patterns])
            return np.asarray((forms - traces / self.residual_df) @ whitening)

        return np.asarray(coordinates(x) @ coordinates(y).T)

    def _covariance_patterns(self, x: Array, y: Array) -> list[sparse.coo_array]:
        """How two samples of one cluster may covary: alike; by subject; or as in the average feature of either table.

        The last two carry any serial correlation among a subject's visits, whose order need not be known.
        """
        pairs, subjects, n = self.same_cluster, self.design.subjects, len(x)
        apart = pairs.first != pairs.second
        first, second = pairs.first[apart], pairs.second[apart]
        entries = [np.ones(len(first)), (subjects[first] == subjects[second]).astype(float)]
        entries += [pairs.inner_products(values)[apart] for values in (x, y)]
        return [sparse.coo_array((ratio(each, np.linalg.norm(each)), (first, second)), (n, n)) for each in entries]


def _allow_for_skewness(size: Array, skewness: Array, residual_df: Array) -> Array:
    """The |r| that is as surprising in a symmetric null distribution as `size` is in the long tail of a skewed one.

    Two rare features correlate highly as soon as they meet in a few samples. Over permutations, r has the product of
    their skewnesses over √n (Pitman 1937), and the cube root of Wilson and Hilferty (1931) takes that out.
    """
    root, skewed = np.sqrt(residual_df), skewness > 1e-9
    gamma = np.where(skewed, skewness, 1) / root
    z = 6 / gamma * (np.cbrt(1 + gamma * size * root / 2) - 1) + gamma / 6
    return np.where(skewed, np.minimum(z / root, size), size)
