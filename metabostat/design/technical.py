"""The technical nuisance of a study: its batches, and the drift over its run that no QCs corrected."""

import numpy as np
import pandas as pd
from scipy.interpolate import CubicSpline

from metabostat.core import blocks
from metabostat.core.arrays import Array
from metabostat.core.decisions import design as decide
from metabostat.core.decisions.decision import Decision
from metabostat.core.sheet import NO_BATCH
from metabostat.core.study import Study
from metabostat.design.fixed_effects import FixedEffects
from metabostat.design.nuisance import Nuisance, as_factor, as_quantity
from metabostat.design.repeats import rank_residuals
from metabostat.design.splits import spans_levels

MIN_QCS_FOR_CURVE = 4
"""A batch with fewer QCs is aligned as a whole, and its drift is not corrected."""
_SAMPLES_PER_DF = 12
_MOST_DF = 5
_FEWEST_POSITIONS = 4
_N_SHUFFLES = 99
_DRIFT_P = 0.1
"""Lenient, since drift that is overlooked makes false findings, and drift that is imagined only costs power."""


def find_technical(
    study: Study, block: str | None, asked: Nuisance, spoken_for: list[str]
) -> tuple[Nuisance, list[Decision]]:
    """The batches and the run order of one block, or of a study without blocks, and the decisions that say so.

    Args:
        study: The study.
        block: The block's name, or None.
        asked: The outcome's columns, for the samples of the analysis.
        spoken_for: The columns that the user gave another part, as subjects or covariates.
    """
    sheet, taken = study.samples.loc[asked.columns.index], [*asked.columns, *spoken_for]
    batches = {name: as_factor(sheet[name].astype(object).fillna(NO_BATCH)) for name in batch_columns(study, block)}
    compared = [column for name, column in batches.items() if name in asked.columns]
    free = {
        name: column
        for name, column in batches.items()
        if name not in taken and not any(is_nested(column, outer) for outer in compared)
    }
    columns = finest_factors(pd.DataFrame(free, sheet.index))
    nuisance = Nuisance(columns, batches=tuple(columns))
    decisions = [decide.batches_adjusted(name, columns[name].nunique()) for name in nuisance.batches]

    name = blocks.run_column(study, "run_order", block)
    if name is None or name in taken or _qcs_corrected_drift(study, block):
        return nuisance, decisions
    position = _run_position(sheet[name], next(iter(batches.values()), None))
    if position.nunique() < max(_FEWEST_POSITIONS, len(position) / 2):
        return nuisance, decisions
    spline = natural_spline(position, df=int(np.clip(len(position) // _SAMPLES_PER_DF, 1, _MOST_DF)))
    if _is_confounded(position, asked.columns):
        known = asked.joined(nuisance).fixed_effects(asked.cells)
        if not _shows_drift(study, block, spline[name], known):
            return nuisance, [*decisions, decide.run_order_confounded(name)]
    with_drift = nuisance.joined(Nuisance(spline, drift=dict.fromkeys(spline, name)))
    return with_drift, [*decisions, decide.run_order_adjusted(name, spline.shape[1])]


def batch_columns(study: Study, block: str | None) -> list[str]:
    """The columns that hold the batches of one block. Those of the other blocks, and their combination, do not."""
    if block is None or study.batch is None:
        return list(study.batches)
    others = tuple(f" ({name})" for name in set(study.features[blocks.BLOCK].astype(str)) - {block})
    shared = [name for name in study.batches[1:] if not str(name).endswith(others)]
    own = blocks.run_column(study, "batch", block)
    return list(dict.fromkeys(shared if own is None else [own, *shared]))


def is_nested(inner: pd.Series, outer: pd.Series) -> bool:
    """Whether each level of `inner` goes with one level of `outer`."""
    return not spans_levels(pd.factorize(outer)[0], pd.factorize(inner)[0]).any()


def finest_factors(factors: pd.DataFrame) -> pd.DataFrame:
    """The factors less those that add nothing: one with a single level, or a batch whose plates are there too."""
    kept: list[str] = []
    for name in sorted(factors, key=lambda name: -factors[name].nunique()):
        if factors[name].nunique() > 1 and not any(is_nested(factors[finer], factors[name]) for finer in kept):
            kept.append(name)
    return factors.loc[:, factors.columns.isin(kept)]


def natural_spline(position: pd.Series, df: int) -> pd.DataFrame:
    """A basis of natural cubic splines with evenly spaced knots, as R's `ns(position, df)` spans for ranks.

    The first column is the straight line, and has the name of `position`. An unknown position counts as the average.
    """
    knots = np.linspace(position.min(), position.max(), df + 1)
    at_knots = np.column_stack([np.linspace(0, 1, df + 1), np.eye(df + 1)[:, 1:-1]])
    names = [position.name, *(f"{position.name} (spline {number})" for number in range(2, df + 1))]
    basis = pd.DataFrame(CubicSpline(knots, at_knots, bc_type="natural")(position), position.index, names)
    return basis.fillna(basis.mean())


def _run_position(order: pd.Series, batches: pd.Series | None) -> pd.Series:
    """Each sample's rank in the run. Where the numbers start afresh in each batch, the batches follow one another."""
    ranks = as_quantity(order).astype(float).rank()
    if batches is None or ranks.dropna().is_unique:
        return ranks
    return (ranks + len(ranks) * batches.cat.codes.astype(float)).rank().rename(order.name)


def _qcs_corrected_drift(study: Study, block: str | None) -> bool:
    prepared = study.prepared
    if prepared is None or prepared.correction != "drift":
        return False
    qcs = prepared.qc_sheet[prepared.qc[_features_of(study, block)].notna().any(axis=1)]
    batch = blocks.run_column(study, "batch", block)
    if batch is None or qcs[batch].isna().all():
        return len(qcs) >= MIN_QCS_FOR_CURVE
    n_qcs = qcs[batch].value_counts().reindex(study.samples[batch].unique(), fill_value=0)
    return bool(n_qcs.min() >= MIN_QCS_FOR_CURVE)


def _features_of(study: Study, block: str | None) -> pd.Index:
    features = study.features
    return features.index if block is None else features.index[features[blocks.BLOCK].astype(str) == block]


def _is_confounded(position: pd.Series, outcome: pd.DataFrame) -> bool:
    """Whether the samples were run sorted by a column of the outcome: one group after another, or by rising dose."""
    in_run = outcome.loc[position.dropna().sort_values(kind="stable").index]
    for _, column in in_run.items():
        values = column.to_numpy() if pd.api.types.is_float_dtype(column) else pd.factorize(column)[0]
        steps = np.diff(values)
        if (steps >= 0).all() or (steps <= 0).all():
            return True
    return False


def _shows_drift(study: Study, block: str | None, position: pd.Series, known: FixedEffects) -> bool:
    """Whether the features follow the run order within the groups: a permutation test of their mean squared slope."""
    table = study.subset(position.index, _features_of(study, block).sort_values()).observed
    residuals = rank_residuals(table.to_numpy(), known)
    trend = known.residuals(position.to_numpy())
    if not residuals.size or np.allclose(trend, 0):
        return False
    shuffled = np.random.default_rng(0).permuted(np.tile(trend, (_N_SHUFFLES, 1)), axis=1)
    trends: Array = known.residuals(np.vstack([trend, shuffled]).T)
    squares = ((trends.T @ residuals) ** 2).sum(axis=1) / np.maximum((trends**2).sum(axis=0), 1e-12)
    return bool((squares >= squares[0] * (1 - 1e-9)).mean() <= _DRIFT_P)
