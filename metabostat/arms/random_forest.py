"""The random forest as an arm."""

from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from metabostat.arms.base import Arm, ArmSettings
from metabostat.core.outcome import QUANTITY

N_TREES = 200


def random_forest_arm(settings: ArmSettings) -> Arm:
    """Breiman's settings: each split tries the square root of the features for groups, and a third for a quantity."""
    model = RandomForestClassifier(N_TREES, random_state=settings.random_state)
    if settings.kind == QUANTITY:
        model = RandomForestRegressor(
            N_TREES, max_features=1 / 3, min_samples_leaf=5, random_state=settings.random_state
        )
    sentence = f"A random forest of {N_TREES} trees was fitted by scikit-learn, without tuning."
    return Arm(model, title="Random forest", sentence=sentence)
