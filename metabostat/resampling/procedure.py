"""The whole analysis as one procedure, from training rows to each arm's predictions."""

from dataclasses import dataclass, field, replace

import numpy as np

from metabostat.arms.base import Arm
from metabostat.arms.fold import Fold, Predictions, Screened, Split
from metabostat.core.arrays import Array
from metabostat.core.errors import check_fdr
from metabostat.design import splits
from metabostat.design.dataset import Dataset
from metabostat.featurewise.screening import screen_for
from metabostat.models.adjustment import Adjustment
from metabostat.models.spreads import spatial_signs
from metabostat.preprocess import Prepared
from metabostat.preprocess.analysis import Analysis
from metabostat.preprocess.fold import FoldPreprocessor
from metabostat.preprocess.presence import PresenceRule


@dataclass(frozen=True)
class FeatureTesting:
    """How each feature is tested: `test` and `fdr` as in `univariate_tests`, and the engine "native" or "r"."""

    test: str = "auto"
    fdr: float = 0.05
    engine: str = "native"

    def __post_init__(self) -> None:
        check_fdr(self.fdr)


@dataclass(frozen=True)
class FoldProcedure:
    """Filters, imputation, adjustment, each feature's test and some arms, all learned from training rows.

    Attributes:
        data: The samples after the steps that run once, with gaps.
        arms: The arms that share this preparation.
        within_subjects: Whether the models see each sample's deviation from its subject's mean.
        equal_spreads: Whether the models see spatial signs, for a permutation test.
    """

    data: Dataset
    prepared: Prepared
    presence_rule: PresenceRule
    arms: dict[str, Arm]
    seed: int
    testing: FeatureTesting = field(default_factory=FeatureTesting)
    within_subjects: bool = False
    equal_spreads: bool = False

    @staticmethod
    def of(analysis: Analysis, arms: dict[str, Arm], seed: int, testing: FeatureTesting) -> "FoldProcedure":
        """Paired groups are modelled within subjects, and so without the subjects that have one group only."""
        table, outcome = analysis.measured, analysis.outcome
        assert outcome is not None
        data = Dataset(np.ascontiguousarray(table.to_numpy()), table.columns, outcome, analysis.design)
        paired = outcome.classes is not None and analysis.design.is_paired(data.y)
        if paired:
            data = data.take(np.flatnonzero(splits.spans_levels(data.y, data.replicates)[data.replicates]))
        data.require_replicates()
        return FoldProcedure(data, analysis.prepared, analysis.presence_rule, arms, seed, testing, paired)

    def run(self, split: Split) -> list[Predictions]:
        screened = self.screen(split)
        return [arm.run(screened, self.seed) for arm in self.arms.values()]

    def screen(self, split: Split) -> Screened:
        """Everything that comes before the arms."""
        data, fold, testing = self.data, Fold.of(self.data, split), self.testing
        training, training_ids = fold.X[: fold.n_train], data.ids[fold.train]
        steps = FoldPreprocessor(self.prepared, data.names).fit(training, training_ids)
        present = self.presence_rule.passes(training, data.outcome.strata(fold.y))
        passed = np.tile(steps.usable_, (len(fold.y), 1)) & present

        def run_tests() -> tuple[Array, Array]:
            screen = screen_for(
                steps.observed(training, training_ids),
                data.design.take(fold.train),
                data.outcome.take(fold.train),
                testing.test,
                limits=steps.transformed(steps.detection_limits(training, training_ids)),
                fdr=testing.fdr,
                engine=testing.engine,
            )
            return screen.run(fold.y, passed)

        X = steps.complete(fold.X, data.ids[fold.rows])
        X = self.adjustment(X[: fold.n_train], fold.train).apply(X, *self._context(fold.rows, fold.train))
        if self.equal_spreads:
            X = spatial_signs(X, fold.n_train)
        return Screened(replace(fold, X=X), passed, run_tests, testing.fdr)

    def adjustment(self, X: Array, rows: Array) -> Adjustment:
        """What takes the subjects and the nuisance out of the features, learned from these rows."""
        return Adjustment.learn(X, *self._context(rows, rows))

    def _context(self, rows: Array, train: Array) -> tuple[Array | None, Array | None]:
        nuisance = self.data.design.nuisance.seen_from(train)
        subjects = self.data.replicates[rows] if self.within_subjects else None
        return None if nuisance is None else nuisance[rows], subjects


@dataclass(frozen=True)
class JointProcedure:
    """The arms of several preparations, on the same splits: the comparison's own first, then one for each other recipe.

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

    def run(self, split: Split) -> list[Predictions]:
        found: dict[str, Predictions] = {}
        for part in self.parts:
            if part.arms:
                found.update(zip(part.arms, part.run(split), strict=True))
        return [found[name] for name in self.names]
