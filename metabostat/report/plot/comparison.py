"""How the shared figures see a comparison of methods, and the figures that only it has."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib_venn import venn3
from matplotlib_venn.layout.venn3 import DefaultLayoutAlgorithm

from metabostat.arms.base import titles_of
from metabostat.core.errors import InputError, check_count
from metabostat.core.names import display_names
from metabostat.report.evidence import Evidence, evidence_of
from metabostat.report.plot import style
from metabostat.report.plot.fitted import Fitted, fitted_of, learned_by
from metabostat.report.profiles import Profiles, profiles_of
from metabostat.report.wording import p_value
from metabostat.workflows.benchmark import Benchmark
from metabostat.workflows.compare.fitted import FittedModel
from metabostat.workflows.compare.result import Comparison

_MOST_NAMED = len(style.MARKERS)


@evidence_of.register
def _evidence(result: Comparison) -> list[Evidence]:
    names, levels = display_names(result.study.features), () if result.groups is None else result.groups.levels
    evidence = Evidence.of_tests(result.outcome.name, result.univariate, names, levels, result.settings["fdr"])
    return [replace(evidence, measure="Hazard ratio per SD") if evidence.is_ratio else evidence]


@profiles_of.register
def _profiles(result: Comparison, factor: str | None = None) -> Profiles:
    return Profiles.ranked_by(_evidence(result)[0], result.values, result.observed, result.scale, result.study.features)


@fitted_of.register
def _fitted(result: Comparison, method: str | None = None, needing: str = "") -> Fitted:
    methods = dict.fromkeys((*(() if needing == "s_plot" else result.voters), *result.arms))  # an S-plot is Pareto's
    if method is None:
        method = next((name for name in methods if needing in _parts(result, name)), None)
    method = style.choose("method", method, methods)
    row, metric = result.summary.loc[method], result.outcome.metric
    return Fitted(
        parts=_parts(result, method),
        name=titles_of(result.arms)[method],
        outcome=result.observed,
        names=display_names(result.study.features),
        hits=result.univariate.index[result.univariate["hit"]],
        performance=f"held-out {metric.title} = {row[metric.name]:z.2f}, {p_value(row['p'])}",
    )


def _parts(result: Comparison, method: str) -> dict:
    parts = _learned(result.models[method])
    if result.arms[method].bootstrapped:
        parts["frequency"] = result.markers[f"{method}_frequency"]
    return parts


def _learned(model: FittedModel | None) -> dict:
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
    selected = _selections(result, result.voters if methods is None else methods)
    if selected.shape[1] != 3:
        raise InputError(f"A Venn diagram shows three methods, not {selected.shape[1]}. Use ms.plot.overlap.")
    ax, sets = style.axes(ax), [set(selected.index[column]) for _, column in selected.items()]
    labels = [style.wrapped(f"{style.text(name)} ({count})", 18) for name, count in selected.sum().items()]
    layout = DefaultLayoutAlgorithm(fixed_subset_sizes=(1,) * 7)
    diagram = venn3(sets, labels, tuple(style.colours(3)), 0.4, ax=ax, layout_algorithm=layout)
    for label in diagram.set_labels:
        label.set(fontsize="medium", multialignment="center")
    diagram.get_label_by_id("111").set(fontweight="bold")
    return style.finish(ax, "Features selected")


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
    selected = _selections(result, list(result.arms) if methods is None else methods)
    ax, title = style.axes(ax), "Features selected together"
    combinations, counts = np.unique(selected[selected.any(axis=1)].to_numpy(dtype=bool), axis=0, return_counts=True)
    if not len(counts):
        return style.nothing(ax, title, "No method selects a feature.")
    largest = np.lexsort((-combinations.sum(axis=1), -counts))[:n_sets]
    x, members = np.arange(len(largest)), combinations[largest]
    ax.bar_label(ax.bar(x, counts[largest], color=style.colour(0), width=0.7), padding=1)
    rows = -counts.max() * 0.2 * (np.arange(selected.shape[1]) + 0.7)  # the dots stand under zero on the bars' own axis
    across, down = np.meshgrid(x, rows, indexing="ij")
    style.points(ax, across, down, np.where(members.ravel(), style.ink(), style.PALE), size=30, alpha=1)
    ends = np.ma.array(down, mask=~members)
    ax.vlines(x, ends.min(axis=1), ends.max(axis=1), color=style.ink(), linewidth=1.2, zorder=3)
    sizes = zip(style.texts(selected.columns), selected.sum(), strict=True)
    style.name_rows(ax, [f"{name} ({size})" for name, size in sizes], rows, pitch=2)
    ax.set(xticks=[], xlim=(-0.6, max(len(x), 5) - 0.4), ylim=(rows[-1] + rows[0], 1.12 * counts.max()))
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0)
    cut = f"The {len(x)} largest of {len(counts)} combinations" if len(counts) > len(x) else ""
    return style.finish(ax, title, cut)


def _selections(result: Comparison, methods: Sequence[str]) -> pd.DataFrame:
    chosen = [style.choose("method", method, result.arms) for method in methods]
    return result.selected[chosen].rename(columns=titles_of(result.arms))


def benchmark(result: Benchmark, *, ax: Axes | None = None) -> Axes:
    """How far each method is behind the best of each study, in AUC or a quantity's Q², with the best rank on top.

    Returns:
        The axes.

    Examples:
        >>> import metabostat as ms
        >>> studies = {"urine": (ms.datasets.simulate_study(n_features=20), "group")}
        >>> ranked = ms.benchmark(studies, ["opls_uv", "ridge"], n_repeats=1)
        >>> len(ms.plot.benchmark(ranked).get_yticks())
        2
    """
    style.require(result, Benchmark)
    scores = result.table.pivot(index=["recipe", "arm"], columns="study", values="score")
    scores = scores.loc[list(zip(result.ranks["recipe"], result.ranks["arm"], strict=True))]
    behind, rows = scores - scores.max(), np.arange(len(scores))
    ax, named = style.axes(ax), len(behind.columns) <= _MOST_NAMED
    for i, (study, offset) in enumerate(zip(behind, np.linspace(-0.2, 0.2, len(behind.columns)), strict=True)):
        colour, marker = (style.colour(i), style.MARKERS[i]) if named else (style.colour(0), "o")
        label = style.text(study) if named else "" if i else "One study"
        ax.plot(behind[study], rows + offset, marker, color=colour, alpha=0.85, label=label)
    size = 2 * style.font_size("font.size")
    ax.plot(behind.mean(axis=1), rows, "|", color=style.ink(), markersize=size, markeredgewidth=2, label="Mean")
    names = style.texts([result.method_name(*method) for method in scores.index])
    ranks = zip(names, result.ranks["mean_rank"], strict=True)
    style.name_rows(ax, [f"{name}: {rank:.1f}" for name, rank in ranks], rows, pitch=2)
    ax.set_ylim(len(rows) - 0.5, -0.5)
    ax.grid(axis="y", color=style.PALE, alpha=0.4)
    return style.finish(ax, "Methods by mean rank", "Held-out score less the study's best")
