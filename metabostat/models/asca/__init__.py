"""ANOVA-simultaneous component analysis."""
