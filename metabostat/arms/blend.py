"""The blend of ridge regression and the LASSO as an arm."""

from metabostat.arms.base import Arm, ArmSettings
from metabostat.arms.lasso import lasso_arm
from metabostat.arms.ridge import ridge_arm
from metabostat.featurewise.survival import SurvivalTimes
from metabostat.models.lasso.estimators import LassoLinear


def blend_arm(settings: ArmSettings) -> Arm:
    """The ridge suits many weak markers and the LASSO a few strong ones, and a study seldom says which it has."""
    lasso = lasso_arm(settings).native().estimator
    if isinstance(settings.outcome, SurvivalTimes):  # both parts are fitted to the martingale residuals
        lasso = LassoLinear(**lasso.get_params())
    sentence = "The blend was the mean of the standardised scores of ridge regression and of the LASSO [@lasso]."
    return Arm(ridge_arm(settings).estimator.set_params(lasso=lasso), title="Ridge + LASSO blend", sentence=sentence)
