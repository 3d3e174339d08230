"""The test of a term on all features at once, by shuffling whole units."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from scipy.special import betaincinv, log_ndtr

from metabostat.core.arrays import Array
from metabostat.featurewise.models.moderation import squeeze_variances
from metabostat.models.asca.spreads import MIN_FEATURES, p_at_own_spread
from metabostat.models.asca.strata import Stratum
from metabostat.models.asca.terms import basis

_VALUES_AT_ONCE = 2**20
_WEIGHING_ROUNDS, _PRIOR_DF = 6, 1
_CLIPPING_ROUNDS, _CLIPPED_AT = 2, 2.5
_EVEN_FEATURES = 50
"""Presence is weighted as if so many more features spread evenly, or a knockout's own gaps would pass for its noise."""
_GREATEST_RISE = 2
"""Of the F of a feature that is narrower in the small cells than their weights suppose."""
_MANY_UNITS = 300
_ODDS_ON_FEW = 0.15
"""The weight of a few large changes against many small ones. So little costs the latter almost no power."""
_NOTABLE = 2
"""How many features of a table reach the notable score by chance."""
_LEAST_RESIDUAL = 0.02
"""In variances. It keeps a perfect fit from counting as infinite evidence."""


@dataclass(frozen=True)
class Shuffled:
    """The statistic of the real labels and of each shuffle, the p-value, and the least that it could have been."""

    statistic: float = np.nan
    null: Array = field(default_factory=lambda: np.empty(0))
    p: float = np.nan
    floor: float = np.nan


class WeightedFeatures:
    """Features of one kind, values or presence, ready to be scored under any labelling.

    Units are first weighted to equal spreads, without reading the term, and each labelling is adjusted for the other
    terms afresh. Otherwise a small group of wide spread, or a batch, would favour the real labels by a few percent in
    every feature, which is significant over a thousand.

    Args:
        stratum: That of the term.
        unexplained: Rows × features: what the other terms leave.
        df: Each feature's degrees of freedom in those.
        of_visits: Each feature's variance among the visits of a row.
        presence: If the features say what is present, the variance to which each is scaled. Values get 1.
    """

    def __init__(
        self, stratum: Stratum, unexplained: Array, df: Array, of_visits: Array, presence: Array | None = None
    ) -> None:
        variances, self._n_even = (np.ones(len(df)), 0) if presence is None else (presence, _EVEN_FEATURES)
        self._stratum, self.df, self._n_units = stratum, df, len(stratum.present)
        self._ranks = np.einsum("ijj->ij", stratum.projector)
        self._weights = np.ones((self._ranks.size, 1))
        unexplained = stratum.on_grid(unexplained).reshape(self._ranks.size, -1)
        self._weigh(unexplained, variances)
        self._clip()
        if presence is None and len(df) >= MIN_FEATURES and stratum.in_small_cells.any():
            self._rescale_effects(unexplained != 0)
        # The pooled score scales features by moderated variances, since a feature's own includes its effect.
        self._emphasis, own = np.ones(len(df)), self._squares() / df
        if presence is None:
            self._emphasis = own / squeeze_variances(own, df).variance
        self._values *= np.sqrt(scales := variances * df / self._squares())
        self.expected = self._emphasis @ (variances * df) / self._free.sum()
        even = self._n_even / (self._n_even + variances.sum())
        self._noise = (1 - even) * self._unit_covariances() / self.expected + even * stratum.projector
        shared = stratum.on_grid(stratum.shared_error).reshape(len(self._values), stratum.shared_error.shape[1])
        size = np.sqrt(self._emphasis @ (scales * of_visits) / self.expected)
        self._shared = size * self._adjusted(self._weights * shared).reshape(*self._ranks.shape, shared.shape[1])
        self._fixed_by_weights = np.linalg.pinv(self._overlap(), rcond=1e-6, hermitian=True) if self._is_small else None

    @property
    def _is_small(self) -> bool:
        return self._n_units <= _MANY_UNITS

    def _squares(self) -> Array:
        return np.maximum(np.einsum("ij,ij->j", self._values, self._values), 1e-300)

    def _by_unit(self, rows: Array) -> Array:
        return rows.reshape(*rows.shape[:-1], self._n_units, -1).sum(axis=-1)

    def _adjusted(self, columns: Array) -> Array:
        return columns - self._others @ (self._others.T @ columns)

    def _unit_spreads(self, feature_weights: Array) -> Array:
        """Each unit's residual variance, relative to that of all."""
        found = self._by_unit(np.einsum("ij,ij,j->i", self._values, self._values, feature_weights))
        return found / found.sum() * self._free.sum() / np.maximum(self._by_unit(self._free), 1e-6)

    def _weigh(self, unexplained: Array, variances: Array) -> None:
        """Restricted maximum likelihood, with one variance for each unit and one for each feature."""
        stratum, weights = self._stratum, np.ones(self._n_units)
        others = stratum.on_grid(np.hstack([stratum.adjusted, stratum.rest])).reshape(len(unexplained), -1)
        for _ in range(_WEIGHING_ROUNDS):
            self._weights = np.repeat(weights, self._ranks.shape[1])[:, None]
            self._others = basis(self._weights * others)
            self._values = self._adjusted(self._weights * unexplained)
            self._free = np.maximum(self._ranks.ravel() - (self._others**2).sum(axis=1), 0)
            spreads = self._unit_spreads(variances / self._squares()) / weights**2
            df = self._by_unit(self._free) * variances.sum()
            prior = _PRIOR_DF + self._n_even * self._by_unit(self._free)
            spreads = (df * spreads / np.average(spreads, weights=df) + prior) / (df + prior)
            weights = spreads**-0.5

    def _rescale_effects(self, seen: Array) -> None:
        """Give each feature the effect whose textbook p is that at its own spread, which one weight a unit misses."""
        stratum = self._stratum
        own = basis(self._weights * stratum.on_grid(stratum.own).reshape(len(seen), -1), self._others)
        along, rank = own.T @ self._values, np.full(len(self.df), own.shape[1])
        left, explained = np.maximum(self.df - rank, 1), np.maximum((along**2).sum(axis=0), 1e-100)
        odds = explained / np.maximum(self._squares() - explained, 1e-100)
        small = stratum.in_small_cells.ravel()
        p = p_at_own_spread(odds * left / rank, (rank, left), self._values, seen, own=own, free=self._free, small=small)
        due = 1 / np.maximum(betaincinv(left / 2, rank / 2, np.minimum(p, 1)), 1e-100) - 1
        self._values -= own @ (along * (1 - np.sqrt(np.minimum(due / odds, _GREATEST_RISE))))

    def _clip(self) -> None:
        """Pull in outliers, which in a small cell would pass for an effect."""
        for _ in range(_CLIPPING_ROUNDS):
            limits = _CLIPPED_AT * np.sqrt(self._free[:, None] * (self._squares() / self.df))
            grid = np.clip(self._values, -limits, limits).reshape(*self._ranks.shape, -1)
            self._values = self._adjusted((self._stratum.projector @ grid).reshape(self._values.shape))

    def _unit_covariances(self) -> Array:
        """Units × places × places: the residuals' products over the features, restored for what the model took."""
        values, others = (each.reshape(*self._ranks.shape, -1) for each in (self._values, self._others))
        sizes, axes = np.linalg.eigh(self._stratum.projector - others @ others.mT)
        restore = axes / np.sqrt(np.where(sizes > 1e-6, sizes, np.inf))[:, None] @ axes.mT
        return restore @ ((values * self._emphasis) @ values.mT) @ restore

    def _overlap(self) -> Array:
        """Units × units: how much the variance of one enters the squared residuals of another."""
        others = self._others.reshape(*self._ranks.shape, -1)
        products = (others.mT @ others).reshape(self._n_units, -1)
        return products @ products.T + np.diag(2 * self._by_unit(self._free) - self._ranks.sum(axis=1))

    def scores(self, columns: Array) -> tuple[Array, Array]:
        """The pooled score and each feature's log likelihood ratio, from labellings × units × places × columns."""
        columns = self._adjusted(self._weights * columns.reshape(len(columns), len(self._values), -1))
        sizes, axes = np.linalg.eigh(columns.mT @ columns)
        with np.errstate(divide="ignore", invalid="ignore"):  # a shuffle may equal another term, and has no score
            return self._scores(columns @ (axes / np.sqrt(np.where(sizes > 1e-9, sizes, np.inf))[:, None]))

    def _scores(self, columns: Array) -> tuple[Array, Array]:
        """From labellings × rows × orthonormal columns."""
        along = columns.mT.reshape(-1, len(self._values)) @ self._values
        explained = (along**2).reshape(len(columns), -1, len(self.df)).sum(axis=1)
        leverage = self._by_unit((columns**2).sum(axis=2))
        rank = leverage.sum(axis=1)
        # What a labelling contrasts may still vary more: weights are shrunk, and blind to which visits are missing.
        by_unit = columns.reshape(len(columns), *self._ranks.shape, -1)
        noise, shared = np.einsum("lupi,lupi->l", by_unit, self._noise @ by_unit), by_unit.mT @ self._shared
        between_units = (shared.sum(axis=1) ** 2).sum(axis=(1, 2)) - (shared**2).sum(axis=(1, 2, 3))
        relative = explained / (np.maximum(noise + between_units, noise / 2) / rank)[:, None]
        # The weights have fixed each unit's sum of squares, and with it a part of the pooled score.
        fixed = 0 if self._fixed_by_weights is None else (leverage @ self._fixed_by_weights * leverage).sum(axis=1)
        pooled = (relative @ self._emphasis / self.expected - rank) / np.sqrt(np.maximum(rank - fixed, 1e-3))
        return pooled, self.df / 2 * np.log1p(relative / (np.maximum(self.df - explained, 0) + _LEAST_RESIDUAL))


class TermEvidence:
    """What a term explains of each feature, under its real labels or shuffled ones.

    Values and presence are weighted apart, since a group whose values spread widely has no more gaps for it.
    """

    def __init__(self, stratum: Stratum, parts: list[WeightedFeatures]) -> None:
        self._stratum, self._parts, self._df = stratum, parts, np.concatenate([part.df for part in parts])

    def scores(self, labellings: Array) -> Iterator[tuple[Array, Array]]:
        """For one batch of labellings after another, the pooled score and each feature's log likelihood ratio."""
        step = max(1, _VALUES_AT_ONCE // (self._stratum.own.shape[1] * max(self._stratum.present.size, len(self._df))))
        for start in range(0, len(labellings), step):
            columns = self._stratum.columns_of(labellings[start : start + step])
            pooled, each = zip(*(part.scores(columns) for part in self._parts), strict=True)
            yield np.average(pooled, axis=0, weights=[part.expected for part in self._parts]), np.hstack(each)

    def _notable_score(self) -> float:
        """The log likelihood ratio of the best few features by chance. What lies above it adds up over features."""
        rank, df = self._stratum.own.shape[1], float(np.median(self._df))
        unexplained = betaincinv(max(df - rank, 1) / 2, rank / 2, min(_NOTABLE / len(self._df), 0.5))
        return float(-df / 2 * np.log(unexplained + _LEAST_RESIDUAL / df))

    def test(self, n_permutations: int, rng: np.random.Generator) -> Shuffled:
        """One score sees many small changes, and one a few large ones. The statistic is about −log of their joint p."""
        batches = self.scores(self._stratum.shuffles(n_permutations, rng))
        notable = self._notable_score()
        with np.errstate(invalid="ignore"):  # of the shuffles that have no score
            scores = np.vstack(
                [np.column_stack([pooled, np.logaddexp(0, each - notable).sum(axis=1)]) for pooled, each in batches]
            )
        if not np.isfinite(scores[0]).all():
            return Shuffled()
        many, few = scores[np.isfinite(scores).all(axis=1)].T
        many = -log_ndtr((many.mean() - many) / max(many.std(), 1e-6))
        statistics = np.logaddexp(many, few - np.median(few) + np.log(2 * _ODDS_ON_FEW))
        p, floor = (statistics >= statistics[0] - 1e-6).mean(), max(1 / len(statistics), self._stratum.smallest_p)
        return Shuffled(statistics[0], statistics[1:], max(p, floor), floor)
