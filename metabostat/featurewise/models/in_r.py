"""Any model that lme4 accepts, fitted by R: random slopes and crossed terms."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from metabostat.core.arrays import Array
from metabostat.featurewise.formula.matrix import INTERCEPT, ModelMatrix
from metabostat.featurewise.formula.parsing import Formula, RandomTerm, Term, label
from metabostat.featurewise.formula.variables import Variable
from metabostat.featurewise.models.fits import Fits
from metabostat.featurewise.models.linear import least_squares
from metabostat.r.calls import run_script


@dataclass(frozen=True)
class RModel:
    """A linear or mixed model as plain numbers, so that no text of a user's reaches R.

    Attributes:
        matrix: Samples × fixed columns.
        effects: For each random term, samples × the columns whose coefficients vary.
        groups: For each random term, each sample's group.
        components: The names of the variances in `Fits.components`: "subject" for an intercept, "subject_day" for a
            slope.
    """

    matrix: Array
    effects: list[Array]
    groups: list[Array]
    components: list[str]

    @staticmethod
    def of(
        matrix: Array, random: Sequence[RandomTerm], slopes: Mapping[str, Variable], groupings: Mapping[Term, Array]
    ) -> "RModel":
        effects, groups, components = [], [], []
        for term in (part for each in random for part in each.independent_parts):
            columns, names = np.ones((len(matrix), 1)), [INTERCEPT]
            if term.effects:
                table = ModelMatrix(Formula(term.effects, term.has_intercept, ()), slopes).table
                columns, names = table.to_numpy(), list(table)
            effects.append(columns)
            groups.append(groupings[term.grouping])
            components += [label(term.grouping) + ("" if name == INTERCEPT else f"_{name}") for name in names]
        return RModel(matrix, effects, groups, components)

    def fit(self, values: Array) -> tuple[Fits, Array]:
        """The fits, and any error or warning of R's on each. Least squares first finds what gaps leave estimable."""
        start = least_squares(values, self.matrix)
        fits = replace(start.fits, components=np.full((values.shape[1], len(self.components)), np.nan))
        warnings = np.full(values.shape[1], "", dtype=object)
        features, kept = np.flatnonzero(fits.reason == ""), ~start.aliased
        if not len(features):
            return fits, warnings
        terms = enumerate(zip(self.effects, self.groups, strict=True))
        random = {f"g{place}": {"effects": effects, "groups": groups} for place, (effects, groups) in terms}
        found = run_script("mixed.R", "fit_table", values[:, features], self.matrix, kept[features], random).values()
        n_parameters = max(each["slopes"].shape[1] if "slopes" in each else 0 for each in found)
        slopes = np.zeros((len(fits.n), n_parameters, *fits.unscaled.shape[1:]))
        for feature, each in zip(features, found, strict=True):
            warnings[feature] = str(each.get("error", each["warning"])[0])
            if "error" in each:
                fits.reason[feature], fits.variance[feature] = "R could not fit it", np.nan
                continue
            columns = np.flatnonzero(kept[feature])
            block, square = np.ix_(columns, columns), (len(columns), len(columns))
            fits.coefficients[feature], fits.unscaled[feature], fits.variance[feature] = 0, 0, each["variance"][0]
            fits.coefficients[feature, columns] = each["coefficients"]
            fits.unscaled[feature][block] = each["unscaled"].reshape(square)
            if self.groups:
                fits.components[feature] = each["components"]
                for own, slope in zip(slopes[feature], each["slopes"].T, strict=False):
                    own[block] = slope.reshape(square)
        if not self.groups:
            return fits, warnings
        # lmerTest's slopes cover the residual variance too, so it adds no degrees of freedom of its own.
        return replace(fits, slopes=slopes, df_residual=np.full(len(fits.n), np.inf)), warnings
