"""How well a model predicts samples that it has never seen, and whether chance would do as well."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from metabostat.arms.builtin import arm_for
from metabostat.arms.fold import Fold, Learner, Predictions, Split
from metabostat.core.arrays import Array
from metabostat.core.decisions.resampling import dispersions_equalised
from metabostat.core.errors import InputError, check_count
from metabostat.core.metrics import Q2, Metric
from metabostat.core.outcome import Outcome
from metabostat.design.dataset import Dataset
from metabostat.design.splits import Folds
from metabostat.featurewise.survival import SurvivalTimes
from metabostat.models.spreads import dispersions_differ, spatial_signs
from metabostat.resampling import metrics
from metabostat.resampling.arguments import read_dataset
from metabostat.resampling.checkpoints import Folder, checkpointed
from metabostat.resampling.engine import N_FOLDS, N_REPEATS, HeldOut, cross_validate, draw_partitions
from metabostat.resampling.permutations import Null, Shuffles, permutation_null
from metabostat.resampling.risk import curves_by_group, held_out_risk_groups
from metabostat.resampling.roc import ROC, held_out_roc


@dataclass(frozen=True, repr=False)
class Validation:
    """The held-out performance of one model.

    Attributes:
        metric: The outcome's primary metric, which is Q2 for classes and quantities.
        scores: Each of the outcome's metrics by name; the primary one's SD over the repeats ends in `_sd`.
        q2: 1 − PRESS/SSY, averaged over the repeats; `q2_sd` is its spread over them.
        rmse: The root mean squared error of a quantity, in its own unit. NaN for classes.
        auc: The AUC within each fold, averaged; for several classes, the mean of each against the rest. NaN for
            quantities, and where no fold holds two classes.
        balanced_accuracy: The mean recall of the classes.
        p: The permutation p of `metric`, (b + 1)/(B + 1). It compares `tested`, from one partition, with `null`.
        smallest_p: The least p that these groups and this many permutations allow.
        p_cv_anova: The p of CV-ANOVA, for latent-variable models. Prefer `p`.
        predictions: Each sample's observed y and its held-out prediction, averaged over the repeats. For two
            classes, the prediction runs from 0 for the reference to 1 for the other.
        confusion: Observed × predicted classes: the samples in each, averaged over the repeats. None for quantities.
        folds: Each sample's fold in each repeat.
        by_fold: Each metric in each fold of each repeat.
        decisions: What was done without being asked for.
    """

    metric: Metric
    scores: dict[str, float]
    rmse: float
    balanced_accuracy: float
    p: float
    smallest_p: float
    p_cv_anova: float
    tested: float
    null: Array
    predictions: pd.DataFrame
    confusion: pd.DataFrame | None
    folds: pd.DataFrame
    by_fold: pd.DataFrame
    held_out: HeldOut = field(compare=False)
    _outcome: Outcome = field(compare=False)
    _replicates: Array = field(compare=False)
    decisions: tuple[str, ...] = ()

    @property
    def q2(self) -> float:
        return self.scores.get("q2", np.nan)

    @property
    def q2_sd(self) -> float:
        return self.scores.get("q2_sd", np.nan)

    @property
    def auc(self) -> float:
        return self.scores.get("auc", np.nan)

    @property
    def score(self) -> float:
        """The value of the primary metric."""
        return self.scores[self.metric.name]

    @property
    def stability(self) -> float:
        """How alike the training folds' selections are, from 0 for chance to 1; NaN if they were not counted."""
        times = self.held_out.times_selected
        return np.nan if times is None else metrics.selection_stability(times, len(self.by_fold))

    @cached_property
    def rocs(self) -> dict[Hashable, ROC]:
        """The held-out ROC of each class against the rest: one for two classes, and none for quantities."""
        classes, numbers = self._outcome.classes, self._outcome.numbers
        if classes is None:
            return {}
        return {
            name: held_out_roc(self.held_out, response, numbers[:, response] == 1, self._replicates)
            for response, name in enumerate(classes[-numbers.shape[1] :])
        }

    @property
    def roc(self) -> ROC:
        """The held-out ROC curve and the AUC's interval, for two classes."""
        if len(self.rocs) != 1:
            raise InputError("An ROC curve needs two classes. For several, `rocs` has one for each.")
        return next(iter(self.rocs.values()))

    @property
    def auc_interval(self) -> tuple[float, float]:
        """The AUC's 95% interval; for several classes, the means of their ends."""
        low, high = np.array([(each.auc_low, each.auc_high) for each in self.rocs.values()]).reshape(-1, 2).T
        return metrics.known_mean(low), metrics.known_mean(high)

    @cached_property
    def risk_groups(self) -> pd.Series:
        """For a survival time, each sample's third by its held-out scores: "low", "middle" or "high"."""
        if not isinstance(self._outcome, SurvivalTimes):
            raise InputError(f"Risk groups need a survival outcome, and this one is {self._outcome.kind}.")
        groups = held_out_risk_groups(self.held_out.score[..., 0], self.held_out.folds)
        return pd.Series(groups, self._outcome.ids, name="risk_group")

    @cached_property
    def kaplan_meier(self) -> pd.DataFrame:
        """The curve of each of those groups: rows (risk_group, time), with `survival`, `low` and `high`."""
        return curves_by_group(self._outcome.y, self.risk_groups.array)

    @property
    def summary(self) -> pd.Series:
        """The figures that apply to this model."""
        names = ("rmse", "balanced_accuracy", "p", "smallest_p", "p_cv_anova")
        return pd.Series(self.scores | {name: getattr(self, name) for name in names}).dropna()

    def __repr__(self) -> str:
        n_repeats = self.folds.shape[1]
        title = f"Validation: {n_repeats} × {len(self.by_fold) // n_repeats} folds, {len(self.null)} permutations"
        return "\n".join([title, self.summary.to_string(float_format="{:.3g}".format), *self.decisions])


def summarise(data: Dataset, held_out: HeldOut, null: Null, arm: int) -> Validation:
    """The figures of one arm, whose position in `null` is `arm`."""
    outcome, folds = data.outcome, held_out.folds
    numbers, classes = outcome.numbers, outcome.classes
    truth, by_fold, scores = outcome.truth(outcome.y), pd.DataFrame(), {}
    for metric in outcome.metrics:
        table = metrics.in_each_fold(metric, held_out.score if metric.by_ranks else held_out.predicted, truth, folds)
        by_fold[metric.name] = table["value"]
        scores[metric.name], sd = metrics.mean_over_folds(table)
        if metric == outcome.metric:
            scores[f"{metric.name}_sd"] = sd
    rmse, accuracy, confusion = np.nan, np.nan, None
    if classes is not None:
        counts = metrics.confusion(held_out.called, data.y, len(classes))
        accuracy = float((counts.diagonal() / counts.sum(axis=1)).mean())
        confusion = pd.DataFrame(counts, pd.Index(classes, name="observed"), pd.Index(classes, name="predicted"))
    elif Q2 in outcome.metrics and outcome.n_responses == 1:
        rmse = float(np.sqrt(((held_out.predicted - numbers) ** 2).mean()))
    n_components = np.ceil(metrics.known_mean(held_out.n_components)) if outcome.n_responses == 1 else np.nan
    observed = _by_response(outcome, numbers if classes is None else classes[data.y, None], data.ids, "observed")
    predicted = _by_response(outcome, held_out.predicted.mean(axis=0), data.ids, "predicted")
    return Validation(
        metric=outcome.metric,
        scores=scores,
        rmse=rmse,
        balanced_accuracy=accuracy,
        p=float(null.p()[arm]),
        smallest_p=null.smallest_p,
        p_cv_anova=metrics.cv_anova_p(scores.get("q2", np.nan), data.units.max() + 1, n_components),
        tested=float(null.observed[arm]),
        null=null.shuffled[:, arm],
        predictions=pd.concat([observed, predicted], axis=1),
        confusion=confusion,
        folds=pd.DataFrame(folds.T, data.ids).rename_axis(columns="repeat"),
        by_fold=by_fold,
        held_out=held_out,
        _outcome=outcome,
        _replicates=data.replicates,
    )


def compare_arms(validations: Mapping[metrics.Method, Validation], data: Dataset) -> pd.DataFrame:
    """The paired tests of every two arms, which were validated on the same splits of these data."""
    # The subjects in the smallest class and in the rest; for a quantity, half of them each.
    sizes = ((data.units.max() + 1) / 2,) * 2
    if data.strata is not None:
        sizes = metrics.subjects_per_class(data.strata == np.bincount(data.strata).argmin(), data.units)
    n_folds = next(iter(validations.values())).folds[0].nunique()
    return metrics.compare_in_pairs({name: each.by_fold for name, each in validations.items()}, n_folds, sizes)


def _by_response(outcome: Outcome, values: Array, ids: pd.Index, name: str) -> pd.DataFrame:
    """Rows × responses as a table: one column called `name`, or one for each class or response after it."""
    responses = range(values.shape[1]) if outcome.classes is None else outcome.classes
    return pd.DataFrame(values, ids, [name] if values.shape[1] == 1 else [f"{name}_{each}" for each in responses])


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
        model: Any scikit-learn estimator. Put imputation and feature selection inside it, as a pipeline.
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
