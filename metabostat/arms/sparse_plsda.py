"""Sparse PLS-DA as an arm."""

from metabostat.arms.base import Arm, ArmSettings
from metabostat.core.outcome import SEVERAL_GROUPS, TWO_GROUPS
from metabostat.models.latent.sparse_pls import SparsePLSDA


def sparse_plsda_arm(settings: ArmSettings) -> Arm:
    settings.require_kind("sparse_plsda", TWO_GROUPS, SEVERAL_GROUPS)
    return Arm(
        SparsePLSDA(random_state=settings.random_state),
        title="Sparse PLS-DA",
        sentence="Sparse PLS-DA [@sparse_plsda] was tuned by inner cross-validation.",
    )
