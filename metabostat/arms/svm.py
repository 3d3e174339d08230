"""The support vector machine as an arm."""

from sklearn.base import BaseEstimator
from sklearn.compose import TransformedTargetRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR

from metabostat.arms.base import Arm, ArmSettings
from metabostat.core.outcome import Classes, Quantities


def svm_arm(settings: ArmSettings) -> Arm:
    """Features and quantity are standardised, so that the default cost and kernel width suit any unit."""
    models: dict[type, BaseEstimator] = {
        Classes: SVC(class_weight="balanced"),
        Quantities: TransformedTargetRegressor(SVR(), transformer=StandardScaler()),
    }
    model = settings.choose("The SVM", models)
    sentence = (
        "A support vector machine with a radial kernel and a cost of 1 was fitted to standardised features by "
        "scikit-learn, without tuning."
    )
    return Arm(make_pipeline(StandardScaler(), model), title="SVM", sentence=sentence)
