"""The steps that read only QC injections: presence, wild injections, correction and CV."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from metabostat.core.arrays import Array, column_medians
from metabostat.core.errors import InputError, listed
from metabostat.core.run_columns import run_positions
from metabostat.core.sheet import level_text
from metabostat.core.study import Study
from metabostat.kernels.scaling import Scaling
from metabostat.preprocess import drift
from metabostat.preprocess.materials import judging_material, on_one_level
from metabostat.preprocess.normalise import divide, natural_log, require_scale, to_raw

MIN_QCS = 3
UNALIGNED = "no QC value in a batch"
_FEWEST_CARRIERS = 0.05
_FEW_CARRIERS = 0.2
_MOST_CARRIERS = 0.7
_DILUTION = 1.5
WEAK_SHARE = 0.2
BLOCK_CELLS = 200_000
"""Features are corrected in blocks of this many values, which bounds the memory of the candidate curves."""
_FEWEST_IN_BLOCK = 64
"""Each block loops over the batches, so blocks that narrowed as samples grew would take quadratic time."""


@dataclass(frozen=True)
class Correction:
    """What can be corrected in a study, given its sheet."""

    run: drift.RunPositions
    kind: str | None  # "drift", "batch" or None
    notes: tuple[str, ...]


def plan_correction(study: Study, ids: pd.Index, is_qc: Array, wanted: bool | str) -> Correction:
    """Decide between drift correction, batch alignment and neither, for the injections `ids`."""
    unplaced = drift.RunPositions(np.zeros(len(ids), dtype=int), None)
    lacking = []
    if is_qc.sum() < MIN_QCS:
        lacking.append(f"at least {MIN_QCS} pooled QCs (there are {is_qc.sum()}; name them with qc=)")
    if wanted is True:
        if study.run_order is None:
            lacking.append("the run order (name its column with run_order=)")
        if lacking:
            raise InputError(f"Drift correction needs {' and '.join(lacking)}.")
        require_scale(study.intensity_scale, "Drift correction")
    if lacking or study.intensity_scale == "unknown":
        return Correction(unplaced, None, ())
    try:
        run, batches = _place(study, ids)
    except InputError:
        if wanted is False:
            return Correction(unplaced, None, ())
        raise
    notes: tuple[str, ...]
    if wanted is False or (run.order is None and len(batches) < 2):
        notes = () if wanted is False else ("The run order is not known, so drift was not corrected.",)
        return Correction(run, None, notes)
    notes = () if run.order is not None else ("The run order is not known, so batches were aligned but not drift.",)
    if len(bare := batches.delete(np.unique(run.batch[is_qc]))):
        notes += (f"The batches {listed(bare)} have no QCs and were left uncorrected.",)
    return Correction(run, "batch" if run.order is None else "drift", notes)


def _place(study: Study, ids: pd.Index) -> tuple[drift.RunPositions, pd.Index]:
    sheet = study.samples.loc[ids]
    # QCs that belong to no batch, as to no extraction plate, trace the run as a whole.
    is_one_run = study.batch is None or sheet.loc[study.roles[ids] == "qc", study.batch].isna().all()
    batch = pd.Series("", ids) if is_one_run else sheet[study.batch].map(level_text, na_action="ignore")
    order = None if study.run_order is None else run_positions(study.samples[study.run_order])[ids]
    for name, column, what in ((study.batch, batch, "batch"), (study.run_order, order, "number")):
        if column is not None and column.isna().any():
            raise InputError(
                f'The column "{name}" has no {what} for {listed(ids[column.isna()])}, so they cannot be corrected '
                "for drift. Fill it in, exclude them, or use Recipe(drift=False)."
            )
    codes, batches = pd.factorize(batch.astype(object), sort=True)
    return drift.RunPositions(codes, None if order is None else order.to_numpy(dtype=float)), batches


def presence(qcs: Array, materials: Array) -> Array:
    """The share of the QCs of its judging material in which each feature is present."""
    judges = materials[:, None] == judging_material(qcs, materials)
    return (judges & ~np.isnan(qcs)).sum(axis=0) / judges.sum(axis=0)


def diluted_in_pool(samples: Array, qcs: Array, scale: str, weak: float) -> Array:
    """Which features only some samples have, and at a level well above that in the QCs, if the QCs have them at all.

    Pooling dilutes such a feature towards the detection limit, so its absence or its CV there says little about it.
    A peak that is picked up at random, in samples and QCs alike, has the same level in both. One that few samples have
    must also stand above `weak`, or it is only a feature that now and then crosses the detection limit.
    """
    count = (~np.isnan(samples)).sum(axis=0)
    in_some = (count >= max(3, _FEWEST_CARRIERS * len(samples))) & (count <= _MOST_CARRIERS * len(samples))
    in_some &= (count >= _FEW_CARRIERS * len(samples)) | (column_medians(samples) > weak)
    if scale == "unknown":
        return in_some & np.isnan(qcs).all(axis=0)
    ratio = column_medians(natural_log(samples, scale)) - column_medians(natural_log(qcs, scale))
    return in_some & (np.isnan(qcs).all(axis=0) | (ratio >= np.log(_DILUTION)))


def cv(raw: Array) -> Array:
    """SD over mean of each column's observed values; NaN with under two values or a mean that is not positive."""
    mean, sd, constant = Scaling.of(raw, "uv")
    known = ((~np.isnan(raw)).sum(axis=0) > 1) & (mean > 0)
    return np.where(constant, 0.0, sd) / np.where(known, mean, np.nan)


def correct_and_judge(
    values: Array, is_qc: Array, materials: Array, correction: Correction, scale: str
) -> pd.DataFrame:
    """Correct `values` in place, each QC as if it were a sample, and describe each feature's QCs.

    `materials` has a code for each QC. All materials trace the drift, and one of them gives each feature's CV.
    """
    width = max(_FEWEST_IN_BLOCK, BLOCK_CELLS // len(values))
    blocks = [values[:, start : start + width] for start in range(0, values.shape[1], width)]
    judged = [_correct_block(block, is_qc, materials, correction, scale) for block in blocks]
    return pd.concat(judged, ignore_index=True)


def _correct_block(values: Array, is_qc: Array, materials: Array, correction: Correction, scale: str) -> pd.DataFrame:
    judges = materials[:, None] == judging_material(values[is_qc], materials)
    before = cv(to_raw(np.where(judges, values[is_qc], np.nan), scale))
    model = np.full(values.shape[1], "none", dtype=object)
    if correction.kind is not None:
        run = correction.run.take(is_qc)
        logs = on_one_level(natural_log(values[is_qc], scale), materials, run.batch)
        shifts, model[:] = drift.estimate_shifts(logs, run, correction.run)
        shifts[is_qc] = drift.held_out_shifts(logs, run)
        for rows in run.by_batch.values():
            model[np.isnan(logs[rows]).all(axis=0)] = UNALIGNED
        changed = (model == "batch") | (model == "drift")
        values[:, changed] = divide(values[:, changed], np.exp(shifts[:, changed]), scale)
    judged = np.where(judges, values[is_qc], np.nan)
    raw = to_raw(judged, scale)
    after = cv(raw)
    return pd.DataFrame(
        {
            "correction": model,
            "qc_cv_before": before,
            "qc_cv": after,
            "qc_sd": after * Scaling.of(raw, "center")[0],
            "qc_median": column_medians(judged),
        }
    )
