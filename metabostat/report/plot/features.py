"""Figures of which features were selected, and how they differ."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from matplotlib.ticker import FormatStrFormatter, LogLocator, NullFormatter, PercentFormatter
from matplotlib_venn import venn3
from matplotlib_venn.layout.venn3 import DefaultLayoutAlgorithm

from metabostat.arms.builtin import CONSENSUS_OF
from metabostat.report.plot import style
from metabostat.report.plot.performance import final_step_of
from metabostat.report.wording import method_name
from metabostat.workflows.compare.result import Comparison
from metabostat.workflows.design.result import DesignResult


def volcano(result: Comparison, *, n_labels: int = 6, ax: Axes | None = None) -> Axes:
    """The battery's p against the fold change; or against the effect size, where fold changes are withheld."""
    style.require(result, Comparison)
    ax, table, fdr = style.axes(ax), result.univariate, result.settings["fdr"]
    has_folds = table["log2_fold_change"].notna().any()
    x, y = table["log2_fold_change" if has_folds else "effect_size"], -np.log10(table["p"].clip(lower=1e-300))
    hits = table["q"] < fdr
    entries = _by_direction(ax, result, x, y, hits, f"q ≥ {fdr:g}")
    ax.axvline(0, **style.GUIDE)
    reach = max(np.abs(ax.get_xlim()))
    ax.set(xlim=(-reach, reach), ylim=(0, 1.1 * ax.get_ylim()[1]))
    style.name_points(ax, x, y, y[hits].nlargest(n_labels).index)
    style.legend(ax, entries)
    reference, case = style.texts(result.groups.levels, 18)
    measure = "log₂ fold change" if has_folds else "Effect size"
    title = f"{hits.sum()} of {len(table)} features have q < {fdr:g}"
    return style.finish(ax, title, f"{measure}, {case} over {reference}", "−log₁₀ p")


def _by_direction(ax: Axes, result: Comparison, x: pd.Series, y: pd.Series, marked: pd.Series, rest: str) -> list:
    size, higher_in = 18 if len(x) < 2000 else 9, result.univariate["higher_in"][x.index]
    plain = ~(marked & higher_in.isin(result.groups.levels))
    entries = [(style.points(ax, x[plain], y[plain], style.PALE, size=size), rest)]
    labels = style.texts(result.groups.levels, 18)
    for i, level in enumerate(result.groups.levels):
        if (rows := marked & (higher_in == level)).any():
            drawn = style.points(
                ax, x[rows], y[rows], style.PALETTE[i], style.MARKERS[i], 1.2 * size if rows.sum() > 100 else 26
            )
            entries.append((drawn, f"Higher in {labels[i]}"))
    return entries


def s_plot(result: Comparison, method: str = "opls_pareto", *, n_labels: int = 5, ax: Axes | None = None) -> Axes:
    """Each feature's covariance and correlation with the predictive score. Under UV scaling the S is a line."""
    style.require(result, Comparison)
    model, ax = final_step_of(result, method), style.axes(ax)
    title = f"S-plot ({style.text(method_name(method))})"
    if not hasattr(model, "s_plot_"):
        return style.nothing(ax, title, "This method has no OPLS-DA model.")
    x, y = model.s_plot_["covariance"], model.s_plot_["correlation"]
    consensus = result.markers["consensus"][x.index]
    entries = _by_direction(ax, result, x, y, consensus, "Not in consensus")
    ax.axhline(0, **style.GUIDE)
    ax.axvline(0, **style.GUIDE)
    ax.set_ylim(-1.05, 1.05)
    style.name_points(ax, x, y, x[consensus].abs().nlargest(n_labels).index)
    style.legend(ax, entries)
    return style.finish(ax, title, "Covariance with the predictive score", "Correlation")


def venn(result: Comparison, methods: tuple[str, str, str] = CONSENSUS_OF, *, ax: Axes | None = None) -> Axes:
    """How many features three methods share. By default they are those of the consensus. Areas are not to scale."""
    style.require(result, Comparison)
    ax, selected = style.axes(ax), result.selected
    sets = [set(selected.index[selected[style.choose("method", arm, selected.columns)]]) for arm in methods]
    labels = [f"{style.text(method_name(arm), 22)}\n({len(each)})" for arm, each in zip(methods, sets, strict=True)]
    layout = DefaultLayoutAlgorithm(fixed_subset_sizes=(1,) * 7)
    diagram = venn3(sets, labels, (style.SKY, style.ORANGE, style.GREEN), 0.4, ax=ax, layout_algorithm=layout)
    for label in diagram.set_labels:
        label.set(fontsize=9, multialignment="center")
    diagram.get_label_by_id("111").set(fontweight="bold", fontsize=12)
    return style.finish(ax, "Features selected")


def lasso_path(result: Comparison, *, n_labels: int = 6, ax: Axes | None = None) -> Axes:
    """The LASSO's standardised coefficients as the penalty falls to the chosen one, with the largest named."""
    style.require(result, Comparison)
    model, ax, title = final_step_of(result, "lasso"), style.axes(ax), "LASSO path"
    if model is None or model.path_.empty:
        return style.nothing(ax, title, "At the chosen penalty the LASSO selects no feature.")
    path = model.path_
    if len(path) < 2:
        return style.nothing(ax, title, "The model was fitted at one penalty only.")
    final = path.iloc[-1].abs()
    named = final[final > 0].nlargest(n_labels).index
    rest = path.drop(columns=named)
    if rest.shape[1]:
        ax.plot(path.index, rest.to_numpy(), color=style.PALE, linewidth=0.7, rasterized=rest.shape[1] > 300)
    entries = [
        (ax.plot(path.index, path[name], color=colour, linewidth=1.6)[0], label)
        for name, label, colour in zip(named, style.texts(named, 27), style.colours(len(named)), strict=True)
    ]
    ax.axvline(model.penalty_, **style.GUIDE)
    ax.set_xscale("log")
    ax.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), major_formatter=FormatStrFormatter("%.3g"))
    ax.xaxis.set_minor_formatter(NullFormatter())
    ax.invert_xaxis()
    style.legend(ax, entries)
    return style.finish(ax, f"{title}, to λ = {model.penalty_:.3g}", "Penalty λ", "Standardised coefficient")


def selection_frequency(result: Comparison, *, n_features: int = 15, ax: Axes | None = None) -> Axes:
    """The features that the LASSO selects most often in bootstrap resamples."""
    style.require(result, Comparison)
    ax, title = style.axes(ax, max(style.HEIGHT, 0.2 * n_features + 0.9)), "LASSO bootstrap"
    frequency = result.markers["lasso_frequency"].dropna()
    if not frequency.any():
        reason = "No resample selected a feature." if len(frequency) else "No bootstrap was run."
        return style.nothing(ax, title, reason)
    top = frequency[frequency > 0].nlargest(n_features)
    style.ranked_bars(ax, top, np.where(result.markers["consensus"][top.index], style.BLUE, style.PALE))
    ax.set_xlim(0, 1)
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    style.legend(ax, [(Patch(color=style.BLUE), "Consensus"), (Patch(color=style.PALE), "Other")])
    return style.finish(ax, title, f"Share of {result.settings['n_bootstraps']} resamples")


def box_plot(
    result: Comparison | DesignResult, feature: str | None = None, factor: str | None = None, *, ax: Axes | None = None
) -> Axes:
    """One feature's observed values, by group or by cell of a design.

    Args:
        result: From `compare_methods` or `analyse_design`.
        feature: Left out, the best supported marker, or the factor's highest VIP.
        factor: For a design, the factor that colours the boxes; the others group them. Left out, the first.
        ax: Where to draw.
    """
    style.require(result, Comparison, DesignResult)
    ax = style.axes(ax, 3.2 if isinstance(result, Comparison) else style.HEIGHT)
    if isinstance(result, Comparison):
        feature = style.choose("feature", feature, result.markers.index)
        levels = result.groups.labels.astype(pd.CategoricalDtype(result.groups.levels))
        x = _boxes(ax, result.values[feature], levels.rename(result.groups.column), pd.DataFrame())
        figure = f"q = {result.markers.loc[feature, 'q']:.2g}"
    else:
        factor = style.choose("factor", factor, result.factors.columns)
        feature = style.choose("feature", feature, result.vip[factor].sort_values(ascending=False).index)
        x = _boxes(ax, result.values[feature], result.factors[factor], result.factors.drop(columns=factor))
        figure = f"VIP {result.vip.loc[feature, factor]:.2f}"
    return style.finish(ax, f"{style.text(feature, 38)} ({figure})", x, style.intensity_label(result.scale))


def _boxes(ax: Axes, values: pd.Series, levels: pd.Series, others: pd.DataFrame) -> str:
    """A box per level, in a cluster for each combination of the other factors. Returns the label of the x axis."""
    names = levels.cat.categories
    palette, cells, ticks = style.colours(len(names), bool(levels.cat.ordered)), [], {}
    short = {name: style.texts(others[name].cat.categories, max(26 // others.shape[1], 10)) for name in others}
    clusters = values.groupby([others[name].cat.codes for name in others]) if others.shape[1] else [((), values)]
    for i, (key, part) in enumerate(clusters):
        start = i * (len(names) + 1)
        if i % 2:
            ax.axvspan(start - 1, start + len(names), color="#f2f2f2", linewidth=0, zorder=0)
        ticks[start + (len(names) - 1) / 2] = " / ".join(
            short[name][code] for name, code in zip(others, key, strict=True)
        )
        for code, cell in part.dropna().groupby(levels.cat.codes):
            cells.append((start + code, cell, palette[code]))
    at, groups, fills = zip(*cells, strict=True)
    lines = {"linewidth": 0.7, "color": style.INK}
    parts: dict[str, Any] = {"medianprops": lines, "whiskerprops": lines, "showfliers": False, "showcaps": False}
    drawn = ax.boxplot(groups, positions=at, widths=0.7, patch_artist=True, manage_ticks=False, **parts)
    for box, colour in zip(drawn["boxes"], fills, strict=True):
        box.set(facecolor=(colour, 0.35), edgecolor=colour, linewidth=0.8)
    x = np.concatenate([position + style.jitter(len(cell), 0.45) for position, cell, _ in cells])
    dots = np.repeat(fills, [len(cell) for cell in groups])
    ax.scatter(x, np.concatenate(groups), s=12 if len(cells) < 9 else 5, c=dots, linewidths=0, zorder=3)
    ax.set_xlim(-0.8, len(ticks) * (len(names) + 1) - 1.2)
    if not others.shape[1]:
        style.category_ticks(ax, range(len(names)), style.texts(names, 25))
        return style.text(levels.name, 50)
    drop = style.category_ticks(ax, ticks, list(ticks.values())) + 18
    entries = [(Patch(color=colour), label) for label, colour in zip(style.texts(names, 27), palette, strict=True)]
    style.legend(ax, entries, f"Colour shows {style.text(levels.name)}", drop + 3)
    return " / ".join(style.text(name, 18) for name in others)
