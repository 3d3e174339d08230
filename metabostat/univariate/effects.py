"""Effect sizes with intervals, and power, for a shortlist of features."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from metabostat.core.arrays import Array
from metabostat.core.errors import InputError
from metabostat.core.groups import find_groups
from metabostat.core.study import Study
from metabostat.univariate.observations import Observations, restrict_to_pairs

_COLUMNS = ["hedges_g", "g_low", "g_high", "power", "n_for_80_power"]


def effect_sizes(
    study: Study,
    group: str,
    features: Iterable[str],
    reference: object = None,
    subject: str | None = None,
    *,
    case: object = None,
    confidence: float = 0.95,
    alpha: float = 0.05,
) -> pd.DataFrame:
    """Hedges' g (case over reference) with its interval, and the power of a t-test to find it again, by pingouin.

    Values are used as they are in `study`. For pairs, g is the mean difference over the SD of the differences.
    Features picked for being extreme have overstated effects, so plan a new study on the interval's near end.

    Returns:
        One row per feature: `hedges_g`, `g_low`, `g_high`, `power` at level `alpha` with the present group sizes,
        and `n_for_80_power`, the subjects per group (or pairs) that give 80%.
    """
    if not (0 < confidence < 1 and 0 < alpha < 1):
        raise InputError(f"confidence and alpha must lie between 0 and 1; got {confidence!r} and {alpha!r}.")
    groups = restrict_to_pairs(find_groups(study, group, reference, case, subject))
    names = study.subset(features=features).intensities.columns
    table = study.observed.loc[groups.labels.index]
    observations = Observations.of(groups, table)
    values, is_case = observations.average(table[names].to_numpy()), observations.classes[observations.index()[0]] == 1
    rows = [_effect(column[is_case], column[~is_case], groups.paired, confidence, alpha) for column in values.T]
    result = pd.DataFrame(rows, index=names.rename("feature"), columns=_COLUMNS, dtype=float)
    result.attrs = {"reference": groups.reference, "case": groups.case}
    return result


def _effect(case: Array, reference: Array, paired: bool, confidence: float, alpha: float) -> list[float]:
    import pingouin  # slow to load, and needed only here

    samples = [sample[~np.isnan(sample)] for sample in ([case - reference] if paired else [case, reference])]
    if min(map(len, samples)) < 3 or not any(np.ptp(sample) for sample in samples):
        return [np.nan] * len(_COLUMNS)
    sizes, contrast = [len(sample) for sample in samples], "paired" if paired else "two-samples"
    if paired:
        g = samples[0].mean() / samples[0].std(ddof=1) * (1 - 3 / (4 * sizes[0] - 5))
        power = pingouin.power_ttest(d=g, n=sizes[0], alpha=alpha, contrast=contrast)
    else:
        g = pingouin.compute_effsize(*samples, eftype="hedges")
        power = pingouin.power_ttest2n(*sizes, d=g, alpha=alpha)
    low, high = pingouin.compute_esci(g, sizes[0], sizes[-1], paired, "cohen", confidence, decimals=12)
    enough = pingouin.power_ttest(d=g, n=2, alpha=alpha, contrast=contrast) >= 0.8
    needed = 2 if enough else pingouin.power_ttest(d=g, power=0.8, alpha=alpha, contrast=contrast)
    return [g, low, high, power, np.ceil(needed)]
