"""The battery as a labelled table, with fold changes."""

import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from metabostat.core.arrays import Array
from metabostat.core.design import Design
from metabostat.core.errors import MetabostatWarning, listed
from metabostat.core.groups import Groups, find_groups
from metabostat.core.sheet import as_names
from metabostat.core.study import DECLARE_SCALE, LOG_BASES, Study, require_study
from metabostat.preprocess import FoldPreprocessor, Prepared, audit_sheet
from metabostat.univariate.observations import COPIES_FROM, Observations, covariate_matrix, restrict_to_pairs
from metabostat.univariate.tester import FeatureTester

_FIRST = ["test", "p", "q", "log2_fold_change", "effect_size", "higher_in"]


def univariate_tests(
    study: Study,
    group: str,
    reference: object = None,
    subject: str | None = None,
    test: str = "auto",
    *,
    case: object = None,
    covariates: str | Sequence[str] = (),
    levene_center: str = "median",
) -> pd.DataFrame:
    """Test every feature for a difference between groups, on its observed values. Nothing is filtered or transformed.

    Independent groups get Shapiro-Wilk, then Levene and Student or Welch, or else Mann-Whitney; three or more get
    ANOVA, Welch's ANOVA or Kruskal-Wallis the same way. Groups measured on the same subjects get the paired t-test
    or the signed-rank test, or Friedman's. A feature with under three values in a group is tested on presence.

    Args:
        study: The data. QCs and blanks take no part.
        group: The sample-sheet column that holds the groups.
        reference: The group that changes are measured from. Left out, the first in sorted order.
        subject: The column that names subjects. Repeat injections are averaged, and pairs are matched by it.
        test: "tree" is the published routing. "auto" is the same, but uses Welch for Student when one group is over
            1.25 times another, and guards small p-values when sizes or spreads differ. Or one test by name.
        case: With `reference`, picks two groups out of several.
        covariates: Columns to adjust for, by a linear model per feature.
        levene_center: "median", as in R's car, or "mean".

    Returns:
        One row per feature: `test`, `p`, `q` (Benjamini-Hochberg), `log2_fold_change` and `effect_size` (case over
        reference), `higher_in`, then counts, means and every intermediate p-value. `attrs` holds the groups, the
        samples left out and notes.
    """
    groups, table, adjust = checked_design(study, group, reference, case, subject, covariates)
    result = battery_table(table, study.intensity_scale, groups, adjust, test, levene_center)
    if study.intensity_scale == "unknown":
        result.attrs["notes"] = [f"There are no fold changes, since the intensity scale is not known. {DECLARE_SCALE}"]
    return result


def checked_design(
    study: Study, group: str, reference: object, case: object, subject: str | None, covariates: str | Sequence[str]
) -> tuple[Groups, pd.DataFrame, Array | None]:
    """The groups, their observed values and their covariates. Confounding is refused, or warned of."""
    require_study(study)
    table = study.observed
    empty = table.index[np.isnan(table.to_numpy()).all(axis=1) & (table.shape[1] >= COPIES_FROM)]
    usable = study.subset(table.index.drop(empty)) if len(empty) else study
    groups = restrict_to_pairs(find_groups(usable, group, reference, case, subject, allow_many=True))
    groups = replace(groups, left_out=pd.concat([groups.left_out, pd.Series("no observed value", empty, dtype=object)]))
    adjust = covariate_matrix(study, groups, covariates)
    checks = audit_sheet(study, groups.labels, subject, as_names(covariates))
    checks.refuse_confounding()
    messages = list(checks.warnings)
    if len(unexpected := groups.left_out[~groups.left_out.str.startswith(f"{group} is ")]):
        messages.append(f"Left out ({', '.join(unexpected.unique())}): {listed(unexpected.index, 20)}.")
    for message in messages:
        warnings.warn(message, MetabostatWarning, stacklevel=3)
    return groups, table.loc[groups.labels.index], adjust


def group_tests(
    prepared: Prepared, features: pd.Index, groups: Groups, design: Design, test: str = "auto"
) -> pd.DataFrame:
    """The battery's table for these features, as every workflow reports it.

    The recipe's remaining steps are learned from the samples of `groups`. `attrs["decisions"]` and
    `attrs["cautions"]` hold sentences for the result and for its headline.
    """
    measured = prepared.study.intensities.loc[groups.labels.index].sort_index(axis=1)
    steps = FoldPreprocessor(prepared, measured.columns).fit(measured.to_numpy())
    values = pd.DataFrame(steps.observed(measured.to_numpy()), measured.index, measured.columns)[features]
    codes = groups.codes.to_numpy()
    observations = Observations(design.replicates(codes), codes, len(groups.levels), design.is_paired(codes))
    covariates = None if observations.paired else design.nuisance.matrix
    table = battery_table(values, steps.scale, groups, covariates, test, observations=observations)
    if steps.transform == "glog":  # its differences are not log ratios
        raw = pd.DataFrame(steps.normalised(measured.to_numpy()), measured.index, measured.columns)[features]
        table["log2_fold_change"] = battery_table(raw, "raw", groups, covariates, test).get("log2_fold_change")
    table.attrs |= {"decisions": [], "cautions": []}
    return table


def battery_table(
    table: pd.DataFrame,
    scale: str,
    groups: Groups,
    covariates: Array | None = None,
    test: str = "auto",
    levene_center: str = "median",
    observations: Observations | None = None,
) -> pd.DataFrame:
    """The battery on `table`, whose rows are those of `groups.labels` and whose gaps are NaN."""
    observations, X = observations or Observations.of(groups, table), table.to_numpy()
    columns = FeatureTester(X, observations, covariates, test, levene_center).run(observations.classes, full=True)
    values, classes = observations.average(X), observations.classes[observations.index()[0]]
    member = (classes == np.arange(len(groups.levels))[:, None]).astype(float)
    counts = member @ ~np.isnan(values)
    with np.errstate(divide="ignore", invalid="ignore"):
        means = member @ np.nan_to_num(values) / counts
        if len(means) == 2:
            columns["log2_fold_change"] = _fold_change(X, scale, observations, covariates, means)
    result = pd.DataFrame(columns, index=table.columns.rename("feature"))
    result["higher_in"] = _direction(result, groups.levels, means, counts / member.sum(axis=1)[:, None])
    for code, name in enumerate(("reference", "case") if len(means) == 2 else groups.levels):
        result[f"n_{name}"], result[f"mean_{name}"] = counts[code].astype(int), means[code]
    rest = sorted(result.columns.difference(_FIRST, sort=False), key=lambda name: name.startswith("p_"))
    result = result[[*(name for name in _FIRST if name in result), *rest]]
    result.attrs = {"group": groups.column, "levels": list(groups.levels), "left_out": groups.left_out.to_dict()}
    result.attrs |= {"reference": groups.reference, "notes": []} | ({"case": groups.case} if len(means) == 2 else {})
    return result


def _fold_change(X: Array, scale: str, observations: Observations, covariates: Array | None, means: Array) -> Array:
    """A ratio of means for independent raw values, and otherwise a difference of logs."""
    if scale == "unknown":
        return np.full(X.shape[1], np.nan)
    if scale == "raw" and not observations.paired and covariates is None:
        return np.log2(np.where((means > 0).all(axis=0), means[1] / means[0], np.nan))
    if scale == "raw":  # a zero or negative value has no ratio, so its feature gets none
        X = np.log2(np.where((X <= 0).any(axis=0), np.nan, X))
    per_unit = np.log2(LOG_BASES.get(scale, 2.0))
    if covariates is not None:
        return FeatureTester(X, observations, covariates).run(observations.classes)["adjusted_difference"] * per_unit
    if observations.paired:
        differences = np.diff(observations.by_group(X), axis=0)[0]
        return np.nansum(differences, axis=0) / (~np.isnan(differences)).sum(axis=0) * per_unit
    return (means[1] - means[0]) * per_unit


def _direction(result: pd.DataFrame, levels: tuple[str, ...], means: Array, presence: Array) -> Array:
    """The group in which each feature is higher, by the measure that its own test uses."""
    height = np.nan_to_num(means, nan=-np.inf)
    if len(levels) == 2:
        by_ranks = result["test"].isin(["mann-whitney", "signed-rank"])
        sign = np.nan_to_num(np.where(by_ranks, result["effect_size"], result["statistic"]))
        height = np.where(sign == 0, height, [-sign, sign])
    on_presence = result["test"].isin(["fisher", "mcnemar", "cochran"]).to_numpy() & (np.ptp(presence, axis=0) > 0)
    height = np.where(on_presence, presence, height)
    level = np.array(levels, dtype=object)[height.argmax(axis=0)]
    return np.where((height.max(axis=0) == height.min(axis=0)) | (result["test"] == "constant"), "", level)
