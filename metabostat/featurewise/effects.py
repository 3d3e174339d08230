"""Effect sizes with intervals, and power, for a shortlist of features."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
from scipy import stats

from metabostat.core.arrays import Array
from metabostat.core.errors import InputError, listed
from metabostat.core.study import Study
from metabostat.design.designing import Subject
from metabostat.featurewise.power import t_test_power
from metabostat.featurewise.shrinkage import shrunk
from metabostat.featurewise.univariate import compare_groups, tests_with_cautions
from metabostat.preprocess import Recipe

_AIM = 0.8
_MOST_SUBJECTS = 10_000_000


def effect_sizes(
    study: Study,
    group: str,
    features: Iterable[str],
    reference: object = None,
    subject: Subject = None,
    *,
    case: object = None,
    covariates: str | Sequence[str] = (),
    recipe: Recipe | None = None,
    confidence: float = 0.95,
    alpha: float = 0.05,
) -> pd.DataFrame:
    """Hedges' g (case over reference) with its interval, and the power of a new study to find each effect again.

    The study is prepared and adjusted as by `univariate_tests`, whose arguments these are. For pairs, g is the mean
    difference over the SD of the differences. Features picked for being extreme have overstated effects, so power is
    worked out from `g_shrunk`: the true effect to expect, given those of all the study's features.

    Returns:
        One row per feature: `hedges_g`, `g_low`, `g_high`, `g_shrunk`, `power` at level `alpha` with the present
        design, and `n_for_80_power`, the subjects per group (or pairs) that give 80%. A feature that a filter dropped
        has an empty row.

    Examples:
        >>> import metabostat as ms
        >>> study = ms.datasets.simulate_study(n_features=60)
        >>> best = ms.univariate_tests(study, "group", "control").nsmallest(3, "p").index
        >>> effects = ms.effect_sizes(study, "group", best, "control")
        >>> bool((effects["g_shrunk"].abs() < effects["hedges_g"].abs()).all())
        True
    """
    comparison = compare_groups(study, group, reference, case, subject, covariates, "auto", recipe)
    if len(levels := comparison.groups.levels) > 2:
        raise InputError(
            f'"{group}" has {len(levels)} groups ({listed(levels)}). Name a pair with reference= and case=.'
        )
    shortlist = comparison.study.subset(features=features).intensities.columns
    table = tests_with_cautions(comparison, "auto", 0.05, subject, covariates)
    return effects_of(table, shortlist, confidence=confidence, alpha=alpha)


def effects_of(
    table: pd.DataFrame, shortlist: Iterable[str], *, confidence: float = 0.95, alpha: float = 0.05
) -> pd.DataFrame:
    """The table of `effect_sizes`, from the battery's whole table for two groups."""
    if not (0 < confidence < 1 and 0 < alpha < 1):
        raise InputError(f"confidence and alpha must lie between 0 and 1; got {confidence!r} and {alpha!r}.")
    paired = table.attrs["method"]["paired"]
    g, n, df = (table[name].to_numpy(dtype=float) for name in ("hedges_g", "n_effective", "df_residual"))
    with np.errstate(divide="ignore", invalid="ignore"):
        variance = (1 if paired else 4) / n
        error = np.sqrt(variance + g**2 / (2 * (df + (1 if paired else 2))))
    columns = {"g": g, "error": error, "expected": shrunk(g, error), "unit": np.sqrt(variance), "df": df}
    own = pd.DataFrame(columns, table.index).reindex(pd.Index(list(shortlist), name="feature", dtype=str))
    half_width = own["error"] * stats.t.ppf((1 + confidence) / 2, own["df"])
    power = t_test_power((own["expected"] / own["unit"]).to_numpy(), own["df"].to_numpy(), alpha)
    result = pd.DataFrame({"hedges_g": own["g"], "g_low": own["g"] - half_width, "g_high": own["g"] + half_width})
    result = result.assign(g_shrunk=own["expected"], power=power)
    result["n_for_80_power"] = _sizes_needed(own["expected"].to_numpy(), alpha, n_groups=1 if paired else 2)
    result.attrs = {name: table.attrs[name] for name in ("reference", "case")}
    return result


def _sizes_needed(g: Array, alpha: float, n_groups: int) -> Array:
    """The fewest subjects a group that reach the aim, by bisection; NaN if no study could. Pairs are one group."""

    def suffices(n: Array) -> Array:
        return t_test_power(g * np.sqrt(n / n_groups), n_groups * (n - 1), alpha) >= _AIM

    too_few, enough = np.ones(len(g)), np.full(len(g), _MOST_SUBJECTS)
    while (enough - too_few > 1).any():
        middle = np.ceil((too_few + enough) / 2)
        is_enough = suffices(middle)
        too_few, enough = np.where(is_enough, too_few, middle), np.where(is_enough, middle, enough)
    return np.where(suffices(enough), enough, np.nan)
