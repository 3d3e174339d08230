"""The elastic net as an arm."""

from dataclasses import replace

from metabostat.arms.base import Arm, ArmSettings
from metabostat.arms.lasso import lasso_arm
from metabostat.core.outcome import Classes, Outcome

RIDGE_SHARE = 0.2
"""The ridge penalty, as a share of the curvature that one standardised feature has before any is fitted."""


def elastic_net_arm(settings: ArmSettings) -> Arm:
    """The LASSO with a fixed ridge, which lets correlated markers enter together."""
    curvature = len(settings.outcome.y) * settings.choose("The elastic net", {Classes: 0.25, Outcome: 1.0})
    arm = lasso_arm(replace(settings, lasso=None)).with_parameters(l2_penalty=RIDGE_SHARE * curvature)
    return replace(arm, title="Elastic net", family="")
