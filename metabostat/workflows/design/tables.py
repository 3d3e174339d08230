"""The labelled tables of a design result, from the arrays that validation returns."""

from collections.abc import Sequence
from itertools import permutations

import numpy as np
import pandas as pd

from metabostat.core.arrays import Array
from metabostat.core.factors import Factorial
from metabostat.featurewise.fdr import holm
from metabostat.featurewise.testing import ModelFit
from metabostat.models.asca.estimator import ASCA
from metabostat.resampling.double_cv import HeldOutPredictions
from metabostat.workflows.design.result import ALPHA

_N_TOP_FEATURES = 10
_MARKER_COLUMNS = [
    *("effect", "feature", "name", "highest_in", "lowest_in"),
    *("estimate", "se", "low", "high", "f", "p", "q", "follows_overall_level"),
]


def summary_table(factorial: Factorial, found: HeldOutPredictions, null: pd.DataFrame, asca: ASCA) -> pd.DataFrame:
    index = pd.Index(factorial.names, name="factor")
    tests = asca.table_.loc[index]
    columns = {
        "kind": [factor.kind for factor in factorial.factors],
        "n_levels": [len(factor.levels) for factor in factorial.factors],
        "p": tests["p"],
        "p_adjusted": holm(tests["p"].to_numpy()),
        "p_floor": tests["p_floor"],
        "n_markers": [asca.features_[name]["hit"].sum() for name in index],
        "accuracy": found.overall,
        "accuracy_sd": pd.DataFrame(found.accuracy).std().to_numpy(),
        "chance": null.mean(),
        "p_paired": found.p_paired,
        "n_components": np.broadcast_to(np.median(found.n_components, axis=0), len(index)),
    }
    return pd.DataFrame(columns, index)


def split_table(factorial: Factorial, found: HeldOutPredictions) -> pd.DataFrame:
    measures = {"accuracy": found.accuracy, "n_components": np.broadcast_to(found.n_components, found.accuracy.shape)}
    if not np.isnan(found.permuted).all():
        measures["accuracy_permuted"] = found.permuted
    parts = {measure: pd.DataFrame(values, columns=factorial.names) for measure, values in measures.items()}
    return pd.concat(parts, axis=1, names=["measure", "factor"]).rename_axis("split")


def marker_table(factorial: Factorial, asca: ASCA, fit: ModelFit, names: pd.Series) -> pd.DataFrame:
    """The hits of every effect."""
    hits = {effect: tests[tests["hit"]] for effect, tests in asca.features_.items()}
    with_hits = [factor for factor, name in enumerate(factorial.names) if len(hits[name])]
    coefficients = fit.describe()["coefficients"] if with_hits else np.empty(0)
    for factor in with_hits:
        name, levels = factorial.names[factor], list(factorial.factors[factor].levels)
        own = coefficients[fit.analysis.values.columns.get_indexer(hits[name].index)]
        by_level = pd.DataFrame(asca.formula_.level_effects(factor, own), levels, hits[name].index)
        hits[name] = hits[name].assign(highest_in=by_level.idxmax(), lowest_in=by_level.idxmin())
    table = pd.concat(hits, names=["effect", "feature"]).reset_index()
    return table.assign(name=table["feature"].map(names)).reindex(columns=_MARKER_COLUMNS)


def _row_shares(counts: Array, index: pd.Index, levels: Sequence[str]) -> pd.DataFrame:
    totals = counts.sum(axis=1, keepdims=True)
    return pd.DataFrame(counts / np.where(totals > 0, totals, np.nan), index, pd.Index(levels, name="predicted"))


def confusions(factorial: Factorial, found: HeldOutPredictions) -> dict[str, pd.DataFrame]:
    """The confusion matrix of each factor."""
    matrices = {}
    for i, factor in enumerate(factorial.factors):
        counts = found.confusion_matrix(factorial, i)
        matrices[factor.name] = _row_shares(counts, pd.Index(factor.levels, name="true"), factor.levels)
    return matrices


def conditional_tables(
    factorial: Factorial, found: HeldOutPredictions
) -> tuple[dict[tuple[str, str], pd.DataFrame], pd.DataFrame]:
    """The confusion matrices and accuracies of each factor within each level of each other factor."""
    matrices, rows = {}, []
    for (i, factor), (j, given) in permutations(enumerate(factorial.factors), 2):
        counts = [found.confusion_matrix(factorial, i, factorial.codes[:, j] == k) for k in range(len(given.levels))]
        index = pd.MultiIndex.from_product([given.levels, factor.levels], names=["given", "true"])
        matrices[factor.name, given.name] = _row_shares(np.vstack(counts), index, factor.levels).dropna(how="all")
        for level, own in zip(given.levels, counts, strict=True):
            rows.append((factor.name, given.name, level, own.trace() / own.sum() if own.any() else np.nan))
    return matrices, pd.DataFrame(rows, columns=["factor", "given", "level", "accuracy"])


def top_features(vip: pd.DataFrame) -> pd.DataFrame:
    rows = [
        (factor, rank, feature, value)
        for factor in vip
        for rank, (feature, value) in enumerate(vip[factor].nlargest(_N_TOP_FEATURES).items(), start=1)
    ]
    return pd.DataFrame(rows, columns=["factor", "rank", "feature", "vip"])


def interaction_table(factorial: Factorial, asca: ASCA, scale: str) -> pd.DataFrame:
    """A pair that the model could not hold has no degrees of freedom."""
    table = asca.table_.reindex(pd.Index(list(factorial.pairs), name="interaction"))[["df", "share", "f", "p"]]
    table["df"] = table["df"].fillna(0).astype(int)
    table["p_adjusted"] = holm(table["p"].to_numpy())
    table["interact"] = (table["p_adjusted"] <= ALPHA).astype("boolean").mask(table["p"].isna())
    table["scale"] = scale
    table["n_features"] = [asca.features_[name]["hit"].sum() if name in asca.features_ else 0 for name in table.index]
    return table
