"""Double cross-validation of a coded design, as a procedure and two schedules for the engine.

Westerhuis et al. 2008, Metabolomics 4:81; the test sets are those of Xu et al. 2016, Metabolites 6:38.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from metabostat.arms.fold import Predictions, Split
from metabostat.core.arrays import Array
from metabostat.core.factors import Factorial
from metabostat.design import splits
from metabostat.design.design import Design
from metabostat.design.factor_splits import FactorShuffle, HoldOut
from metabostat.models.structured.coding import indicators
from metabostat.models.structured.fitting import CodedPLS, inner_folds
from metabostat.resampling import engine
from metabostat.resampling.training_grams import TrainingGrams

SPLITS_PER_TASK = 20


@dataclass(frozen=True)
class DoubleCV:
    """Predicts the level number of every factor under each coding. A labelling is the cell of each row."""

    grams: TrainingGrams
    models: Sequence[CodedPLS]

    def run(self, split: Split) -> list[Predictions]:
        assert split.inner is not None
        gram, found = self.grams(~split.held), []
        for pls in self.models:
            levels, counts = zip(*(pls.predict(gram, cell_of, split.inner) for cell_of in split.y), strict=True)
            found.append(Predictions(np.array(levels), np.array(levels), None, np.array(counts)))
        return found


@dataclass(frozen=True)
class HeldOutPredictions:
    """The test predictions of one coding.

    Attributes:
        held_out: Splits × samples: the test sets.
        votes: For each factor, samples × levels: how often the sample was predicted as that level.
        accuracy: Splits × factors.
        permuted: The same after permuting the rows of the sample sheet, or NaN.
        n_components: Splits × models.
        wrong_blocks: How many predictions had 0, 1, ... factors wrong.
    """

    held_out: Array
    votes: list[Array]
    accuracy: Array
    permuted: Array
    n_components: Array
    wrong_blocks: Array

    @staticmethod
    def empty(factorial: Factorial, n_splits: int, n_models: int) -> "HeldOutPredictions":
        n_rows, n_factors = factorial.codes.shape
        votes = [np.zeros((n_rows, len(factor.levels)), dtype=int) for factor in factorial.factors]
        accuracy, permuted = np.full((2, n_splits, n_factors), np.nan)
        held_out, counts = np.empty((n_splits, n_rows), dtype=bool), np.empty((n_splits, n_models), dtype=int)
        return HeldOutPredictions(held_out, votes, accuracy, permuted, counts, np.zeros(n_factors + 1, dtype=int))

    def add(self, numbers: range, factorial: Factorial, run: Sequence[Split], found: Sequence[Predictions]) -> None:
        """Count the predictions for a run of splits."""
        self.held_out[numbers] = held = np.array([split.held for split in run])
        self.n_components[numbers] = [each.n_components[0] for each in found]
        (which, rows), sizes = np.nonzero(held), held.sum(axis=1)
        predicted = np.concatenate([each.predicted for each in found], axis=1)
        right = predicted == factorial.cells[np.array([split.y for split in run])[which, :, rows].T]
        for shares, own in zip((self.accuracy, self.permuted), right, strict=False):
            shares[numbers] = np.add.reduceat(own, np.cumsum(sizes) - sizes, dtype=int) / sizes[:, None]
        np.add.at(self.wrong_blocks, (~right[0]).sum(axis=1), 1)
        for votes, levels in zip(self.votes, predicted[0].T, strict=True):
            np.add.at(votes, (rows, levels), 1)

    @property
    def overall(self) -> Array:
        """Each factor's share of right predictions."""
        return np.average(self.accuracy, axis=0, weights=self.held_out.sum(axis=1))

    @property
    def p_paired(self) -> Array:
        """For each factor, the share of test sets that the model of a permuted sheet wins (Xu et al. 2016)."""
        return np.where(np.isnan(self.permuted[0]), np.nan, (self.accuracy < self.permuted).mean(axis=0))

    def confusion_matrix(self, factorial: Factorial, factor: int, rows: Array | slice = slice(None)) -> Array:
        """True levels × predicted levels: the counts among these samples."""
        return indicators(factorial.codes[:, factor])[rows].T @ self.votes[factor][rows]

    def sample_accuracy(self, factorial: Factorial) -> Array:
        """Samples × factors: the share of right predictions; NaN for a sample that was never held out."""
        samples = np.arange(len(factorial.cell_of))
        right = [votes[samples, codes] for votes, codes in zip(self.votes, factorial.codes.T, strict=True)]
        n_tests = self.held_out.sum(axis=0)
        return np.column_stack(right) / np.where(n_tests > 0, n_tests, np.nan)[:, None]


@dataclass(frozen=True)
class RepeatedHoldOut:
    """Test sets with one replicate of every cell. If `paired`, each is also fitted to a permuted sample sheet."""

    factorial: Factorial
    design: Design
    n_splits: int
    random_state: int | None
    paired: bool = False
    label = "Double cross-validation"

    @cached_property
    def hold_out(self) -> HoldOut:
        return HoldOut(self.factorial, self.design.units)

    def tasks(self) -> list[range]:
        return splits.chunks(self.n_splits, SPLITS_PER_TASK)

    def splits(self, task: range) -> Iterator[Split]:
        cell_of, units = self.factorial.cell_of, self.design.units
        rng, shuffler = (splits.generator(self.random_state, use, task.start) for use in ("design splits", "paired"))
        for held in self.hold_out.draw(SPLITS_PER_TASK, rng)[: len(task)]:
            labellings = [cell_of, shuffler.permutation(cell_of)] if self.paired else [cell_of]
            yield Split(held, np.array(labellings), inner_folds(units, cell_of, ~held, rng))

    def measure(self, split: Split, predictions: list[Predictions]) -> tuple[Split, list[Predictions]]:
        return split, predictions

    def validate(self, procedure: DoubleCV, n_jobs: int | None) -> list[HeldOutPredictions]:
        """Validate each coding on the same splits."""
        found = [
            HeldOutPredictions.empty(self.factorial, self.n_splits, len(each.model_names)) for each in procedure.models
        ]
        for task, measured in engine.run(procedure, self, n_jobs):
            own_splits, predictions = zip(*measured, strict=True)
            for validated, own in zip(found, zip(*predictions, strict=True), strict=True):
                validated.add(task, self.factorial, own_splits, own)
        return found


@dataclass(frozen=True)
class ShuffledFactors:
    """Each factor shuffled within the others, and a fresh test set for each shuffle."""

    factorial: Factorial
    design: Design
    n_shuffles: int
    random_state: int | None
    label = "Accuracy by chance"

    def tasks(self) -> list[tuple[int, range]]:
        movable = [i for i in range(len(self.factorial.factors)) if self._shuffle(i).can_move]
        return [(factor, run) for factor in movable for run in splits.chunks(self.n_shuffles, SPLITS_PER_TASK)]

    def _shuffle(self, factor: int) -> FactorShuffle:
        return FactorShuffle(self.factorial, self.design, factor)

    def splits(self, task: tuple[int, range]) -> Iterator[Split]:
        (factor, run), units = task, self.design.units
        rng = splits.generator(self.random_state, f"shuffle {self.factorial.names[factor]}", run.start)
        for cell_of in self._shuffle(factor).draw(len(run), rng):
            held = HoldOut(replace(self.factorial, cell_of=cell_of), units).draw(1, rng)[0]
            yield Split(held, cell_of[None], inner_folds(units, cell_of, ~held, rng))

    def measure(self, split: Split, predictions: list[Predictions]) -> Array:
        return (predictions[0].predicted[0] == self.factorial.cells[split.y[0, split.held]]).mean(axis=0)

    def accuracy(self, procedure: DoubleCV, n_jobs: int | None) -> Array:
        """Shuffles × factors: the accuracy for the factor that was shuffled; NaN if it cannot be."""
        null = np.full((self.n_shuffles, len(self.factorial.factors)), np.nan)
        for (factor, run), measured in engine.run(procedure, self, n_jobs):
            null[run, factor] = np.array(measured)[:, factor]
        return null
