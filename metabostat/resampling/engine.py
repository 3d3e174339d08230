"""The engine: it runs a whole procedure in every fold of a repeated cross-validation."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from metabostat.arms.fold import Predictions, Split
from metabostat.core.arrays import Array
from metabostat.core.errors import InputError, listed
from metabostat.design import splits
from metabostat.design.dataset import Dataset
from metabostat.design.splits import Folds
from metabostat.resampling.parallel import run_tasks

N_FOLDS = 7
N_REPEATS = 10


class Procedure(Protocol):
    """Everything that is learned from training rows, for one or more arms."""

    def run(self, split: Split) -> list[Predictions]:
        """Each arm's predictions for the held-out rows."""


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
    def of(folds: Array, by_fold: Sequence[Predictions]) -> "HeldOut":
        chosen = [found.selected[0] for found in by_fold if found.selected is not None]
        return HeldOut(
            folds,
            predicted=by_row(folds, [found.predicted[0] for found in by_fold]),
            score=by_row(folds, [found.score[0] for found in by_fold]),
            called=by_row(folds, [found.classes[0] for found in by_fold]),
            times_selected=np.sum(chosen, axis=0) if len(chosen) == len(by_fold) else None,
            n_components=np.concatenate([found.n_components for found in by_fold]),
        )

    @staticmethod
    def join(parts: Sequence["HeldOut"]) -> "HeldOut":
        """The results of several runs, as the repeats of one."""
        stacked = {
            name: np.concatenate([getattr(part, name) for part in parts])
            for name in ("folds", "predicted", "score", "called", "n_components")
        }
        counts = [part.times_selected for part in parts if part.times_selected is not None]
        return HeldOut(**stacked, times_selected=np.sum(counts, axis=0) if len(counts) == len(parts) else None)


def cross_validate(
    procedure: Procedure, data: Dataset, partitions: Sequence[Array], *, select: bool, n_jobs: int | None
) -> list[HeldOut]:
    """Each arm's predictions for every row, from a fit that never saw it."""
    folds = np.array(partitions)
    return [HeldOut.of(folds, by_fold) for by_fold in fit_folds(procedure, data.y, folds, select=select, n_jobs=n_jobs)]


def fit_folds(
    procedure: Procedure, y: Array, folds: Array, *, select: bool, nested: bool = False, n_jobs: int | None
) -> list[tuple[Predictions, ...]]:
    """Each arm's predictions in each fold of each repeat. If `nested`, a fold is tuned on the others of its repeat."""
    tasks = [(repeat, fold) for repeat, labels in enumerate(folds) for fold in np.unique(labels).tolist()]
    found = run_tasks(_fit_fold, (procedure, y, folds, select, nested), tasks, n_jobs=n_jobs, label="Cross-validation")
    return list(zip(*found, strict=True))


def _fit_fold(shared: tuple[Procedure, Array, Array, bool, bool], task: tuple[int, int]) -> list[Predictions]:
    (procedure, y, folds, select, nested), (repeat, fold) = shared, task
    return procedure.run(Split(folds[repeat] == fold, y[None], folds[repeat] if nested else None, select))


def by_row(folds: Array, by_fold: Sequence[Array]) -> Array:
    """Repeats × rows × any further axes, from the values of each fold's rows in the order of `fit_folds`."""
    stacked = np.concatenate(by_fold).reshape(*folds.shape, *by_fold[0].shape[1:])
    places = folds.argsort(axis=1, kind="stable").argsort(axis=1)
    return stacked[np.arange(len(folds))[:, None], places]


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
