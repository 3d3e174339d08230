"""Putative annotation: match measured masses against a compound table."""

import re
import warnings
from collections.abc import Sequence
from os import PathLike

import numpy as np
import pandas as pd

from metabostat.core.arrays import Array
from metabostat.core.errors import InputError, MetabostatWarning, listed
from metabostat.core.sheet import level_text, name_words, plain
from metabostat.core.study import Study

PROTON = 1.007276467
_ELECTRON = 0.000548580
_WATER = 18.010564684
ADDUCTS = {
    "M": (1.0, 0.0),
    "M+H": (1.0, PROTON),
    "M+Na": (1.0, 22.989220702),
    "M+K": (1.0, 38.963157906),
    "M+NH4": (1.0, 18.033825553),
    "M+H-H2O": (1.0, PROTON - _WATER),
    "M+2H": (0.5, PROTON),
    "2M+H": (2.0, PROTON),
    "M-H": (1.0, -PROTON),
    "M+Cl": (1.0, 34.969401262),
    "M+FA-H": (1.0, 44.998202851),
    "M-H-H2O": (1.0, -PROTON - _WATER),
    "2M-H": (2.0, -PROTON),
}
"""Each adduct's m/z is a × M + b for its (a, b). The electron's mass is included.

"M" is a compound that is charged as it stands, such as choline. Its ion differs from its formula by an electron.
"""
_NEGATIVE = ("M-H", "M+Cl", "M+FA-H", "M-H-H2O", "2M-H")
POLARITIES = {"positive": [name for name in ADDUCTS if name not in _NEGATIVE], "negative": ["M", *_NEGATIVE]}
_COMPOUND_NAME = (r"(compound|metabolite|common|cmpd)?name", r"compound|metabolite|title|iupacname")
_MASS_WORD = r"(mass|molecularweight|molwt|weight|mw)(da)?"
_COMPOUND_MASS = (
    rf"\w*(mono?isotopic|mono)(neutral|exact)?({_MASS_WORD})?",
    rf"(neutral)?exact(neutral)?{_MASS_WORD}",
    r"(neutral)?mass(da)?",
)
_POLARITY_COLUMN = r"polarity|(ion|ioni[sz]ation|esi|ms)?mode|ioni[sz]ation|adduct(type)?"
_SIGN_WORDS = {"pos": 1, "positive": 1, "neg": -1, "negative": -1}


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
        compounds: A table or file with a `name` and a neutral monoisotopic `mass` column, under those names or
            HMDB's or PubChem's. Other columns are carried over.
        ppm: The largest error, in parts per million of the calculated m/z.
        adducts: Names from `preprocess.ADDUCTS`, "positive" or "negative". Left out, all are tried. A feature whose
            polarity is known, from a column such as `polarity` or from its name, gets only adducts of that polarity.

    Returns:
        A table with `feature`, `mz`, `compound`, `adduct`, `error_ppm`, and the compound table's other columns.

    Examples:
        >>> import metabostat as ms, pandas as pd
        >>> compounds = pd.DataFrame({"name": ["tryptophan"], "mass": [204.089878]})
        >>> ms.annotate(pd.DataFrame({"mz": [205.0972, 227.0791]}), compounds)["adduct"].tolist()
        ['M+H', 'M+Na']
    """
    if not ppm > 0:
        raise InputError(f"ppm must be positive; got {ppm!r}.")
    sheet = features.features if isinstance(features, Study) else features
    measured, neutral = _measured(sheet)
    table = _compounds(compounds)
    signs = polarity_signs(sheet)[measured.notna().to_numpy()]
    measured = measured.dropna()
    if neutral:
        matches = [_match(measured, table, "M", 0, ppm)]
    else:
        matches = [_match(measured[signs != -sign], table, name, sign, ppm) for name, sign in _ions(adducts)]
    result = pd.concat(matches)
    order = np.lexsort((result["error_ppm"].abs(), measured.index.unique().get_indexer(result["feature"])))
    result = result.iloc[order].rename_axis("_row").reset_index()
    return result.drop_duplicates(["_row", "feature", "adduct"]).drop(columns="_row").reset_index(drop=True)


def _match(measured: pd.Series, table: pd.DataFrame, adduct: str, sign: int, ppm: float) -> pd.DataFrame:
    """The matches as one adduct, indexed by the compound's row."""
    multiple, shift = ADDUCTS[adduct]
    expected = table["mass"].to_numpy() * multiple + (-sign * _ELECTRON if adduct == "M" else shift)
    low = np.searchsorted(expected, measured / (1 + ppm * 1e-6), side="left")
    high = np.searchsorted(expected, measured / (1 - ppm * 1e-6), side="right")
    feature = np.repeat(np.arange(len(measured)), high - low)
    compound = low[feature] + np.arange(len(feature)) - np.searchsorted(feature, feature)
    mz = measured.to_numpy()[feature]
    found = {"feature": measured.index[feature], "mz": mz, "compound": table["compound"].to_numpy()[compound]}
    found |= {"adduct": adduct, "error_ppm": (mz / expected[compound] - 1) * 1e6}
    extra = table.iloc[compound].drop(columns=list(found), errors="ignore").reset_index(drop=True)
    return pd.DataFrame(found).join(extra).set_axis(compound)


def polarity_signs(features: pd.DataFrame) -> Array:
    """1 or -1 for each feature whose polarity a column states, or else its block or its name; otherwise 0."""
    signs = pd.Series(0, range(len(features)))
    stated = [column for name, column in features.items() if re.fullmatch(_POLARITY_COLUMN, plain(name))]
    for column in stated:
        signs = signs.where(signs != 0, [_stated_sign(level_text(value)) for value in column])
    for names in (features.get("block", ()), features.index):
        signs = signs.where(signs != 0, [_named_sign(name) for name in names] or 0)
    return signs.to_numpy()


def _stated_sign(text: str) -> int:
    if re.fullmatch(r"(?i)p|\+?1|.*\+\)?", text):
        return 1
    return -1 if re.fullmatch(r"(?i)n|-1|.*[-−]\)?", text) else _named_sign(text)


def _named_sign(name: object) -> int:
    return int(np.sign(sum(_SIGN_WORDS.get(word, 0) for word in name_words(name))))


def _measured(features: pd.DataFrame) -> tuple[pd.Series, bool]:
    for name in ("mz", "mass"):
        if name in features and (values := pd.to_numeric(features[name], errors="coerce")).notna().any():
            return values, name == "mass"
    values = pd.to_numeric(features.index.to_series(), errors="coerce")
    if values.isna().any():
        raise InputError('The features have no m/z. Give the feature sheet a numeric column "mz".')
    return values, False


def _ions(adducts: str | Sequence[str] | None) -> list[tuple[str, int]]:
    """Each adduct that is wanted, with the sign of its charge. "M" can have either."""
    wanted = list(POLARITIES) if adducts is None else np.atleast_1d(adducts).tolist()
    if not wanted or not set(wanted) <= {*ADDUCTS, *POLARITIES}:
        raise InputError(f'adducts must be "positive", "negative" or some of {listed(ADDUCTS, 20)}; got {adducts!r}.')
    return [
        (name, _SIGN_WORDS[polarity])
        for polarity, names in POLARITIES.items()
        for name in names
        if polarity in wanted or name in wanted
    ]


def _compounds(compounds: pd.DataFrame | str | PathLike[str]) -> pd.DataFrame:
    from metabostat.io import read_sheet

    table = compounds if isinstance(compounds, pd.DataFrame) else read_sheet(compounds)
    name, mass = _find_column(table, _COMPOUND_NAME), _find_column(table, _COMPOUND_MASS)
    if name is None:
        raise InputError(f'The compound table needs a column "name". It has {listed(table.columns)}.')
    if mass is None:
        raise InputError(
            f'The compound table needs a column "monoisotopic mass". It has {listed(table.columns)}. A molecular '
            'weight is an average over isotopes, hundreds of ppm away; if yours is monoisotopic, rename it "mass".'
        )
    numbers, blank = pd.to_numeric(table[mass], errors="coerce"), table[mass].isna()
    if (bad := ~(numbers > 0) & (~blank | blank.all())).any():
        raise InputError(f'The compound table has no positive number in "{mass}" for {listed(table.loc[bad, name])}.')
    if blank.any():
        warnings.warn(f"Not searched, for lack of a mass: {listed(table.loc[blank, name])}.", MetabostatWarning, 3)
    known = table.drop(columns=[name, mass]).assign(compound=table[name], mass=numbers)[~blank]
    return known.sort_values("mass", kind="stable")


def _find_column(table: pd.DataFrame, patterns: Sequence[str]) -> str | None:
    """The first column that matches the earliest pattern."""
    return next((name for pattern in patterns for name in table.columns if re.fullmatch(pattern, plain(name))), None)
