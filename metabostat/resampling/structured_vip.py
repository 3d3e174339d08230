"""VIP with q-values and intervals for each block of a structured model."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from metabostat.arms.vip_q import pooled_test
from metabostat.core import splits
from metabostat.core.arrays import Array
from metabostat.core.factor_splits import FactorShuffle
from metabostat.core.factors import Factorial, find_factorial
from metabostat.models.asca.estimator import ASCA
from metabostat.models.inputs import Scaling, read_table
from metabostat.models.structured.estimator import StructuredPLS, canonical_units, read_sheet, vip_columns
from metabostat.models.structured.fitting import Fitter, Gram, column_vip, weights_of
from metabostat.preprocess import KNNImputer
from metabostat.resampling.parallel import chunks, run_tasks
from metabostat.univariate import benjamini_hochberg


def structured_vip_test(
    model: StructuredPLS,
    X: Any,
    sheet: Any,
    subjects: Any,
    n_permutations: int,
    n_resamples: int,
    fdr: float,
    n_jobs: int | None,
    random_state: int | None,
) -> pd.DataFrame:
    """`vip_test` for a design: one row per (factor, feature), with q-values within each factor.

    A factor is shuffled within the levels of the others, and a feature's own test is its ANOVA for that factor.
    """
    fitted = clone(model).fit(X, sheet, subjects)
    anova = ASCA(model.categorical, model.ordinal, ss_type=2, n_permutations=0).fit(X, sheet, subjects)
    table = read_table(X)
    order, units = canonical_units(X, table, subjects)
    design = find_factorial(read_sheet(sheet, X, table.rows).iloc[order], model.categorical, model.ordinal)
    values = KNNImputer().fit_transform(table.values[order])
    seed, found = int(splits.generator(random_state, "vip").integers(2**31)), {}
    for factor, name in enumerate(design.names):
        block = BlockImportance(fitted, design, factor, values, units)
        z = p_permutation = np.full(len(table.columns), np.nan)
        if block.shuffle.n_arrangements > 1:
            z, p_permutation = pooled_test(
                block, n_permutations, seed, partial(run_tasks, n_jobs=n_jobs, label="VIP shuffles")
            )
        p_association = anova.features_[name]["p"].reindex(table.columns).to_numpy()
        p, (low, high) = np.maximum(p_permutation, p_association), _interval(block, n_resamples, seed, n_jobs)
        columns = {"vip": fitted.vip_[name].to_numpy(), "vip_low": low, "vip_high": high, "z": z}
        columns |= {"p_permutation": p_permutation, "p_association": p_association, "p": p, "q": benjamini_hochberg(p)}
        found[name] = pd.DataFrame(columns | {"selected": columns["q"] < fdr}, table.columns)
    return pd.concat(found, names=["factor", "feature"])


class BlockImportance:
    """The largest VIP × ‖Zᵀy‖ over one factor's columns y, with the fitted model's number of components."""

    def __init__(self, fitted: StructuredPLS, design: Factorial, factor: int, values: Array, units: Array) -> None:
        coding, name = fitted.make_fitter(design).coding, design.names[factor]
        count = fitted.n_components_[name] if coding.name == "separate" else fitted.n_components_
        self.fitter, self.shuffle = Fitter(coding, 1, max(count, 1)), FactorShuffle(design, units, factor)
        self.target = next(target for target in coding.targets if factor in target.factors)
        self.columns = vip_columns(coding)[name].to_numpy()
        self.values, self.units, self.cell_of, self.scaling = values, units, design.cell_of, fitted.scaling
        self.scaled = Scaling.of(values, self.scaling).apply(values)
        self.gram = Gram.of(self.scaled)

    def __call__(self, rng: np.random.Generator | None, count: int) -> Array:
        found = []
        for _ in range(count):
            cell_of = self.cell_of if rng is None else self.shuffle.draw(rng)
            lengths = np.linalg.norm(self.scaled.T @ self.columns[cell_of], axis=0)
            found.append((self.vip(self.scaled, self.gram, cell_of) * lengths).max(axis=1))
        return np.array(found)

    def vip(self, scaled: Array, gram: Gram, cell_of: Array) -> Array:
        """Features × the factor's columns."""
        fit = self.fitter.components(gram, self.target, cell_of, np.zeros(len(cell_of), dtype=np.int64))
        weights = weights_of(fit, scaled, self.target.reduced[cell_of])
        return column_vip(weights, fit.scores, self.columns[cell_of], int(weights.any(axis=1).sum()))


def _interval(block: BlockImportance, n_resamples: int, seed: int, n_jobs: int | None) -> Array:
    if not n_resamples:
        return np.full((2, block.values.shape[1]), np.nan)
    results = run_tasks(_resampled_vip, (block, seed), chunks(n_resamples, 20), n_jobs=n_jobs, label="VIP intervals")
    return np.quantile(np.concatenate(list(results)), [0.025, 0.975], axis=0)


def _resampled_vip(shared: tuple[BlockImportance, int], run: range) -> Array:
    block, seed = shared
    # Within cells, so that the design stays as it is; cells without replicates would then never vary.
    replicated = 2 * (block.cell_of.max() + 1) <= len(block.cell_of)
    found = []
    for index in run:
        rng = splits.generator(seed, "resample", index)
        copies = splits.bootstrap_counts(block.units, block.cell_of if replicated else None, rng)
        values = block.values.repeat(copies, axis=0)
        scaled = Scaling.of(values, block.scaling).apply(values)
        found.append(block.vip(scaled, Gram.of(scaled), block.cell_of.repeat(copies)).max(axis=1))
    return np.array(found)
