"""The native engine's figures for a formula in a cross-check."""

from functools import cached_property

import numpy as np
import pandas as pd

from metabostat.core.study import Study
from metabostat.featurewise.formula import functions
from metabostat.preprocess import Recipe
from metabostat.workflows.crosscheck.inputs import Settings
from metabostat.workflows.crosscheck.reference import RecordedData
from metabostat.workflows.features.result import FeatureFits
from metabostat.workflows.features.run import fit_features

AS_THEY_STAND = Recipe(normalisation=None, min_group_presence=None, adjust_batch=False, keep_failed_injections=True)


def fitted_study(table: pd.DataFrame, sheet: pd.DataFrame, settings: Settings, recorded: RecordedData) -> Study:
    """The features that R fitted, logged as it logged them, in a study in which nothing is left to recognise."""
    values = table[np.atleast_1d(recorded.fitted)]
    if settings.intensity_scale == "raw" and values.min(axis=None) > 0:
        values = np.log2(values)
    return Study(
        values, sheet, intensity_scale="unknown", zeros="measured", qc=[], blanks=[], batch=False, run_order=False
    )


class NativeFormula:
    """`fit_features` with nothing added, on the features and in the order of levels that R recorded."""

    def __init__(self, table: pd.DataFrame, sheet: pd.DataFrame, settings: Settings, recorded: RecordedData) -> None:
        self._features = list(np.atleast_1d(recorded.fitted))
        self._compared = list(np.atleast_1d(recorded.compared))
        sheet = sheet.copy()
        for name, levels in zip(np.atleast_1d(recorded.factors), recorded.levels, strict=True):
            sheet[name] = functions.factor(sheet[name], list(np.atleast_1d(levels)))
        self._study = fitted_study(table, sheet, settings, recorded)
        self._formula = str(settings.formula)

    @cached_property
    def fit(self) -> FeatureFits:
        fit = fit_features(self._study, self._formula, moderate=False, subject=False, recipe=AS_THEY_STAND)
        assert isinstance(fit, FeatureFits)
        return fit

    def _by_feature(self, table: pd.DataFrame, prefix: str = "") -> dict[str, object]:
        """Each column as rows × features, with p as its logarithm."""
        numbers = table.select_dtypes("floating")
        numbers = numbers.assign(log_p=np.log(numbers["p"].clip(lower=1e-300))) if "p" in numbers else numbers
        return {prefix + name: column.to_numpy().reshape(-1, len(self._features)) for name, column in numbers.items()}

    def coefficients(self) -> dict[str, object]:
        return self._by_feature(self.fit.coefficients) | {"names": self.fit.model_matrix.columns}

    def terms(self) -> dict[str, object]:
        return self._by_feature(self.fit.terms) | {"names": self.fit.summary.index}

    def marginal(self) -> dict[str, object]:
        factor, *by = self._compared
        return self._by_feature(self.fit.means(factor, by), "mean_") | self._by_feature(self.fit.contrasts(factor, by))
