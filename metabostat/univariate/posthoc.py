"""Which groups differ, for the features that differ among three or more."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd

from metabostat.core.study import Study
from metabostat.univariate.fdr import holm
from metabostat.univariate.table import battery_table, checked_design

_PAIRWISE = {
    "anova": "student",
    "welch-anova": "welch",
    "kruskal-wallis": "mann-whitney",
    "friedman": "signed-rank",
}
_COLUMNS = ["feature", "reference", "case", "test", "p", "p_holm", "log2_fold_change", "effect_size", "higher_in"]


def posthoc_tests(
    study: Study,
    group: str,
    reference: object = None,
    subject: str | None = None,
    test: str = "auto",
    *,
    covariates: str | Sequence[str] = (),
    fdr: float = 0.05,
) -> pd.DataFrame:
    """Compare every pair of groups, for each feature whose overall q is under `fdr`.

    A pair gets the two-group form of the feature's own test: Student after ANOVA, Welch after Welch's ANOVA,
    Mann-Whitney after Kruskal-Wallis, the signed-rank test after Friedman's. The other arguments are those of
    `univariate_tests`.

    Returns:
        One row per hit and pair. `p_holm` is adjusted over the pairs of one feature.
    """
    groups, table, adjust = checked_design(study, group, reference, None, subject, covariates)
    overall = battery_table(table, study.intensity_scale, groups, adjust, test)
    hits = overall[overall["q"] < fdr]
    parts = []
    for pair in combinations(groups.levels, 2):
        rows = groups.labels.isin(pair).to_numpy()
        subjects = None if groups.subjects is None else groups.subjects[rows]
        two = replace(groups, levels=pair, labels=groups.labels[rows], subjects=subjects)
        for forced, features in hits.groupby(hits["test"].map(lambda name: _PAIRWISE.get(name, "auto"))):
            found = battery_table(
                table[rows], study.intensity_scale, two, None if adjust is None else adjust[rows], str(forced)
            )
            parts.append(found.loc[features.index].reset_index().assign(reference=pair[0], case=pair[1]))
    if not parts:
        return pd.DataFrame(columns=_COLUMNS)
    result = pd.concat(parts, ignore_index=True)
    result["p_holm"] = result.groupby("feature")["p"].transform(holm)
    order = np.argsort(hits.index.get_indexer(result["feature"]), kind="stable")
    return result.iloc[order][_COLUMNS].reset_index(drop=True)
