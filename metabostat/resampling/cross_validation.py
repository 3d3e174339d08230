"""Repeated cross-validation of a whole procedure."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from metabostat.arms.fold import Predictions, Split
from metabostat.core.arrays import Array
from metabostat.core.errors import InputError, listed
from metabostat.design import splits
from metabostat.design.dataset import Dataset
from metabostat.resampling import engine

N_FOLDS = 7
N_REPEATS = 10

Folds: TypeAlias = splits.Folds
"""A number of folds, one fold label per row, or a scikit-learn splitter."""


@dataclass(frozen=True)
class HeldOut:
    """One arm's held-out results over the repeats of a cross-validation.

    Attributes:
        folds: Repeats × rows: the fold labels.
        predicted: Repeats × rows × responses, on the scale of y, as `score` is for ranking.
        called: Repeats × rows: the predicted class, for groups.
        times_selected: For each feature, the training folds that selected it; None if not known.
        n_components: The component count in each training fold.
    """

    folds: Array
    predicted: Array
    score: Array
    called: Array
    times_selected: Array | None
    n_components: Array

    @staticmethod
    def join(parts: Sequence["HeldOut"]) -> "HeldOut":
        """The results of several runs, as the repeats of one."""
        stacked = {
            name: np.concatenate([getattr(part, name) for part in parts])
            for name in ("folds", "predicted", "score", "called", "n_components")
        }
        counts = [part.times_selected for part in parts if part.times_selected is not None]
        return HeldOut(**stacked, times_selected=np.sum(counts, axis=0) if len(counts) == len(parts) else None)


@dataclass(frozen=True)
class _EveryFold:
    folds: Array
    y: Array
    select: bool
    label = "Cross-validation"

    def tasks(self) -> list[tuple[int, int]]:
        return [(repeat, fold) for repeat, labels in enumerate(self.folds) for fold in np.unique(labels).tolist()]

    def splits(self, task: tuple[int, int]) -> list[Split]:
        return [Split(self.folds[task[0]] == task[1], self.y[None], select=self.select)]

    def measure(self, split: Split, predictions: list[Predictions]) -> list[Predictions]:
        return predictions


def cross_validate(
    procedure: engine.Procedure, data: Dataset, partitions: Sequence[Array], *, select: bool, n_jobs: int | None
) -> list[HeldOut]:
    """Each arm's predictions for every row, from a fit that never saw it."""
    folds = np.array(partitions)
    results = {task: by_arm for task, (by_arm,) in engine.run(procedure, _EveryFold(folds, data.y, select), n_jobs)}
    held_out = []
    for by_fold in zip(*results.values(), strict=True):
        predicted, score = np.empty((2, *folds.shape, data.outcome.n_responses))
        called = np.empty(folds.shape, dtype=int)
        for (repeat, fold), found in zip(results, by_fold, strict=True):
            at = (repeat, folds[repeat] == fold)
            predicted[at], score[at], called[at] = found.predicted[0], found.score[0], found.classes[0]
        chosen = [found.selected[0] for found in by_fold if found.selected is not None]
        times = np.sum(chosen, axis=0) if len(chosen) == len(by_fold) else None
        n_components = np.concatenate([found.n_components for found in by_fold])
        held_out.append(HeldOut(folds, predicted, score, called, times, n_components))
    return held_out


def draw_partitions(
    cv: Folds, X: ArrayLike, data: Dataset, order: Array, seed: int | None, n_repeats: int
) -> list[Array]:
    """Fold labels for each repeat, checked against the design.

    Args:
        cv: The folds. Labels are in the order of X.
        X: The table as the user has it, whose order a splitter sees.
        data: The problem.
        order: Where each row of `data` stands in X.
        seed: The seed of the folds.
        n_repeats: Repeats, where `cv` is a number.
    """
    back = np.argsort(order)
    strata = None if data.strata is None else data.strata[back]
    partitions = [labels[order] for labels in splits.partitions(cv, X, strata, data.units[back], seed, n_repeats)]
    classes = () if data.outcome.classes is None else data.outcome.classes
    for labels in partitions:
        if (split := splits.spans_levels(labels, data.units)[data.units]).any():
            raise InputError(
                f"cv puts rows of one subject, or identical rows, in different folds ({listed(data.ids[split])}), so "
                "the model would be tested on what it was trained on. Give cv as a number, or use a group splitter."
            )
        for code, name in enumerate(classes):
            if len(np.unique(labels[data.y == code])) < 2:
                raise InputError(f'cv puts all of the class "{name}" in one fold. Give cv as a number to stratify.')
    return partitions
