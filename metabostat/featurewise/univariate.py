"""`univariate_tests` and `posthoc_tests`: which features differ between groups, and between which."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Self

import numpy as np
import pandas as pd

from metabostat.core.errors import MetabostatWarning, check_fdr, listed
from metabostat.core.groups import Groups, find_groups
from metabostat.core.names import compound_names
from metabostat.core.outcome import Classes
from metabostat.core.sheet import as_names
from metabostat.core.study import Study, require_study
from metabostat.design.design import Design
from metabostat.design.designing import COPIES_FROM, Subject, find_design
from metabostat.featurewise.battery.battery import INDEPENDENT_TESTS
from metabostat.featurewise.fdr import holm
from metabostat.featurewise.table import named_tests, outcome_tests
from metabostat.preprocess.analysis import Analysis
from metabostat.preprocess.auditing import audit_sheet
from metabostat.preprocess.fold import FoldPreprocessor
from metabostat.preprocess.preparation import prepare
from metabostat.preprocess.prepared import Prepared
from metabostat.preprocess.recipe import Recipe

_PAIRWISE = {"anova": "student", "welch-anova": "welch", "kruskal-wallis": "mann-whitney", "friedman": "signed-rank"}
_POSTHOC_COLUMNS = [
    *("feature", "reference", "case", "test", "p", "p_holm", "log2_fold_change", "log2_fold_change_low"),
    *("log2_fold_change_high", "effect_size", "higher_in"),
]
_BLANKS = {"test": "dropped", "hit": False, "higher_in": "", "follows_overall_level": False, "below_limit": False}


@dataclass(frozen=True)
class GroupComparison:
    """The values, groups and design behind a table of `univariate_tests`.

    Attributes:
        study: As it was given.
        analysis: None if a named test takes the values as they stand.
        values: Samples × the features that are tested.
        scale: Their intensity scale.
    """

    study: Study
    groups: Groups
    design: Design
    analysis: Analysis | None
    values: pd.DataFrame
    scale: str

    def tests(self, test: str, fdr: float, levene_center: str = "median") -> pd.DataFrame:
        if self.analysis is not None:
            return outcome_tests(self.analysis, test, fdr=fdr, levene_center=levene_center)
        arguments = (self.values, self.scale, self.groups, self.design, test)
        return named_tests(*arguments, fdr=fdr, levene_center=levene_center)

    def of_pair(self, pair: tuple[str, str]) -> "GroupComparison":
        """The comparison of two of its groups."""
        rows = np.flatnonzero(self.groups.labels.isin(pair))
        codes = (self.groups.labels.iloc[rows] == pair[1]).astype(int)
        groups = replace(self.groups, levels=pair, codes=codes)
        analysis = self.analysis and replace(self.analysis.take(rows), outcome=Classes.of_groups(self.study, groups))
        return replace(
            self, groups=groups, design=self.design.take(rows), analysis=analysis, values=self.values.iloc[rows]
        )


class TableSource(str):
    """The entry `attrs["source"]` of a table, through which `enrich` and figures reach its data.

    pandas copies `attrs` at every step and writes them to Parquet as JSON, so this is text that copies nothing.
    """

    comparison: GroupComparison

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        return self


def univariate_tests(
    study: Study,
    group: str,
    reference: object = None,
    subject: Subject = None,
    test: str = "auto",
    *,
    case: object = None,
    covariates: str | Sequence[str] = (),
    recipe: Recipe | None = None,
    fdr: float = 0.05,
    levene_center: str = "median",
) -> pd.DataFrame:
    """Test every feature for a difference between groups.

    By default the study is prepared and tested just as by `compare_methods` and `fit_features`: raw values are logged,
    evident dilution is normalised, and each feature gets a robust, moderated linear model that allows for batches,
    repeats, unequal spreads and the detection limit. A named test takes the values as they stand, and gives R's number.

    Args:
        study: The data. QCs and blanks take no part in the tests.
        group: The sample-sheet column that holds the groups.
        reference: The group that changes are measured from, or a list of groups to pool. Left out, the first.
        subject: The column that names subjects. Left out, evident repeats are found; False declines that.
        test: "auto" for the default model, "tree" for the papers' routing, or one test by name, such as "welch".
        case: With `reference`, picks two groups out of several. A list is pooled.
        covariates: Columns to adjust for.
        recipe: How to prepare the study, whatever the test. Left out, a prepared study keeps its own.
        fdr: The false discovery rate that makes a hit.
        levene_center: "median", as in R's car, or "mean".

    Returns:
        One row per feature: `test`, `p`, `q` (Benjamini-Hochberg), `hit`, `log2_fold_change` with its 95% limits,
        `se` and `effect_size` (case over reference), `higher_in`, `follows_overall_level`, `below_limit`, then counts
        and means. A feature that a filter dropped keeps its row, with the rule in `dropped_by`.
        `attrs` holds the groups, the samples left out, the `decisions` of the defaults, and the `cautions`, which
        are also raised as warnings.

    Examples:
        >>> import metabostat as ms
        >>> study = ms.datasets.simulate_study(n_features=60)
        >>> table = ms.univariate_tests(study, "group", reference="control")
        >>> bool(table["q"].min() < 0.05)
        True
    """
    check_fdr(fdr)
    comparison = compare_groups(study, group, reference, case, subject, covariates, test, recipe)
    table = tests_with_cautions(comparison, test, fdr, subject, covariates, levene_center)
    attrs, table.attrs = table.attrs, {}  # or pandas would copy them at every step
    table = _with_every_feature(table, comparison)
    table.attrs = attrs | {"source": TableSource("univariate_tests")}
    table.attrs["source"].comparison = comparison
    return table


def posthoc_tests(
    study: Study,
    group: str,
    reference: object = None,
    subject: Subject = None,
    test: str = "auto",
    *,
    covariates: str | Sequence[str] = (),
    recipe: Recipe | None = None,
    fdr: float = 0.05,
) -> pd.DataFrame:
    """Compare every pair of groups, for each feature whose overall q is under `fdr`.

    By default a pair gets the default test of two groups. Otherwise it gets the two-group form of the feature's own
    test: Student after ANOVA, Welch after Welch's ANOVA, Mann-Whitney after Kruskal-Wallis, the signed-rank test
    after Friedman's. The arguments are those of `univariate_tests`.

    Returns:
        One row per hit and pair. `p_holm` is adjusted over the pairs of one feature.

    Examples:
        >>> import metabostat as ms
        >>> pairs = ms.posthoc_tests(ms.datasets.simulate_design(), "strain")
        >>> list(pairs.columns[:6])
        ['feature', 'reference', 'case', 'test', 'p', 'p_holm']
    """
    check_fdr(fdr)
    comparison = compare_groups(study, group, reference, None, subject, covariates, test, recipe)
    overall = tests_with_cautions(comparison, test, fdr, subject, covariates)
    hits = overall.loc[overall["hit"], "test"]
    if hits.empty:
        return pd.DataFrame(columns=_POSTHOC_COLUMNS)
    tests, parts = hits.map(lambda name: _PAIRWISE.get(name, _PAIRWISE.get(test, test))), []
    for pair in combinations(comparison.groups.levels, 2):
        for name, features in tests.groupby(tests):  # all features are tested, for what they lend each other
            found = comparison.of_pair(pair).tests(str(name), fdr).reindex(features.index)
            parts.append(found.reset_index().assign(reference=pair[0], case=pair[1]))
    result = pd.concat(parts, ignore_index=True)
    result["p_holm"] = result["p"].groupby(result["feature"]).transform(holm)
    order = np.argsort(hits.index.get_indexer(result["feature"]), kind="stable")
    result = result.iloc[order][_POSTHOC_COLUMNS].reset_index(drop=True)
    result.attrs = {name: overall.attrs[name] for name in ("group", "decisions", "cautions")}
    return result


def compare_groups(
    study: Study | Prepared,
    group: str,
    reference: object,
    case: object,
    subject: Subject,
    covariates: str | Sequence[str],
    test: str,
    recipe: Recipe | None,
) -> GroupComparison:
    """Prepare the study, or take it as it stands, and work out its groups and design."""
    study, analysis = study.study if isinstance(study, Prepared) else study, None
    require_study(study)
    if test == "auto" or recipe is not None:
        analysis = Analysis.of_outcome(
            study, group=group, reference=reference, case=case, subject=subject, covariates=covariates, recipe=recipe
        )
        assert analysis.outcome is not None and analysis.outcome.groups is not None
        groups, design, adjust_batch = analysis.outcome.groups, analysis.design, analysis.prepared.recipe.adjust_batch
    else:
        table = study.observed
        empty = np.isnan(table.to_numpy()).all(axis=1) & (table.shape[1] >= COPIES_FROM)
        with_values = study.subset(table.index[~empty]) if empty.any() else study
        groups, adjust_batch = find_groups(with_values, group, reference, case, allow_many=True), False
        design = find_design(study, groups.labels.to_frame(), subject, covariates, adjust_batch=False)
    if subject is None and test in INDEPENDENT_TESTS and design.is_paired(groups.codes.to_numpy()):
        design = find_design(study, groups.labels.to_frame(), False, covariates, adjust_batch=adjust_batch)
        analysis = analysis and replace(analysis, design=design)  # the test's name rules pairs out
    if analysis is None:
        return GroupComparison(study, groups, design, None, *_as_they_stand(study, table, design.ids))
    return GroupComparison(study, groups, design, analysis, analysis.values, analysis.scale)


def _as_they_stand(study: Study, observed: pd.DataFrame, ids: pd.Index) -> tuple[pd.DataFrame, str]:
    """The values and their scale. A normalisation that the study was prepared with, and has yet to get, is applied."""
    earlier = study.prepared
    if earlier is None or earlier.finished or not (earlier.recipe.normaliser or earlier.recipe.batch_correction):
        return observed if observed.index.equals(ids) else observed.loc[ids], study.intensity_scale
    prepared = prepare(study)
    table = prepared.study.intensities.loc[ids]
    steps = FoldPreprocessor(prepared).fit(table.to_numpy(), ids)
    return pd.DataFrame(steps.observed(table.to_numpy(), ids), ids, table.columns), steps.scale


def tests_with_cautions(
    comparison: GroupComparison,
    test: str,
    fdr: float,
    subject: Subject,
    covariates: str | Sequence[str],
    levene_center: str = "median",
) -> pd.DataFrame:
    """The tests, with all decisions and cautions. A table has no headline, so the cautions are raised as warnings."""
    study, groups, design, analysis = comparison.study, comparison.groups, comparison.design, comparison.analysis
    checks = audit_sheet(study, groups.labels, subject, as_names(covariates), design)
    checks.refuse_confounding()
    table, left_out = comparison.tests(test, fdr, levene_center), _left_out(comparison)
    cautions = [*checks.warnings, *design.about_repeats, *design.unadjusted]
    has_label = study.samples.loc[left_out.index, groups.column].notna() & left_out.index.isin(groups.left_out.index)
    excluded = () if analysis is None else analysis.prepared.recipe.exclude_samples
    if len(unasked := left_out[~has_label & ~left_out.index.isin(excluded)]):
        cautions.append(f"Left out ({', '.join(unasked.unique())}): {listed(unasked.index, 20)}.")
    if analysis is None and _spans_batches(study, design, as_names(covariates)):
        cautions.append(f'test="{test}" takes the values as they stand, and does not adjust for the batches.')
    table.attrs["left_out"] = left_out.to_dict()
    table.attrs["decisions"] = [*(analysis or design).decisions, *table.attrs["decisions"]]
    table.attrs["cautions"] = [*cautions, *table.attrs["cautions"]]
    for caution in table.attrs["cautions"]:
        warnings.warn(caution, MetabostatWarning, stacklevel=3)
    return table


def _spans_batches(study: Study, design: Design, covariates: Iterable[str]) -> bool:
    return any(study.samples.loc[design.ids, name].nunique() > 1 for name in study.batches if name not in covariates)


def _left_out(comparison: GroupComparison) -> pd.Series:
    """Why each other biological sample takes no part."""
    roles, groups = comparison.study.roles, comparison.groups
    biological = roles.index[roles.to_numpy() == "sample"]
    if len(biological) == len(groups.labels) + len(groups.left_out):
        return groups.left_out
    gone = biological.difference(groups.labels.index).difference(groups.left_out.index)
    reasons = _rules(comparison, "sample").reindex(gone, fill_value="no observed value").astype(object)
    return pd.concat([groups.left_out, reasons])


def _rules(comparison: GroupComparison, kind: str) -> pd.Series:
    if comparison.analysis is None:
        return pd.Series(dtype=str)
    ledger = comparison.analysis.ledger
    return ledger[ledger["kind"] == kind].groupby("name")["rule"].first()


def _with_every_feature(table: pd.DataFrame, comparison: GroupComparison) -> pd.DataFrame:
    """The table with a row for each feature that was dropped, and with the compounds' names."""
    features, names = comparison.study.features, comparison.study.intensities.columns.rename("feature")
    if len(table) == len(names):
        table["dropped_by"] = ""
    else:
        filled = {name: table[name].reindex(names, fill_value=value) for name, value in _BLANKS.items()}
        table = table.reindex(names).assign(**filled)
        table["dropped_by"] = _rules(comparison, "feature").reindex(names, fill_value="").astype(str)
    if len(features.columns) and (compounds := compound_names(features)).notna().any():
        table.insert(0, "compound", compounds)
    return table
