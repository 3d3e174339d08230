"""Which features of several cohorts are the same compound."""

from collections import defaultdict
from collections.abc import Mapping

import pandas as pd

from metabostat.biology.identities import Key, id_key, is_placeholder, main_word, name_key
from metabostat.biology.matching import database_ids, feature_names
from metabostat.core.errors import InputError, listed
from metabostat.core.sheet import level_text

IDENTIFIERS = ("HMDB", "InChIKey", "KEGG", "name")
"""What compounds can be matched by, the most exact first. "feature" and any column of the sheets serve too."""
AMBIGUOUS = "ambiguous"


def match_compounds(sheets: Mapping[str, pd.DataFrame], match: str) -> pd.DataFrame:
    """Rows (cohort, feature) with the `compound` and, if the feature cannot stand for it, the `reason` and `detail`.

    `sheets` are the cohorts' feature sheets. Of several ions of one compound, the first in its sheet stands for it.
    """
    keys = {cohort: _keys(sheet, match, cohort) for cohort, sheet in sheets.items()}
    forms: dict[str, set[str]] = defaultdict(set)
    for key in (key for own in keys.values() for found in own.values() for key in found if key.exact != key.general):
        forms[key.general].add(key.exact)

    rows, labels = [], dict[str, str]()
    for cohort, sheet in sheets.items():
        names, features_of = feature_names(sheet).to_dict(), defaultdict(list)
        for feature, found in keys[cohort].items():
            # "Alanine" is "L-alanine", unless some cohort also has "D-alanine".
            own = {key.general if len(forms[key.general]) < 2 else key.exact for key in found}
            if len(own) == 1:
                features_of[own.pop()].append(feature)
            else:
                why = (AMBIGUOUS, f"it has several of {match}") if own else (f"no {match}", "")
                rows.append((cohort, feature, "", *why))
        for compound, features in features_of.items():
            label = labels[compound] = labels.get(compound) or _label(compound, match, str(names[features[0]]))
            if len(features) > 1 and len({main_word(str(names[each])) for each in features} - {None}) > 1:
                reasons = [(AMBIGUOUS, f"features of different names have this {match}")] * len(features)
            else:
                second_best = (AMBIGUOUS, f'the more precise "{features[0]}" has this {match} too')
                reasons = [("", ""), *[second_best] * len(features)]
            rows += [(cohort, feature, label, *why) for feature, why in zip(features, reasons, strict=False)]

    table = pd.DataFrame(rows, columns=["cohort", "feature", "compound", "reason", "detail"])
    usable = table["compound"][table["reason"] == ""]
    table.loc[usable.index[~usable.duplicated(keep=False)], "reason"] = "in no other cohort"
    return table.set_index(["cohort", "feature"])


def _keys(sheet: pd.DataFrame, match: str, cohort: str) -> dict[str, set[Key]]:
    """Each feature's keys of one kind."""
    kind = match.lower()
    if kind == "name":
        names = feature_names(sheet).astype(str).items()
        return {feature: {name_key(name)} if _is_a_name(name) else set() for feature, name in names}
    if kind in map(str.lower, IDENTIFIERS):
        found: dict[str, set[Key]] = {feature: set() for feature in sheet.index.tolist()}
        for column in [*database_ids(sheet), {feature: [key] for feature in found if (key := id_key(feature))}]:
            for feature, keys in column.items():
                found[feature].update(key for key in keys if key.exact.startswith(f"{kind}:"))
        return found
    if match != "feature" and match not in sheet:
        raise InputError(
            f'match="{match}" is not a column of the features of "{cohort}". Use one of '
            f"{listed([*IDENTIFIERS, 'feature'])}, or a column that every cohort has."
        )
    cells = sheet.index.to_series() if match == "feature" else sheet[match]
    texts = {feature: "" if pd.isna(cell) else level_text(cell) for feature, cell in cells.items()}
    return {feature: {Key(text, text)} if text else set() for feature, text in texts.items()}


def _is_a_name(name: str) -> bool:
    return any(map(str.isalpha, name)) and not is_placeholder(name)


def _label(compound: str, match: str, name: str) -> str:
    """How a compound is written in a table."""
    kind, identifier = match.lower(), compound.partition(":")[2]
    if kind == "hmdb":
        return f"HMDB{int(identifier):07d}"
    return {"name": name, "kegg": identifier.upper(), "inchikey": identifier}.get(kind, compound)
