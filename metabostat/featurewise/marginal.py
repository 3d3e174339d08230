"""Estimated marginal means, as in emmeans (Searle, Speed and Milliken 1980, Am Stat 34:216).

Other factors get equal weights for their levels, and quantities stand at their mean. A nested factor is averaged within
the factors that hold it, over the levels that occur there.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, product

import numpy as np
import pandas as pd

from metabostat.core.arrays import Array
from metabostat.core.errors import InputError, listed
from metabostat.core.sheet import level_text
from metabostat.featurewise.formula.functions import as_text, factor
from metabostat.featurewise.formula.matrix import ModelMatrix
from metabostat.featurewise.formula.variables import Variable
from metabostat.featurewise.models.fits import Fits, TTests

Setting = str | float
"""A level of a factor, or a value of a quantity."""

MOST_VALUES = 12
"""A quantity with more distinct values than this must be told where to be evaluated."""


def names_of(variable: Variable) -> list[str]:
    """What a user may call a variable: a factor by its label or its only column, a quantity by its columns."""
    only_column = variable.columns if len(variable.columns) == 1 else []
    return [variable.label, *only_column] if variable.is_factor else variable.columns


@dataclass(frozen=True)
class MarginalMeans:
    """Combinations of the means in a grid of cells.

    Attributes:
        matrix: The model's fixed part.
        cells: A row per cell, with its level or value of each variable that was named or is part of a nesting.
        at: The levels or values that other variables are averaged over.
        weights: Estimates × cells.
        labels: A row per estimate.
    """

    matrix: ModelMatrix
    cells: pd.DataFrame
    at: Mapping[str, list[Setting]]
    weights: Array
    labels: pd.DataFrame

    @staticmethod
    def of(matrix: ModelMatrix, names: Sequence[str], at: Mapping[str, object]) -> "MarginalMeans":
        """The mean in each combination of these variables and of any that they are nested in. The last runs fastest."""
        if len(set(names)) < len(names) or not names:
            raise InputError(f"Name at least one variable, and each only once; got {listed(names) or 'none'}.")
        settings = {name: _settings(matrix, name, at.get(name)) for name in [*names, *at]}
        nests = _nests(matrix, settings)
        names = _with_outer_factors(names, nests)
        settings |= {name: _settings(matrix, name, None) for name in names if name not in settings}

        cells = pd.DataFrame(product(*(settings[name] for name in names)), columns=names)
        for nest in nests.values():
            shared = [name for name in nest if name in cells]
            cells = cells.merge(nest, on=shared) if shared else cells.merge(nest, how="cross")
        if cells.empty:
            raise InputError("No sample has the combination of levels that at= gives. Choose other levels.")
        shares = np.ones(len(cells))
        for inner, nest in nests.items():
            if inner not in names:
                shares /= cells.groupby(list(nest)[:-1])[inner].transform("nunique").to_numpy()
        estimate_of = cells.groupby(names, sort=False).ngroup().to_numpy()
        weights = (estimate_of == np.unique(estimate_of)[:, None]) * shares
        weights /= weights.sum(axis=1, keepdims=True)
        return MarginalMeans(matrix, cells, settings, weights, cells[names].drop_duplicates(ignore_index=True))

    def differences(self, by: Sequence[str]) -> "MarginalMeans":
        """Each mean less each earlier one that shares its values of `by`."""
        by = _with_outer_factors(by, _nests(self.matrix, self.at))
        names = [" ".join(map(level_text, row)) for row in self.labels.drop(columns=by).to_numpy(dtype=object)]
        shared = [tuple(row) for row in self.labels[by].to_numpy(dtype=object)]
        pairs = [pair for pair in combinations(range(len(names)), 2) if shared[pair[0]] == shared[pair[1]]]
        if not pairs:
            within = f" in each level of {listed(by)}" if by else ""
            raise InputError(f"There is only one mean{within}, so nothing can be compared. Change at= or by=.")
        earlier, later = np.array(pairs).T
        labels = self.labels[by].iloc[later].assign(contrast=[f"{names[b]} - {names[a]}" for a, b in pairs])
        return replace(self, weights=self.weights[later] - self.weights[earlier], labels=labels)

    def test(self, fits: Fits, values: Array) -> TTests:
        """The estimates for these features, whose observed rows set the means of the quantities."""
        seen = ~np.isnan(values) | np.isnan(values).all(axis=0)
        return fits.t_tests(self.rows(seen[:, :1] if seen.all() else seen))

    def rows(self, seen: Array) -> Array:
        """Features × estimates × coefficients, given the samples that each feature has; NaN for an empty cell."""
        in_cells = self.matrix.build(lambda variable: self._values_of(variable, seen))
        sizes, rows = np.abs(self.weights) @ np.abs(in_cells), self.weights @ in_cells
        rows[np.abs(rows) < 1e-12 * sizes] = 0
        null = self.matrix.basis.null_space
        in_empty_cell = (np.abs(rows @ null) > 1e-7 * (1 + sizes @ np.abs(null))).any(axis=-1, keepdims=True)
        return np.where(in_empty_cell, np.nan, rows)[..., self.matrix.basis.kept]

    def _values_of(self, variable: Variable, seen: Array) -> Array:
        """Features (or 1) × cells × the weights of a factor's levels, or a quantity's columns."""
        if variable.is_factor:
            levels = np.array(variable.levels, dtype=object)
            name = next((name for name in names_of(variable) if name in self.cells or name in self.at), None)
            if name in self.cells:
                return (variable.levels_at(self.cells[name])[:, None] == levels)[None].astype(float)
            chosen = levels if name is None else variable.levels_at(pd.Series(self.at[name], name=name))
            return np.tile((chosen[:, None] == levels).mean(axis=0), (1, len(self.cells), 1))
        sheet, found = variable.expression.sheet.loc[variable.values.index], []
        settings = [self._column_settings(sheet[name], seen, variable.expression.has_levels(name)) for name in sheet]
        for setting in product(*settings):
            grids = np.broadcast_arrays(*setting, np.zeros((1, len(self.cells))))
            points = pd.DataFrame({name: grid.ravel() for name, grid in zip(sheet, grids, strict=False)})
            found.append(variable.numbers_at(points.astype(sheet.dtypes)).reshape(*grids[0].shape, -1))
        return np.mean(found, axis=0)

    def _column_settings(self, column: pd.Series, seen: Array, has_levels: bool) -> list[Setting | Array]:
        """The values that a quantity's column is averaged over, each of which broadcasts to features × cells."""
        name = str(column.name)
        if name in self.cells:
            return [_as_in(column, self.cells[name], has_levels)]
        if name in self.at:
            return list(_as_in(column, pd.Series(self.at[name]), has_levels))
        if has_levels or column.dtype.kind != "f" or column.nunique() == 2:
            return list(column.unique())
        return [(column.to_numpy() @ seen / seen.sum(axis=0))[:, None]]


def _as_in(column: pd.Series, settings: pd.Series, has_levels: bool) -> Array:
    """Settings as the values that the column itself holds for them."""
    if column.dtype.kind == "f" and not has_levels:
        return settings.to_numpy(dtype=float)
    own = dict(zip(as_text(column), column, strict=True))
    if has_levels and (unknown := set(as_text(settings)) - set(own)):
        raise InputError(f'at= gives "{column.name}" the levels {listed(sorted(unknown))}, but it has {listed(own)}.')
    return as_text(settings).map(lambda text: own.get(text, text)).to_numpy()


def _nests(matrix: ModelMatrix, settings: Mapping[str, list[Setting]]) -> dict[str, pd.DataFrame]:
    """For each nested factor, the combinations that occur of the factors that hold it and, last, of itself."""
    variables = [matrix.variables[name] for name in matrix.formula.fixed_variables]
    columns = [column for variable in variables for column in variable.columns]
    factors = {
        next((name for name in names_of(variable) if name in settings), variable.label): variable
        for variable in variables
        if variable.is_factor and all(columns.count(column) == 1 for column in variable.columns)
    }
    levels = pd.DataFrame({name: variable.values.astype(object) for name, variable in factors.items()})
    for name in levels.columns.intersection(list(settings)):
        levels = levels[levels[name].isin(settings[name])]
    nests = {}
    for inner, variable in factors.items():
        outer = [name for name, other in factors.items() if _is_nested(matrix, variable, other)]
        if outer := [name for name in outer if not _is_nested(matrix, factors[name], variable)]:
            nests[inner] = levels[[*outer, inner]].drop_duplicates()
    return nests


def _is_nested(matrix: ModelMatrix, inner: Variable, outer: Variable) -> bool:
    """By the formula, as in `outer / inner`; or by the samples, if each level of `inner` has one level of `outer`."""
    by_formula = all(outer.label in term for term in matrix.formula.terms if inner.label in term)
    return by_formula or outer.values.groupby(inner.values, observed=True).nunique().max() == 1


def _with_outer_factors(names: Sequence[str], nests: Mapping[str, pd.DataFrame]) -> list[str]:
    return list(dict.fromkeys(each for name in names for each in nests.get(name, [name])))


def _settings(matrix: ModelMatrix, name: str, given: object) -> list[Setting]:
    """The levels of a factor or the values of a quantity, or those of them that were given."""
    variables = [matrix.variables[each] for each in matrix.formula.fixed_variables]
    named = sorted((each for each in variables if name in names_of(each)), key=lambda each: each.is_factor)
    if not named:
        known = dict.fromkeys(names_of(each)[0] for each in variables)
        raise InputError(f'"{name}" is not among the fixed variables of the formula, which are {listed(known)}.')
    chosen = None if given is None else list(dict.fromkeys(np.atleast_1d(np.array(given, dtype=object))))
    if named[0].is_factor:
        levels = named[0].levels if chosen is None else [level_text(level) for level in chosen]
        if not levels or not set(levels) <= set(named[0].levels):
            raise InputError(f'at= gives "{name}" the levels {listed(levels)}, but it has {listed(named[0].levels)}.')
        return list(levels)
    column = named[0].expression.sheet.loc[named[0].values.index, name]
    if column.dtype.kind != "f":
        return list(factor(column).cat.categories if chosen is None else as_text(pd.Series(chosen, dtype=object)))
    if chosen is not None:
        numbers = pd.to_numeric(pd.Series(chosen), errors="coerce").astype(float)
        if numbers.empty or not np.isfinite(numbers).all():
            raise InputError(f'"{name}" is a quantity, so at= must give it numbers; got {given!r}.')
        return numbers.tolist()
    if column.nunique() > MOST_VALUES:
        low, high = column.quantile([0.25, 0.75])
        raise InputError(f'"{name}" is a quantity. Say where to take it, as in at={{"{name}": [{low:g}, {high:g}]}}.')
    return sorted(column.unique().tolist())


def cell_means(values: pd.Series, cells: Sequence[pd.Series], units: Array) -> pd.DataFrame:
    """The observed `mean` of each cell and its standard error `sem`, both over independent units."""
    by_unit = values.groupby([*cells, units]).mean()
    return by_unit.groupby(level=list(range(len(cells)))).agg(["mean", "sem"])
