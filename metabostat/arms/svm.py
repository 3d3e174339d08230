"""The support vector machine as an arm."""

from sklearn.compose import TransformedTargetRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR

from metabostat.arms.base import Arm, ArmSettings
from metabostat.core.outcome import QUANTITY


def svm_arm(settings: ArmSettings) -> Arm:
    """Features and quantity are standardised, so that the default cost and kernel width suit any unit."""
    model = SVC(class_weight="balanced")
    if settings.kind == QUANTITY:
        model = TransformedTargetRegressor(SVR(), transformer=StandardScaler())
    sentence = (
        "A support vector machine with a radial kernel and a cost of 1 was fitted to standardised features by "
        "scikit-learn, without tuning."
    )
    return Arm(make_pipeline(StandardScaler(), model), title="SVM", sentence=sentence)
