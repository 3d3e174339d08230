"""Which groups differ, for the features that differ among three or more."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd

from metabostat.core.study import Study
from metabostat.design.designing import Subject
from metabostat.featurewise.fdr import holm
from metabostat.featurewise.question import Question, Setup, set_up, warn_of
from metabostat.featurewise.table import battery_table
from metabostat.preprocess import Recipe

_PAIRWISE = {
    "anova": "student",
    "welch-anova": "welch",
    "kruskal-wallis": "mann-whitney",
    "friedman": "signed-rank",
}
_COLUMNS = [
    *("feature", "reference", "case", "test", "p", "p_holm", "log2_fold_change", "log2_fold_change_low"),
    *("log2_fold_change_high", "effect_size", "higher_in"),
]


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
        One row per hit and pair. `p_holm` is adjusted over the pairs of one feature, and for the overall level.

    Examples:
        >>> import metabostat as ms
        >>> pairs = ms.posthoc_tests(ms.datasets.simulate_design(), "strain")
        >>> list(pairs.columns[:6])
        ['feature', 'reference', 'case', 'test', 'p', 'p_holm']
    """
    setup = set_up(study, Question(group, reference, None, subject, covariates, test, recipe, fdr))
    overall = setup.table()
    warn_of(overall)
    hits = overall.loc[overall["q"] < fdr, "test"]
    if hits.empty:
        return pd.DataFrame(columns=_COLUMNS)
    tests = hits.map(lambda name: test if test == "auto" else _PAIRWISE.get(name, _PAIRWISE.get(test, test)))
    pairs = combinations(setup.groups.levels, 2)
    result = pd.concat([part for pair in pairs for part in _one_pair(setup, pair, tests)], ignore_index=True)
    result["p_holm"] = result[["p", "p_beyond_level"]].max(axis=1).groupby(result["feature"]).transform(holm)
    order = np.argsort(hits.index.get_indexer(result["feature"]), kind="stable")
    result = result.iloc[order][_COLUMNS].reset_index(drop=True)
    result.attrs = {name: overall.attrs[name] for name in ("group", "decisions", "cautions")}
    return result


def _one_pair(setup: Setup, pair: tuple[str, str], tests: pd.Series) -> Iterator[pd.DataFrame]:
    """The rows of the features in `tests`, each by its own. All features are tested, for what they lend each other."""
    rows = np.flatnonzero(setup.groups.labels.isin(pair))
    two = replace(setup.groups, levels=pair, labels=setup.groups.labels.iloc[rows])
    for test, features in tests.groupby(tests):
        found = battery_table(setup.values.take(rows), setup.features, two, setup.design.take(rows), str(test))
        yield found.loc[features.index].reset_index().assign(reference=pair[0], case=pair[1])
