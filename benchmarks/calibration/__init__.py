"""Measure whether each p-value and list keeps its stated error rate."""
