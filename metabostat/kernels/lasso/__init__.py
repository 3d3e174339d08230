"""The native LASSO and elastic net, for a quantity, two classes, several, or a censored time.

It maximises Σ wᵢ·loglikᵢ − λ₁‖β‖₁ − (λ₂/2)‖β‖², as R's penalized does, with free intercepts. Coordinate descent in
single precision finds each solution nearly (`descent`), and Newton steps finish those that are reported (`newton`).
"""

from metabostat.kernels.lasso.entering import first_to_enter, first_to_enter_each
from metabostat.kernels.lasso.paths import path, solve
from metabostat.kernels.lasso.problem import Family, Problem, StandardisedFeatures
from metabostat.kernels.lasso.tuning import aic_scores, best, best_by_cv, cv_loglik, until_past_best

__all__ = [
    "Family",
    "Problem",
    "StandardisedFeatures",
    "aic_scores",
    "best",
    "best_by_cv",
    "cv_loglik",
    "first_to_enter",
    "first_to_enter_each",
    "path",
    "solve",
    "until_past_best",
]
