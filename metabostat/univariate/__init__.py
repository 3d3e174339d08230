"""One test per feature, with control of the false discovery rate."""

from metabostat.univariate.effects import effect_sizes
from metabostat.univariate.fdr import benjamini_hochberg, holm
from metabostat.univariate.observations import Observations, covariate_matrix, restrict_to_pairs
from metabostat.univariate.posthoc import posthoc_tests
from metabostat.univariate.table import battery_table, univariate_tests
from metabostat.univariate.tester import FeatureTester

__all__ = [
    "FeatureTester",
    "Observations",
    "battery_table",
    "benjamini_hochberg",
    "covariate_matrix",
    "effect_sizes",
    "holm",
    "posthoc_tests",
    "restrict_to_pairs",
    "univariate_tests",
]
