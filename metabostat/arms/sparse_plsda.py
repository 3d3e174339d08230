"""Sparse PLS-DA as an arm."""

from metabostat.arms.base import Arm, ArmSettings
from metabostat.core.outcome import Classes
from metabostat.models.latent.sparse_pls import SparsePLSDA


def sparse_plsda_arm(settings: ArmSettings) -> Arm:
    model = settings.choose("Sparse PLS-DA", {Classes: SparsePLSDA})
    return Arm(
        model(random_state=settings.random_state),
        title="Sparse PLS-DA",
        sentence="Sparse PLS-DA [@sparse_plsda] was tuned by inner cross-validation.",
    )
