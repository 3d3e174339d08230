"""Which features of several cohorts are the same compound."""

from collections import Counter
from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from metabostat.biology.matching import Key, database_ids, feature_names, id_key, is_placeholder, main_word, name_key
from metabostat.core.arrays import Array, first_rows
from metabostat.core.errors import InputError, listed
from metabostat.core.sheet import level_texts

IDENTIFIERS = ("HMDB", "InChIKey", "KEGG", "name")
"""What compounds can be matched by, the most exact first. "feature" and any column of the sheets serve too."""
_DATABASES = ("hmdb", "inchikey", "kegg")
AMBIGUOUS = "ambiguous"


def match_compounds(sheets: Mapping[str, pd.DataFrame], match: str) -> dict[str, Array]:
    """For the features of each sheet in turn, their `name` and `compound`, and any `reason` and `detail` against it.

    `sheets` are the cohorts' feature sheets. Of several ions of one compound, the first in its sheet stands for it.
    """
    cohorts = np.repeat(np.arange(len(sheets)), [len(sheet) for sheet in sheets.values()])
    features = np.concatenate([sheet.index.to_numpy(dtype=object) for sheet in sheets.values()])
    names = np.concatenate([feature_names(sheet).to_numpy() for sheet in sheets.values()])
    keys = [own for cohort, sheet in sheets.items() for own in _keys(sheet, match, cohort)]
    places, distinct = pd.factorize(pd.Series(keys, dtype=object))
    candidates = _compounds(distinct, match)
    counts = np.array([len(own) for own in candidates])[places]
    codes, compounds = pd.factorize(np.array([own[0] if own else "" for own in candidates], dtype=object))
    codes = codes[places]

    reasons, details = np.full((2, len(keys)), "", dtype=object)
    reasons[counts == 0] = f"no {match}"
    reasons[counts > 1], details[counts > 1] = AMBIGUOUS, f"it has several of {match}"
    keyed = np.flatnonzero(counts == 1)
    ions = pd.Series(keyed, cohorts[keyed] * len(compounds) + codes[keyed])
    for _, own in ions[ions.index.duplicated(keep=False)].groupby(level=0):
        rows = own.to_numpy()
        if len({main_word(str(name)) for name in names[rows]} - {None}) > 1:
            reasons[rows], details[rows] = AMBIGUOUS, f"features of different names have this {match}"
        else:
            reasons[rows[1:]] = AMBIGUOUS
            details[rows[1:]] = f'the more precise "{features[rows[0]]}" has this {match} too'
    is_usable = reasons == ""
    reasons[is_usable & (np.bincount(codes, is_usable)[codes] == 1)] = "in no other cohort"

    labels, first = np.full(len(compounds), "", dtype=object), keyed[first_rows(codes[keyed])]
    own_names = zip(compounds[codes[first]], names[first], strict=True)
    labels[codes[first]] = [_label(compound, match, str(name)) for compound, name in own_names]
    found = {"feature": features, "name": names, "compound": np.where(counts == 1, labels[codes], "")}
    return found | {"reason": reasons, "detail": details}


def _compounds(keys: Iterable[tuple[Key, ...]], match: str) -> list[list[str]]:
    """What each feature's keys may stand for. "Alanine" is "L-alanine", unless some cohort also has "D-alanine"."""
    prefix = f"{match.lower()}:" if match.lower() in _DATABASES else ""
    of_kind = [[key for key in own if key.exact.startswith(prefix)] for own in keys]
    forms = {key for own in of_kind for key in own if key.exact != key.general}
    n_forms = Counter(key.general for key in forms)
    return [list({key.exact if n_forms.get(key.general, 0) > 1 else key.general for key in own}) for own in of_kind]


def _keys(sheet: pd.DataFrame, match: str, cohort: str) -> list[tuple[Key, ...]]:
    """Each feature's name, its IDs in any database, or its cell of a column."""
    kind = match.lower()
    if kind == "name":
        return [(name_key(name),) if _is_a_name(name) else () for name in feature_names(sheet).astype(str).tolist()]
    if kind in _DATABASES:
        features = sheet.index.tolist()
        found: list[tuple[Key, ...]] = [(key,) if key else () for key in map(id_key, features)]
        for column in database_ids(sheet):
            found = [own + column.get(feature, ()) for feature, own in zip(features, found, strict=True)]
        return found
    if match != "feature" and match not in sheet:
        raise InputError(
            f'match="{match}" is not a column of the features of "{cohort}". Use one of '
            f"{listed([*IDENTIFIERS, 'feature'])}, or a column that every cohort has."
        )
    cells = sheet.index.to_series() if match == "feature" else sheet[match]
    return [(Key(text, text),) if text else () for text in level_texts(cells).fillna("").tolist()]


def _is_a_name(name: str) -> bool:
    return any(map(str.isalpha, name)) and not is_placeholder(name)


def _label(compound: str, match: str, name: str) -> str:
    """How a compound is written in a table."""
    kind, identifier = match.lower(), compound.partition(":")[2]
    if kind == "hmdb":
        return f"HMDB{int(identifier):07d}"
    return {"name": name, "kegg": identifier.upper(), "inchikey": identifier}.get(kind, compound)
