"""The recorded ropls runs, as inputs, settings and expected values."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import metabostat as ms
from tests.studies import SHARED

LOCAL = Path(__file__).parent / "reference"
SACURINE = [
    f"sacurine_{name}"
    for name in (
        *("opls_age_auto", "opls_bmi_2_center", "oplsda_1_pareto", "oplsda_auto", "oplsda_auto_subset_odd"),
        *("pca_auto", "pca_nipals_3", "pls2_age_bmi_3", "pls_age_auto", "plsda_2_pareto", "plsda_auto"),
    )
]
CASES = [pytest.param(name, marks=pytest.mark.realdata) for name in SACURINE]
CASES += sorted(path.stem for path in (LOCAL / "ropls").glob("*.json"))
MODELS = [case for case in CASES if not str(case).endswith("_empty")]


@cache
def inputs(name):
    """The features and the responses of an input."""
    if name == "sacurine":
        folder = SHARED / "reference" / "inputs" / "sacurine"
        parts = ("dataMatrix", "sampleMetadata")
        matrix, sheet = (pd.read_csv(folder / f"sacurine_{part}.tsv", sep="\t", index_col=0) for part in parts)
        return matrix.T, sheet
    table = pd.read_csv(LOCAL / "inputs" / f"{name}.csv", index_col=0)
    features = table.filter(regex=r"^M\d+$")
    return features, table.drop(columns=features.columns)


def load(name):
    """The recorded run, X, y, and the same settings in the words of `ropls_table`."""
    folder = SHARED / "reference" if name in SACURINE else LOCAL
    run = json.loads((folder / "ropls" / f"{name}.json").read_text())
    X, sheet = inputs(run["input"])
    args = run["args"]
    settings = {
        "n_components": args["predI"],
        "n_orthogonal": args["orthoI"],
        "scaling": args["scaleC"].replace("standard", "uv"),
        "cv": args["crossvalI"],
        "log10": args["log10L"],
        "subset": X.index[np.array(args["subset"]) - 1] if isinstance(args["subset"], list) else args["subset"],
        "algorithm": args["algoC"].replace("default", "auto"),
        "n_permutations": args["permI"],
        "random_state": run["seed"] or 0,
    }
    return run, X, None if run["y"] is None else sheet[run["y"]].squeeze(axis=1), settings


def difference(found, expected):
    """The largest difference, as a share of the largest expected value. Gaps must be in the same places."""
    expected = np.array(expected, dtype=float)
    found = np.asarray(found, dtype=float).reshape(expected.shape)
    assert (np.isnan(found) == np.isnan(expected)).all()
    return np.nanmax(np.abs(found - expected)) / (np.nanmax(np.abs(expected)) or 1.0)


def signs_like(found, expected):
    """The sign that turns each column towards the expected one."""
    return np.sign((np.asarray(found) * np.asarray(expected)).sum(axis=0))


def estimator_differences(name, engine):
    """How far each attribute of an estimator with the recorded count is from the recorded run."""
    run, X, y, settings = load(name)
    X = np.log10(X) if settings["log10"] else X
    rows = np.array(run.get("subsetVi") or range(1, len(X) + 1)) - 1
    summary, kind = run["unrounded"]["summaryDF"], run["typeC"]
    count = summary["ort" if kind.startswith("OPLS") else "pre"][0]
    model = getattr(ms, kind.replace("-", ""))(count, scaling=settings["scaling"], engine=engine)
    model.fit(X.iloc[rows], y)
    signs = signs_like(model.loadings_, run["loadingMN"]) if kind == "PCA" else 1
    found = {"scoreMN": model.scores_ * signs, "loadingMN": model.loadings_ * signs}
    found |= {"xMeanVn": model.center_, "xSdVn": model.scale_}
    if kind == "PCA":
        found["pcaVarVn"] = model.explained_["variance"]
    else:
        is_classes = kind.endswith("DA")
        fitted = (model.decision_function if is_classes else model.predict)(X.iloc[rows])
        found |= {"weightMN": model.weights_, "vipVn": model.vip_, "cMN": model.y_loadings_}
        found |= {"yPreMN": fitted + 0.5 * (is_classes and fitted.ndim == 1)}
        found |= {"R2X(cum)": model.r2x_, "R2Y(cum)": model.r2y_}
    if kind.startswith("OPLS"):
        found |= {"orthoScoreMN": model.orthogonal_scores_, "orthoLoadingMN": model.orthogonal_loadings_}
        found |= {"orthoWeightMN": model.orthogonal_weights_, "orthoVipVn": model.orthogonal_vip_}
    return {key: difference(value, (run | summary)[key]) for key, value in found.items()}


def stops_early(name):
    """Whether ropls iterated, and so stopped at a change of 1e-6 where the estimators go on to 1e-10."""
    return max(load(name)[0]["modelDF"].get("Iter.", [1])) > 1
