"""How often each feature is selected when the subjects are drawn again."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from metabostat.arms.builtin import arm_for
from metabostat.arms.fold import Learner
from metabostat.core.arrays import Array
from metabostat.core.errors import check_count
from metabostat.design import splits
from metabostat.design.dataset import Dataset
from metabostat.resampling.arguments import read_dataset
from metabostat.resampling.parallel import run_tasks


def bootstrap_selection(
    model: BaseEstimator,
    X: ArrayLike,
    y: ArrayLike,
    subject: ArrayLike | None = None,
    n_bootstraps: int = 1000,
    n_jobs: int | None = None,
    *,
    random_state: int | None = 0,
) -> pd.Series:
    """The share of bootstrap resamples in which each feature is selected.

    Subjects are drawn with replacement within each class. The model is tuned again on every resample, with all
    copies of a subject in one tuning fold. A frequency describes reproducibility and carries no error rate; for
    that, see `stability_selection`.

    Args:
        model: An estimator or pipeline that selects: by `get_support()`, VIP > 1 or non-zero coefficients.
        X: Samples in rows.
        y: Classes or quantities.
        subject: The subject of each row.
        n_bootstraps: How many resamples.
        n_jobs: Workers for a long job; left out, every core. It changes no result.
        random_state: The seed.

    Returns:
        Each feature's share, from 0 to 1.

    Examples:
        >>> import numpy as np
        >>> import metabostat as ms
        >>> X, y = np.random.default_rng(0).normal(size=(40, 20)), np.repeat(["control", "treated"], 20)
        >>> X[20:, 3] += 3
        >>> float(ms.bootstrap_selection(ms.LassoLogistic(), X, y, n_bootstraps=20)[3])
        1.0
    """
    check_count("n_bootstraps", n_bootstraps, 1)
    data = read_dataset(model, X, y, subject)[0]
    learner = arm_for(model).learner(data, random_state)
    each_alone = np.arange(len(data.names))
    shares = selection_frequencies(learner, data, each_alone, n_bootstraps, random_state, n_jobs)
    return shares["feature"].rename("frequency")


def selection_frequencies(
    learner: Learner, data: Dataset, compounds: Array, n_bootstraps: int, random_state: int | None, n_jobs: int | None
) -> pd.DataFrame:
    """The share of resamples that select each `feature`, and any feature of its `compound`, given as a code."""
    seed, per_task = splits.fixed_seed(random_state, "bootstrap"), int(np.clip(4e6 // data.X.size, 2, 20))
    resamples = Bootstrap(partial(learner.selected_in_resample, data), data.units, data.strata, seed)
    counts = np.zeros((len(data.names), 2))
    for selected in resamples.run(n_bootstraps, per_task, n_jobs):
        counts[:, 0] += selected
        counts[:, 1] += np.bincount(compounds, selected)[compounds] > 0
    return pd.DataFrame(counts / n_bootstraps, data.names, ["feature", "compound"])


@dataclass(frozen=True)
class Bootstrap:
    """Resamples of the `units` within any `strata`. `statistic` takes the number of copies of each row."""

    statistic: Callable[[Array], Array]
    units: Array
    strata: Array | None
    seed: int

    def run(self, count: int, per_task: int, n_jobs: int | None) -> Iterator[Array]:
        """The statistic of each resample."""
        batches = run_tasks(Bootstrap._batch, self, splits.chunks(count, per_task), n_jobs=n_jobs, label="Bootstrap")
        return chain.from_iterable(batches)

    def _batch(self, run: range) -> Array:
        streams = (splits.generator(self.seed, "resample", index) for index in run)
        return np.array([self.statistic(splits.bootstrap_counts(self.units, self.strata, rng)) for rng in streams])
