"""What is predicted, and how it is encoded, stratified and shuffled."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from metabostat.core.arrays import Array

TWO_GROUPS, SEVERAL_GROUPS, QUANTITY = "two groups", "several groups", "a quantity"


@dataclass(frozen=True)
class Outcome(ABC):
    """The outcome of each row. A *labelling* is `y`, or a shuffle of it."""

    y: Array

    @property
    @abstractmethod
    def kind(self) -> str:
        """`TWO_GROUPS`, `SEVERAL_GROUPS` or `QUANTITY`. Arms choose their model by it."""

    @property
    @abstractmethod
    def codes(self) -> Array:
        """A code per row that is the same for equal outcomes. Shuffles ask it."""

    @property
    @abstractmethod
    def classes(self) -> Array | None:
        """The names of the classes, if there are any."""

    @abstractmethod
    def strata(self, y: Array) -> Array | None:
        """What the folds and resamples of a labelling are stratified by."""

    @abstractmethod
    def as_numbers(self, y: Array) -> Array:
        """A labelling, or a batch of them, with a last axis of responses."""

    @abstractmethod
    def target(self, y: Array) -> Array:
        """A labelling as an estimator's `fit` takes it."""

    @abstractmethod
    def in_users_terms(self, y: Array) -> Array:
        """A labelling, or an estimator's `predict`, as the user wrote the outcome."""

    @cached_property
    def numbers(self) -> Array:
        """Rows × responses."""
        return self.as_numbers(self.y)

    @property
    def n_responses(self) -> int:
        return int(self.numbers.shape[1])

    def take(self, rows: Array) -> Self:
        return replace(self, y=self.y[rows])


@dataclass(frozen=True)
class Classes(Outcome):
    """Groups. `y` holds each row's position in `levels`, and with two groups the second is the positive one."""

    levels: Array

    @property
    def kind(self) -> str:
        return TWO_GROUPS if len(self.levels) == 2 else SEVERAL_GROUPS

    @property
    def codes(self) -> Array:
        return self.y

    @property
    def classes(self) -> Array:
        return self.levels

    def strata(self, y: Array) -> Array:
        return y

    def as_numbers(self, y: Array) -> Array:
        return y[..., None].astype(float) if len(self.levels) == 2 else np.eye(len(self.levels))[y]

    def target(self, y: Array) -> Array:
        return y

    def in_users_terms(self, y: Array) -> Array:
        return self.levels[y]


@dataclass(frozen=True)
class Quantities(Outcome):
    """Measured responses. `y` is rows × responses."""

    kind = QUANTITY
    classes = None

    @cached_property
    def codes(self) -> Array:
        return np.unique(self.y, axis=0, return_inverse=True)[1].ravel()

    def strata(self, y: Array) -> None:
        return None

    def as_numbers(self, y: Array) -> Array:
        return y

    def target(self, y: Array) -> Array:
        return y[:, 0] if y.shape[1] == 1 else y

    def in_users_terms(self, y: Array) -> Array:
        return y


def likeliest_class(predicted: Array) -> Array:
    """The class code that predicted indicators or probabilities point to. Responses are the last axis."""
    return (predicted[..., 0] > 0.5).astype(int) if predicted.shape[-1] == 1 else predicted.argmax(axis=-1)


def response_table(outcome: Outcome, values: Array, ids: pd.Index, name: str) -> pd.DataFrame:
    """Rows × responses as a table: one column called `name`, or one for each class or response after it."""
    responses = range(values.shape[1]) if outcome.classes is None else outcome.classes
    return pd.DataFrame(values, ids, [name] if values.shape[1] == 1 else [f"{name}_{each}" for each in responses])
