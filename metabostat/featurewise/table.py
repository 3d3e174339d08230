"""Each feature's test against one outcome, as the table that `univariate_tests` and `compare_methods` report."""

from dataclasses import asdict, dataclass, replace
from typing import Protocol, runtime_checkable

import numpy as np
import pandas as pd

from metabostat.core.arrays import Array
from metabostat.core.decisions import tests as decide
from metabostat.core.errors import InputError, check_fdr
from metabostat.core.groups import Groups
from metabostat.core.scale import DECLARE_SCALE, LOG_BASES
from metabostat.design.design import Design
from metabostat.design.fixed_effects import group_means
from metabostat.featurewise.battery.battery import Battery, DesignKind
from metabostat.featurewise.battery.independent import satterthwaite
from metabostat.featurewise.battery.paired import visits_of
from metabostat.featurewise.fdr import benjamini_hochberg
from metabostat.featurewise.hypotheses import Columns, FeatureModel, Hypotheses
from metabostat.featurewise.models.fits import NO_SPREAD, TTests
from metabostat.featurewise.observations import Observations, standardised_effects
from metabostat.featurewise.testing import DefaultModel, ModelFit, level_caution, test_features
from metabostat.preprocess.analysis import Analysis

DEFAULT_TEST = "robust-moderated"
_FOLD_CHANGE = ("log2_fold_change", "log2_fold_change_low", "log2_fold_change_high")
_RATIO = ("ratio", "ratio_low", "ratio_high")
_FIRST = (
    *(
        "test",
        "p",
        "q",
        "hit",
        *_FOLD_CHANGE,
        "slope",
        "slope_low",
        "slope_high",
        *_RATIO,
        "estimate",
        "se",
        "effect_size",
    ),
    *("higher_in", "follows_overall_level", "below_limit"),
)


@dataclass(frozen=True)
class Method:
    """How a table was made. It is kept in `attrs["method"]` as plain data.

    Attributes:
        test: As it was asked for.
        kind: "default", "own" for an outcome's own model, or the battery's "independent", "linear", "paired", "mixed".
        scale: The intensity scale of the values that were tested, and of the table's means.
        fdr: What counts as a hit.
        paired: Whether the outcome varies mostly within subjects.
        repeated: Whether some subjects have several samples at one value of the outcome.
        adjusted_for: The batches, the run order and the covariates.
        ratio_of: What a fold change is the ratio of, if there are any.
        has_gaps: Whether the values have any.
    """

    test: str
    kind: str
    scale: str
    fdr: float
    paired: bool
    repeated: bool
    adjusted_for: list[str]
    ratio_of: str | None = None
    has_gaps: bool = False


@runtime_checkable
class HasFeatureModel(Protocol):
    """An outcome that has its own model, whose one coefficient is the log of a ratio for each SD of the feature."""

    def feature_model(self, design: Design) -> FeatureModel: ...


def outcome_tests(
    analysis: Analysis, test: str = "auto", *, fdr: float = 0.05, engine: str = "native", levene_center: str = "median"
) -> pd.DataFrame:
    """A row for each feature that passed the filters, in the study's order.

    `attrs` holds the `method`; the `decisions` and `cautions` of the tests alone; `notes`; and `level_differs`.
    """
    check_fdr(fdr)
    outcome, design = analysis.outcome, analysis.design
    assert outcome is not None
    if outcome.groups is not None:
        _require_replicates(outcome.groups, design)
    if test == "auto":
        table = (_own_tests if isinstance(outcome, HasFeatureModel) else _default_tests)(analysis, fdr)
    elif outcome.groups is None:
        raise InputError(f'test="{test}" compares groups, and the outcome is {outcome.kind}. Leave test out.')
    else:
        raw = analysis.untransformed if analysis.steps.transform == "glog" else None
        arguments = (analysis.values, analysis.scale, outcome.groups, design, test)
        table = named_tests(*arguments, fdr=fdr, engine=engine, levene_center=levene_center, before_glog=raw)
    attrs, table.attrs = table.attrs, {}  # or pandas would copy them at every step
    table = table.reindex(analysis.features.rename("feature"))
    table.attrs = attrs
    return table


def outcome_model(analysis: Analysis) -> tuple[ModelFit, Hypotheses]:
    """The outcome's own model, or the default one with it as the term; and the hypothesis that this term is zero."""
    assert analysis.outcome is not None
    if isinstance(analysis.outcome, HasFeatureModel):
        hypothesis = Hypotheses.of_contrasts(pd.DataFrame({"term": [analysis.outcome.name]}), np.eye(1))
        return ModelFit(analysis, analysis.outcome.feature_model), hypothesis
    observed = analysis.outcome.observed
    matrix, name = outcome_matrix(observed), str(observed.name)
    fit, rows = ModelFit(analysis, DefaultModel(matrix, analysis.variables)), np.eye(matrix.shape[1])[1:]
    if len(rows) > 1:
        return fit, Hypotheses.of_term(name, rows)
    return fit, Hypotheses.of_contrasts(pd.DataFrame({"term": [name]}), rows)


def outcome_matrix(observed: pd.Series) -> Array:
    """The intercept, and then the outcome's columns."""
    return np.column_stack([np.ones(len(observed)), _term(observed)])


def _term(observed: pd.Series) -> Array:
    """A quantity, or the indicators of the groups after the first."""
    if isinstance(observed.dtype, pd.CategoricalDtype):
        return np.eye(len(observed.cat.categories))[observed.cat.codes, 1:]
    return observed.to_numpy(dtype=float)[:, None]


def _default_tests(analysis: Analysis, fdr: float) -> pd.DataFrame:
    (fit, hypothesis), outcome, design = outcome_model(analysis), analysis.outcome, analysis.design
    assert outcome is not None
    tests, about, groups = test_features(fit, hypothesis, fdr=fdr), fit.describe(), outcome.groups
    level_differs = tests.attrs.pop("level_differs")  # or pandas would copy it with every column
    found = {name: column.to_numpy() for name, column in tests.items() if name != "reason"}
    columns = {name: found[name] for name in ("p", "q", "hit", "follows_overall_level")}
    columns["test"] = np.where(about["reason"] == NO_SPREAD, "constant", DEFAULT_TEST).astype(object)
    columns["statistic"], columns["below_limit"] = found["f" if hypothesis.joint else "t"], about["below_limit"]

    observations, ratio_of = Observations(design, outcome.codes), None
    with np.errstate(divide="ignore", invalid="ignore"):
        columns |= standardised_effects(about["filled"].T, observations, _term(outcome.observed))
    if not hypothesis.joint:
        to_log2 = np.log2(LOG_BASES.get(analysis.scale, 2))
        columns |= {"estimate": to_log2 * found["estimate"], "se": to_log2 * found["se"]}
        limits = to_log2 * np.array([found["estimate"], found["low"], found["high"]])
    if groups is None:
        columns |= dict(zip(("slope", "slope_low", "slope_high"), limits, strict=True))
        columns["n"] = analysis.values.count().to_numpy()
    else:
        heights = about["coefficients"][:, 1 : len(groups.levels)].T
        columns["higher_in"] = _highest(np.vstack([np.zeros(len(tests)), heights]), groups.levels)
        values = observations.means(analysis.values.to_numpy())
        columns |= _counts_and_means(values, outcome.codes[observations.first], groups.levels)
        if not hypothesis.joint:
            limits, ratio_of = _default_fold_changes(fit, hypothesis, limits)
            columns |= dict(zip(_FOLD_CHANGE, limits, strict=True))

    names = design.nuisance.names
    method = Method("auto", "default", analysis.scale, fdr, observations.paired, observations.repeated, names, ratio_of)
    table = _as_table(columns, analysis.values, method, groups)
    if n_below := int(about["below_limit"].sum()):
        undo = 'test="linear-model"' if groups is not None else "fit_features(moderate=False)"
        table.attrs["decisions"].append(decide.gaps_below_limit(n_below, undo))
    if level_differs:
        table.attrs |= {"level_differs": True, "cautions": [level_caution(analysis, outcome.name, tests)]}
    return table


def _default_fold_changes(fit: ModelFit, hypothesis: Hypotheses, limits: Array) -> tuple[Array, str | None]:
    """Raw values that were tested without plain logs are fitted again as logs, where 0 or less is a gap."""
    analysis = fit.analysis
    if analysis.scale in LOG_BASES:
        return limits, "geometric means"
    if analysis.steps.input_scale != "raw":
        return np.full(limits.shape, np.nan), None
    raw = analysis.untransformed.to_numpy()
    logs = np.log2(np.where(raw > 0, raw, np.nan))
    parts = [fit.model_for(block.design).fit(logs[:, block.columns]).test(hypothesis) for block in analysis.blocks]
    found = fit.gather(parts)
    return np.array([found[name][:, 0] for name in ("estimate", "low", "high")]), "geometric means"


def _own_tests(analysis: Analysis, fdr: float) -> pd.DataFrame:
    fit, hypothesis = outcome_model(analysis)
    tests, about = test_features(fit, hypothesis, fdr=fdr), fit.describe()
    columns = {name: tests[name].to_numpy() for name in ("p", "q", "hit", "estimate", "se", "follows_overall_level")}
    with np.errstate(over="ignore"):
        columns |= dict(zip(_RATIO, np.exp(tests[["estimate", "low", "high"]].to_numpy().T), strict=True))
    columns |= {name: about[name] for name in ("sd", "firth", "below_limit")}
    design = analysis.design
    repeated = bool(design.clusters.max() + 1 < len(design.clusters))
    method = Method("auto", "own", analysis.scale, fdr, False, repeated, design.nuisance.names)
    table = _as_table(columns, analysis.values, method, None)
    if tests.attrs["level_differs"]:
        caution = level_caution(analysis, hypothesis.labels["term"][0], tests)
        table.attrs |= {"level_differs": True, "cautions": [caution]}
    return table


def named_tests(
    values: pd.DataFrame,
    scale: str,
    groups: Groups,
    design: Design,
    test: str,
    *,
    fdr: float = 0.05,
    engine: str = "native",
    levene_center: str = "median",
    before_glog: pd.DataFrame | None = None,
) -> pd.DataFrame:
    """The battery on a table whose rows are those of `groups.labels` and of `design`.

    `before_glog` is the raw table, if `values` are its generalised logs, whose differences are not log ratios.
    """
    check_fdr(fdr)
    _require_replicates(groups, design)
    codes, family = groups.codes.to_numpy(), np.arange(values.shape[1])
    battery = Battery(
        values.to_numpy(), design, codes, len(groups.levels), test, levene_center=levene_center, engine=engine
    )
    classes, observations, ratio_of = battery.classes_of(codes), battery.observations, None
    tested = battery.run(classes, family, full=True)
    columns = {"test": tested.test, "p": tested.p, "statistic": tested.statistic, **tested.details}
    columns |= _discoveries(tested.p, fdr) | {"below_limit": np.zeros(len(family), dtype=bool)}
    columns |= {"higher_in": _highest(tested.heights, groups.levels)}
    columns |= _counts_and_means(battery.values, classes, groups.levels)
    with np.errstate(divide="ignore", invalid="ignore"):
        columns["p_presence"], gappy = np.full(len(family), np.nan), battery.presence.n_present < len(classes)
        columns["p_presence"][gappy] = battery.presence.p(classes, family[gappy])
        if (change := tested.difference) is not None:
            raw = values if scale == "raw" else before_glog
            if scale in LOG_BASES:
                change, ratio_of = _rescaled(change, np.log2(LOG_BASES[scale])), "geometric means"
            elif raw is not None:
                change, ratio_of = _change_of_raw_values(raw.to_numpy(), battery, codes)
            limits = np.array([change.estimate, *change.interval()]) * (np.nan if ratio_of is None else 1)
            columns |= dict(zip(_FOLD_CHANGE, limits, strict=True)) | {"estimate": change.estimate, "se": change.se}

    names = observations.design.nuisance.names
    method = Method(test, battery.kind.value, scale, fdr, observations.paired, observations.repeated, names, ratio_of)
    table = _as_table(columns, values, method, groups)
    n_incomplete = observations.units.max() + 1 - visits_of(observations.units, battery.n_present).shape[1]
    if battery.kind is DesignKind.PAIRED and n_incomplete:
        table.attrs["decisions"].append(decide.incomplete_subjects_left_out(int(n_incomplete)))
    if battery.batch_ignored:
        table.attrs["cautions"].append(f'test="{test}" cannot adjust for the batches, as the default test does.')
    return table


def _rescaled(change: TTests, factor: float) -> TTests:
    return TTests(change.estimate * factor, change.se * factor, change.df)


def _change_of_raw_values(raw: Array, battery: Battery, codes: Array) -> tuple[TTests, str]:
    """The log2 ratio of the means of independent groups, by the delta method; in other designs, the change in logs."""
    classes = battery.classes_of(codes)
    if battery.kind is not DesignKind.INDEPENDENT:
        logs = np.log2(np.where((raw <= 0).any(axis=0), np.nan, raw))  # a zero or negative value has no ratio
        of_logs = Battery(logs, battery.observations.design, codes, 2, battery.test)
        change = of_logs.run(classes, np.arange(raw.shape[1]), full=True).difference
        assert change is not None
        return change, "geometric means"
    X = battery.observations.means(raw)
    n, means = np.eye(2)[classes].T @ ~np.isnan(X), group_means(X, classes)
    variances = group_means((X - means[classes]) ** 2, classes) / (n - 1)
    log_ratio = np.log(np.where((means > 0).all(axis=0), means[1] / means[0], np.nan))
    return _rescaled(satterthwaite(log_ratio, variances / means**2, n - 1), 1 / np.log(2)), "means"


def _require_replicates(groups: Groups, design: Design) -> None:
    codes = groups.codes.to_numpy()
    if (sizes := np.bincount(codes[Observations(design, codes).first])).min() < 2:
        labels = design.subject_labels if design.cluster_labels is None else design.cluster_labels
        source = "identical rows" if labels is None else f'"{labels.name}"'
        raise InputError(
            f'Group "{groups.levels[sizes.argmin()]}" of "{groups.column}" has one subject, by {source}; a comparison '
            "needs at least two. Check its label, or name two other groups with reference= and case=."
        )


def _discoveries(p: Array, fdr: float) -> Columns:
    q = benjamini_hochberg(p)
    return {"q": q, "hit": q < fdr, "follows_overall_level": np.zeros(len(p), dtype=bool)}


def _highest(heights: Array, levels: tuple[str, ...]) -> Array:
    """The group in which each feature is highest; "" where they tie or cannot be compared."""
    known, names = np.nan_to_num(heights, nan=-np.inf), np.array(levels, dtype=object)
    return np.where(known.max(axis=0) > np.fmin.reduce(heights), names[known.argmax(axis=0)], "")


def _counts_and_means(values: Array, classes: Array, levels: tuple[str, ...]) -> Columns:
    counts, means, columns = np.eye(len(levels))[classes].T @ ~np.isnan(values), group_means(values, classes), {}
    for code, name in enumerate(("reference", "case") if len(levels) == 2 else levels):
        columns[f"n_{name}"], columns[f"mean_{name}"] = counts[code].astype(int), means[code]
    return columns


def _as_table(columns: Columns, values: pd.DataFrame, method: Method, groups: Groups | None) -> pd.DataFrame:
    rest = sorted((name for name in columns if name not in _FIRST), key=lambda name: name.startswith("p_"))
    table = pd.DataFrame(
        {name: columns[name] for name in (*_FIRST, *rest) if name in columns}, values.columns.rename("feature")
    )
    method = replace(method, has_gaps=bool(np.isnan(values.to_numpy()).any()))
    attrs = {"method": asdict(method), "level_differs": False, "decisions": [], "cautions": [], "notes": []}
    if groups is not None:
        attrs |= {"group": groups.column, "levels": list(groups.levels), "reference": groups.reference}
        attrs |= {"left_out": groups.left_out.to_dict()} | ({"case": groups.case} if len(groups.levels) == 2 else {})
        if len(groups.levels) == 2 and method.ratio_of is None:
            attrs["notes"] = [f"There are no fold changes, since the intensity scale is not known. {DECLARE_SCALE}"]
    table.attrs = attrs
    return table
