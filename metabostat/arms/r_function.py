"""A user's R functions as an arm."""

from dataclasses import dataclass
from typing import Any

from metabostat import r
from metabostat.arms.base import Arm


@dataclass(frozen=True)
class RArm(Arm):
    """An `r.Classifier` or `r.Regressor`."""

    def describe(self, model: Any) -> str:
        own = f'The method "{self.title}" was fitted in R {r.versions()["R"]}, by {self.estimator.describe_fit()}.'
        return self.sentence or own
