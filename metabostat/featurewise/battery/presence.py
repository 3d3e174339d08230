"""Whether a feature is detected more often in one group: the only test of one that a group all but lacks."""

import numpy as np
from scipy.special import bdtr

from metabostat.core.arrays import Array
from metabostat.featurewise.battery.exact import presence_p
from metabostat.featurewise.battery.paired import FriedmanTests, visits_of
from metabostat.featurewise.battery.summary import MIN_OBSERVED
from metabostat.featurewise.observations import Observations


class Presence:
    """The gaps of a table of observations × features.

    Args:
        X: The table.
        observations: Its rows.
        n_classes: The number of groups that they are in.
        in_whole_subjects: Whether the test of the values uses only subjects that have one in every group.
        strict: Whether a group with under three values is too small even if it lacks none, as in the published routing.

    Attributes:
        name: The test of presence.
    """

    def __init__(
        self, X: Array, observations: Observations, n_classes: int, *, in_whole_subjects: bool, strict: bool
    ) -> None:
        self._present, self._observations = ~np.isnan(X), observations
        self.n_present = self._present.sum(axis=0)
        self._gappy = np.flatnonzero(self.n_present < len(X))
        self._gaps = (~self._present[:, self._gappy]).astype(np.float32)
        self._fewest_gaps, self._visits = 0 if strict else 2, visits_of(observations.units, n_classes)
        self._few_whole = None
        if in_whole_subjects:
            least = MIN_OBSERVED if strict else min(MIN_OBSERVED, self._visits.shape[1])
            self._few_whole = self._present[self._visits].all(axis=0).sum(axis=0) < least
        self._within = observations.paired and 2 * self._visits.size >= len(X)
        self.name = "fisher"
        if self._within:
            self.name = "mcnemar" if n_classes == 2 else "cochran"

    def counts(self, classes: Array) -> Array:
        """Groups × features: the number of observed values."""
        counts = np.repeat(np.bincount(classes)[:, None], self._present.shape[1], axis=1)
        counts[:, self._gappy] -= (np.eye(classes.max() + 1, dtype=np.float32)[classes].T @ self._gaps).astype(int)
        return counts

    def sparse(self, classes: Array, family: Array) -> Array:
        """Which features have too few values in some group for a test of those."""
        if self._few_whole is not None:
            return self._few_whole[family]
        n, sizes = self.counts(classes)[:, family], np.bincount(classes)[:, None]
        return ((n < MIN_OBSERVED) & (sizes - n >= self._fewest_gaps)).any(axis=0)

    def may_be_sparse(self, case: Array) -> Array:
        """Labellings × features, for rows of `case` that mark one of two groups: all that `sparse` might find."""
        if self._few_whole is not None:
            return np.tile(self._few_whole, (len(case), 1))
        in_case = case.astype(np.float32) @ self._present.astype(np.float32)
        return np.minimum(in_case, self.n_present - in_case) < MIN_OBSERVED

    def p(self, classes: Array, features: Array) -> Array:
        """Fisher's test; within subjects, McNemar's exact test for two groups and Cochran's Q for more."""
        if not len(features):
            return np.empty(0)
        if self._within:
            return self._within_subjects(self._present[:, features], classes)
        return presence_p(self.counts(classes)[:, features], np.bincount(classes))

    def _within_subjects(self, present: Array, classes: Array) -> Array:
        if len(self._visits) > 2:
            cochran = FriedmanTests(present.astype(float), self._observations.units, len(self._visits))
            return np.nan_to_num(cochran.run(classes, np.arange(present.shape[1]), full=False).p, nan=1.0)
        one, other = present[self._visits]
        changed = one != other
        gained = (changed & (other == (classes[self._visits[1], None] == 1))).sum(axis=0)
        n_changed = changed.sum(axis=0)
        return np.minimum(2 * bdtr(np.minimum(gained, n_changed - gained), n_changed, 0.5), 1.0)
