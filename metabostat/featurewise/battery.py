"""The battery on one table, for the real labels or for any shuffle of them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from metabostat.core.arrays import Array
from metabostat.design.design import Design
from metabostat.featurewise.fdr import benjamini_hochberg
from metabostat.featurewise.gaps import below_limit, fill_below_limit
from metabostat.featurewise.level import Discoveries, Level, OverallLevel, beyond_level, q_beyond_level
from metabostat.featurewise.observations import indicators
from metabostat.featurewise.plan import Kind, Options, Plan
from metabostat.featurewise.presence import Presence
from metabostat.featurewise.tested import MODERATED, ROUTINGS, Tested, Tests
from metabostat.kernels.scaling import ROUNDING

_HOPELESS, _WIDE, _WIDE_IN_FOLDS = 0.25, 1000, 200
"""In a wide family, features with a p above the first are not tested against the level."""


@dataclass(frozen=True)
class Findings:
    """The battery's results for one family of features.

    Attributes:
        as_measured: Each feature's test, of its values or else of its presence.
        on_presence: Which features were tested on presence.
        p: What q is computed from: that test's p, unless the overall level had to be allowed for.
        n_hidden: The features outside the family that count in its FDR correction; see `Battery.run`.
        levels: By block of features, the overall levels that may follow the groups.
        p_levelled: Each feature's p with its level taken out; NaN where none was.
    """

    as_measured: Tested
    on_presence: Array
    p: Array
    n_hidden: int
    levels: dict[str, Level]
    p_levelled: Array

    @property
    def q(self) -> Array:
        """Its hits at any FDR are those of `discoveries`."""
        p, beyond = self._with_hidden()
        return (benjamini_hochberg(p) if beyond is None else q_beyond_level(p, beyond))[: len(self.p)]

    def discoveries(self, fdr: float) -> Discoveries:
        found = Discoveries.of(*self._with_hidden(), fdr)
        return Discoveries(found.q[: len(self.p)], found.follows_overall_level[: len(self.p)])

    def _with_hidden(self) -> tuple[Array, Array | None]:
        hidden = np.ones(self.n_hidden)
        return np.append(self.as_measured.p, hidden), np.append(self.p, hidden) if self.levels else None


class Battery:
    """Tests every feature of X (injections × features, gaps as NaN). What does not read labels is done once.

    `blocks` names each feature's table in a merged study. Each has an overall level of its own.

    Attributes:
        measured: Observations × features, with their gaps.
        below_limit: Which features have their gaps taken to lie below the detection limit.
        values: `measured`, with those gaps filled.
    """

    def __init__(
        self, X: Array, design: Design, classes: Array, n_classes: int, options: Options, blocks: Array | None = None
    ) -> None:
        self.options, self.plan = options, Plan(design, _compact(classes), n_classes, options)
        observations = self.plan.observations
        self.measured = observations.reduce(X)
        fills = options.test == "auto" and options.scale != "raw"
        self.below_limit = below_limit(self.measured) if fills else np.zeros(X.shape[1], dtype=bool)
        self.values = fill_below_limit(self.measured, observations.covariates, features=self.below_limit)
        strict = options.test in ("tree", "guarded-tree") and n_classes == 2
        whole = self.plan.kind is Kind.PAIRED
        self.presence = Presence(
            self.measured, observations, self.plan.n_present, in_whole_subjects=whole, strict=strict
        )
        self._constant = _is_constant(self.measured[[0, -1]])  # two rows rule out nearly every feature
        self._constant[self._constant] = _is_constant(self.measured[:, self._constant])
        everything = {"": np.ones(X.shape[1], dtype=bool)}
        self._blocks = everything if blocks is None else {name: blocks == name for name in sorted(set(blocks))}

    @cached_property
    def _tests(self) -> Tests:
        return self.plan.tests_of(self.values)

    @cached_property
    def _levels(self) -> dict[str, OverallLevel]:
        return {name: self._overall_level(own) for name, own in self._blocks.items() if self.options.guard_level}

    def _overall_level(self, block: Array) -> OverallLevel:
        observations = self.plan.observations
        mostly_seen = block & (2 * self.presence.n_present >= len(self.values))
        values = self.values if mostly_seen.all() else self.values[:, mostly_seen]
        if self.options.scale == "raw":
            values = np.log2(np.where(values > 0, values, np.nan))
        return OverallLevel(values, observations.covariates, observations.units if observations.paired else None)

    def classes_of(self, labelling: Array) -> Array:
        """A code (0, 1, ...) per observation, from one per injection."""
        return _compact(labelling[self.plan.observations.first])

    def run(self, classes: Array, family: Array, *, full: bool = False) -> Findings:
        """Test the features at the positions `family`, which share one FDR correction.

        A filter on presence within groups passes a feature whose gaps happen to gather in one group, and those same
        gaps then count as evidence. So the features below the limit that it might have passed are counted too.
        """
        outside = self.below_limit & (2 * self.presence.n_present >= np.bincount(classes).min())
        n_hidden = int(outside.sum() - outside[family].sum())
        with np.errstate(divide="ignore", invalid="ignore"):
            tested = self._tests.run(classes, family, full=full)
            on_presence = self.presence.sparse(classes, family)
            if self.options.test == MODERATED:  # limma needs only one value in each group
                on_presence &= np.isnan(tested.p)
            tested = self._with_presence(tested, classes, family, on_presence)
            found = {name: each.following(indicators(classes)[:, 1:]) for name, each in self._levels.items()}
            levels = {name: level for name, level in found.items() if level is not None}
            findings = Findings(tested, on_presence, tested.p, n_hidden, levels, np.full(len(family), np.nan))
            if levels and self.options.test in ROUTINGS:
                return self._beyond_levels(findings, classes, family)
        return findings

    def _beyond_levels(self, findings: Findings, classes: Array, family: Array) -> Findings:
        tested, p, p_levelled = findings.as_measured, findings.p.copy(), findings.p_levelled.copy()
        wanted = ~findings.on_presence | self.below_limit[family]  # of the rest, only presence is known
        if len(family) > (_WIDE_IN_FOLDS if self.options.quick else _WIDE) and not (tested.test == MODERATED).any():
            wanted &= tested.p < _HOPELESS
        for name, level in findings.levels.items():
            if (own := wanted & self._blocks[name][family]).any():
                tests = self.plan.tests_of(self._levelled(level, family[own]))
                levelled = tests.run(classes, np.arange(own.sum()), full=False)
                heights = tested.heights[:, own]
                agree = ((heights - heights.mean(axis=0)) * levelled.heights).sum(axis=0) > 0
                p[own], p_levelled[own] = beyond_level(p[own], levelled.p, agree), levelled.p
        return replace(findings, p=p, p_levelled=p_levelled)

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

    def _levelled(self, level: Level, family: Array) -> Array:
        values, covariates = self.measured[:, family], self.plan.observations.covariates
        if self.options.scale == "raw":
            return values / 2 ** level.of_samples[:, None]
        return fill_below_limit(values, covariates, features=self.below_limit[family], offset=level.of_samples)


def _is_constant(X: Array) -> Array:
    highest = np.fmax.reduce(X)
    return ~(highest - np.fmin.reduce(X) > ROUNDING * np.abs(highest))


def _compact(classes: Array) -> Array:
    """The codes numbered afresh, since a fold may lack a group."""
    return (np.cumsum(np.bincount(classes) > 0) - 1)[classes]
