"""The arms of a comparison of methods: how each selects features and predicts from them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from metabostat.arms.learners import Fold, PLSLearner
from metabostat.core.arrays import Array
from metabostat.core.errors import InputError, check_choice, listed
from metabostat.models.lasso.logistic import LassoLogistic
from metabostat.models.latent.opls import OPLSDA
from metabostat.models.latent.sparse_pls import SparsePLSDA
from metabostat.resampling import stability, vip
from metabostat.univariate import benjamini_hochberg

CONSENSUS_OF = ("opls_uv", "fdr_opls_uv", "lasso")
OPTIONAL_ARMS = ("vip_q", "stability", "sparse_plsda")


@dataclass(frozen=True)
class Arm:
    """A model, and the step that chooses the features it is given.

    Attributes:
        model: The estimator.
        screen: None for all the features that pass the filters; "fdr" for the battery's hits, among which the
            model selects; "vip_q" or "stability" for a list that is the arm's selection as it stands.
    """

    model: Any
    screen: str | None = None

    @property
    def screen_selects(self) -> bool:
        return self.screen in ("vip_q", "stability")


def build_arms(
    extra: str | Sequence[str] | Mapping[str, Any],
    engine: str,
    n_orthogonal: int | None,
    lasso: LassoLogistic | None,
    random_state: int,
) -> dict[str, Arm]:
    """The five published arms, then any optional ones by name and any of the user's as {name: estimator}."""
    check_choice("engine", engine, ("auto", "native", "r"))
    if lasso is not None and not isinstance(lasso, LassoLogistic):
        raise InputError(f"lasso must be an ms.LassoLogistic; got {lasso!r}. Other models go in extra_arms.")
    settings = {"random_state": random_state} if lasso is None else lasso.get_params()
    lasso = LassoLogistic(**settings | ({} if engine == "auto" else {"engine": engine}))

    def opls(scaling: str) -> OPLSDA:
        return OPLSDA(
            n_orthogonal, scaling=scaling, engine="r" if engine == "r" else "native", random_state=random_state
        )

    arms = {
        "opls_pareto": Arm(opls("pareto")),
        "opls_uv": Arm(opls("uv")),
        "fdr_opls_pareto": Arm(opls("pareto"), "fdr"),
        "fdr_opls_uv": Arm(opls("uv"), "fdr"),
        "lasso": Arm(lasso),
    }
    optional = {
        "vip_q": Arm(opls("uv"), "vip_q"),
        "stability": Arm(opls("uv"), "stability"),
        "sparse_plsda": Arm(SparsePLSDA(random_state=random_state)),
    }
    names = [extra] if isinstance(extra, str) else extra
    for name, given in (names if isinstance(names, Mapping) else dict(zip(names, names, strict=True))).items():
        if name in arms:
            raise InputError(f'There is already an arm called "{name}". Give yours another name.')
        if isinstance(given, str) and given in optional:
            arms[name] = optional[given]
        elif isinstance(name, str) and hasattr(given, "fit") and hasattr(given, "predict"):
            arms[name] = Arm(given)
        else:
            raise InputError(
                f"extra_arms takes {listed(OPTIONAL_ARMS)}, or {{name: estimator}} for an estimator that can "
                f"predict; got {given!r}."
            )
    return arms


def stable_features(fold: Fold, masks: Array, ridge: float, seed: int) -> Array:
    """`stability_selection` with its defaults, on the training rows, for each labelling."""
    chosen = np.zeros_like(masks)
    for b, y in enumerate(fold.y):
        X = fold.X[: fold.n_train, masks[b]]
        n_varying = int(np.count_nonzero(np.ptp(X, axis=0)))
        if count := stability.allowed_per_half(n_varying, stability.MAX_FALSE, stability.THRESHOLD):
            times = stability.times_selected((X, y, fold.units, count, ridge, seed), range(stability.N_PAIRS))
            chosen[b, masks[b]] = times / (2 * stability.N_PAIRS) >= stability.THRESHOLD
    return chosen


def significant_vip(fold: Fold, masks: Array, p_association: Array, model: OPLSDA, fdr: float, seed: int) -> Array:
    """`vip_test` on the training rows, for each labelling, with the battery's p as each feature's own test."""
    chosen, units = np.zeros_like(masks), np.unique(fold.units, return_inverse=True)[1]
    for b, y in enumerate(fold.y):
        own_p = p_association[b, masks[b]]
        if not (benjamini_hochberg(own_p) < fdr).any():  # raising p-values cannot make a hit
            continue
        count = PLSLearner(model).fit(replace(fold, y=y[None], select=False), masks[[b]]).n_components[0]
        data = replace(fold.data, X=fold.X[: fold.n_train, masks[b]], y=y, units=units)
        importance = vip.Importance(vip.with_fixed_count(model, count), data)
        p = vip.pooled_test(importance, vip.N_PERMUTATIONS, seed, 1, nested=True)[1]
        chosen[b, masks[b]] = benjamini_hochberg(np.maximum(p, own_p)) < fdr
    return chosen
