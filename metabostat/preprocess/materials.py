"""Studies with more than one QC material, such as a low and a high control."""

import re

import numpy as np
import pandas as pd

from metabostat.core.arrays import Array, column_medians
from metabostat.core.sheet import QC_LEVELS, ROLE_COLUMN, level_texts, plain

_NAMES_A_LEVEL = rf"({QC_LEVELS})qc|qc({QC_LEVELS}|level\d)"
_IN_AN_ID = rf"(?i)(?<![a-z])((?:{QC_LEVELS})[-_ ]?qc|qc[-_ ]?(?:{QC_LEVELS})(?![a-z])|qc\d(?=[-_ .]\d+$))"
_SWEEPS = 5
_APART = 3.0
"""Materials differ by this many times the distance between two injections of one."""
_LEAST_APART = np.log(1.2)


def find_materials(
    qcs: pd.DataFrame, samples: pd.DataFrame, batches: Array, logs: Array, order: pd.Series | None
) -> pd.Series:
    """The material of each QC, by a label that only QCs have, in the sheet or in their IDs; "" if there is only one.

    Args:
        qcs: The QCs' rows of the sample sheet.
        samples: The biological samples' rows.
        batches: A code for each QC's batch.
        logs: The QCs' natural logs, for some of the features.
        order: Their run order, if it is known.
    """
    candidates = []
    for name, column in qcs.items():
        if column.isna().any() or column.isin(samples[name]).any():
            continue
        labels = level_texts(column)
        about_qcs = ROLE_COLUMN.search(plain(name)) or re.search("material|qc", plain(name))
        if about_qcs or labels.map(plain).str.contains("qc").all():
            candidates.append(labels)
    candidates.append(qcs.index.to_series().str.extract(_IN_AN_ID)[0].fillna("QC"))
    # IDs also hold wells, dates and places in the run, so any other part of them needs the values' support.
    for numbers in (r"\d+", r"\d+(?=\D*$)"):
        stems = qcs.index.to_series().str.replace(numbers, "", regex=True).str.strip("-_ .")
        if stems.nunique() > 1 and _alternate(stems, order) and _differ(logs, stems.to_numpy(dtype=object)):
            candidates.append(stems)
    for labels in candidates:
        labels = labels.sort_values().groupby(labels.map(plain)).transform("first")[labels.index]
        if _are_materials(labels, batches):
            return labels.astype(object)
    return pd.Series("", qcs.index, dtype=object)


def _are_materials(labels: pd.Series, batches: Array) -> bool:
    """Labels that number the injections, or that only follow the batches, are not materials."""
    counts = labels.groupby([batches, labels.to_numpy()]).size()
    share_a_batch = len(counts) > len(np.unique(batches))
    named = labels.map(lambda label: re.fullmatch(_NAMES_A_LEVEL, plain(label)) is not None).any()
    return bool(share_a_batch and (named or (counts.max() > 1 and labels.duplicated(keep=False).mean() > 0.5)))


def _alternate(labels: pd.Series, order: pd.Series | None) -> bool:
    """Whether labels take turns in the run, and so are not its stages. Without its order, they must not be numbered."""
    if order is None:
        return not labels.str.contains(r"\d").any()
    codes = pd.factorize(labels)[0][np.argsort(order.to_numpy(), kind="stable")]
    return bool(np.count_nonzero(np.diff(codes)) > codes.max() + 1)


def _differ(logs: Array, labels: Array) -> bool:
    """Whether the QCs lie much nearer to the others with their label than to those with some other label."""
    groups = [logs[rows] for rows in _members(labels) if len(rows) > 1]
    if len(groups) < 2:
        return False
    centres = np.array([column_medians(group) for group in groups])
    steps = np.vstack([np.abs(np.diff(group, axis=0)) for group in groups])
    within, between = (column_medians(each.reshape(-1, 1))[0] for each in (steps, np.ptp(centres, axis=0)))
    return bool(between > max(_APART * within, _LEAST_APART))


def on_one_level(logs: Array, materials: Array, batches: Array) -> Array:
    """The logs of the QCs less each material's own level, so that all of them can trace one drift.

    A material's only value says nothing of drift, and becomes a gap.
    """
    if len(np.unique(materials)) < 2:
        return logs
    levelled = logs.copy()
    for rows in _members(materials):
        levelled[rows] = np.where((~np.isnan(logs[rows])).sum(axis=0) > 1, logs[rows], np.nan)
    residuals = levelled.copy()
    for _ in range(_SWEEPS):  # a median polish, since the batches may hold the materials in unequal shares
        for rows in _members(materials):
            level = column_medians(residuals[rows])
            residuals[rows] -= level
            levelled[rows] -= level
        for rows in _members(batches):
            residuals[rows] -= column_medians(residuals[rows])
    return levelled


def _members(codes: Array) -> list[Array]:
    """The row positions of each code."""
    return list(pd.Series(codes).groupby(codes).indices.values())


def judging_material(values: Array, materials: Array) -> Array:
    """For each feature, the material that judges it: the one that has it most often, and then at the highest level.

    Only materials with at least half as many injections as the commonest are considered. The choice reads no CV, so it
    cannot flatter one.
    """
    codes, counts = np.unique(materials, return_counts=True)
    most = int(counts.max())
    codes = codes[counts >= max(most / 2, min(most, 3))]
    if len(codes) == 1:
        return np.full(values.shape[1], codes[0])
    presence = np.array([(~np.isnan(values[materials == code])).mean(axis=0) for code in codes])
    level = np.array([column_medians(values[materials == code]) for code in codes])
    return codes[np.lexsort((np.nan_to_num(level, nan=-np.inf), presence), axis=0)[-1]]
