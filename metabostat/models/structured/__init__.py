"""Structured-output PLS."""
