"""Take the subjects and the nuisance out of the features, without reading the outcome."""

from dataclasses import dataclass

import numpy as np

from metabostat.core.arrays import Array
from metabostat.models.latent.multilevel import within_subject


@dataclass(frozen=True)
class Adjustment:
    """Each feature's regression on the nuisance in the training rows.

    Both methods take the rows' nuisance as a matrix, and their subjects for a model of the variation within
    subjects. Either may be None.

    Attributes:
        centre: The training mean of each nuisance column.
        slopes: Nuisance columns × features.
    """

    centre: Array
    slopes: Array

    @staticmethod
    def learn(X: Array, nuisance: Array | None, subjects: Array | None) -> "Adjustment":
        if nuisance is None:
            return Adjustment(np.empty(0), np.empty((0, X.shape[1])))
        if subjects is not None:
            nuisance = within_subject(nuisance, subjects)
        centre = nuisance.mean(axis=0)
        # From the first row, a constant feature gets slopes of exactly zero, and so stays constant.
        return Adjustment(centre, np.linalg.pinv(nuisance - centre, rcond=1e-10) @ (X - X[0]))

    def apply(self, X: Array, nuisance: Array | None, subjects: Array | None) -> Array:
        if nuisance is not None:
            X = X - (nuisance - self.centre) @ self.slopes
        return X if subjects is None else within_subject(X, subjects)
