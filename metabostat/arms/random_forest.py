"""The random forest as an arm."""

from sklearn.base import BaseEstimator
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from metabostat.arms.base import Arm, ArmSettings
from metabostat.core.outcome import Classes, Quantities

N_TREES = 200


def random_forest_arm(settings: ArmSettings) -> Arm:
    """Breiman's settings: each split tries the square root of the features for groups, and a third for a quantity."""
    models: dict[type, BaseEstimator] = {
        Classes: RandomForestClassifier(N_TREES),
        Quantities: RandomForestRegressor(N_TREES, max_features=1 / 3, min_samples_leaf=5),
    }
    model = settings.choose("The random forest", models).set_params(random_state=settings.random_state)
    sentence = f"A random forest of {N_TREES} trees was fitted by scikit-learn, without tuning."
    return Arm(model, title="Random forest", sentence=sentence)
