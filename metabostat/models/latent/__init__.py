"""PCA, PLS and OPLS."""
