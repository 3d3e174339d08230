"""The report's figures, one function each.

Every function takes a result, draws that result's own numbers on `ax` (or on a new pyplot figure) and returns the
axes. Each follows matplotlib's settings and changes none; the reports' own look is the style `STYLE`.
"""

from metabostat.report.plot.comparison import benchmark as benchmark
from metabostat.report.plot.comparison import overlap as overlap
from metabostat.report.plot.comparison import venn as venn
from metabostat.report.plot.components import coefficients as coefficients
from metabostat.report.plot.components import fitted_scores as fitted_scores
from metabostat.report.plot.components import lasso_path as lasso_path
from metabostat.report.plot.components import loadings as loadings
from metabostat.report.plot.components import permutations as permutations
from metabostat.report.plot.components import s_plot as s_plot
from metabostat.report.plot.components import selection_frequency as selection_frequency
from metabostat.report.plot.components import vip as vip
from metabostat.report.plot.design import asca_scores as asca_scores
from metabostat.report.plot.design import factor_null as factor_null
from metabostat.report.plot.design import interaction as interaction
from metabostat.report.plot.design import y_coding as y_coding
from metabostat.report.plot.effects import changes as changes
from metabostat.report.plot.effects import forest as forest
from metabostat.report.plot.effects import volcano as volcano
from metabostat.report.plot.formulas import trajectories as trajectories
from metabostat.report.plot.panels import calibration as calibration
from metabostat.report.plot.panels import decision_curve as decision_curve
from metabostat.report.plot.panels import panel_frequency as panel_frequency
from metabostat.report.plot.panels import panel_roc as panel_roc
from metabostat.report.plot.panels import panel_scores as panel_scores
from metabostat.report.plot.panels import panel_size as panel_size
from metabostat.report.plot.panels import power as power
from metabostat.report.plot.panels import winners_curse as winners_curse
from metabostat.report.plot.performance import confusion as confusion
from metabostat.report.plot.performance import kaplan_meier as kaplan_meier
from metabostat.report.plot.performance import opls_scores as opls_scores
from metabostat.report.plot.performance import permutation_null as permutation_null
from metabostat.report.plot.performance import predicted as predicted
from metabostat.report.plot.performance import q2 as q2
from metabostat.report.plot.performance import roc as roc
from metabostat.report.plot.quality import component_associations as component_associations
from metabostat.report.plot.quality import correlation_map as correlation_map
from metabostat.report.plot.quality import drift as drift
from metabostat.report.plot.quality import pca as pca
from metabostat.report.plot.quality import qc_cv as qc_cv
from metabostat.report.plot.quality import sample_map as sample_map
from metabostat.report.plot.quality import scree as scree
from metabostat.report.plot.quality import variance_shares as variance_shares
from metabostat.report.plot.sets import enrichment as enrichment
from metabostat.report.plot.sets import set_members as set_members
from metabostat.report.plot.style import STYLE as STYLE
from metabostat.report.plot.values import box_plot as box_plot
from metabostat.report.plot.values import heat_map as heat_map

__all__ = [name for name, value in list(globals().items()) if name == "STYLE" or callable(value)]
