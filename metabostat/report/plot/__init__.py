"""The report's figures, one function each.

Every function takes a result, draws that result's own numbers on `ax` (or on a new pyplot figure) and returns the
axes. Each follows matplotlib's settings and changes none; the reports' own look is the style `STYLE`.
"""

from metabostat.report.plot.comparison import benchmark, overlap, venn
from metabostat.report.plot.components import fitted_scores, loadings, permutations, s_plot, vip
from metabostat.report.plot.design import asca_scores, factor_null, interaction, y_coding
from metabostat.report.plot.effects import changes, volcano
from metabostat.report.plot.forests import forest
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
from metabostat.report.plot.quality import drift, pca, qc_cv
from metabostat.report.plot.selection import coefficients, lasso_path, selection_frequency
from metabostat.report.plot.sets import enrichment, set_members
from metabostat.report.plot.structure import component_associations, correlation_map, sample_map, scree, variance_shares
from metabostat.report.plot.style import STYLE
from metabostat.report.plot.values import box_plot, heat_map

__all__ = [
    "STYLE",
    "asca_scores",
    "benchmark",
    "box_plot",
    "calibration",
    "changes",
    "coefficients",
    "component_associations",
    "confusion",
    "correlation_map",
    "decision_curve",
    "drift",
    "enrichment",
    "factor_null",
    "fitted_scores",
    "forest",
    "heat_map",
    "interaction",
    "kaplan_meier",
    "lasso_path",
    "loadings",
    "opls_scores",
    "overlap",
    "panel_frequency",
    "panel_roc",
    "panel_scores",
    "panel_size",
    "pca",
    "permutation_null",
    "permutations",
    "power",
    "predicted",
    "q2",
    "qc_cv",
    "roc",
    "s_plot",
    "sample_map",
    "scree",
    "selection_frequency",
    "set_members",
    "trajectories",
    "variance_shares",
    "venn",
    "vip",
    "volcano",
    "winners_curse",
    "y_coding",
]
