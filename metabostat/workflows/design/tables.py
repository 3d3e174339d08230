"""The labelled tables of a design result, from the arrays that validation returns."""

from itertools import permutations

import numpy as np
import pandas as pd

from metabostat.core.arrays import Array
from metabostat.core.factors import Factorial
from metabostat.models.asca.estimator import ASCA
from metabostat.models.structured.coding import indicators
from metabostat.resampling.double_cv import FactorTests, Validated
from metabostat.workflows.design.result import ALPHA

N_TOP = 10


def holm(p: pd.Series) -> pd.Series:
    """Holm's adjustment. A missing p-value stays missing and is not counted."""
    ranked = p.dropna().sort_values()
    return (ranked * np.arange(len(ranked), 0, -1)).cummax().clip(upper=1).reindex(p.index)


def summary_table(design: Factorial, found: Validated, permuted: Array, tests: FactorTests) -> pd.DataFrame:
    index = pd.Index(design.names, name="factor")
    p = pd.Series(tests.p, index)
    columns = {
        "kind": [factor.kind for factor in design.factors],
        "n_levels": [len(factor.levels) for factor in design.factors],
        "accuracy": found.overall,
        "accuracy_sd": pd.DataFrame(found.accuracy).std().to_numpy(),
        "chance": tests.chance,
        "p": p,
        "p_adjusted": holm(p),
        "p_paired": np.where(np.isnan(permuted[0]), np.nan, (found.accuracy < permuted).mean(axis=0)),
        "accuracy_tested": np.where(p.isna(), np.nan, tests.observed),
        "n_components": np.broadcast_to(np.median(found.n_components, axis=0), len(index)),
    }
    return pd.DataFrame(columns, index)


def split_table(design: Factorial, found: Validated, permuted: Array) -> pd.DataFrame:
    measures = {"accuracy": found.accuracy, "n_components": np.broadcast_to(found.n_components, found.accuracy.shape)}
    if not np.isnan(permuted).all():
        measures["accuracy_permuted"] = permuted
    parts = {measure: pd.DataFrame(values, columns=design.names) for measure, values in measures.items()}
    return pd.concat(parts, axis=1, names=["measure", "factor"]).rename_axis("split")


def _counts(design: Factorial, found: Validated, factor: int, rows: Array | slice) -> pd.DataFrame:
    levels = design.factors[factor].levels
    counts = indicators(design.codes[:, factor])[rows].T @ found.votes[factor][rows]
    return pd.DataFrame(counts, pd.Index(levels, name="true"), pd.Index(levels, name="predicted"))


def _shares(counts: pd.DataFrame) -> pd.DataFrame:
    return counts.div(counts.sum(axis=1), axis=0)


def confusions(design: Factorial, found: Validated) -> dict[str, pd.DataFrame]:
    return {name: _shares(_counts(design, found, i, slice(None))) for i, name in enumerate(design.names)}


def conditional_tables(design: Factorial, found: Validated) -> tuple[dict[tuple[str, str], pd.DataFrame], pd.DataFrame]:
    """The confusion matrices and accuracies of each factor within each level of each other factor."""
    matrices, rows = {}, []
    for i, j in permutations(range(len(design.factors)), 2):
        name, given = design.names[i], design.factors[j]
        counts = {level: _counts(design, found, i, design.codes[:, j] == k) for k, level in enumerate(given.levels)}
        matrices[name, given.name] = _shares(pd.concat(counts, names=["given"])).dropna(how="all")
        for level, table in counts.items():
            total = table.to_numpy().sum()
            rows.append((name, given.name, level, np.trace(table) / total if total else np.nan))
    return matrices, pd.DataFrame(rows, columns=["factor", "given", "level", "accuracy"])


def sample_accuracy(design: Factorial, found: Validated, ids: pd.Index) -> pd.DataFrame:
    right = [votes[np.arange(len(ids)), codes] for votes, codes in zip(found.votes, design.codes.T, strict=True)]
    return pd.DataFrame(np.column_stack(right), ids, design.names).div(found.held_out.sum(axis=0), axis=0)


def top_features(vip: pd.DataFrame) -> pd.DataFrame:
    rows = [
        (factor, rank, feature, value)
        for factor in vip
        for rank, (feature, value) in enumerate(vip[factor].nlargest(N_TOP).items(), start=1)
    ]
    return pd.DataFrame(rows, columns=["factor", "rank", "feature", "vip"])


def interaction_tables(design: Factorial, asca: ASCA, scale: str) -> tuple[pd.DataFrame, dict[str, pd.DataFrame]]:
    table = asca.table_.reindex(pd.Index(list(design.pairs), name="interaction"))[["df", "share", "f", "p"]]
    features = {name: asca.features_[name] for name in table.index[table["f"].notna()]}
    table["df"] = table["df"].fillna(0).astype(int)
    table["p_adjusted"] = holm(table["p"])
    table["interact"] = (table["p_adjusted"] <= ALPHA).astype("boolean").mask(table["p"].isna())
    table["scale"] = scale
    table["n_features"] = [int((features[name]["q"] <= ALPHA).sum()) if name in features else 0 for name in table.index]
    return table, features
