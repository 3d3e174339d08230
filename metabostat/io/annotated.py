"""Conversion to and from AnnData, which is an optional dependency."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse

from metabostat.core.errors import InputError, listed
from metabostat.core.study import Study, require_study, study_arguments

if TYPE_CHECKING:
    from anndata import AnnData

_KEY = "metabostat"
_SLASH = "\N{DIVISION SLASH}"  # HDF5 allows no "/" in a name such as "m/z"


def to_anndata(study: Study) -> "AnnData":
    """A study as an AnnData.

    Returns:
        A copy, with the intensities in `X`, the sheets in `obs` and `var`, and the scale and roles in `uns`.

    Examples:
        >>> import pandas as pd
        >>> import metabostat as ms
        >>> study = ms.Study(pd.DataFrame({"urea": [310.5, 295.0]}, index=["S1", "S2"]))
        >>> list(ms.to_anndata(study).obs_names)
        ['S1', 'S2']
    """
    require_study(study)
    try:
        from anndata import AnnData
    except ImportError as error:
        raise ImportError('AnnData is not installed. Run: pip install "metabostat[anndata]"') from error
    names = {"batch": study.batch or "", "run_order": study.run_order or "", "notes": list(study.notes)}
    settings = study_arguments(study) | names
    values = study.intensities.to_numpy(copy=True)
    obs, var = (_renamed(sheet, "/", _SLASH) for sheet in (study.samples, study.features))
    return AnnData(values, obs=obs, var=var, uns={_KEY: settings})


def from_anndata(data: "AnnData", *, layer: str | None = None, **options: Any) -> Study:
    """A Study from samples (`obs`) by features (`var`).

    Args:
        data: Dense or sparse. Settings that `to_anndata` stored are restored.
        layer: The layer that holds the intensities. Left out, they are `X`.
        **options: Those of `Study`, which override the stored settings.

    Returns:
        The study.

    Examples:
        >>> import pandas as pd
        >>> import metabostat as ms
        >>> study = ms.Study(pd.DataFrame({"urea": [310.5, 295.0]}, index=["S1", "S2"]), qc=["S2"])
        >>> ms.from_anndata(ms.to_anndata(study)).roles.tolist()
        ['sample', 'qc']
    """
    if not hasattr(data, "obs_names"):
        raise InputError(f"Expected an AnnData, not {type(data).__name__}. Load a file with anndata.read_h5ad(path).")
    values: Any = data.X if layer is None else data.layers.get(layer)
    if values is None:
        layers = listed(filter(None, data.layers.keys())) or "none"
        raise InputError(f"The AnnData has no {'X' if layer is None else f'layer {layer!r}'}. Its layers: {layers}.")
    values = values.toarray() if sparse.issparse(values) else np.asarray(values)
    stored = _settings(data) if _KEY in data.uns else {}
    if layer is not None:
        stored = {name: value for name, value in stored.items() if name not in ("intensity_scale", "zeros")}
    table = pd.DataFrame(values, data.obs_names, data.var_names, copy=False)
    samples, features = (_renamed(_uncategorised(sheet), _SLASH, "/") for sheet in (data.obs, data.var))
    return Study(table, samples, features, **(stored | options))


def _settings(data: "AnnData") -> dict[str, Any]:
    """The stored settings, less the samples and columns that have been removed since."""
    stored = dict(data.uns[_KEY])
    for role in ("qc", "blanks"):
        stored[role] = [name for name in stored[role] if name in data.obs_names]
    for column in ("batch", "run_order"):
        stored[column] = stored[column] if stored[column].replace("/", _SLASH) in data.obs else False
    return stored


def _renamed(sheet: pd.DataFrame, old: str, new: str) -> pd.DataFrame:
    return sheet.rename(columns=lambda name: str(name).replace(old, new)).copy()


def _uncategorised(sheet: pd.DataFrame) -> pd.DataFrame:
    """AnnData turns text into categories when it saves. An ordered category is the user's own, and stays."""
    unordered = [
        name for name, dtype in sheet.dtypes.items() if isinstance(dtype, pd.CategoricalDtype) and not dtype.ordered
    ]
    return sheet.astype(dict.fromkeys(unordered, object)).infer_objects()
