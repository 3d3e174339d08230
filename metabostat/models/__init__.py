"""Multivariate models, as scikit-learn estimators."""
