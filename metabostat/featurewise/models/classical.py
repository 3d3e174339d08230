"""R's own models, each feature on the rows that it has: `lm`, limma's `eBayes`, and lmerTest."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Protocol, TypeVar

import numpy as np

from metabostat.core.arrays import Array
from metabostat.featurewise.hypotheses import Columns, Hypotheses
from metabostat.featurewise.models.fits import Fits
from metabostat.featurewise.models.in_r import RModel
from metabostat.featurewise.models.linear import fit_linear
from metabostat.featurewise.models.mixed import fit_mixed
from metabostat.featurewise.models.moderation import moderate

Shared = TypeVar("Shared")
Answer = TypeVar("Answer")
_FEATURES_PER_TASK = 2500
_FEATURES_PER_TASK_IN_R = 50


class Runner(Protocol):
    """Calls `function(shared, task)` for each task, perhaps on workers, and gives the answers in order."""

    def __call__(
        self, function: Callable[[Shared, range], Answer], shared: Shared, tasks: Sequence[range]
    ) -> Iterable[Answer]: ...


@dataclass(frozen=True)
class ClassicalFit:
    """The fits of a table, with R's warning on each feature if R made them."""

    fits: Fits
    values: Array
    r_warnings: Array | None

    @property
    def reason(self) -> Array:
        return self.fits.reason

    def test(self, hypotheses: Hypotheses) -> Columns:
        assert hypotheses.in_observed_rows is not None
        return hypotheses.in_observed_rows(self.fits, self.values)

    def describe(self) -> Columns:
        found = {"variances": np.column_stack([self.fits.variance, self.fits.components])}
        return found if self.r_warnings is None else found | {"r_warning": self.r_warnings}


@dataclass(frozen=True)
class ClassicalModel:
    """A linear model, or a mixed one.

    Attributes:
        matrix: Samples × the columns that hypotheses are about.
        nuisance: Samples × further columns that are adjusted for.
        groupings: The codes of up to two random intercepts, the first nested in the second.
        moderated: Whether least-squares variances are moderated.
        in_r: The model as R fits it, whose random terms then take the place of `groupings`.
        run: Runs the parts of a wide table.
    """

    matrix: Array
    nuisance: Array
    groupings: Sequence[Array]
    moderated: bool
    in_r: RModel | None
    run: Runner

    def fit(self, values: Array, limits: Array | None = None) -> ClassicalFit:
        """Gaps are left out, so the detection limits play no part."""
        size, count = _FEATURES_PER_TASK if self.in_r is None else _FEATURES_PER_TASK_IN_R, values.shape[1]
        tasks = [range(start, min(start + size, count)) for start in range(0, count, size)]
        parts, warnings = zip(*self.run(_fit_part, (self, values), tasks), strict=True)
        fits = _joined(parts)
        r_warnings = None if self.in_r is None else np.concatenate(warnings)
        return ClassicalFit(moderate(fits) if self.moderated else fits, values, r_warnings)


def _fit_part(shared: tuple[ClassicalModel, Array], features: range) -> tuple[Fits, Array | None]:
    model, values = shared[0], shared[1][:, features]
    matrix, own = np.column_stack([model.matrix, model.nuisance]), slice(model.matrix.shape[1])
    if model.in_r is not None:
        fits, warnings = replace(model.in_r, matrix=matrix).fit(values)
        return fits.of_columns(own), warnings
    if model.groupings:
        return fit_mixed(values, matrix, *model.groupings, columns=own), None
    return fit_linear(values, matrix, columns=own), None


def _joined(parts: Sequence[Fits]) -> Fits:
    most = max(part.slopes.shape[1] for part in parts)  # a part in which R fitted nothing has no slopes
    parts = [
        replace(part, slopes=np.pad(part.slopes, [(0, 0), (0, most - part.slopes.shape[1]), (0, 0), (0, 0)]))
        for part in parts
    ]
    return Fits(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(Fits)))
