"""The results of cohort studies beside R's: the models of an outcome, and pooling."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from metabostat import r
from metabostat.core.arrays import Array
from metabostat.design.fixed_effects import indicator_matrix
from metabostat.featurewise.exposure.model import ExposureModel
from metabostat.featurewise.exposure.response import CONDITIONAL, COX, LINEAR, LOGISTIC
from metabostat.workflows.features.exposure import ExposureFits
from metabostat.workflows.meta.run import MetaAnalysis

_SCRIPT = "crosscheck_cohorts.R"
_MOST_FEATURES, _MOST_COMPOUNDS = 20, 200
_IN_R = {
    LINEAR: ("linear", "lm", "stats"),
    LOGISTIC: ("logistic", "glm", "stats"),
    CONDITIONAL: ("conditional", "clogit", "survival"),
    COX: ("cox", "coxph", "survival"),
}
_FITTED = {"estimate": ("absolute, or relative beyond 1", 1e-6), "se": ("relative", 1e-6)}
_POOLED = dict.fromkeys(
    ("estimate", "se", "tau2", "i2", "p_random", "p_heterogeneity", "estimate_fixed", "se_fixed"),
    ("absolute, or relative beyond 1", 1e-5),
)

Values = Mapping[str, Array]


@dataclass(frozen=True)
class Refit:
    """Some figures of a result, and how R makes them again.

    Attributes:
        name: Of the analysis.
        package: The R package that it needs.
        quantities: For each, how a difference is measured, and the tolerance.
        ours: The result's own.
        in_r: It gives R's; None if R has no such model.
    """

    name: str
    package: str
    quantities: Mapping[str, tuple[str, float]]
    ours: Values
    in_r: Callable[[], Values] | None


def refits(result: ExposureFits | MetaAnalysis) -> Iterator[Refit]:
    """For the best supported features or compounds."""
    if isinstance(result, MetaAnalysis):
        table = result.table.head(_MOST_COMPOUNDS)
        inputs = (result.cohorts[name].unstack("compound")[table.index].to_numpy() for name in ("estimate", "se"))
        ours = {name: table[name].to_numpy() for name in _POOLED}
        yield Refit("pooling (rma)", "metafor", _POOLED, ours, partial(r.run_script, _SCRIPT, "pool_each", *inputs))
        return
    fitted, (_, function, package) = result.ranked().dropna().index, _IN_R[result.model]
    is_firth, is_robust = result.features.loc[fitted, "firth"].to_numpy(), result.question.is_robust
    kinds = [
        (
            f"{result.model} model ({function})",
            package,
            fitted[~is_firth],
            not (is_robust and result.model == CONDITIONAL),
        ),
        ("Firth's estimates (logistf)", "logistf", fitted[is_firth], result.model == LOGISTIC and not is_robust),
    ]
    for name, package, features, is_in_r in kinds:
        if chosen := list(features[:_MOST_FEATURES]):
            rows = result.coefficients.loc[
                [(each, feature) for feature in chosen for each in result.feature_coefficients]
            ]
            ours = {quantity: rows[quantity].to_numpy() for quantity in _FITTED}
            yield Refit(name, package, _FITTED, ours, partial(_fits_in_r, result, chosen) if is_in_r else None)


def _fits_in_r(result: ExposureFits, features: list[str]) -> Values:
    exposures, fits = result.exposures, []
    for feature in features:
        column = exposures.columns.get_loc(feature)
        design = next(block.design for block in result.analysis.blocks if column in block.columns)
        model, values = result.question.model_for(design), exposures[feature].to_numpy()
        seen = np.flatnonzero(~np.isnan(values))
        model, values = model.take(seen), values[seen]
        rows = model.response.informative(list(model.factors))
        fits.append(_fit_in_r(model.take(rows), values[rows], firth=bool(result.features.loc[feature, "firth"])))
    return {quantity: np.concatenate([fit[quantity] for fit in fits]) for quantity in _FITTED}


def _fit_in_r(model: ExposureModel, values: Array, *, firth: bool) -> Values:
    response, n_samples = model.response, len(values)
    indicators = [indicator_matrix(codes)[:, 1:].toarray() for codes in model.factors]
    others = np.column_stack([model.matrix[:, ~model.is_exposure], model.quantities, *indicators])
    return r.run_script(
        _SCRIPT,
        "fit_exposure",
        _IN_R[response.family][0],
        response.y,
        response.entry,
        response.exit,
        values[:, None] * model.matrix[:, model.is_exposure],
        others,
        np.zeros(n_samples) if response.strata is None else response.strata,
        np.ones(n_samples) if response.weights is None else response.weights,
        model.clusters if model.is_robust else None,
        firth,
    )
