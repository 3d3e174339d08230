"""The panel's file: its schema, which msgspec checks, and a model's way in and out. See docs/stored-files.md."""

import json
from hashlib import sha256
from typing import Annotated, Literal

import msgspec
import numpy as np
import pandas as pd
from msgspec import Meta, Struct

from metabostat import __version__
from metabostat.core.stored import StoredFormat
from metabostat.featurewise.survival import Survival
from metabostat.models.baseline_hazard import BaselineHazard
from metabostat.models.fingerprints import Fingerprints
from metabostat.models.panel import Aim, LogOdds
from metabostat.models.shift import GroupMoments, TrainingRange
from metabostat.preprocess import Pipeline, Recipe
from metabostat.workflows.panel.model import ClinicalColumn, Label, LockedModel, PanelModel, RiskModel, ScoreModel

FORMAT = StoredFormat("metabostat-panel", 2, "a panel", "Name the file that panel.save wrote.")
Positive = Annotated[float, Meta(gt=0)]
Probability = Annotated[float, Meta(ge=0, le=1)]


class StoredGroups(Struct, tag="groups", tag_field="kind"):
    column: str
    reference: Label
    case: Label


class StoredSurvival(Struct, tag="survival", tag_field="kind"):
    time: str
    event: str
    entry: str | None
    horizon: Positive
    baseline: BaselineHazard
    tertiles: tuple[float, float]


class FeatureTerm(Struct):
    id: str
    coefficient: float


class ClinicalTerm(Struct, omit_defaults=True):
    name: str
    levels: tuple[str, ...] | None
    coefficients: list[float]
    coefficients_alone: list[float]
    range: TrainingRange | None = None

    def __post_init__(self) -> None:
        n_terms = 1 if self.levels is None else len(self.levels) - 1
        if not len(self.coefficients) == len(self.coefficients_alone) == n_terms:
            raise ValueError(f'"{self.name}" has the wrong number of coefficients')


class StoredModel(Struct):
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
    intensity_scale: Literal["raw", "log2", "log10", "ln", "unknown"]
    zeros: Literal["absent", "measured"]
    internal_standard: InternalStandard
    sample_factor: SampleFactor
    normalisations: list[Normalisation]
    transform: Transform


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


class StoredMoments(Struct):
    features: list[str]
    means: tuple[list[float], list[float]]
    sd: list[Positive]
    df: float
    n_subjects: Annotated[int, Meta(gt=0)]

    def __post_init__(self) -> None:
        if any(len(values) != len(self.features) for values in (*self.means, self.sd)):
            raise ValueError("each feature needs two means and an SD")


class Shift(Struct):
    panel: StoredMoments
    controls: StoredMoments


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


class PanelFile(Struct, omit_defaults=True):
    format: str
    version: int
    software: str
    outcome: StoredGroups | StoredSurvival
    model: StoredModel
    preparation: Preparation
    features: list[Feature]
    shift: Shift
    fingerprints: Fingerprints
    summary: Summary
    checksum: str | None = None

    def __post_init__(self) -> None:
        standards = self.preparation.internal_standard.features
        normalised = [name for step in self.preparation.normalisations for name in step.features]
        panel = [term.id for term in self.model.features]
        required = {feature.id for feature in self.features if feature.required}
        filled = {feature.id for feature in self.features if feature.fill is not None} - set(standards)
        agree = (
            self.shift.panel.features == panel
            and required >= {*panel, *standards, *normalised}
            and filled >= {*panel, *normalised, *self.shift.controls.features}
            and filled >= {*self.fingerprints.exact, *self.fingerprints.profile}
            and len(self.features) == len(filled) + len(standards)
        )
        if not agree:
            raise ValueError("its lists of features disagree")
        if isinstance(self.outcome, StoredGroups) and None in (self.model.cutoff, self.model.aim):
            raise ValueError("a panel of two groups needs its cutoff and its aim")

    def digest(self) -> str:
        """The SHA-256 of all that makes a call and of how the calls did, however the file is laid out."""
        parts = [self.outcome, self.model, self.preparation, self.features, self.summary.performance, self.summary.p]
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


def file_text(model: LockedModel, summary: dict[str, object], *, with_checksum: bool) -> str:
    """The JSON of a panel. It goes through the schema, so what is written can be read."""
    header = {"format": FORMAT.name, "version": FORMAT.version, "software": f"metabostat {__version__}"}
    parts = header | _model_parts(model) | {"summary": summary}
    stored = msgspec.json.decode(msgspec.json.encode(parts, enc_hook=_builtin), type=PanelFile)
    stored.checksum = stored.digest() if with_checksum else None
    return msgspec.json.format(msgspec.json.encode(stored, order="deterministic"), indent=1).decode() + "\n"


def _builtin(value: str | np.ndarray | np.generic | pd.Index) -> object:
    """A `Decision` as its sentence, and NumPy's numbers as Python's."""
    return str(value) if isinstance(value, str) else value.tolist()


def _model_parts(model: LockedModel) -> dict[str, object]:
    steps = model.pipeline.to_dict()["steps"]
    fills = pd.Series(next(step["fill"] for step in steps if step["step"] == "fill"), model.pipeline.columns)
    ends = np.cumsum([len(column.terms) for column in model.clinical], dtype=int)
    joint = np.split(model.log_odds.clinical, ends)
    alone = np.split(model.clinical_only.clinical, ends)
    clinical = [
        vars(column) | {"coefficients": joint[i], "coefficients_alone": alone[i]}
        for i, column in enumerate(model.clinical)
    ]
    outcome: dict[str, object] | StoredGroups
    if isinstance(model, RiskModel):
        risks = {"horizon": model.horizon, "baseline": model.baseline, "tertiles": model.tertiles}
        outcome, cutoff, aim = {"kind": "survival", **vars(model.outcome), **risks}, None, None
    else:
        outcome, cutoff, aim = StoredGroups(model.group, *model.labels), model.cutoff, model.aim
    return {
        "outcome": outcome,
        "model": {
            "intercept": model.log_odds.intercept,
            "features": [{"id": feature, "coefficient": value} for feature, value in model.coefficients.items()],
            "clinical": clinical,
            "intercept_alone": model.clinical_only.intercept,
            "cutoff": cutoff,
            "aim": aim,
        },
        "preparation": _preparation(model.pipeline),
        "features": model.features.assign(fill=fills).reset_index(names="id").to_dict("records"),
        "shift": {
            "panel": vars(model.panel_moments) | {"features": model.coefficients.index},
            "controls": vars(model.control_moments) | {"features": model.controls},
        },
        "fingerprints": model.fingerprints,
    }


def _preparation(pipeline: Pipeline) -> dict[str, object]:
    normalisations, transform = [], Transform("none", None)
    for step in pipeline.to_dict()["steps"]:
        if step["step"] == "normalise":
            features = pipeline.columns[step.get("columns", slice(None))].tolist()
            normalisations.append(Normalisation(step["method"], step["typical"], step["reference"], features))
        elif step["step"] != "fill":
            transform = Transform(step["step"], step.get("offset"))
    return {
        "intensity_scale": pipeline.input_scale,
        "zeros": pipeline.zeros,
        "internal_standard": InternalStandard(list(pipeline.recipe.internal_standard), pipeline.typical_standard),
        "sample_factor": SampleFactor(pipeline.recipe.sample_factor, pipeline.typical_factor),
        "normalisations": normalisations,
        "transform": transform,
    }


def stored_model(stored: PanelFile) -> LockedModel:
    """The model that a file describes."""
    model, outcome = stored.model, stored.outcome
    features = pd.DataFrame(msgspec.to_builtins(stored.features)).set_index("id").rename_axis(None)
    features = features.astype(dict.fromkeys(features.columns, float) | {"required": bool, "name": object})
    coefficients = pd.Series({term.id: term.coefficient for term in model.features})
    joint = np.array([value for term in model.clinical for value in term.coefficients])
    alone = np.array([value for term in model.clinical for value in term.coefficients_alone])
    outputs = [*coefficients.index, *stored.shift.controls.features]
    scoring = ScoreModel(
        coefficients=coefficients,
        clinical=tuple(ClinicalColumn(term.name, term.levels, term.range) for term in model.clinical),
        log_odds=LogOdds(model.intercept, joint, 1.0),
        clinical_only=LogOdds(model.intercept_alone, alone, 0.0),
        pipeline=_pipeline(stored.preparation, features["fill"], outputs),
        features=features.drop(columns="fill"),
        panel_moments=_moments(stored.shift.panel),
        control_moments=_moments(stored.shift.controls),
        fingerprints=stored.fingerprints,
    )
    if isinstance(outcome, StoredSurvival):
        columns = Survival(outcome.time, outcome.event, outcome.entry)
        return RiskModel(
            **vars(scoring),
            outcome=columns,
            horizon=outcome.horizon,
            baseline=outcome.baseline,
            tertiles=outcome.tertiles,
        )
    assert model.cutoff is not None
    assert model.aim is not None
    labels = outcome.reference, outcome.case
    return PanelModel(**vars(scoring), group=outcome.column, labels=labels, cutoff=model.cutoff, aim=model.aim)


def _moments(stored: StoredMoments) -> GroupMoments:
    return GroupMoments(np.array(stored.means), np.array(stored.sd), stored.df, stored.n_subjects)


def _pipeline(stored: Preparation, fills: pd.Series, outputs: list[str]) -> Pipeline:
    scale, standard, factor = stored.intensity_scale, stored.internal_standard, stored.sample_factor
    fills = fills.drop(standard.features)
    steps: list[dict[str, object]] = []
    for each in stored.normalisations:
        columns = fills.index.get_indexer(each.features).tolist()
        constants = {"method": each.method, "reference": each.reference, "typical": each.typical}
        own_scale = "log2" if scale == "unknown" else scale  # on logs, PQN is the same shift in any base
        steps.append({"step": "normalise", "intensity_scale": own_scale, "columns": columns} | constants)
    steps.append({"step": "fill", "intensity_scale": scale, "fill": fills.tolist()})
    if stored.transform.method == "log":
        steps.append({"step": "log", "base": 2.0})
    elif stored.transform.method == "glog":
        steps.append({"step": "glog", "offset": stored.transform.offset})
    return Pipeline.from_dict(
        {
            "features": outputs,
            "columns": fills.index.tolist(),
            "scale": {"none": scale, "log": "log2", "glog": "unknown"}[stored.transform.method],
            "input_scale": scale,
            "zeros": stored.zeros,
            "recipe": Recipe(internal_standard=standard.features, sample_factor=factor.column).to_dict(),
            "typical_standard": standard.typical,
            "typical_factor": factor.typical,
            "steps": steps,
        }
    )
