"""The cross-check of a study: each method in the native engine, against what crosscheck.R gives for it."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from metabostat import r
from metabostat.core.arrays import Array
from metabostat.core.errors import InputError, MetabostatWarning
from metabostat.core.study import Study
from metabostat.featurewise import univariate_tests
from metabostat.featurewise.formula import functions
from metabostat.kernels.scaling import Scaling
from metabostat.models.lasso.estimators import LassoLinear, LassoLogistic, LassoMultinomial
from metabostat.models.latent.opls import OPLS, OPLSDA
from metabostat.models.latent.pca import PCA
from metabostat.models.latent.pls import PLSDA
from metabostat.models.structured.estimator import StructuredPLS
from metabostat.preprocess import HalfMinimumImputer, LogTransformer, PresenceFilter, Recipe
from metabostat.preprocess.analysis import Analysis
from metabostat.resampling.validation import validate
from metabostat.workflows.crosscheck.reference import (
    Answer,
    Inputs,
    RecordedData,
    Reference,
    mismatches,
    numbers,
    run_r,
)
from metabostat.workflows.crosscheck.steps.results import default_model_of
from metabostat.workflows.crosscheck.steps.step import Row, check_result
from metabostat.workflows.features.result import FeatureFits
from metabostat.workflows.features.run import fit_features

Values = Mapping[str, object]
SAME_DATA = "reference file"
_AS_THEY_STAND = Recipe(normalisation=None, min_group_presence=None, adjust_batch=False, keep_failed_injections=True)
_MOST_DEFAULT_FEATURES = 100

# Each is a way to measure a difference, and the tolerance. Direct formulas differ only by rounding, far below
# 1e-8. The LASSO's solvers iterate, and its coefficients are the least well determined where features are collinear.
SAME = ("count", 0.0)
EACH = ("relative", 1e-8)
ROUTING = ("absolute", 1e-7)  # for three values, Shapiro-Wilk's p has the square root of the rounding error
WHOLE = ("relative to the largest", 1e-8)
UNSIGNED = ("relative to the largest, signs aligned", 1e-8)
SHARE = ("absolute, or relative beyond 1", 1e-8)  # Q2 has no lower bound
SOLVED = ("absolute", 1e-5)
SOLVED_SUM = ("relative to the largest", 1e-5)
# lme4 searches without derivatives, and lmerTest differentiates numerically; both are good to about five digits.
SEARCHED = 1e-4


def difference(ours: object, theirs: object, measure: str) -> float:
    """The largest difference; infinite if the shapes, or the places of the gaps, are not the same."""
    if measure == "count":
        a, b = np.ravel(np.array(ours, dtype=object)), np.ravel(np.array(theirs, dtype=object))
        return float((a != b).sum()) if a.shape == b.shape else np.inf
    try:
        a, b = numbers(ours), numbers(theirs)
    except (TypeError, ValueError):
        return np.inf
    if a.size == b.size == 0:
        return 0.0
    if a.shape != b.shape or (np.isnan(a) != np.isnan(b)).any() or np.isinf(b).any():
        return np.inf
    a, b = np.nan_to_num(a), np.nan_to_num(b)
    if measure == UNSIGNED[0]:
        a = a * np.where((a * b).sum(axis=0) < 0, -1, 1)
    sizes = {"absolute": np.ones_like(b), "relative": np.abs(b), SHARE[0]: np.maximum(np.abs(b), 1)}
    size = sizes.get(measure, np.abs(b).max())
    return float((np.abs(a - b) / np.maximum(size, 1e-280)).max())  # smaller p-values lose digits to underflow


class Native:
    """The native engine on one part of the inputs, with the folds and component count that R recorded."""

    def __init__(self, inputs: Inputs, part: str, recorded: RecordedData) -> None:
        self.settings, self.part, self.labels = inputs.settings, part, inputs.parts[part]
        self.table = inputs.table.loc[self.labels.index]
        self.count, self.folds = int(recorded.n_components), recorded.folds or []
        self.recorded = recorded
        self.scaling = str(self.settings.scaling)

    @cached_property
    def y(self) -> Array:
        """A quantity; or each sample's group, counted from the reference or in order of appearance."""
        if self.part == "quantity":
            return self.labels[self.settings.outcome].to_numpy()
        groups = self.labels[self.settings.group]
        if self.part == "classes":
            return pd.factorize(groups)[0]
        return (groups == self.settings.case).to_numpy(int)

    @cached_property
    def X(self) -> pd.DataFrame:
        scale = str(self.settings.intensity_scale)
        presence = (
            PresenceFilter(0.8).fit(self.table, self.y)
            if self.part in ("groups", "classes")
            else PresenceFilter(0.5).fit(self.table)
        )
        kept = self.table.loc[:, presence.get_support()]
        values = HalfMinimumImputer(scale).fit_transform(kept.to_numpy())
        if scale == "raw" and values.min() > 0:
            values = LogTransformer().fit_transform(values)
        return pd.DataFrame(values, kept.index, kept.columns).loc[:, ~Scaling.of(values, "uv")[2]]

    def battery(self) -> Values:
        settings = self.settings
        study = _plain_study(self.table, self.labels, None)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", MetabostatWarning)  # about unpaired subjects, which R leaves out too
            tests = univariate_tests(study, str(settings.group), settings.reference, settings.subject or False, "tree")
        return dict(tests.items())

    def preparation(self) -> Values:
        return {"features": self.X.columns, "means": self.X.mean()}

    def pca(self) -> Values:
        model = PCA(self.count, scaling=self.scaling, cv=self.folds).fit(self.X)
        return {"scores": model.scores_, "loadings": model.loadings_, "r2x": model.explained_["r2x"]}

    def plsda(self) -> Values:
        model = PLSDA(self.count, scaling=self.scaling, cv=self.folds).fit(self.X, self.y)
        chosen = PLSDA(max_components=self.count, scaling=self.scaling, cv=self.folds).fit(self.X, self.y)
        return _fitted(model) | {"q2": chosen.q2_curve_}

    def plsda_classes(self) -> Values:
        return _fitted(PLSDA(self.count, scaling=self.scaling, cv=self.folds).fit(self.X, self.y))

    def opls(self) -> Values:
        model = (OPLS if self.part == "quantity" else OPLSDA)(self.count - 1, scaling=self.scaling)
        model.fit(self.X, self.y)
        validation = validate(model, self.X, self.y, cv=self.folds, n_permutations=0)
        predictive = {name: getattr(model, f"{name}_")["p1"] for name in ("scores", "weights", "loadings")}
        orthogonal = {"orthogonal_scores": model.orthogonal_scores_, "orthogonal_vip": model.orthogonal_vip_}
        return _fitted(model) | predictive | orthogonal | {"q2": validation.q2}

    def structured(self) -> Values:
        plain, ranked = self.settings.categorical or (), self.settings.ordinal or ()
        model = StructuredPLS(plain, ranked, self.count).fit(self.X, self.labels)
        columns = [(name, level) for name in plain for level in self.labels[name].unique()]
        columns += [(name, name) for name in ranked]
        found = {name: getattr(model, f"{name}_") for name in ("scores", "weights", "loadings", "vip")}
        return found | {"coefficients": model.coef_[columns], "predictions": model.decision_function(self.X)[columns]}

    def lasso(self) -> Values:
        model = LassoLogistic(engine="native", cv=self.folds, stop_early=False).fit(self.X, self.y)
        assert model.tuning_ is not None
        densest = LassoLogistic(model.tuning_.index[-1], engine="native").fit(self.X, self.y)
        return {
            "held_out_likelihood": model.tuning_,
            "penalty": model.penalty_,
            "selected": model.get_support(),
            "coefficients": model.standardised_coef_,
            "linear_predictor": model.decision_function(self.X),
            "densest_coefficients": densest.standardised_coef_,
        }

    def early_stop(self) -> Values:
        return {"penalty": LassoLogistic(engine="native", cv=self.folds).fit(self.X, self.y).penalty_}

    def lasso_linear(self) -> Values:
        model = LassoLinear(engine="native", cv=self.folds, stop_early=False).fit(self.X, self.y)
        found = {"held_out_error": model.tuning_, "penalty": model.penalty_, "selected": model.get_support()}
        return found | {"coefficients": model.standardised_coef_ / self.y.std(), "predictions": model.predict(self.X)}

    def lasso_multinomial(self) -> Values:
        model = LassoMultinomial(engine="native", cv=self.folds, stop_early=False).fit(self.X, self.y)
        found = {"held_out_likelihood": model.tuning_, "penalty": model.penalty_}
        return found | {"probabilities": model.predict_proba(self.X)}

    @cached_property
    def fits(self) -> FeatureFits:
        """`fit_features` with nothing added, on the features and in the order of levels that R recorded."""
        values, sheet = self.table[np.atleast_1d(self.recorded.fitted)], self.labels.copy()
        if self.settings.intensity_scale == "raw" and values.min(axis=None) > 0:
            values = np.log2(values)
        for name, levels in zip(np.atleast_1d(self.recorded.factors), self.recorded.levels, strict=True):
            sheet[name] = functions.factor(sheet[name], list(np.atleast_1d(levels)))
        study = _plain_study(values, sheet, "unknown")
        fits = fit_features(study, str(self.settings.formula), moderate=False, subject=False, recipe=_AS_THEY_STAND)
        assert isinstance(fits, FeatureFits)
        return fits

    def _by_feature(self, table: pd.DataFrame, prefix: str = "") -> dict[str, object]:
        """Each column as rows × features, with p as its logarithm."""
        found, n_features = table.select_dtypes("floating"), np.size(self.recorded.fitted)
        found = found.assign(log_p=np.log(found["p"].clip(lower=1e-300))) if "p" in found else found
        return {prefix + name: column.to_numpy().reshape(-1, n_features) for name, column in found.items()}

    def coefficients(self) -> Values:
        return self._by_feature(self.fits.coefficients) | {"names": self.fits.model_matrix.columns}

    def terms(self) -> Values:
        return self._by_feature(self.fits.terms) | {"names": self.fits.summary.index}

    def marginal(self) -> Values:
        factor, *by = np.atleast_1d(self.recorded.compared)
        means, contrasts = self.fits.means(factor, by), self.fits.contrasts(factor, by)
        return self._by_feature(means, "mean_") | self._by_feature(contrasts)


def _plain_study(table: pd.DataFrame, sheet: pd.DataFrame, scale: str | None) -> Study:
    """A study in which nothing is left to recognise."""
    return Study(table, sheet, intensity_scale=scale, zeros="measured", qc=[], blanks=[], batch=False, run_order=False)


def _fitted(model: PLSDA | OPLSDA | OPLS) -> dict[str, object]:
    names = ("scores", "weights", "loadings", "vip", "r2x", "r2y")
    return {name: getattr(model, f"{name}_") for name in names} | {"coefficients": model.coef_}


@dataclass(frozen=True)
class Check:
    """One entry of a reference's `results`, with the measure and tolerance of each of its quantities.

    One that is `optional` has rows only where R gave a result: it suits only some data, or earlier files lack it.
    """

    key: str
    name: str
    packages: tuple[str, ...]
    compute: Callable[[Native], Values]
    quantities: dict[str, tuple[str, float]]
    part: str = "groups"
    optional: bool = False


_TESTS = {"test": SAME, "p": EACH, "q": EACH}
_ROUTING = dict.fromkeys(("p_shapiro_reference", "p_shapiro_case", "p_levene"), ROUTING)
_AXES = dict.fromkeys(("scores", "loadings"), UNSIGNED)
_PLS = dict.fromkeys(("scores", "weights", "loadings", "vip"), WHOLE)
_OPLS = _PLS | {"orthogonal_scores": WHOLE}
_FIT = {"coefficients": WHOLE, "r2x": SHARE, "r2y": SHARE, "q2": SHARE}
_LASSO = {
    "held_out_likelihood": SOLVED_SUM,
    "penalty": EACH,
    "selected": SAME,
    "coefficients": SOLVED,
    "linear_predictor": SOLVED,
    "densest_coefficients": SOLVED,
}
_STRUCTURED = _AXES | {"weights": UNSIGNED} | dict.fromkeys(("coefficients", "predictions", "vip"), WHOLE)
_CLASSES = _AXES | {"weights": UNSIGNED, "vip": WHOLE, "coefficients": WHOLE, "r2x": SHARE, "r2y": SHARE}
_LINEAR = {"held_out_error": SOLVED_SUM, "penalty": EACH, "selected": SAME, "coefficients": SOLVED}
_LINEAR |= {"predictions": SOLVED_SUM}
_MULTINOMIAL = {"held_out_likelihood": SOLVED_SUM, "penalty": EACH, "probabilities": SOLVED}


def _formula_analyses(key: str, name: str, package: str, tolerance: float) -> list[Check]:
    whole, each, share = ((measure, tolerance) for measure, _ in (WHOLE, EACH, SHARE))
    t_tests = {"estimate": whole, "se": each, "df": each, "log_p": share}
    f_tests = {"names": SAME, "f": share, "df": each, "df_residual": each, "log_p": share}
    means = {"mean_estimate": whole, "mean_se": each, "mean_df": each}
    rows = [
        (key, f"{name} coefficients", (package,), Native.coefficients, {"names": SAME} | t_tests),
        (f"{key}_terms", f"{name} terms", (package,), Native.terms, f_tests),
        (f"{key}_means", f"{name} marginal means", ("emmeans",), Native.marginal, means | t_tests),
    ]
    return [Check(*row, "formula", optional=True) for row in rows]


CHECKS = (
    Check("battery", "battery", ("stats", "car"), Native.battery, _TESTS | _ROUTING),
    Check("paired_battery", "paired battery", ("stats",), Native.battery, _TESTS),
    Check("preparation", "preparation", ("stats",), Native.preparation, {"features": SAME, "means": WHOLE}),
    Check("pca", "PCA", ("stats",), Native.pca, _AXES | {"r2x": SHARE}),
    Check("pca_ropls", "PCA", ("ropls",), Native.pca, _AXES),
    Check("plsda", "PLS-DA", ("pls",), Native.plsda, _PLS | _FIT),
    Check("plsda_ropls", "PLS-DA", ("ropls",), Native.plsda, _PLS),
    Check("oplsda", "OPLS-DA", ("pls",), Native.opls, _OPLS | _FIT),
    Check("oplsda_ropls", "OPLS-DA", ("ropls",), Native.opls, _OPLS | {"orthogonal_vip": WHOLE}),
    Check("lasso", "LASSO", ("penalized",), Native.lasso, _LASSO),
    Check("structured", "structured PLS", ("pls",), Native.structured, _STRUCTURED, "design"),
    Check("early_stop", "LASSO's early stop", ("penalized",), Native.early_stop, {"penalty": EACH}, optional=True),
    Check("plsda_classes", "PLS-DA", ("pls",), Native.plsda_classes, _CLASSES, "classes"),
    Check("lasso_classes", "multinomial LASSO", ("glmnet",), Native.lasso_multinomial, _MULTINOMIAL, "classes"),
    Check("opls_quantity", "OPLS", ("pls",), Native.opls, _OPLS | _FIT, "quantity"),
    Check("lasso_quantity", "linear LASSO", ("penalized",), Native.lasso_linear, _LINEAR, "quantity"),
    *_formula_analyses("lm", "linear model's", "stats", EACH[1]),
    *_formula_analyses("lmer", "mixed model's", "lmerTest", SEARCHED),
)


def check_live(inputs: Inputs) -> tuple[list[Row], str]:
    """The rows, and R's version."""
    try:
        content = run_r(inputs)
    except r.RUnavailableError as error:
        reason = f"{error} Or give a reference_file."
        return [row for part in inputs.parts for row in _not_run(_suited(inputs, part), reason)], ""
    rows = [row for part in inputs.parts for row in _check(inputs, part, content)]
    outcomes = [part for part in inputs.parts if part in ("groups", "classes", "quantity")]
    return [*rows, *(row for part in outcomes for row in _check_default_model(inputs, part))], content.versions["R"]


def check_file(inputs: Inputs, part: str, content: Reference) -> list[Row]:
    """The rows of one part, the first of which says whether the file is about the same data."""
    if part not in content.data:
        return _not_run(_suited(inputs, part), f"The reference file was not made for the {part}.")
    problems = list(mismatches(inputs, part, content))
    note = f"The file is not about this analysis: {'; '.join(problems)}." if problems else ""
    same = Row(SAME_DATA, f"same data ({part})", float(len(problems)), 0.0, "count", note=note)
    if problems:
        return [same, *_not_run(_suited(inputs, part, content), "There is nothing to compare.")]
    return [same, *_check(inputs, part, content)]


def _check_default_model(inputs: Inputs, part: str) -> list[Row]:
    """As a result's is checked, in some features from all over the table."""
    settings, labels, step = inputs.settings, inputs.parts[part], 1 + inputs.table.shape[1] // _MOST_DEFAULT_FEATURES
    study = _plain_study(inputs.table.iloc[:, ::step].loc[labels.index], labels, settings.intensity_scale)
    asked: dict = {"group": settings.group, "reference": settings.reference}
    if part == "quantity":
        asked = {"outcome": settings.outcome}
    try:
        analysis = Analysis.of_outcome(study, **asked, subject=settings.subject or False, recipe=_AS_THEY_STAND)
        return check_result(default_model_of(analysis))["default_model"]
    except InputError as error:
        return [Row("the default model", package="stats", note=str(error))]


def _suited(inputs: Inputs, part: str, content: Reference | None = None) -> list[Check]:
    other_battery = "battery" if inputs.paired else "paired_battery"
    suited = [check for check in CHECKS if check.part == part and check.key != other_battery]
    return [check for check in suited if content is None or not check.optional or check.key in content.results]


def _check(inputs: Inputs, part: str, content: Reference) -> list[Row]:
    native = Native(inputs, part, content.data[part])
    return [row for check in _suited(inputs, part, content) for row in _compare(check, native, content)]


def _compare(check: Check, native: Native, content: Reference) -> list[Row]:
    theirs = content.results.get(check.key, Answer())
    if theirs.values is None:
        advice = [r.packages.install_advice(name) for name in check.packages if name not in content.versions]
        return _not_run([check], " ".join([f"R gave no result ({theirs.not_run}).", *advice]))
    package = ", ".join(f"{name} {content.versions.get(name, '')}" for name in check.packages)
    try:
        ours, failure = check.compute(native), ""
    except InputError as error:
        ours, failure = {}, f"The native engine failed where R did not: {error}"
    rows = []
    for quantity, (measure, tolerance) in check.quantities.items():
        found, note = np.nan, "The reference file has no such value."
        if quantity in theirs.values:
            found, note = np.inf if failure else difference(ours[quantity], theirs.values[quantity], measure), failure
        rows.append(Row(check.name, quantity, found, tolerance, measure, package, note))
    return rows


def _not_run(checks: list[Check], reason: str) -> list[Row]:
    return [
        Row(check.name, quantity, np.nan, tolerance, measure, ", ".join(check.packages), reason)
        for check in checks
        for quantity, (measure, tolerance) in check.quantities.items()
    ]
