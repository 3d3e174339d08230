"""Nested cross-validation, permutation tests and resampling."""
