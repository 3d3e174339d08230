"""The allow-list: R's operators and functions that a formula may use, on columns of the sample sheet.

A column is a Series of floats, of text, of booleans or of categories, or a DataFrame for a basis of several columns.
Functions that learn from the data, such as `poly`, also get the column as it was when the model was fitted.
"""

import ast
import operator
import unicodedata
from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np
import pandas as pd
from formulaic import transforms
from scipy.interpolate import BSpline

from metabostat.core.arrays import Array
from metabostat.core.errors import listed
from metabostat.core.sheet import level_codes, level_text, recoded

Constant = bool | float | str
Operand: TypeAlias = pd.Series | Constant
Value: TypeAlias = Operand | list[Constant] | pd.DataFrame

_MARKS = " _-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$"


def _dictionary_order(level: str) -> tuple[list[tuple[int, str]], str]:
    """R sorts text as a dictionary does: marks, then digits, then letters whatever their case or accent."""
    letters = [each for each in unicodedata.normalize("NFD", level.casefold()) if not unicodedata.combining(each)]
    return [(_MARKS.index(each) if each in _MARKS else len(_MARKS), each) for each in letters], level.swapcase()


def _text(value: object) -> str:
    return str(value).upper() if isinstance(value, bool | np.bool_) else level_text(value)


def _listed(values: Value) -> list[Constant]:
    if isinstance(values, pd.Series | pd.DataFrame):
        raise TypeError("a column stands where constants are needed")
    return values if isinstance(values, list) else [values]


def _is_text(x: Value) -> bool:
    return isinstance(x, str) or (isinstance(x, pd.Series) and x.dtype.kind not in "fb")


def as_text(column: pd.Series) -> pd.Series:
    codes, texts = level_codes(column, _text)
    return pd.Series(np.array([*texts, np.nan], dtype=object)[codes], column.index, object, column.name)


def number(x: Value) -> pd.Series | float:
    """An operand of arithmetic, in which TRUE is 1."""
    if _is_text(x) or isinstance(x, list | pd.DataFrame):
        raise TypeError("it needs a number or one column of numbers")
    return x.astype(float) if isinstance(x, pd.Series) else np.float64(x)


def _arithmetic(operation: Callable[..., Operand], *operands: Value) -> Operand:
    return operation(*map(number, operands))


def _comparison(relation: Callable[..., pd.Series], left: Operand, right: Operand) -> pd.Series:
    """NA where either side is. Text has an order only as the levels of an ordered factor."""
    if not (_is_text(left) and _is_text(right)):
        left, right = number(left), number(right)
    elif relation not in (operator.eq, operator.ne):
        left, right = (factor(side) if isinstance(side, pd.Series) else side for side in (left, right))
    return relation(left, right).astype("boolean").mask(pd.isna(left) | pd.isna(right))


def _logic(operation: Callable[..., pd.Series], *operands: Operand) -> pd.Series:
    return operation(*(_comparison(operator.ne, operand, 0.0) for operand in operands))


def _is_in(x: pd.Series, table: Value) -> pd.Series:
    if _is_text(x):
        return as_text(x).isin([_text(value) for value in _listed(table)])
    return x.astype(float).isin([number(value) for value in _listed(table)])


def _combine(*values: Value) -> list[Constant]:
    return [constant for value in values for constant in _listed(value)]


def factor(x: pd.Series, levels: Value | None = None, *, ordered: bool | None = None) -> pd.Series:
    (codes, texts), is_categorical = level_codes(x, _text), isinstance(x.dtype, pd.CategoricalDtype)
    if levels is not None:
        names = [_text(level) for level in _listed(levels)]
    else:
        names = texts if is_categorical or x.dtype.kind in "fb" else sorted(texts, key=_dictionary_order)
    ordered = is_categorical and bool(x.cat.ordered) if ordered is None else bool(ordered)
    kind = pd.CategoricalDtype(names, ordered)
    return pd.Series(pd.Categorical.from_codes(recoded(codes, texts, names), dtype=kind), x.index, name=x.name)


def relevel(x: pd.Series, ref: Constant) -> pd.Series:
    """A number is the place of the level, as in R."""
    levels = list(factor(x).cat.categories)
    first = ref if isinstance(ref, str) else dict(enumerate(levels, 1)).get(ref)  # type: ignore[arg-type]
    if first not in levels:
        raise ValueError(f"it has no level {ref!s}; name one of {listed(levels)}, in quotes")
    return factor(x, sorted(levels, key=lambda level: level != first), ordered=False)


def as_numeric(x: pd.Series) -> pd.Series:
    if isinstance(x.dtype, pd.CategoricalDtype):
        return (x.cat.codes + 1.0).where(x.notna())
    return pd.to_numeric(x).astype(float)


def log(x: Operand, base: float = np.e) -> Operand:
    return np.log(number(x)) / np.log(number(base))


def _learned(transform: Callable[..., Array], fitted: pd.Series, x: pd.Series, **settings: object) -> Array:
    """One of formulaic's stateful transforms, as it was learned from `fitted`, at `x`."""
    state: dict[str, object] = {}
    transform(fitted.to_numpy(), **settings, _state=state)
    return transform(x.to_numpy(dtype=float), **settings, _state=state)


def _numbered(columns: Array, x: pd.Series) -> pd.DataFrame:
    basis = pd.DataFrame(np.array(columns), x.index).rename(columns=lambda place: str(place + 1))
    return basis.mask(x.isna(), axis=0)


def scale(fitted: pd.Series, x: pd.Series, center: bool | float = True, scale: bool | float = True) -> pd.Series:
    return pd.Series(_learned(transforms.scale, fitted, x, center=center, scale=scale), x.index)


def poly(fitted: pd.Series, x: pd.Series, degree: float = 1, *, raw: bool = False) -> pd.DataFrame:
    if not 1 <= degree < fitted.nunique():
        raise ValueError(f"the degree must be at least 1 and less than the {fitted.nunique()} distinct values")
    return _numbered(_learned(transforms.poly, fitted, x, degree=int(degree), raw=raw), x)


def _inner_knots(fitted: pd.Series, count: float, knots: Value | None) -> Array:
    """At the quantiles of `fitted`, unless they are given."""
    if not 0 <= count < len(fitted) or count % 1:
        raise ValueError("df must be a whole number, not below the degree, and below the number of samples")
    quantiles = np.quantile(fitted, np.linspace(0, 1, int(count) + 2)[1:-1])
    inner = quantiles if knots is None else np.sort([number(knot) for knot in _listed(knots)])
    if len(inner) and not fitted.min() < inner[0] <= inner[-1] < fitted.max():
        raise ValueError("the knots must lie inside the range of the values; lower df")
    return inner


def bs(
    fitted: pd.Series, x: pd.Series, df: float | None = None, knots: Value | None = None, degree: float = 3
) -> pd.DataFrame:
    if not 1 <= degree < fitted.nunique():
        raise ValueError(f"the degree must be at least 1 and less than the {fitted.nunique()} distinct values")
    inner = _inner_knots(fitted, 0 if df is None else df - degree, knots)
    columns = _learned(transforms.basis_spline, fitted, x, knots=inner, degree=int(degree), extrapolation="extend")
    return _numbered(pd.DataFrame(dict(columns)).to_numpy(), x)


def ns(fitted: pd.Series, x: pd.Series, df: float = 1, knots: Value | None = None) -> pd.DataFrame:
    """R's basis of natural cubic splines, which is not formulaic's: B-splines that are straight at both ends."""
    ends = [fitted.min(), fitted.max()]
    every = np.pad([ends[0], *_inner_knots(fitted, df - 1, knots), ends[1]], 3, mode="edge")
    splines = BSpline(every, np.eye(len(every) - 4)[:, 1:], 3)
    straight_at_the_ends = np.linalg.qr(splines(ends, nu=2).T, mode="complete")[0][:, 2:]
    inside = x.clip(*ends)
    extended = splines(inside) + (x - inside).to_numpy()[:, None] * splines(inside, nu=1)
    return _numbered(extended @ straight_at_the_ends, x)


def _elementwise(function: np.ufunc, x: Operand) -> Operand:
    return function(number(x))


OPERATORS: dict[type, Callable[..., Value]] = {
    ast.Add: partial(_arithmetic, operator.add),
    ast.Sub: partial(_arithmetic, operator.sub),
    ast.Mult: partial(_arithmetic, operator.mul),
    ast.Div: partial(_arithmetic, operator.truediv),
    ast.Pow: partial(_arithmetic, operator.pow),
    ast.USub: partial(_arithmetic, operator.neg),
    ast.UAdd: partial(_arithmetic, operator.pos),
    ast.Lt: partial(_comparison, operator.lt),
    ast.LtE: partial(_comparison, operator.le),
    ast.Gt: partial(_comparison, operator.gt),
    ast.GtE: partial(_comparison, operator.ge),
    ast.Eq: partial(_comparison, operator.eq),
    ast.NotEq: partial(_comparison, operator.ne),
    ast.Not: partial(_logic, operator.invert),
    ast.And: partial(_logic, operator.and_),
    ast.Or: partial(_logic, operator.or_),
    ast.MatMult: _is_in,
}
PLAIN: dict[str, Callable[..., Value]] = {
    "I": lambda x: x,
    "c": _combine,
    "factor": factor,
    "as.factor": lambda x: factor(x),
    "ordered": partial(factor, ordered=True),
    "as.ordered": lambda x: factor(x, ordered=True),
    "relevel": relevel,
    "as.numeric": as_numeric,
    "log": log,
    **{name: partial(_elementwise, getattr(np, name)) for name in ("log2", "log10", "log1p", "exp", "sqrt", "abs")},
}
LEARNING: dict[str, Callable[..., Value]] = {
    "scale": scale,
    "poly": poly,
    "bs": bs,
    "ns": ns,
    "mean": lambda fitted, x: fitted.mean(),
    "median": lambda fitted, x: fitted.median(),
    "sd": lambda fitted, x: fitted.std(),
}
