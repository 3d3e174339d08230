"""How the shared figures see a comparison of methods, and the figures that only it has."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from metabostat.core.errors import check_count
from metabostat.core.names import display_names
from metabostat.report.plot import style
from metabostat.report.plot.fitted import Fitted, fitted_of, learned_by
from metabostat.report.plot.selection import draw_overlap, draw_venn
from metabostat.report.plot.volcanoes import volcano, volcano_of_tests
from metabostat.report.profiles import Profiles, profiles_of
from metabostat.report.wording import p_value
from metabostat.workflows.compare.fitted import FittedModel
from metabostat.workflows.compare.result import Comparison


def titles_of(result: Comparison) -> dict[str, str]:
    """What a reader calls each method. Two that share a title are told apart by their names."""
    titles = [arm.title for arm in result.arms.values()]
    return {
        name: arm.title if titles.count(arm.title) == 1 else f"{arm.title} ({name})"
        for name, arm in result.arms.items()
    }


def ranked_features(result: Comparison) -> pd.Index:
    """The tested features, by q and then by p. The FDR list is thus first, and in the headline's order."""
    return result.univariate.sort_index().sort_values(["q", "p"], kind="stable").index


def hits_of(result: Comparison) -> pd.Index:
    """The features that pass the FDR, the strongest first."""
    return ranked_features(result)[: result.univariate["hit"].sum()]


@profiles_of.register
def _profiles(result: Comparison, factor: str | None = None) -> Profiles:
    markers = result.univariate.loc[ranked_features(result)]
    remarks = markers["q"].map("q = {:.2g}".format, na_action="ignore").dropna()
    return Profiles(result.values[markers.index], result.observed, result.scale, result.study.features, remarks=remarks)


@volcano.register
def _volcano(result: Comparison, term: str | None = None, *, n_labels: int = 6, ax: Axes | None = None) -> Axes:
    names, levels = display_names(result.study.features), () if result.groups is None else result.groups.levels
    return volcano_of_tests(result.univariate, names, levels, result.settings["fdr"], n_labels=n_labels, ax=ax)


@fitted_of.register
def _fitted(result: Comparison, method: str | None = None, needing: str = "") -> Fitted:
    # The voters are the methods to show, except that their UV scaling would make the S of an S-plot a line.
    parts = {name: _parts(result, name) for name in (*(() if needing == "s_plot" else result.voters), *result.arms)}
    if method is None:
        method = next((name for name, learned in parts.items() if needing in learned), None)
    method = style.choose("method", method, parts)
    row, metric = result.summary.loc[method], result.outcome.metric
    return Fitted(
        parts=parts[method],
        name=titles_of(result)[method],
        outcome=result.observed,
        names=display_names(result.study.features),
        marks=pd.Series("Passes the FDR", hits_of(result), dtype=object),
        performance=f"held-out {metric.title} = {row[metric.name]:z.2f}, {p_value(row['p'])}",
    )


def _parts(result: Comparison, method: str) -> dict[str, Any]:
    parts = _learned(result.models[method])
    if result.arms[method].bootstrapped:
        parts["frequency"] = result.markers[f"{method}_frequency"]
    return parts


def _learned(model: FittedModel | None) -> dict[str, Any]:
    """What a method's model has learned, under the user's labels. Its estimator knows classes by their position."""
    parts = learned_by(model)
    if (path := parts.get("path")) is not None and path.columns.nlevels > 1:
        parts["path"] = path.rename(columns=dict(enumerate(parts["classes"])), level=0)
    return parts


@fitted_of.register
def _fitted_alone(result: FittedModel, method: str | None = None, needing: str = "") -> Fitted:
    inner = fitted_of(result.model_)
    outcome = inner.outcome
    if outcome is not None and outcome.dtype == "category":
        outcome = outcome.cat.rename_categories(list(result.classes_))
    return Fitted(_learned(result), inner.name, outcome)


def changes(result: Comparison, *, n_features: int = 15, ax: Axes | None = None) -> Axes:
    """The fold changes, or slopes, of the best supported features, with their 95% intervals.

    Args:
        result: From `compare_methods`, with two groups or a quantity.
        n_features: How many are shown.
        ax: Where to draw.

    Returns:
        The axes.

    Examples:
        >>> import metabostat as ms
        >>> study = ms.datasets.simulate_study(n_features=30)
        >>> result = ms.compare_methods(study, "group", arms=["opls_uv"], n_permutations=0, n_repeats=1)
        >>> ms.plot.changes(result).get_title()
        'Changes, with 95% intervals'
    """
    style.require(result, Comparison)
    check_count("n_features", n_features, 1)
    ax, measure = style.axes(ax), change_measure(result)
    if measure is None:
        return style.nothing(ax, "Changes", "Fold changes need two groups and a known intensity scale.")
    table = (
        result.univariate.loc[ranked_features(result)[:n_features]]
        .dropna(subset=measure)
        .sort_values(measure, ascending=False)
    )
    ends = table[[f"{measure}_low", measure, f"{measure}_high"]].to_numpy()
    reach = 1.08 * np.abs(ends[np.isfinite(ends)]).max(initial=0) or 1
    low, middle, high = ends.clip(-reach, reach).T  # an open interval runs to the edge
    rows = np.arange(len(table))
    colours = np.where(
        table.index.isin(hits_of(result)), np.where(middle > 0, style.colour(1), style.colour(0)), style.GREY
    )
    ax.hlines(rows, low, high, colors=list(colours), linewidth=1.4)
    style.points(ax, pd.Series(middle, table.index), rows, list(colours), size=26, alpha=1, are_features=True)
    ax.axvline(0, **style.GUIDE)
    style.name_rows(ax, style.texts(display_names(result.study.features)[table.index]))
    ax.set_xlim(-reach, reach)
    x_label = f"Change per unit of {style.text(result.observed.name)}"
    if result.groups is not None:
        x_label = "log₂ fold change, {1} over {0}".format(*style.texts(result.groups.levels))
    return style.finish(ax, "Changes, with 95% intervals", x_label)


def change_measure(result: Comparison) -> str | None:
    """The column of the tests that holds each one's change and has an interval beside it, if any does."""
    return next(
        (
            name
            for name in ("log2_fold_change", "slope")
            if name in result.univariate and result.univariate[name].notna().any()
        ),
        None,
    )


def venn(result: Comparison, methods: Sequence[str] | None = None, *, ax: Axes | None = None) -> Axes:
    """How many features three methods share; left out, those of the consensus.

    Returns:
        The axes.

    Examples:
        >>> import metabostat as ms
        >>> study = ms.datasets.simulate_study(n_features=30)
        >>> arms = ["opls_uv", "opls_pareto", "fdr_opls_uv"]
        >>> result = ms.compare_methods(study, "group", arms=arms, n_permutations=0, n_repeats=1)
        >>> ms.plot.venn(result, arms).get_title()
        'Features selected'
    """
    style.require(result, Comparison)
    return draw_venn(_selections(result, result.voters if methods is None else methods), ax)


def overlap(
    result: Comparison, methods: Sequence[str] | None = None, *, n_sets: int = 12, ax: Axes | None = None
) -> Axes:
    """How many features each combination of methods selects, and no other method does (an UpSet plot).

    Args:
        result: From `compare_methods`.
        methods: Left out, all of them.
        n_sets: How many of the largest combinations are shown.
        ax: Where to draw.

    Returns:
        The axes.

    Examples:
        >>> import metabostat as ms
        >>> study = ms.datasets.simulate_study(n_features=30)
        >>> arms = ["opls_uv", "opls_pareto", "fdr_opls_uv"]
        >>> result = ms.compare_methods(study, "group", arms=arms, n_permutations=0, n_repeats=1)
        >>> ms.plot.overlap(result).get_title()
        'Features selected together'
    """
    style.require(result, Comparison)
    check_count("n_sets", n_sets, 1)
    return draw_overlap(_selections(result, list(result.arms) if methods is None else methods), n_sets, ax)


def _selections(result: Comparison, methods: Sequence[str]) -> pd.DataFrame:
    chosen = [style.choose("method", method, result.arms) for method in methods]
    return result.selected[chosen].rename(columns=titles_of(result))
