"""How well a model predicts samples that it has never seen, and whether chance would do as well."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from metabostat.arms.builtin import arm_for
from metabostat.arms.fold import Fold, Learner, Predictions, Split
from metabostat.core.decisions.resampling import dispersions_equalised
from metabostat.core.errors import check_count
from metabostat.design.dataset import Dataset
from metabostat.models.spreads import dispersions_differ, spatial_signs
from metabostat.resampling.arguments import read_dataset
from metabostat.resampling.checkpoints import Folder, checkpointed
from metabostat.resampling.cross_validation import N_FOLDS, N_REPEATS, Folds, cross_validate, draw_partitions
from metabostat.resampling.permutations import Null, Shuffles, permutation_null
from metabostat.resampling.validation import Validation, summarise


@dataclass(frozen=True)
class _OneModel:
    data: Dataset
    learner: Learner
    equal_spreads: bool = False

    def run(self, split: Split) -> list[Predictions]:
        fold = Fold.of(self.data, split)
        if self.equal_spreads:
            fold = replace(fold, X=spatial_signs(fold.X, fold.n_train))
        return [self.learner.fit(fold, None)]


def validate(
    model: BaseEstimator,
    X: ArrayLike,
    y: ArrayLike,
    cv: Folds | None = None,
    subject: ArrayLike | None = None,
    n_permutations: int = 999,
    n_jobs: int | None = None,
    *,
    reference: object = None,
    n_repeats: int = N_REPEATS,
    random_state: int | None = 0,
    checkpoint: Folder | None = None,
) -> Validation:
    """Cross-validate a model, refitting all of it, tuning included, in each training fold.

    Args:
        model: BaseEstimator scikit-learn estimator. Put imputation and feature selection inside it, as a pipeline.
        X: Samples in rows.
        y: Classes or quantities. A Series is matched to X by ID.
        cv: Left out, stratified 7-fold. Or a number of folds, one fold label per row, or a scikit-learn splitter.
        subject: The subject of each row. A subject's rows, and identical rows, stay in one fold.
        n_permutations: Shuffles of y, by subject, each repeating the whole procedure. 0 switches the test off.
        n_jobs: Workers for a long job; left out, every core. It changes no result.
        reference: The negative class. Left out, the first in sorted (or category) order, as in `compare_methods`.
        n_repeats: Repeats of the cross-validation, where `cv` is a number.
        random_state: The seed of the folds and shuffles.
        checkpoint: A folder for finished work. The same call with the same folder carries on where it stopped.

    Returns:
        The held-out Q2, AUC and predictions, with the permutation test.

    Examples:
        >>> import metabostat as ms
        >>> study = ms.prepare(ms.datasets.simulate_study(n_features=60, missing=0)).study
        >>> checked = ms.validate(ms.OPLSDA(1), study.intensities, study.samples["group"], n_permutations=99)
        >>> checked.p
        0.01
    """
    check_count("n_permutations", n_permutations)
    check_count("n_repeats", n_repeats, 1)
    data, order = read_dataset(model, X, y, subject, reference)
    partitions = draw_partitions(N_FOLDS if cv is None else cv, X, data, order, random_state, n_repeats)
    learner = arm_for(model).learner(data, random_state)
    unequal = n_permutations > 0 and data.outcome.classes is not None and dispersions_differ(data.X, data.y)
    procedure, null = _OneModel(data, learner), Null.untested(1)
    shuffles = Shuffles(n_permutations, random_state, learner.batch_size(data), learner.is_quick(data))
    with checkpointed(checkpoint):
        (held_out,) = cross_validate(procedure, data, partitions, select=False, n_jobs=n_jobs)
        if n_permutations:
            shuffled = replace(procedure, equal_spreads=unequal)
            null = permutation_null(shuffled, data, partitions[0], shuffles, n_jobs=n_jobs)
    found, as_given = summarise(data, held_out, null, 0), np.argsort(order)
    return replace(
        found,
        predictions=found.predictions.iloc[as_given],
        folds=found.folds.iloc[as_given],
        decisions=(dispersions_equalised(),) if unequal else (),
    )
