"""What the estimators share: the checks and labels that their input is put through."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_array
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d

from metabostat.core.arrays import Array, quiet_gaps
from metabostat.core.copies import copy_codes
from metabostat.core.errors import InputError, listed
from metabostat.design import splits
from metabostat.design.design import Design
from metabostat.design.splits import Folds
from metabostat.kernels.scaling import Scaling


class LabelledArray(NamedTuple):
    """Numbers with NaN for gaps, and the labels of their rows and columns."""

    values: Array
    rows: pd.Index
    columns: pd.Index


class CodedResponse(NamedTuple):
    """Y as a matrix, the names of its columns, its scaling, and for classes their labels and each row's code."""

    values: Array
    columns: pd.Index
    scaling: str
    classes: Array | None = None
    codes: Array | None = None

    def learn_scaling(self, rows: Array | slice = slice(None)) -> Scaling:
        """The scaling of some rows. A constant column is centred, so that it is predicted as it is."""
        found = Scaling.of(self.values[rows], self.scaling)
        return found._replace(centre=np.where(found.constant, np.fmax.reduce(self.values[rows]), found.centre))


class LabelledModel(BaseEstimator):
    """An estimator that remembers its features, and matches those of new rows to them by name."""

    def _read_training_rows(self, X: ArrayLike) -> LabelledArray:
        """Forget any earlier fit, check X, and learn its features."""
        for name in [name for name in vars(self) if name.endswith("_") and not name.startswith("_")]:
            delattr(self, name)
        table = read_table(X, min_rows=2)
        self._features, self._named = table.columns, isinstance(X, pd.DataFrame)
        self.n_features_in_ = len(table.columns)
        if table.columns.inferred_type == "string":
            self.feature_names_in_ = table.columns.to_numpy(dtype=object)
        return table

    def _check_fitted(self) -> None:
        check_is_fitted(self, ["coef_", "scores_", "model_"], all_or_any=any)

    def _read_new_rows(self, X: ArrayLike) -> LabelledArray:
        """Check new rows, and put their columns in the training order if both tables have names."""
        self._check_fitted()
        columns, model = self._features, type(self).__name__
        if self._named and isinstance(X, pd.DataFrame) and not X.columns.equals(columns):
            if len(absent := columns[~columns.isin(X.columns)]):
                raise InputError(f"X lacks the features {listed(absent)}, which {model} was fitted on. Add them.")
            known = X.loc[:, X.columns.isin(columns)]
            twice = known.columns[known.columns.duplicated()].append(columns[columns.duplicated()]).unique()
            if len(twice):
                raise InputError(
                    f"The features {listed(twice)} occur twice and cannot be matched by name. Rename them."
                )
            X = known.loc[:, columns]
        table = read_table(X)
        if len(table.columns) != len(columns):
            raise InputError(
                f"X has {len(table.columns)} features, but {model} is expecting {len(columns)} features as input."
            )
        return table


class LabelledRegressor(RegressorMixin):
    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """R² of the predictions, with `y` matched to the rows by ID."""
        return super().score(X, splits.align(y, X, "y"), sample_weight)

    def _read_response(self, y: ArrayLike, X: ArrayLike, rows: pd.Index) -> CodedResponse:
        return read_quantities(y, X, rows, getattr(self, "scaling", "uv"))


class LabelledClassifier(ClassifierMixin):
    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The accuracy of the predictions, with `y` matched to the rows by ID."""
        return super().score(X, splits.align(y, X, "y"), sample_weight)

    def _read_response(self, y: ArrayLike, X: ArrayLike, rows: pd.Index) -> CodedResponse:
        response = read_classes(y, X, rows)
        self.classes_ = np.asarray(response.classes)
        return response


def read_table(X: ArrayLike, min_rows: int = 1, name: str = "X") -> LabelledArray:
    """Check a table of numbers."""
    frame = X if isinstance(X, pd.DataFrame) else None
    if frame is not None:
        try:
            X = frame.to_numpy(dtype=float, na_value=np.nan)
        except (TypeError, ValueError) as error:
            text = frame.select_dtypes(exclude=["number", "bool"]).columns
            raise InputError(f"{name} must hold only numbers. Drop or convert the columns {listed(text)}.") from error
    try:
        values = check_array(X, dtype=np.float64, order="C", ensure_all_finite=False, ensure_min_samples=min_rows)
    except ValueError as error:
        raise InputError(f"{name} is not a table of numbers with samples in rows. {error}") from error
    rows, columns = map(pd.RangeIndex, values.shape) if frame is None else frame.axes
    if not np.isfinite(values).all():
        if (infinite := np.isinf(values).any(axis=0)).any():
            raise InputError(
                f"{name} has infinite values in the columns {listed(columns[infinite])}, as after taking the log "
                "of zero. Replace them with NaN."
            )
        if (empty := np.isnan(values).all(axis=1)).any():
            raise InputError(f"{name} holds only NaN for the samples {listed(rows[empty])}. Leave them out.")
        values = quiet_gaps(values)
    return LabelledArray(values, rows, columns)


def require_complete(table: LabelledArray, model: str = "LassoLogistic") -> LabelledArray:
    """Refuse gaps, which the LASSO cannot use."""
    if (gaps := np.isnan(table.values).any(axis=0)).any():
        raise InputError(
            f"X has gaps (NaN) in {listed(table.columns[gaps])}, which the LASSO cannot use. Put an imputer before it, "
            f"as in make_pipeline(ms.preprocess.HalfMinimumImputer(), ms.{model}())."
        )
    return table


def _aligned(y: ArrayLike, X: ArrayLike) -> Array:
    if y is None:
        raise InputError("This model requires y to be passed, but the target y is None.")
    return splits.align(y, X, "y")


def read_classes(y: ArrayLike, X: ArrayLike, rows: pd.Index) -> CodedResponse:
    """Code class labels: one 0/1 column for two classes, and one per class for more."""
    labels = _aligned(y, X)
    try:
        labels = column_or_1d(labels, warn=True)
    except ValueError as error:
        raise InputError(f"y must hold one class label per sample; it has shape {labels.shape}.") from error
    if (unlabelled := pd.isna(labels)).any():
        raise InputError(f"y is NaN for the samples {listed(rows[unlabelled])}. Label them or leave them out.")
    if labels.dtype.kind == "f" and np.isinf(labels).any():
        raise InputError(f"y is infinite for the samples {listed(rows[np.isinf(labels)])}. Give them a class label.")
    try:
        classes, codes = np.unique(labels, return_inverse=True)
        check_classification_targets(np.array(classes.tolist()) if classes.dtype == object else classes[:20])
    except (TypeError, ValueError) as error:
        raise InputError(
            f"y must hold class labels of one type; for quantities use PLS, OPLS or LassoLinear. {error}"
        ) from error
    if len(classes) < 2:
        raise InputError(f"y has only one class, {listed(classes)}. Discriminant analysis needs at least two.")
    coded = np.arange(len(classes) == 2, len(classes))
    return CodedResponse((codes[:, None] == coded).astype(float), pd.Index(classes[coded]), "uv", classes, codes)


def read_quantities(
    y: ArrayLike, X: ArrayLike, rows: pd.Index, scaling: str, allow_gaps: bool = False
) -> CodedResponse:
    """Check numeric responses."""
    aligned = _aligned(y, X)
    try:
        values = check_array(
            np.where(pd.isna(aligned), np.nan, aligned) if aligned.dtype == object else aligned,
            dtype=np.float64,
            ensure_2d=False,
            ensure_all_finite=False,
        ).reshape(len(rows), -1)
    except ValueError as error:
        raise InputError(f"y must hold numbers; for classes use PLSDA, OPLSDA or LassoLogistic. {error}") from error
    gaps = np.isnan(values).all(axis=1) if allow_gaps else np.isnan(values).any(axis=1)
    if (bad := gaps | np.isinf(values).any(axis=1)).any():
        raise InputError(f"y is NaN or infinite for the samples {listed(rows[bad])}. Leave them out.")
    columns = pd.DataFrame(y).columns if isinstance(y, pd.DataFrame | pd.Series) else pd.RangeIndex(values.shape[1])
    return CodedResponse(values, columns, response_scaling(scaling))


def read_survival(y: ArrayLike, X: ArrayLike, rows: pd.Index) -> CodedResponse:
    """Check censored times. The codes are the events."""
    response = read_quantities(y, X, rows, "none")
    values, event = response.values, response.values[:, -1]
    if values.shape[1] not in (2, 3) or not np.isin(event, (0, 1)).all():
        raise InputError(
            "y must have the columns time and event, or entry, exit and event, in that order, with 1 for an event and "
            f"0 for none. It has {values.shape[1]}, and the last holds {listed(np.unique(event), 4)}."
        )
    if not event.any():
        raise InputError("y has no event, so there is no hazard to model. Check its coding.")
    if values.shape[1] == 3 and (empty := values[:, 1] <= values[:, 0]).any():
        raise InputError(f"The exit is not after the entry for the samples {listed(rows[empty])}. Leave them out.")
    return response._replace(codes=event.astype(int))


def response_scaling(scaling: str) -> str:
    """Quantities are scaled like X under the scalings that ropls has, and otherwise to UV."""
    return scaling if scaling in ("pareto", "center", "none") else "uv"


def comparable_rows(table: LabelledArray, X: ArrayLike) -> Array | pd.DataFrame:
    """The numbers that were read from X, with its sample IDs if it has any, as `splits` takes them."""
    return pd.DataFrame(table.values, table.rows, copy=False) if isinstance(X, pd.DataFrame) else table.values


def read_design(table: LabelledArray, X: ArrayLike, order: Array, subject: ArrayLike | None, cells: Array) -> Design:
    """The design of the rows of X in this order, which `cells` is in already."""
    subjects = None if subject is None else splits.align(subject, X, "subject")[order]
    if subjects is not None and (missing := pd.isna(subjects).sum()):
        raise InputError(f"{missing} samples have no subject. Give every sample one.")
    return Design.of_rows(table.rows[order], copy_codes(table.values[order]), subjects, cells)


def held_out_masks(
    cv: Folds, X: ArrayLike, groups: ArrayLike | None, codes: Array | None, random_state: int | None
) -> list[Array]:
    """The held-out rows of every fold. Subjects and identical rows stay together."""
    frame = comparable_rows(read_table(X), X)
    units = splits.unit_codes(frame, groups)
    if units.max() == 0:
        raise InputError(
            "Cross-validation needs at least two subjects, and all rows are identical or belong to one. "
            "Check X and `groups`."
        )
    repeats = splits.partitions(cv, frame, codes, units, random_state)
    return [labels == fold for labels in repeats for fold in np.unique(labels)]
