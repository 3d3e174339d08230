"""Figures of a formula's fits: one feature's trajectories, and what other figures read of them."""

import numpy as np
import pandas as pd
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from metabostat.core.errors import InputError
from metabostat.core.names import display_names
from metabostat.core.scale import LOG_BASES
from metabostat.core.sheet import level_text
from metabostat.design.splits import spans_levels
from metabostat.featurewise.marginal import MOST_VALUES
from metabostat.report.evidence import Evidence, evidence_for, evidence_of
from metabostat.report.plot import style
from metabostat.report.profiles import Profiles, profiles_of
from metabostat.report.wording import natural_order
from metabostat.workflows.features.result import FeatureFits

_MOST_COLOURS, _POINTS_OF_A_CURVE = 8, 25


def axes_of(result: FeatureFits, term: str | None = None) -> tuple[str, str | None]:
    """The variable to draw along x, and the factor to colour by: those of a term, completed by what it interacts with.

    Time goes along x: what changes within subjects, or else a quantity, or else the factor with the most levels.
    """
    term, variables = term or max(result.asked, key=lambda each: len(result.columns_behind(each))), result.variables
    wider = [result.columns_behind(each) for each in result.asked]
    names = max((each for each in wider if set(result.columns_behind(term)) <= set(each)), key=len)

    def is_time(name: str) -> tuple[bool, bool, int]:
        column = variables[name]
        within = spans_levels(pd.factorize(column)[0], result.design.clusters).mean() >= 0.5
        return bool(within), column.dtype.kind == "f" and column.nunique() > 2, column.nunique()

    x = max(reversed(names), key=is_time)
    return x, next((name for name in names if name != x and variables[name].nunique() <= _MOST_COLOURS), None)


def trajectories(
    result: FeatureFits,
    feature: str | None = None,
    time: str | None = None,
    group: str | None = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """One feature over time in each group: the model's marginal means with 95% limits, over each subject's values.

    Args:
        result: From `fit_features`.
        feature: Its compound name or its ID. Left out, the best supported one.
        time: The variable along x. Left out, the one that changes within subjects, or a quantity.
        group: The factor that gives the colours. Left out, one that interacts with `time`.
        ax: Where to draw.

    Returns:
        The axes.

    Examples:
        >>> import metabostat as ms
        >>> fit = ms.fit_features(ms.datasets.simulate_visits(n_features=30), "group * time + (1 | subject)")
        >>> ms.plot.trajectories(fit, "m0001").get_xlabel()
        'time'
    """
    style.require(result, FeatureFits)
    feature = style.choose_feature(feature, result.ranked().index, result.study.features)
    usual = axes_of(result)
    time = style.choose(
        "variable", time or next(name for name in (*usual, usual[0]) if name != group), result.variables
    )
    group = group or next((name for name in usual if name != time and _can_colour(result, name)), None)
    if group is not None and not _can_colour(result, style.choose("variable", group, result.variables)):
        raise InputError(f'"{group}" has too many values for a colour each. Give it as time=.')
    ax, title = style.axes(ax), style.text(display_names(result.study.features)[feature])
    along, values = result.variables[time], result.values[feature]
    is_curve = along.dtype.kind == "f" and along.nunique() > MOST_VALUES
    at = {time: np.linspace(along.min(), along.max(), _POINTS_OF_A_CURVE)} if is_curve else {}
    means = result.means(time, group, at=at, features=[feature]).droplevel(-1)
    places = _places(means.index.unique(time), is_quantity=along.dtype.kind == "f")
    x = along if along.dtype.kind == "f" else along.astype(object).map(places).astype(float)

    levels = [None] if group is None else list(means.index.unique(group))
    step = 0 if is_curve else min(0.1, 0.4 / len(levels)) * np.diff(np.sort(places)).min()
    for i, (level, colour) in enumerate(zip(levels, style.colours(len(levels)), strict=True)):
        own = (means if group is None else means.loc[level]).loc[places.sort_values().index]
        rows = values.notna() if group is None else values.notna() & (result.variables[group] == level)
        shift = step * (i - (len(levels) - 1) / 2)
        _samples(ax, x[rows] + shift, values[rows], result.design.clusters[rows], colour)
        at_x = places[own.index].to_numpy() + shift
        look: dict = {"color": colour, "linewidth": 1.4 * rcParams["lines.linewidth"], "zorder": 4}
        if is_curve:
            ax.fill_between(at_x, own["low"], own["high"], color=colour, alpha=0.2, linewidth=0)
        else:
            ax.vlines(at_x, own["low"], own["high"], **look)
            look |= {"marker": style.MARKERS[i], "markeredgecolor": ax.get_facecolor(), "markeredgewidth": 0.4}
            look |= {"markersize": 1.4 * rcParams["lines.markersize"]}
        ax.plot(at_x, own["estimate"], label="" if group is None else style.text(level_text(level)), **look)
    if along.dtype.kind != "f":
        style.category_ticks(ax, places, style.texts(places.index))
    return style.finish(ax, title, style.text(time), style.intensity_label(result.scale), coloured_by=group)


def _can_colour(result: FeatureFits, name: str | None) -> bool:
    return name is not None and result.variables[name].nunique() <= _MOST_COLOURS


def _places(levels: pd.Index, *, is_quantity: bool) -> pd.Series:
    """Where each level stands along x. R's order would put "day 14" before "day 2"."""
    if is_quantity:
        return pd.Series(levels, levels, dtype=float)
    return pd.Series(pd.Index(natural_order(levels)).get_indexer(levels), levels, dtype=float)


def _samples(ax: Axes, x: pd.Series, y: pd.Series, subjects: np.ndarray, colour: str) -> None:
    """Pale points, with a line through each subject's."""
    style.points(ax, x, y, colour, size=9, alpha=0.35)
    means = y.groupby([subjects, x]).mean()
    lines = [np.column_stack([own.index.get_level_values(1), own]) for _, own in means.groupby(level=0) if len(own) > 1]
    ax.add_collection(LineCollection(lines, colors=colour, linewidths=0.5, alpha=0.25, zorder=1))


@evidence_of.register
def _evidence(result: FeatureFits) -> list[Evidence]:
    """Terms with hits come first, and among them those of most variables."""
    hits = result.summary["n_hits"]
    terms = sorted(result.asked, key=lambda term: (hits[term] == 0, -len(result.columns_behind(term))))
    return [_of_term(result, term) for term in terms]


def _of_term(result: FeatureFits, term: str) -> Evidence:
    tests, effects = result.terms.loc[term], result.effects(term)
    names, fdr = display_names(result.study.features), result.settings["fdr"]
    if effects is None:
        return Evidence.of_tests(term, tests, names, fdr=fdr)
    columns = result.columns_behind(term)
    is_difference = len(columns) == 1 and result.variables[columns[0]].dtype == "category"
    measure = "Difference" if is_difference else "Change per unit" if len(columns) == 1 else "Interaction"
    if result.summary.loc[term, "df"] > 1:
        measure = f"Clearest {measure.lower()}"
    if result.scale not in ("raw", "unknown"):
        measure += f" ({result.scale})"
    log_base = LOG_BASES.get(result.scale) if is_difference else None
    return Evidence(term, tests.join(effects), measure, names, fdr=fdr, log_base=log_base)


@evidence_for.register
def _of_term_or_coefficient(result: FeatureFits, term: str | None) -> Evidence:
    if term is None:
        return _evidence(result)[0]
    if term in result.summary.index:
        return _of_term(result, term)
    style.choose("term or coefficient", term, [*result.summary.index, *result.model_matrix.columns])
    names = display_names(result.study.features)
    measure = "Estimate" if result.scale in ("raw", "unknown") else f"Estimate ({result.scale})"
    return Evidence(term, result.coefficients.loc[term], measure, names, fdr=result.settings["fdr"])


@profiles_of.register
def _profiles(result: FeatureFits, factor: str | None = None) -> Profiles:
    x, group = axes_of(result)
    against = style.choose("variable", factor or group or x, result.variables)
    others = [
        name for name in (x, group) if name and name != against and result.variables[name].nunique() <= MOST_VALUES
    ]
    column, ranked = result.variables[against], result.ranked(factor if factor in result.asked else None).index
    if column.dtype.kind == "f" and column.nunique() == 2:
        column = column.map(level_text)
    rows = result.terms[result.terms.index.isin([factor] if factor in result.asked else result.asked, "term")]
    best = rows["q"].dropna().sort_values(kind="stable").reset_index().drop_duplicates("feature")
    remarks = pd.Series({feature: f"{term}: q = {q:.2g}" for term, feature, q in best.to_numpy()}, dtype=object)
    return Profiles(
        result.values[ranked], column, result.scale, result.study.features, result.variables[others], remarks
    )
