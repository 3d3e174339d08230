"""A model that R fits: any that lme4 accepts."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from metabostat.core.arrays import Array
from metabostat.featurewise.formula.parsing import RandomTerm, Term
from metabostat.featurewise.formula.variables import Variable
from metabostat.featurewise.models.fits import Fits
from metabostat.featurewise.models.linear import least_squares
from metabostat.r import mixed


@dataclass(frozen=True)
class RModel:
    """The fixed columns, and the random terms with a stand-in for each of the user's names."""

    matrix: Array
    random: str
    variables: Mapping[str, Any]

    @staticmethod
    def of(
        matrix: Array, random: Sequence[RandomTerm], slopes: Mapping[str, Variable], groupings: Mapping[Term, Array]
    ) -> "RModel":
        names = {name: f"v{number}" for number, name in enumerate(slopes)}
        groups = {grouping: f"g{number}" for number, grouping in enumerate(groupings)}
        terms = [
            replace(
                term,
                effects=tuple(tuple(names[name] for name in effect) for effect in term.effects),
                grouping=(groups[term.grouping],),
            )
            for term in random
        ]
        variables = {groups[grouping]: pd.Categorical(codes.astype(str)) for grouping, codes in groupings.items()}
        for name, variable in slopes.items():
            variables[names[name]] = (
                variable.values.array if variable.is_factor else variable.values.to_numpy().squeeze()
            )
        return RModel(matrix, " + ".join(map(str, terms)), variables)

    def fit(self, values: Array) -> tuple[Fits, Array]:
        """The fits, and R's warning on each feature or "". Least squares first finds what its gaps leave estimable."""
        start = least_squares(values, self.matrix)
        fits, warnings = start.fits, np.full(values.shape[1], "", dtype=object)
        features, kept = np.flatnonzero(fits.reason == ""), ~start.aliased
        if not len(features):
            return fits, warnings
        found = mixed.fit_table(values[:, features], self.matrix, kept[features], self.random, self.variables)
        n_parameters = max(each["slopes"].shape[1] if "slopes" in each else 0 for each in found)
        slopes = np.zeros((len(fits.n), n_parameters, *fits.unscaled.shape[1:]))
        for feature, each in zip(features, found, strict=True):
            if "error" in each:
                fits.reason[feature], fits.variance[feature] = f"R could not fit it: {_one_line(each['error'])}", np.nan
                continue
            columns, warnings[feature] = np.flatnonzero(kept[feature]), _one_line(each["warning"])
            block, square = np.ix_(columns, columns), (len(columns), len(columns))
            fits.coefficients[feature], fits.unscaled[feature], fits.variance[feature] = 0, 0, each["variance"][0]
            fits.coefficients[feature, columns] = each["coefficients"]
            fits.unscaled[feature][block] = each["unscaled"].reshape(square)
            for own, slope in zip(slopes[feature], each["slopes"].T if self.random else (), strict=False):
                own[block] = slope.reshape(square)
        if not self.random:
            return fits, warnings
        # lmerTest's slopes cover the residual variance too, so it adds no degrees of freedom of its own.
        unknown = np.full(fits.components.shape, np.nan)
        return replace(fits, slopes=slopes, df_residual=np.full(len(fits.n), np.inf), components=unknown), warnings


def _one_line(message: Array) -> str:
    """R's message, without the stand-ins and the figures in which features differ."""
    return re.sub(r"\s*(\(.*|with max.*|: [-\d].*)", "", str(message[0]).partition("\n")[0])
