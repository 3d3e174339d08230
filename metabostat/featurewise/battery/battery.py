"""One named test, or the papers' routing, on a table: for the real labels or for any shuffle of them."""

from dataclasses import replace
from enum import Enum
from functools import cached_property

import numpy as np

from metabostat.core.arrays import Array
from metabostat.core.errors import InputError, check_choice, listed
from metabostat.design.design import Design
from metabostat.featurewise.battery.independent import MANY_GROUPS, TWO_GROUPS, IndependentTests
from metabostat.featurewise.battery.paired import MANY_CONDITIONS, TWO_CONDITIONS, FriedmanTests, PairedTests, visits_of
from metabostat.featurewise.battery.presence import Presence
from metabostat.featurewise.battery.regression import LINEAR_MODEL, MIXED_MODEL, MODERATED, WELCH_MODEL, RegressionTests
from metabostat.featurewise.battery.tested import TREE, Tested, Tests
from metabostat.featurewise.observations import Observations
from metabostat.kernels.scaling import ROUNDING

INDEPENDENT_TESTS = (*TWO_GROUPS, *MANY_GROUPS)
_UNADJUSTED_TESTS = (*INDEPENDENT_TESTS, *TWO_CONDITIONS, *MANY_CONDITIONS)


class DesignKind(Enum):
    INDEPENDENT = "independent"
    LINEAR = "linear"
    PAIRED = "paired"
    MIXED = "mixed"


class Battery:
    """Tests every feature of X (injections × features, gaps as NaN). What does not read labels is done once.

    Args:
        X: The table.
        design: Of its rows.
        classes: The real group of each row, as a code.
        n_classes: The number of groups, some of which these rows may lack.
        test: "tree", or the name of a test.
        levene_center: "median" or "mean".
        engine: "r" has R run the tests of two independent groups.

    Attributes:
        values: Observations × features: repeats are averaged.
        batch_ignored: Whether the design has batches that the test cannot adjust for.
    """

    def __init__(
        self,
        X: Array,
        design: Design,
        classes: Array,
        n_classes: int,
        test: str,
        *,
        levene_center: str = "median",
        engine: str = "native",
    ) -> None:
        check_choice("levene_center", levene_center, ("median", "mean"))
        self.test, self._n_classes, self._levene_center, self._engine = test, n_classes, levene_center, engine
        nuisance, classes = design.nuisance, _compact(classes)
        self.batch_ignored = test in _UNADJUSTED_TESTS and bool(nuisance.names) and not nuisance.covariates
        if self.batch_ignored:
            design = replace(design, nuisance=nuisance.without(list(nuisance.columns)))
        self.observations, self.n_present = Observations(design, classes), int(classes.max()) + 1
        self.values, self.kind = self.observations.means(X), self._kind()
        strict, whole = test == TREE and n_classes == 2, self.kind is DesignKind.PAIRED
        self.presence = Presence(self.values, self.observations, self.n_present, in_whole_subjects=whole, strict=strict)
        self._constant = _is_constant(self.values[[0, -1]])  # two rows rule out nearly every feature
        self._constant[self._constant] = _is_constant(self.values[:, self._constant])

    def _kind(self) -> DesignKind:
        observations, two = self.observations, self._n_classes == 2
        has_covariates, n_units = bool(observations.design.nuisance.names), observations.units.max() + 1
        allowed = {MODERATED: DesignKind.LINEAR, LINEAR_MODEL: DesignKind.LINEAR}
        if n_units < len(observations.units):
            allowed[MIXED_MODEL] = DesignKind.MIXED
        if observations.paired:
            vary_in_pairs = has_covariates and observations.null_model.effects.rank > n_units
            classical = visits_of(observations.units, self.n_present).shape[1] >= 2 and not vary_in_pairs
            described = "paired groups" if classical else "paired groups with covariates or missing visits"
            if classical:
                allowed |= dict.fromkeys(TWO_CONDITIONS if two else MANY_CONDITIONS, DesignKind.PAIRED)
            routed = DesignKind.PAIRED if classical else DesignKind.MIXED
        else:
            described = "groups with covariates" if has_covariates else "independent groups"
            if two:
                allowed[WELCH_MODEL] = DesignKind.LINEAR
            if not has_covariates:
                allowed |= dict.fromkeys(TWO_GROUPS if two else MANY_GROUPS, DesignKind.INDEPENDENT)
            routed = DesignKind.LINEAR if has_covariates else DesignKind.INDEPENDENT
        allowed = {TREE: routed} | allowed
        if not isinstance(self.test, str) or self.test not in allowed:
            undo = ", or subject=False to ignore the pairs" if observations.paired else ""
            raise InputError(
                f"test={self.test!r} does not apply to {self._n_classes} {described}. "
                f"Use {listed(['auto', *allowed], 12)}{undo}."
            )
        return allowed[self.test]

    def adjusted_for(self, *, subjects: bool) -> Array:
        """Observations × the intercept, the covariates and, if asked for, the subjects of paired groups."""
        observations = self.observations
        columns, covariates = [np.ones((len(self.values), 1))], observations.design.nuisance.matrix
        if subjects and observations.paired:
            columns.append(observations.units[:, None] == np.unique(observations.units)[1:])
        return np.column_stack(columns if covariates is None else [*columns, observations.means(covariates)])

    @cached_property
    def _tests(self) -> Tests:
        X, units = self.values, self.observations.units
        if self.kind is DesignKind.INDEPENDENT:
            return IndependentTests(X, self._n_classes, self.test, self._levene_center, in_r=self._engine == "r")
        if self.kind is DesignKind.PAIRED:
            return FriedmanTests(X, units, self.n_present) if self.n_present > 2 else PairedTests(X, units, self.test)
        test = MIXED_MODEL if self.kind is DesignKind.MIXED else LINEAR_MODEL if self.test == TREE else self.test
        return RegressionTests(X, self.adjusted_for(subjects=self.kind is DesignKind.LINEAR), self.observations, test)

    def classes_of(self, labelling: Array) -> Array:
        """A code (0, 1, ...) per observation, from one per injection."""
        return _compact(labelling[self.observations.first])

    def run(self, classes: Array, family: Array, *, full: bool = False) -> Tested:
        """Test the features at the positions `family`. One that gaps leave too sparse is tested on its presence."""
        with np.errstate(divide="ignore", invalid="ignore"):
            tested = self._tests.run(classes, family, full=full)
            on_presence = self.presence.sparse(classes, family)
            if self.test == MODERATED:  # limma needs only one value in each group
                on_presence &= np.isnan(tested.p)
            return self._with_presence(tested, classes, family, on_presence)

    def _with_presence(self, tested: Tested, classes: Array, family: Array, on_presence: Array) -> Tested:
        """The tests, with those of sparse and of constant features put right."""
        constant = (self._constant[family] | (tested.test == "constant")) & ~on_presence
        untested = on_presence | constant
        if not untested.any():
            return tested
        names, heights = tested.test.copy(), np.where(constant, 0, tested.heights)
        names[constant], names[on_presence] = "constant", self.presence.name
        heights[:, on_presence] = self.presence.counts(classes)[:, family[on_presence]] / np.bincount(classes)[:, None]
        p, statistic = (np.where(untested, np.nan, column) for column in (tested.p, tested.statistic))
        p[on_presence] = self.presence.p(classes, family[on_presence])
        others = {name: np.where(untested, np.nan, each) for name, each in tested.details.items() if name[:2] == "p_"}
        return replace(tested, test=names, statistic=statistic, p=p, heights=heights, details=tested.details | others)


def _is_constant(X: Array) -> Array:
    highest = np.fmax.reduce(X)
    return ~(highest - np.fmin.reduce(X) > ROUNDING * np.abs(highest))


def _compact(classes: Array) -> Array:
    """The codes numbered afresh, since a fold may lack a group."""
    return (np.cumsum(np.bincount(classes) > 0) - 1)[classes]
