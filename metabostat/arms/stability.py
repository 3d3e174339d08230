"""Complementary-pairs stability selection (Shah and Samworth 2013) as an arm."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from metabostat.arms.base import ArmSettings, Preselection
from metabostat.arms.fold import Screened
from metabostat.arms.pls import PLSArm, latent_model
from metabostat.core.arrays import Array
from metabostat.core.outcome import TwoClasses
from metabostat.design import splits
from metabostat.kernels import lasso

N_PAIRS = 50
THRESHOLD = 0.75
MAX_FALSE = 1.0


def stability_arm(settings: ArmSettings) -> PLSArm:
    """The stable features, which predict through OPLS-DA."""
    build = settings.choose("Stability selection", {TwoClasses: latent_model})
    ridge = float(getattr(settings.lasso, "l2_penalty", 0) or 0)
    preselection = StableFeatures(ridge, splits.fixed_seed(settings.random_state, "stability"))
    return PLSArm(build(settings, "uv"), title="Stability selection", preselection=preselection)


@dataclass(frozen=True)
class StableFeatures(Preselection):
    """`stability_selection` with its defaults, on the training rows."""

    ridge: float
    seed: int
    is_selection: ClassVar[bool] = True

    def features(self, screened: Screened) -> Array:
        fold, masks = screened.fold, screened.passed
        chosen = np.zeros_like(masks)
        for b, y in enumerate(fold.y):
            X = fold.X[: fold.n_train, masks[b]]
            if count := allowed_per_half(int(np.count_nonzero(np.ptp(X, axis=0))), MAX_FALSE, THRESHOLD):
                times = times_selected((X, y, fold.units, count, self.ridge, self.seed), range(N_PAIRS))
                chosen[b, masks[b]] = times / (2 * N_PAIRS) >= THRESHOLD
        return chosen

    def describe(self) -> str:
        return (
            f"the features chosen by stability selection [@stability] in {THRESHOLD:.0%} of {2 * N_PAIRS} half-samples"
        )


def allowed_per_half(n_features: int, max_false: float, threshold: float) -> int:
    """The most features that a half-sample may select."""
    return int(np.sqrt(max_false * (2 * threshold - 1) * n_features) + 1e-9)


def times_selected(shared: tuple[Array, Array, Array, int, float, int], pairs: range) -> Array:
    """For each feature, how many halves of these pairs selected it."""
    X, y, units, count, ridge, seed = shared
    units = np.unique(units, return_inverse=True)[1]
    halves = splits.complementary_halves(units, y, [splits.generator(seed, "halves", pair) for pair in pairs])
    both_classes = (halves @ y > 0) & (halves @ (1 - y) > 0)
    return lasso.first_to_enter_each(X, y, lasso.Family.LOGISTIC, halves[both_classes], count, ridge).sum(axis=0)
