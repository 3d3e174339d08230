"""A formula in a cross-check: the columns that both engines get, and the native engine's figures."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from metabostat.core.study import Study
from metabostat.featurewise.formula import functions
from metabostat.featurewise.formula.parsing import parse, sides
from metabostat.featurewise.formula.variables import Variable
from metabostat.preprocess import Recipe
from metabostat.workflows.features.reading import read_frame, sample_sheet
from metabostat.workflows.features.result import FeatureFits
from metabostat.workflows.features.run import fit_features

_AS_THEY_STAND = Recipe(normalisation=None, min_group_presence=None, adjust_batch=False)


def formula_columns(study: Study, text: str) -> tuple[str, pd.DataFrame, list[str]]:
    """The formula for R, its columns as floats or text, and those that R must be told are factors.

    R evaluates the formula, so it is handed on only after the native engine has, which knows a fixed set of calls.
    """
    formula = parse(text)
    frame = read_frame(study, study.roles.index[study.roles == "sample"].sort_values(), formula)
    sheet = sample_sheet(study, frame.ids)
    variables = [*frame.variables.values(), *(Variable.of(name, sheet) for name in formula.grouping_variables)]
    columns = {name: column[frame.ids] for each in variables for name, column in each.expression.sheet.items()}
    coded = {each.columns[0] for each in frame.variables.values() if each.is_factor and each.is_column}
    factors = sorted(name for name, column in columns.items() if name in coded or column.dtype.kind != "f")
    columns |= {name: functions.as_text(columns[name]) for name in factors}
    return sides(text)[1], pd.DataFrame(columns).sort_index(axis=1), factors


class NativeFormula:
    """`fit_features` with nothing added, on the features and in the order of levels that R recorded."""

    def __init__(self, table: pd.DataFrame, sheet: pd.DataFrame, settings: Any, recorded: dict[str, Any]) -> None:
        self._features = list(np.atleast_1d(recorded["fitted"]))
        self._compared = list(np.atleast_1d(recorded["compared"]))
        levels = dict(zip(np.atleast_1d(recorded["factors"]), recorded["levels"], strict=True))
        sheet = sheet.assign(**{name: functions.factor(sheet[name], list(order)) for name, order in levels.items()})
        values = table[self._features]
        values = np.log2(values) if settings.intensity_scale == "raw" and values.min(axis=None) > 0 else values
        self._study = Study(values, sheet, intensity_scale="unknown", zeros="measured", qc=[], blanks=[], batch=False)
        self._formula = settings.formula

    @cached_property
    def fit(self) -> FeatureFits:
        return fit_features(self._study, self._formula, moderate=False, subject=False, recipe=_AS_THEY_STAND)

    def _by_feature(self, table: pd.DataFrame, prefix: str = "") -> dict[str, Any]:
        """Each column as rows × features, with p as its logarithm."""
        numbers = table.select_dtypes("floating")
        numbers = numbers.assign(log_p=np.log(numbers["p"].clip(lower=1e-300))) if "p" in numbers else numbers
        return {prefix + name: column.to_numpy().reshape(-1, len(self._features)) for name, column in numbers.items()}

    def coefficients(self) -> dict[str, Any]:
        return self._by_feature(self.fit.coefficients) | {"names": self.fit.model_matrix.columns}

    def terms(self) -> dict[str, Any]:
        return self._by_feature(self.fit.terms) | {"names": self.fit.summary.index}

    def marginal(self) -> dict[str, Any]:
        factor, *by = self._compared
        return self._by_feature(self.fit.means(factor, by), "mean_") | self._by_feature(self.fit.contrasts(factor, by))
