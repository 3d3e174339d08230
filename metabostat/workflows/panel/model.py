"""All that is locked in a panel, and the way from a table as measured to a score.

These types are also the schema of the panel's file, which msgspec checks; see docs/stored-files.md. So a panel that was
just built and one that was loaded are the same thing.
"""

import json
from collections.abc import Sequence
from functools import cached_property
from hashlib import sha256
from numbers import Real
from typing import Annotated, Literal, Self, TypeAlias, cast

import msgspec
import numpy as np
import pandas as pd
from msgspec import Meta, Struct, field
from msgspec.structs import replace
from scipy.special import expit

from metabostat import __version__
from metabostat.core.arrays import Array
from metabostat.core.errors import InputError, listed
from metabostat.core.sheet import level_text, require_column
from metabostat.core.stored import StoredFormat
from metabostat.featurewise.survival import Survival
from metabostat.models.baseline_hazard import BaselineHazard
from metabostat.models.fingerprints import Fingerprints
from metabostat.models.panel import Aim, LogOdds
from metabostat.models.shift import GroupMoments, TrainingRange
from metabostat.preprocess import Pipeline, Recipe
from metabostat.resampling.risk import RISK_GROUPS

FORMAT = StoredFormat("metabostat-panel", 2, "a panel", "Name the file that panel.save wrote.")
Label: TypeAlias = str | bool | int | float
Positive = Annotated[float, Meta(gt=0)]
Probability = Annotated[float, Meta(ge=0, le=1)]
Scale = Literal["raw", "log2", "log10", "ln", "unknown"]
Zeros = Literal["absent", "measured"]

_IMPLAUSIBLE_LOG_ODDS = 15.0
"""Odds of three million to one. It stands in for the range of a quantity where a panel's file holds none."""


class LockedGroups(Struct, tag="groups", tag_field="kind"):
    """The column that held two groups, and their labels as the user wrote them."""

    column: str
    reference: Label
    case: Label

    @property
    def levels(self) -> tuple[str, str]:
        return level_text(self.reference), level_text(self.case)


class LockedSurvival(Struct, tag="survival", tag_field="kind"):
    """The columns of a survival time, and what turns a score into a risk.

    Attributes:
        horizon: The time, from a sample's entry, that a risk is for.
        tertiles: The scores from which the middle and the high risk group begin.
    """

    time: str
    event: str
    entry: str | None
    horizon: Positive
    baseline: BaselineHazard
    tertiles: tuple[float, float]

    @property
    def columns(self) -> Survival:
        return Survival(self.time, self.event, self.entry)

    def reading(self, columns: object) -> "LockedSurvival":
        """The same for a cohort whose outcome is in these columns."""
        if not isinstance(columns, Survival) or (columns.entry is None) != (self.entry is None):
            raise InputError(
                f"This panel was built for {self.columns!r}. If the cohort's columns have other names, give them as "
                f"outcome= in the same form; got {columns!r}."
            )
        return replace(self, **vars(columns))

    def risks(self, score: Array, sheet: pd.DataFrame) -> pd.DataFrame:
        entry = None if self.entry is None else ClinicalColumn(self.entry, None).encode(sheet, "entry")[:, 0]
        groups = np.array(RISK_GROUPS)[np.searchsorted(self.tertiles, score, side="right")]
        return pd.DataFrame({"risk": self.baseline.risk(score, self.horizon, entry), "risk_group": groups}, sheet.index)


def check_horizon(horizon: object, longest: float) -> None:
    if isinstance(horizon, bool) or not (isinstance(horizon, Real) and 0 < float(horizon) <= longest):
        raise InputError(
            f"horizon must be a time above 0 and within the training follow-up of {longest:.4g}; got {horizon!r}."
        )


class ClinicalColumn(Struct):
    """A quantity, or a factor whose levels after the first each have a coefficient."""

    name: str
    levels: tuple[str, ...] | None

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


def encode_clinical(columns: Sequence[ClinicalColumn], sheet: pd.DataFrame) -> Array:
    """Samples × terms."""
    return np.column_stack([np.empty((len(sheet), 0)), *(column.encode(sheet) for column in columns)])


class ClinicalTerm(ClinicalColumn, omit_defaults=True):
    """A clinical column with its coefficients: beside the features, and in the model without them."""

    coefficients: list[float]
    coefficients_alone: list[float]
    range: TrainingRange | None = None

    def __post_init__(self) -> None:
        if not len(self.coefficients) == len(self.coefficients_alone) == len(self.terms):
            raise ValueError(f'"{self.name}" has the wrong number of coefficients')


class FeatureTerm(Struct):
    id: str
    coefficient: float


class PanelRegression(Struct):
    """The score: the log odds or, for a survival time, the log hazard ratio. Only two groups have a `cutoff`."""

    intercept: float
    features: Annotated[list[FeatureTerm], Meta(min_length=1)]
    clinical: list[ClinicalTerm]
    intercept_alone: float
    cutoff: Probability | None
    aim: Aim | None


class InternalStandard(Struct):
    features: list[str]
    typical: Positive


class SampleFactor(Struct):
    column: str | None
    typical: Positive


class Normalisation(Struct):
    method: Literal["pqn", "total", "median"]
    typical: Positive
    reference: list[float | None]
    features: list[str]

    def __post_init__(self) -> None:
        if len(self.reference) != len(self.features):
            raise ValueError("each feature needs one reference")


class Transform(Struct):
    method: Literal["none", "log", "glog"]
    offset: Positive | None

    def __post_init__(self) -> None:
        if self.method == "glog" and self.offset is None:
            raise ValueError("a glog needs its offset")


class Preparation(Struct):
    intensity_scale: Scale
    zeros: Zeros
    internal_standard: InternalStandard
    sample_factor: SampleFactor
    normalisations: list[Normalisation]
    transform: Transform

    @staticmethod
    def of(pipeline: Pipeline) -> "Preparation":
        normalisations, transform = [], Transform("none", None)
        for step in pipeline.to_dict()["steps"]:
            if step["step"] == "normalise":
                features = pipeline.columns[step.get("columns", slice(None))].tolist()
                normalisations.append(Normalisation(step["method"], step["typical"], step["reference"], features))
            elif step["step"] != "fill":
                transform = Transform(step["step"], step.get("offset"))
        standard = InternalStandard(list(pipeline.recipe.internal_standard), pipeline.typical_standard)
        factor = SampleFactor(pipeline.recipe.sample_factor, pipeline.typical_factor)
        scale, zeros = cast(Scale, pipeline.input_scale), cast(Zeros, pipeline.zeros)
        return Preparation(scale, zeros, standard, factor, normalisations, transform)

    def pipeline(self, fills: pd.Series, outputs: list[str]) -> Pipeline:
        scale, standard, factor = self.intensity_scale, self.internal_standard, self.sample_factor
        fills = fills.drop(standard.features)
        steps: list[dict[str, object]] = []
        for each in self.normalisations:
            columns = fills.index.get_indexer(each.features).tolist()
            constants = {"method": each.method, "reference": each.reference, "typical": each.typical}
            own_scale = "log2" if scale == "unknown" else scale  # on logs, PQN is the same shift in any base
            steps.append({"step": "normalise", "intensity_scale": own_scale, "columns": columns} | constants)
        steps.append({"step": "fill", "intensity_scale": scale, "fill": fills.tolist()})
        if self.transform.method == "log":
            steps.append({"step": "log", "base": 2.0})
        elif self.transform.method == "glog":
            steps.append({"step": "glog", "offset": self.transform.offset})
        return Pipeline.from_dict(
            {
                "features": outputs,
                "columns": fills.index.tolist(),
                "scale": {"none": scale, "log": "log2", "glog": "unknown"}[self.transform.method],
                "input_scale": scale,
                "zeros": self.zeros,
                "recipe": Recipe(internal_standard=standard.features, sample_factor=factor.column).to_dict(),
                "typical_standard": standard.typical,
                "typical_factor": factor.typical,
                "steps": steps,
            }
        )


class Feature(Struct):
    id: str
    name: str | None
    mz: float | None
    rt: float | None
    required: bool
    presence: Probability | None
    median: float | None
    qc_median: float | None
    fill: float | None


class Shift(Struct):
    """The moments of the panel's features, and of the controls, which are read only to show a shift."""

    panel: GroupMoments
    controls: GroupMoments


class LockedModel(Struct, dict=True):
    """A panel's file, but for its summary."""

    format: str
    version: int
    software: str
    outcome: LockedGroups | LockedSurvival
    regression: PanelRegression = field(name="model")
    preparation: Preparation
    inputs: list[Feature] = field(name="features")
    shift: Shift
    fingerprints: Fingerprints

    def __post_init__(self) -> None:
        standards = self.preparation.internal_standard.features
        normalised = [name for step in self.preparation.normalisations for name in step.features]
        panel = [term.id for term in self.regression.features]
        required = {feature.id for feature in self.inputs if feature.required}
        filled = {feature.id for feature in self.inputs if feature.fill is not None} - set(standards)
        agree = (
            self.shift.panel.features == panel
            and required >= {*panel, *standards, *normalised}
            and filled >= {*panel, *normalised, *self.shift.controls.features}
            and filled >= {*self.fingerprints.exact, *self.fingerprints.profile}
            and len(self.inputs) == len(filled) + len(standards)
        )
        if not agree:
            raise ValueError("its lists of features disagree")
        if isinstance(self.outcome, LockedGroups) and None in (self.regression.cutoff, self.regression.aim):
            raise ValueError("a panel of two groups needs its cutoff and its aim")

    @classmethod
    def of(cls, parts: dict[str, object]) -> Self:
        """From its parts under their keys in the file. They go through JSON, so what is built can be read again."""
        header = {"format": FORMAT.name, "version": FORMAT.version, "software": f"metabostat {__version__}"}
        return msgspec.json.decode(msgspec.json.encode(parts | header, enc_hook=_builtin), type=cls)

    @property
    def measure(self) -> tuple[str, str]:
        """The name and the title of its measure of discrimination."""
        return ("auc", "AUC") if isinstance(self.outcome, LockedGroups) else ("c_index", "C-index")

    @property
    def cutoff(self) -> float:
        """The probability from which a sample is called a case; NaN for a survival time."""
        return np.nan if self.regression.cutoff is None else self.regression.cutoff

    @property
    def clinical(self) -> list[ClinicalTerm]:
        return self.regression.clinical

    @cached_property
    def coefficients(self) -> pd.Series:
        """The score per unit of each prepared feature."""
        return pd.Series({term.id: term.coefficient for term in self.regression.features})

    @property
    def log_odds(self) -> LogOdds:
        """The intercept and the clinical terms, with a slope of 1 on the features' sum."""
        joint = [value for term in self.clinical for value in term.coefficients]
        return LogOdds(self.regression.intercept, np.array(joint), 1.0)

    @property
    def clinical_only(self) -> LogOdds:
        alone = [value for term in self.clinical for value in term.coefficients_alone]
        return LogOdds(self.regression.intercept_alone, np.array(alone), 0.0)

    @property
    def terms(self) -> pd.Series:
        """The score per unit of each prepared feature and clinical term, and the intercept."""
        terms = [*self.coefficients.index, *(term for column in self.clinical for term in column.terms), "(intercept)"]
        values = [*self.coefficients, *self.log_odds.clinical, self.log_odds.intercept]
        return pd.Series(values, pd.Index(terms, name="term"), name="coefficient")

    @cached_property
    def features(self) -> pd.DataFrame:
        """A row for each `Feature` that is read."""
        table = pd.DataFrame(msgspec.to_builtins(self.inputs)).set_index("id").rename_axis(None)
        return table.astype(dict.fromkeys(table.columns, float) | {"required": bool, "name": object})

    @cached_property
    def pipeline(self) -> Pipeline:
        """It gives the panel's features, and then the controls."""
        outputs = [*self.shift.panel.features, *self.shift.controls.features]
        return self.preparation.pipeline(self.features["fill"], outputs)

    @property
    def sheet_columns(self) -> list[str]:
        """The columns of the sample sheet that new samples must have."""
        entry = self.outcome.entry if isinstance(self.outcome, LockedSurvival) else None
        names = [*(column.name for column in self.clinical), self.preparation.sample_factor.column, entry]
        return [name for name in dict.fromkeys(names) if name is not None]

    def scores(self, prepared: pd.DataFrame, sheet: pd.DataFrame) -> pd.DataFrame:
        """The `score` of the output of `pipeline`, with its probability and call, or its risk and risk group."""
        weighted = prepared[self.coefficients.index].to_numpy() @ self.coefficients.to_numpy()
        score = self.log_odds(encode_clinical(self.clinical, sheet), weighted)
        table = pd.DataFrame({"score": score}, sheet.index)
        if isinstance(self.outcome, LockedSurvival):
            return table.join(self.outcome.risks(score, sheet))
        labels = pd.Series([self.outcome.reference, self.outcome.case]).to_numpy()
        return table.assign(probability=expit(score), predicted=labels[(expit(score) >= self.cutoff).astype(int)])

    def shifts(self, prepared: pd.DataFrame, *, together: bool) -> Array:
        """The larger of the shifts of the panel's features and of its controls."""
        panel, controls = self.shift.panel, self.shift.controls
        return np.maximum(panel.shifts(prepared, together=together), controls.shifts(prepared, together=together))

    def out_of_range(self, sheet: pd.DataFrame) -> pd.DataFrame:
        """Samples × clinical quantities: whether a value lies too far from those of the training samples."""
        average_features = np.mean(self.shift.panel.means, axis=0) @ self.coefficients.to_numpy()
        log_odds = self.log_odds(encode_clinical(self.clinical, sheet), average_features)
        outside = pd.DataFrame(index=sheet.index)
        for column in self.clinical:
            if column.range is not None:
                outside[column.name] = column.range.excludes(column.encode(sheet)[:, 0])
            elif column.levels is None:
                outside[column.name] = np.abs(log_odds) > _IMPLAUSIBLE_LOG_ODDS
        return outside


def _builtin(value: str | np.ndarray | np.generic | pd.Index) -> object:
    """A `Decision` as its sentence, and NumPy's numbers as Python's."""
    return str(value) if isinstance(value, str) else value.tolist()


class Measure(Struct):
    measure: str
    estimate: float | None
    low: float | None
    high: float | None


class CurvePoint(Struct):
    size: int
    estimate: float | None
    low: float | None
    high: float | None
    smoothed: float | None


class Summary(Struct):
    headline: tuple[str, ...]
    performance: Annotated[list[Measure], Meta(min_length=1)]
    curve: Annotated[list[CurvePoint], Meta(min_length=1)]
    p: Probability | None
    decisions: tuple[str, ...]
    settings: dict[str, object]


class PanelFile(LockedModel, omit_defaults=True):
    summary: Summary
    checksum: str | None = None

    def digest(self) -> str:
        """The SHA-256 of all that makes a call and of how the calls did, however the file is laid out."""
        summary = self.summary
        parts = [self.outcome, self.regression, self.preparation, self.inputs, summary.performance, summary.p]
        return sha256(json.dumps(msgspec.to_builtins(parts), sort_keys=True).encode()).hexdigest()


class _SummaryOfVersion1(Struct):
    curve: list[dict[str, object]]


class _ChangedSinceVersion1(Struct):
    outcome: dict[str, object]
    summary: _SummaryOfVersion1


def migrated(content: dict) -> dict:
    """Version 1 knew only two groups, and called the curve's points by the AUC."""
    if content["version"] > 1:
        return content
    old, names = msgspec.convert(content, _ChangedSinceVersion1), {"auc": "estimate", "auc_smoothed": "smoothed"}
    curve = [{names.get(name, name): value for name, value in point.items()} for point in old.summary.curve]
    return content | {"outcome": old.outcome | {"kind": "groups"}, "summary": content["summary"] | {"curve": curve}}
