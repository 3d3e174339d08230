"""What a reader calls each feature."""

import re

import numpy as np
import pandas as pd

from metabostat.core.sheet import plain

_NAME_COLUMNS = (
    r"compound(name)?|metabolite(name|identification)?|(bio)?chemical(name)?|(common|molecule|lipid|refmet)name",
    r"name|label|identification|annotation",
)
_LOWEST_RANK = r"^(?:[a-z]__[^;|]*[;|] ?)+([a-z]__[^;|]+)(?:[;|] ?[a-z]__)*$"
_UNNAMED = r"(nan?|null|none|unknown\d*|unidentified)?"


def compound_names(features: pd.DataFrame) -> pd.Series:
    """The compound name of each feature in a feature sheet; NaN where it has none."""
    names = pd.Series(np.full(len(features), np.nan, dtype=object), features.index, object)
    for column in _name_columns(features):
        text = column.dropna().astype(str).str.strip()
        names = names.fillna(
            text[~text.str.replace(r"[\s_?.,/()-]+", "", regex=True).str.fullmatch(_UNNAMED, case=False)]
        )
    return names


def _name_columns(features: pd.DataFrame) -> list[pd.Series]:
    """Those that may hold the compounds' names, the likeliest first."""
    texts = {title: column for title, column in features.items() if column.dtype.kind not in "biufcm"}
    return [
        column for pattern in _NAME_COLUMNS for title, column in texts.items() if re.fullmatch(pattern, plain(title))
    ]


def is_lineage(name: object) -> bool:
    """Whether a name starts with the rank of a taxon, as in "d__Bacteria"."""
    return str(name)[1:3] == "__"


def display_names(features: pd.DataFrame) -> pd.Series:
    """A unique label for each feature: its compound name, with its ID if others share it, or else its ID.

    A lineage such as "d__Bacteria;…;g__Blautia" is called by its lowest named rank.
    """
    texts = features.index.tolist()
    ids, are_lineages = pd.Series(texts, features.index, object), list(map(is_lineage, texts))
    if not any(are_lineages) and not _name_columns(features):
        return ids
    names = compound_names(features)
    if any(are_lineages):
        names = names.fillna(ids[are_lineages].str.extract(_LOWEST_RANK, expand=False))
    names = names.fillna(ids)
    return names.where(~names.duplicated(keep=False) | (names == ids), names + " (" + ids + ")")
