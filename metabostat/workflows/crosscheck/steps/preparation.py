"""From the table as measured to the values that were tested."""

import numpy as np

from metabostat.core.arrays import Array
from metabostat.core.scale import LOG_BASES
from metabostat.design.nuisance import Nuisance, as_terms
from metabostat.preprocess.analysis import Analysis
from metabostat.preprocess.fold import STEADY_PQN, Block
from metabostat.preprocess.transform import GlogTransformer
from metabostat.workflows.crosscheck.steps.step import MOST_VALUES, RStep, as_text, from_one

BEFORE = "the table after the steps that run once, such as drift correction, and which features passed the filters"


def preparation_step(analysis: Analysis, wanted: Array) -> RStep:
    """It leaves R with the `values`, `limits` and `features` at these positions of `analysis.values`."""
    steps, values = analysis.steps, analysis.values.iloc[:, wanted]
    normalised = [block for block in steps.blocks if block.normaliser is not None]
    if steps.recipe.batch_correction is not None or (normalised and analysis.measured.size > MOST_VALUES):
        return _as_given(analysis, wanted)
    measured, kept = analysis.measured.to_numpy(), np.flatnonzero(analysis.passed)[wanted]
    if not normalised:
        measured, kept = measured[:, kept], np.arange(len(kept))
    squares, features, samples = values**2, as_text(values.columns), as_text(values.index)
    data = {
        "measured": measured,
        "samples": samples,
        "normalisations": [_normalisation(analysis, block) for block in normalised],
        "transform": steps.transform or "none",
        "offset": next((each.action.offset_ for each in steps.steps if isinstance(each.action, GlogTransformer)), None),
        "kept": from_one(kept),
        "features": features,
        "feature_sizes": np.sqrt(squares.mean().to_numpy()),
        "sample_sizes": np.sqrt(squares.mean(axis=1).to_numpy()),
    }
    done = [*(["normalisation"] if normalised else []), *(["logarithm"] if steps.transform else [])]
    given = [BEFORE, *(["which features are the reference for dilution"] if steps.references else [])]
    title = f"the {' and the '.join(done)}" if done else ""
    return RStep("preparation", title, data, given, sources=["dilution.R"] if normalised else [])


def _normalisation(analysis: Analysis, block: Block) -> dict[str, object]:
    steps = analysis.steps
    base = None if steps.input_scale == "raw" else float(LOG_BASES.get(steps.input_scale, 2))
    found: dict[str, object] = {"method": block.normaliser, "columns": from_one(block.amounts), "base": base}
    if block.normaliser != STEADY_PQN:
        in_qcs = steps.quality["qc_median"].to_numpy(dtype=float)[block.amounts]
        return found | {"reference": None if np.isnan(in_qcs).all() else in_qcs if base is None else base**in_qcs}
    steady = next(columns for each, columns in steps.references if each is block)
    nuisance = analysis.design.for_block(block.name).nuisance
    return found | {
        "steady": from_one(np.flatnonzero(np.isin(block.amounts, steady))),
        "has_gaps": bool(analysis.measured.isna().any(axis=None)),
        "reduced": with_intercept(nuisance.without(nuisance.covariates)),
        "full": with_intercept(nuisance.joined(as_terms(analysis.variables))),
    }


def with_intercept(terms: Nuisance) -> Array:
    """Their model matrix."""
    ones = np.ones((len(terms.columns), 1))
    return ones if terms.matrix is None else np.column_stack([ones, terms.matrix])


def detection_limits(analysis: Analysis) -> Array:
    """One for each of `analysis.values`."""
    limits = np.empty(analysis.values.shape)
    for block in analysis.blocks:
        limits[:, block.columns] = block.limits
    return limits


def _as_given(analysis: Analysis, wanted: Array) -> RStep:
    values, limits = analysis.values.iloc[:, wanted], detection_limits(analysis)
    data = {"values": values.to_numpy(), "limits": limits[:, wanted], "features": as_text(values.columns)}
    return RStep("prepared", "", data, [BEFORE, "the normalisation, batch correction and logarithm"])
