"""Figures of a panel, of its evaluation on a new cohort, and of the plan of a next study."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from metabostat.core.errors import InputError
from metabostat.core.names import display_names
from metabostat.report.plot import style
from metabostat.report.profiles import Profiles, profiles_of
from metabostat.workflows.panel.evaluation import Evaluation
from metabostat.workflows.panel.model import LockedSurvival
from metabostat.workflows.panel.result import LockedPanel, Panel
from metabostat.workflows.planning import Plan

_MOST_BARS = 20
_POINT_SIZE = 20
_HELD_OUT_POINT_SIZE = 12
_SQUARE = (-0.02, 1.02)
_NO_CALLS = "A survival panel makes no calls. Draw its risk groups with ms.plot.kaplan_meier."


@profiles_of.register
def _panel_profiles(result: Panel, factor: str | None = None) -> Profiles:
    ranked = (
        pd.Index(result.features).append(result.frequency.index).unique().intersection(result.values.columns, False)
    )
    remarks = result.frequency.map("chosen in {:.0%} of folds".format)
    return Profiles(
        result.values[ranked], result.outcome.observed, result.scale, result.study.features, remarks=remarks
    )


def panel_size(result: LockedPanel, *, ax: Axes | None = None) -> Axes:
    """The held-out AUC, or C-index, of the panel of each size, with its 95% interval.

    Returns:
        The axes.

    Examples:
        >>> import metabostat as ms
        >>> study = ms.datasets.simulate_study(n_features=20)
        >>> panel = ms.build_panel(study, "group", max_features=3, n_folds=3, n_repeats=1, n_permutations=0)
        >>> ax = ms.plot.panel_size(panel)
    """
    style.require(result, LockedPanel)
    ax, curve, size = style.axes(ax), result.curve, len(result.features)
    measure, title = result.model.measure
    style.band(ax, curve, style.colour(0))
    ax.plot(curve[measure], "o-", color=style.colour(0), label="Held out")
    ax.plot(curve[f"{measure}_smoothed"], ":", color=style.ink(), label="Smoothed")
    ax.axvline(size, color=style.colour(1), linewidth=1, label="Chosen size")
    if f"{measure}_clinical" in result.performance.index:
        alone = result.performance.loc[f"{measure}_clinical", "estimate"]
        ax.axhline(alone, color=style.colour(2), linewidth=1.2, label="Clinical alone")
    ax.axhline(0.5, **style.GUIDE)
    ax.set_ylim(top=1.01)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return style.finish(ax, f"{title} against the size of the panel", "Features", title)


def panel_frequency(result: Panel, *, ax: Axes | None = None) -> Axes:
    """How often the folds chose each feature, beside the favourite of shuffled labels.

    Returns:
        The axes.

    Examples:
        >>> import metabostat as ms
        >>> study = ms.datasets.simulate_study(n_features=20)
        >>> panel = ms.build_panel(study, "group", max_features=3, n_folds=3, n_repeats=1, n_permutations=0)
        >>> ms.plot.panel_frequency(panel).get_xlabel()
        'Share of the folds'
    """
    style.require(result, Panel)
    frequency = result.frequency
    often = frequency.index[frequency > 0][:_MOST_BARS]
    shown = frequency[frequency.index.isin([*often, *result.features])]
    ax = style.axes(ax)
    colours = [style.colour(0) if feature in result.features else style.PALE for feature in shown.index]
    style.ranked_bars(ax, shown.rename(display_names(result.study.features)), colours)
    style.swatches(ax, ["In the panel"], [style.colour(0)])
    if pd.notna(result.shuffled_frequency):
        ax.axvline(result.shuffled_frequency, label="Best when shuffled", **style.GUIDE | {"zorder": 3})
    ax.set_xlim(0, 1.02)
    style.percent(ax.xaxis)
    return style.finish(ax, "How often each was chosen", "Share of the folds")


def panel_scores(result: Panel | Evaluation, *, ax: Axes | None = None) -> Axes:
    """The calls that the sensitivity and specificity count, by group, held out or in a new cohort.

    Each fold has its own cut-off, so a held-out sample has a point for each repeat, measured from that cut-off. Its
    area shows its weight.

    Returns:
        The axes.

    Examples:
        >>> import metabostat as ms
        >>> study = ms.datasets.simulate_study(n_features=20)
        >>> panel = ms.build_panel(study, "group", max_features=3, n_folds=3, n_repeats=1, n_permutations=0)
        >>> ms.plot.panel_scores(panel).get_xlabel()
        'group'
    """
    style.require(result, Panel, Evaluation)
    if result.groups is None:
        raise InputError(_NO_CALLS)
    ax, table, case = style.axes(ax), result.predictions, style.text(result.groups.case)
    if isinstance(result, Panel):
        heights, cutoff, measures = result.margins, 0.0, result.performance
        sizes = _HELD_OUT_POINT_SIZE * table["weight"] / table["weight"].max()
        title, label = "Held-out calls", f"Log odds of {case}, above the cut-off"
    else:
        heights, cutoff, measures = table[["probability"]], result.model.cutoff, result.table
        sizes = pd.Series(_POINT_SIZE, table.index)
        title, label = "Probabilities in the new cohort", f"P({case})"
        ax.set_ylim(-0.03, 1.03)
    for i, level in enumerate(result.groups.levels):
        members = table["group"] == level
        own = heights[members].stack().droplevel(1)
        points = style.points(ax, i + style.jitter(len(own), 0.5), own, style.colour(i), style.MARKERS[i])
        points.set_sizes(sizes[own.index].to_numpy())
    ax.axhline(cutoff, label="Cut-off", **style.GUIDE)
    rates = zip(style.texts(result.groups.levels), ("specificity", "sensitivity"), strict=True)
    ax.set_xticks([0, 1], [f"{level}\n{rate} {measures.loc[rate, 'estimate']:.0%}" for level, rate in rates])
    ax.set_xlim(-0.6, 1.6)
    return style.finish(ax, title, style.text(result.groups.column), label)


def panel_roc(result: Evaluation, *, ax: Axes | None = None) -> Axes:
    """The ROC curve on a new cohort, with the locked cut-off and its 95% intervals.

    Returns:
        The axes.

    Examples:
        >>> import metabostat as ms
        >>> both = ms.datasets.simulate_study(n_features=20)
        >>> first, second = (both.subset(both.samples["batch"] == batch) for batch in ("B1", "B2"))
        >>> panel = ms.build_panel(first, "group", max_features=3, n_folds=3, n_repeats=1, n_permutations=0)
        >>> checked = panel.evaluate(second, "group", align="qc")
        >>> ms.plot.panel_roc(checked).get_ylabel()
        'Sensitivity'
    """
    style.require(result, Evaluation)
    if result.roc is None:
        raise InputError(_NO_CALLS)
    ax, x, y = style.axes(ax), 1 - result.specificity, result.sensitivity
    ax.plot(result.roc["false_positive_rate"], result.roc["true_positive_rate"], color=style.colour(0))
    ax.plot([1 - result.specificity_high, 1 - result.specificity_low], [y, y], color=style.colour(1), linewidth=1)
    ax.plot([x, x], [result.sensitivity_low, result.sensitivity_high], color=style.colour(1), linewidth=1)
    ax.plot(x, y, "o", color=style.colour(1), label="Locked cut-off")
    ax.plot([0, 1], [0, 1], **style.GUIDE)
    ax.set(xlim=_SQUARE, ylim=_SQUARE)
    low, high = result.auc_interval
    title = f"AUC {result.auc:.2f} (score interval {low:.2f} to {high:.2f})"
    return style.finish(ax, title, "1 − specificity", "Sensitivity")


def calibration(result: Evaluation, *, ax: Axes | None = None) -> Axes:
    """The share of cases at each level of stated probability, or of events at each level of risk, with 95% intervals.

    Returns:
        The axes.

    Examples:
        >>> import metabostat as ms
        >>> both = ms.datasets.simulate_study(n_features=20)
        >>> first, second = (both.subset(both.samples["batch"] == batch) for batch in ("B1", "B2"))
        >>> panel = ms.build_panel(first, "group", max_features=3, n_folds=3, n_repeats=1, n_permutations=0)
        >>> checked = panel.evaluate(second, "group", align="qc")
        >>> ms.plot.calibration(checked).get_xlabel()
        'Stated probability'
    """
    style.require(result, Evaluation)
    ax, bins = style.axes(ax), result.calibration
    ax.vlines(bins["predicted"], bins["low"], bins["high"], color=style.colour(0), linewidth=1)
    ax.plot(bins["predicted"], bins["observed"], "o", color=style.colour(0))
    ax.plot([0, 1], [0, 1], **style.GUIDE)
    if isinstance(result.model.outcome, LockedSurvival):
        top = 1.05 * bins[["predicted", "observed", "high"]].max(axis=None)
        ax.set(xlim=(-0.02 * top, top), ylim=(-0.02 * top, top))
        style.percent(ax.xaxis, ax.yaxis)
        title = f"Calibration at a horizon of {result.model.outcome.horizon:g}"
        return style.finish(ax, title, "Stated risk", "Observed risk (Kaplan-Meier)")
    ax.set(xlim=_SQUARE, ylim=_SQUARE)
    known = {"slope": result.calibration_slope, "intercept": result.calibration_intercept}
    title = ", ".join(["Calibration", *(f"{name} {value:z.2f}" for name, value in known.items() if pd.notna(value))])
    return style.finish(ax, title, "Stated probability", "Observed share of cases")


def decision_curve(result: Evaluation, *, ax: Axes | None = None) -> Axes:
    """The net benefit of acting on the panel, on everyone and on no one, at each threshold.

    Returns:
        The axes.

    Examples:
        >>> import metabostat as ms
        >>> both = ms.datasets.simulate_study(n_features=20)
        >>> first, second = (both.subset(both.samples["batch"] == batch) for batch in ("B1", "B2"))
        >>> panel = ms.build_panel(first, "group", max_features=3, n_folds=3, n_repeats=1, n_permutations=0)
        >>> checked = panel.evaluate(second, "group", align="qc")
        >>> ax = ms.plot.decision_curve(checked)
    """
    style.require(result, Evaluation)
    if result.decision_curve is None:
        raise InputError(_NO_CALLS)
    ax, curves = style.axes(ax), result.decision_curve
    looks = {
        "panel": ("Panel", style.colour(0), "-"),
        "clinical": ("Clinical alone", style.colour(2), "-."),
        "treat_all": ("Everyone", style.GREY, "--"),
        "treat_none": ("No one", style.ink(), ":"),
    }
    for name, curve in curves.items():
        label, colour, line = looks[str(name)]
        ax.plot(curve, line, color=colour, label=label)
    top = max(curves.max().max(), 0.01)
    ax.set(xlim=(0, 1), ylim=(-0.2 * top, 1.1 * top))
    return style.finish(ax, "Decision curve", "Probability from which one would act", "Net benefit")


def power(result: Plan, *, ax: Axes | None = None) -> Axes:
    """Power against the size of the next study, with the likely range that the pilot leaves.

    Returns:
        The axes.

    Examples:
        >>> import metabostat as ms
        >>> plan = ms.plan_study(ms.datasets.simulate_study(15, 15, n_features=40), "group")
        >>> ms.plot.power(plan).get_xlabel()
        'Size of each group'
    """
    style.require(result, Plan)
    ax, curve = style.axes(ax), result.curve
    style.band(ax, curve, style.colour(0))
    ax.plot(curve["power"], color=style.colour(0))
    ax.axhline(result.settings["power"], **style.GUIDE)
    if (n := result.n_per_group) is not None:
        ax.plot(n, curve.loc[n, "power"], "o", color=style.colour(1), label=f"{n} per group")
    style.log_axis(ax, "x", curve.index[-1] / curve.index[0])
    ax.set_ylim(*_SQUARE)
    style.percent(ax.yaxis)
    title = f"Power at an FDR of {100 * result.settings['fdr']:g}%"
    title = title if result.evidence else f"{title}, for an assumed 0.5 SD"
    return style.finish(ax, title, "Size of each group", "Share of the changed features found")


def winners_curse(result: Plan, *, ax: Axes | None = None) -> Axes:
    """Each feature's effect in the pilot, against the true effect that is expected.

    Returns:
        The axes.

    Examples:
        >>> import metabostat as ms
        >>> plan = ms.plan_study(ms.datasets.simulate_study(15, 15, n_features=40), "group")
        >>> ms.plot.winners_curse(plan).get_ylabel()
        'Expected (SDs)'
    """
    style.require(result, Plan)
    ax, effects = style.axes(ax), result.effects
    style.points(ax, effects["observed"], effects["expected"], style.colour(0), size=12)
    ax.axline((0, 0), slope=1, **style.GUIDE)
    ax.set_ylim(ax.get_xlim())
    return style.finish(ax, "Effects before and after shrinking", "In the pilot (SDs)", "Expected (SDs)")
