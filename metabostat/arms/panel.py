"""A panel as an arm: forward selection, with its size, log odds and cut-off tuned on inner folds."""

from dataclasses import dataclass, field

import numpy as np
from scipy.special import expit

from metabostat.arms.base import Arm
from metabostat.arms.fold import Fold, Learner, Predictions
from metabostat.core.arrays import Array
from metabostat.design.dataset import Dataset
from metabostat.models.panel import FeaturePath, PanelRule, PanelSamples


@dataclass(kw_only=True)
class PathPredictions(Predictions):
    """The panels of every size. Scores are labellings × test rows × sizes.

    Attributes:
        path: The features in order of entry, with their coefficients.
        locked: The features' score as a locked panel gives it, which knows the clinical columns and no batch.
        adjusted: The same less all that the nuisance predicts.
    """

    path: FeaturePath
    locked: Array
    adjusted: Array


@dataclass(kw_only=True)
class PanelPredictions(PathPredictions):
    """With what the inner folds decide, for one labelling. `score` is the log odds of the size that they chose.

    Attributes:
        by_size: Test rows × sizes: the log odds.
        clinical_only: The log odds of the clinical columns alone.
        margin: How far `score` lies above the cut-off.
    """

    by_size: Array
    clinical_only: Array
    margin: Array


@dataclass(frozen=True)
class PanelArm(Arm):
    """It allows for the nuisance in `samples` itself, so the features must reach it unadjusted."""

    estimator: PanelRule
    samples: PanelSamples = field(kw_only=True)

    def learner(self, data: Dataset, random_state: int | None) -> Learner:
        return PanelLearner(self.estimator, self.samples)


@dataclass(frozen=True)
class PanelLearner(Learner):
    """A fold with inner folds gets a tuned panel. One without gets only the path, for a whole batch of labellings."""

    rule: PanelRule
    samples: PanelSamples

    def fit(self, fold: Fold, masks: Array | None) -> PathPredictions:
        allowed = np.ones((len(fold.y), fold.X.shape[1]), dtype=bool) if masks is None else masks
        is_test = np.arange(len(fold.rows)) >= fold.n_train
        found = self._path(fold, ~is_test, is_test, allowed)
        return found if fold.inner is None else self._tuned(fold, fold.inner, found, allowed)

    def _path(self, fold: Fold, train: Array, test: Array, allowed: Array) -> PathPredictions:
        training, new = self.samples.take(fold.rows[train]), self.samples.take(fold.rows[test])
        responses = training.responses(fold.y[:, train[: fold.n_train]])
        path = FeaturePath.learn(fold.X[train], responses, training, allowed, self.rule.max_size)
        locked = path.scores(fold.X[test], new.clinical)
        adjusted = path.scores(fold.X[test], new.nuisance)
        largest = adjusted[:, :, -1:]
        no_components = np.full(len(fold.y), np.nan)
        return PathPredictions(largest, largest, None, no_components, path=path, locked=locked, adjusted=adjusted)

    def _tuned(self, fold: Fold, inner: Array, outer: PathPredictions, allowed: Array) -> PanelPredictions:
        locked, adjusted = np.empty((2, 1, fold.n_train, self.rule.max_size))
        neither = np.zeros(len(fold.rows) - fold.n_train, dtype=bool)
        for label in np.unique(inner):
            held = inner == label
            found = self._path(fold, np.append(~held, neither), np.append(held, neither), allowed)
            locked[:, held], adjusted[:, held] = found.locked, found.adjusted
        tuning = self.rule.tune(self.samples.take(fold.train), locked, adjusted)

        clinical = self.samples.clinical[fold.rows[fold.n_train :]]
        by_size = np.column_stack([each(clinical, outer.locked[0, :, i]) for i, each in enumerate(tuning.log_odds)])
        score = by_size[None, :, tuning.size - 1, None]
        margin = score.ravel() - tuning.cutoff
        return PanelPredictions(
            predicted=expit(score),
            score=score,
            selected=np.isin(np.arange(fold.X.shape[1]), outer.path.order[0, : tuning.size])[None],
            n_components=outer.n_components,
            called=(margin >= 0).astype(int)[None],
            path=outer.path,
            locked=outer.locked,
            adjusted=outer.adjusted,
            by_size=by_size,
            clinical_only=tuning.clinical_only(clinical),
            margin=margin,
        )
