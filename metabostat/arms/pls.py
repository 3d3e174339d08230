"""PLS and OPLS as arms that select by VIP, and their fit to a batch of labellings at once."""

from dataclasses import dataclass
from functools import cache, partial
from numbers import Integral
from typing import Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from metabostat.arms.base import Arm, ArmSettings, FDRHits, MarkerColumn, Preselection, engine_words
from metabostat.arms.estimator import VIP_LIMIT, EstimatorLearner, count_components
from metabostat.arms.fold import Fold, Learner, Predictions
from metabostat.core.arrays import Array
from metabostat.core.errors import check_choice
from metabostat.core.metrics import simplest_near_best
from metabostat.core.outcome import Classes, Quantities, TwoClasses
from metabostat.design.dataset import Dataset
from metabostat.featurewise.survival import SurvivalTimes
from metabostat.kernels import gap_batch, pls_batch
from metabostat.kernels.nipals import ratio
from metabostat.kernels.scaling import SCALINGS, Scaling, has_gaps
from metabostat.models.inputs import response_scaling
from metabostat.models.latent.class_rules import CLASS_RULES, balanced_rule, may_matter, needs_learning
from metabostat.models.latent.opls import OPLS, OPLSDA
from metabostat.models.latent.pls import PLS, PLSDA
from metabostat.models.ropls.rules import opls_q2

MODEL_NAMES = {PLS: "PLS", PLSDA: "PLS-DA", OPLS: "OPLS", OPLSDA: "OPLS-DA"}
_SCALING_NAMES = {"uv": "UV", "pareto": "Pareto"}
_ROPLS_FOLDS = 7


def latent_model(settings: ArmSettings, scaling: str) -> BaseEstimator:
    """OPLS or OPLS-DA; PLS-DA for several groups, which one predictive component cannot tell apart; PLS for times."""
    engine = "r" if settings.engine == "r" else "native"
    build = settings.choose(
        "PLS",
        {
            TwoClasses: partial(OPLSDA, settings.n_orthogonal),
            Classes: partial(PLSDA),
            SurvivalTimes: partial(PLS),
            Quantities: partial(OPLS, settings.n_orthogonal),
        },
    )
    return build(scaling=scaling, engine=engine, random_state=settings.random_state)


def pls_arm(settings: ArmSettings, scaling: str, *, after_fdr: bool = False) -> "PLSArm":
    """One of the published arms. Those with UV scaling vote in the consensus."""
    model = latent_model(settings, scaling)
    title, family = f"{MODEL_NAMES[type(model)]}, {_SCALING_NAMES[scaling]}", "opls"
    if after_fdr:
        title, family = f"FDR + {title}", "fdr_opls"
    preselection = FDRHits() if after_fdr else Preselection()
    return PLSArm(model, title=title, preselection=preselection, family=family if scaling == "uv" else "")


@dataclass(frozen=True)
class PLSArm(Arm):
    """A `PLS`, `PLSDA`, `OPLS` or `OPLSDA`."""

    @property
    def orthogonal(self) -> bool:
        return hasattr(self.estimator, "n_orthogonal")

    def learner(self, data: Dataset, random_state: int | None) -> Learner:
        model = self.estimator
        plain_settings = isinstance(model.cv, Integral) and model.engine == "native" and model.scaling != "none"
        if plain_settings and (data.outcome.n_responses == 1 or not self.orthogonal):
            return PLSLearner(model)
        return super().learner(data, random_state)

    def apparent_q2(self, model: BaseEstimator, fold: Fold) -> float:
        if not self.orthogonal or fold.data.outcome.n_responses > 1:
            return np.nan
        Y, interleaved = fold.numbers[0], np.arange(len(fold.X)) % _ROPLS_FOLDS
        X, Y = Scaling.of(fold.X, model.scaling).apply(fold.X), Scaling.of(Y, response_scaling(model.scaling)).apply(Y)
        return float(opls_q2(X, Y, list(interleaved == np.unique(interleaved)[:, None]), model.n_orthogonal_)[-1])

    def marker_columns(self, name: str, model: BaseEstimator | None) -> list[MarkerColumn]:
        if self.preselection.is_selection:
            return []
        return [
            MarkerColumn(f"vip_{name}", f"VIP ({self.title})", pd.Series(dtype=float) if model is None else model.vip_)
        ]

    def describe(self, model: BaseEstimator | None) -> str:
        if self.sentence:
            return self.sentence
        method = MODEL_NAMES[type(self.estimator)] + (" [@opls]" if self.orthogonal else "")
        scaling = _SCALING_NAMES.get(self.estimator.scaling, self.estimator.scaling)
        engine = engine_words(model, "R's ropls [@ropls]")
        text = f"{method} with {scaling} scaling was fitted by {engine} to {self.preselection.describe()}"
        if model is None:
            return f"{text}, of which there were none in all samples."
        kind, count = (
            ("orthogonal components", model.n_orthogonal_)
            if self.orthogonal
            else ("components", count_components(model))
        )
        asked = self.estimator.n_orthogonal if self.orthogonal else self.estimator.n_components
        how = f"chosen by inner cross-validation ({count} in all samples)" if asked is None else f"set to {asked}"
        selects = "" if self.preselection.is_selection else ", and selected those with VIP > 1"
        return f"{text}{selects}; its number of {kind} was {how}."

    def with_scaling(self, scaling: str) -> Self:
        return self.with_parameters(scaling=scaling)

    def native(self) -> Self:
        return self.with_parameters(engine="native")


class PLSLearner(Learner):
    """Gives what `PLS`, `PLSDA`, `OPLS` and `OPLSDA` give. Responses are labellings × responses × rows."""

    def __init__(self, model: BaseEstimator) -> None:
        check_choice("scaling", model.scaling, SCALINGS)
        self.model, self.orthogonal = model, hasattr(model, "n_orthogonal")
        kind = "orthogonal" if self.orthogonal else "components"
        self.tuned = getattr(model, f"n_{kind}") is None
        self.largest = model.largest_count(kind, 0 if self.orthogonal else 1) + self.orthogonal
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
    ) -> tuple[pls_batch.KernelFits | gap_batch.NipalsFits, Array]:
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
        return Scaling.of(Y.reshape(-1, Y.shape[2]).T, self.y_scaling)[1].reshape(*Y.shape[:2], 1)

    def _cross_validate(self, fold: Fold, X: Array, Y: Array, masks: Array | None) -> Array:
        """Held-out predictions of the training rows, for each count."""
        inner = fold.own_folds(self.model, fold.y[0]) if fold.inner is None else fold.inner
        held_out = np.zeros((self.largest, *Y.shape))
        for held in inner == np.unique(inner)[:, None]:
            train, test = np.flatnonzero(~held), np.flatnonzero(held)
            if len(train):
                rows = X[np.append(train, test)]
                held_out[..., test] = self.fit_counts(rows, Y.take(train, axis=2), masks, self.largest)[1]
        return held_out

    def _best_counts(self, held_out: Array, Y: Array) -> Array:
        divisor = self._divisor(Y)
        errors, deviations = (held_out - Y) / divisor, (Y - Y.mean(axis=2, keepdims=True)) / divisor
        press, total = np.einsum("abri,abri->ab", errors, errors), (deviations**2).sum(axis=(1, 2))
        return simplest_near_best(ratio(total - press, total)) + 1
