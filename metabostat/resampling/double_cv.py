"""Double cross-validation of a coded design.

Westerhuis et al. 2008, Metabolomics 4:81; the test sets are those of Xu et al. 2016, Metabolites 6:38.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import permutations, product

import numpy as np
import pandas as pd

from metabostat.core.arrays import Array, indicators
from metabostat.core.factors import Factorial
from metabostat.design import splits
from metabostat.design.design import Design
from metabostat.design.factor_splits import FactorShuffle, HoldOut
from metabostat.models.structured.fitting import CodedPLS, inner_folds
from metabostat.resampling.parallel import run_tasks
from metabostat.resampling.training_grams import TrainingGrams

SPLITS_PER_TASK = 20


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

    factorial: Factorial
    held_out: Array
    votes: list[Array]
    accuracy: Array
    permuted: Array
    n_components: Array
    wrong_blocks: Array

    @staticmethod
    def join(parts: Sequence["HeldOutPredictions"]) -> "HeldOutPredictions":
        """The results of several runs of splits."""
        by_split = ("held_out", "accuracy", "permuted", "n_components")
        return HeldOutPredictions(
            parts[0].factorial,
            **{name: np.concatenate([getattr(part, name) for part in parts]) for name in by_split},
            votes=[np.sum(votes, axis=0) for votes in zip(*(part.votes for part in parts), strict=True)],
            wrong_blocks=np.sum([part.wrong_blocks for part in parts], axis=0),
        )

    @property
    def overall(self) -> Array:
        """Each factor's share of right predictions."""
        return np.average(self.accuracy, axis=0, weights=self.held_out.sum(axis=1))

    @property
    def p_paired(self) -> Array:
        """For each factor, the share of test sets that the model of a permuted sheet wins (Xu et al. 2016)."""
        return np.where(np.isnan(self.permuted[0]), np.nan, (self.accuracy < self.permuted).mean(axis=0))

    def _counts(self, factor: int, rows: Array | slice = slice(None)) -> Array:
        """True levels × predicted levels, among these samples."""
        return indicators(self.factorial.codes[:, factor])[rows].T @ self.votes[factor][rows]

    def confusion_matrices(self) -> dict[str, pd.DataFrame]:
        """That of each factor, as shares of its rows."""
        return {
            factor.name: _row_shares(self._counts(i), pd.Index(factor.levels, name="true"), factor.levels)
            for i, factor in enumerate(self.factorial.factors)
        }

    def within_levels(self) -> tuple[dict[tuple[str, str], pd.DataFrame], pd.DataFrame]:
        """The confusion matrices and accuracies of each factor within each level of each other factor."""
        matrices, rows = {}, []
        for (i, factor), (j, given) in permutations(enumerate(self.factorial.factors), 2):
            counts = [self._counts(i, self.factorial.codes[:, j] == k) for k in range(len(given.levels))]
            index = pd.MultiIndex.from_product([given.levels, factor.levels], names=["given", "true"])
            matrices[factor.name, given.name] = _row_shares(np.vstack(counts), index, factor.levels).dropna(how="all")
            for level, own in zip(given.levels, counts, strict=True):
                rows.append((factor.name, given.name, level, own.trace() / own.sum() if own.any() else np.nan))
        return matrices, pd.DataFrame(rows, columns=["factor", "given", "level", "accuracy"])

    def sample_accuracy(self) -> Array:
        """Samples × factors: the share of right predictions; NaN for a sample that was never held out."""
        samples = np.arange(len(self.factorial.cell_of))
        right = [votes[samples, codes] for votes, codes in zip(self.votes, self.factorial.codes.T, strict=True)]
        n_tests = self.held_out.sum(axis=0)
        return np.column_stack(right) / np.where(n_tests > 0, n_tests, np.nan)[:, None]


def _row_shares(counts: Array, index: pd.Index, levels: Sequence[str]) -> pd.DataFrame:
    totals = counts.sum(axis=1, keepdims=True)
    return pd.DataFrame(counts / np.where(totals > 0, totals, np.nan), index, pd.Index(levels, name="predicted"))


@dataclass(frozen=True)
class DoubleCV:
    """Predicts every factor under the coding of each model, in test sets with one replicate of each cell."""

    grams: TrainingGrams
    models: Sequence[CodedPLS]
    design: Design
    random_state: int | None

    @property
    def factorial(self) -> Factorial:
        return self.models[0].coding.factorial

    def validate(self, n_splits: int, n_jobs: int | None, *, paired: bool = False) -> list[HeldOutPredictions]:
        """Validate each coding on the same splits. If `paired`, each is also fitted to a permuted sample sheet."""
        tasks = [(run, paired) for run in splits.chunks(n_splits, SPLITS_PER_TASK)]
        found = run_tasks(DoubleCV._test, self, tasks, n_jobs=n_jobs, label="Double cross-validation")
        return list(map(HeldOutPredictions.join, zip(*found, strict=True)))

    def accuracy_by_chance(self, n_shuffles: int, n_jobs: int | None) -> Array:
        """Shuffles × factors: the accuracy for a factor that was shuffled within the others; NaN if it cannot be."""
        null = np.full((n_shuffles, len(self.factorial.factors)), np.nan)
        movable = [i for i in range(null.shape[1]) if FactorShuffle(self.factorial, self.design, i).can_move]
        tasks = list(product(movable, splits.chunks(n_shuffles, SPLITS_PER_TASK)))
        found = run_tasks(DoubleCV._test_shuffled, self, tasks, n_jobs=n_jobs, label="Accuracy by chance")
        for (factor, run), accuracy in zip(tasks, found, strict=True):
            null[run, factor] = accuracy[:, factor]
        return null

    def run(self, cells: Array, folds: Array) -> list[tuple[Array, Array]]:
        """`CodedPLS.predict` of each model. Neighbouring problems with one Gram matrix are fitted together."""
        train = folds >= 0
        is_new = (train[1:] != train[:-1]).any(axis=1) & (not self.grams.is_constant)
        batches = []
        for problems in np.split(np.arange(len(folds)), np.flatnonzero(is_new) + 1):
            gram = self.grams(train[problems[0]])
            batches.append([pls.predict(gram, cells[problems], folds[problems]) for pls in self.models])
        by_model = (zip(*of_model, strict=True) for of_model in zip(*batches, strict=True))
        return [(np.concatenate(levels), np.concatenate(counts)) for levels, counts in by_model]

    @cached_property
    def hold_out(self) -> HoldOut:
        return HoldOut(self.factorial, self.design.units)

    def _test(self, task: tuple[range, bool]) -> list[HeldOutPredictions]:
        (run, paired), factorial = task, self.factorial
        rng, shuffler = (splits.generator(self.random_state, use, run.start) for use in ("design splits", "paired"))
        held = self.hold_out.draw(SPLITS_PER_TASK, rng)[: len(run)]
        step = 2 if paired else 1  # every second problem is then a permuted one
        folds = np.repeat(
            [inner_folds(self.design.units, factorial.cell_of, ~test, rng) for test in held], step, axis=0
        )
        cells = np.tile(factorial.cell_of, (len(folds), 1))
        if paired:
            cells[1::2] = [shuffler.permutation(factorial.cell_of) for _ in run]
        found = []
        for levels, counts in self.run(cells, folds):
            accuracy, real = self._accuracy(levels, cells, folds), levels[::step]
            permuted = accuracy[1::2] if paired else np.full_like(accuracy, np.nan)
            votes = [
                (real[..., [i]] == np.arange(len(factor.levels))).sum(axis=0)
                for i, factor in enumerate(factorial.factors)
            ]
            wrong = np.bincount((real != factorial.codes).sum(axis=2)[held], minlength=len(votes) + 1)
            found.append(HeldOutPredictions(factorial, held, votes, accuracy[::step], permuted, counts[::step], wrong))
        return found

    def _test_shuffled(self, task: tuple[int, range]) -> Array:
        """Each shuffle gets a fresh test set."""
        (factor, run), units = task, self.design.units
        rng = splits.generator(self.random_state, f"shuffle {self.factorial.names[factor]}", run.start)
        cells = FactorShuffle(self.factorial, self.design, factor).draw(len(run), rng)
        folds = np.empty(cells.shape, dtype=int)
        for own, cell_of in zip(folds, cells, strict=True):
            held = HoldOut(replace(self.factorial, cell_of=cell_of), units).draw(1, rng)[0]
            own[:] = inner_folds(units, cell_of, ~held, rng)
        return self._accuracy(self.run(cells, folds)[0][0], cells, folds)

    def _accuracy(self, levels: Array, cells: Array, folds: Array) -> Array:
        """Problems × factors: the share of the test rows that are predicted right."""
        return (levels == self.factorial.cells[cells]).sum(axis=1) / (folds < 0).sum(axis=1, keepdims=True)
