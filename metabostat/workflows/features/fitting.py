"""Choose the model and its engine, and run it over a table a part at a time."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from metabostat import r
from metabostat.core.arrays import Array
from metabostat.core.errors import InputError
from metabostat.featurewise.formula.parsing import label, quoted_name
from metabostat.featurewise.in_r import RModel
from metabostat.featurewise.models.borrowing import Borrowed, borrow
from metabostat.featurewise.models.fits import Fits
from metabostat.featurewise.models.model import Model
from metabostat.featurewise.models.moderation import moderate
from metabostat.resampling.parallel import chunks, run_tasks
from metabostat.workflows.features.completing import nested_codes, with_random_intercept
from metabostat.workflows.features.reading import Frame

Columns = dict[str, Array]
Reader = Callable[[Fits, Array], Columns]
"""From some features' fits and values to arrays with those features on the first axis."""

_NUMBERS_PER_TASK, _MOST_PER_TASK, _PER_TASK_IN_R = 4_000_000, 2500, 50


@dataclass(frozen=True)
class Choice:
    """The model of every feature.

    Attributes:
        frame: With any random intercept that the table asked for.
        borrowed: The native model; where R fits a richer one, its nearest native likeness.
        in_r: The model that R fits in its place, if any.
        cautions: What the table shows and this model ignores.
    """

    frame: Frame
    borrowed: Borrowed
    in_r: RModel | None
    cautions: tuple[str, ...]


def choose_model(
    frame: Frame, matrix: Array, values: Array, asked: pd.DataFrame, *, moderate: bool | str, engine: str
) -> Choice:
    """The formula's model, with what `moderate` lets the features learn from each other."""
    if moderate is True and frame.formula.random:
        raise InputError(
            f'moderate=True is for models without random terms, and this one is "{frame.formula}". Use '
            'moderate="auto"; or, for pairs, make the subject a fixed term.'
        )
    nested = nested_codes(frame)
    codes = sorted(frame.grouping_codes.values(), key=np.max)[-1:] if nested is None else nested
    subjects, clusters = [*codes, None, None][:2]
    plain = Borrowed(Model(matrix, subjects, clusters))
    borrowed, cautions = plain, []
    if moderate is True:
        borrowed = Borrowed(plain.model.moderated_on(values))
    elif moderate == "auto" and nested is not None:
        borrowed = borrow(plain.model, values, asked)
    if engine == "r" and (borrowed.serial_in or borrowed.spread_by or borrowed.model.widened):
        cautions.append(
            'engine="r" fits the formula as written. The native engine would allow for serial correlation, unequal '
            "spreads or few repeats in this study, so p may be too small."
        )
        borrowed = plain
    if borrowed.visit_factors:
        grouping = (*next(iter(frame.groupings)), *map(quoted_name, borrowed.visit_factors))
        frame = with_random_intercept(frame, grouping, pd.Series(borrowed.model.subjects, frame.ids))
    if engine == "native" and nested is not None:
        return Choice(frame, borrowed, None, ())
    _require_r(frame, asked_for=engine == "r")
    slopes = {name: frame.variables[name] for name in frame.formula.slope_variables}
    return Choice(frame, borrowed, RModel.of(matrix, frame.formula.random, slopes, frame.grouping_codes), (*cautions,))


def _require_r(frame: Frame, *, asked_for: bool) -> None:
    try:
        r.require("lmerTest" if frame.formula.random else None)
    except r.RUnavailableError as error:
        if asked_for:
            raise
        groups = " and ".join(map(label, frame.groupings))
        raise r.RUnavailableError(
            f'"{frame.formula}" needs lmerTest, since only one random intercept, or two nested ones, are fitted '
            f"without R; here the random terms are by {groups}. {error}"
        ) from None


@dataclass(frozen=True)
class Fitted:
    """A table under a model. The native engine fits again for each reader, which costs less than keeping the fits."""

    model: Model
    in_r: RModel | None
    values: Array
    n_jobs: int | None

    def on(self, values: Array) -> "Fitted":
        """Another table of the same samples, with a prior of its own."""
        model = self.model if self.model.prior is None else self.model.moderated_on(values)
        return replace(self, model=model, values=values)

    def read(self, reader: Reader, features: Array | None = None) -> Columns:
        """What a reader finds for each feature, or for those in a mask."""
        features = np.ones(self.values.shape[1], dtype=bool) if features is None else features
        if self.in_r is None:
            size = int(np.clip(_NUMBERS_PER_TASK // self.model.matrix.shape[1] ** 2, 1, _MOST_PER_TASK))
            tasks = [np.flatnonzero(features)[part] for part in chunks(features.sum(), size)]
            shared = (self.model, self.values, reader)
            parts = list(run_tasks(_read, shared, tasks, n_jobs=self.n_jobs, label="Fitting", threads=True))
        else:
            parts = [
                reader(fits.take(features[part]), self.values[:, part][:, features[part]])
                for part, fits, _ in self._from_r
                if features[part].any()
            ]
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    @property
    def r_warnings(self) -> Array:
        """R's warning on each feature, or ""."""
        return np.concatenate([warnings for *_, warnings in self._from_r])

    @cached_property
    def _from_r(self) -> list[tuple[range, Fits, Array]]:
        assert self.in_r is not None
        tasks = chunks(self.values.shape[1], _PER_TASK_IN_R)
        found = run_tasks(_fit_in_r, (self.in_r, self.values), tasks, n_jobs=self.n_jobs, label="Fitting in R")
        prior = self.model.prior
        return [
            (part, fits if prior is None else moderate(fits, prior), warnings)
            for (fits, warnings), part in zip(found, tasks, strict=True)
        ]


def _read(shared: tuple[Model, Array, Reader], features: Array) -> Columns:
    model, table, reader = shared
    values = table[:, features]
    return reader(model.fit(values), values)


def _fit_in_r(shared: tuple[RModel, Array], features: range) -> tuple[Fits, Array]:
    model, table = shared
    return model.fit(table[:, features])
