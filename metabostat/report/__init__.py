"""Figures, tables, HTML and Methods text. Draws results and computes no statistic."""
