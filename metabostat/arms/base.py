"""An arm is a method: it fits, predicts, says what it selected, and writes its own Methods sentence."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import ClassVar, Self, TypeVar

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone

from metabostat.arms.estimator import EstimatorLearner
from metabostat.arms.fold import Fold, Learner, Predictions, Screened
from metabostat.core.arrays import Array
from metabostat.core.errors import InputError
from metabostat.core.outcome import Outcome
from metabostat.design.dataset import Dataset
from metabostat.models.lasso.estimators import PenalisedModel
from metabostat.preprocess import Recipe

Model = TypeVar("Model")


@dataclass(frozen=True)
class Preselection:
    """The step that chooses the features a model is given. This one gives it all that pass the filters."""

    is_selection: ClassVar[bool] = False
    """Whether its list is the arm's selection as it stands, so that the model only predicts from it."""

    def features(self, screened: Screened) -> Array:
        """A mask, labellings × features."""
        return screened.passed

    def describe(self) -> str:
        """The features, in words that follow "was fitted to"."""
        return "all features"


@dataclass(frozen=True)
class FDRHits(Preselection):
    """The features whose own test passes the FDR."""

    def features(self, screened: Screened) -> Array:
        return screened.hits

    def describe(self) -> str:
        return "the features that passed the FDR"


@dataclass(frozen=True)
class MarkerColumn:
    """A column that an arm adds to the table of markers, with the title that a reader sees."""

    name: str
    title: str
    values: pd.Series


@dataclass(frozen=True)
class Arm:
    """A method to compare, with its own preparation if it needs one.

    Args:
        estimator: A scikit-learn estimator or pipeline, or the name of a built-in arm.
        recipe: Its preprocessing. Left out, that of the comparison.
        title: What figures and reports call it. Left out, its name.
        sentence: Its sentence in the Methods text. Left out, the estimator is quoted.
        preselection: The step that chooses the features it is given.
        family: If set, the arm votes in the consensus, and its list has this name in the sensitivity table.

    Examples:
        >>> import metabostat as ms
        >>> arm = ms.Arm(ms.PLSDA(2), recipe=ms.Recipe(normalisation="pqn"))
        >>> study = ms.datasets.simulate_study(n_features=60)
        >>> result = ms.compare_methods(study, "group", arms={"pqn": arm}, n_permutations=0, n_repeats=1)
        >>> list(result.summary.index)
        ['pqn']
    """

    estimator: BaseEstimator
    recipe: Recipe | None = None
    title: str = ""
    sentence: str = ""
    preselection: Preselection = field(default_factory=Preselection)
    family: str = ""

    bootstrapped: ClassVar[bool] = False
    """Whether a comparison also gives how often resamples select each feature."""

    def learner(self, data: Dataset, random_state: int | None) -> Learner:
        """The fastest learner that gives the estimator's results."""
        return EstimatorLearner(self.estimator, random_state)

    def run(self, screened: Screened, random_state: int | None) -> Predictions:
        """Choose features, fit and predict, for each labelling of a fold."""
        with self.named_in_errors():
            masks = self.preselection.features(screened)
            found = self.learner(screened.fold.data, random_state).fit(screened.fold, masks)
        if self.preselection.is_selection and screened.fold.select:
            found.selected = masks
        return found

    @contextmanager
    def named_in_errors(self) -> Iterator[None]:
        """Say which arm an error came from. The error keeps its type and its traceback."""
        try:
            yield
        except Exception as error:
            error.args = (f'In the arm "{self.title}": {error}',)
            raise

    def apparent_q2(self, model: BaseEstimator, fold: Fold) -> float:
        """The Q2 that is customary for the method, of a model fitted to all of `fold`; NaN if none is."""
        return np.nan

    def marker_columns(self, name: str, model: BaseEstimator | None) -> list[MarkerColumn]:
        """What the fitted model says about each feature. `model` is None if no feature reached it."""
        return []

    def describe(self, model: BaseEstimator | None) -> str:
        """Its sentence in the Methods text, which cites as "[@key]". `model` is None if no feature reached it."""
        return self.sentence or f'The method "{self.title}" was {" ".join(str(self.estimator).split())}.'

    def with_scaling(self, scaling: str) -> Self:
        """The same arm under another column scaling, or itself if it has no such choice."""
        return self

    def native(self) -> Self:
        """The same arm without R, where it has a native twin."""
        return self

    def with_parameters(self, **parameters: object) -> Self:
        return replace(self, estimator=clone(self.estimator).set_params(**parameters))


@dataclass(frozen=True)
class ArmSettings:
    """What the built-in arms are made from: the outcome, and the comparison's arguments."""

    outcome: Outcome
    engine: str = "auto"
    n_orthogonal: int | None = None
    lasso: PenalisedModel | None = None
    random_state: int = 0

    def choose(self, method: str, models: Mapping[type, Model | None]) -> Model:
        """A method's model for the outcome: that of the first subclass of `Outcome` that it is an instance of."""
        model = next((each for kind, each in models.items() if isinstance(self.outcome, kind)), None)
        if model is not None:
            return model
        raise InputError(f"{method} has no model for this outcome, which is {self.outcome.kind}. Choose other arms.")


Builder = Callable[[ArmSettings], Arm]


def engine_words(model: BaseEstimator | None, in_r: str) -> str:
    """What fitted a model, for a Methods sentence."""
    return in_r if getattr(model, "engine_", "native") == "r" else "the native engine"


def titles_of(arms: Mapping[str, Arm]) -> dict[str, str]:
    """What a reader calls each method. Two that share a title are told apart by their names."""
    titles = [arm.title for arm in arms.values()]
    return {name: arm.title if titles.count(arm.title) == 1 else f"{arm.title} ({name})" for name, arm in arms.items()}
