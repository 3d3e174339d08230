"""All that is locked in a panel, and the way from a table as measured to a score."""

from dataclasses import dataclass, replace
from numbers import Real
from typing import ClassVar, TypeAlias

import numpy as np
import pandas as pd
from scipy.special import expit

from metabostat.core.arrays import Array
from metabostat.core.errors import InputError, listed
from metabostat.core.sheet import level_text, require_column
from metabostat.featurewise.survival import Survival
from metabostat.models.baseline_hazard import BaselineHazard
from metabostat.models.fingerprints import Fingerprints
from metabostat.models.panel import Aim, LogOdds
from metabostat.models.shift import GroupMoments, TrainingRange
from metabostat.preprocess import Pipeline
from metabostat.resampling.risk import RISK_GROUPS

Label: TypeAlias = str | bool | int | float
_IMPLAUSIBLE_LOG_ODDS = 15.0
"""Odds of three million to one. It stands in for the range of a quantity where a panel's file holds none."""


@dataclass(frozen=True)
class ClinicalColumn:
    """A quantity, or a factor whose levels after the first each have a coefficient."""

    name: str
    levels: tuple[str, ...] | None
    range: TrainingRange | None = None

    @property
    def terms(self) -> list[str]:
        return [self.name] if self.levels is None else [f"{self.name}: {level}" for level in self.levels[1:]]

    def encode(self, sheet: pd.DataFrame, role: str = "clinical") -> Array:
        column = require_column(sheet, self.name, role).astype(object)
        if self.levels is None:
            numbers = pd.to_numeric(column, errors="coerce").to_numpy(dtype=float, na_value=np.nan)
            unusable, wanted, encoded = ~np.isfinite(numbers), "a number", numbers[:, None]
        else:
            codes = pd.Index(self.levels).get_indexer(column.map(level_text))
            unusable, wanted = codes < 0, f"one of {listed(self.levels)}"
            encoded = codes[:, None] == np.arange(1, len(self.levels))
        if unusable.any():
            raise InputError(
                f'The {role} column "{self.name}" must be {wanted}, but it is {listed(column[unusable].unique())} '
                f"for {listed(sheet.index[unusable])}. Correct it, or leave these samples out."
            )
        return encoded


def encode_clinical(columns: tuple[ClinicalColumn, ...], sheet: pd.DataFrame) -> Array:
    """Samples × terms."""
    return np.column_stack([np.empty((len(sheet), 0)), *(column.encode(sheet) for column in columns)])


@dataclass(frozen=True, eq=False)
class ScoreModel:
    """What gives a locked panel's score: the log odds or, for a survival time, the log hazard ratio.

    Attributes:
        coefficients: The score per unit of each prepared feature.
        log_odds: The intercept and the clinical terms, with a slope of 1 on the features' sum.
        clinical_only: The model of the clinical columns alone.
        pipeline: It gives the panel's features, and then the controls that only show a shift.
        features: A row for each feature that is read: `name`, `mz`, `rt`, whether it is `required`, its `presence`
            and `median` in the training samples, and its `qc_median`.
        panel_moments: Where the groups lay in the panel's features; `control_moments` is the same for the controls.
    """

    coefficients: pd.Series
    clinical: tuple[ClinicalColumn, ...]
    log_odds: LogOdds
    clinical_only: LogOdds
    pipeline: Pipeline
    features: pd.DataFrame
    panel_moments: GroupMoments
    control_moments: GroupMoments
    fingerprints: Fingerprints

    @property
    def terms(self) -> pd.Series:
        """The score per unit of each prepared feature and clinical term, and the intercept."""
        terms = [*self.coefficients.index, *(term for column in self.clinical for term in column.terms), "(intercept)"]
        values = [*self.coefficients, *self.log_odds.clinical, self.log_odds.intercept]
        return pd.Series(values, pd.Index(terms, name="term"), name="coefficient")

    @property
    def controls(self) -> pd.Index:
        return self.pipeline.features.drop(self.coefficients.index)

    @property
    def sheet_columns(self) -> list[str]:
        """The columns of the sample sheet that new samples must have."""
        factor = self.pipeline.recipe.sample_factor
        return list(dict.fromkeys([*(column.name for column in self.clinical), *([] if factor is None else [factor])]))

    def score(self, prepared: pd.DataFrame, sheet: pd.DataFrame) -> Array:
        """From the output of `pipeline`."""
        weighted = prepared[self.coefficients.index].to_numpy() @ self.coefficients.to_numpy()
        return self.log_odds(encode_clinical(self.clinical, sheet), weighted)

    def shifts(self, prepared: pd.DataFrame, *, together: bool) -> Array:
        """The larger of the shifts of the panel's features and of its controls; see `GroupMoments.shifts`."""
        of_panel = self.panel_moments.shifts(prepared[self.coefficients.index].to_numpy(), together=together)
        of_controls = self.control_moments.shifts(prepared[self.controls].to_numpy(), together=together)
        return np.maximum(of_panel, of_controls)

    def out_of_range(self, sheet: pd.DataFrame) -> pd.DataFrame:
        """Samples × clinical quantities: whether a value lies too far from those of the training samples."""
        average_features = self.panel_moments.means.mean(axis=0) @ self.coefficients.to_numpy()
        log_odds = self.log_odds(encode_clinical(self.clinical, sheet), average_features)
        outside = pd.DataFrame(index=sheet.index)
        for column in self.clinical:
            if column.range is not None:
                outside[column.name] = column.range.excludes(column.encode(sheet)[:, 0])
            elif column.levels is None:
                outside[column.name] = np.abs(log_odds) > _IMPLAUSIBLE_LOG_ODDS
        return outside


@dataclass(frozen=True, eq=False)
class PanelModel(ScoreModel):
    """A locked panel of two groups.

    Attributes:
        group: The column that held the groups.
        labels: The reference and the case, as the user wrote them.
        cutoff: The probability from which a sample is called a case.
    """

    group: str
    labels: tuple[Label, Label]
    cutoff: float
    aim: Aim

    measure: ClassVar[tuple[str, str]] = ("auc", "AUC")

    @property
    def levels(self) -> tuple[str, str]:
        return level_text(self.labels[0]), level_text(self.labels[1])

    def calls(self, score: Array, sheet: pd.DataFrame) -> pd.DataFrame:
        probability = expit(score)
        predicted = pd.Series(self.labels).to_numpy()[(probability >= self.cutoff).astype(int)]
        return pd.DataFrame({"probability": probability, "predicted": predicted}, sheet.index)


@dataclass(frozen=True, eq=False)
class RiskModel(ScoreModel):
    """A locked panel of a survival time.

    Attributes:
        outcome: Its columns.
        horizon: The time, from a sample's entry, that a risk is for.
        tertiles: The scores from which the middle and the high risk group begin.
    """

    outcome: Survival
    horizon: float
    baseline: BaselineHazard
    tertiles: tuple[float, ...]

    measure: ClassVar[tuple[str, str]] = ("c_index", "C-index")

    @property
    def sheet_columns(self) -> list[str]:
        entry = [] if self.outcome.entry is None else [self.outcome.entry]
        return list(dict.fromkeys([*super().sheet_columns, *entry]))

    def reading(self, columns: object) -> "RiskModel":
        """The same for a cohort whose outcome is in these columns."""
        if not isinstance(columns, Survival) or (columns.entry is None) != (self.outcome.entry is None):
            raise InputError(
                f"This panel was built for {self.outcome!r}. If the cohort's columns have other names, give them as "
                f"outcome= in the same form; got {columns!r}."
            )
        return replace(self, outcome=columns)

    def calls(self, score: Array, sheet: pd.DataFrame) -> pd.DataFrame:
        entry = None
        if self.outcome.entry is not None:
            entry = ClinicalColumn(self.outcome.entry, None).encode(sheet, "entry")[:, 0]
        groups = np.array(RISK_GROUPS)[np.searchsorted(self.tertiles, score, side="right")]
        return pd.DataFrame({"risk": self.baseline.risk(score, self.horizon, entry), "risk_group": groups}, sheet.index)


LockedModel: TypeAlias = PanelModel | RiskModel


def check_horizon(horizon: object, longest: float) -> None:
    if isinstance(horizon, bool) or not (isinstance(horizon, Real) and 0 < float(horizon) <= longest):
        raise InputError(
            f"horizon must be a time above 0 and within the training follow-up of {longest:.4g}; got {horizon!r}."
        )
