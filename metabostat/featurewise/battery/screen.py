"""The named tests inside a training fold, for a batch of labellings."""

from functools import cached_property

import numpy as np
from scipy.special import fdtrc
from scipy.stats import rankdata

from metabostat.core.arrays import Array
from metabostat.design.design import Design
from metabostat.featurewise.battery.battery import Battery, DesignKind
from metabostat.featurewise.battery.regression import MODERATED
from metabostat.featurewise.fdr import benjamini_hochberg
from metabostat.featurewise.models.linear import least_squares

_WORTH_A_BOUND = 4
"""Fewer labellings are quicker tested than ruled out."""
_MARGIN = 1.5
"""On the FDR, for the approximations in the bound: the ranks' exact distribution, and each feature's own gaps."""


class BatteryScreen:
    """The arguments are those of `Battery`. With `fdr`, a labelling that can have no hit gets p = q = 1 throughout."""

    def __init__(
        self, X: Array, design: Design, classes: Array, n_classes: int, test: str, *, fdr: float | None, engine: str
    ) -> None:
        self._battery = Battery(X, design, np.asarray(classes, dtype=int), n_classes, test, engine=engine)
        self._fdr = fdr

    def run(self, labellings: Array, families: Array) -> tuple[Array, Array]:
        battery, labellings = self._battery, np.asarray(labellings, dtype=int)
        families = np.broadcast_to(families, (len(labellings), families.shape[-1]))
        p = np.where(families, 1.0, np.nan)
        for position in np.flatnonzero(self._worth_running(labellings, families)):
            classes, family = battery.classes_of(labellings[position]), np.flatnonzero(families[position])
            if len(family) and classes.any():
                p[position, family] = battery.run(classes, family).p
        return p, benjamini_hochberg(p)

    def _worth_running(self, labellings: Array, families: Array) -> Array:
        battery = self._battery
        if self._fdr is None or len(labellings) < _WORTH_A_BOUND or labellings.max() != 1 or battery.test == MODERATED:
            return np.ones(len(labellings), dtype=bool)
        case = labellings[:, battery.observations.first]
        on_presence = (battery.presence.may_be_sparse(case) & families).any(axis=1)
        return on_presence | self._bound.may_have_hits(case, families, self._fdr)

    @cached_property
    def _bound(self) -> "PValueLowerBound":
        return PValueLowerBound(self._battery)


class PValueLowerBound:
    """Which labellings of two groups can have a hit at all. Most shuffles cannot, and a few matrix products show it.

    Whatever its route, a feature's p is no smaller than that of the largest of three statistics: Student's, Welch's,
    and Student's on ranks.
    """

    def __init__(self, battery: Battery) -> None:
        null = least_squares(battery.values, battery.adjusted_for(subjects=True), columns=slice(0))
        self._basis, self._seen = null.basis.vectors, (~np.isnan(battery.values)).astype(float)
        self._tables = [np.nan_to_num(null.residuals.T)]
        if battery.kind in (DesignKind.INDEPENDENT, DesignKind.PAIRED):
            self._tables.append(_centred_ranks(null.residuals.T))
        self._df = np.maximum(null.fits.df_residual - 1, 1)

    def may_have_hits(self, case: Array, families: Array, fdr: float) -> Array:
        """For each labelling (a row of `case`, with 1 for a case), whether any q in its family may be under `fdr`."""
        with np.errstate(divide="ignore", invalid="ignore"):
            largest = np.where(families, self._largest_f(case.astype(float)), 0)
        ordered = -np.sort(-np.nan_to_num(largest), axis=1)
        # The p at one rank is held against the threshold of the next that is looked at, which can only be kinder.
        ranks = np.unique(np.geomspace(1, ordered.shape[1], 40).round().astype(int))
        thresholds = np.append(ranks[1:] - 1, ranks[-1]) / np.maximum(families.sum(axis=1, keepdims=True), 1)
        return (fdtrc(1, self._df.max(), ordered[:, ranks - 1]) <= _MARGIN * fdr * thresholds).any(axis=1)

    def _largest_f(self, case: Array) -> Array:
        contrast, groups = case - case @ self._basis @ self._basis.T, np.stack([1 - case, case])
        information_by_group, counts = (groups * contrast**2) @ self._seen, groups @ self._seen
        n = counts.sum(axis=0)
        information = information_by_group.sum(axis=0) - (contrast @ self._seen) ** 2 / n
        largest = np.zeros_like(information)
        for table in self._tables:
            explained = (contrast @ table) ** 2 / information
            largest = np.fmax(largest, explained * self._df / np.maximum((table**2).sum(axis=0) - explained, 0))
        values = self._tables[0]
        cross = (groups * contrast) @ values
        estimate = cross.sum(axis=0) / information
        squares = np.maximum(groups @ values**2 - estimate * (2 * cross - estimate * information_by_group), 0)
        variance = (information_by_group * squares / counts).sum(axis=0) * n / self._df / information**2
        return np.fmax(largest, estimate**2 / variance)


def _centred_ranks(X: Array) -> Array:
    """Ranks about their mean, with gaps at zero."""
    seen = ~np.isnan(X)
    return (rankdata(np.where(seen, X, np.inf), axis=0) - (seen.sum(axis=0) + 1) / 2) * seen
