"""The elastic net as an arm."""

from dataclasses import replace

from metabostat.arms.base import Arm, ArmSettings
from metabostat.arms.lasso import lasso_arm
from metabostat.core.outcome import Classes, Outcome
from metabostat.featurewise.survival import SurvivalTimes

RIDGE_SHARE = 0.2
"""The ridge penalty, as a share of the curvature that one standardised feature has before any is fitted."""


def elastic_net_arm(settings: ArmSettings) -> Arm:
    """The LASSO with a fixed ridge, which lets correlated markers enter together."""
    y = settings.outcome.y
    curvatures: dict[type, float] = {Classes: len(y) / 4, SurvivalTimes: float(y.T[-1].sum()), Outcome: float(len(y))}
    curvature = settings.choose("The elastic net", curvatures)
    arm = lasso_arm(replace(settings, lasso=None)).with_parameters(l2_penalty=RIDGE_SHARE * curvature)
    return replace(arm, title="Elastic net", family="")
