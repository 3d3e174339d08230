"""Figures of how well the methods of a comparison predict."""

import numpy as np
from matplotlib.axes import Axes

from metabostat.report.plot import style
from metabostat.report.wording import method_name, p_value
from metabostat.workflows.compare.result import Comparison


def opls_scores(result: Comparison, method: str = "opls_uv", *, ax: Axes | None = None) -> Axes:
    """Each sample's score from models that never saw it, by group, with Q² and the permutation p.

    Scores are on the scale of the prediction: 0 stands for the reference group and 1 for the case.
    """
    style.require(result, Comparison)
    row, ax = result.summary.loc[style.choose("method", method, result.validation)], style.axes(ax)
    for i, level in enumerate(result.groups.levels):
        scores = result.predictions.loc[result.predictions["group"] == level, method]
        style.points(ax, i + style.jitter(len(scores), 0.5), scores, style.PALETTE[i], style.MARKERS[i])
    ax.axhline(0.5, **style.GUIDE)
    ax.set_xticks([0, 1], style.texts(result.groups.levels, 26))
    ax.set(xlim=(-0.6, 1.6), ylim=(min(ax.get_ylim()[0], -0.05), max(ax.get_ylim()[1], 1.05)))
    title = f"{style.text(method_name(method))}: Q² = {row['q2']:z.2f}, {p_value(row['p'])}"
    return style.finish(ax, title, style.text(result.groups.column, 50), "Held-out score (0 reference, 1 case)")


def q2(result: Comparison, *, ax: Axes | None = None) -> Axes:
    """Each method's held-out Q² (± SD over repeats), beside the apparent Q² of the published recipe."""
    style.require(result, Comparison)
    ax, summary = style.axes(ax), result.summary
    rows = np.arange(len(summary))
    held_out = ax.errorbar(summary["q2"], rows, xerr=summary["q2_sd"].fillna(0), fmt="o", color=style.BLUE, zorder=3)
    (apparent,) = ax.plot(summary["q2_apparent"], rows, "D", color=style.RED, markerfacecolor="none")
    ax.axvline(0, **style.GUIDE)
    ax.set_yticks(rows, [style.text(method_name(arm)) for arm in summary.index])
    ax.set(ylim=(len(rows) - 0.5, -0.5), xlim=(min(ax.get_xlim()[0], -0.05), 1))
    ax.grid(axis="y", color="#e6e6e6")
    style.legend(ax, [(held_out[0], "Held out"), (apparent, "Apparent")])
    return style.finish(ax, "Prediction by each method", "Q²")


def permutation_null(result: Comparison, method: str = "opls_uv", *, ax: Axes | None = None) -> Axes:
    """The Q² of the whole procedure on shuffled labels, and on the real ones with the same folds."""
    style.require(result, Comparison)
    checked = result.validation[style.choose("method", method, result.validation)]
    name = style.text(method_name(method))
    return null_histogram(style.axes(ax), checked.null, checked.q2_tested, checked.p, name, "Held-out Q²")


def null_histogram(ax: Axes, null: np.ndarray, observed: float, p: float, name: str, measure: str) -> Axes:
    """A permutation test's statistic under shuffling, and as observed."""
    null = null[np.isfinite(null)]
    if not len(null):
        return style.nothing(ax, name, "No permutation test was run.")
    ax.hist(null, np.histogram_bin_edges([*null, observed], 41).tolist(), color=style.PALE)
    line = ax.axvline(observed, color=style.RED, linewidth=2)
    ax.locator_params(axis="y", integer=True)
    style.legend(ax, [(ax.patches[-1], f"{len(null)} shuffles"), (line, "Real labels")])
    return style.finish(ax, f"{name}: {p_value(p)}", measure, "Shuffles")


def roc(result: Comparison, method: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Held-out ROC curves, averaged over folds: of all methods, or of one with its 95% band."""
    style.require(result, Comparison)
    ax, entries = style.axes(ax), []
    arms = list(result.validation) if method is None else [style.choose("method", method, result.validation)]
    for i, (arm, colour) in enumerate(zip(arms, style.colours(len(arms)), strict=True)):
        curve, dashes = result.validation[arm].roc.curve, ("-", "--", "-.")[i % 3]
        (line,) = ax.plot([0, *curve.index], [0, *curve["true_positive_rate"]], color=colour, linestyle=dashes)
        entries.append((line, f"{style.text(method_name(arm), 24)} ({result.summary.loc[arm, 'auc']:.2f})"))
        if method is not None:
            ax.fill_between(curve.index, curve["low"], curve["high"], color=colour, alpha=0.15, linewidth=0)
    ax.plot([0, 1], [0, 1], **style.GUIDE)
    style.legend(ax, entries)
    return style.finish(ax, "Held-out ROC (AUC)", "False-positive rate", "True-positive rate")
