"""Complementary-pairs stability selection (Shah and Samworth 2013)."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from metabostat.arms.stability import MAX_FALSE, N_PAIRS, THRESHOLD, allowed_per_half, times_selected
from metabostat.core.errors import InputError, check_count
from metabostat.core.outcome import TwoClasses
from metabostat.design import splits
from metabostat.models.inputs import LabelledArray, require_complete
from metabostat.models.lasso.estimators import LassoLogistic
from metabostat.resampling.arguments import read_dataset
from metabostat.resampling.parallel import run_tasks


@dataclass(frozen=True, repr=False)
class StabilitySelection:
    """The features that half-samples keep selecting.

    Attributes:
        frequency: The share of half-samples that selected each feature.
        selected: Whether that reaches `threshold`.
        expected_false: The bound on the expected number of false selections, q² / ((2 × threshold − 1) × p),
            where q is `mean_selected` and p the number of features that vary.
        mean_selected: The mean number of features that a half-sample selected.
    """

    frequency: pd.Series
    selected: pd.Series
    threshold: float
    expected_false: float
    mean_selected: float

    def __repr__(self) -> str:
        chosen = self.frequency[self.selected].sort_values(ascending=False)
        title = f"Stability selection: {len(chosen)} features, of which at most {self.expected_false:.2g} are expected"
        return f"{title} to be false" + (f"\n{chosen.to_string()}" if len(chosen) else "")


def stability_selection(
    model: LassoLogistic,
    X: ArrayLike,
    y: ArrayLike,
    subject: ArrayLike | None = None,
    *,
    max_false: float = MAX_FALSE,
    threshold: float = THRESHOLD,
    n_pairs: int = N_PAIRS,
    n_jobs: int | None = None,
    random_state: int | None = 0,
) -> StabilitySelection:
    """Select features with a bound on the expected number of false selections.

    The subjects of each class are split in two, `n_pairs` times. In each half, the penalty falls until as many
    features have entered as the bound allows. The bound assumes that no noise feature is likelier to enter than
    the average feature is. The fits are native.

    Args:
        model: A `LassoLogistic`. Its `l2_penalty` gives the elastic net; its `penalty` is not used.
        X: Samples in rows, without gaps.
        y: Two classes.
        subject: The subject of each row.
        max_false: The most false selections to expect.
        threshold: The share of half-samples that must select a feature, above 0.5.
        n_pairs: How many pairs of halves.
        n_jobs: Workers for a long job; left out, every core. It changes no result.
        random_state: The seed.

    Returns:
        Each feature's `frequency`, whether it is `selected`, and the bound as `expected_false`.

    Examples:
        >>> import numpy as np
        >>> import metabostat as ms
        >>> X, y = np.random.default_rng(0).normal(size=(40, 20)), np.repeat(["control", "treated"], 20)
        >>> X[20:, 3] += 3
        >>> np.flatnonzero(ms.stability_selection(ms.LassoLogistic(), X, y).selected).tolist()
        [3]
    """
    if not isinstance(model, LassoLogistic) or model.l2_penalty is None:
        raise InputError(f"Stability selection takes an ms.LassoLogistic with a fixed l2_penalty; got {model!r}.")
    if not (0.5 < threshold <= 1 and max_false > 0):
        raise InputError(f"threshold must be in (0.5, 1] and max_false above 0; got {threshold!r} and {max_false!r}.")
    check_count("n_pairs", n_pairs, 1)
    data = read_dataset(model, X, y, subject)[0]
    require_complete(LabelledArray(data.X, data.ids, data.names))
    if not isinstance(data.outcome, TwoClasses):
        raise InputError("Stability selection needs two classes.")
    n_varying = int(np.count_nonzero(np.ptp(data.X, axis=0)))
    if (count := allowed_per_half(n_varying, max_false, threshold)) < 1:
        raise InputError(f"With {n_varying} features, no list can keep to max_false={max_false:g}. Raise it.")
    seed = splits.fixed_seed(random_state, "stability")
    shared = (data.X, data.y, data.units, count, float(model.l2_penalty), seed)
    tasks = splits.chunks(n_pairs, 25)
    results = run_tasks(times_selected, shared, tasks, n_jobs=n_jobs, label="Half-samples", threads=True)
    frequency = pd.Series(np.asarray(sum(results)) / (2 * n_pairs), data.names, name="frequency")
    mean_selected = float(frequency.sum())
    bound = mean_selected**2 / ((2 * threshold - 1) * n_varying)
    return StabilitySelection(frequency, (frequency >= threshold).rename("selected"), threshold, bound, mean_selected)
