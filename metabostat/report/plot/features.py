"""Figures of which features were selected, and how they differ."""

from collections.abc import Sequence

import pandas as pd
from matplotlib.axes import Axes

from metabostat.arms.builtin import CONSENSUS_OF
from metabostat.core.names import display_names
from metabostat.report.plot import style
from metabostat.report.plot.fitted import Fitted, choose_fitted, fitted_of, learned_by
from metabostat.report.plot.selection import columns_of, draw_overlap, draw_venn
from metabostat.report.plot.volcanoes import volcano, volcano_of_tests
from metabostat.report.profiles import Profiles, profiles_of
from metabostat.report.wording import method_name, p_value
from metabostat.workflows.compare.result import Comparison


@volcano.register
def _volcano(result: Comparison, term: str | None = None, *, n_labels: int = 6, ax: Axes | None = None) -> Axes:
    names = display_names(result.study.features)
    return volcano_of_tests(
        result.univariate, names, result.groups.levels, result.settings["fdr"], n_labels=n_labels, ax=ax
    )


@fitted_of.register
def _fitted(result: Comparison, method: str | None = None, needing: str = "") -> Fitted:
    method = choose_fitted(result.models, method, needing)
    row, markers = result.summary.loc[method], result.markers
    return Fitted(
        parts=learned_by(result.models[method]) | {"frequency": markers["lasso_frequency"]},
        name=method_name(method),
        outcome=profiles_of(result).against,
        names=display_names(result.study.features),
        marks=("Higher in " + markers["higher_in"]).where(markers["q"] < result.settings["fdr"]),
        performance=f"held-out Q² = {row['q2']:z.2f}, {p_value(row['p'])}",
    )


def venn(result: Comparison, methods: Sequence[str] = CONSENSUS_OF, *, ax: Axes | None = None) -> Axes:
    """How many features three methods share. By default they are those of the consensus. Areas are not to scale."""
    style.require(result, Comparison)
    return draw_venn(columns_of(result.selected, methods).rename(columns=method_name), ax)


def overlap(
    result: Comparison, methods: Sequence[str] | None = None, *, n_sets: int = 12, ax: Axes | None = None
) -> Axes:
    """How many features each combination of methods, and no other method, selects."""
    style.require(result, Comparison)
    selected = result.selected if methods is None else columns_of(result.selected, methods)
    return draw_overlap(selected.rename(columns=method_name), n_sets, ax)


@profiles_of.register
def _profiles(result: Comparison, factor: str | None = None) -> Profiles:
    levels = result.groups.labels.astype(pd.CategoricalDtype(result.groups.levels)).rename(result.groups.column)
    remarks = result.markers["q"].map("q = {:.2g}".format)
    return Profiles(result.values[result.markers.index], levels, result.scale, result.study.features, remarks=remarks)
