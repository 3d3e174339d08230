"""One permutation test of whether two tables on the same samples share any structure.

The statistic is the sum of the squared correlations of all pairs, as in the RV coefficient (Robert and Escoufier 1976,
Appl Stat 25:257). It is divided by the part that each subject contributes alone, which is what chance would give. So
studentised, it also holds where the samples are not quite exchangeable (DiCiccio and Romano 2017, J Am Stat Assoc
112:1211), as visits with serial correlation are not. One table's residuals are shuffled and adjusted again.
"""

from dataclasses import dataclass, replace

import numpy as np

from metabostat.core.arrays import Array
from metabostat.design.null_scheme import NullScheme, permutation_p
from metabostat.design.splits import chunks, generator
from metabostat.featurewise.correlation import PartialCorrelation
from metabostat.kernels.nipals import ratio
from metabostat.kernels.principal import leading_axes
from metabostat.resampling.parallel import one_blas_thread, run_tasks

MOST_COMPONENTS = 200
"""A larger table takes part through this many principal components."""
_SHUFFLES_PER_TASK = 25


@dataclass(frozen=True)
class SharedStructure:
    """The permutation test of two blocks.

    Attributes:
        statistic: The mean squared correlation of the pairs over that of chance, which is about 1 for unrelated blocks.
        shuffled: The same after each shuffle.
        p: (b + 1)/(B + 1), where b of the B shuffles reach `statistic`.
    """

    statistic: float
    shuffled: Array
    p: float


@dataclass(frozen=True)
class _Blocks:
    model: PartialCorrelation
    x: Array
    x_products: Array
    y: Array
    scheme: NullScheme
    random_state: int | None

    def statistic(self, y: Array) -> float:
        by_chance = self.x_products @ self.model.same_cluster.inner_products(y)
        return float(ratio(np.sum((self.x.T @ y) ** 2), by_chance))


def shared_structure(
    model: PartialCorrelation, x: Array, y: Array, n_permutations: int, random_state: int | None, n_jobs: int | None
) -> SharedStructure:
    """Test two tables of `Residuals.values`. Whole subjects, or their clusters, swap places within their batches."""
    design, n = model.design, len(x)
    with one_blas_thread():
        x, y = (values @ leading_axes(values, MOST_COMPONENTS) for values in (x, y))
        scheme = replace(design, subjects=design.clusters).null_scheme(np.arange(n), y[:, :1], block_size=n)
        blocks = _Blocks(model, x, model.same_cluster.inner_products(x), y, scheme, random_state)
        statistic = blocks.statistic(y)
    tasks = chunks(n_permutations, _SHUFFLES_PER_TASK)
    shuffled = np.concatenate(list(run_tasks(_shuffle, blocks, tasks, n_jobs=n_jobs, label="Shuffles", threads=True)))
    return SharedStructure(statistic, shuffled, float(permutation_p(np.array(statistic), shuffled)))


def _shuffle(blocks: _Blocks, task: range) -> list[float]:
    orders = blocks.scheme.draw(len(task), generator(blocks.random_state, "shared structure", task.start))
    return [blocks.statistic(blocks.model.adjusted(blocks.y[order])) for order in orders]
