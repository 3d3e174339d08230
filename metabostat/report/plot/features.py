"""Figures of which features were selected, and how they differ."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from matplotlib.ticker import FormatStrFormatter, LogLocator, NullFormatter, PercentFormatter
from matplotlib_venn import venn3
from matplotlib_venn.layout.venn3 import DefaultLayoutAlgorithm

from metabostat.arms.builtin import CONSENSUS_OF
from metabostat.core.names import display_names
from metabostat.report.plot import style
from metabostat.report.plot.performance import final_step_of
from metabostat.report.plot.volcanoes import volcano, volcano_of_tests
from metabostat.report.profiles import Profiles, profiles_of
from metabostat.report.wording import method_name
from metabostat.workflows.compare.result import Comparison
from metabostat.workflows.design.result import DesignResult


@volcano.register
def _volcano(result: Comparison, term: str | None = None, *, n_labels: int = 6, ax: Axes | None = None) -> Axes:
    names = display_names(result.study.features)
    return volcano_of_tests(
        result.univariate, names, result.groups.levels, result.settings["fdr"], n_labels=n_labels, ax=ax
    )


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


@profiles_of.register
def _profiles(result: Comparison, factor: str | None = None) -> Profiles:
    levels = result.groups.labels.astype(pd.CategoricalDtype(result.groups.levels)).rename(result.groups.column)
    remarks = result.markers["q"].map("q = {:.2g}".format)
    return Profiles(result.values[result.markers.index], levels, result.scale, result.study.features, remarks=remarks)


@profiles_of.register
def _design_profiles(result: DesignResult, factor: str | None = None) -> Profiles:
    factor = style.choose("factor", factor, result.factors.columns)
    vip = result.vip[factor].sort_values(ascending=False)
    others, remarks = result.factors.drop(columns=factor), vip.map("VIP {:.2f}".format)
    return Profiles(
        result.values[vip.index], result.factors[factor], result.scale, result.study.features, others, remarks
    )
