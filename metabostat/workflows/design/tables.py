"""The labelled tables of a design result, from the arrays that validation returns."""

from collections.abc import Sequence
from itertools import permutations

import numpy as np
import pandas as pd

from metabostat.core.arrays import Array
from metabostat.core.factors import Factorial
from metabostat.core.names import display_names
from metabostat.featurewise.fdr import holm
from metabostat.models.asca.effects import ALPHA
from metabostat.models.asca.estimator import ASCA
from metabostat.models.structured.coding import indicators
from metabostat.resampling.double_cv import HeldOutPredictions
from metabostat.workflows.design.setup import Setup

N_TOP = 10
_MARKER_COLUMNS = ["effect", "feature", "name", "highest_in", "lowest_in", "f", "p", "p_presence", "q"]


def summary_table(factorial: Factorial, found: HeldOutPredictions, null: pd.DataFrame, asca: ASCA) -> pd.DataFrame:
    index = pd.Index(factorial.names, name="factor")
    tests = asca.table_.loc[index]
    p_adjusted = holm(tests["p"].to_numpy())
    columns = {
        "kind": [factor.kind for factor in factorial.factors],
        "n_levels": [len(factor.levels) for factor in factorial.factors],
        "p": tests["p"],
        "p_adjusted": p_adjusted,
        "p_floor": tests["p_floor"],
        "p_level": tests["p_level"],
        "n_markers": np.where(p_adjusted <= ALPHA, [_n_hits(asca, name) for name in index], 0),
        "accuracy": found.overall,
        "accuracy_sd": pd.DataFrame(found.accuracy).std().to_numpy(),
        "chance": null.mean(),
        "p_paired": found.p_paired,
        "n_components": np.broadcast_to(np.median(found.n_components, axis=0), len(index)),
    }
    return pd.DataFrame(columns, index)


def _n_hits(asca: ASCA, effect: str) -> int:
    return int((asca.features_[effect]["q"] <= ALPHA).sum()) if effect in asca.features_ else 0


def split_table(factorial: Factorial, found: HeldOutPredictions) -> pd.DataFrame:
    measures = {"accuracy": found.accuracy, "n_components": np.broadcast_to(found.n_components, found.accuracy.shape)}
    if not np.isnan(found.permuted).all():
        measures["accuracy_permuted"] = found.permuted
    parts = {measure: pd.DataFrame(values, columns=factorial.names) for measure, values in measures.items()}
    return pd.concat(parts, axis=1, names=["measure", "factor"]).rename_axis("split")


def marker_table(setup: Setup, asca: ASCA, effects: list[str]) -> pd.DataFrame:
    """The features at q ≤ 0.05 of these effects."""
    names, parts = display_names(setup.prepared.study.features), []
    for effect in effects:
        hits = asca.features_[effect].query(f"q <= {ALPHA}")
        if effect in setup.factorial.names and len(hits):
            by_level = _level_effects(setup, setup.factorial.names.index(effect), hits)
            hits = hits.assign(highest_in=by_level.idxmax(), lowest_in=by_level.idxmin())
        parts += hits.assign(effect=effect, feature=hits.index, name=names[hits.index]).to_dict("records")
    return pd.DataFrame(parts, columns=_MARKER_COLUMNS)


def _level_effects(setup: Setup, factor: int, hits: pd.DataFrame) -> pd.DataFrame:
    """Levels × features, adjusted for the other factors and the nuisance; of presence, where that made the hit."""
    by_presence = (hits["p_presence"] < hits["p"].fillna(1)).to_numpy()
    values = np.where(by_presence, setup.observed[hits.index].notna(), setup.complete[hits.index])
    codes, nuisance = setup.factorial.codes.T, setup.design.nuisance.matrix
    columns = [indicators(codes[factor]), *(indicators(other) for other in np.delete(codes, factor, axis=0))]
    model = np.hstack(columns if nuisance is None else [*columns, nuisance])
    levels = list(setup.factorial.factors[factor].levels)
    return pd.DataFrame(np.linalg.lstsq(model, values)[0][: len(levels)], levels, hits.index)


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
        for rank, (feature, value) in enumerate(vip[factor].nlargest(N_TOP).items(), start=1)
    ]
    return pd.DataFrame(rows, columns=["factor", "rank", "feature", "vip"])


def interaction_tables(factorial: Factorial, asca: ASCA, scale: str) -> tuple[pd.DataFrame, dict[str, pd.DataFrame]]:
    table = asca.table_.reindex(pd.Index(list(factorial.pairs), name="interaction"))[["df", "share", "f", "p"]]
    features = {name: asca.features_[name] for name in table.index[table["f"].notna()]}
    table["df"] = table["df"].fillna(0).astype(int)
    table["p_adjusted"] = holm(table["p"].to_numpy())
    table["interact"] = (table["p_adjusted"] <= ALPHA).astype("boolean").mask(table["p"].isna())
    table["scale"] = scale
    table["n_features"] = [_n_hits(asca, name) for name in table.index]
    return table, features
