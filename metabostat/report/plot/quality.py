"""Figures of data quality: PCA with QCs, QC precision and drift."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.patches import Ellipse
from matplotlib.ticker import PercentFormatter
from sklearn.base import BaseEstimator

from metabostat.core.errors import InputError
from metabostat.core.names import display_names
from metabostat.core.study import Study
from metabostat.preprocess import Prepared
from metabostat.report.plot import style
from metabostat.report.plot.components import fitted_scores
from metabostat.report.profiles import sheet_column
from metabostat.workflows.compare.result import Comparison
from metabostat.workflows.inspection import Inspection, inspect

_MOST_LEVELS, _OUTLIERS_NAMED = 12, 3
_MOST_IN_LEGEND = 25


class HasQuality(Protocol):
    """A result whose study was prepared."""

    @property
    def study(self) -> Study: ...
    @property
    def prepared(self) -> Prepared: ...
    @property
    def settings(self) -> dict: ...


def pca(
    result: Study | Comparison | Inspection | BaseEstimator,
    colour_by: str | pd.Series | None = None,
    *,
    components: Sequence[int] = (1, 2),
    corrected: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """PCA scores of the samples, with the QCs projected in, Hotelling's 95% ellipse and the farthest outliers named.

    Each group has the ellipse that holds about 95% of its samples.

    Args:
        result: From `compare_methods` or `inspect`; a Study, which is inspected; or a fitted `PCA`.
        colour_by: A sample-sheet column. Left out, the outcome; for an inspection, the batch if there is one. For a
            fitted model, each sample's class or quantity.
        components: Which two, of an inspection's first ten after any correction.
        corrected: False shows an inspection's PCA before drift and batch correction.
        ax: Where to draw.

    Returns:
        The axes.

    Examples:
        >>> import metabostat as ms
        >>> result = ms.inspect(ms.datasets.simulate_study(n_features=30))
        >>> ms.plot.pca(result, "group").get_title()
        'PCA after correction, by group'
    """
    if isinstance(result, Study):
        result = inspect(result)
    are_first_two = tuple(components) == (1, 2)
    if not are_first_two and not (isinstance(result, Inspection) and corrected):
        raise InputError("Other components than the first two need a Study or an inspection, after its correction.")
    if isinstance(result, BaseEstimator):
        return fitted_scores(result, labels=colour_by, ax=ax)
    style.require(result, Study, Comparison, Inspection)
    ax, title = style.axes(ax), "PCA"
    if isinstance(result, Comparison):
        overview = result.pca
    else:
        found = result.pca_after if corrected and result.pca_after else result.pca_before
        if found is None:
            return style.nothing(ax, title, "There are too few samples or features for a PCA.")
        overview = found
        if result.pca_after:
            title += " after correction" if corrected else " before correction"
    scores, explained = overview.scores, overview.explained
    if not are_first_two and isinstance(result, Inspection) and result.structure is not None:
        scores, explained = result.structure.scores, result.structure.explained
    if len(components) != 2:
        raise InputError(f"components takes two numbers, such as (1, 3); got {components!r}.")
    x, y = (style.choose("component", f"pc{number}", explained.index) for number in components)
    samples, qc = (scores[scores["role"] == role] for role in ("sample", "qc"))
    levels = _levels(result, colour_by, samples.index)
    entries = [*style.points_by_outcome(ax, samples[x], samples[y], levels, ellipses=levels.nunique() > 1)]
    if len(qc):
        rim: dict = {"edgecolors": ax.get_facecolor(), "linewidths": 0.4}
        entries.append((style.points(ax, qc[x], qc[y], style.ink(), "D", 20, **rim), "QC"))
    if are_first_two:
        ax.add_patch(Ellipse((0, 0), 2 * overview.ellipse[0], 2 * overview.ellipse[1], fill=False, **style.GUIDE))
        ax.autoscale_view()
        beyond = samples[samples["t2"] > samples["t2_limit"]]
        style.name_points(ax, scores[x], scores[y], beyond["t2"].nlargest(_OUTLIERS_NAMED).index)
    style.legend(ax, entries if len(entries) <= _MOST_IN_LEGEND else entries[len(entries) - bool(len(qc)) :])
    title += f", by {style.text(levels.name)}" if levels.name else ""
    return style.finish(ax, title, *(f"{name.upper()} ({explained[name]:.1%})" for name in (x, y)))


def _levels(result: Comparison | Inspection, column: str | pd.Series | None, ids: pd.Index) -> pd.Series:
    if isinstance(column, pd.Series):
        return column
    if column is None and isinstance(result, Comparison):
        return result.observed
    if column is None:
        known = [name for name in (result.study.batch, *result.settings["group"]) if name]
        column = next((name for name in known if 1 < result.study.samples[name].nunique() <= _MOST_LEVELS), None)
    return sheet_column(result.study, column, ids)


def qc_cv(result: HasQuality, *, ax: Axes | None = None) -> Axes:
    """The share of features under each QC CV, before correction and on held-out QCs after it.

    Returns:
        The axes.

    Examples:
        >>> import metabostat as ms
        >>> result = ms.inspect(ms.datasets.simulate_study(n_features=30))
        >>> ms.plot.qc_cv(result).get_title()
        'Precision of the QCs'
    """
    style.require_parts(result, "prepared")
    ax, title, prepared = style.axes(ax), "Precision of the QCs", result.prepared
    stages = [("qc_cv_before", "Before correction" if prepared.correction else "Uncorrected", style.colour(1), "--")]
    if prepared.correction:
        stages.append(("qc_cv", "After, on held-out QCs", style.colour(0), "-"))
    if prepared.quality["qc_cv"].isna().all():
        return style.nothing(ax, title, "No QC CV was measured.")
    entries = []
    for column, label, colour, dashes in stages:
        cvs = np.sort(prepared.quality[column].dropna())
        (line,) = ax.step(cvs, np.arange(1, len(cvs) + 1) / len(cvs), where="post", color=colour, linestyle=dashes)
        entries.append((line, label))
    if (limit := (result.settings.get("recipe") or prepared.recipe.to_dict())["max_qc_cv"]) is not None:
        entries.append((ax.axvline(limit, color=style.GREY, linestyle=":", linewidth=1), f"Limit, {limit:.0%}"))
    ax.set(xlim=(0, min(ax.get_xlim()[1], max(1.0, 1.2 * (limit or 0)))), ylim=(0, 1.02))
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    style.legend(ax, entries)
    return style.finish(ax, title, "CV of the QC injections", "Features at or under this CV")


def drift(
    result: HasQuality,
    feature: str | None = None,
    *,
    corrected: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """One feature over the run order, with the QCs and the batch boundaries.

    Args:
        result: From `inspect`, or from a workflow such as `compare_methods`.
        feature: Its compound name or its ID. Left out, the middle one of those kept by QC CV before correction.
        corrected: True shows the values after correction, with each QC corrected as if it were a sample.
        ax: Where to draw.

    Returns:
        The axes.

    Examples:
        >>> import metabostat as ms
        >>> result = ms.inspect(ms.datasets.simulate_study(n_features=30))
        >>> ms.plot.drift(result).get_xlabel()
        'Injection'
    """
    style.require_parts(result, "prepared")
    ax, study, prepared = style.axes(ax), result.study, result.prepared
    if study.run_order is None:
        return style.nothing(ax, "Drift", "The run order is not known.")
    quality = prepared.quality.loc[prepared.study.intensities.columns].sort_index()
    ranked = quality["qc_cv_before"].sort_values(kind="stable").index
    feature = style.choose_feature(ranked[len(ranked) // 2] if feature is None else feature, ranked, study.features)
    after = pd.concat([prepared.study.intensities[feature], prepared.qc[feature]])
    before = study.subset(after.index, [feature]).observed[feature]
    values, order = after if corrected else before, _positions(result, after.index)
    is_qc = study.roles[values.index] == "qc"
    entries: list[tuple[Artist, str]] = [
        (style.points(ax, order[~is_qc], values[~is_qc], style.colour(0), size=14), "Sample")
    ]
    if is_qc.any():
        entries.append((style.points(ax, order[is_qc], values[is_qc], style.ink(), "D", 16), "QC"))
    if study.batch is not None:
        starts = order.groupby(study.samples.loc[order.index, study.batch]).min().sort_values()
        entries += [(ax.axvline(start - 0.5, **style.GUIDE), "New batch") for start in starts.iloc[1:]][:1]
    both = pd.concat([before, after]).dropna()
    if study.intensity_scale == "raw" and (both > 0).all():
        style.log_axis(ax, "y", both.max() / both.min())
    ax.update_datalim([(order.min(), both.min()), (order.max(), both.max())])  # before and after share their axis
    ax.autoscale_view()
    style.legend(ax, entries)
    cv = quality.loc[feature, "qc_cv" if corrected else "qc_cv_before"]
    title = f"{style.text(display_names(study.features)[feature])}, {'corrected' if corrected else 'as measured'}"
    title += "" if pd.isna(cv) else f": QC CV {cv:.0%}"
    return style.finish(ax, title, "Injection", style.intensity_label(study.intensity_scale))


def _positions(result: HasQuality, ids: pd.Index) -> pd.Series:
    """The run order; or, where it starts again in each batch, the batches one after another."""
    study = result.study
    order = pd.to_numeric(study.samples.loc[ids, study.run_order], errors="coerce")
    if study.batch is None:
        return order
    batch = study.samples.loc[ids, study.batch]
    spans = order.groupby(batch).agg(["min", "max"]).sort_values("min")
    if not (spans["min"] <= spans["max"].shift()).any():
        return order
    return order + batch.map(spans["max"].sort_index().cumsum().shift(fill_value=0)).astype(float)
