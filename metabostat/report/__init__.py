"""Figures, tables, HTML and Methods text. Draws results and computes no statistic."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, submodules=["plot"])
