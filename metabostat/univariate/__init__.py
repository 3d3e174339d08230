"""One test per feature, with control of the false discovery rate."""

from metabostat.univariate.effects import effect_sizes
from metabostat.univariate.fdr import benjamini_hochberg, holm
from metabostat.univariate.posthoc import posthoc_tests
from metabostat.univariate.question import univariate_tests

__all__ = ["benjamini_hochberg", "effect_sizes", "holm", "posthoc_tests", "univariate_tests"]
