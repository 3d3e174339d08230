"""The variables of a formula: a column of the sample sheet, or an expression in such columns."""

import ast
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np
import pandas as pd

from metabostat.core.aligning import rows_of
from metabostat.core.arrays import Array
from metabostat.core.errors import InputError, listed
from metabostat.core.sheet import cells_of, require_column
from metabostat.design.nuisance import Columns, as_floats
from metabostat.featurewise.formula import functions
from metabostat.featurewise.formula.functions import LEARNING, OPERATORS, PLAIN, Value
from metabostat.featurewise.formula.parsing import NAME, NUMBER, TEXT, WORD, name_of

_AS_PYTHON = {"^": "**", "&": "and", "|": "or", "!": "not", "%in%": "@", "TRUE": "True", "FALSE": "False"}
_AS_PYTHON |= {word: word for word in ("+", "-", "*", "/", "<", "<=", ">", ">=", "==", "!=", "=", "(", ")", ",")}
_MOST_MIXED_LEVELS = 12
_MAKE_FACTORS = ("factor", "as.factor", "ordered", "as.ordered")


class Expression:
    """An R expression. Python parses it, with stand-ins for names, and only the nodes on the allow-list are followed.

    Args:
        label: Its text.
        sheet: The samples that the model is fitted to, from which `scale`, `poly` and the like learn.

    Attributes:
        columns: Those of the sheet that it reads.
    """

    def __init__(self, label: str, sheet: pd.DataFrame) -> None:
        self.label = label
        self._words: dict[str | None, str] = {}
        self._in_factor: set[str] = set()
        words, source, columns = WORD.findall(label), [], []
        for place, (word, following) in enumerate(zip(words, [*words[1:], ""], strict=True)):
            if word in ("T", "F") and word not in sheet:
                source.append(str(word == "T"))
            elif word in _AS_PYTHON or NUMBER.fullmatch(word):
                source.append(_AS_PYTHON.get(word, word))
            elif NAME.fullmatch(word) or TEXT.fullmatch(word):
                source.append(f"word{place}")
                self._words[source[-1]] = word
                if NAME.fullmatch(word) and following not in ("(", "="):
                    columns.append(name_of(word))
                    if place > 1 and words[place - 2] in _MAKE_FACTORS and following in (")", ","):
                        self._in_factor.add(name_of(word))
            else:
                raise InputError(f'"{label}" in the formula cannot be computed: "{word}" is not allowed.')
        self.columns, self._ids = {name: _read_column(sheet, name) for name in columns}, sheet.index
        try:
            self._tree = ast.parse(" ".join(source), mode="eval").body
        except (SyntaxError, ValueError, RecursionError):
            raise InputError(f'"{label}" in the formula cannot be read. Check its brackets and commas.') from None

    @cached_property
    def sheet(self) -> pd.DataFrame:
        """`columns`, as a table."""
        return pd.DataFrame(self.columns, self._ids)

    def has_levels(self, column: str) -> bool:
        """Whether a column has no values but its own: it holds no numbers, or is made a factor."""
        values = self.columns[column].dropna()
        is_digits = values.dtype == object and pd.to_numeric(values, errors="coerce").notna().all()
        return column in self._in_factor or not (values.dtype.kind == "f" or is_digits)

    def evaluate(self, sheet: Columns) -> pd.Series | pd.DataFrame:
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

    def _value(self, node: ast.expr, sheet: Columns) -> Value:
        match node:
            case ast.Constant(value=bool(truth)):
                return truth
            case ast.Constant(value=int(number) | float(number)):
                return np.float64(number)
            case ast.Name(id=stand_in):
                word = self._words[stand_in]
                return word[1:-1] if TEXT.fullmatch(word) else sheet[name_of(word)]
            case ast.BinOp(ast.BinOp(op=ast.Mult() | ast.Div()), ast.MatMult()):
                raise ValueError("R applies %in% before * and /; write x * (day %in% c(0, 2))")
            case ast.UnaryOp(sign, operand):
                return OPERATORS[type(sign)](self._value(operand, sheet))
            case ast.BinOp(left, sign, right) | ast.Compare(left, [sign], [right]):
                return OPERATORS[type(sign)](self._value(left, sheet), self._value(right, sheet))
            case ast.BoolOp(sign, operands):
                return reduce(OPERATORS[type(sign)], [self._value(operand, sheet) for operand in operands])
            case ast.Call(func=ast.Name(id=stand_in), args=[_, *_]):
                return self._call(self._words[stand_in], node, sheet)
        raise ValueError("it holds something other than arithmetic, comparisons and calls of known functions")

    def _call(self, name: str, node: ast.Call, sheet: Columns) -> Value:
        if name not in PLAIN | LEARNING:
            raise InputError(
                f'The formula calls "{name}", which is not known. It can call {", ".join(PLAIN | LEARNING)}. For '
                "anything else, add a column to the sample sheet."
            )
        arguments = [self._value(argument, sheet) for argument in node.args]
        settings = {self._words[each.arg]: self._value(each.value, sheet) for each in node.keywords}
        if name in PLAIN:
            return PLAIN[name](*arguments, **settings)
        fitted = pd.Series(functions.number(self._value(node.args[0], self.columns))).dropna()
        if fitted.empty:
            raise ValueError("no sample has a value")
        return LEARNING[name](fitted, *arguments, **settings)


def _read_column(sheet: pd.DataFrame, name: str) -> pd.Series:
    """Floats (dates as days), booleans, categories of text or text; blanks are NaN."""
    column = require_column(sheet, name, "formula's")
    if isinstance(column.dtype, pd.CategoricalDtype):
        return functions.factor(column)
    kind = pd.api.types.infer_dtype(cells_of(column))
    if kind == "boolean":
        return column.astype("boolean")
    if kind in ("integer", "floating", "mixed-integer-float") or column.dtype.kind == "M":
        return as_floats(column)
    return functions.as_text(column).where(lambda text: text != "")


@dataclass(frozen=True)
class Variable:
    """An expression with its values in the samples: categories for a factor, floats, or a basis of several columns."""

    expression: Expression
    values: pd.Series | pd.DataFrame

    @staticmethod
    def of(label: str, sheet: pd.DataFrame) -> "Variable":
        """NaN stands where R has NA."""
        expression = Expression(label, sheet)
        values = expression.evaluate(expression.columns)
        if isinstance(values, pd.Series) and values.dtype.kind != "f":
            _require_one_kind(values, label)
            return Variable(expression, functions.factor(values))
        variable = Variable(expression, values)
        if np.isfinite(numbers := variable.numbers).all():
            return variable
        has_inputs = pd.notna(expression.sheet.to_numpy()).all(axis=1)
        if (not_finite := np.isinf(numbers).any(axis=1) | (variable.is_missing & has_inputs)).any():
            raise InputError(
                f'"{label}" is not a finite number for {listed(sheet.index[not_finite])}. Correct the sample sheet or '
                "the formula, or exclude these samples."
            )
        return variable

    @property
    def label(self) -> str:
        return self.expression.label

    @property
    def columns(self) -> list[str]:
        """The columns of the sheet that it reads."""
        return list(self.expression.columns)

    @property
    def is_column(self) -> bool:
        return NAME.fullmatch(self.label) is not None

    @cached_property
    def is_factor(self) -> bool:
        return isinstance(self.values, pd.Series) and isinstance(self.values.dtype, pd.CategoricalDtype)

    @cached_property
    def numbers(self) -> Array:
        """Samples × the columns of a quantity."""
        return self.values.to_numpy(dtype=float).reshape(len(self.values), -1)

    @property
    def is_ordered(self) -> bool:
        return self.is_factor and bool(self.values.cat.ordered)

    @property
    def levels(self) -> list[str]:
        return list(self.values.cat.categories)

    @property
    def is_missing(self) -> Array:
        """By sample."""
        return self.values.array.codes < 0 if self.is_factor else np.isnan(self.numbers).any(axis=1)

    @property
    def first_column(self) -> pd.Series:
        return self.values if isinstance(self.values, pd.Series) else self.values.iloc[:, 0]

    def as_factor(self) -> "Variable":
        """Numbers as the levels of a factor."""
        return self if self.is_factor else replace(self, values=functions.factor(self.first_column))

    def among(self, ids: pd.Index) -> "Variable":
        """The variable in these samples, without the levels that they lack."""
        values = rows_of(self.values, ids)
        if self.is_factor:
            values = values.cat.remove_unused_categories()
        return self if values is self.values else replace(self, values=values)

    def levels_at(self, given: pd.Series) -> Array:
        """A factor's levels, given as such or, as floats, by the numbers in its only column."""
        if given.dtype.kind == "f":
            given = self.expression.evaluate(given.to_frame())
        return functions.as_text(given).to_numpy(dtype=object)

    def numbers_at(self, sheet: pd.DataFrame) -> Array:
        """A quantity's columns for other values of the sheet's."""
        fitted = self.expression.sheet
        # With the samples above them, a factor within the expression keeps all its levels, and so its codes.
        above = fitted.drop_duplicates() if any(map(self.expression.has_levels, fitted)) else fitted.iloc[:0]
        values = self.expression.evaluate(pd.concat([above, sheet], ignore_index=True))
        return pd.DataFrame(values).to_numpy(dtype=float)[len(above) :]


def _require_one_kind(values: pd.Series, label: str) -> None:
    """A quantity with a stray word would become a factor with a level per sample."""
    if values.dtype == object and values.nunique() > _MOST_MIXED_LEVELS:
        is_text = pd.to_numeric(values, errors="coerce").isna()
        if 0 < is_text.mean() < 0.25 and not is_text.all():
            raise InputError(
                f'"{label}" mixes numbers with text: {listed(values[is_text].unique())}. Empty those cells, or write '
                f"factor({label}) if it is a factor."
            )
