"""Double cross-validation of a coded design, as a procedure and two schedules for the engine.

Westerhuis et al. 2008, Metabolomics 4:81; the test sets are those of Xu et al. 2016, Metabolites 6:38.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from metabostat.arms.fold import Predictions, Split
from metabostat.core.arrays import Array, indicators
from metabostat.core.factors import Factorial
from metabostat.design import splits
from metabostat.design.design import Design
from metabostat.design.factor_splits import FactorShuffle, HoldOut
from metabostat.models.structured.fitting import CodedPLS, inner_folds
from metabostat.resampling import engine
from metabostat.resampling.training_grams import TrainingGrams

SPLITS_PER_TASK = 20


@dataclass(frozen=True)
class DoubleCV:
    """Predicts the level number of every factor under each coding.

    The `Split` of a task holds all its problems, so that those with one Gram matrix are fitted together: `held`,
    `inner` and `y` (the cell of each sample) are problems × samples. Predictions are as from `CodedPLS.predict`.
    """

    grams: TrainingGrams
    models: Sequence[CodedPLS]

    def run(self, split: Split) -> list[Predictions]:
        assert split.inner is not None
        is_new = (split.held[1:] != split.held[:-1]).any(axis=1) & (not self.grams.is_constant)
        batches = []
        for problems in np.split(np.arange(len(split.held)), np.flatnonzero(is_new) + 1):
            gram = self.grams(~split.held[problems[0]])
            batches.append([pls.predict(gram, split.y[problems], split.inner[problems]) for pls in self.models])
        found = []
        for of_model in zip(*batches, strict=True):
            levels, counts = (np.concatenate(parts) for parts in zip(*of_model, strict=True))
            found.append(Predictions(levels, levels, None, counts))
        return found


def _accuracy(factorial: Factorial, split: Split, predictions: Predictions) -> Array:
    """Problems × factors: the share of the test rows that are predicted right."""
    return (predictions.predicted == factorial.cells[split.y]).sum(axis=1) / split.held.sum(axis=1, keepdims=True)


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

    def add(self, numbers: range, factorial: Factorial, split: Split, found: Predictions) -> None:
        """Count the predictions for a run of splits. If they are paired, every second problem is a permuted one."""
        step = len(split.held) // len(numbers)
        accuracy, held = _accuracy(factorial, split, found), split.held[::step]
        self.held_out[numbers], self.n_components[numbers] = held, found.n_components[::step]
        self.accuracy[numbers] = accuracy[::step]
        if step > 1:
            self.permuted[numbers] = accuracy[1::step]
        samples, predicted = np.nonzero(held)[1], found.predicted[::step][held]
        np.add.at(self.wrong_blocks, (predicted != factorial.codes[samples]).sum(axis=1), 1)
        for votes, levels in zip(self.votes, predicted.T, strict=True):
            np.add.at(votes, (samples, levels), 1)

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
        held = self.hold_out.draw(SPLITS_PER_TASK, rng)[: len(task)]
        inner = np.array([inner_folds(units, cell_of, ~test, rng) for test in held])
        cells = np.tile(cell_of, (len(task), 1))
        if self.paired:
            held, inner, cells = (each.repeat(2, axis=0) for each in (held, inner, cells))
            cells[1::2] = [shuffler.permutation(cell_of) for _ in task]
        yield Split(held, cells, inner)

    def measure(self, split: Split, predictions: list[Predictions]) -> tuple[Split, list[Predictions]]:
        return split, predictions

    def validate(self, procedure: DoubleCV, n_jobs: int | None) -> list[HeldOutPredictions]:
        """Validate each coding on the same splits."""
        found = [
            HeldOutPredictions.empty(self.factorial, self.n_splits, len(each.model_names)) for each in procedure.models
        ]
        for task, [(split, predictions)] in engine.run(procedure, self, n_jobs):
            for validated, own in zip(found, predictions, strict=True):
                validated.add(task, self.factorial, split, own)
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
        cells, held, inner = self._shuffle(factor).draw(len(run), rng), [], []
        for cell_of in cells:
            held.append(HoldOut(replace(self.factorial, cell_of=cell_of), units).draw(1, rng)[0])
            inner.append(inner_folds(units, cell_of, ~held[-1], rng))
        yield Split(np.array(held), cells, np.array(inner))

    def measure(self, split: Split, predictions: list[Predictions]) -> Array:
        return _accuracy(self.factorial, split, predictions[0])

    def accuracy(self, procedure: DoubleCV, n_jobs: int | None) -> Array:
        """Shuffles × factors: the accuracy for the factor that was shuffled; NaN if it cannot be."""
        null = np.full((self.n_shuffles, len(self.factorial.factors)), np.nan)
        for (factor, run), [accuracy] in engine.run(procedure, self, n_jobs):
            null[run, factor] = accuracy[:, factor]
        return null
