"""Normalise samples that differ in dilution, and fill their gaps by censored (Tobit) regression.

A dilute sample loses more values below the detection limit, and those that are left overstate its level. So a group
that is more dilute would still differ after a plain normalisation, and by its gaps too. Here each lost value counts at
its expectation given the sample's dilution, which leaves the mean the same at every dilution. Gaps are taken to be
censored or lost at random, as in Karpievitch et al. (2009, Bioinformatics 25:2028).
"""

from copy import copy
from typing import Self

import numpy as np
from scipy.special import ndtr

from metabostat.core.arrays import Array
from metabostat.core.scale import LOG_BASES
from metabostat.kernels.tobit import LOWEST_Z
from metabostat.preprocess.normalise import Normalizer, divide, natural_log

_ROUNDS = 2
"""How often the dilutions and the features' distributions are estimated from each other."""
_EM_STEPS = 30


def gap_terms(z: Array, random_rate: Array | float) -> tuple[Array, Array]:
    """For gaps whose limit is z SDs above their mean: the chance of being censored, and the expected depth in SDs.

    With no random gaps, that depth is the inverse Mills ratio.
    """
    censored = (1 - random_rate) * ndtr(z)
    density = (1 - random_rate) * np.exp(-z * z / 2) / np.sqrt(2 * np.pi)
    return censored / (random_rate + censored), density / (random_rate + censored)


class CensoredNormalizer(Normalizer):
    """A `Normalizer` whose dilutions allow for the gaps. It reads no labels.

    Attributes:
        fills_: Whether the result has the gaps filled, but for features with too few values for an SD.
        limit_: Each feature's lowest value as measured, as a natural log.
        mean_: The mean of its normalised logs, as `sd_` is their SD.
        random_rate_: The share of all values that are lost at random.
    """

    _learns = (*Normalizer._learns, "limit", "mean", "sd", "random_rate", "fills")

    def _learn(self, X: Array) -> None:
        super()._learn(X)
        logs = natural_log(X, self.intensity_scale)
        self.limit_, self.fills_ = np.fmin.reduce(logs), False
        self._fit_features(logs, np.log(super().dilutions(X)))
        for _ in range(_ROUNDS):
            self._fit_features(logs, np.log(self.dilutions(X)))

    def filling(self) -> Self:
        """The same fitted normalisation, with the gaps filled."""
        twin = copy(self)
        twin.fills_ = True
        return twin

    def dilutions(self, X: Array) -> Array:
        """The median quotient, less what the gaps add to the mean log quotient. Without gaps it is PQN's."""
        used = (self.reference_ > 0) & (self.sd_ > 0)
        mean, sd, limit, reference = self.mean_[used], self.sd_[used], self.limit_[used], np.log(self.reference_[used])
        quotients = natural_log(X[:, used], self.intensity_scale) - reference
        rows, columns = np.nonzero(np.isnan(quotients))
        n_rows, n_used = len(X), max(int(used.sum()), 1)
        n_seen = n_used - np.bincount(rows, minlength=n_rows)
        seen_sum = np.nansum(quotients, axis=1)
        levels = np.log(super().dilutions(X))
        # The level less the mean log quotient. A row with only gaps has the features' own, and so follows its gaps.
        offset = np.where(n_seen > 0, levels - seen_sum / np.maximum(n_seen, 1), (reference - mean).sum() / n_used)
        for _ in range(_ROUNDS):  # Newton's method
            expected = mean[columns] + levels[rows]
            z = np.maximum((limit[columns] - expected) / sd[columns], LOWEST_Z)
            depth = gap_terms(z, self.random_rate_)[1]
            gap_sum = np.bincount(rows, expected - sd[columns] * depth - reference[columns], n_rows)
            information = n_seen + np.bincount(rows, np.maximum(depth * (z + depth), 0), n_rows)
            levels = levels + (offset + (seen_sum + gap_sum) / n_used - levels) * n_used / np.maximum(information, 1)
        return np.exp(levels)

    def _apply(self, X: Array) -> Array:
        dilutions = self.dilutions(X)
        return divide(self._filled(X, dilutions) if self.fills_ else X, dilutions[:, None], self.intensity_scale)

    def _fit_features(self, logs: Array, log_dilutions: Array) -> None:
        """The maximum-likelihood mean and SD of each feature in the Tobit model, by the EM algorithm."""
        values = logs - log_dilutions[:, None]
        n_rows, n_features = values.shape
        rows, columns = np.nonzero(np.isnan(values))
        limits = self.limit_[columns] - log_dilutions[rows]
        n_seen = n_rows - np.bincount(columns, minlength=n_features)
        seen_mean = np.nansum(values, axis=0) / np.maximum(n_seen, 1)
        seen_squares = np.nansum((values - seen_mean) ** 2, axis=0)

        mean, rate = seen_mean, len(rows) / values.size / 2
        sd = np.sqrt(np.where(seen_squares > 1e-12, seen_squares, np.nan) / np.maximum(n_seen, 1))
        for _ in range(_EM_STEPS if len(rows) else 0):
            z = np.maximum((limits - mean[columns]) / sd[columns], LOWEST_Z)
            censored, depth = gap_terms(z, rate)
            shift = (n_seen * (seen_mean - mean) - sd * np.bincount(columns, depth, n_features)) / n_rows
            gap_squares = sd**2 * np.bincount(columns, 1 - z * depth, n_features)
            squares = seen_squares + n_seen * (seen_mean - mean) ** 2 + gap_squares
            mean, sd = mean + shift, np.sqrt(squares / n_rows - shift**2)
            rate = np.nansum(1 - censored) / values.size
        self.mean_, self.sd_, self.random_rate_ = mean, sd, float(rate)

    def _filled(self, X: Array, dilutions: Array) -> Array:
        """The rows as measured, with each gap at its expectation."""
        rows, columns = np.nonzero(np.isnan(X))
        mean, sd = self.mean_[columns] + np.log(dilutions)[rows], self.sd_[columns]
        z = np.maximum((self.limit_[columns] - mean) / sd, LOWEST_Z)
        logs = mean - sd * gap_terms(z, self.random_rate_)[1]
        filled, base = X.copy(), LOG_BASES.get(self.intensity_scale)
        filled[rows, columns] = np.exp(logs) if base is None else logs / np.log(base)
        return filled
