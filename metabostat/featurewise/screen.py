"""The battery inside a training fold, for a batch of shuffles."""

from functools import cached_property

import numpy as np

from metabostat.core.arrays import Array
from metabostat.design.design import Design
from metabostat.featurewise.adjustment import Projection
from metabostat.featurewise.battery import Battery
from metabostat.featurewise.guard import SMALL_GROUP
from metabostat.featurewise.plan import Kind, Options
from metabostat.featurewise.prospects import Prospects
from metabostat.featurewise.tested import MODERATED

_WORTH_A_BOUND = 4
"""Fewer labellings are quicker tested than ruled out."""


class Screen:
    """Tests every feature for a batch of labellings. What does not read labels is done once.

    On all the rows it gives the `p_beyond_level` and the hits of `group_tests`, with two economies. With covariates,
    the group is adjusted for them once and not for each feature's own gaps. In place of a mixed model, mostly paired
    groups are compared within subjects, and others as if independent.

    Args:
        X: Rows × features, transformed, with gaps as NaN. Features that fail a filter belong here too.
        design: The design of these rows.
        classes: The real group of each row, as a code. It tells pairs from independent groups.
        n_classes: The number of groups, some of which these rows may lack.
        test: The battery's routing, or one test.
        guard_level: Whether hits must be told from a difference in the overall level.
        scale: The intensity scale of X.
        engine: "r" has R run the routed tests of two independent groups.
        blocks: In a merged study, the name of each feature's block.
        fdr: If only the hits at this level matter. A labelling that can have none may then get p = q = 1 throughout.
    """

    def __init__(
        self,
        X: Array,
        design: Design,
        classes: Array,
        n_classes: int,
        test: str = "auto",
        *,
        guard_level: bool = False,
        scale: str = "log2",
        engine: str = "native",
        blocks: Array | None = None,
        fdr: float | None = None,
    ) -> None:
        options = Options(test, scale, guard_level, engine=engine, quick=True)
        self._battery = Battery(X, design, np.asarray(classes, dtype=int), n_classes, options, blocks)
        self._fdr = fdr

    def run(self, labellings: Array, families: Array) -> tuple[Array, Array]:
        """p and q, labellings × features. `families` masks what each labelling tests; the rest are NaN."""
        battery, labellings = self._battery, np.asarray(labellings, dtype=int)
        p, q = np.tile(np.where(families, 1.0, np.nan), (2, 1, 1))
        for position in np.flatnonzero(self._worth_running(labellings, families)):
            classes, family = battery.classes_of(labellings[position]), np.flatnonzero(families[position])
            if len(family) and classes.any():
                found = battery.run(classes, family)
                p[position, family], q[position, family] = found.p, found.q
        return p, q

    def _worth_running(self, labellings: Array, families: Array) -> Array:
        battery, plan = self._battery, self._battery.plan
        observations, test = plan.observations, battery.options.test
        if self._fdr is None or len(labellings) < _WORTH_A_BOUND or labellings.max() != 1 or test == MODERATED:
            return np.ones(len(labellings), dtype=bool)
        case = labellings[:, observations.first]
        sizes = np.column_stack([case.shape[1] - case.sum(axis=1), case.sum(axis=1)])
        moderated = (sizes.max(axis=1) <= SMALL_GROUP) & (test == "auto" and not observations.paired)
        if moderated.all():
            return moderated
        on_presence = (battery.presence.may_be_sparse(case) & families).any(axis=1)
        return moderated | on_presence | self._prospects.may_have_hits(case, families, self._fdr)

    @cached_property
    def _prospects(self) -> Prospects:
        values, plan = self._battery.values, self._battery.plan
        units = plan.observations.units if plan.observations.paired else None
        projection = Projection(len(values), plan.observations.covariates, units)
        return Prospects(values, projection, by_ranks=plan.kind in (Kind.INDEPENDENT, Kind.PAIRED))
