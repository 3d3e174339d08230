"""The importance of each feature for one factor of a structured model, under shuffles and in resamples."""

import numpy as np

from metabostat.core.arrays import Array
from metabostat.design import splits
from metabostat.design.factor_splits import FactorShuffle
from metabostat.kernels.scaling import Scaling
from metabostat.models.structured.estimator import Experiment, StructuredPLS, vip_columns
from metabostat.models.structured.fitting import CodedPLS, Gram, column_vip, x_weights


class BlockImportance:
    """The largest VIP × ‖Zᵀy‖ over one factor's columns y, with the fitted model's number of components."""

    def __init__(self, fitted: StructuredPLS, experiment: Experiment, factor: int, values: Array) -> None:
        factorial, design = experiment.factorial, experiment.design
        coding, name = fitted.coded_pls(factorial).coding, factorial.names[factor]
        counts = fitted.n_components_
        count = counts[name] if isinstance(counts, dict) else counts
        self.pls = CodedPLS(coding, max_components=1, n_components=max(count, 1))
        self.shuffle = FactorShuffle(factorial, design, factor)
        self.response = next(response for response in coding.responses if factor in response.factors)
        self.columns = vip_columns(coding)[name].to_numpy()
        self.values, self.scaling = values, fitted.scaling
        self.units, self.cell_of = design.units, factorial.cell_of
        self.scaled = Scaling.of(values, self.scaling).apply(values)
        self.gram = Gram.of(self.scaled)

    def __call__(self, rng: np.random.Generator | None, count: int) -> Array:
        found = []
        for cell_of in [self.cell_of] if rng is None else self.shuffle.draw(count, rng):
            lengths = np.linalg.norm(self.scaled.T @ self.columns[cell_of], axis=0)
            found.append((self.vip(self.scaled, self.gram, cell_of) * lengths).max(axis=1))
        return np.array(found)

    def resampled(self, rng: np.random.Generator) -> Array:
        """The VIP in one bootstrap resample."""
        # Within cells, so that the design stays as it is; cells without replicates would then never vary.
        replicated = 2 * (self.cell_of.max() + 1) <= len(self.cell_of)
        copies = splits.bootstrap_counts(self.units, self.cell_of if replicated else None, rng)
        values = self.values.repeat(copies, axis=0)
        scaled = Scaling.of(values, self.scaling).apply(values)
        return self.vip(scaled, Gram.of(scaled), self.cell_of.repeat(copies)).max(axis=1)

    def vip(self, scaled: Array, gram: Gram, cell_of: Array) -> Array:
        """Features × the factor's columns."""
        fit = self.pls.components(gram, self.response, cell_of, np.zeros(len(cell_of), dtype=np.int64))
        weights = x_weights(fit, scaled, self.response.reduced[cell_of])
        return column_vip(weights, fit.scores, self.columns[cell_of], int(weights.any(axis=1).sum()))
