"""From a metabolomics peak table to a result that survives review.

Public names load on first use, so importing the package starts neither R, numba nor matplotlib.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_MODULES = ("datasets", "plot", "preprocess", "r")
_HOMES = {
    "errors": ("InputError", "MetabostatWarning"),
    "study": ("Study",),
    "io": ("read", "from_anndata", "to_anndata"),
    "preprocess": ("Recipe", "prepare", "audit", "annotate"),
    "univariate": ("univariate_tests", "posthoc_tests", "effect_sizes"),
    "models.pca": ("PCA",),
    "models.pls": ("PLS", "PLSDA"),
    "models.opls": ("OPLS", "OPLSDA"),
    "models.sparse_pls": ("SparsePLSDA",),
    "models.multilevel": ("Multilevel",),
    "models.ropls_table": ("ropls_table",),
    "models.lasso": ("LassoLogistic",),
    "models.structured": ("StructuredPLS",),
    "models.asca": ("ASCA",),
    "validation.validate": ("validate",),
    "validation.bootstrap": ("bootstrap_selection",),
    "validation.stability": ("stability_selection",),
    "validation.vip": ("vip_test",),
    "validation.dask_cluster": ("cluster",),
    "workflows.compare": ("compare_methods",),
    "workflows.sensitivity": ("sensitivity",),
    "workflows.design": ("analyse_design", "compare_codings"),
    "workflows.crosscheck": ("crosscheck", "export_crosscheck"),
    "workflows.inspection": ("inspect",),
    "report.folder": ("save",),
    "report.repeating": ("repeat",),
}
_HOME_OF = {name: home for home, names in _HOMES.items() for name in names}

__all__ = [*_HOME_OF, *_MODULES]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"{__name__}.{'report.plot' if name == 'plot' else name}")
    if name in _HOME_OF:
        return getattr(import_module(f"{__name__}.{_HOME_OF[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
