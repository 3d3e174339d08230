"""The fold change between two groups, with its interval."""

from dataclasses import dataclass, replace

import numpy as np

from metabostat.core.arrays import Array
from metabostat.core.study import LOG_BASES
from metabostat.design.design import Design
from metabostat.featurewise.adjustment import means_by, sums_by, with_intercept
from metabostat.featurewise.battery import Battery
from metabostat.featurewise.gaps import censored_fit
from metabostat.featurewise.independent import satterthwaite
from metabostat.featurewise.models.fits import TTests
from metabostat.featurewise.models.linear import fit_linear
from metabostat.featurewise.plan import Kind
from metabostat.featurewise.values import Values

_COLUMNS = ("log2_fold_change", "log2_fold_change_low", "log2_fold_change_high")


@dataclass(frozen=True)
class FoldChanges:
    """Columns of the table, and what they are the ratio of: "geometric means", "means" or, if unknown, None."""

    columns: dict[str, Array]
    ratio_of: str | None


def fold_changes(
    values: Values, design: Design, codes: Array, battery: Battery, difference: TTests, family: Array
) -> FoldChanges:
    """Case over reference in log2, with 95% limits, from the `difference` that the battery found in `values`."""
    raw = values.table if values.scale == "raw" else values.before_glog
    classes = battery.classes_of(codes)
    if values.scale in LOG_BASES:
        limits = _limits(difference)
        if (below := battery.below_limit[family]).any():
            limits[:, below] = _through_the_limit(battery, classes, family[below], difference.se[below])
        return FoldChanges(_named(limits * np.log2(LOG_BASES[values.scale])), "geometric means")
    if raw is None:
        return FoldChanges(_named(np.full((3, len(family)), np.nan)), None)
    X = raw.to_numpy()[:, family]
    if battery.plan.kind is Kind.INDEPENDENT:
        return FoldChanges(_named(_ratio_of_means(battery.plan.observations.reduce(X), classes)), "means")
    logs = np.log2(np.where((X <= 0).any(axis=0), np.nan, X))  # a zero or negative value has no ratio
    of_logs = Battery(logs, design, codes, 2, replace(battery.options, guard_level=False, scale="raw"))
    found = of_logs.run(classes, np.arange(len(family)), full=True).as_measured.difference
    assert found is not None
    return FoldChanges(_named(_limits(found)), "geometric means")


def _named(limits: Array) -> dict[str, Array]:
    return dict(zip(_COLUMNS, limits, strict=True))


def _limits(difference: TTests) -> Array:
    """The estimate, and its lower and upper limits."""
    return np.array([difference.estimate, *difference.interval()])


def _ratio_of_means(X: Array, classes: Array) -> Array:
    """Its limits are by the delta method, with Welch's degrees of freedom."""
    n, means = sums_by(classes, (~np.isnan(X)).astype(float)), means_by(classes, X)
    variances = means_by(classes, (X - means[classes]) ** 2) / (n - 1)
    log_ratio = np.log(np.where((means > 0).all(axis=0), means[1] / means[0], np.nan))
    return _limits(satterthwaite(log_ratio, variances / means**2, n - 1)) / np.log(2)


def _through_the_limit(battery: Battery, classes: Array, features: Array, se_of_filled: Array) -> Array:
    """The censored regression's estimate and limits.

    A group with no value at all could lie any distance below. It gets the least change that fits, which is as if one
    of its values had just reached the limit, and an open interval.
    """
    observations, X = battery.plan.observations, battery.measured[:, features]
    absent = battery.presence.counts(classes)[:, features] == 0
    for code, lacks in enumerate(absent):
        X[np.argmax(classes == code), lacks] = np.fmin.reduce(X[:, lacks])
    matrix = with_intercept(len(X), observations.covariates, classes)
    fit = censored_fit(X, matrix)
    se = fit.se * np.sqrt(len(X) / max(len(X) - fit.rank, 1))  # maximum likelihood understates the SD
    if observations.linked:  # the regression knows nothing of pairs, which gain here what they gain on filled values
        unpaired = fit_linear(battery.values[:, features], matrix, columns=[-1]).t_tests().se[:, 0]
        se = se * np.nan_to_num(se_of_filled / unpaired, nan=1.0)
    limits = _limits(TTests(fit.estimate, se, np.maximum((~np.isnan(X)).sum(axis=0) - fit.rank, 1.0)))
    limits[1, absent[1]], limits[2, absent[0]] = -np.inf, np.inf
    return limits
