"""The forest plot: estimates with their limits, of one model or of several models or cohorts side by side."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from metabostat.core.errors import InputError, check_count, listed
from metabostat.core.names import display_names
from metabostat.core.sheet import as_names
from metabostat.featurewise.formula.parsing import FEATURE
from metabostat.report.plot import style
from metabostat.workflows.features.exposure import ExposureFits
from metabostat.workflows.features.result import FeatureFits
from metabostat.workflows.meta.estimates import Estimates, estimates_of
from metabostat.workflows.meta.run import MetaAnalysis

_POOLED = "Pooled"
_SERIES_COLUMNS = ("cohort", "model", "study")
_ROUND_RATIOS = (0.1, 0.2, 0.3, 0.5, 0.7, 1, 1.5, 2, 3, 5, 10)
_ROW_HEIGHT = 0.78
"""The share of a row that its intervals take."""


def forest(
    result: object,
    coefficient: str | None = None,
    *,
    features: str | Sequence[str] | None = None,
    n_features: int = 15,
    ax: Axes | None = None,
) -> Axes:
    """Estimates or ratios with their 95% confidence limits. A hollow point is not a hit.

    Args:
        result: From `fit_features`, `meta_analyse` or `univariate_tests`; a plain table as `meta_analyse` takes it,
            which may have a column "cohort" or "model"; or several by name, as in {"crude": a, "adjusted": b}.
        coefficient: Its name, or that of a term for its leading one. Left out, the one with most hits.
        features: The IDs or names to show, in this order. Left out, those with the smallest p in the first result.
        n_features: How many those are.
        ax: Where to draw.

    Returns:
        The axes.

    Examples:
        >>> import metabostat as ms
        >>> study = ms.datasets.simulate_cohort(400, n_features=20)
        >>> formulas = {"crude": "event ~ feature", "adjusted": "event ~ feature + age + bmi"}
        >>> fits = {name: ms.fit_features(study, formula) for name, formula in formulas.items()}
        >>> ms.plot.forest(fits, features=["m0001", "m0002"]).get_xlabel()
        'Odds ratio per SD'
    """
    check_count("n_features", n_features, 1)
    series = _series(result, coefficient)
    leader = series[_POOLED] if isinstance(result, MetaAnalysis) else next(iter(series.values()))
    if len({each.is_ratio for each in series.values() if not each.is_plain}) > 1:
        raise InputError("A forest plot has one axis, so it cannot show ratios beside differences.")
    names = pd.concat([display_names(each.features) for each in (leader, *series.values())])
    names = names[~names.index.duplicated()]
    if features is None:
        shown = leader.table.nsmallest(n_features, "p").sort_values("estimate", ascending=False).index
    else:
        shown = pd.Index([_find(feature, names) for feature in as_names(features)]).unique()
    ax, title = style.axes(ax), style.text(_title(result, leader))
    if shown.empty:
        return style.nothing(ax, title, "No feature can estimate this coefficient.")

    is_ratio, entries = any(each.is_ratio for each in series.values()), []
    step, colours = _ROW_HEIGHT / len(series), style.colours(len(series))
    for place, (label, each) in enumerate(series.items()):
        heights = pd.Series(np.arange(len(shown)) + step * (place - (len(series) - 1) / 2), shown)
        look = (style.ink(), "D") if each is leader and label == _POOLED else (colours[place], style.MARKERS[place % 8])
        _intervals(ax, each.table.reindex(shown).dropna(subset="estimate"), heights, *look, is_ratio=is_ratio)
        entries.append((Line2D([], [], color=look[0], marker=look[1]), style.text(label) or "Hit"))
    if any(not each.table.get("hit", pd.Series()).reindex(shown).fillna(True).all() for each in series.values()):
        entries.append((Line2D([], [], color=style.GREY, marker="o", fillstyle="none", linestyle=""), "Not a hit"))
    for row in range(1, len(shown), 2) if len(series) > 1 else ():
        ax.axhspan(row - 0.5, row + 0.5, color=style.PALE, alpha=0.2, linewidth=0, zorder=0)
    ax.axvline(int(is_ratio), **style.GUIDE)
    if is_ratio:
        _ratio_axis(ax)
    style.name_rows(ax, style.texts(names[shown]), pitch=max(1.3, 0.6 * len(series)))
    style.legend(ax, entries if len(entries) > 1 else [])
    measures = dict.fromkeys(each.measure for each in series.values() if not each.is_plain) or [leader.measure]
    return style.finish(ax, title, style.text(" or ".join(measures)))


def _title(result: object, leader: Estimates) -> str:
    """The coefficient's name; or the outcome, where the coefficient is the feature's own."""
    first = next(iter(result.values())) if isinstance(result, Mapping) else result
    return first.question.left.name if isinstance(first, ExposureFits) and leader.title == FEATURE else leader.title


def _ratio_axis(ax: Axes) -> None:
    """Logarithmic, with round ticks on both sides of 1."""
    ax.set_xscale("log")
    low, high = ax.get_xlim()
    style.log_axis(ax, "x", high / low)
    if 2 < high / low < 10:
        ax.set_xticks([tick for tick in _ROUND_RATIOS if low <= tick <= high])


def _intervals(ax: Axes, rows: pd.DataFrame, heights: pd.Series, colour: str, marker: str, *, is_ratio: bool) -> None:
    limits, heights = rows[["estimate", "low", "high"]], heights[rows.index]
    limits = np.exp(limits.clip(-50, 50)) if is_ratio else limits
    ax.hlines(heights, limits["low"], limits["high"], color=colour, linewidth=1.2)
    is_hit = rows["hit"].astype(bool) if "hit" in rows else pd.Series(True, rows.index)
    for own, face in ((is_hit, colour), (~is_hit, ax.get_facecolor())):
        look = {"alpha": 1, "linewidths": 1, "facecolors": [face], "edgecolors": colour, "zorder": 3}
        style.points(ax, limits["estimate"][own], heights[own], colour, marker, 14, are_features=True, **look)


def _find(feature: str, names: pd.Series) -> str:
    """The ID of a feature that is given by its ID or its name."""
    return style.choose_feature(feature, names.index, names.to_frame("name"))


def _series(result: object, coefficient: str | None) -> dict[str, Estimates]:
    """What is drawn, by its label in the legend."""
    if isinstance(result, MetaAnalysis):
        pooled = Estimates(
            result.table, result.table[["name"]], "Pooled over cohorts", result.measure, result.has_ratios
        )
        own = {name: rows.droplevel("cohort") for name, rows in result.cohorts.groupby("cohort")}
        cohorts = {name: replace(pooled, table=own[name]) for name in result.summary.index}
        return {f"{name} " if name == _POOLED else name: each for name, each in cohorts.items()} | {_POOLED: pooled}
    if isinstance(result, pd.DataFrame):
        named = [name for name in (*result.index.names, *result.columns) if str(name).lower() in _SERIES_COLUMNS]
        if named:
            table = result.reset_index(named[0]) if named[0] in result.index.names else result
            result = {name: rows.drop(columns=named[0]) for name, rows in table.groupby(named[0], sort=False)}
    if not isinstance(result, Mapping):
        return {"": estimates_of(result, _leading(result, coefficient))}
    if not result:
        raise InputError('There is nothing to draw. Give results by name, as in {"crude": first, "adjusted": second}.')
    coefficient = _leading(next(iter(result.values())), coefficient)
    series = {str(name): estimates_of(each, coefficient) for name, each in result.items()}
    if len({each.levels for each in series.values() if each.levels}) > len(
        {frozenset(each.levels) for each in series.values() if each.levels}
    ):
        raise InputError(
            f"{listed(series)} have opposite reference levels. Give them one, or draw meta_analyse's result."
        )
    return series


def _leading(result: object, given: str | None) -> str | None:
    """For a fit, the named coefficient; or that with most hits, of the named term or of all that were asked about."""
    if not isinstance(result, FeatureFits | ExposureFits):
        return given
    columns = result.term_columns
    terms = result.asked[:1] if isinstance(result, ExposureFits) else result.asked
    names = [name for term in (terms if given is None else [given]) for name in columns.get(term, ())]
    if not names:
        return style.choose("coefficient", given, result.coefficients.index.unique("coefficient"))
    rows = result.coefficients.loc[names].groupby("coefficient")
    hits, best = rows["hit"].sum(), rows["p"].min()
    return min(names, key=lambda name: (-hits[name], best[name]))
