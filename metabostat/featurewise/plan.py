"""Which kind of test a design calls for, and whether the test that was named is one of them."""

from dataclasses import dataclass
from enum import Enum

import numpy as np

from metabostat.core.arrays import Array
from metabostat.core.errors import InputError, check_choice, listed
from metabostat.design.design import Design
from metabostat.featurewise.independent import MANY_GROUPS, TWO_GROUPS, IndependentTests
from metabostat.featurewise.linear import LINEAR_MODELS, LinearTests
from metabostat.featurewise.mixed import MIXED_MODEL, MixedTests
from metabostat.featurewise.observations import Observations, indicators
from metabostat.featurewise.paired import MANY_CONDITIONS, TWO_CONDITIONS, FriedmanTests, PairedTests, visits_of
from metabostat.featurewise.tested import MODERATED, ROUTINGS, Tests

INDEPENDENT_TESTS = (*TWO_GROUPS, *MANY_GROUPS)
UNADJUSTED_TESTS = (*INDEPENDENT_TESTS, *TWO_CONDITIONS, *MANY_CONDITIONS)


class Kind(Enum):
    INDEPENDENT = "independent"
    LINEAR = "linear"
    PAIRED = "paired"
    MIXED = "mixed"


@dataclass(frozen=True)
class Options:
    """How the battery is to test.

    Attributes:
        test: A routing or a test's name.
        scale: The intensity scale of the values.
        guard_level: Whether hits must be told from a difference in the overall level.
        levene_center: "median" or "mean".
        engine: "r" has R run the routed tests of two independent groups.
        quick: Whether to use the cheaper equivalents that folds and shuffles need.
    """

    test: str = "auto"
    scale: str = "log2"
    guard_level: bool = False
    levene_center: str = "median"
    engine: str = "native"
    quick: bool = False

    def __post_init__(self) -> None:
        check_choice("levene_center", self.levene_center, ("median", "mean"))


class Plan:
    """The observations of a comparison and the kind of test that they get.

    Attributes:
        batch_ignored: Whether the design has batches that the named test cannot adjust for.
    """

    def __init__(self, design: Design, classes: Array, n_classes: int, options: Options) -> None:
        self.options, self._n_classes, self.n_present = options, n_classes, int(classes.max()) + 1
        nuisance = design.nuisance
        self.batch_ignored = options.test in UNADJUSTED_TESTS and bool(nuisance.names) and not nuisance.covariates
        self.observations = Observations(design, classes, None if self.batch_ignored else nuisance.matrix)
        self.kind = self._kind()

    def _kind(self) -> Kind:
        observations, test = self.observations, self.options.test
        two, has_covariates = self._n_classes == 2, observations.covariates is not None
        allowed = {MODERATED: Kind.LINEAR, LINEAR_MODELS[0]: Kind.LINEAR}
        if observations.linked:
            allowed[MIXED_MODEL] = Kind.MIXED
        if observations.paired:
            n_whole = visits_of(observations.units, self.n_present).shape[1]
            classical = n_whole >= 2 and not observations.covariates_vary_in_pairs
            described = "paired groups" if classical else "paired groups with covariates or missing visits"
            if classical:
                allowed |= dict.fromkeys(TWO_CONDITIONS if two else MANY_CONDITIONS, Kind.PAIRED)
            routed = Kind.PAIRED if classical and (observations.complete or test != "auto") else Kind.MIXED
        else:
            described = "groups with covariates" if has_covariates else "independent groups"
            if two:
                allowed[LINEAR_MODELS[1]] = Kind.LINEAR
            if not has_covariates:
                allowed |= dict.fromkeys((MODERATED, *(TWO_GROUPS if two else MANY_GROUPS)), Kind.INDEPENDENT)
            routed = Kind.LINEAR if has_covariates else Kind.INDEPENDENT
            if observations.linked and not self.options.quick:
                routed = Kind.MIXED
        allowed = dict.fromkeys(ROUTINGS, routed) | allowed
        if not isinstance(test, str) or test not in allowed:
            undo = ", or subject=False to ignore the pairs" if observations.paired else ""
            raise InputError(
                f"test={test!r} does not apply to {self._n_classes} {described}. Use {listed(allowed, 12)}{undo}."
            )
        return allowed[test]

    def tests_of(self, X: Array) -> Tests:
        """The tests of these observations × features."""
        options, observations, units = self.options, self.observations, self.observations.units
        # Raw intensities have no common variance to moderate towards.
        test = "guarded-tree" if options.test == "auto" and options.scale == "raw" else options.test
        if self.kind is Kind.INDEPENDENT:
            return IndependentTests(X, self._n_classes, test, options.levene_center, in_r=options.engine == "r")
        if self.kind is Kind.PAIRED and self.n_present > 2:
            return FriedmanTests(X, units, self.n_present)
        if self.kind is Kind.PAIRED:
            # One case less the mean of several controls is skewed, which the signed-rank test takes for a shift.
            return PairedTests(X, units, "paired-t" if options.test == "auto" and not observations.even else test)
        if self.kind is Kind.MIXED and not options.quick:
            return MixedTests(X, observations, test)
        if not observations.paired:
            return LinearTests(X, observations.covariates, test, None, exact=not options.quick)
        if options.quick:
            return LinearTests(X, observations.covariates, test, units, exact=False)
        blocks = [block for block in (indicators(units), observations.covariates) if block is not None]
        return LinearTests(X, np.column_stack(blocks), test, None, exact=True)
