"""Figures of each feature's effect: the volcano plot, the leading changes, and the forest plot of several fits."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from metabostat.core.errors import InputError, check_count, listed
from metabostat.core.names import display_names
from metabostat.core.sheet import as_names
from metabostat.featurewise.formula.parsing import FEATURE
from metabostat.report.evidence import Evidence, evidence_for
from metabostat.report.plot import style
from metabostat.report.wording import FOLLOWS_LEVEL, natural_order
from metabostat.workflows.features.exposure import ExposureFits
from metabostat.workflows.features.result import FeatureFits
from metabostat.workflows.meta.estimates import Estimates, estimates_of
from metabostat.workflows.meta.run import MetaAnalysis

_SMALLEST_P = 1e-300
_POOLED = "Pooled"
_SERIES_COLUMNS = ("cohort", "model", "study")
_ROUND_RATIOS = (0.1, 0.2, 0.3, 0.5, 0.7, 1, 1.5, 2, 3, 5, 10)
_ROW_HEIGHT = 0.78
"""The share of a row that its intervals take."""


def volcano(result: object, term: str | None = None, *, n_labels: int = 6, ax: Axes | None = None) -> Axes:
    """Each feature's p against its fold change; or against its effect size, where there are no fold changes.

    Args:
        result: From a workflow that tests features; or any table with `p`, `q` and one of `log2_fold_change`,
            `slope`, `ratio`, `effect_size` and `estimate`.
        term: Which term, factor, coefficient or contrast, if there are several. Left out, the first.
        n_labels: How many of the strongest hits are named.
        ax: Where to draw.

    Returns:
        The axes.

    Examples:
        >>> import metabostat as ms
        >>> study = ms.datasets.simulate_study(n_features=30)
        >>> tests = ms.univariate_tests(study, "group", "control")
        >>> ms.plot.volcano(tests).get_xlabel()
        'log₂ fold change, case over control'
    """
    evidence, ax = evidence_for(result, term), style.axes(ax)
    rows = evidence.rows
    title = f"{len(evidence.hits)} of {len(rows)} features with q < {evidence.fdr:g}"
    if evidence.term and not evidence.levels:
        title = f"{style.text(evidence.term)}: {title}"
    if rows["estimate"].isna().all():
        return style.nothing(ax, title, "No feature has an estimate.")
    effect = np.log2(rows["estimate"]) if evidence.is_ratio else rows["estimate"]
    height = -np.log10(rows["p"].clip(lower=_SMALLEST_P))
    marked_points(ax, effect, height, *_marks(evidence), "No evidence")
    ax.axvline(0, **style.GUIDE)
    reach = 1.05 * max(np.abs(ax.get_xlim()))
    ax.set(xlim=(-reach if (effect < 0).any() else 0, reach), ylim=(0, 1.1 * ax.get_ylim()[1]))
    style.name_points(ax, effect, height, evidence.hits[:n_labels], evidence.names)
    return style.finish(ax, title, _effect_label(evidence), "−log₁₀ p")


def _effect_label(evidence: Evidence) -> str:
    return style.text(evidence.label) + (", log₂" if evidence.is_ratio else "")


def _marks(evidence: Evidence) -> tuple[pd.Series, dict[str, str]]:
    """The legend's words for each hit, and the colour that goes with those words."""
    rows = evidence.rows
    rises = rows["estimate"] > (1 if evidence.is_ratio else 0)
    if evidence.levels and rows["higher_in"].notna().any():
        words = {level: f"{evidence.higher} {level}" for level in natural_order(evidence.levels)}
        marks = rows["higher_in"].map(words).astype(object).fillna("No direction")
        colours = dict(zip(words.values(), style.colours(len(words)), strict=True)) | {"No direction": style.ink()}
    elif evidence.has_intervals or not rises.all():
        marks = rises.map({False: "Falls", True: "Rises"})
        colours = {"Falls": style.colour(0), "Rises": style.colour(1)}
    else:
        marks, colours = pd.Series("Hit", rows.index), {"Hit": style.colour(0)}
    marks = marks.mask(rows["follows_overall_level"], FOLLOWS_LEVEL).where(rows["hit"])
    return marks, colours | {FOLLOWS_LEVEL: style.GREY}


def marked_points(ax: Axes, x: pd.Series, y: pd.Series, marks: pd.Series, colours: dict[str, str], rest: str) -> None:
    """Features as points, in the colour of their mark; pale, and called `rest`, if they have none."""
    marks, size = marks.reindex(x.index), 18 if len(x) < 2000 else 9
    if (plain := marks.isna()).any():
        style.points(ax, x[plain], y[plain], style.PALE, size=size, are_features=True, label=rest)
    for i, (mark, colour) in enumerate(colours.items()):
        if (rows := marks == mark).any():
            shape, larger = style.MARKERS[i % len(style.MARKERS)], 1.2 * size if rows.sum() > 100 else 26
            style.points(ax, x[rows], y[rows], colour, shape, larger, are_features=True, label=style.text(mark))


def changes(result: object, term: str | None = None, *, n_features: int = 15, ax: Axes | None = None) -> Axes:
    """The fold changes, or slopes, of the best supported features, with their 95% intervals.

    Args:
        result: From `compare_methods` with two groups or a quantity, `fit_features`, or `univariate_tests`.
        term: Which term, if there are several. Left out, the first.
        n_features: How many are shown.
        ax: Where to draw.

    Returns:
        The axes.

    Examples:
        >>> import metabostat as ms
        >>> tests = ms.univariate_tests(ms.datasets.simulate_study(n_features=30), "group")
        >>> ms.plot.changes(tests).get_title()
        'Changes, with 95% intervals'
    """
    check_count("n_features", n_features, 1)
    evidence, ax = evidence_for(result, term), style.axes(ax)
    if not evidence.has_intervals:
        return style.nothing(ax, "Changes", "Fold changes need two groups and a known intensity scale.")
    rows = evidence.rows.dropna(subset="estimate").head(n_features).sort_values("estimate", ascending=False)
    ends = rows[["low", "estimate", "high"]].to_numpy()
    ends = np.log2(ends) if evidence.is_ratio else ends
    reach = 1.08 * np.abs(ends[np.isfinite(ends)]).max(initial=0) or 1
    low, middle, high = ends.clip(-reach, reach).T  # an open interval runs to the edge
    marks, colours = _marks(evidence)
    shades = [colours.get(mark, style.PALE) for mark in marks[rows.index]]
    ax.hlines(range(len(rows)), low, high, colors=shades)
    style.points(ax, pd.Series(middle, rows.index), range(len(rows)), shades, size=26, alpha=1, are_features=True)
    ax.axvline(0, **style.GUIDE)
    style.name_rows(ax, style.texts(evidence.names.get(name, name) for name in rows.index))
    ax.set_xlim(-reach, reach)
    return style.finish(ax, "Changes, with 95% intervals", _effect_label(evidence))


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
        sheet = names.to_frame("name")
        shown = pd.Index([style.choose_feature(each, names.index, sheet) for each in as_names(features)]).unique()
    ax, title = style.axes(ax), style.text(_title(result, leader))
    if shown.empty:
        return style.nothing(ax, title, "No feature can estimate this coefficient.")

    is_ratio = any(each.is_ratio for each in series.values())
    has_others = any(each.table.get("hit", pd.Series()).reindex(shown).eq(False).any() for each in series.values())
    step, colours = _ROW_HEIGHT / len(series), style.colours(len(series))
    for place, (label, each) in enumerate(series.items()):
        heights = pd.Series(np.arange(len(shown)) + step * (place - (len(series) - 1) / 2), shown)
        look = (style.ink(), "D") if each is leader and label == _POOLED else (colours[place], style.MARKERS[place % 8])
        _intervals(ax, each.table.reindex(shown).dropna(subset="estimate"), heights, *look, is_ratio=is_ratio)
        if len(series) > 1 or has_others:
            ax.plot([], [], color=look[0], marker=look[1], label=style.text(label) or "Hit")
    if has_others:
        ax.plot([], [], color=style.GREY, marker="o", fillstyle="none", linestyle="", label="Not a hit")
    for row in range(1, len(shown), 2) if len(series) > 1 else ():
        ax.axhspan(row - 0.5, row + 0.5, color=style.PALE, alpha=0.2, linewidth=0, zorder=0)
    ax.axvline(int(is_ratio), **style.GUIDE)
    if is_ratio:
        _ratio_axis(ax)
    style.name_rows(ax, style.texts(names[shown]), pitch=max(1.3, 0.6 * len(series)))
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
    orders = {each.levels for each in series.values() if each.levels}
    if len(orders) > len(set(map(frozenset, orders))):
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
