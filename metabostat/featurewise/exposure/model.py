"""The `FeatureModel` of an outcome, with each feature as the exposure beside shared covariates.

Estimates are per standard deviation of the feature, and their errors are R's. The feature's p is that of the likelihood
ratio, since Wald's fails where events are few. With clusters or weights, that ratio is divided by the design effect
(Rao and Scott 1984, Ann Stat 12:46).
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from metabostat.core.arrays import Array, column_chunks
from metabostat.design.fixed_effects import indicator_matrix, quick_averaging_matrix
from metabostat.design.nuisance import Nuisance
from metabostat.design.splits import linked_codes
from metabostat.featurewise.exposure.conditional import ConditionalLogistic
from metabostat.featurewise.exposure.cox import Cox
from metabostat.featurewise.exposure.glm import Linear, Logistic
from metabostat.featurewise.exposure.likelihood import (
    Likelihood,
    Maximum,
    Predictors,
    evaluate,
    inverse,
    maximise,
    standardised,
)
from metabostat.featurewise.exposure.response import CONDITIONAL, COX, LINEAR, LOGISTIC, Response
from metabostat.featurewise.hypotheses import F_COLUMNS, Columns, FeatureFit, Hypotheses, t_columns
from metabostat.featurewise.models.fits import NO_SPREAD, NOT_CONVERGED, TOO_FEW, FTests, TTests
from metabostat.featurewise.models.linear import Basis
from metabostat.featurewise.robust.detection_limit import Filled, fill_gaps, observed_sds, random_gap_rates
from metabostat.featurewise.robust.projection import Projection, WorkingCovariance, sum_contrasts
from metabostat.kernels.exposures import fill_moments
from metabostat.kernels.scaling import ROUNDING

MOST_DENSE_LEVELS = 12
"""In a linear or logistic model, a factor with more levels is profiled out."""
_ALIASED = 1e-9
"""A standardised column is aliased if it adds less information than this for each sample."""
_COLLAPSED = 0.1
_LARGEST_BIAS = 0.5
"""An outcome is nearly separated if the fit leaves under `_COLLAPSED` of the information that a feature had at the
start, and the estimate lies over `_LARGEST_BIAS` standard errors from Firth's (1993)."""


@dataclass(frozen=True)
class ExposureModel:
    """One outcome's model. Hypotheses are about the columns of `matrix`, and set some of them to zero.

    Attributes:
        response: The outcome.
        matrix: Samples × columns, without an intercept.
        is_exposure: Which of those columns the feature multiplies. A column of ones is its main effect.
        quantities: Samples × further columns to adjust for.
        factors: The codes of factors to adjust for.
        clusters: A code per sample, shared by those that are not independent.
        by_wald: Whether every p is Wald's and every finite maximum stands, as in R's `summary`.
    """

    response: Response
    matrix: Array
    is_exposure: Array
    quantities: Array
    factors: Sequence[Array]
    clusters: Array
    by_wald: bool = False

    @staticmethod
    def of_nuisance(response: Response, nuisance: Nuisance, clusters: Array) -> "ExposureModel":
        """The model whose only column is the feature itself."""
        ones = np.ones((len(clusters), 1))
        return ExposureModel(response, ones, np.array([True]), nuisance.quantities, nuisance.factor_codes, clusters)

    def take(self, rows: Array) -> "ExposureModel":
        """The model of these rows, given as positions."""
        arrays = {name: getattr(self, name)[rows] for name in ("matrix", "quantities", "clusters")}
        factors = [pd.factorize(codes[rows])[0] for codes in self.factors]
        return replace(self, response=self.response.take(rows), factors=factors, **arrays)

    @cached_property
    def is_robust(self) -> bool:
        """Whether the errors are those of the sandwich."""
        return _clusters(self.response, self.clusters) is not None

    @cached_property
    def _layout(self) -> "_Layout":
        return _Layout(self)

    def fit(self, values: Array, limits: Array | None = None) -> FeatureFit:
        return self.fit_filled(values, limits)

    def fit_filled(self, values: Array, limits: Array | None = None) -> "ExposureFit":
        """With any gaps filled in."""
        features, below_limit = np.require(values.T, float, "C"), np.zeros(values.shape[1], dtype=bool)
        means, sds = _moments(features)
        if np.isnan(means).any():
            features, is_empty = features.copy(), np.isnan(features).all(axis=1)
            for part, found in self._filled(values, limits, np.flatnonzero(np.isnan(means) & ~is_empty)):
                features[part], below_limit[part] = found.values.T, found.censored_share > 0.5
            means, sds = _moments(features)
            features[is_empty] = means[is_empty] = 0
        return ExposureFit(self._layout, features, means, sds, below_limit)

    def _filled(self, values: Array, limits: Array | None, gappy: Array) -> Iterator[tuple[Array, Filled]]:
        """Runs of these features, with each gap at its expectation given the covariates. No outcome is read."""
        limits = np.fmin.reduce(values, keepdims=True) if limits is None else limits
        rates = random_gap_rates(values, limits)
        covariates = np.column_stack([np.ones(len(values)), self.matrix[:, ~self.is_exposure], self.quantities])
        projection = Projection(covariates, sum_contrasts(self.factors), WorkingCovariance(np.ones(len(values))))
        seen_sds = observed_sds(values)
        for chunk in column_chunks(values[:, : len(gappy)]):
            part = gappy[chunk]
            yield part, fill_gaps(values[:, part], limits[:, part], projection, rates[part], seen_sds[part])


def _moments(features: Array) -> tuple[Array, Array]:
    means, sds = np.empty((2, len(features)))
    fill_moments(features, means, sds)
    return means, sds


class _Layout:
    """A model's informative rows in order of stratum, and its standardised columns that are not aliased.

    Attributes:
        rows: The positions of those rows.
        by_likelihood_ratio: Which columns of the model's matrix are not tested by Wald's test.
        as_in_r: Whether every finite maximum is reported, as R reports it.
        places: The place among the predictors of each column of the model's matrix, or −1.
        scales: What each of those columns was divided by.
        clusters: Clusters × rows, if the errors are robust.
        bartlett_factor: What a likelihood ratio is divided by.
        df_residual: The rows less all the coefficients and intercepts.
    """

    def __init__(self, model: ExposureModel) -> None:
        response, factors = model.response, sorted(model.factors, key=np.max)
        self.by_likelihood_ratio = model.is_exposure & (not model.by_wald)
        self.as_in_r = model.by_wald
        self.rows = response.informative(factors)
        can_profile = response.family in (LINEAR, LOGISTIC) and response.strata is None
        if can_profile and factors and factors[-1].max() >= MOST_DENSE_LEVELS:
            response = replace(response, strata=factors.pop())
        if response.strata is not None:
            self.rows = self.rows[np.argsort(response.strata[self.rows], kind="stable")]
        y = response.y[self.rows]
        self.is_empty = len(y) < 2 or not (y.any() if response.family == COX else np.ptp(y))
        if self.is_empty:
            return
        response = response.take(self.rows)
        strata = None if response.strata is None else pd.factorize(response.strata)[0]
        self.y_scale = float(response.y.std()) if response.family == LINEAR else 1.0
        self.likelihood = _likelihood(replace(response, y=response.y / self.y_scale, strata=strata))

        matrix, is_exposure = model.matrix[self.rows], model.is_exposure
        indicators = [indicator_matrix(pd.factorize(codes[self.rows])[0])[:, 1:].toarray() for codes in factors]
        covariates = np.asfortranarray(
            np.column_stack([matrix[:, ~is_exposure], model.quantities[self.rows], *indicators])
        )
        levels = np.zeros(len(matrix), dtype=int) if strata is None else strata
        spreads = np.where(np.ptp(covariates, axis=0) > 0, covariates.std(axis=0), np.inf)
        covariates = (covariates - (quick_averaging_matrix(levels) @ covariates)[levels]) / spreads
        has_intercept = strata is None and response.family != COX
        covariates = np.column_stack([covariates, np.ones((len(matrix), int(has_intercept)))])
        kept = self._estimable(covariates)
        sizes = np.maximum(np.sqrt((matrix[:, is_exposure] ** 2).mean(axis=0)), 1e-300)
        self.null = Predictors.of_covariates(covariates[:, kept])
        self.modifiers = np.ascontiguousarray((matrix[:, is_exposure] / sizes).T)

        n_written, self.n_covariates = int((~is_exposure).sum()), int(kept.sum())
        self.places, self.scales = np.empty(len(is_exposure), dtype=int), np.empty(len(is_exposure))
        self.places[~is_exposure] = np.where(kept, kept.cumsum() - 1, -1)[:n_written]
        self.places[is_exposure] = self.n_covariates + np.arange(len(sizes))
        self.scales[~is_exposure], self.scales[is_exposure] = spreads[:n_written], sizes
        n_intercepts = 0 if strata is None else strata.max() + 1
        self.df_residual = len(matrix) - n_intercepts - self.n_covariates - len(sizes)
        self.bartlett_factor = _bartlett_factor(response, levels, self.n_covariates + len(sizes))
        clusters = _clusters(response, model.clusters[self.rows]) if model.is_robust else None
        self.clusters = None if clusters is None else indicator_matrix(clusters).T

    @cached_property
    def null_fit(self) -> Maximum:
        """The model without the feature, from which every feature's starts."""
        return maximise(self.likelihood, self.null, np.zeros((1, self.n_covariates)))

    def _estimable(self, covariates: Array) -> Array:
        """Which columns add information to those before them."""
        origin = np.zeros((1, covariates.shape[1]))
        information = evaluate(self.likelihood, Predictors.of_covariates(covariates), origin).information[0]
        informs = np.diag(information) > _ALIASED * len(covariates)
        return Basis.of(information * informs * informs[:, None]).kept


def _likelihood(response: Response) -> Likelihood:
    if response.family == COX:
        assert response.exit is not None
        return Cox(response.exit, response.y, response.entry, response.strata, response.weights)
    if response.family == CONDITIONAL:
        assert response.strata is not None
        return ConditionalLogistic(response.y, response.strata)
    return (Linear if response.family == LINEAR else Logistic)(response.y, response.weights, response.strata)


def _bartlett_factor(response: Response, levels: Array, n_coefficients: int) -> float:
    """About the mean of a likelihood ratio on one degree of freedom, which exceeds 1 in a small study.

    It is that of least squares, 1 + (k + 1) / n. There n is the size of the balanced study that has as much information
    or, in matched sets, the number of pairs. Profiled intercepts multiply it by the samples over those that they leave.
    """
    if response.family == LINEAR:
        return 1.0
    sizes, n_cases = np.bincount(levels), np.bincount(levels, response.y)
    n_controls, n_profiled = sizes - n_cases, len(sizes) - 1 if response.family == LOGISTIC else 0
    balanced_size = {
        COX: 4 * n_cases,
        LOGISTIC: 4 * n_cases * n_controls / sizes,
        CONDITIONAL: np.minimum(n_cases, n_controls),
    }[response.family].sum()
    return float((1 + (n_coefficients + 1) / balanced_size) * len(levels) / (len(levels) - n_profiled))


def _clusters(response: Response, codes: Array) -> Array | None:
    """The independent units of the robust errors; None if the model's own errors hold.

    A matched set is one unit. It needs robust errors only if a subject recurs within it, and is not the whole set.
    """
    codes = pd.factorize(codes)[0]
    if response.family != CONDITIONAL:
        return codes if codes.max() + 1 < len(codes) or response.weights is not None else None
    assert response.strata is not None
    sets = pd.factorize(response.strata)[0]
    n_units = len(np.unique(sets * len(codes) + codes))
    return linked_codes(sets, codes) if sets.max() + 1 < n_units < len(codes) else None


class ExposureFit:
    """An `ExposureModel`, fitted to each feature.

    Attributes:
        sd: What each feature was divided by.
        reason: Why a feature was not fitted, or "".
    """

    def __init__(self, layout: _Layout, features: Array, means: Array, sd: Array, below_limit: Array) -> None:
        self._layout, self._features, self.sd, self._below_limit = layout, features, sd, below_limit
        self._scalings = np.column_stack([means, 1 / np.where(sd > ROUNDING * np.abs(means), sd, np.inf)])
        self.reason = np.full(len(sd), TOO_FEW, dtype=object)
        self._fitted, self._firth = np.zeros(0, dtype=int), np.zeros(0, dtype=bool)
        self._tests: dict[tuple[int, ...], FTests] = {}
        if not layout.is_empty and layout.df_residual > 0:
            self._fit()

    @cached_property
    def exposures(self) -> Array:
        """Features × samples: the values that were fitted, filled in and standardised."""
        return standardised(self._features, self._scalings)

    def _fit(self) -> None:
        layout, likelihood = self._layout, self._layout.likelihood
        in_order = np.array_equal(layout.rows, np.arange(self._features.shape[1]))
        features = self._features if in_order else self._features.take(layout.rows, axis=1)
        predictors = replace(layout.null, modifiers=layout.modifiers, features=features, scalings=self._scalings)
        null = layout.null_fit
        self._start = np.hstack([null.coefficients * null.converged, np.zeros((1, len(layout.modifiers)))])

        at_start = evaluate(likelihood, predictors, self._start)
        own_information = self._own_information(at_start.information)
        self._fitted = np.flatnonzero(own_information > _ALIASED * len(layout.rows))
        self._predictors = predictors if len(self._fitted) == len(features) else predictors.take(self._fitted)
        at_start = at_start.take(self._fitted)
        if isinstance(likelihood, Logistic) and likelihood.levels is None:
            near = likelihood.near_maxima(self._predictors, self._start, at_start)
            self._full = maximise(likelihood, self._predictors, near)
        else:
            self._full = maximise(likelihood, self._predictors, self._start, at_start=at_start)
        self._firth = ~self._full.converged
        if not (layout.as_in_r or isinstance(likelihood, Linear)):
            self._firth[self._collapsed(own_information[self._fitted])] = True
        if self._firth.any():
            self._use_firth_where_it_differs(np.flatnonzero(self._firth))
        self.reason[:] = NO_SPREAD
        self.reason[self._fitted] = np.where(self._full.converged, "", NOT_CONVERGED)

    def _collapsed(self, information_at_start: Array) -> Array:
        """The positions of the finite maxima that rest on the few samples in which the groups overlap."""
        finite, own = np.flatnonzero(self._full.converged), slice(self._layout.n_covariates, None)
        variance = np.linalg.eigvalsh(inverse(self._full.information[finite])[:, own, own])[:, -1]
        return finite[variance * information_at_start[finite] > 1 / _COLLAPSED]

    def _use_firth_where_it_differs(self, suspects: Array) -> None:
        """A strong effect in a large study collapses the information too, but its maximum is about Firth's."""
        full, own = self._full, slice(self._layout.n_covariates, None)
        penalised = maximise(self._layout.likelihood, self._predictors.take(suspects), self._start, firth=True)
        errors = np.sqrt(np.abs(np.einsum("fii->fi", inverse(penalised.information))))
        shifts = (np.abs(full.coefficients[suspects] - penalised.coefficients) / errors)[:, own].max(axis=1)
        differs = ~full.converged[suspects] | (shifts > _LARGEST_BIAS)
        self._firth[suspects] = differs
        full.put(suspects[differs], penalised.take(differs))

    def _own_information(self, information: Array) -> Array:
        """The least that any combination of a feature's columns has, beyond the covariates."""
        shared, own = slice(self._layout.n_covariates), slice(self._layout.n_covariates, None)
        across = information[:, own, shared]
        explained = across @ inverse(information[:1, shared, shared]) @ across.swapaxes(1, 2)
        return np.linalg.eigvalsh(information[:, own, own] - explained)[:, 0]

    # Errors

    @cached_property
    def _covariance(self) -> Array:
        if self._layout.clusters is None:
            return self._model_covariance()
        likelihood, firth = self._layout.likelihood, self._firth
        covariance = self._sandwich(likelihood, self._full)
        if firth.any():  # under separation the residuals vanish, and the sandwich with them
            own = np.arange(self._layout.n_covariates, self._predictors.width)
            covariance[firth] = self._model_covariance()[firth] * self._typical_design_effect(likelihood, own)
        return covariance

    def _model_covariance(self) -> Array:
        layout, likelihood, full = self._layout, self._layout.likelihood, self._full
        covariance = inverse(full.information)
        if isinstance(likelihood, Linear):
            return covariance * (-2 * full.loglik / layout.df_residual)[:, None, None]
        if isinstance(likelihood, Logistic):
            for place in np.flatnonzero(self._firth)[:, None]:
                own = self._predictors.take(place), full.coefficients[place], covariance[place]
                covariance[place] = inverse(likelihood.augmented_information(*own))
        return covariance

    def _sandwich(self, likelihood: Likelihood, fits: Maximum) -> Array:
        """The robust covariance, from the clusters' scores (Lin and Wei 1989, J Am Stat Assoc 84:1074)."""
        predictors, clusters, bread = self._predictors, self._layout.clusters, inverse(fits.information)
        meat = np.empty(bread.shape)
        for chunk in predictors.chunks():
            residuals = likelihood.score_residuals(predictors.take(chunk), fits.coefficients[chunk])
            sums = np.array([clusters @ own for own in residuals])
            meat[chunk] = sums.swapaxes(1, 2) @ sums
        return bread @ meat @ bread

    @property
    def _df(self) -> float:
        is_exact = isinstance(self._layout.likelihood, Linear) and self._layout.clusters is None
        return self._layout.df_residual if is_exact else np.inf

    # Tests

    def test(self, hypotheses: Hypotheses) -> Columns:
        found = {name: np.full((len(self.sd), len(hypotheses.rows)), np.nan) for name in hypotheses.column_names}
        if not (is_fitted := self.reason[self._fitted] == "").any():
            return found
        masks = np.array([rows.any(axis=0) for rows in hypotheses.rows]) & (self._layout.places >= 0)
        estimable = masks.any(axis=1)
        with np.errstate(invalid="ignore", divide="ignore"):
            results = self._test_columns(masks[estimable], joint=hypotheses.joint)
        if len(self._fitted) == len(self.sd) and is_fitted.all() and estimable.all():
            return results
        cells = np.ix_(self._fitted[is_fitted], estimable)
        for name, values in results.items():
            found[name][cells] = values[is_fitted]
        return found

    def _test_columns(self, masks: Array, *, joint: bool) -> Columns:
        """Fitted features × hypotheses, each of which sets the columns of the model's matrix in one mask to zero."""
        layout, first = self._layout, masks.argmax(axis=1)
        places, units = layout.places[first], layout.y_scale / layout.scales[first]
        estimates, variances = self._full.coefficients[:, places], self._covariance[:, places, places]
        tests = FTests(estimates**2 / variances, np.ones(estimates.shape), np.full(estimates.shape, self._df, float))
        for place in np.flatnonzero((masks.sum(axis=1) > 1) | (masks @ layout.by_likelihood_ratio)):
            own = self._test_of(masks[place])
            tests.f[:, place], tests.df[:, place], tests.df_residual[:, place] = own.f, own.df, own.df_residual
        if joint:
            return {name: getattr(tests, name) for name in F_COLUMNS}
        wald = TTests(units * estimates, units * np.sqrt(variances), np.full(estimates.shape, self._df, float))
        return t_columns(wald) | {"p": tests.p}

    def _test_of(self, mask: Array) -> FTests:
        places = self._layout.places[mask]
        if (key := tuple(places)) not in self._tests:
            test = self._likelihood_ratio_test if self._layout.by_likelihood_ratio[mask].any() else self._wald_test
            self._tests[key] = test(places)
        return self._tests[key]

    def _wald_test(self, places: Array) -> FTests:
        estimates, covariance = self._full.coefficients[:, places], self._covariance[:, places[:, None], places]
        return _f_test(np.einsum("fi,fij,fj->f", estimates, inverse(covariance), estimates), len(places), self._df)

    def _likelihood_ratio_test(self, places: Array) -> FTests:
        layout, likelihood, full = self._layout, self._layout.likelihood, self._full
        free = np.delete(np.arange(self._predictors.width), places)
        if isinstance(likelihood, Linear):
            likelihood = likelihood.of_normal_scores(layout.null.linear(layout.null_fit.coefficients))
            full, restricted = (maximise(likelihood, self._predictors, self._start, each) for each in (None, free))
            ratio, dispersion = 2 * (full.loglik - restricted.loglik), -2 * full.loglik / layout.df_residual
        else:
            ratio, dispersion = 2 * (full.loglik - self._restricted_loglik(free)) / layout.bartlett_factor, np.ones(1)
        if layout.clusters is None:
            return _f_test(ratio / dispersion, len(places), self._df)
        # One feature's sandwich is often too small by chance, if events are few or it is skewed.
        typical = self._typical_design_effect(likelihood, places)
        design_effects = np.maximum(self._design_effects(likelihood, full, places), typical)
        return _f_test(ratio / design_effects, len(places), layout.clusters.shape[0] - 1)

    def _typical_design_effect(self, likelihood: Likelihood, places: Array) -> float:
        """The features' mean, where these coefficients are zero."""
        free = np.delete(np.arange(self._predictors.width), places)
        restricted = maximise(likelihood, self._predictors, self._start, free)
        return float(np.nanmean(self._design_effects(likelihood, restricted, places)))

    def _design_effects(self, likelihood: Likelihood, fits: Maximum, places: Array) -> Array:
        """The mean ratio of the robust variance of some coefficients to the model's own."""
        robust = self._covariance if fits is self._full else self._sandwich(likelihood, fits)
        own = np.ix_(np.arange(len(robust)), places, places)
        return np.einsum("fij,fji->f", robust[own], inverse(inverse(fits.information)[own])) / len(places)

    def _restricted_loglik(self, free: Array) -> Array:
        """With Firth's penalty, where it is used, taken from the full model as in logistf."""
        likelihood, firth = self._layout.likelihood, self._firth
        loglik = np.full(len(firth), self._layout.null_fit.loglik[0])
        if len(free) > self._layout.n_covariates:
            loglik = maximise(likelihood, self._predictors, self._start, free).loglik
        if firth.any():
            loglik[firth] = maximise(likelihood, self._predictors.take(firth), self._start, free, firth=True).loglik
        return loglik

    def proportional_hazards_p(self, features: Array) -> Array:
        """For the features in this mask, the p of `cox.zph` for their columns together; NaN for the others."""
        p, wanted = np.full(len(self.sd), np.nan), np.flatnonzero(features[self._fitted] & ~self._firth)
        if len(wanted) and isinstance(likelihood := self._layout.likelihood, Cox):
            predictors, coefficients = self._predictors.take(wanted), self._full.coefficients[wanted]
            for chunk in predictors.chunks():
                statistics = likelihood.proportionality_statistics(predictors.take(chunk), coefficients[chunk])
                p[self._fitted[wanted[chunk]]] = chdtrc(len(predictors.modifiers), statistics)
        return p

    def describe(self) -> Columns:
        firth = np.zeros(len(self.sd), dtype=bool)
        firth[self._fitted] = self._firth
        return {"sd": self.sd, "firth": firth, "below_limit": self._below_limit}


def _f_test(chi_square: Array, df: int, df_residual: float) -> FTests:
    ones = np.ones(len(chi_square))
    return FTests(np.maximum(chi_square, 0) / df, df * ones, df_residual * ones)
