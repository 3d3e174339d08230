"""The report's figures, one function each.

Every function takes a result, draws that result's own numbers on `ax` (or on a new pyplot figure) and returns the
axes. Each follows matplotlib's settings and changes none; the reports' own look is the style `STYLE`.
"""

# ruff: noqa: F401
from metabostat.report.plot.comparison import benchmark, overlap, venn
from metabostat.report.plot.components import (
    coefficients,
    fitted_scores,
    lasso_path,
    loadings,
    permutations,
    s_plot,
    selection_frequency,
    vip,
)
from metabostat.report.plot.design import asca_scores, factor_null, interaction, y_coding
from metabostat.report.plot.effects import changes, forest, volcano
from metabostat.report.plot.formulas import trajectories
from metabostat.report.plot.panels import (
    calibration,
    decision_curve,
    panel_frequency,
    panel_roc,
    panel_scores,
    panel_size,
    power,
    winners_curse,
)
from metabostat.report.plot.performance import (
    confusion,
    kaplan_meier,
    opls_scores,
    permutation_null,
    predicted,
    q2,
    roc,
)
from metabostat.report.plot.quality import (
    component_associations,
    correlation_map,
    drift,
    pca,
    qc_cv,
    sample_map,
    scree,
    variance_shares,
)
from metabostat.report.plot.sets import enrichment, set_members
from metabostat.report.plot.style import STYLE
from metabostat.report.plot.values import box_plot, heat_map

__all__ = [name for name, value in list(globals().items()) if name == "STYLE" or callable(value)]
