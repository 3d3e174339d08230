"""The permutation test of one term on all the features at once.

As in ASCA (Vis et al. 2007, BMC Bioinformatics 8:322), what the term explains is summed over the features. Each
labelling, real or shuffled, is fitted to the residuals of the other terms, and adjusted for those terms afresh
(Winkler et al. 2014, NeuroImage 92:381).
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from scipy.special import betaincinv, fdtrc, log_ndtr, softmax

from metabostat.core.arrays import Array
from metabostat.design.null_scheme import permutation_p
from metabostat.featurewise.models.moderation import squeeze_variances
from metabostat.featurewise.shrinkage import penalised_mixture_weights
from metabostat.models.asca.strata import ErrorStratum
from metabostat.models.asca.terms import orthonormal_basis

_VALUES_AT_ONCE = 2**20
_REML_ROUNDS = 6
_PRIOR_DF = 1
"""The weight of equal variances in each unit's estimate."""
_WINSORISING_ROUNDS = 2
_WINSORISED_AT = 2.5
"""In standard deviations."""
_FEWEST_FEATURES = 20
"""Fewer say too little about the ratios of variances."""
_GREATEST_RISE = 2
"""Of the F of a feature that is narrower in the small cells than their weights suppose."""
_MANY_UNITS = 300
"""With more, estimating the weights takes a negligible part of the dense score's variance."""
_SPARSE_WEIGHT = 0.3
"""The weight of a few large changes against many small ones. So little costs the latter almost no power."""
_EXPECTED_EXCEEDANCES = 2
"""How many features of a table pass the sparse score's threshold by chance."""
_LEAST_RESIDUAL = 0.02
"""In variances. It keeps a perfect fit from counting as infinite evidence."""
_RATIOS = 2.0 ** np.arange(-6, 9)[:, None]
"""The grid: a feature's variance in the small cells, relative to that in the others."""
_PRIOR_FEATURES = 5
"""The prior is fitted as if so many more features had a ratio of 1."""


@dataclass(frozen=True)
class PermutationTest:
    """The statistic of the real labels and of each shuffle, the p-value, and the least that it could have been."""

    statistic: float = np.nan
    null: Array = field(default_factory=lambda: np.empty(0))
    p: float = np.nan
    p_floor: float = np.nan


class WeightedResiduals:
    """What the other terms leave of each feature, made exchangeable among the units.

    Units are weighted to equal variance, as by limma's `arrayWeights` (Ritchie et al. 2006, BMC Bioinformatics
    7:261), without reading the term. Otherwise a small group of wide spread would favour the real labels by a few
    percent in every feature, which is significant over a thousand.

    Args:
        stratum: That of the term.
        visits: Visits × features, without gaps.

    Attributes:
        varies: Which features have any residual. The others are left out.
    """

    def __init__(self, stratum: ErrorStratum, visits: Array) -> None:
        self.stratum, self.df = stratum, stratum.null_df
        self._ranks = np.einsum("ijj->ij", stratum.projector)
        residuals = stratum.residuals(visits)
        self.varies = _squares(residuals) > 1e-20 * _squares(visits)
        if not self.varies.any():
            return
        self._weigh_units(self._flat(residuals[:, self.varies]))
        self._winsorise()
        if self.varies.sum() >= _FEWEST_FEATURES and stratum.in_small_cells.any():
            self._allow_for_variance_ratios()

        variances = _squares(self._values) / self.df
        self._values /= np.sqrt(variances)
        # The dense score scales features by moderated variances, since a feature's own includes its effect.
        relative = variances / squeeze_variances(variances, np.array(float(self.df))).variance
        self._feature_weights = relative / relative.sum()
        self._unit_covariances = self._pooled_covariances()
        visit_variance = self._feature_weights @ (stratum.visit_variances(visits)[self.varies] / variances)
        shared = self._adjusted(self._unit_weights * self._flat(stratum.shared_error))
        self._shared_error = np.sqrt(visit_variance) * self._on_grid(shared)
        self._fixed_by_weights = self._inverse_information() if len(self._ranks) <= _MANY_UNITS else None

    def _flat(self, rows: Array) -> Array:
        """The stratum's rows, with a row of zeros for each place that a unit lacks."""
        return self.stratum.on_grid(rows).reshape(self._ranks.size, rows.shape[1])

    def _on_grid(self, flat: Array) -> Array:
        return flat.reshape(*self._ranks.shape, flat.shape[1])

    def _by_unit(self, rows: Array) -> Array:
        return rows.reshape(*rows.shape[:-1], *self._ranks.shape).sum(axis=-1)

    def _adjusted(self, columns: Array) -> Array:
        return columns - self._others @ (self._others.T @ columns)

    def _weigh_units(self, residuals: Array) -> None:
        """Restricted maximum likelihood (REML), with one variance for each unit and one for each feature."""
        others = self._flat(self.stratum.others)
        variances = np.ones(len(self._ranks))
        for _ in range(_REML_ROUNDS):
            self._unit_weights = np.repeat(variances**-0.5, self._ranks.shape[1])[:, None]
            self._others = orthonormal_basis(self._unit_weights * others)
            self._values = self._adjusted(self._unit_weights * residuals)
            self._row_df = np.maximum(self._ranks.ravel() - (self._others**2).sum(axis=1), 0)

            squares = self._by_unit(np.einsum("ij,ij,j->i", self._values, self._values, 1 / _squares(self._values)))
            df = self._by_unit(self._row_df) * residuals.shape[1]
            variances = variances * squares / np.maximum(df, 1e-6)
            variances = (df * variances / np.average(variances, weights=df) + _PRIOR_DF) / (df + _PRIOR_DF)

    def _winsorise(self) -> None:
        """Pull in outliers, which in a small cell would pass for an effect."""
        for _ in range(_WINSORISING_ROUNDS):
            limits = _WINSORISED_AT * np.sqrt(self._row_df[:, None] * (_squares(self._values) / self.df))
            clipped = self._on_grid(np.clip(self._values, -limits, limits))
            self._values = self._adjusted((self.stratum.projector @ clipped).reshape(self._values.shape))

    def _allow_for_variance_ratios(self) -> None:
        """One weight a unit misses a feature that alone spreads widely in the small cells.

        So each feature's fitted effect is rescaled until its textbook p is that at its own ratio of variances.
        """
        term = orthonormal_basis(self._unit_weights * self._flat(self.stratum.own), self._others)
        coefficients = term.T @ self._values
        residuals = self._values - term @ coefficients
        rank, df = term.shape[1], self.df - term.shape[1]
        odds = np.maximum(_squares(coefficients), 1e-100) / np.maximum(_squares(residuals), 1e-100)
        row_df = np.maximum(self._row_df - (term**2).sum(axis=1), 0)
        p = p_over_variance_ratios(odds * df / rank, residuals, term, row_df, self.stratum.in_small_cells.ravel())
        due_odds = 1 / np.maximum(betaincinv(df / 2, rank / 2, np.minimum(p, 1)), 1e-100) - 1
        self._values = residuals + term @ (coefficients * np.sqrt(np.minimum(due_odds / odds, _GREATEST_RISE)))

    def _pooled_covariances(self) -> Array:
        """Units × places × places: the residuals' products over the features, with Bell and McCaffrey's correction."""
        values, others = self._on_grid(self._values), self._on_grid(self._others)
        sizes, axes = np.linalg.eigh(self.stratum.projector - others @ others.mT)
        correction = axes / np.sqrt(np.where(sizes > 1e-6, sizes, np.inf))[:, None] @ axes.mT
        return correction @ ((values * self._feature_weights) @ values.mT) @ correction

    def _inverse_information(self) -> Array:
        """Units × units: the inverse of the REML information on the units' variances."""
        others = self._on_grid(self._others)
        products = (others.mT @ others).reshape(len(others), -1)
        information = products @ products.T + np.diag(2 * self._by_unit(self._row_df) - self._ranks.sum(axis=1))
        return np.linalg.pinv(information, rcond=1e-6, hermitian=True)

    def scores(self, labellings: Array) -> Iterator[tuple[Array, Array]]:
        """For one batch of labellings after another, the dense score and each feature's log likelihood ratio."""
        step = max(1, _VALUES_AT_ONCE // (self.stratum.own.shape[1] * max(self._values.shape)))
        for start in range(0, len(labellings), step):
            columns = self.stratum.columns_of(labellings[start : start + step])
            columns = self._adjusted(self._unit_weights * columns.reshape(len(columns), len(self._values), -1))
            sizes, axes = np.linalg.eigh(columns.mT @ columns)
            orthonormal = columns @ (axes / np.sqrt(np.where(sizes > 1e-9, sizes, np.inf))[:, None])
            yield self._scores(orthonormal[(sizes > 1e-9).any(axis=1)])  # a shuffle may equal another term

    def _scores(self, columns: Array) -> tuple[Array, Array]:
        """From labellings × rows × orthonormal columns."""
        n_rows, n_features = self._values.shape
        along = columns.mT.reshape(-1, n_rows) @ self._values
        explained = (along**2).reshape(len(columns), columns.shape[2], n_features).sum(axis=1)
        leverages = self._by_unit((columns**2).sum(axis=2))
        rank = leverages.sum(axis=1)
        studentised = explained * (rank / self._sandwich_variance(columns))[:, None]

        # The weights have fixed each unit's sum of squares, and with it a part of the dense score.
        free_rank = rank
        if self._fixed_by_weights is not None:
            free_rank = rank - (leverages @ self._fixed_by_weights * leverages).sum(axis=1)
        dense = (studentised @ self._feature_weights - rank) / np.sqrt(np.maximum(free_rank, 1e-3))
        residual = np.maximum(self.df - explained, 0) + _LEAST_RESIDUAL
        return dense, self.df / 2 * np.log1p(studentised / residual)

    def _sandwich_variance(self, columns: Array) -> Array:
        """What each labelling explains of a typical feature by chance. It allows for the visits that units miss."""
        by_unit = columns.reshape(len(columns), *self._ranks.shape, columns.shape[2])
        within_units = np.einsum("lupi,lupi->l", by_unit, self._unit_covariances @ by_unit)
        shared = by_unit.mT @ self._shared_error
        between_units = (shared.sum(axis=1) ** 2).sum(axis=(1, 2)) - (shared**2).sum(axis=(1, 2, 3))
        return np.maximum(within_units + between_units, within_units / 2)


def _squares(columns: Array) -> Array:
    return np.einsum("ij,ij->j", columns, columns)


def permutation_test(residuals: WeightedResiduals, labellings: Array) -> PermutationTest:
    """Join a score for many small changes with one for a few large ones. The statistic is about −log of their joint p.

    The sparse score is the log likelihood ratio of a mixture in which a few features change (Xie and Siegmund 2013,
    Annals of Statistics 41:670). The first labelling is the real one.
    """
    rank, df = residuals.stratum.own.shape[1], residuals.df
    tail = min(_EXPECTED_EXCEEDANCES / residuals.varies.sum(), 0.5)
    threshold = -df / 2 * np.log(betaincinv(max(df - rank, 1) / 2, rank / 2, tail) + _LEAST_RESIDUAL / df)
    batches = [(dense, np.logaddexp(0, each - threshold).sum(axis=1)) for dense, each in residuals.scores(labellings)]
    dense, sparse = np.hstack(batches)
    z = (dense - dense.mean()) / max(dense.std(), 1e-6)
    statistics = np.logaddexp(-log_ndtr(-z), sparse - np.median(sparse) + np.log(_SPARSE_WEIGHT))
    p_floor = max(1 / len(statistics), residuals.stratum.smallest_p)
    p = max(float(permutation_p(statistics[0], statistics[1:], tie=1e-6)), p_floor)
    return PermutationTest(statistics[0], statistics[1:], p, p_floor)


def p_over_variance_ratios(f: Array, residuals: Array, term: Array, row_df: Array, is_small: Array) -> Array:
    """F-test p-values, averaged over an empirical Bayes prior on each feature's ratio of variances in two sets of rows.

    The prior is the nonparametric maximum-likelihood one (Kiefer and Wolfowitz 1956), fitted by EM on a grid. If all
    the features spread evenly the result is near the textbook p, so it does not cost the degrees of freedom of Welch's
    test.

    Args:
        f: Each feature's F.
        residuals: Rows × features, of the full model.
        term: Rows × an orthonormal basis of the term.
        row_df: Each row's degrees of freedom in `residuals`.
        is_small: Which rows are in the small cells.
    """
    sides = np.array([is_small, ~is_small], dtype=float)
    in_small, in_others = np.maximum(sides @ residuals**2, 1e-100)
    df_small, df = row_df[is_small].sum(), row_df.sum()
    weighted_share = (in_small / _RATIOS + in_others) / (in_small + in_others)
    likelihood = softmax(-(df_small * np.log(_RATIOS) + df * np.log(weighted_share)) / 2, axis=0)
    prior = penalised_mixture_weights(likelihood, _PRIOR_FEATURES * (_RATIOS[:, 0] == 1))

    # The variance of each of the term's contrasts. The largest sets the far tail (Box 1954).
    variances = 1 + (_RATIOS - 1) * np.linalg.eigvalsh(term[is_small].T @ term[is_small])
    mean, largest = variances.mean(axis=1, keepdims=True), variances.max(axis=1, keepdims=True)
    p = fdtrc(term.shape[1] * mean / largest, df, f / (weighted_share * mean))
    return prior @ (likelihood * p) / (prior @ likelihood)
