"""Figures of a designed experiment."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from metabostat.core.errors import InputError
from metabostat.core.names import display_names
from metabostat.core.scale import LOG_BASES
from metabostat.featurewise.marginal import cell_means
from metabostat.models.asca.estimator import ASCA
from metabostat.report.evidence import Evidence, evidence_of
from metabostat.report.plot import style
from metabostat.report.plot.values import MOST_WRITTEN, draw_matrix
from metabostat.report.profiles import Profiles, profiles_of
from metabostat.workflows.design.result import DesignResult

_MOST_BOXES = 48


@evidence_of.register
def _evidence(result: DesignResult) -> list[Evidence]:
    names, found = display_names(result.study.features), []
    for effect, tests in result.asca.features_.items():
        evidence = Evidence.of_tests(effect, tests, names, fdr=result.settings["fdr"])
        if evidence.has_intervals and effect in result.factors and result.factors[effect].nunique() == 2:
            levels, log_base = tuple(result.factors[effect].cat.categories), LOG_BASES.get(result.scale)
            evidence = replace(evidence, measure="Difference", levels=levels, log_base=log_base)
        elif evidence.has_intervals and effect not in result.factors:
            evidence = replace(evidence, measure="Difference of differences")
        found.append(evidence)
    return found


@profiles_of.register
def _profiles(result: DesignResult, factor: str | None = None) -> Profiles:
    """Boxes are grouped by as many other factors as leave room, those that interact with this one first."""
    factor, p = style.choose("factor", factor, result.factors.columns), result.asca.table_["p"].dropna()
    others = sorted(result.factors.columns.drop(factor), key=lambda other: p.get(_pair(result, factor, other), 1))
    while others and len(result.factors[[factor, *others]].drop_duplicates()) > _MOST_BOXES:
        others.pop()
    within = result.factors.loc[:, result.factors.columns.isin(others)]
    evidence = Evidence.of_tests(factor, result.asca.features_[factor], pd.Series(dtype=object))
    return Profiles.ranked_by(
        evidence, result.values, result.factors[factor], result.scale, result.study.features, within
    )


def _pair(result: DesignResult, *factors: str) -> str:
    return " × ".join(name for name in result.factors if name in factors)


def interaction(
    result: DesignResult, pair: str | None = None, feature: str | None = None, *, ax: Axes | None = None
) -> Axes:
    """One feature's mean and standard error across the levels of one factor, with a line for each level of another.

    Lines that are not parallel show an interaction. Errors are over independent replicates.

    Args:
        result: From `analyse_design`.
        pair: Two factors, as in "strain × dose". Left out, the pair with the smallest p.
        feature: An ID or a compound name. Left out, the one with the clearest interaction.
        ax: Where to draw.

    Returns:
        The axes.

    Examples:
        >>> import metabostat as ms
        >>> study = ms.datasets.simulate_design(n_replicates=2, n_features=40)
        >>> result = ms.analyse_design(study, "strain", "dose", n_splits=4, n_permutations=19)
        >>> ax = ms.plot.interaction(result, "strain × dose")
    """
    style.require(result, DesignResult)
    if result.interactions.empty:
        raise InputError("An interaction plot needs a design with two factors. Use box_plot for one.")
    pair = style.choose("pair", pair, result.interactions["p"].sort_values(kind="stable").index)
    tests = result.interaction_features.get(pair, pd.DataFrame({"q": np.nan}, result.values.columns))
    feature = style.choose_feature(feature, tests.index, result.study.features)
    factors = next(two for two in combinations(result.factors, 2) if _pair(result, *two) == pair)
    lines, across = sorted((result.factors[name] for name in factors), key=lambda f: (f.cat.ordered, f.nunique()))
    cells = cell_means(result.values[feature], [lines.cat.codes, across.cat.codes], result.design.clusters)
    ax, labels = style.axes(ax), style.texts(lines.cat.categories)
    for code, colour in enumerate(style.colours(len(labels), bool(lines.cat.ordered))):
        own, nudge = cells.loc[code], 0.2 * ((code + 0.5) / len(labels) - 0.5)
        marker = style.MARKERS[code % len(style.MARKERS)]
        drawn = ax.errorbar(own.index + nudge, own["mean"], own["sem"], color=colour, marker=marker, elinewidth=0.9)
        drawn.lines[0].set_label(labels[code])
    style.category_ticks(ax, range(len(across.cat.categories)), style.texts(across.cat.categories))
    title = style.text(display_names(result.study.features)[feature])
    if pd.notna(q := tests.loc[feature, "q"]):
        title += f" (interaction q = {q:.2g})"
    return style.finish(ax, title, style.text(across.name), style.intensity_label(result.scale), coloured_by=lines.name)


def y_coding(result: DesignResult, *, ax: Axes | None = None) -> Axes:
    """The Y that the model was given: a row per cell of the design, and a block of columns per factor.

    Returns:
        The axes.

    Examples:
        >>> import metabostat as ms
        >>> study = ms.datasets.simulate_design(n_replicates=2, n_features=40)
        >>> result = ms.analyse_design(study, "strain", "dose", n_splits=4, n_permutations=19)
        >>> ms.plot.y_coding(result).get_ylabel()
        'strain / dose'
    """
    style.require(result, DesignResult)
    table = result.y_coding
    # The one column of an ordinal block has the block's name.
    names = [block if block == column else f"{block} / {column}" for block, column in table.columns]
    ax = draw_matrix(ax, table.set_axis(names, axis=1), table.to_numpy().max(), "{:.2g}")
    blocks = table.columns.get_level_values(0)
    edges = np.flatnonzero([True, *(blocks[1:] != blocks[:-1]), True])
    ax.vlines(edges[1:-1], 0, len(table), color=style.ink(), linewidth=1)
    if len(blocks) > MOST_WRITTEN:  # there is room to name only the blocks
        style.category_ticks(ax, (edges[1:] + edges[:-1]) / 2, style.texts(blocks.unique()))
    cells = style.text(" / ".join(result.factors))
    return style.finish(ax, f"Y coding ({result.settings['coding']})", y=cells)


def factor_null(result: DesignResult, factor: str | None = None, *, ax: Axes | None = None) -> Axes:
    """A factor's accuracy in single test sets: with its real levels, and with those shuffled within the others.

    Returns:
        The axes.

    Examples:
        >>> import metabostat as ms
        >>> study = ms.datasets.simulate_design(n_replicates=2, n_features=40)
        >>> result = ms.analyse_design(study, "strain", "dose", n_splits=4, n_permutations=19)
        >>> ax = ms.plot.factor_null(result, "dose")
    """
    style.require(result, DesignResult)
    factor, ax = style.choose("factor", factor, result.summary.index), style.axes(ax)
    row, name = result.summary.loc[factor], style.text(factor)
    if pd.isna(row["chance"]):
        return style.nothing(ax, name, "This factor was not shuffled.")
    size = int(min(result.held_out.sum(axis=1).max(), 30))
    edges = ((np.arange(size + 2) - 0.5) / size).tolist()
    shown = {"Shuffled levels": (result.null, style.GREY), "Real levels": (result.splits["accuracy"], style.colour(0))}
    for label, (table, colour) in shown.items():
        ax.hist(table[factor], edges, weights=np.ones(len(table)) / len(table), color=colour, alpha=0.55, label=label)
    style.percent(ax.xaxis, ax.yaxis, decimals=0)
    title = f"{name}: {row['accuracy']:.0%} right, {row['chance']:.0%} by chance"
    return style.finish(ax, title, "Accuracy in a test set", "Test sets")


def asca_scores(result: DesignResult | ASCA, factor: str | None = None, *, ax: Axes | None = None) -> Axes:
    """The samples on the components of one ASCA effect, with the residuals added.

    Args:
        result: From `analyse_design`, or a fitted `ASCA`.
        factor: A factor, or an interaction such as "strain × dose". Left out, the first factor.
        ax: Where to draw.

    Returns:
        The axes.

    Examples:
        >>> import metabostat as ms
        >>> study = ms.datasets.simulate_design(n_replicates=2, n_features=40)
        >>> result = ms.analyse_design(study, "strain", "dose", n_splits=4, n_permutations=19)
        >>> ax = ms.plot.asca_scores(result, "strain")
    """
    style.require(result, DesignResult, ASCA)
    asca = result if isinstance(result, ASCA) else result.asca
    style.require_parts(asca, "scores_")
    factor, ax = style.choose("effect", factor, asca.features_), style.axes(ax)
    title = f"ASCA, {style.text(factor)}"
    if factor not in asca.scores_:
        return style.nothing(ax, title, "This effect cannot be estimated.")
    scores, levels = asca.scores_[factor], asca.levels_of(factor)
    labels = [f"Component {i} ({share:.0%} of the effect)" for i, share in enumerate(asca.explained_[factor], start=1)]
    if scores.shape[1] > 1:
        y = scores.iloc[:, 1]
    else:
        y = levels.cat.codes + style.jitter(len(scores), 0.5)
        ax.set_yticks([])
        labels = [labels[0], ""]
    style.points_by_level(ax, scores.iloc[:, 0], y, levels, ellipses=scores.shape[1] > 1)
    return style.finish(ax, f"{title}: {asca.table_.loc[factor, 'share']:.0%} of the variation", *labels[:2])
