"""From the model, X, y and subjects of a call to a dataset."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, is_regressor

from metabostat.core.arrays import Array
from metabostat.core.errors import InputError, listed
from metabostat.core.outcome import Classes, Outcome, Quantities
from metabostat.core.sheet import level_text
from metabostat.core.study import Study
from metabostat.design import splits
from metabostat.design.dataset import Dataset
from metabostat.models.inputs import comparable_rows, read_classes, read_design, read_quantities, read_table


def read_dataset(
    model: BaseEstimator, X: ArrayLike, y: ArrayLike, subject: ArrayLike | None, reference: object = None
) -> tuple[Dataset, Array]:
    """The problem in canonical order, and where each of its rows stood in X."""
    if not (hasattr(model, "predict") and hasattr(model, "get_params")) or isinstance(model, type):
        raise InputError(f"model must be a scikit-learn estimator that predicts, such as ms.OPLSDA(); got {model!r}.")
    if isinstance(X, Study):
        raise InputError("X must be a table, such as study.intensities. compare_methods takes a whole Study.")
    table = read_table(X, min_rows=4)
    order = splits.canonical_order(comparable_rows(table, X))
    outcome = _read_outcome(model, X, y, table.rows, reference).take(order)
    design = read_design(table, X, order, subject, outcome.codes)
    data = Dataset(table.values[order], table.columns, outcome, design, isinstance(X, pd.DataFrame))
    data.require_replicates()
    return data, order


def _read_outcome(model: BaseEstimator, X: ArrayLike, y: ArrayLike, rows: pd.Index, reference: object) -> Outcome:
    """A regressor's y is quantities, unless it holds two labels or 0 and 1."""
    if y is not None and is_regressor(model) and not _is_two_labels(np.asarray(y)):
        values = read_quantities(y, X, rows, "uv").values
        if not np.ptp(values, axis=0).all():
            raise InputError("y is constant, so there is nothing to predict.")
        if reference is not None:
            raise InputError("reference names a class, and y is a quantity. Leave it out.")
        return Quantities(values)
    response = read_classes(y, X, rows)
    levels = np.asarray(response.classes)
    rank = np.arange(len(levels))
    if isinstance(dtype := getattr(y, "dtype", None), pd.CategoricalDtype):
        rank = dtype.categories.get_indexer(levels)
    if reference is not None:
        is_reference = np.array([level_text(level) == level_text(reference) for level in levels])
        if not is_reference.any():
            raise InputError(f'The reference "{reference}" is not a class of y, which has {listed(levels)}.')
        rank = np.where(is_reference, -1, rank)
    return Classes.of(rank.argsort().argsort()[np.asarray(response.codes)], levels[rank.argsort()])


def _is_two_labels(y: Array) -> bool:
    values = set(y.tolist()) if y.ndim == 1 else set()
    return len(values) == 2 and (values == {0, 1} or all(isinstance(value, str) for value in values))
