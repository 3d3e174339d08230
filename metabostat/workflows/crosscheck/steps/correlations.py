"""The correlations of all pairs of features."""

import numpy as np

from metabostat.featurewise.correlation import PartialCorrelation
from metabostat.workflows.correlation import CorrelatedStudy, Correlations
from metabostat.workflows.crosscheck.steps.preparation import detection_limits, with_intercept
from metabostat.workflows.crosscheck.steps.step import MOST_VALUES, RStep, as_text


def correlations_step(result: Correlations) -> RStep:
    title, method = "the correlations, their p and the FDR", result.settings["method"]
    if len(result.table) > MOST_VALUES or sum(side.values.size for side in result.sides.values()) > MOST_VALUES:
        return RStep("correlations", title, not_run=f"R takes at most {MOST_VALUES:,} pairs, and as many values.")
    model = PartialCorrelation(result.design, method)
    has_repeats = model.has_repeats
    data = {
        "sides": [_side(side, method) for side in result.sides.values()],
        "is_spearman": method == "spearman",
        "nuisance": with_intercept(model.nuisance),
        "df": result.table["df"].to_numpy(dtype=float) if has_repeats else None,
        "level": float(result.settings["fdr"]),
    }
    given = ["the prepared values, with any imputation", *["the degrees of freedom that repeats leave"] * has_repeats]
    return RStep("correlations", title, data, [*given, *["the test of shared structure"] * (result.shared is not None)])


def _side(side: CorrelatedStudy, method: str) -> dict[str, object]:
    has_gaps = side.values.isna().any().to_numpy()
    is_filled = has_gaps.any() and not side.is_censored(method)
    return {
        "values": (side.filled if is_filled else side.values).to_numpy(),
        "limits": detection_limits(side.analysis) if has_gaps.any() and not is_filled else np.empty((0, 0)),
        "has_gaps": has_gaps,
        "features": as_text(side.values.columns),
    }
