"""Measures of how well held-out rows are predicted. An outcome names those that suit it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.stats import rankdata

from metabostat.core.arrays import Array


@dataclass(frozen=True)
class Metric:
    """A measure of held-out performance, of which more is better.

    Attributes:
        name: Its column in tables.
        title: What a reader calls it.
        definition: Its sentence in the Methods text.
        chance: Its value for a model that has learned nothing.
        in_fold: `in_fold(predicted, truth, all_truth)` is its value in one fold, or NaN. The arguments are rows ×
            columns after any leading axes: of the held-out rows twice, and then of all the rows.
        by_ranks: Whether it ranks the samples of a fold by their scores, and the folds count alike. Otherwise it is
            a mean over rows of predictions on the outcome's scale, and each fold counts by its size.
    """

    name: str
    title: str
    definition: str
    chance: float
    in_fold: Callable[[Array, Array, Array], Array]
    by_ranks: bool = False

    def weight(self, n_rows: int) -> int:
        """How much a fold of this size counts in the mean over folds."""
        return 1 if self.by_ranks else n_rows


def q2(predicted: Array, truth: Array, all_truth: Array) -> Array:
    """Q² = 1 − PRESS/SSY, against the variance of all the rows. Several responses count alike."""
    errors = predicted - truth
    mean_squared_error = np.einsum("...ir,...ir->...r", errors, errors) / errors.shape[-2]
    return 1 - (mean_squared_error / all_truth.var(axis=-2)).mean(axis=-1)


def simplest_near_best(q2: Array) -> Array:
    """The first position along axis 0 whose Q² is within 0.01 of the best. It picks a number of components."""
    return np.argmax(q2 >= q2.max(axis=0) - 0.01, axis=0)


def auc(score: Array, truth: Array, all_truth: Array) -> Array:
    """The area under the ROC curve, as the Mann-Whitney statistic; the mean over classes, each against the rest."""
    n_cases = truth.sum(axis=-2)
    n_pairs = n_cases * (truth.shape[-2] - n_cases)
    rank_sum = (rankdata(score, axis=-2) * truth).sum(axis=-2)
    concordant = rank_sum - n_cases * (n_cases + 1) / 2
    areas = concordant / np.maximum(n_pairs, 1)
    with np.errstate(invalid="ignore"):
        return areas.sum(axis=-1) / (n_pairs > 0).sum(axis=-1)


Q2 = Metric("q2", "Q²", "Q² is 1 − PRESS/SSY.", 0.0, q2)
AUC = Metric("auc", "AUC", "The AUC was averaged over the folds.", 0.5, auc, by_ranks=True)
