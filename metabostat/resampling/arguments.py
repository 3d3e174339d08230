"""From the model, X, y and subjects of a call to a dataset."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, is_regressor

from metabostat.core.arrays import Array
from metabostat.core.copies import copy_codes
from metabostat.core.errors import InputError, listed
from metabostat.core.outcome import Classes, Outcome, Quantities
from metabostat.core.sheet import level_text
from metabostat.core.study import Study
from metabostat.design import splits
from metabostat.design.dataset import Dataset
from metabostat.design.design import Design
from metabostat.models.inputs import read_classes, read_quantities, read_table


def read_dataset(
    model: BaseEstimator, X: ArrayLike, y: ArrayLike, subject: ArrayLike | None, reference: object = None
) -> tuple[Dataset, Array]:
    """The problem in canonical order, and where each of its rows stood in X."""
    if not (hasattr(model, "predict") and hasattr(model, "get_params")) or isinstance(model, type):
        raise InputError(f"model must be a scikit-learn estimator that predicts, such as ms.OPLSDA(); got {model!r}.")
    if isinstance(X, Study):
        raise InputError("X must be a table, such as study.intensities. compare_methods takes a whole Study.")
    table, labelled = read_table(X, min_rows=4), isinstance(X, pd.DataFrame)
    order = splits.canonical_order(pd.DataFrame(table.values, table.rows, copy=False) if labelled else table.values)
    outcome = _read_outcome(model, X, y, table.rows, reference).take(order)
    subjects = None if subject is None else splits.align(subject, X, "subject")[order]
    if subjects is not None and (missing := pd.isna(subjects).sum()):
        raise InputError(f"{missing} samples have no subject. Give every sample one.")
    values = table.values[order]
    design = Design.of_rows(table.rows[order], copy_codes(values), subjects, outcome.codes)
    data = Dataset(values, table.columns, outcome, design, labelled)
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
