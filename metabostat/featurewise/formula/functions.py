"""The R functions that a formula may call, on columns of the sample sheet.

A column is a Series of floats, of text, of booleans or of categories, or a DataFrame for a basis of several columns.
Functions that learn from the data, such as `poly`, also get the column as it was when the model was fitted.
"""

import unicodedata
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.interpolate import BSpline

from metabostat.core.arrays import Array
from metabostat.core.errors import listed
from metabostat.core.sheet import level_text

_MARKS = " _-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$"


def _dictionary_order(level: str) -> tuple[list[tuple[int, str]], str]:
    """R sorts text as a dictionary does: marks, then digits, then letters whatever their case or accent."""
    letters = [each for each in unicodedata.normalize("NFD", level.casefold()) if not unicodedata.combining(each)]
    return [(_MARKS.index(each) if each in _MARKS else len(_MARKS), each) for each in letters], level.swapcase()


def _text(value: object) -> str:
    return str(value).upper() if isinstance(value, bool | np.bool_) else level_text(value)


def as_text(column: pd.Series) -> pd.Series:
    return column.astype(object).map(_text, na_action="ignore").astype(object)


def factor(x: pd.Series, levels: Sequence[Any] | None = None, ordered: bool | None = None) -> pd.Series:
    is_categorical = isinstance(x.dtype, pd.CategoricalDtype)
    if levels is not None:
        names = [_text(level) for level in np.atleast_1d(np.array(levels, dtype=object))]
    elif is_categorical or x.dtype.kind in "fb":
        names = as_text(x.dropna().drop_duplicates().sort_values()).unique().tolist()
    else:
        names = sorted(as_text(x).dropna().unique(), key=_dictionary_order)
    ordered = is_categorical and bool(x.cat.ordered) if ordered is None else ordered
    return as_text(x).where(lambda text: text.isin(names)).astype(pd.CategoricalDtype(names, ordered))


def ordered(x: pd.Series, levels: Sequence[Any] | None = None) -> pd.Series:
    return factor(x, levels, ordered=True)


def relevel(x: pd.Series, ref: object) -> pd.Series:
    levels = list(factor(x).cat.categories)
    if _text(ref) not in levels:
        raise ValueError(f'it has no level "{_text(ref)}", only {listed(levels)}')
    return factor(x, sorted(levels, key=lambda level: level != _text(ref)), ordered=False)


def as_numeric(x: pd.Series) -> pd.Series:
    if isinstance(x.dtype, pd.CategoricalDtype):
        return (x.cat.codes + 1.0).where(x.notna())
    return pd.to_numeric(x).astype(float)


def log(x: pd.Series, base: float = np.e) -> pd.Series:
    return np.log(x) / np.log(base)


def scale(fitted: pd.Series, x: pd.Series, center: bool | float = True, scale: bool | float = True) -> pd.Series:
    middle = fitted.mean() if center is True else float(center)
    spread = np.sqrt(((fitted - middle) ** 2).sum() / (len(fitted) - 1))
    return (x - middle) / (spread if scale is True else float(scale) or 1.0)


def _numbered(columns: Array, x: pd.Series) -> pd.DataFrame:
    return pd.DataFrame(columns, x.index, [str(number + 1) for number in range(columns.shape[1])])


def orthogonal_polynomials(fitted: Array, x: Array, degree: int) -> Array:
    """The polynomials of degree 1 and up that are orthonormal over `fitted`, at `x`."""
    points = np.concatenate([fitted, x]) - fitted.mean()
    basis = np.full((len(points), 1), len(fitted) ** -0.5)
    for _ in range(degree):
        column = points * basis[:, -1]
        column = column - basis @ (column[: len(fitted)] @ basis[: len(fitted)])
        basis = np.column_stack([basis, column / np.linalg.norm(column[: len(fitted)])])
    return basis[len(fitted) :, 1:]


def poly(fitted: pd.Series, x: pd.Series, degree: float = 1, raw: bool = False) -> pd.DataFrame:
    if not 1 <= degree < fitted.nunique():
        raise ValueError(f"the degree must be at least 1 and less than the {fitted.nunique()} distinct values")
    if raw:
        return _numbered(x.to_numpy()[:, None] ** np.arange(1, int(degree) + 1), x)
    return _numbered(orthogonal_polynomials(fitted.to_numpy(), x.to_numpy(), int(degree)), x)


def _splines(fitted: pd.Series, n_knots: float, knots: Sequence[float] | None, degree: int) -> BSpline:
    """Every B-spline on the range of `fitted`, with the inner knots at its quantiles unless they are given."""
    if not 0 <= n_knots < len(fitted):
        raise ValueError("df is too small for its degree, or too large for the samples")
    inner = np.quantile(fitted, np.linspace(0, 1, int(n_knots) + 2)[1:-1]) if knots is None else np.atleast_1d(knots)
    if len(inner) and not fitted.min() < min(inner) <= max(inner) < fitted.max():
        raise ValueError("the knots must lie inside the range of the values; lower df")
    every = np.concatenate([[fitted.min()] * (degree + 1), np.sort(inner), [fitted.max()] * (degree + 1)])
    return BSpline(every, np.eye(len(every) - degree - 1)[:, 1:], degree)


def bs(
    fitted: pd.Series, x: pd.Series, df: float | None = None, knots: Sequence[float] | None = None, degree: float = 3
) -> pd.DataFrame:
    return _numbered(_splines(fitted, 0 if df is None else df - degree, knots, int(degree))(x), x)


def ns(fitted: pd.Series, x: pd.Series, df: float = 1, knots: Sequence[float] | None = None) -> pd.DataFrame:
    splines, inside = _splines(fitted, df - 1, knots, 3), x.clip(fitted.min(), fitted.max())
    straight_at_the_ends = np.linalg.qr(splines([fitted.min(), fitted.max()], nu=2).T, mode="complete")[0][:, 2:]
    return _numbered(
        (splines(inside) + (x - inside).to_numpy()[:, None] * splines(inside, nu=1)) @ straight_at_the_ends, x
    )


def _of_one_column(function: Callable[..., Any]) -> Callable[..., Any]:
    """numpy would take a second argument for the place to write to."""
    return lambda x: function(x)


def _unchanged(x: Any) -> Any:
    return x


def _combine(*values: Any) -> list[Any]:
    return list(values)


PLAIN: dict[str, Callable[..., Any]] = {
    "I": _unchanged,
    "c": _combine,
    "factor": factor,
    "as.factor": factor,
    "ordered": ordered,
    "as.ordered": ordered,
    "relevel": relevel,
    "as.numeric": as_numeric,
    "log": log,
    **{name: _of_one_column(getattr(np, name)) for name in ("log2", "log10", "log1p", "exp", "sqrt", "abs")},
}
LEARNING: dict[str, Callable[..., Any]] = {
    "scale": scale,
    "poly": poly,
    "bs": bs,
    "ns": ns,
    "mean": lambda fitted, x: fitted.mean(),
    "median": lambda fitted, x: fitted.median(),
    "sd": lambda fitted, x: fitted.std(),
}
