"""One test per feature, with control of the false discovery rate."""

from metabostat.featurewise.effects import effect_sizes
from metabostat.featurewise.fdr import benjamini_hochberg, holm
from metabostat.featurewise.univariate import posthoc_tests, univariate_tests

__all__ = ["benjamini_hochberg", "effect_sizes", "holm", "posthoc_tests", "univariate_tests"]
