"""From injections to the observations that are tested: one for each replicate in each group."""

import numpy as np

from metabostat.core.arrays import Array
from metabostat.design.design import Design
from metabostat.featurewise.adjustment import Projection, means_by

_MOSTLY_WITHIN, _PASSES = 0.85, 4
_FEWEST_LINKS = 8
"""With fewer replicates in several groups, and most in one, their correlation cannot be estimated."""


class Observations:
    """Which rows belong together. Shuffles move labels between observations, and never split one.

    Args:
        design: The design of the rows.
        classes: The real group of each row, as a code.
        nuisance: Rows × the columns to adjust for, or None.

    Attributes:
        first: The first row of each observation.
        units: Each observation's replicate, as a code: a subject, or a cage of them.
        clusters: Its cluster likewise.
        paired: Whether most replicates are in several groups.
        linked: Whether enough of them are for a test to make use of it.
        complete: Whether every replicate is in every group.
        even: Whether the observations of one replicate all average as many rows.
        covariates: Observations × what is still to be adjusted for after `reduce`, or None.
    """

    def __init__(self, design: Design, classes: Array, nuisance: Array | None) -> None:
        replicates = design.replicates(classes)
        cells = replicates * (classes.max() + 1) + classes
        _, self.first, self._of_row, sizes = np.unique(
            cells, return_index=True, return_inverse=True, return_counts=True
        )
        self.units, self.clusters = replicates[self.first], design.clusters[self.first]
        visits = np.bincount(self.units)
        self.paired = bool((visits > 1).mean() >= 0.5)
        self.linked = self.paired or bool((visits > 1).sum() >= _FEWEST_LINKS)
        self.complete = bool((visits == len(np.unique(classes))).all())
        self.even = bool((sizes == (np.bincount(self.units, sizes) / visits)[self.units]).all())
        self.repeated = len(self.first) < len(classes)
        self._inner, self.covariates = self._split(nuisance)

    def _split(self, nuisance: Array | None) -> tuple[Array | None, Array | None]:
        """The nuisance that varies mostly among an observation's rows, and the observations' means of the rest.

        A batch that every subject was run in can be measured within subjects, which costs the test nothing.
        """
        if nuisance is None or not self.repeated:
            return None, None if nuisance is None else nuisance[self.first]
        basis = Projection(len(nuisance), nuisance).basis[:, 1:]
        within = self._within(basis)
        shares, axes = np.linalg.eigh(within.T @ within)
        inner, outer = basis @ axes[:, shares > _MOSTLY_WITHIN], basis @ axes[:, shares <= _MOSTLY_WITHIN]
        covariates = means_by(self._of_row, outer) * np.sqrt(len(basis))
        return inner if inner.size else None, covariates if covariates.size else None

    def _within(self, values: Array) -> Array:
        return values - means_by(self._of_row, values)[self._of_row]

    def reduce(self, X: Array) -> Array:
        """Observations × features: the mean of each one's observed values, less the nuisance that varies among them."""
        if not self.repeated:
            return X if (np.diff(self.first) > 0).all() else X[self.first]
        if self._inner is not None:
            to_slopes = np.linalg.pinv(self._within(self._inner))
            for _ in range(_PASSES if np.isnan(X).any() else 1):  # gaps make each pass fall a little short
                X = X - self._inner @ (to_slopes @ np.nan_to_num(self._within(X)))
        return means_by(self._of_row, X)

    @property
    def covariates_vary_in_pairs(self) -> bool:
        """Whether anything is left to adjust for once each replicate is compared with itself."""
        return Projection(len(self.units), self.covariates, self.units).basis.shape[1] > 1


def indicators(classes: Array) -> Array:
    """Rows × groups: 1 for each row's own."""
    return np.eye(classes.max() + 1)[classes]
