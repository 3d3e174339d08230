"""X, y and subjects, checked and put in an order that does not depend on how they were given."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_regressor

from metabostat.core import splits
from metabostat.core.arrays import Array
from metabostat.core.errors import InputError, listed
from metabostat.core.study import Study
from metabostat.models.inputs import read_classes, read_quantities, read_table


@dataclass(frozen=True)
class Data:
    """A supervised problem with its rows in canonical order.

    Attributes:
        X: Samples × features.
        y: A class code per row or, for quantities, samples × responses.
        units: The subject of each row, as a code; identical rows share one.
        classes: The class labels, or None for quantities.
        ids: The IDs of the rows.
        names: The names of the features.
        order: Where each row stood in the input.
        labelled: Whether models should be given DataFrames.
    """

    X: Array
    y: Array
    units: Array
    classes: Array | None
    ids: pd.Index
    names: pd.Index
    order: Array
    labelled: bool = True

    @staticmethod
    def of(model: Any, X: Any, y: Any, subjects: Any) -> "Data":
        """Read the arguments of a resampling call. A regressor's y is quantities, unless two labels or 0 and 1."""
        if not (hasattr(model, "predict") and hasattr(model, "get_params")) or isinstance(model, type):
            raise InputError(
                f"model must be a scikit-learn estimator that predicts, such as ms.OPLSDA(); got {model!r}."
            )
        if isinstance(X, Study):
            raise InputError("X must be a table, such as study.intensities. compare_methods takes a whole Study.")
        table = read_table(X, min_rows=4)
        if y is not None and is_regressor(model) and not _is_two_labels(np.asarray(y)):
            target, classes = read_quantities(y, X, table.rows, "uv").values, None
            if not np.ptp(target, axis=0).all():
                raise InputError("y is constant, so there is nothing to predict.")
        else:
            response = read_classes(y, X, table.rows)
            target, classes = np.asarray(response.codes), response.classes
        labelled = isinstance(X, pd.DataFrame)
        frame = pd.DataFrame(table.values, table.rows, copy=False) if labelled else table.values
        order, units = splits.canonical_order(frame), splits.unit_codes(frame, subjects)
        data = Data(
            table.values[order], target[order], units[order], classes, table.rows[order], table.columns, order, labelled
        )
        data.require_replicates()
        return data

    def require_replicates(self) -> None:
        """Refuse a class, or a table, that cannot be on both sides of a split."""
        for code, name in enumerate([None] if self.classes is None else self.classes):
            rows = slice(None) if self.classes is None else self.y == code
            if len(np.unique(self.units[rows])) < 2:
                what = "The table" if name is None else f'The class "{name}"'
                raise InputError(
                    f"{what} has one sample or subject ({listed(self.ids[rows])}; identical rows count once). "
                    "Resampling needs at least two."
                )

    @property
    def codes(self) -> Array | None:
        """What folds are stratified by."""
        return None if self.classes is None else self.y

    @cached_property
    def levels(self) -> Array:
        """A code per row that is the same for equal y."""
        return self.y if self.classes is not None else np.unique(self.y, axis=0, return_inverse=True)[1].ravel()

    @property
    def binary(self) -> bool:
        return self.classes is not None and len(self.classes) == 2

    @property
    def n_responses(self) -> int:
        return self.y.shape[1] if self.classes is None else 1 if self.binary else len(self.classes)

    def as_numbers(self, y: Array) -> Array:
        """Any y, or batch of them, with a last axis of responses: 0/1 indicators for classes."""
        if self.classes is None:
            return y
        return y[..., None].astype(float) if self.binary else np.eye(len(self.classes))[y]

    def restore(self, table: pd.DataFrame) -> pd.DataFrame:
        """A table with our rows, in the order of the input."""
        return table.iloc[np.argsort(self.order)]


def _is_two_labels(y: Array) -> bool:
    values = set(y.tolist()) if y.ndim == 1 else set()
    return len(values) == 2 and (values == {0, 1} or all(isinstance(value, str) for value in values))
