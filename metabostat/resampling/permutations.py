"""The permutation test of the outcome's primary metric: the whole procedure, repeated on shuffled labels."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from metabostat.arms.fold import Split
from metabostat.core.arrays import Array
from metabostat.core.outcome import Outcome, TwoClasses
from metabostat.design import splits
from metabostat.design.dataset import Dataset
from metabostat.design.design import STRATUM_SIZE
from metabostat.design.null_scheme import NullScheme, permutation_p
from metabostat.resampling.engine import Procedure
from metabostat.resampling.parallel import run_tasks

ENOUGH_SHUFFLES = 1000
"""With fewer distinct shuffles inside the folds, labels are shuffled freely and the rows split again."""
_ENOUGH_BLOCKS = 30
"""Within so many strata of a propensity score, next to no confounding is left."""
_INNER_FOLDS = 7
_ALL_ROWS = -1


@dataclass(frozen=True)
class Null:
    """A permutation test on one partition.

    Attributes:
        observed: Each arm's metric for the real labels.
        shuffled: Permutations × arms: the same statistic.
        n_selected: Permutations × arms: the features selected from all rows; NaN if not known or not asked for.
        smallest_p: The least that this many shuffles of these groups can give.
    """

    observed: Array
    shuffled: Array
    n_selected: Array
    smallest_p: float

    @staticmethod
    def untested(n_arms: int) -> "Null":
        return Null(np.full(n_arms, np.nan), np.empty((0, n_arms)), np.empty((0, n_arms)), np.nan)

    def p(self, *, adjusted: bool = False) -> Array:
        """Each arm's p. Adjusted, each shuffle counts with its best arm (Westfall and Young)."""
        rivals = self.shuffled.max(axis=1, keepdims=True) if adjusted else self.shuffled
        return np.maximum(permutation_p(self.observed, rivals), self.smallest_p)


@dataclass(frozen=True)
class Shuffles:
    """What to run.

    Attributes:
        count: How many shuffles.
        batch: How many labellings are fitted at once.
        quick: Whether a batch takes so little time that one task should cover all the folds.
        count_selected: Whether each labelling is also fitted to all rows, for the length of its lists.
        fixed_folds: Whether the folds mean something, such as sites, so that labels must never leave them.
    """

    count: int
    random_state: int | None
    batch: int
    quick: bool = False
    count_selected: bool = False
    fixed_folds: bool = False


def permutation_null(
    procedure: Procedure, data: Dataset, folds: Array, shuffles: Shuffles, *, n_jobs: int | None
) -> Null:
    """Run the whole procedure on the real labels and on shuffles of them.

    Labels are shuffled inside the folds, so the folds stay stratified and what does not read labels is shared
    by a batch. Where that allows too few shuffles, they move freely and carry their fold labels along.
    No label ever leaves its block of the design, such as its batch.
    """
    outcome, inside_folds = data.outcome, _inside_folds(data, folds)
    leave_one_out = folds.max() == data.units.max()
    stays_inside = not leave_one_out and (inside_folds.n_arrangements >= ENOUGH_SHUFFLES or shuffles.fixed_folds)
    scheme = inside_folds if stays_inside else data.null_scheme
    split_again = not (stays_inside or leave_one_out)
    seed = splits.fixed_seed(shuffles.random_state, "shuffles")
    labels = np.unique(folds).tolist() + ([_ALL_ROWS] if shuffles.count_selected else [])
    together = [labels] if shuffles.quick or split_again else [[fold] for fold in labels]
    tasks = list(product(splits.chunks(shuffles.count + 1, 1 if split_again else shuffles.batch), together))
    job = _ShuffledFolds(procedure, outcome, scheme, data.units, folds, split_again, seed)
    results = run_tasks(_ShuffledFolds.fit, job, tasks, n_jobs=n_jobs, label="Permutations")
    by_run: dict[range, Array] = {}
    for (run, _), measured in zip(tasks, results, strict=True):
        by_run[run] = by_run.get(run, 0) + measured
    totals, weights, n_selected = np.concatenate(list(by_run.values()), axis=1)
    statistic = np.divide(totals, weights, out=np.full_like(totals, outcome.metric.chance), where=weights > 0)
    smallest_p = 1 / min(shuffles.count + 1, scheme.n_arrangements)
    if isinstance(outcome, TwoClasses) and scheme.n_arrangements < 2 * (shuffles.count + 1):
        smallest_p = max(smallest_p, scheme.smallest_p)  # swapping the groups' names gives the same statistic
    counts = n_selected[1:] if shuffles.count_selected else np.full_like(statistic[1:], np.nan)
    return Null(statistic[0], statistic[1:], counts, smallest_p)


def _inside_folds(data: Dataset, folds: Array) -> NullScheme:
    """The folds divide each block of like covariates, so a large study gets larger blocks, or few labels would move."""
    size = int(np.clip((data.replicates.max() + 1) // _ENOUGH_BLOCKS, STRATUM_SIZE, STRATUM_SIZE * (folds.max() + 1)))
    return data.design.null_scheme(data.outcome.codes, data.outcome.numbers, size).within(folds)


@dataclass(frozen=True)
class _ShuffledFolds:
    """Labelling 0 is the real one."""

    procedure: Procedure
    outcome: Outcome
    scheme: NullScheme
    units: Array
    folds: Array
    split_again: bool
    seed: int

    def fit(self, task: tuple[range, list[int]]) -> Array:
        """The sum of `_measure` for a run of labellings over some of the folds."""
        run, wanted = task
        rng = splits.generator(self.seed, "batch", run.start)
        permutations = self.scheme.draw(len(run), rng)
        if run.start == 0:
            permutations[0] = np.arange(len(self.folds))
        y, folds = self.outcome.y[permutations], self.folds[permutations[0]] if self.split_again else self.folds
        by_fold = (
            Split(folds == fold, y, self._inner(folds, folds == fold), fold == _ALL_ROWS, self.outcome.metric.by_ranks)
            for fold in wanted
        )
        return sum(map(self._measure, by_fold), np.zeros(1))

    def _inner(self, folds: Array, held: Array) -> Array:
        """Tuning folds that serve every shuffle: the other outer folds, which are stratified for all of them."""
        if len(np.unique(folds[~held])) < 2:
            return splits.stratified_folds(self.units, None, _INNER_FOLDS, splits.generator(self.seed, "inner folds"))
        return folds % _INNER_FOLDS

    def _measure(self, split: Split) -> Array:
        """The fold's weighted metric, its weight, and the number selected from all rows: 3 × labellings × arms."""
        predictions = self.procedure.run(split)
        found = np.zeros((3, len(split.y), len(predictions)))
        if split.select:
            for arm, each in enumerate(predictions):
                found[2, :, arm] = np.nan if each.selected is None else each.selected.sum(axis=1)
            return found
        outcome, metric = self.outcome, self.outcome.metric
        truth = outcome.truth(split.y.compress(split.held, axis=1))
        # Subjects may differ in their number of repeats, so that a permutation changes SSY.
        has_repeats = self.scheme.replicates.max() + 1 < len(self.folds)
        all_truth = outcome.truth(split.y if has_repeats else split.y[:1])
        for arm, each in enumerate(predictions):
            value = metric.in_fold(each.score if metric.by_ranks else each.predicted, truth, all_truth)
            weight = metric.weight(split.held.sum()) * ~np.isnan(value)
            found[:2, :, arm] = weight * np.nan_to_num(value), weight
        return found
