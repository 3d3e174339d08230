"""The permutation test of VIP, and the arm that selects by it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from sklearn.base import BaseEstimator, clone

from metabostat.arms.base import ArmSettings, Preselection
from metabostat.arms.fold import Screened
from metabostat.arms.pls import PLSArm, PLSLearner, latent_model
from metabostat.core.arrays import Array
from metabostat.core.outcome import Quantities, TwoClasses
from metabostat.design import splits
from metabostat.design.dataset import Dataset
from metabostat.featurewise import benjamini_hochberg
from metabostat.featurewise.survival import SurvivalTimes
from metabostat.preprocess import FeatureScaler

N_PERMUTATIONS = 1000
_BATCH = 100
_FOR_STUDENTISING = 200

Draw = Callable[[np.random.Generator | None, int], Array]
"""Importances, labellings × features: of so many shuffles or, without a generator, of the real labels."""


def vip_q_arm(settings: ArmSettings) -> PLSArm:
    """The features with a significant VIP, which predict through OPLS."""
    build = settings.choose(
        "The test of VIP", {TwoClasses: latent_model, SurvivalTimes: None, Quantities: latent_model}
    )
    model = build(settings, "uv")
    preselection = SignificantVIP(model, splits.fixed_seed(settings.random_state, "vip"))
    return PLSArm(model, title="Tested VIP", preselection=preselection)


@dataclass(frozen=True)
class SignificantVIP(Preselection):
    """`vip_test` on the training rows, with the screen's p as each feature's own test."""

    model: BaseEstimator
    seed: int
    is_selection: ClassVar[bool] = True

    def features(self, screened: Screened) -> Array:
        fold, masks = screened.fold, screened.passed
        chosen = np.zeros_like(masks)
        for b in np.flatnonzero(screened.hits.any(axis=1)):  # raising p-values cannot make a hit
            alone = replace(fold, y=fold.y[[b]], select=False, classify=False)
            count = PLSLearner(self.model).fit(alone, masks[[b]]).n_components[0]
            outcome, design = fold.data.outcome.take(fold.train), fold.data.design.take(fold.train)
            X, names = fold.X[: fold.n_train, masks[b]], fold.data.names[masks[b]]
            data = Dataset(X, names, replace(outcome, y=fold.y[b]), design)
            null = PooledNull(Importance(with_fixed_count(self.model, count), data), N_PERMUTATIONS, self.seed)
            p = null.p(map(null.count_as_large, null.runs))
            chosen[b, masks[b]] = benjamini_hochberg(np.maximum(p, screened.p[b, masks[b]])) < screened.fdr
        return chosen

    def describe(self) -> str:
        return "the features whose VIP passed a permutation test at the FDR"


def with_fixed_count(model: BaseEstimator, n_components: float) -> BaseEstimator:
    """A native copy of a model with this many components in all, orthogonal ones included."""
    count = max(int(n_components), 1)
    fixed = {"n_orthogonal": count - 1} if hasattr(model, "n_orthogonal") else {"n_components": count}
    without_calls = {"class_rule": "indicator"} if hasattr(model, "class_rule") else {}
    return clone(model).set_params(**fixed, **without_calls, engine="native", cv=2)


class Importance:
    """VIP × ‖Zᵀy‖, the length that normalising divides out, for a model with a fixed count."""

    def __init__(self, model: BaseEstimator, data: Dataset) -> None:
        self.model, self.data = model, data
        self.learner = PLSArm(model).learner(data, 0)
        self.scaled = np.nan_to_num(FeatureScaler(model.scaling).fit_transform(data.X))

    def __call__(self, rng: np.random.Generator | None, count: int) -> Array:
        data, learner, outcome = self.data, self.learner, self.data.outcome
        y = data.y[None] if rng is None else data.y[data.null_scheme.draw(count, rng)]
        numbers = outcome.as_numbers(y)
        if isinstance(learner, PLSLearner) and learner.can_fit(data.X, outcome.n_responses):
            fits = learner.fit_counts(data.X, numbers.transpose(0, 2, 1), None, learner.largest)[0]
            vip = fits.vip(np.full(len(y), learner.largest))
        else:
            vip = np.array([clone(self.model).fit(data.X, outcome.target(each)).vip_ for each in y])
        covariances = np.tensordot(numbers - numbers.mean(axis=1, keepdims=True), self.scaled, (1, 0))
        return vip * np.linalg.norm(covariances, axis=(1, 2))[:, None]


class PooledNull:
    """Each feature's studentised importance `z`, against those of all features under shuffled labels."""

    def __init__(self, draw: Draw, n_permutations: int, seed: int) -> None:
        self._draw, self._n_permutations, self._seed = draw, n_permutations, seed
        calibration = draw(splits.generator(seed, "studentise"), _FOR_STUDENTISING)
        self._mean, sd = calibration.mean(axis=0), calibration.std(axis=0)
        self._sd = np.where(sd > 1e-10 * self._mean, sd, np.nan)
        self.z = (draw(None, 1)[0] - self._mean) / self._sd
        self.runs = splits.chunks(n_permutations, _BATCH)

    def count_as_large(self, run: range) -> Array:
        """For each feature, how many of the null values of one of the `runs` reach its z."""
        shuffled = (self._draw(splits.generator(self._seed, "null", run.start), len(run)) - self._mean) / self._sd
        null = np.sort(shuffled[:, np.isfinite(self._sd)], None)
        return len(null) - np.searchsorted(null, self.z - 1e-9)

    def p(self, counts: Iterable[Array]) -> Array:
        """From the counts of all the runs."""
        n_null = self._n_permutations * np.isfinite(self._sd).sum()
        return np.where(np.isnan(self.z), np.nan, (sum(counts) + 1) / (n_null + 1))
