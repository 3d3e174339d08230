"""Double cross-validation of a coded design, and the permutation test of each factor."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from metabostat.core import splits
from metabostat.core.arrays import Array
from metabostat.core.factor_splits import FactorShuffle, HoldOut
from metabostat.core.factors import Factorial
from metabostat.models.structured.fitting import Fitter, Gram, inner_folds
from metabostat.resampling.parallel import chunks, run_tasks

TEST_SPLITS = 20
"""The splits behind the statistic of a permutation test, for the observed labels and for each shuffle."""
SPLITS_PER_TASK = 20


@dataclass(frozen=True)
class Experiment:
    """What every repetition needs. Rows are in canonical order.

    Attributes:
        grams: The Gram matrix of all rows, preprocessed by the training rows that a mask names.
    """

    design: Factorial
    units: Array
    grams: Callable[[Array], Gram]
    random_state: int | None


@dataclass(frozen=True)
class Validated:
    """The test predictions of one coding.

    Attributes:
        held_out: Splits × samples: the test sets.
        votes: For each factor, samples × levels: how often the sample was predicted as that level.
        accuracy: Splits × factors.
        n_components: Splits × models.
        wrong_blocks: How many predictions had 0, 1, ... factors wrong.
    """

    held_out: Array
    votes: list[Array]
    accuracy: Array
    n_components: Array
    wrong_blocks: Array

    @property
    def overall(self) -> Array:
        """Each factor's share of right predictions."""
        return np.average(self.accuracy, axis=0, weights=self.held_out.sum(axis=1))


def double_cv(
    experiment: Experiment, fitters: Sequence[Fitter], n_splits: int, n_jobs: int | None, paired: bool = False
) -> tuple[list[Validated], Array]:
    """Validate each fitter on the same splits.

    Returns:
        Their predictions and, if `paired`, the accuracy (splits × factors) of the first on each split after
        permuting the rows of the sample sheet.
    """
    design, n_factors = experiment.design, len(experiment.design.factors)
    held_out, permuted = np.empty((n_splits, len(design.cell_of)), dtype=bool), np.full((n_splits, n_factors), np.nan)
    found = [
        Validated(
            held_out,
            [np.zeros((len(design.cell_of), len(factor.levels)), dtype=int) for factor in design.factors],
            np.empty((n_splits, n_factors)),
            np.empty((n_splits, len(fitter.model_names)), dtype=int),
            np.zeros(n_factors + 1, dtype=int),
        )
        for fitter in fitters
    ]
    tasks, shared = chunks(n_splits, SPLITS_PER_TASK), (experiment, fitters, HoldOut(design, experiment.units), paired)
    outcomes = run_tasks(_run_splits, shared, tasks, n_jobs=n_jobs, label="Double cross-validation")
    for task, (tests, predictions, by_chance) in zip(tasks, outcomes, strict=True):
        held_out[task] = tests
        rows, sizes = np.nonzero(tests)[1], tests.sum(axis=1)
        for into, (levels, counts) in zip(found, predictions, strict=True):
            right = levels == design.codes[rows]
            into.accuracy[task] = np.add.reduceat(right, np.cumsum(sizes) - sizes, dtype=int) / sizes[:, None]
            into.n_components[task] = counts
            np.add.at(into.wrong_blocks, (~right).sum(axis=1), 1)
            for votes, predicted in zip(into.votes, levels.T, strict=True):
                np.add.at(votes, (rows, predicted), 1)
        if paired:
            permuted[task] = by_chance
    return found, permuted


def _run_splits(
    shared: tuple[Experiment, Sequence[Fitter], HoldOut, bool], task: range
) -> tuple[Array, list[tuple[Array, Array]], list[Array]]:
    experiment, fitters, hold_out, paired = shared
    design, seed = experiment.design, experiment.random_state
    rng, shuffler = (splits.generator(seed, purpose, task.start) for purpose in ("design splits", "paired"))
    tests = hold_out.draw(SPLITS_PER_TASK, rng)[: len(task)]
    outcomes, by_chance = [], []
    for test in tests:
        gram, folds = experiment.grams(~test), inner_folds(experiment.units, design.cell_of, ~test, rng)
        outcomes.append([fitter.predict(gram, design.cell_of, folds) for fitter in fitters])
        if paired:
            cell_of = shuffler.permutation(design.cell_of)
            by_chance.append((fitters[0].predict(gram, cell_of, folds)[0] == design.cells[cell_of[test]]).mean(axis=0))
    by_fitter = (zip(*own, strict=True) for own in zip(*outcomes, strict=True))
    return tests, [(np.vstack(levels), np.array(counts)) for levels, counts in by_fitter], by_chance


@dataclass(frozen=True)
class FactorTests:
    """The permutation test of each factor. A factor that cannot be shuffled has a null of NaN.

    Attributes:
        observed: The accuracy over `TEST_SPLITS` splits.
        null: Permutations × factors: the same statistic after a shuffle.
        n_arrangements: How many labellings each factor's shuffle can reach.
    """

    observed: Array
    null: Array
    n_arrangements: Array

    @property
    def chance(self) -> Array:
        return self.null.mean(axis=0) if len(self.null) else np.full(len(self.observed), np.nan)

    @property
    def p(self) -> Array:
        p = (1 + (self.null >= self.observed - 1e-12).sum(axis=0)) / (1 + len(self.null))
        return np.where(np.isnan(self.chance), np.nan, p)


def permute_factors(experiment: Experiment, fitter: Fitter, n_permutations: int, n_jobs: int | None) -> FactorTests:
    """Shuffle each factor within the levels of the others, and repeat the whole procedure, splits included."""
    design = experiment.design
    shuffles = [FactorShuffle(design, experiment.units, factor) for factor in range(len(design.factors))]
    n_arrangements = np.array([shuffle.n_arrangements for shuffle in shuffles])
    observed, null = np.full(len(shuffles), np.nan), np.full((n_permutations, len(shuffles)), np.nan)
    tasks = [(int(factor), number) for number in range(n_permutations) for factor in np.flatnonzero(n_arrangements > 1)]
    if tasks:
        shared = (experiment, fitter, shuffles)
        observed, *shuffled = run_tasks(_run_shuffle, shared, [None, *tasks], n_jobs=n_jobs, label="Permutations")
        for (factor, number), accuracy in zip(tasks, shuffled, strict=True):
            null[number, factor] = accuracy[factor]
    return FactorTests(observed, null, n_arrangements)


def _run_shuffle(shared: tuple[Experiment, Fitter, list[FactorShuffle]], task: tuple[int, int] | None) -> Array:
    """Each factor's accuracy after shuffle `task[1]` of factor `task[0]`, or with the observed labels."""
    experiment, fitter, shuffles = shared
    design = experiment.design
    if task is None:
        rng = splits.generator(experiment.random_state, "observed factors")
    else:
        rng = splits.generator(experiment.random_state, f"shuffle {design.names[task[0]]}", task[1])
        design = replace(design, cell_of=shuffles[task[0]].draw(rng))
    tests = HoldOut(design, experiment.units).draw(TEST_SPLITS, rng)
    predicted = [
        fitter.predict(
            experiment.grams(~test), design.cell_of, inner_folds(experiment.units, design.cell_of, ~test, rng)
        )[0]
        for test in tests
    ]
    return (np.vstack(predicted) == design.codes[np.nonzero(tests)[1]]).mean(axis=0)
