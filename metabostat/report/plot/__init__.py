"""The report's figures, one function each.

Every function takes a result, draws that result's own numbers on `ax` (or on a new pyplot figure) and returns the
axes. None changes matplotlib's settings.
"""

from metabostat.report.plot.design import asca_scores, confusion, factor_null, vip, y_coding
from metabostat.report.plot.features import lasso_path, s_plot, selection_frequency, venn
from metabostat.report.plot.performance import fitted_scores, opls_scores, permutation_null, q2, roc
from metabostat.report.plot.quality import drift, pca, qc_cv
from metabostat.report.plot.values import box_plot, heat_map
from metabostat.report.plot.volcanoes import volcano

__all__ = [
    "asca_scores",
    "box_plot",
    "confusion",
    "drift",
    "factor_null",
    "fitted_scores",
    "heat_map",
    "lasso_path",
    "opls_scores",
    "pca",
    "permutation_null",
    "q2",
    "qc_cv",
    "roc",
    "s_plot",
    "selection_frequency",
    "venn",
    "vip",
    "volcano",
    "y_coding",
]
