"""Figures of how well held-out samples are predicted, in a comparison of methods or in one model's validation."""

from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from metabostat.arms.base import titles_of
from metabostat.core.errors import InputError
from metabostat.featurewise.survival import SurvivalTimes
from metabostat.report.plot import style
from metabostat.report.plot.values import draw_matrix
from metabostat.report.wording import natural_order, p_value
from metabostat.resampling.validation import Validation
from metabostat.workflows.compare.result import Comparison
from metabostat.workflows.design.result import DesignResult
from metabostat.workflows.panel.evaluation import Evaluation
from metabostat.workflows.panel.result import Panel

Validated = Comparison | Validation
_DASHES = ("-", "--", "-.")
_FEWEST_AT_RISK = 5
_RISK_GROUP_LOOKS = {"low": (0, "-"), "middle": (2, "--"), "high": (1, "-.")}


def _validation(result: Validated, method: str | None) -> tuple[Validation, str]:
    """One model's validation, and its name for a title. Of a comparison, the named method or else the first voter."""
    style.require(result, Comparison, Validation)
    if isinstance(result, Validation):
        return result, "Held out"
    method = style.choose("method", result.voters[0] if method is None else method, result.validation)
    return result.validation[method], style.text(titles_of(result.arms)[method])


def _with_score(name: str, checked: Validation) -> str:
    return f"{name}: {checked.metric.title} = {checked.score:z.2f}, {p_value(checked.p)}"


def _outcome_name(result: Validated) -> str:
    return style.text(result.observed.name) if isinstance(result, Comparison) else ""


def opls_scores(result: Validated, method: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Each sample's score from models that never saw it, by group, with Q² and the permutation p.

    With two groups, 0 stands for the reference and 1 for the case. With several, each sample has its score for its
    own group. For a quantity, the figure is that of `predicted`.

    Args:
        result: From `compare_methods` or `validate`.
        method: Which of a comparison's methods. Left out, the first voter.
        ax: Where to draw.

    Returns:
        The axes.

    Examples:
        >>> import metabostat as ms
        >>> study = ms.prepare(ms.datasets.simulate_study(n_features=30)).processed
        >>> groups = study.samples["group"]
        >>> checked = ms.validate(ms.PLSDA(1), study.intensities, groups, n_permutations=0, n_repeats=1)
        >>> ms.plot.opls_scores(checked).get_ylabel()
        'Held-out score (0 = case, 1 = control)'
    """
    checked, name = _validation(result, method)
    if checked.confusion is None:
        return predicted(result, method, ax=ax)
    ax, classes, table = style.axes(ax), natural_order(checked.confusion.index), checked.predictions
    has_two = len(classes) == 2
    for i, (level, colour) in enumerate(zip(classes, style.colours(len(classes)), strict=True)):
        scores = table.loc[table["observed"] == level, "predicted" if has_two else f"predicted_{level}"]
        shape, size = style.MARKERS[i % len(style.MARKERS)], style.point_size(len(table))
        style.points(ax, i + style.jitter(len(scores), 0.5), scores, colour, shape, size)
    ax.axhline(1 / len(classes), **style.GUIDE)
    style.category_ticks(ax, range(len(classes)), style.texts(classes))
    ax.set(xlim=(-0.6, len(classes) - 0.4), ylim=(min(ax.get_ylim()[0], -0.05), max(ax.get_ylim()[1], 1.05)))
    ends = "(0 = {}, 1 = {})".format(*style.texts(classes)) if has_two else "for its own group"
    return style.finish(ax, _with_score(name, checked), _outcome_name(result), f"Held-out score {ends}")


def predicted(result: Validated, method: str | None = None, *, response: int = 0, ax: Axes | None = None) -> Axes:
    """A quantity as predicted by models that never saw the sample, against its observed value.

    Args:
        result: From `compare_methods` or `validate`. For groups, the figure is that of `opls_scores`.
        method: Which of a comparison's methods. Left out, the first voter.
        response: The position of the quantity, if several were predicted.
        ax: Where to draw.

    Returns:
        The axes.

    Examples:
        >>> import metabostat as ms
        >>> study = ms.prepare(ms.datasets.simulate_study(n_features=30)).processed
        >>> X, y = study.intensities, study.features["mz"] @ study.intensities.T
        >>> checked = ms.validate(ms.PLS(2), X, y, n_permutations=0, n_repeats=1)
        >>> ms.plot.predicted(checked).get_ylabel()
        'Predicted value'
    """
    checked, name = _validation(result, method)
    if checked.confusion is not None:
        return opls_scores(result, method, ax=ax)
    n_responses = checked.predictions.shape[1] // 2
    if response not in range(n_responses):
        raise InputError(f"response must be from 0 to {n_responses - 1}; got {response!r}.")
    ax, (observed, found) = style.axes(ax), (checked.predictions.iloc[:, at + response] for at in (0, n_responses))
    style.points(ax, observed, found, style.colour(0), size=style.point_size(len(found)))
    ends = [min(observed.min(), found.min()), max(observed.max(), found.max())]
    ax.plot(ends, ends, **style.GUIDE)
    what = _outcome_name(result) or ("value" if n_responses == 1 else f"response {response}")
    return style.finish(ax, _with_score(name, checked), f"Observed {what}", f"Predicted {what}")


def q2(result: Validated, *, ax: Axes | None = None) -> Axes:
    """Each method's held-out Q² (± SD over repeats), beside its apparent Q² if it has one.

    Returns:
        The axes.

    Examples:
        >>> import metabostat as ms
        >>> study = ms.datasets.simulate_study(n_features=30)
        >>> result = ms.compare_methods(study, "group", arms=["opls_uv"], n_permutations=0, n_repeats=1)
        >>> ms.plot.q2(result).get_xlabel()
        'Q²'
    """
    style.require(result, Comparison, Validation)
    if isinstance(result, Comparison):
        metric, summary = result.outcome.metric, result.summary.rename(index=titles_of(result.arms))
    else:
        metric, summary = result.metric, pd.DataFrame(result.scores | {"q2_apparent": np.nan}, ["The model"])
    ax, rows = style.axes(ax), np.arange(len(summary))
    sd = summary[f"{metric.name}_sd"].fillna(0)
    held_out = ax.errorbar(summary[metric.name], rows, xerr=sd, fmt="o", color=style.colour(0), zorder=3)
    held_out[0].set_label("Held out")
    if summary["q2_apparent"].notna().any():
        ax.plot(summary["q2_apparent"], rows, "D", color=style.colour(1), markerfacecolor="none", label="Apparent")
    ax.axvline(metric.chance, **style.GUIDE)
    style.name_rows(ax, style.texts(summary.index), rows)
    ax.set(ylim=(len(rows) - 0.5, -0.5), xlim=(min(ax.get_xlim()[0], -0.05), 1.02))
    ax.grid(axis="y", color=style.PALE, alpha=0.4)
    return style.finish(ax, "Prediction by each method", metric.title)


def permutation_null(result: Validated, method: str | None = None, *, ax: Axes | None = None) -> Axes:
    """The Q² of the whole procedure on shuffled labels, and on the real ones with the same folds.

    Returns:
        The axes.

    Examples:
        >>> import metabostat as ms
        >>> study = ms.prepare(ms.datasets.simulate_study(n_features=30)).processed
        >>> groups = study.samples["group"]
        >>> checked = ms.validate(ms.PLSDA(1), study.intensities, groups, n_permutations=19, n_repeats=1)
        >>> ms.plot.permutation_null(checked).get_xlabel()
        'Held-out Q²'
    """
    checked, name = _validation(result, method)
    ax, null = style.axes(ax), checked.null[np.isfinite(checked.null)]
    if not len(null):
        return style.nothing(ax, name, "No permutation test was run.")
    edges = np.histogram_bin_edges([*null, checked.tested], 41)
    ax.stairs(*np.histogram(null, edges), fill=True, color=style.PALE, label=f"{len(null)} shuffles")
    ax.axvline(checked.tested, color=style.colour(1), linewidth=2, label="Real labels")
    ax.locator_params(axis="y", integer=True)
    return style.finish(ax, f"{name}: {p_value(checked.p)}", f"Held-out {checked.metric.title}", "Shuffles")


def roc(result: Validated, method: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Held-out ROC curves.

    Args:
        result: From `compare_methods` or `validate`.
        method: One method, whose curve has its 95% band. With several groups there is a curve for each group against
            the rest. Left out, every method for two groups, and the first voter for several.
        ax: Where to draw.

    Returns:
        The axes.

    Examples:
        >>> import metabostat as ms
        >>> study = ms.prepare(ms.datasets.simulate_study(n_features=30)).processed
        >>> groups = study.samples["group"]
        >>> checked = ms.validate(ms.PLSDA(1), study.intensities, groups, n_permutations=0, n_repeats=1)
        >>> ms.plot.roc(checked).get_title()
        'Held-out ROC (AUC)'
    """
    (checked, name), ax = _validation(result, method), style.axes(ax)
    if not checked.rocs:
        return style.nothing(ax, name, "A quantity has no ROC curve. Use ms.plot.predicted.")
    curves, title = checked.rocs, "Held-out ROC (AUC)"
    if len(curves) > 1:
        curves = {level: curves[level] for level in natural_order(list(curves))}
        title = f"{name}: each group's ROC (AUC)"
    elif isinstance(result, Comparison) and method is None:
        curves = {shown: result.validation[arm].roc for arm, shown in titles_of(result.arms).items()}
    else:
        curves = {"The model" if isinstance(result, Validation) else titles_of(result.arms)[str(method)]: checked.roc}
    looks = zip(curves.values(), style.texts(curves), style.colours(len(curves)), cycle(_DASHES), strict=False)
    for each, name, colour, dashes in looks:
        curve, label = each.curve, name if np.isnan(each.auc) else f"{name} ({each.auc:.2f})"
        ax.plot([0, *curve.index], [0, *curve["true_positive_rate"]], dashes, color=colour, label=label)
        if len(curves) == 1:
            style.band(ax, curve, colour)
    ax.plot([0, 1], [0, 1], **style.GUIDE)
    return style.finish(ax, title, "False-positive rate", "True-positive rate")


def confusion(
    result: Validated | DesignResult, factor: str | None = None, given: str | None = None, *, ax: Axes | None = None
) -> Axes:
    """How each true group or level was predicted in held-out samples, in percent of its row.

    Args:
        result: From `compare_methods`, `validate` or `analyse_design`.
        factor: A design's factor, or a comparison's method. Left out, the first factor, or the first voter.
        given: Another factor of a design, for one matrix within each of its levels.
        ax: Where to draw.

    Returns:
        The axes.

    Examples:
        >>> import metabostat as ms
        >>> study = ms.prepare(ms.datasets.simulate_study(n_features=30)).processed
        >>> groups = study.samples["group"]
        >>> checked = ms.validate(ms.PLSDA(1), study.intensities, groups, n_permutations=0, n_repeats=1)
        >>> ms.plot.confusion(checked).get_ylabel()
        'True group'
    """
    if isinstance(result, DesignResult):
        factor = style.choose("factor", factor, result.confusion)
        table, rows = result.confusion[factor], "True level"
        title = f"{style.text(factor)}: {result.summary.loc[factor, 'accuracy']:.0%} right"
        if given is not None:
            given = style.choose("other factor", given, result.factors.columns.drop(factor))
            table, rows = result.conditional_confusion[factor, given], f"{style.text(given)} / true level"
            title = f"{style.text(factor)}, within {style.text(given)}"
        return style.finish(draw_matrix(ax, 100 * table, 100, "{:.0f}"), title, "Predicted level (% of row)", rows)
    checked, name = _validation(result, factor)
    if checked.confusion is None:
        return style.nothing(style.axes(ax), name, "A quantity has no confusion matrix. Use ms.plot.predicted.")
    order = natural_order(checked.confusion.index)
    counts = checked.confusion.loc[order, order]
    ax = draw_matrix(ax, 100 * counts.div(counts.sum(axis=1), axis=0), 100, "{:.0f}")
    title = f"{name}: balanced accuracy {checked.balanced_accuracy:.0%}"
    return style.finish(ax, title, "Predicted group (% of row)", "True group")


def kaplan_meier(result: object, method: str | None = None, *, ax: Axes | None = None) -> Axes:
    """The share without the event in each risk group, held out or in a new cohort, with 95% bands.

    A curve ends where fewer than five remain at risk for an event.

    Args:
        result: A comparison, a panel or its evaluation, of a `Survival` outcome.
        method: A comparison's method. Left out, that with the highest C-index.
        ax: Where to draw.

    Returns:
        The axes.

    Examples:
        >>> import metabostat as ms
        >>> cohort, survival = ms.datasets.simulate_cohort(200, n_features=10), ms.Survival("time", "event")
        >>> result = ms.compare_methods(cohort, outcome=survival, arms="ridge", n_permutations=0, n_repeats=1)
        >>> ms.plot.kaplan_meier(result).get_xlabel()
        'time'
    """
    outcome = getattr(result, "outcome", None)
    if not isinstance(result, Comparison | Panel | Evaluation) or not isinstance(outcome, SurvivalTimes):
        raise InputError(f"This figure needs a survival outcome, which this {type(result).__name__} does not have.")
    if isinstance(result, Comparison):
        method = style.choose("method", method or str(result.summary["c_index"].idxmax()), result.arms)
        curves = result.validation[method].kaplan_meier
        title = f"Held-out risk groups of {style.text(result.arms[method].title)}"
    else:
        curves = result.kaplan_meier
        title = "Held-out risk groups" if isinstance(result, Panel) else "Locked risk groups in the new cohort"
    ax = style.axes(ax)
    for group in curves.index.unique("risk_group"):
        curve, (colour, line) = _while_several_remain(curves.loc[group]), _RISK_GROUP_LOOKS[group]
        label = f"{group.capitalize()} (events: {curves.loc[group, 'events'].sum()})"
        style.band(ax, curve, style.colour(colour), "post")
        ax.step(curve.index, curve["survival"], line, where="post", color=style.colour(colour), label=label)
    style.percent(ax.yaxis, decimals=0)
    return style.finish(ax, title, style.text(outcome.source.time), "Share without the event")


def _while_several_remain(curve: pd.DataFrame) -> pd.DataFrame:
    """Without the last steps, each of which is one of a few people (Pocock, Clayton and Altman 2002)."""
    n_kept = int((curve["at_risk"][::-1].cummax() >= _FEWEST_AT_RISK).sum())
    if n_kept in (0, len(curve)):
        return curve
    return pd.concat([curve.iloc[:n_kept], curve.iloc[[n_kept - 1]].set_axis(curve.index[[n_kept]])])
