"""PLS and OPLS for a batch of labellings at once."""

from functools import cache

import numpy as np
from sklearn.base import BaseEstimator

from metabostat.arms.estimator import EstimatorLearner
from metabostat.arms.fold import Fold, Learner, Predictions
from metabostat.arms.selection import VIP_LIMIT
from metabostat.core.arrays import Array
from metabostat.core.errors import check_choice, check_count
from metabostat.design.dataset import Dataset
from metabostat.kernels import gap_batch, pls_batch
from metabostat.kernels.counts import simplest_near_best
from metabostat.kernels.nipals import ratio
from metabostat.kernels.scaled_grams import FoldGrams
from metabostat.kernels.scaling import SCALINGS, centre_and_divisor, has_gaps
from metabostat.models.inputs import response_scaling
from metabostat.models.latent.class_rules import CLASS_RULES, balanced_rule, may_matter, needs_learning


class PLSLearner(Learner):
    """Gives what `PLS`, `PLSDA`, `OPLS` and `OPLSDA` give. Responses are labellings × responses × rows."""

    def __init__(self, model: BaseEstimator) -> None:
        check_choice("scaling", model.scaling, SCALINGS)
        self.model, self.orthogonal = model, hasattr(model, "n_orthogonal")
        kind = "orthogonal" if self.orthogonal else "components"
        self.tuned = getattr(model, f"n_{kind}") is None
        name = f"max_{kind}" if self.tuned else f"n_{kind}"
        check_count(name, getattr(model, name), 0 if self.orthogonal else 1)
        self.largest = int(getattr(model, name)) + self.orthogonal
        rule = getattr(model, "class_rule", None)
        if rule is not None:
            check_choice("class_rule", rule, CLASS_RULES)
        self.balanced, self.y_scaling = rule == "balanced", "uv" if rule else response_scaling(model.scaling)

    def batch_size(self, data: Dataset) -> int:
        if data.has_gaps:
            n_cells = np.isnan(data.X).sum() + 2 * self.largest * data.X.shape[1]
            return int(np.clip(4e6 // n_cells, 8, 64)) if data.outcome.n_responses == 1 else super().batch_size(data)
        return int(np.clip(2_000_000 // data.outcome.numbers.size, 50, 1000))

    def is_quick(self, data: Dataset) -> bool:
        return data.X.size < 1_000_000 and not data.has_gaps

    @staticmethod
    def can_fit(X: Array, n_responses: int) -> bool:
        """Several responses on a table with gaps need NIPALS's own iteration."""
        return n_responses == 1 or not has_gaps(X)

    def fit(self, fold: Fold, masks: Array | None) -> Predictions:
        if not self.can_fit(fold.X, fold.data.outcome.n_responses):
            return EstimatorLearner(self.model, 0).fit(fold, masks)
        X, used = fold.X, slice(None) if masks is None or masks.all() else masks.any(axis=0)
        found, Y = fold.blank(), np.ascontiguousarray(fold.numbers.transpose(0, 2, 1))
        X, masks = X[:, used], None if masks is None else masks[:, used]
        if not X.shape[1]:
            return found
        held_out = cache(lambda: self._cross_validate(fold, X, Y, masks))
        counts = self._best_counts(held_out(), Y) if self.tuned else np.full(len(Y), self.largest)
        fits, predictions = self.fit_counts(X, Y, masks, counts.max())
        found.predicted = predictions[counts - 1, np.arange(len(Y))].transpose(0, 2, 1)
        found.score, found.n_components = found.predicted, counts.astype(float)
        if self.balanced and fold.classify and len(X) > fold.n_train:
            found.score, found.called = found.predicted.copy(), found.classes
            for b, (y, predicted) in enumerate(zip(fold.y, found.predicted, strict=True)):
                if (masks is None or masks[b].any()) and may_matter(predicted, y) and needs_learning(y, fold.units):
                    rule = balanced_rule(held_out()[counts[b] - 1, b].T, y)
                    found.score[b], found.called[b] = rule.scores(predicted), rule.calls(predicted)
        if found.selected is not None:
            found.selected[:, used] = fits.vip(counts) > VIP_LIMIT
        return found

    def fit_counts(
        self, X: Array, Y: Array, masks: Array | None, count: int
    ) -> tuple[pls_batch.Fits | gap_batch.Fits, Array]:
        """The models, and their predictions for the rows of X after those of Y: counts first, then as Y."""
        mean, divisor = Y.mean(axis=2, keepdims=True), self._divisor(Y)
        kernel = gap_batch.fit if has_gaps(X) else pls_batch.fit
        scaled = Y if Y.shape[1] == 1 else Y / divisor
        fits = kernel(X, scaled, mean / divisor, masks, self.model.scaling, count, orthogonal=self.orthogonal)
        return fits, fits.predictions() * divisor + mean

    def _divisor(self, Y: Array) -> Array | float:
        """The scale of a single response changes no prediction."""
        if Y.shape[1] == 1:
            return 1.0
        return centre_and_divisor(Y.reshape(-1, Y.shape[2]).T, self.y_scaling)[1].reshape(*Y.shape[:2], 1)

    def _cross_validate(self, fold: Fold, X: Array, Y: Array, masks: Array | None) -> Array:
        """Held-out predictions of the training rows, for each count."""
        inner = fold.own_folds(self.model, fold.y[0]) if fold.inner is None else fold.inner
        labels, inner = np.unique(inner, return_inverse=True)
        training = inner != np.arange(len(labels))[:, None]
        if len(Y) == 1 and len(labels) > 1 and not has_gaps(X):
            grams = FoldGrams(X[: fold.n_train], training.astype(float), self.model.scaling)
            if grams.precise:  # a single labelling's folds make a batch of their own
                by_fold = np.where(training[:, None], Y, np.nan)
                mean, divisor = np.nanmean(by_fold, axis=2, keepdims=True), self._divisor(by_fold)
                centred = np.multiply((Y - mean) / divisor, training[:, None], order="C")
                predictions = pls_batch.cross_validate(grams, centred, self.largest) * divisor + mean
                return np.take_along_axis(predictions, inner[None, None, None], axis=1)
        held_out = np.zeros((self.largest, *Y.shape))
        for kept in training:
            train, test = np.flatnonzero(kept), np.flatnonzero(~kept)
            if len(train):
                held_out[..., test] = self.fit_counts(
                    X[np.append(train, test)], Y.take(train, axis=2), masks, self.largest
                )[1]
        return held_out

    def _best_counts(self, held_out: Array, Y: Array) -> Array:
        divisor = self._divisor(Y)
        errors, deviations = (held_out - Y) / divisor, (Y - Y.mean(axis=2, keepdims=True)) / divisor
        press, total = np.einsum("abri,abri->ab", errors, errors), (deviations**2).sum(axis=(1, 2))
        return simplest_near_best(ratio(total - press, total)) + 1
