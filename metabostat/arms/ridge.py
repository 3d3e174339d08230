"""Ridge regression as an arm."""

from dataclasses import dataclass

from metabostat.arms.base import Arm, ArmSettings
from metabostat.arms.fold import Fold, Learner, Predictions
from metabostat.core.arrays import Array
from metabostat.core.outcome import Classes, Quantities
from metabostat.design.dataset import Dataset
from metabostat.kernels.ridge import RidgeSolver
from metabostat.models.linear_scores import LinearScoreClassifier, LinearScoreRegressor, class_means, nearest_class


def ridge_arm(settings: ArmSettings) -> Arm:
    model = settings.choose("Ridge regression", {Classes: LinearScoreClassifier, Quantities: LinearScoreRegressor})()
    coding = "" if settings.outcome.classes is None else " with groups coded 0/1,"
    sentence = (
        f"Ridge regression was fitted to standardised features,{coding} and its penalty was tuned by leaving out one "
        "subject at a time."
    )
    return RidgeArm(model, title="Ridge", sentence=sentence)


@dataclass(frozen=True)
class RidgeArm(Arm):
    def learner(self, data: Dataset, random_state: int | None) -> Learner:
        return RidgeLearner()


class RidgeLearner(Learner):
    """One eigendecomposition for all the labellings that have the same features."""

    def fit(self, fold: Fold, masks: Array | None) -> Predictions:
        found, n, classes = fold.blank(), fold.n_train, fold.data.outcome.classes
        found.called = found.classes
        for sharing, mask in fold.by_features(masks):
            X = fold.X[:, mask]
            _, intercept, coef = RidgeSolver(X[:n], fold.units).fit(fold.numbers[sharing])
            for b, scores, weights in zip(sharing, X @ coef + intercept, coef, strict=True):
                found.predicted[b] = found.score[b] = scores[n:]
                if classes is not None:
                    found.called[b] = nearest_class(scores[n:], class_means(scores[:n], fold.y[b], len(classes)))
                if found.selected is not None:
                    found.selected[b, mask] = weights.any(axis=1)
        return found
