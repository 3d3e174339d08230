"""Where each feature lies in m/z and retention time: from the feature sheet, or else from names such as M181T144."""

import re

import numpy as np
import pandas as pd

from metabostat.core.blocks import BLOCK
from metabostat.preprocess.annotation import PROTON, polarity_signs

_NUMBER, _DECIMAL = r"\d+(?:\.\d+)?", r"\d+\.\d+"
_XCMS = rf"(?i)^(?P<mode>.*?)(?<![a-z])M(?P<mass>{_NUMBER})T(?P<rt>{_NUMBER})(?:[_.]\d+)?(?P<ending>\D*)$"
_PAIR = (
    rf"^(?P<mode>(?:.*[^\d.])?)(?P<first>{_DECIMAL})(?:mz|m/z)?(?P<mark>[_/@.]+)(?P<second>{_DECIMAL})"
    r"(?P<unit>n|m[/.]?z|min)?(?:_\d+| \(\d+\))?$"
)
_MERGED = rf"{_DECIMAL}_({_DECIMAL})n$"
_TWO_NUMBERS = r"\d[Tt.]\d"
"""What each of those forms holds."""
_COLUMNS = ["mz", "rt", "chromatogram", "from_name", "is_ion", "merged_mass"]
_NO_PLACES = pd.DataFrame(columns=_COLUMNS)
_LIGHTEST = 40
_EXACT_DECIMALS = 3
_MOST_MODES = 12


def places_of(features: pd.DataFrame) -> pd.DataFrame:
    """A row for each feature that has a place.

    Returns:
        `mz`, `rt`, the `chromatogram`, whether the place is `from_name`, and `is_ion`: False where the m/z may be off
        by a proton, since the table gave a neutral mass without a polarity, or a number that could be either.
        `merged_mass` is the neutral mass in a name such as 2.41_180.0634n, which Progenesis gives where it has merged
        several adducts.
    """
    if "rt" not in features and not re.search(_TWO_NUMBERS, "\n".join(map(str, features.index.tolist()))):
        return _NO_PLACES
    stated = features.reindex(columns=["mz", "mass", "rt"]).apply(pd.to_numeric, errors="coerce").astype(float)
    place = stated.assign(mode="", from_name=False, is_ion=True)
    if stated["rt"].isna().all() or stated[["mz", "mass"]].isna().all(axis=None):
        place = _from_names(features.index).assign(from_name=True).reindex(features.index)
    signs, is_neutral = polarity_signs(features), place["mz"].isna()
    place["mz"] = place["mz"].fillna(place["mass"] + np.where(signs < 0, -PROTON, PROTON))
    place["is_ion"] = place["is_ion"].eq(True) & ~(is_neutral & (signs == 0))
    blocks = features[BLOCK].astype(str) if BLOCK in features else ""
    place["chromatogram"] = blocks + " " + place["mode"].fillna("").astype(str)
    merged = features.index.to_series().astype(str).str.extract(_MERGED, expand=False).astype(float)
    place["merged_mass"] = merged.mask(is_neutral)
    placed = np.isfinite(place[["mz", "rt"]]).all(axis=1) & (place["mz"] > 0) & (place["rt"] >= 0)
    return place.loc[placed, _COLUMNS]


def _from_names(ids: pd.Index) -> pd.DataFrame:
    """Names are read only if most have one form. Any words around the numbers name the chromatogram, as in "pos_"."""
    names = ids.to_series().astype(str)
    for read in (_xcms_names, _paired_numbers):
        found = read(names)
        is_plausible = found[["mz", "mass"]].min(axis=None) >= _LIGHTEST and found["mode"].nunique() <= _MOST_MODES
        if 2 * len(found) > len(names) and is_plausible:
            return found
    return found.iloc[:0]


def _xcms_names(names: pd.Series) -> pd.DataFrame:
    """M181T144, M181T144_2 or m181.071t02.4."""
    parts = names.str.extract(_XCMS).dropna(subset="mass")
    mz, rt = parts["mass"].astype(float), parts["rt"].astype(float)
    return pd.DataFrame({"mz": mz, "mass": np.nan, "rt": rt, "mode": parts["mode"] + parts["ending"], "is_ion": True})


def _paired_numbers(names: pd.Series) -> pd.DataFrame:
    """181.0707_2.41, 2.41_180.0634n or 180.0634@2.41, of which R makes X180.0634.2.41.

    The mass is the one number that is heavy and exact. If both are, as in a transition, there is no place.
    """
    parts = names.str.extract(_PAIR).dropna(subset="first")
    are_masses = [
        column
        for column in ("first", "second")
        if parts[column].astype(float).min() >= _LIGHTEST
        and parts[column].str.replace(r"^\d+\.", "", regex=True).str.len().median() >= _EXACT_DECIMALS
    ]
    if len(are_masses) != 1:
        parts = parts.iloc[:0]
    mass, rt = (parts[column].astype(float) for column in sorted(("first", "second"), key=are_masses.count)[::-1])
    is_neutral = parts["unit"].eq("n")
    return pd.DataFrame(
        {
            "mz": mass.mask(is_neutral),
            "mass": mass.where(is_neutral),
            "rt": rt,
            "mode": parts["mode"],
            "is_ion": ~parts["mark"].isin(["@", "."]),
        }
    )
