"""The whole analysis as one procedure, from training rows to each arm's predictions."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from metabostat.arms.base import Arm
from metabostat.arms.fold import Fold, Predictions, Screened, Split
from metabostat.core.arrays import Array
from metabostat.core.blocks import block_names
from metabostat.core.errors import check_fdr
from metabostat.design.dataset import Dataset
from metabostat.featurewise.gaps import below_limit
from metabostat.featurewise.screening import screen_for
from metabostat.models.adjustment import Adjustment
from metabostat.models.spreads import spatial_signs
from metabostat.preprocess import Prepared
from metabostat.preprocess.fold import FoldPreprocessor
from metabostat.preprocess.presence import presence_in_best_group

_STRAY_GAPS = 0.03


@dataclass(frozen=True)
class Testing:
    """How each feature is tested: the battery's routing, the FDR, and "native" or "r"."""

    test: str = "auto"
    fdr: float = 0.05
    engine: str = "native"

    def __post_init__(self) -> None:
        check_fdr(self.fdr)


def presence(X: Array, data: Dataset, y: Array) -> Array:
    """Labellings × features: the share present in the best group, or in the better half of a quantity."""
    groups = data.outcome.strata(y)
    if groups is None:
        groups = (y[:, :, 0] > np.median(y[:, :, 0], axis=1, keepdims=True)).astype(int)
    return presence_in_best_group(~np.isnan(X), groups)


def passing(steps: FoldPreprocessor, shares: Array) -> Array:
    """What passes the recipe's filters, given its shares of `presence`."""
    return steps.usable_ & (shares >= (steps.recipe.group_presence or 0)) & (shares > 0)


@dataclass(frozen=True)
class FoldProcedure:
    """Filters, imputation, adjustment, each feature's test and some arms, all learned from training rows.

    Attributes:
        data: The samples after the steps that run once, with gaps.
        prepared: The preparation that features are filtered and tested under.
        for_models: The same, or with a normalisation where the overall level may follow the outcome.
        within_subjects: Whether the models see each sample's deviation from its subject's mean.
        arms: The arms that share this preparation.
        equal_spreads: Whether each sample is rescaled to the same spread, for a permutation test.
    """

    data: Dataset
    prepared: Prepared
    for_models: Prepared
    within_subjects: bool
    arms: dict[str, Arm]
    testing: Testing
    seed: int
    equal_spreads: bool = False

    @cached_property
    def blocks(self) -> Array | None:
        """In a merged study, the name of each feature's block."""
        names = block_names(self.prepared.study.features)
        return None if names is None else names[self.data.names].to_numpy()

    def run(self, split: Split) -> list[Predictions]:
        screened = self.screen(split)
        return [arm.run(screened, self.seed) for arm in self.arms.values()]

    def screen(self, split: Split) -> Screened:
        """Everything that comes before the arms."""
        data, fold = self.data, Fold.of(self.data, split)
        training, ids = fold.X[: fold.n_train], data.ids[fold.rows]
        steps = model_steps = FoldPreprocessor(self.prepared, data.names).fit(training, ids[: fold.n_train])
        doubtful = None
        if self.for_models is not self.prepared:
            model_steps = FoldPreprocessor(self.for_models, data.names).fit(training, ids[: fold.n_train])
            # No normalisation can hide that a dilute sample has more values below the limit.
            censored = below_limit(steps.observed(training, ids[: fold.n_train]))
            doubtful = censored | (censored.any() & (np.isnan(training).mean(axis=0) > _STRAY_GAPS))
        passed = passing(steps, presence(training, data, fold.y))

        def run_tests() -> tuple[Array, Array]:
            screen = screen_for(
                steps.observed(training, ids[: fold.n_train]),
                data.design.take(fold.train),
                data.outcome.take(fold.train),
                self.testing.test,
                limits=steps.transformed(steps.detection_limits(training, ids[: fold.n_train])),
                engine=self.testing.engine,
                fdr=self.testing.fdr,
            )
            return screen.run(fold.y, passed)

        X = model_steps.complete(fold.X, ids)
        X = self.adjustment(X[: fold.n_train], fold.train).apply(X, *self._context(fold.rows, fold.train))
        if self.equal_spreads:
            X = spatial_signs(X, fold.n_train)
        return Screened(replace(fold, X=X), passed, run_tests, self.testing.fdr, doubtful)

    def adjustment(self, X: Array, rows: Array) -> Adjustment:
        """What takes the subjects and the nuisance out of the features, learned from these rows."""
        return Adjustment.learn(X, *self._context(rows, rows))

    def _context(self, rows: Array, train: Array) -> tuple[Array | None, Array | None]:
        nuisance = self.data.design.nuisance.seen_from(train)
        subjects = self.data.replicates[rows] if self.within_subjects else None
        return None if nuisance is None else nuisance[rows], subjects


@dataclass(frozen=True)
class JointProcedure:
    """The parts of all the arms: the comparison's own first, then one for each other recipe.

    Attributes:
        names: The arms, in the order of the answers.
    """

    parts: tuple[FoldProcedure, ...]
    names: tuple[str, ...]

    @property
    def data(self) -> Dataset:
        """The rows, outcome and design, which all parts share, and the features of the first."""
        return self.parts[0].data

    @property
    def batch(self) -> int:
        """How many labellings to fit at once. Preparing a fold takes as long as about ten of them, at any size."""
        return 100 if self.data.X.size < 300_000 else 50

    @cached_property
    def part_of(self) -> dict[str, FoldProcedure]:
        parts = {name: part for part in self.parts for name in part.arms}
        return {name: parts[name] for name in self.names}

    @property
    def arms(self) -> dict[str, Arm]:
        return {name: part.arms[name] for name, part in self.part_of.items()}

    def run(self, split: Split) -> list[Predictions]:
        found: dict[str, Predictions] = {}
        for part in self.parts:
            if part.arms:
                found.update(zip(part.arms, part.run(split), strict=True))
        return [found[name] for name in self.names]
