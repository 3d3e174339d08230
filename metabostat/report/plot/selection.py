"""Figures of which features a method selects."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter

from metabostat.core.errors import check_count
from metabostat.core.sheet import level_text
from metabostat.report.plot import style
from metabostat.report.plot.fitted import fitted_of
from metabostat.resampling.stability import StabilitySelection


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
    entries = [
        (ax.plot(path.index, path[feature], color=colour)[0], label)
        for feature, label, colour in zip(named, labels, style.colours(len(named)), strict=True)
    ]
    ax.axvline(penalty, **style.GUIDE)
    style.log_axis(ax, "x", path.index.max() / path.index.min())
    ax.invert_xaxis()
    style.legend(ax, entries)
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
        labels = style.texts(table.columns)
        style.legend(ax, [(Patch(color=colour), label) for colour, label in zip(palette, labels, strict=True)])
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
        frequency, names, marked = fitted.parts.get("frequency", pd.Series(dtype=float)), fitted.names, fitted.marks
    if not (frequency > 0).any():
        return style.nothing(
            ax, title, "No resample selected a feature." if frequency.count() else "No bootstrap was run."
        )
    top = frequency[frequency > 0].nlargest(n_features)
    is_marked = np.full(len(top), True) if marked is None else marked.reindex(top.index).notna()
    style.ranked_bars(ax, top.rename(names), np.where(is_marked, style.colour(0), style.PALE))
    ax.set_xlim(0, 1)
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    if marked is not None:
        style.legend(ax, [(Patch(color=style.colour(0)), "Passes the FDR"), (Patch(color=style.PALE), "Other")])
    return style.finish(ax, title, "Share of resamples")
