"""A user's R functions as an arm."""

from dataclasses import dataclass

from sklearn.base import BaseEstimator

from metabostat import r
from metabostat.arms.base import Arm


@dataclass(frozen=True)
class RArm(Arm):
    """An `r.Classifier` or `r.Regressor`."""

    def describe(self, model: BaseEstimator | None) -> str:
        own = f'The method "{self.title}" was fitted in R {r.versions()["R"]}, by {self.estimator.describe_fit()}.'
        return self.sentence or own
