"""One model for every feature of a table: its fixed columns, and what it assumes about the errors."""

from dataclasses import dataclass, replace

import numpy as np

from metabostat.core.arrays import Array
from metabostat.featurewise.models.fits import Fits
from metabostat.featurewise.models.linear import ALL, Columns, fit_linear
from metabostat.featurewise.models.mixed import fit_mixed
from metabostat.featurewise.models.moderation import Prior, moderate

_SERIAL_DOUBT = 2.0
"""How many times the sampling variance of ρ counts in the degrees of freedom. Counted once, it leaves p too small
wherever ρ is low by chance: in simulated trials of 6 v 6, up to twice as many were under 0.001 as should be."""


@dataclass(frozen=True)
class Model:
    """A linear model, or a mixed one with up to two nested random intercepts.

    Attributes:
        matrix: Samples × fixed columns.
        subjects: A code per sample for the inner random intercept, or None for least squares.
        clusters: Likewise for the outer one.
        visits: Each sample's place in its subject's series, if residuals follow an AR(1) process.
        spreads: Each sample's standard deviation, relative to the others', if they differ.
        strict_df: See `fit_mixed`.
        widened: Likewise.
        prior: What least-squares variances are moderated towards, if they are.
    """

    matrix: Array
    subjects: Array | None = None
    clusters: Array | None = None
    visits: Array | None = None
    spreads: Array | None = None
    strict_df: bool = False
    widened: bool = False
    prior: Prior | None = None

    def fit(self, values: Array, columns: Columns = ALL) -> Fits:
        """Fit each column of `values`. The result describes `columns` of the matrix."""
        matrix = self.matrix
        if self.spreads is not None:
            values, matrix = values / self.spreads[:, None], matrix / self.spreads[:, None]
        if self.subjects is None:
            fits = fit_linear(values, matrix, columns=columns)
            return fits if self.prior is None else moderate(fits, self.prior)
        options = {"strict_df": self.strict_df, "widened": self.widened}
        fits = fit_mixed(values, matrix, self.subjects, self.clusters, visits=self.visits, columns=columns, **options)
        if self.visits is not None:
            fits.slopes[:, -1] *= np.sqrt(_SERIAL_DOUBT)
        return fits

    def moderated_on(self, values: Array) -> "Model":
        """The least-squares model whose variances are moderated towards those of this table."""
        fits = replace(self, prior=None).fit(values, slice(0))
        return replace(self, prior=Prior.of(fits.variance, fits.df_residual))

    @property
    def n_replicates(self) -> int:
        """How many units are independent of each other."""
        outermost = self.subjects if self.clusters is None else self.clusters
        return len(self.matrix) if outermost is None else len(np.unique(outermost))
