"""The checks of an audit that read the intensities: gaps, the overall level, and the size of a batch effect."""

import numpy as np
import pandas as pd
from scipy import stats

from metabostat.core.arrays import Array
from metabostat.core.sheet import batch_labels
from metabostat.core.study import Study
from metabostat.design.design import Design
from metabostat.design.fixed_effects import partial_f_test
from metabostat.design.nuisance import as_terms
from metabostat.design.repeats import mostly_spans
from metabostat.preprocess.findings import OVERALL_LEVEL, STRONG_P, Finding, is_quantity
from metabostat.preprocess.level import FEWEST_FEATURES, is_amount, overall_levels, some_features
from metabostat.preprocess.normalise import natural_log

_MANY_FEATURES = 0.2
_LEVEL_P = 0.05
"""From here a headline may say that the overall level differs, so an audit must not deny it."""


def gaps_and_abundance(table: pd.DataFrame) -> list[Finding]:
    gaps, level = table.isna().mean(), table.mean()
    gaps, level = gaps[level.notna()], level.dropna()
    if len(gaps) < 3 or gaps.nunique() < 2 or level.nunique() < 2:
        return []
    rho, p = stats.spearmanr(level, gaps)
    if rho < 0 and p < STRONG_P:
        verdict = "note"
        finding = (
            f"Gaps are commoner in weak features (ρ = {rho:.2f}), as below a detection limit. The default model "
            "takes that into account."
        )
    else:
        verdict, finding = "ok", f"Gaps do not clearly track abundance (ρ = {rho:.2f})."
    return [Finding("gaps and abundance", "", "", "Spearman's ρ", rho, p, verdict, finding)]


def overall_level(study: Study, table: pd.DataFrame, outcome: pd.Series, design: Design) -> list[Finding]:
    """Whether whole samples are stronger or weaker by the outcome, given the design. Rows are those of `design`."""
    if table.shape[1] < FEWEST_FEATURES:
        return []
    levels = _levels(study, table)
    rows = np.flatnonzero(levels.notna())
    levels, outcome, design = levels.iloc[rows], outcome.iloc[rows], design.take(rows)
    if outcome.nunique() < 2:
        return []
    codes = pd.factorize(outcome)[0]
    replicates = design.replicates(codes)
    _, first, visits = np.unique(replicates * (codes.max() + 1) + codes, return_index=True, return_inverse=True)
    pairs = [replicates[first]] if mostly_spans(codes, replicates) else []
    with_outcome = design.nuisance.joined(as_terms(outcome.to_frame()))
    reduced, full = (model.fixed_effects_of_means(visits, *pairs) for model in (design.nuisance, with_outcome))
    (share,), (p,) = partial_f_test(levels.groupby(visits).mean().to_numpy()[:, None], reduced, full)
    if np.isnan(p):
        return []
    verdict, finding = (
        "ok",
        f'In this table, the overall level does not clearly differ by "{outcome.name}" (p = {p:.2g}).',
    )
    if p < _LEVEL_P:
        verdict, difference = "note", level_difference(study, table, outcome)
        finding = (
            f'The overall level differs by "{outcome.name}": {difference} (p = {p:.2g}). '
            "Dilution, or the amount of material, can do that to every feature at once."
        )
        if study.prepared is not None and study.prepared.diluted:
            finding += " The analyses normalise it away."
    return [Finding(OVERALL_LEVEL, str(outcome.name), "", "share of variance", share, p, verdict, finding)]


def level_difference(study: Study, table: pd.DataFrame, outcome: pd.Series) -> str:
    """How the overall level follows an outcome, in words. Its size is the median of the features' own changes."""
    levels = _levels(study, table)
    if is_quantity(outcome):
        return f"it {'rises' if levels.corr(outcome) > 0 else 'falls'} with it"
    means = levels.groupby(outcome, observed=True).mean()
    low, high, size = means.idxmin(), means.idxmax(), ""
    if study.intensity_scale != "unknown":
        logs = natural_log(_amounts(study, table), study.intensity_scale)
        by_group = pd.DataFrame(logs, table.index).groupby(outcome, observed=True).mean()
        drop = 1 - np.exp((by_group.loc[low] - by_group.loc[high]).median())
        size = f"{drop:.0%} " if drop >= 0.005 else ""
    return f'it is {size}lower in "{low}" than in "{high}"'


def _amounts(study: Study, table: pd.DataFrame) -> Array:
    return some_features(table.loc[:, is_amount(study.features.loc[table.columns])])


def _levels(study: Study, table: pd.DataFrame) -> pd.Series:
    return pd.Series(overall_levels(_amounts(study, table), study.intensity_scale), table.index)


def batch_effect(study: Study, table: pd.DataFrame, outcome: pd.DataFrame, batch: str) -> list[Finding]:
    """How much of the features' variance a batch column explains, beyond what the outcome does."""
    values = some_features(table)
    if study.intensity_scale == "raw" and not (values <= 0).any():
        values = natural_log(values, "raw")
    values = values[:, np.isnan(values).mean(axis=0) <= 0.5]
    values = np.nan_to_num(values - np.nanmean(values, axis=0))
    terms, batches = as_terms(outcome), batch_labels(study.samples.loc[table.index, batch]).to_numpy()
    shares, p = partial_f_test(values, terms.fixed_effects(), terms.fixed_effects(batches))
    if np.isnan(shares).all():
        return []
    share, affected = float(np.nanmedian(shares)), float((p[~np.isnan(p)] < STRONG_P).mean())
    corrected = study.prepared is not None and study.prepared.correction is not None
    finding = (
        f'{"After correction on the QCs" if corrected else "In the table as given"}, the batches in "{batch}" '
        f"explain {share:.0%} of the variance of the median feature, and {affected:.0%} of the features differ between "
        f"them at p < {STRONG_P:g}."
    )
    verdict = "note" if affected > _MANY_FEATURES else "ok"
    return [Finding("batch effect", "", batch, "median share of variance", share, np.nan, verdict, finding)]
