"""Find a panel's features in a new table."""

from dataclasses import dataclass
from numbers import Real

import numpy as np
import pandas as pd

from metabostat.core.errors import InputError, listed
from metabostat.core.names import compound_names

PPM = 10.0
_RT_MINUTES = 0.2
_RT_SECONDS = 12.0
_LONGEST_RUN_IN_MINUTES = 120
_ANOTHER_ION = 0.05
"""A feature of the same name whose m/z is further off than this is another one: software numbers each run afresh."""


@dataclass(frozen=True)
class Tolerances:
    """How far m/z (in ppm) and retention time (in the training table's unit) may be off."""

    ppm: float
    rt_tolerance: float

    @staticmethod
    def of(features: pd.DataFrame, ppm: float, rt_tolerance: float | None) -> "Tolerances":
        """With none given for retention time, it is 12 seconds in the unit that the training features show."""
        usual = _RT_SECONDS if features["rt"].max() > _LONGEST_RUN_IN_MINUTES else _RT_MINUTES
        return Tolerances(ppm, usual if rt_tolerance is None else rt_tolerance)

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not (isinstance(value, Real) and 0 <= float(value) < np.inf):
                raise InputError(f"{name} must be a number of at least 0; got {value!r}.")


def identities(features: pd.DataFrame) -> pd.DataFrame:
    """The `name`, `mz` and `rt` of each feature of a feature sheet; NaN where they are not known."""
    numbers = features.reindex(columns=["mz", "rt"]).apply(pd.to_numeric, errors="coerce").astype(float)
    return numbers.assign(name=compound_names(features))[["name", "mz", "rt"]]


def match_features(wanted: pd.DataFrame, features: pd.DataFrame, tolerances: Tolerances) -> pd.DataFrame:
    """For each feature of `wanted` that the new feature sheet has: its `column` there, and what it `matched_by`.

    Raises:
        InputError: If a required feature is missing, or fits several columns.
    """
    new, candidates = identities(features), {}
    ids, mz, rt = new.index.to_numpy(dtype=object), new["mz"].to_numpy(), new["rt"].to_numpy()
    names = new["name"].fillna(new.index.to_series()).to_numpy(dtype=object)
    for feature, own in zip(wanted.index, wanted.itertuples(), strict=True):
        off = np.abs(mz - own.mz)
        close = (off <= tolerances.ppm * 1e-6 * own.mz) & (np.abs(rt - own.rt) <= tolerances.rt_tolerance + 1e-12)
        possible = close | ~(off > _ANOTHER_ION)
        name = own.name if isinstance(own.name, str) else feature
        rules = {"ID": (ids == feature) & possible, "m/z and RT": close, "name": (names == name) & possible}
        candidates[feature] = next(((rule, ids[fits]) for rule, fits in rules.items() if fits.any()), ("", ids[:0]))
    single = {feature: (columns[0], rule) for feature, (rule, columns) in candidates.items() if len(columns) == 1}
    matches = pd.DataFrame(list(single.values()), pd.Index(list(single), dtype=str), ["column", "matched_by"])
    # A column that several features fit goes to the one of its ID, or else to a required one over a control.
    claim = 2 * (matches["matched_by"] == "ID") + wanted["required"][matches.index]
    strongest = matches[claim == claim.groupby(matches["column"]).transform("max")]
    matches = strongest.drop_duplicates("column", keep=False)
    if len(unmatched := wanted.index[wanted["required"]].difference(matches.index, sort=False)):
        fitting = {feature: candidates[feature][1] for feature in unmatched}
        raise InputError(_complaint(fitting, wanted, new, tolerances))
    return matches.rename_axis("feature")


def _complaint(fitting: dict[str, np.ndarray], wanted: pd.DataFrame, new: pd.DataFrame, tolerances: Tolerances) -> str:
    sentences = []
    if missing := [feature for feature, columns in fitting.items() if not len(columns)]:
        sentences.append(f"The new samples lack {len(missing)} of the features that are needed: {listed(missing, 20)}.")
        if namesakes := [feature for feature in missing if feature in new.index]:
            sentences.append(f"The columns called {listed(namesakes)} have another m/z.")
    for feature, columns in [item for item in fitting.items() if len(item[1])][:8]:
        shared = ", which another feature fits too" if len(columns) == 1 else ""
        sentences.append(f'"{feature}" is ambiguous: it fits {listed(columns)}{shared}.')
    if all(table[["mz", "rt"]].notna().all(axis=1).any() for table in (wanted, new)):
        sentences.append(
            f"Features were sought by name, and within {tolerances.ppm:g} ppm and {tolerances.rt_tolerance:g} in "
            "retention time. Change ppm or rt_tolerance, or give the right columns the panel's names."
        )
    else:
        sentences.append("Give the columns the panel's names. Matching by mass needs mz and rt in both studies.")
    return " ".join(sentences)
