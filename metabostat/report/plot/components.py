"""Figures of a fitted model: its scores and loadings, and the features that it relies on or selects."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from metabostat.core.errors import InputError, check_count
from metabostat.core.names import display_names
from metabostat.core.sheet import level_text
from metabostat.design.splits import align
from metabostat.models.ropls.table import RoplsTable
from metabostat.report.plot import style
from metabostat.report.plot.effects import marked_points
from metabostat.report.plot.fitted import Fitted, fitted_of
from metabostat.resampling.stability import StabilitySelection
from metabostat.workflows.design.result import DesignResult


def fitted_scores(
    result: object, method: str | None = None, *, labels: object = None, ellipses: bool = True, ax: Axes | None = None
) -> Axes:
    """The classic score plot, with a 95% ellipse for each class.

    A supervised model separates even noise here, so for a comparison the title gives the held-out Q² and p.

    Args:
        result: A fitted PCA, PLS or OPLS model, a `ropls_table`, or a comparison.
        method: Which of a comparison's methods. Left out, the first voter with components.
        labels: Each sample's class or quantity, to colour by. Left out, what the model was fitted to.
        ellipses: Whether each class gets its ellipse.
        ax: Where to draw.

    Returns:
        The axes.

    Examples:
        >>> import metabostat as ms
        >>> study = ms.prepare(ms.datasets.simulate_study(n_features=30)).processed
        >>> model = ms.PLSDA(2).fit(study.intensities, study.samples["group"])
        >>> ms.plot.fitted_scores(model).get_title()
        'Fitted scores (PLS-DA)'
    """
    fitted, ax = fitted_of(result, method, "scores"), style.axes(ax)
    scores = _plane(fitted, "scores")
    if scores.empty:
        return style.nothing(ax, "Fitted scores", f"{style.text(fitted.name)} has no model with components.")
    x, has_two = scores.iloc[:, 0], scores.shape[1] > 1
    y = scores.iloc[:, 1] if has_two else pd.Series(np.arange(1, len(x) + 1), x.index)
    outcome = fitted.outcome
    if labels is not None:
        outcome = pd.Series(align(labels, scores, "labels")).set_axis(scores.index)
        if isinstance(labels, pd.Series):
            outcome = outcome.astype(labels.dtype)  # categories keep their order
    if outcome is None:
        style.points(ax, x, y, style.colour(0))
    else:
        style.points_by_outcome(ax, x, y, outcome, ellipses=ellipses and has_two)
    title = f"Fitted scores ({fitted.performance or style.text(fitted.name)})"
    names = [_component_label(fitted, name) for name in scores]
    return style.finish(ax, title, names[0], names[1] if has_two else "Sample")


def loadings(result: object, method: str | None = None, *, n_labels: int = 6, ax: Axes | None = None) -> Axes:
    """Each feature's loadings on the components of the score plot, with the farthest named.

    Returns:
        The axes.

    Examples:
        >>> import metabostat as ms
        >>> study = ms.prepare(ms.datasets.simulate_study(n_features=30)).processed
        >>> model = ms.PLSDA(2).fit(study.intensities, study.samples["group"])
        >>> ms.plot.loadings(model).get_title()
        'Loadings (PLS-DA)'
    """
    fitted, ax = fitted_of(result, method, "loadings"), style.axes(ax)
    table, title = _plane(fitted, "loadings"), f"Loadings ({style.text(fitted.name)})"
    if table.empty:
        return style.nothing(ax, title, "This method has no model with components.")
    x = table.iloc[:, 0]
    if table.shape[1] == 1:
        style.ranked_bars(ax, x[x.abs().nlargest(15).index].rename(fitted.names), style.colour(0))
        return style.finish(ax, title, _component_label(fitted, x.name))
    style.points(ax, x, table.iloc[:, 1], style.colour(0), size=18 if len(x) < 2000 else 9, are_features=True)
    _cross(ax)
    style.name_points(ax, x, table.iloc[:, 1], (table**2).sum(axis=1).nlargest(n_labels).index, fitted.names)
    return style.finish(ax, title, *(_component_label(fitted, name) for name in table))


def _plane(fitted: Fitted, part: str) -> pd.DataFrame:
    """The first two components' "scores" or "loadings": for OPLS, the predictive and the first orthogonal one."""
    parts = [table for table in (fitted.parts.get(part), fitted.parts.get(f"orthogonal_{part}")) if table is not None]
    return pd.concat(parts, axis=1).iloc[:, :2] if parts else pd.DataFrame()


def _component_label(fitted: Fitted, component: object) -> str:
    label = style.text(" ".join(map(str, component)) if isinstance(component, tuple) else component)
    if label[1:].isdigit():
        label = f"{'Orthogonal component' if label[0] == 'o' else 'Component'} {label[1:]}"
    explained = fitted.parts.get("explained")
    return label if explained is None else f"{label} ({explained.loc[component, 'r2x']:.1%} of X)"


def _cross(ax: Axes) -> None:
    ax.axhline(0, **style.GUIDE)
    ax.axvline(0, **style.GUIDE)


def s_plot(result: object, method: str | None = None, *, n_labels: int = 5, ax: Axes | None = None) -> Axes:
    """Each feature's covariance and correlation with the predictive score (Wiklund et al. 2008).

    Unit variances would make the S a line, so for a UV model the covariance is that of the Pareto-scaled feature.

    Args:
        result: A fitted OPLS model, or a comparison.
        method: Which of a comparison's methods. Left out, the first with an OPLS model.
        n_labels: How many features are named.
        ax: Where to draw.

    Returns:
        The axes.

    Examples:
        >>> import metabostat as ms
        >>> study = ms.prepare(ms.datasets.simulate_study(n_features=30)).processed
        >>> model = ms.OPLSDA(1).fit(study.intensities, study.samples["group"])
        >>> ms.plot.s_plot(model).get_ylabel()
        'Correlation'
    """
    fitted, ax = fitted_of(result, method, "s_plot"), style.axes(ax)
    table, title = fitted.parts.get("s_plot"), f"S-plot ({style.text(fitted.name)})"
    if table is None:
        return style.nothing(ax, title, "This method has no OPLS model.")
    x, y, x_label = table["covariance"], table["correlation"], "Covariance with the predictive score"
    if "pareto_covariance" in table:
        x, x_label = table["pareto_covariance"], f"{x_label}, Pareto-scaled"
    mark, marked = "Passes the FDR", fitted.hits
    if marked is None:
        mark, marked = "VIP > 1", x.index[fitted.parts["vip"] > 1]
    marked_points(ax, x, y, pd.Series(mark, marked, object), {mark: style.colour(0)}, "Other")
    _cross(ax)
    ax.set_ylim(-1.05, 1.05)
    style.name_points(ax, x, y, x[x.index.isin(marked)].abs().nlargest(n_labels).index, fitted.names)
    return style.finish(ax, title, x_label, "Correlation")


def permutations(result: RoplsTable, *, ax: Axes | None = None) -> Axes:
    """R²Y and Q² of the real model and of each shuffle, against the correlation of its y with the real one.

    This is the permutation plot that SIMCA draws. Each line runs from the real model through the centre of the
    shuffles, and the legend gives its intercept. The figures are those of ropls.

    Args:
        result: From `ropls_table` with `n_permutations`.
        ax: Where to draw.

    Returns:
        The axes.

    Examples:
        >>> import metabostat as ms
        >>> study = ms.prepare(ms.datasets.simulate_study(n_features=30)).processed
        >>> table = ms.ropls_table(study.intensities, study.samples["group"], n_components=2, n_permutations=20)
        >>> ms.plot.permutations(table).get_title()
        '20 permutations (PLS-DA)'
    """
    if not isinstance(result, RoplsTable) or result.permutations.empty:
        raise InputError(
            "This figure needs a model of ropls_table(X, y, n_permutations=200). "
            "For a comparison or a validation, use ms.plot.permutation_null."
        )
    ax, table = style.axes(ax), result.permutations
    for i, (column, name) in enumerate({"q2_ropls": "Q²", "r2y": "R²Y"}.items()):
        intercept, colour = result.intercepts[column], style.colour(i)
        ax.plot([0, 1], [intercept, table[column].iloc[0]], color=colour, linewidth=0.6, linestyle="--")
        label = f"{name}, intercept {intercept:z.2f}"
        style.points(ax, table["correlation"], table[column], colour, style.MARKERS[i], label=label)
    ax.axhline(0, color=style.GREY, linewidth=0.8)
    title = f"{len(table) - 1} permutations ({result.kind})"
    return style.finish(ax, title, "Correlation with the real y", "R²Y and Q²")


def vip(result: object, factor: str | None = None, *, n_features: int = 15, ax: Axes | None = None) -> Axes:
    """The features of highest VIP.

    Args:
        result: A fitted PLS or OPLS model, the table of `vip_test`, a comparison or a design.
        factor: For a design, the factor; for a comparison, the method. Left out, the first.
        n_features: How many are shown.
        ax: Where to draw.

    Returns:
        The axes.

    Examples:
        >>> import metabostat as ms
        >>> study = ms.prepare(ms.datasets.simulate_study(n_features=30)).processed
        >>> model = ms.PLSDA(2).fit(study.intensities, study.samples["group"])
        >>> ms.plot.vip(model).get_title()
        'VIP for PLS-DA'
    """
    check_count("n_features", n_features, 1)
    if isinstance(result, DesignResult):
        values, name, names = result.vip, "", display_names(result.study.features)
    elif isinstance(result, pd.DataFrame):
        if "vip" not in result:
            raise InputError('This figure needs the column "vip", as vip_test gives it.')
        values = result["vip"].unstack(0) if result.index.nlevels > 1 else result["vip"]
        name, names = "", pd.Series(dtype=object)
    else:
        fitted = fitted_of(result, factor, "vip")
        values, name, names = fitted.parts.get("vip"), fitted.name, fitted.names
    if isinstance(values, pd.DataFrame):
        name = style.choose("factor", factor, values.columns)
        values = values[name]
    ax, title = style.axes(ax), f"VIP for {style.text(name)}" if name else "VIP"
    if values is None:
        return style.nothing(ax, title, "This method has no model with a VIP.")
    style.ranked_bars(ax, values.nlargest(n_features).rename(names), style.colour(0))
    ax.axvline(1, **style.GUIDE).set(color=style.ink(), zorder=3)
    return style.finish(ax, title, "VIP")


def lasso_path(result: object, method: str | None = None, *, n_labels: int = 6, ax: Axes | None = None) -> Axes:
    """The LASSO's standardised coefficients as the penalty falls to the chosen one, with the largest named.

    Args:
        result: A fitted LASSO, or a comparison.
        method: Which of a comparison's methods. Left out, the first with a path.
        n_labels: How many features are named.
        ax: Where to draw.

    Returns:
        The axes.

    Examples:
        >>> import metabostat as ms
        >>> study = ms.prepare(ms.datasets.simulate_study(n_features=30)).processed
        >>> model = ms.LassoLogistic(penalty=2.0, engine="native").fit(study.intensities, study.samples["group"])
        >>> ms.plot.lasso_path(model).get_title()
        'LASSO path, to λ = 2'
    """
    fitted, ax, title = fitted_of(result, method, "path"), style.axes(ax), "LASSO path"
    path, penalty = fitted.parts.get("path"), fitted.parts.get("penalty", np.nan)
    if path is None:
        return style.nothing(ax, title, f"{style.text(fitted.name)} has no path of coefficients.")
    if path.empty:
        return style.nothing(ax, title, "At the chosen penalty the LASSO selects no feature.")
    path = path[path.index > 0]
    if len(path) < 2:
        return style.nothing(ax, title, "The model was fitted at one penalty only.")
    final = path.iloc[-1].abs()
    named = final[final > 0].nlargest(n_labels).index
    rest = path.loc[:, ~path.columns.isin(named)]
    if rest.shape[1]:
        ax.plot(path.index, rest.to_numpy(), color=style.PALE, linewidth=0.7, rasterized=rest.shape[1] > 300)
    labels = style.texts([_path_name(column, fitted.names) for column in named])
    for feature, label, colour in zip(named, labels, style.colours(len(named)), strict=True):
        ax.plot(path.index, path[feature], color=colour, label=label)
    ax.axvline(penalty, **style.GUIDE)
    style.log_axis(ax, "x", path.index.max() / path.index.min())
    ax.invert_xaxis()
    return style.finish(ax, f"{title}, to λ = {penalty:.3g}", "Penalty λ", "Standardised coefficient")


def _path_name(column: object, names: pd.Series) -> object:
    """With several classes, a path is that of a feature in one class."""
    if isinstance(column, tuple):
        level, feature = column
        return f"{names.get(feature, feature)} ({level_text(level)})"
    return names.get(column, column)


def coefficients(result: object, method: str | None = None, *, n_features: int = 15, ax: Axes | None = None) -> Axes:
    """The largest standardised coefficients of a fitted LASSO, or of a comparison's.

    With several classes, each feature's bar is that of the class in which its coefficient is largest.

    Returns:
        The axes.

    Examples:
        >>> import metabostat as ms
        >>> study = ms.prepare(ms.datasets.simulate_study(n_features=30)).processed
        >>> model = ms.LassoLogistic(penalty=2.0, engine="native").fit(study.intensities, study.samples["group"])
        >>> ms.plot.coefficients(model).get_title()
        'Coefficients (LassoLogistic)'
    """
    check_count("n_features", n_features, 1)
    fitted, ax = fitted_of(result, method, "standardised_coef"), style.axes(ax)
    found, title = fitted.parts.get("standardised_coef"), f"Coefficients ({style.text(fitted.name)})"
    if found is None or not found.to_numpy().any():
        return style.nothing(ax, title, "This method has no standardised coefficient that is not zero.")
    table = pd.DataFrame(found)
    sizes = table.abs().max(axis=1)
    table = table.loc[sizes[sizes > 0].nlargest(n_features).index]
    columns, palette = table.abs().to_numpy().argmax(axis=1), np.array(style.colours(table.shape[1]))
    values = pd.Series(table.to_numpy()[np.arange(len(table)), columns], table.index)
    style.ranked_bars(ax, values.rename(fitted.names), palette[columns])
    ax.axvline(0, **style.GUIDE)
    if table.shape[1] > 1:
        style.swatches(ax, style.texts(table.columns), palette)
    return style.finish(ax, title, "Coefficient per standard deviation")


def selection_frequency(result: object, *, n_features: int = 15, ax: Axes | None = None) -> Axes:
    """The features that are selected most often in resamples.

    Args:
        result: From `bootstrap_selection`, `stability_selection` or `compare_methods`.
        n_features: How many are shown.
        ax: Where to draw.

    Returns:
        The axes.

    Examples:
        >>> import metabostat as ms
        >>> study = ms.prepare(ms.datasets.simulate_study(n_features=30)).processed
        >>> shares = ms.bootstrap_selection(ms.PLSDA(1), study.intensities, study.samples["group"], n_bootstraps=20)
        >>> ms.plot.selection_frequency(shares).get_xlabel()
        'Share of resamples'
    """
    check_count("n_features", n_features, 1)
    ax, title, names, marked = style.axes(ax), "Selection in resamples", pd.Series(dtype=str), None
    if isinstance(result, pd.Series):
        frequency = result
    elif isinstance(result, StabilitySelection):
        frequency = result.frequency
        ax.axvline(result.threshold, **style.GUIDE).set(color=style.ink(), zorder=3)
    else:
        fitted = fitted_of(result, None, "frequency")
        frequency, names, marked = fitted.parts.get("frequency", pd.Series(dtype=float)), fitted.names, fitted.hits
    if not (frequency > 0).any():
        reason = "No resample selected a feature." if frequency.count() else "No bootstrap was run."
        return style.nothing(ax, title, reason)
    top = frequency[frequency > 0].nlargest(n_features)
    is_marked = np.full(len(top), True) if marked is None else top.index.isin(marked)
    style.ranked_bars(ax, top.rename(names), np.where(is_marked, style.colour(0), style.PALE))
    ax.set_xlim(0, 1)
    style.percent(ax.xaxis)
    if marked is not None:
        style.swatches(ax, ["Passes the FDR", "Other"], [style.colour(0), style.PALE])
    return style.finish(ax, title, "Share of resamples")
