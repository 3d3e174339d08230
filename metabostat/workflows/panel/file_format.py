"""A panel's model as the plain data of its file. The format is described in docs/panels.md, and must not drift."""

from typing import Any

import numpy as np
import pandas as pd

from metabostat.core.errors import check_choice
from metabostat.core.scale import LOG_BASES
from metabostat.models.panel import Aim, LogOdds
from metabostat.models.shift import Landmarks
from metabostat.preprocess import Pipeline, Recipe
from metabostat.workflows.panel.fingerprints import Fingerprints
from metabostat.workflows.panel.model import ClinicalColumn, PanelModel

FORMAT, VERSION = "metabostat-panel", 1
_FEATURE_NUMBERS = ["mz", "rt", "presence", "median", "qc_median"]


def plain(value: Any) -> Any:
    """JSON's types, with None for NaN."""
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray | pd.Index):
        return [plain(item) for item in value]
    if isinstance(value, np.generic):
        value = value.item()
    return None if pd.isna(value) else value


def model_to_dict(model: PanelModel) -> dict[str, Any]:
    steps = model.pipeline.to_dict()["steps"]
    fills = pd.Series(next(step["fill"] for step in steps if step["step"] == "fill"), model.pipeline.columns)
    ends = np.cumsum([len(column.terms) for column in model.clinical], dtype=int)
    parts = (np.split(each.clinical, ends) for each in (model.log_odds, model.clinical_only))
    sets = {"panel": model.coefficients.index, "controls": model.controls}
    return {
        "outcome": {"column": model.group, "reference": model.labels[0], "case": model.labels[1]},
        "model": {
            "intercept": model.log_odds.intercept,
            "features": [{"id": feature, "coefficient": value} for feature, value in model.coefficients.items()],
            "clinical": [
                {"name": column.name, "levels": column.levels, "coefficients": joint, "coefficients_alone": alone}
                for column, joint, alone in zip(model.clinical, *parts, strict=False)
            ],
            "intercept_alone": model.clinical_only.intercept,
            "cutoff": model.cutoff,
            "aim": {"sensitivity": model.aim.sensitivity, "specificity": model.aim.specificity},
        },
        "preparation": _preparation(model.pipeline, steps),
        "features": model.features.assign(fill=fills).reset_index(names="id").to_dict("records"),
        "shift": {
            name: {
                "features": sets[name],
                "means": each.means,
                "sd": each.sd,
                "df": each.df,
                "n_subjects": each.n_subjects,
            }
            for name, each in model.landmarks.items()
        },
        "fingerprints": {
            "exact": model.fingerprints.exact,
            "profile": model.fingerprints.profile,
            "hashes": sorted(model.fingerprints.hashes),
        },
    }


def _preparation(pipeline: Pipeline, steps: list[dict[str, Any]]) -> dict[str, Any]:
    normalisations, transform = [], {"method": "none", "offset": None}
    for step in steps:
        check_choice("step", step["step"], ("normalise", "fill", "log", "glog"))
        if step["step"] == "normalise":
            constants = {name: step[name] for name in ("method", "typical", "reference")}
            normalisations.append(constants | {"features": pipeline.columns[step.get("columns", slice(None))]})
        elif step["step"] != "fill":
            transform = {"method": step["step"], "offset": step.get("offset")}
    return {
        "intensity_scale": pipeline.input_scale,
        "zeros": pipeline.zeros,
        "internal_standard": {"features": pipeline.recipe.internal_standard, "typical": pipeline.typical_standard},
        "sample_factor": {"column": pipeline.recipe.sample_factor, "typical": pipeline.typical_factor},
        "normalisations": normalisations,
        "transform": transform,
    }


def model_from_dict(stored: dict[str, Any]) -> PanelModel:
    """Raises KeyError, TypeError or ValueError if a part is missing or is not what it should be."""
    outcome, model, prints = stored["outcome"], stored["model"], stored["fingerprints"]
    features = pd.DataFrame(stored["features"]).set_index("id").rename_axis(None)
    features = features.astype(dict.fromkeys(_FEATURE_NUMBERS, float) | {"required": bool, "name": object})
    ids = pd.Index([each["id"] for each in model["features"]], dtype=str)
    if not features.loc[ids, "required"].all() or stored["shift"]["panel"]["features"] != ids.tolist():
        raise ValueError("its lists of features disagree")
    clinical = tuple(
        ClinicalColumn(each["name"], None if each["levels"] is None else tuple(each["levels"]))
        for each in model["clinical"]
    )
    n_terms = sum(len(column.terms) for column in clinical)
    joint, alone = (
        _numbers([value for each in model["clinical"] for value in each[key]], n_terms)
        for key in ("coefficients", "coefficients_alone")
    )
    intercept, intercept_alone, cutoff = _numbers([model["intercept"], model["intercept_alone"], model["cutoff"]], 3)
    if not 0 <= cutoff <= 1:
        raise ValueError("the cut-off is not a probability")
    return PanelModel(
        group=outcome["column"],
        labels=(outcome["reference"], outcome["case"]),
        coefficients=pd.Series(_numbers([each["coefficient"] for each in model["features"]], len(ids)), ids),
        clinical=clinical,
        log_odds=LogOdds(float(intercept), joint, 1.0),
        clinical_only=LogOdds(float(intercept_alone), alone, 0.0),
        cutoff=float(cutoff),
        aim=Aim(model["aim"]["sensitivity"], model["aim"]["specificity"]),
        pipeline=_pipeline(stored["preparation"], features["fill"], [*ids, *stored["shift"]["controls"]["features"]]),
        features=features.drop(columns="fill"),
        landmarks={name: _landmarks(stored["shift"][name]) for name in ("panel", "controls")},
        fingerprints=Fingerprints(tuple(prints["exact"]), tuple(prints["profile"]), frozenset(prints["hashes"])),
    )


def _numbers(values: list[Any], *shape: int) -> np.ndarray:
    numbers = np.array(values, dtype=float).reshape(shape)
    if not np.isfinite(numbers).all():
        raise ValueError("a number is missing")
    return numbers


def _landmarks(stored: dict[str, Any]) -> Landmarks:
    count = len(stored["features"])
    means, sd = _numbers(stored["means"], 2, count), _numbers(stored["sd"], count)
    return Landmarks(means, sd, float(stored["df"]), int(stored["n_subjects"]))


def _pipeline(stored: dict[str, Any], fills: pd.Series, outputs: list[str]) -> Pipeline:
    scale, standard, factor = stored["intensity_scale"], stored["internal_standard"], stored["sample_factor"]
    check_choice("intensity_scale", scale, ("raw", *LOG_BASES, "unknown"))
    check_choice("zeros", stored["zeros"], ("absent", "measured"))
    fills, steps = fills.drop(standard["features"]), []
    for each in stored["normalisations"]:
        check_choice("method", each["method"], ("pqn", "total", "median"))
        columns = [fills.index.get_loc(feature) for feature in each["features"]]
        constants = {"method": each["method"], "reference": each["reference"], "typical": float(each["typical"])}
        steps.append({"step": "normalise", "intensity_scale": scale, "columns": columns} | constants)
    steps.append({"step": "fill", "intensity_scale": scale, "fill": _numbers(fills.tolist(), len(fills)).tolist()})
    method, output_scale = stored["transform"]["method"], scale
    check_choice("transform", method, ("none", "log", "glog"))
    if method == "log":
        steps, output_scale = [*steps, {"step": "log", "base": 2.0}], "log2"
    elif method == "glog":
        steps, output_scale = [*steps, {"step": "glog", "offset": float(stored["transform"]["offset"])}], "unknown"
    return Pipeline.from_dict(
        {
            "features": fills[outputs].index.tolist(),
            "columns": fills.index.tolist(),
            "scale": output_scale,
            "input_scale": scale,
            "zeros": stored["zeros"],
            "recipe": Recipe(internal_standard=standard["features"], sample_factor=factor["column"]).to_dict(),
            "typical_standard": float(standard["typical"]),
            "typical_factor": float(factor["typical"]),
            "steps": steps,
        }
    )
