"""Putative annotation: match measured masses against a compound table."""

import re
from collections.abc import Sequence
from os import PathLike

import numpy as np
import pandas as pd

from metabostat.core.errors import InputError, listed
from metabostat.core.sheet import plain
from metabostat.core.study import Study

_PROTON, _WATER = 1.007276467, 18.010564684
ADDUCTS = {
    "M": (1.0, 0.0),
    "M+H": (1.0, _PROTON),
    "M+Na": (1.0, 22.989220702),
    "M+K": (1.0, 38.963157906),
    "M+NH4": (1.0, 18.033825553),
    "M+H-H2O": (1.0, _PROTON - _WATER),
    "M+2H": (0.5, _PROTON),
    "2M+H": (2.0, _PROTON),
    "M-H": (1.0, -_PROTON),
    "M+Cl": (1.0, 34.969401262),
    "M+FA-H": (1.0, 44.998202851),
    "M-H-H2O": (1.0, -_PROTON - _WATER),
    "2M-H": (2.0, -_PROTON),
}
"""Each adduct's m/z is a × M + b for its (a, b). The electron's mass is included."""
_NEGATIVE = ("M-H", "M+Cl", "M+FA-H", "M-H-H2O", "2M-H")
_POLARITIES = {"positive": [name for name in ADDUCTS if name not in _NEGATIVE], "negative": ["M", *_NEGATIVE]}
_COMPOUND_NAME = r"(compound|metabolite|common)?(name)?"
_COMPOUND_MASS = r"(monoisotopic|exact|neutral)*(mass|molecularweight|mw)(da)?"


def annotate(
    features: Study | pd.DataFrame,
    compounds: pd.DataFrame | str | PathLike[str],
    *,
    ppm: float = 10.0,
    adducts: str | Sequence[str] | None = None,
) -> pd.DataFrame:
    """Every compound and adduct within `ppm` of each feature: one row per match, the nearest first.

    A match on mass alone is a suggestion, not an identification.

    Args:
        features: A study, or a table of features such as `result.markers`. It needs a column `mz`, a column
            `mass` (neutral, so matched as M only), or feature names that are m/z values.
        compounds: A table or file with a `name` and a neutral monoisotopic `mass` column. Others are carried over.
        ppm: The largest error, in parts per million of the calculated m/z.
        adducts: Names from `preprocess.ADDUCTS`, "positive" or "negative". Left out, all are tried.
    """
    if not ppm > 0:
        raise InputError(f"ppm must be positive; got {ppm!r}.")
    measured, neutral = _measured(features.features if isinstance(features, Study) else features)
    table = _compounds(compounds)
    matches = []
    for adduct in ["M"] if neutral else _adducts(adducts):
        multiple, shift = ADDUCTS[adduct]
        expected = table["mass"].to_numpy() * multiple + shift
        low = np.searchsorted(expected, measured / (1 + ppm * 1e-6), side="left")
        high = np.searchsorted(expected, measured / (1 - ppm * 1e-6), side="right")
        feature = np.repeat(np.arange(len(measured)), high - low)
        compound = low[feature] + np.arange(len(feature)) - np.searchsorted(feature, feature)
        mz = measured.to_numpy()[feature]
        found = {"feature": measured.index[feature], "mz": mz, "compound": table["compound"].to_numpy()[compound]}
        found |= {"adduct": adduct, "error_ppm": (mz / expected[compound] - 1) * 1e6}
        extra = table.iloc[compound].drop(columns=list(found), errors="ignore").reset_index(drop=True)
        matches.append(pd.DataFrame(found).join(extra))
    result = pd.concat(matches, ignore_index=True)
    order = np.lexsort((result["error_ppm"].abs(), measured.index.get_indexer(result["feature"])))
    return result.iloc[order].reset_index(drop=True)


def _measured(features: pd.DataFrame) -> tuple[pd.Series, bool]:
    for name in ("mz", "mass"):
        if name in features and (values := pd.to_numeric(features[name], errors="coerce")).notna().any():
            return values.dropna(), name == "mass"
    values = pd.to_numeric(features.index.to_series(), errors="coerce")
    if values.isna().any():
        raise InputError('The features have no m/z. Give the feature sheet a numeric column "mz".')
    return values, False


def _adducts(adducts: str | Sequence[str] | None) -> list[str]:
    if adducts is None:
        return list(ADDUCTS)
    names = [name for given in np.atleast_1d(adducts).tolist() for name in _POLARITIES.get(given, [given])]
    if not names or not set(names) <= set(ADDUCTS):
        raise InputError(f'adducts must be "positive", "negative" or some of {listed(ADDUCTS, 20)}; got {adducts!r}.')
    return list(dict.fromkeys(names))


def _compounds(compounds: pd.DataFrame | str | PathLike[str]) -> pd.DataFrame:
    from metabostat.io import read_sheet

    table = compounds if isinstance(compounds, pd.DataFrame) else read_sheet(compounds)
    columns = []
    for what, pattern in (("name", _COMPOUND_NAME), ("monoisotopic mass", _COMPOUND_MASS)):
        found = [name for name in table.columns if plain(name) and re.fullmatch(pattern, plain(name))]
        if not found:
            raise InputError(f'The compound table needs a column "{what}". It has {listed(table.columns)}.')
        columns.append(min(found, key=lambda name: not re.search("name|monoisotopic|exact", plain(name))))
    name, mass = columns
    numbers = pd.to_numeric(table[mass], errors="coerce")
    if (bad := ~(numbers > 0)).any():
        raise InputError(f'The compound table has no positive number in "{mass}" for {listed(table.loc[bad, name])}.')
    return table.drop(columns=columns).assign(compound=table[name], mass=numbers).sort_values("mass", kind="stable")
