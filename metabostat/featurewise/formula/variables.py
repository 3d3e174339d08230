"""The variables of a formula: a column of the sample sheet, or an expression in such columns."""

import ast
import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from metabostat.core.arrays import Array
from metabostat.core.errors import InputError, listed
from metabostat.core.sheet import require_column
from metabostat.featurewise.formula import functions
from metabostat.featurewise.formula import tokens as words

_AS_PYTHON = {"^": "**", "&": "and", "|": "or", "!": "not", "%in%": "in", "TRUE": "True", "FALSE": "False"}
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Not: operator.invert,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.And: operator.and_,
    ast.Or: operator.or_,
    ast.In: lambda column, values: column.isin(np.atleast_1d(values)),
}
_MOST_MIXED_LEVELS = 12


class Expression:
    """Arithmetic, comparisons and the calls in `functions`. Python parses it, and only those nodes are followed.

    Args:
        label: Its text.
        sheet: The samples that the model is fitted to, from which `scale`, `poly` and the like learn.
    """

    def __init__(self, label: str, sheet: pd.DataFrame) -> None:
        self.label, self._tokens = label, words.split(label)
        source, names = [], []
        for place, (token, following) in enumerate(zip(self._tokens, [*self._tokens[1:], ""], strict=True)):
            is_truth = token in ("T", "F") and token not in sheet
            if token in _AS_PYTHON or is_truth:
                source.append(_AS_PYTHON.get(token, str(token == "T")))
            elif words.is_name(token) or words.is_text(token):
                source.append(f"token{place}")
                if words.is_name(token) and following not in ("(", "="):
                    names.append(words.name_of(token))
            else:
                source.append(token)
        self.sheet = pd.DataFrame({name: _read_column(sheet, name) for name in names}, sheet.index)
        try:
            self._tree = ast.parse(" ".join(source), mode="eval").body
        except (SyntaxError, ValueError, RecursionError):
            raise InputError(f'"{label}" in the formula cannot be read. Check its brackets and commas.') from None

    def evaluate(self, sheet: pd.DataFrame) -> pd.Series | pd.DataFrame:
        """Its value for each row of a sheet with the same columns."""
        try:
            with np.errstate(all="ignore"):
                value = self._value(self._tree, sheet)
        except InputError:
            raise
        except (TypeError, ValueError, AttributeError, KeyError) as error:
            text = self.sheet.select_dtypes(exclude=["number", "bool"]).columns
            hint = f" {listed(text)} holds text, not numbers." if len(text) else ""
            raise InputError(f'"{self.label}" in the formula cannot be computed: {error}.{hint}') from None
        if not isinstance(value, pd.Series | pd.DataFrame):
            raise InputError(f'"{self.label}" in the formula uses no column of the sample sheet. Leave it out.')
        return value

    def _token(self, stand_in: str | None) -> str:
        return self._tokens[int(str(stand_in).removeprefix("token"))]

    def _value(self, node: ast.expr, sheet: pd.DataFrame) -> Any:
        match node:
            case ast.Constant(value=bool(truth)):
                return truth
            case ast.Constant(value=int(number) | float(number)):
                return np.float64(number)
            case ast.Name(id=stand_in):
                token = self._token(stand_in)
                return token[1:-1] if words.is_text(token) else sheet[words.name_of(token)]
            case ast.UnaryOp(op=sign, operand=operand):
                return _OPERATORS[type(sign)](self._value(operand, sheet))
            case ast.BinOp(left, sign, right) | ast.Compare(left, [sign], [right]) if type(sign) in _OPERATORS:
                return _OPERATORS[type(sign)](self._value(left, sheet), self._value(right, sheet))
            case ast.BoolOp(op=sign, values=[first, *rest]):
                others = rest[0] if len(rest) == 1 else ast.BoolOp(sign, rest)
                return _OPERATORS[type(sign)](self._value(first, sheet), self._value(others, sheet))
            case ast.Call(func=ast.Name(id=stand_in), args=[_, *_]):
                return self._call(self._token(stand_in), node, sheet)
        raise ValueError("it holds something other than arithmetic, comparisons and calls of known functions")

    def _call(self, name: str, node: ast.Call, sheet: pd.DataFrame) -> Any:
        known = functions.PLAIN | functions.LEARNING
        if name not in known:
            raise InputError(
                f'The formula calls "{name}", which is not known. It can call {", ".join(known)}. For anything else, '
                "add a column to the sample sheet."
            )
        arguments = [self._value(argument, sheet) for argument in node.args]
        if name in functions.LEARNING:
            arguments.insert(0, self._value(node.args[0], self.sheet).dropna().astype(float))
        return known[name](
            *arguments, **{self._token(each.arg): self._value(each.value, sheet) for each in node.keywords}
        )


def _read_column(sheet: pd.DataFrame, name: str) -> pd.Series:
    """Floats (dates as days), booleans, categories of text or text; blanks are NaN."""
    column = require_column(sheet, name, "formula's")
    if isinstance(column.dtype, pd.CategoricalDtype):
        return functions.factor(column)
    if pd.api.types.is_datetime64_any_dtype(column):
        return (column - pd.Timestamp(0, tz=column.dt.tz)) / pd.Timedelta(days=1)
    kind = pd.api.types.infer_dtype(column)
    if kind == "boolean":
        return column.astype("boolean")
    if kind in ("integer", "floating", "mixed-integer-float"):
        return pd.to_numeric(column).astype(float)
    return functions.as_text(column).where(lambda text: text != "")


@dataclass(frozen=True)
class Variable:
    """An expression with its values in the samples: categories for a factor, and otherwise columns of numbers."""

    expression: Expression
    values: pd.Series | pd.DataFrame

    @staticmethod
    def of(label: str, sheet: pd.DataFrame) -> "Variable":
        """NaN stands wherever a column that it reads is blank."""
        expression = Expression(label, sheet)
        known = expression.sheet.dropna()
        values = expression.evaluate(known)
        if isinstance(values, pd.Series) and values.dtype.kind != "f":
            _require_one_kind(values, label)
            return Variable(expression, functions.factor(values).reindex(sheet.index))
        if not (finite := np.isfinite(pd.DataFrame(values)).all(axis=1)).all():
            raise InputError(
                f'"{label}" is not a finite number for {listed(known.index[~finite])}. Correct the sample sheet or the '
                "formula, or exclude these samples."
            )
        return Variable(expression, pd.DataFrame(values).reindex(sheet.index))

    @property
    def label(self) -> str:
        return self.expression.label

    @property
    def columns(self) -> list[str]:
        """The columns of the sheet that it reads."""
        return list(self.expression.sheet)

    @property
    def is_column(self) -> bool:
        return words.is_name(self.label)

    @property
    def is_factor(self) -> bool:
        return isinstance(self.values, pd.Series)

    @property
    def levels(self) -> list[str]:
        return list(self.values.cat.categories)

    def as_factor(self) -> "Variable":
        """Numbers as the levels of a factor."""
        return self if self.is_factor else replace(self, values=functions.factor(self.values.iloc[:, 0]))

    def among(self, ids: pd.Index) -> "Variable":
        """The variable in these samples, without the levels that they lack."""
        values = self.values.loc[ids]
        return replace(self, values=values.cat.remove_unused_categories() if self.is_factor else values)

    def levels_at(self, given: pd.Series) -> Array:
        """A factor's levels, given as such or, as floats, by the numbers in its only column."""
        if given.dtype.kind == "f":
            given = self.expression.evaluate(given.to_frame())
        return functions.as_text(given).to_numpy(dtype=object)

    def numbers_at(self, sheet: pd.DataFrame) -> Array:
        """A quantity's columns for other values of the sheet's."""
        return pd.DataFrame(self.expression.evaluate(sheet)).to_numpy(dtype=float)


def _require_one_kind(values: pd.Series, label: str) -> None:
    """A quantity with a stray word would become a factor with a level per sample."""
    if values.dtype == object and values.nunique() > _MOST_MIXED_LEVELS:
        is_text = pd.to_numeric(values, errors="coerce").isna()
        if 0 < is_text.mean() < 0.25 and not is_text.all():
            raise InputError(
                f'"{label}" mixes numbers with text: {listed(values[is_text].unique())}. Empty those cells, or write '
                f"factor({label}) if it is a factor."
            )
