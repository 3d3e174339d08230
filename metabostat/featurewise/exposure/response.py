"""What is explained when the feature is the exposure."""

from dataclasses import dataclass, replace

import numpy as np

from metabostat.core.arrays import Array

LINEAR, LOGISTIC, CONDITIONAL, COX = "linear", "logistic", "conditional logistic", "Cox"


@dataclass(frozen=True)
class Response:
    """An outcome, with the family of its model.

    Attributes:
        family: "linear", "logistic", "conditional logistic" or "Cox".
        y: The quantity; or 1 for a case or an event, and otherwise 0.
        exit: For Cox, when follow-up ended.
        entry: For Cox, when it began, if that was not the same for all.
        strata: A code per sample. Each stratum has its own intercept or baseline hazard, which is not estimated.
        weights: Sampling weights, if there are any.
    """

    family: str
    y: Array
    exit: Array | None = None
    entry: Array | None = None
    strata: Array | None = None
    weights: Array | None = None

    def take(self, rows: Array) -> "Response":
        arrays: dict = {name: values[rows] for name, values in vars(self).items() if isinstance(values, np.ndarray)}
        return replace(self, **arrays)

    def informative(self, factors: list[Array]) -> Array:
        """The rows that are left without the levels that have no event or, in a logistic model, nothing else.

        Such a level's coefficient is infinite, so its samples say nothing of the others.
        """
        kept = np.ones(len(self.y), dtype=bool)
        while self.family != LINEAR:
            before = kept.sum()
            for codes in factors if self.strata is None else [self.strata, *factors]:
                kept &= np.bincount(codes, kept * self.y)[codes] > 0
                if self.family != COX:
                    kept &= np.bincount(codes, kept * (1 - self.y))[codes] > 0
            if kept.sum() == before:
                break
        return np.flatnonzero(kept)
