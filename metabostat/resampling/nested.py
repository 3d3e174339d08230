"""Cross-validate a whole procedure, and repeat it on shuffled labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from metabostat.arms.learners import Fold, Outcome
from metabostat.core import splits
from metabostat.core.arrays import Array
from metabostat.resampling import metrics
from metabostat.resampling.data import Data
from metabostat.resampling.parallel import chunks, run_tasks

ENOUGH_SHUFFLES = 1000
"""With fewer distinct shuffles inside the folds, labels are shuffled freely and the rows split again."""
_INNER_FOLDS = 7
_ALL_ROWS = -1


class Procedure(Protocol):
    """Everything that is learned from training rows, for one or more arms."""

    @property
    def data(self) -> Data: ...

    @property
    def batch(self) -> int:
        """How many labellings to fit at once."""

    @property
    def quick(self) -> bool:
        """Whether a batch takes so little time that one task should cover all the folds."""

    def run(self, fold: Fold) -> list[Outcome]:
        """One outcome per arm. `fold.X` holds the rows as they were given."""
        ...


def make_fold(data: Data, held: Array, y: Array, inner: Array | None = None, select: bool = False) -> Fold:
    """The fold that holds out the rows of the mask `held`. `y` and `inner` cover all rows."""
    train = np.flatnonzero(~held)
    rows = np.append(train, np.flatnonzero(held))
    return Fold(data, data.X[rows], rows, y[:, train], None if inner is None else inner[train], select)


@dataclass(frozen=True)
class HeldOut:
    """One arm's held-out results over the repeats of a cross-validation.

    Attributes:
        folds: Repeats × rows: the fold labels.
        predicted: Repeats × rows × responses, on the scale of y, as `score` is for ranking.
        times_selected: For each feature, the training folds that selected it; None if not known.
        n_components: The component count in each training fold.
    """

    folds: Array
    predicted: Array
    score: Array
    times_selected: Array | None
    n_components: Array


def cross_validate(
    procedure: Procedure, partitions: Sequence[Array], select: bool, n_jobs: int | None
) -> list[HeldOut]:
    """Each arm's predictions for every row, from a fit that never saw it."""
    data, folds = procedure.data, np.array(partitions)
    tasks = [(repeat, label) for repeat, labels in enumerate(folds) for label in np.unique(labels).tolist()]
    results = run_tasks(_observed_fold, (procedure, folds, select), tasks, n_jobs=n_jobs, label="Cross-validation")
    held_out = []
    for outcomes in zip(*results, strict=True):
        predicted, score = np.empty((2, *folds.shape, data.n_responses))
        for (repeat, label), outcome in zip(tasks, outcomes, strict=True):
            at = folds[repeat] == label
            predicted[repeat, at], score[repeat, at] = outcome.predicted[0], outcome.score[0]
        chosen = [outcome.selected[0] for outcome in outcomes if outcome.selected is not None]
        times = np.sum(chosen, axis=0) if len(chosen) == len(tasks) else None
        held_out.append(HeldOut(folds, predicted, score, times, np.concatenate([o.n_components for o in outcomes])))
    return held_out


def _observed_fold(shared: tuple[Procedure, Array, bool], task: tuple[int, int]) -> list[Outcome]:
    (procedure, folds, select), (repeat, label) = shared, task
    return procedure.run(make_fold(procedure.data, folds[repeat] == label, procedure.data.y[None], select=select))


@dataclass(frozen=True)
class Null:
    """A permutation test of Q2 on one partition.

    Attributes:
        observed: Each arm's Q2 for the real labels.
        shuffled: Permutations × arms: the same statistic.
        n_selected: Permutations × arms: the features selected from all rows; NaN if not known or not asked for.
        smallest_p: The least that this many shuffles of these groups can give.
    """

    observed: Array
    shuffled: Array
    n_selected: Array
    smallest_p: float

    def p(self, *, adjusted: bool = False) -> Array:
        """(b + 1) / (B + 1) for each arm. Adjusted, each shuffle counts with its best arm (Westfall and Young)."""
        if not len(self.shuffled):
            return np.full(len(self.observed), np.nan)
        rivals = self.shuffled.max(axis=1, keepdims=True) if adjusted else self.shuffled
        as_good = (rivals >= self.observed - 1e-9).sum(axis=0)
        return np.maximum((as_good + 1) / (len(rivals) + 1), self.smallest_p)


@dataclass(frozen=True)
class _Plan:
    procedure: Procedure
    folds: Array
    within: Array
    split_again: bool
    seed: int


def permutation_null(
    procedure: Procedure,
    n_arms: int,
    folds: Array,
    n_permutations: int,
    random_state: int | None,
    count_selected: bool,
    n_jobs: int | None,
    strata: Array | None = None,
) -> Null:
    """Run the whole procedure on the real labels and on shuffles of them.

    Labels are shuffled inside the folds, so the folds stay stratified and what does not read labels is shared
    by a batch. Where that allows too few shuffles, they move freely and carry their fold labels along.
    With `strata` (a code per row), no label leaves its stratum.
    """
    data = procedure.data
    strata = np.zeros(len(folds), dtype=int) if strata is None else strata
    floor = splits.smallest_p(data.levels, data.units) if data.binary else 0
    smallest = max(floor, 1 / (n_permutations + 1), 1 / splits.count_shuffles(data.levels, data.units, strata))
    if not n_permutations:
        return Null(np.full(n_arms, np.nan), np.empty((0, n_arms)), np.empty((0, n_arms)), np.nan)
    leave_one_out = folds.max() == data.units.max()
    cells = strata * (folds.max() + 1) + folds
    inside = not leave_one_out and splits.count_shuffles(data.levels, data.units, cells) >= ENOUGH_SHUFFLES
    seed = splits.fixed_seed(random_state, "shuffles")
    plan = _Plan(procedure, folds, cells if inside else strata, not (inside or leave_one_out), seed)
    labels = [*np.unique(folds).tolist(), *[_ALL_ROWS] * count_selected]
    together = [labels] if procedure.quick or plan.split_again else [[label] for label in labels]
    tasks = [
        (run, some)
        for run in chunks(n_permutations + 1, 1 if plan.split_again else procedure.batch)
        for some in together
    ]
    totals = np.zeros((2, n_permutations + 1, n_arms))
    results = run_tasks(_shuffled_folds, plan, tasks, n_jobs=n_jobs, label="Permutations")
    for (run, _), found in zip(tasks, results, strict=True):
        totals[:, run.start : run.stop] += found
    q2 = 1 - totals[0]
    return Null(q2[0], q2[1:], totals[1, 1:] if count_selected else np.full_like(q2[1:], np.nan), smallest)


def _shuffled_folds(plan: _Plan, task: tuple[range, list[int]]) -> Array:
    """These folds' share of PRESS/SSY, and the number selected from all rows: 2 × labellings × arms."""
    (run, labels), data = task, plan.procedure.data
    rng = splits.generator(plan.seed, "batch", run.start)
    permutations = splits.shuffles(data.levels, data.units, len(run), rng, plan.within)
    if run.start == 0:
        permutations[0] = np.arange(len(data.y))
    y, folds = data.y[permutations], plan.folds[permutations[0]] if plan.split_again else plan.folds
    numbers = data.as_numbers(y)
    weights = metrics.response_weights(numbers)
    found: Array | float = 0.0
    for label in labels:
        held = folds == label
        outcomes = plan.procedure.run(
            make_fold(data, held, y, _inner(folds, held, data, plan.seed), label == _ALL_ROWS)
        )
        press = [(((each.predicted - numbers[:, held]) ** 2).sum(axis=1) * weights).sum(axis=1) for each in outcomes]
        unknown = np.full(len(y), np.nan if label == _ALL_ROWS else 0.0)
        counts = [unknown if each.selected is None else each.selected.sum(axis=1) for each in outcomes]
        found = found + np.array([press, counts]).transpose(0, 2, 1)
    return np.asarray(found)


def _inner(folds: Array, held: Array, data: Data, seed: int) -> Array:
    """Tuning folds that serve every shuffle: the other outer folds, which are stratified for all of them."""
    if len(np.unique(folds[~held])) < 2:
        return splits.stratified_folds(data.units, None, _INNER_FOLDS, splits.generator(seed, "inner folds"))
    return folds % _INNER_FOLDS
