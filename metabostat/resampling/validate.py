"""How well a model predicts samples that it has never seen, and whether chance would do as well."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from metabostat.arms.learners import Fold, Outcome, PLSLearner, learner_for
from metabostat.core import splits
from metabostat.core.arrays import Array
from metabostat.core.errors import InputError, check_count, listed
from metabostat.resampling import metrics
from metabostat.resampling.data import Data
from metabostat.resampling.nested import HeldOut, Null, cross_validate, permutation_null
from metabostat.resampling.roc import ROC, held_out_roc

N_FOLDS, N_REPEATS = 7, 10


@dataclass(frozen=True, repr=False)
class Validation:
    """The held-out performance of one model.

    Attributes:
        q2: 1 − PRESS/SSY, averaged over the repeats; `q2_sd` is its spread over them.
        auc: The AUC within each fold, averaged. NaN for quantities, and where no fold holds two classes.
        balanced_accuracy: The mean recall of the classes.
        p: The permutation p of Q2, (b + 1)/(B + 1). It compares `q2_tested`, from one partition, with `null`.
        smallest_p: The least p that these groups and this many permutations allow.
        p_cv_anova: The p of CV-ANOVA, for latent-variable models. Prefer `p`.
        predictions: Each sample's observed y and its held-out prediction, averaged over the repeats. For two
            classes, the prediction runs from 0 for the first to 1 for the second.
        folds: Each sample's fold in each repeat.
        by_fold: Q2 and AUC in each fold of each repeat.
    """

    q2: float
    q2_sd: float
    auc: float
    balanced_accuracy: float
    p: float
    smallest_p: float
    p_cv_anova: float
    q2_tested: float
    null: Array
    predictions: pd.DataFrame
    folds: pd.DataFrame
    by_fold: pd.DataFrame
    _roc_input: tuple[Any, ...] | None = field(default=None, compare=False)

    @cached_property
    def roc(self) -> ROC:
        """The held-out ROC curve and the AUC's interval, for two classes."""
        if self._roc_input is None:
            raise InputError("An ROC curve needs two classes.")
        return held_out_roc(*self._roc_input)

    @property
    def summary(self) -> pd.Series:
        """The figures that apply to this model."""
        names = ("q2", "q2_sd", "auc", "balanced_accuracy", "p", "smallest_p", "p_cv_anova")
        return pd.Series({name: getattr(self, name) for name in names}).dropna()

    def __repr__(self) -> str:
        n_repeats = self.folds.shape[1]
        title = f"Validation: {n_repeats} × {len(self.by_fold) // n_repeats} folds, {len(self.null)} permutations"
        return f"{title}\n{self.summary.to_string(float_format='{:.3g}'.format)}"


class _OneModel:
    """A procedure with a single arm."""

    def __init__(self, model: Any, data: Data, random_state: int | None) -> None:
        self.data = data
        self.learner = learner_for(model, data, random_state, bool(np.isnan(data.X).any()))
        is_fast = isinstance(self.learner, PLSLearner)
        self.batch = int(np.clip(2_000_000 // len(data.X), 50, 1000) if is_fast else np.clip(2e6 // data.X.size, 1, 20))
        self.quick = is_fast and data.X.size < 1_000_000

    def run(self, fold: Fold) -> list[Outcome]:
        return [self.learner.fit(fold, None)]


def validate(
    model: Any,
    X: Any,
    y: Any,
    cv: Any = None,
    subjects: Any = None,
    n_permutations: int = 999,
    n_jobs: int | None = None,
    *,
    n_repeats: int = N_REPEATS,
    random_state: int | None = 0,
) -> Validation:
    """Cross-validate a model, refitting all of it, tuning included, in each training fold.

    Args:
        model: Any scikit-learn estimator. Put imputation and feature selection inside it, as a pipeline.
        X: Samples in rows.
        y: Classes or quantities. A Series is matched to X by ID.
        cv: Left out, stratified 7-fold. Or a number of folds, one fold label per row, or a scikit-learn splitter.
        subjects: The subject of each row. A subject's rows, and identical rows, stay in one fold.
        n_permutations: Shuffles of y, by subject, each repeating the whole procedure. 0 switches the test off.
        n_jobs: Workers for a long job; left out, every core. It changes no result.
        n_repeats: Repeats of the cross-validation, where `cv` is a number.
        random_state: The seed of the folds and shuffles.
    """
    check_count("n_permutations", n_permutations)
    check_count("n_repeats", n_repeats, 1)
    data = Data.of(model, X, y, subjects)
    partitions = _partitions(N_FOLDS if cv is None else cv, X, data, random_state, n_repeats)
    procedure = _OneModel(model, data, random_state)
    (held_out,) = cross_validate(procedure, partitions, False, n_jobs)
    null = permutation_null(procedure, 1, partitions[0], n_permutations, random_state, False, n_jobs)
    return describe(data, held_out, null, 0)


def _partitions(cv: Any, X: Any, data: Data, random_state: int | None, n_repeats: int) -> list[Array]:
    back = np.argsort(data.order)
    codes = None if data.codes is None else data.codes[back]
    partitions = [
        labels[data.order] for labels in splits.partitions(cv, X, codes, data.units[back], random_state, n_repeats)
    ]
    for labels in partitions:
        if (split := splits.spans_levels(labels, data.units)[data.units]).any():
            raise InputError(
                f"cv puts rows of one subject, or identical rows, in different folds ({listed(data.ids[split])}), so "
                "the model would be tested on what it was trained on. Give cv as a number, or use a group splitter."
            )
        for code, name in enumerate(() if data.classes is None else data.classes):
            if len(np.unique(labels[data.y == code])) < 2:
                raise InputError(f'cv puts all of the class "{name}" in one fold. Give cv as a number to stratify.')
    return partitions


def describe(data: Data, held_out: HeldOut, null: Null, arm: int) -> Validation:
    """The figures of one arm."""
    numbers, folds = data.as_numbers(data.y), held_out.folds
    repeats = metrics.q2(held_out.predicted, numbers)
    by_fold = pd.DataFrame({"q2": metrics.fold_q2(held_out.predicted, numbers, folds), "auc": np.nan})
    accuracy = np.nan
    if data.classes is not None:
        by_fold["auc"] = metrics.fold_auc(held_out.score, numbers, folds)
        accuracy = metrics.balanced_accuracy(held_out.predicted, data.y)
    n_components = np.ceil(metrics.known_mean(held_out.n_components)) if data.n_responses == 1 else np.nan
    return Validation(
        q2=float(repeats.mean()),
        q2_sd=float(repeats.std(ddof=1)) if len(repeats) > 1 else np.nan,
        auc=metrics.known_mean(by_fold["auc"].to_numpy()),
        balanced_accuracy=accuracy,
        p=float(null.p()[arm]),
        smallest_p=null.smallest_p,
        p_cv_anova=metrics.cv_anova_p(float(repeats.mean()), data.units.max() + 1, n_components),
        q2_tested=float(null.observed[arm]),
        null=null.shuffled[:, arm],
        predictions=data.restore(_predictions(data, held_out.predicted.mean(axis=0))),
        folds=data.restore(pd.DataFrame(folds.T, data.ids).rename_axis(columns="repeat")),
        by_fold=by_fold,
        _roc_input=(held_out.score[:, :, 0], data.y == 1, folds, data.units) if data.binary else None,
    )


def _predictions(data: Data, predicted: Array) -> pd.DataFrame:
    observed = data.y if data.classes is None else data.classes[data.y][:, None]
    names = range(predicted.shape[1]) if data.classes is None else data.classes
    parts = [
        pd.DataFrame(values, data.ids, [kind] if values.shape[1] == 1 else [f"{kind}_{name}" for name in names])
        for kind, values in (("observed", observed), ("predicted", predicted))
    ]
    return pd.concat(parts, axis=1)
