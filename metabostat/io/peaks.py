"""What every reader returns."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from metabostat.core.aligning import distinct
from metabostat.core.errors import listed
from metabostat.core.sheet import plain
from metabostat.io import vocabulary
from metabostat.io.grid import Grid

_MODE_COLUMN = r"(ion|scan|esi)?polarity|(ion|ioni[sz]ation|esi|ms)?mode|platform"
_ADDUCT_COLUMN = r"(best|precursor)?(adduct|ion)s?(type|name|ions?|ionname)?|modifications|ionidentitiesionidentities"
_SAMPLES_SUMMED = 8
_POLARITIES = {
    "positive": r"(?i)(?<![a-z])pos(itive)?(?![a-z])|^(esi ?)?\(?\+\)?$|\]\d?\+",
    "negative": r"(?i)(?<![a-z])neg(ative)?(?![a-z])|^(esi ?)?\(?-\)?$|\]\d?-",
}


@dataclass
class Peaks:
    """The contents of one file.

    Attributes:
        values: Samples in rows.
        samples: What the file says about each sample, indexed by ID in the order of `values`.
        features: Likewise for the features.
        settings: Arguments of `Study` that the format states, such as `intensity_scale`. The user's own win.
        polarity: The ion mode of all features, in the file's words, if it states one.
        orientation: How the file lies; None for a long table, which lies neither way.
        batch_corrected: Whether the file says that its batches have been brought to one level.
        is_tidy: Whether the sheets were a Study's, and are to stay as they are.
    """

    values: np.ndarray
    samples: pd.DataFrame
    features: pd.DataFrame
    settings: dict[str, Any] = field(default_factory=dict)
    polarity: str = ""
    orientation: str | None = "samples_in_rows"
    batch_corrected: bool = False
    is_tidy: bool = False

    def declare_raw(self) -> None:
        """For a format that holds areas or concentrations. Negative values show that someone has changed them."""
        if np.mean(self.values < 0) < 0.05:
            self.settings["intensity_scale"] = "raw"

    def declare_units(self, units: str) -> None:
        """Take the scale from the file's own words for its values, if they name one."""
        if found := re.search(r"(?i)(?<![a-z])(log[ _-]?(2|10)(?!\d)|ln(?![a-z])|natural log)", units):
            self.settings["intensity_scale"] = f"log{found[2]}" if found[2] else "ln"

    def add_roles(self, types: Sequence[str], roles: Mapping[str, str]) -> None:
        """Add the column `role`, given each injection's type and a pattern for each role other than "sample"."""
        found = [
            next((role for role, pattern in roles.items() if re.fullmatch(pattern, plain(each))), "sample")
            for each in types
        ]
        if set(found) != {"sample"}:
            self.samples["role"] = found

    def set_aside_rows_without_position(self, grid: Grid) -> None:
        """A picked peak has an m/z. A row without one was typed in, as GNPS asks for a bioactivity."""
        features, options = with_standard_columns(self.features), grid.options
        if "mz" not in features:
            return
        unplaced = features.filter(["mz", "rt"]).isna().all(axis=1) & ~features.index.isin(options.measured)
        aside = unplaced.to_numpy() | features.index.isin(options.metadata)
        if not aside.any():
            return
        self._set_aside(aside)
        if guessed := [name for name in features.index[aside] if name not in options.metadata]:
            grid.notes.add(
                f"The rows {listed(guessed, 100)} have no m/z or retention time, and were read as sample metadata. "
                "Confirm that with metadata=, or list them in measured= if they hold intensities.",
                doubt=True,
            )

    def set_aside_subtotals(self, grid: Grid) -> None:
        """A feature that is the sum of the features before or after it, in every sample, was typed in as a total."""
        names = self.features.index
        totals = find_subtotals(self.values, names)
        if not totals.any():
            return
        totals |= [vocabulary.mentions_total(name) for name in names]  # of a class with one member, or of all
        totals &= ~names.isin(grid.options.measured)
        if totals.any():
            self._set_aside(totals)
            grid.notes.add(
                f"{listed(names[totals], 100)} are sums of other features, and were read as sample metadata. "
                "To analyse them, list them in measured=.",
                doubt=True,
            )

    def _set_aside(self, features: np.ndarray) -> None:
        names = distinct([*self.samples, *self.features.index[features]])[self.samples.shape[1] :]
        self.samples = pd.concat(
            [self.samples, pd.DataFrame(self.values[:, features], self.samples.index, names)], axis=1
        )
        self.values, self.features = self.values[:, ~features], self.features[~features]

    def flag_below_limit(self, below: np.ndarray, grid: Grid, *, usually: str) -> None:
        """Give each feature's share of values below its limit, and make gaps of them unless they are to be kept."""
        self.features["below_limit"] = below.mean(axis=0)
        if not (count := np.count_nonzero(below & (self.values > 0))):
            return
        said = f"{count} values of {listed(self.features.index[below.any(axis=0)], 3)} are below their limit"
        if (grid.options.below_limit or usually) == "gap":
            self.values = np.where(below, np.nan, self.values)
            grid.notes.add(f'{said}, and were read as gaps. To keep them, give below_limit="keep".')
        else:
            grid.notes.add(f'{said}, and were kept. To read them as gaps, give below_limit="gap".')


def find_subtotals(values: np.ndarray, names: pd.Index) -> np.ndarray:
    """A mask of the features that equal the sum of two or more adjacent ones. One called a total may be rounded."""
    some = np.nan_to_num(np.ascontiguousarray(values[:: 1 + len(values) // _SAMPLES_SUMMED]))
    found = np.zeros(len(names), dtype=bool)
    if len(some) < 3 or (some < 0).any():
        return found
    for order in (np.arange(len(names)), np.arange(len(names))[::-1]):
        table = some.take(order, axis=1)
        before = np.cumsum(table, axis=1) - table
        overall, overall_before = table.sum(axis=0), before.sum(axis=0)
        # Where a run must start to add up to each feature over all samples; then whether it does in each sample.
        start = np.searchsorted(overall_before + overall / 2, overall_before - overall)
        error = np.abs(before - before.take(start, axis=1, mode="clip") - table).sum(axis=0)
        for at in np.flatnonzero((error < 0.01 * overall) & (np.arange(len(names)) - start > 1)):
            tolerance = 0.01 if vocabulary.mentions_total(names[order[at]]) else 1e-5
            has_parts = overall[start[at] : at].max() < 0.99 * overall[at]  # and is not a copy of one
            varies = len(np.unique(table[:, at])) >= min(len(table), 4)
            found[order[at]] |= has_parts and varies and error[at] < tolerance * overall[at]
    return found


def with_polarity(features: pd.DataFrame, stated: str) -> pd.DataFrame:
    """Add `polarity`: from a column of ion modes, or else from the file's one mode, or else from the adducts."""

    def columns(pattern: str) -> list[pd.Series]:
        return [column for name, column in features.items() if vocabulary.is_named(str(name), pattern)]

    modes = [pd.Series(stated, features.index)] if stated else []
    for column in [*columns(_MODE_COLUMN), *modes, *columns(_ADDUCT_COLUMN)]:
        codes, labels = pd.factorize(column)
        signs = [_polarity(str(label)) for label in labels.tolist()]
        if any(signs):
            return features.assign(polarity=pd.Series(signs).array.take(codes, allow_fill=True))
    return features


def _polarity(label: str) -> str | None:
    found = [polarity for polarity, pattern in _POLARITIES.items() if re.search(pattern, label)]
    return found[0] if len(found) == 1 else None


def with_standard_columns(features: pd.DataFrame) -> pd.DataFrame:
    """Add `mz`, `rt`, `mass` and `name`, each from the first column that holds it under another name."""
    if not features.columns.is_unique:
        features = features.loc[:, ~features.columns.duplicated()]
    patterns = {
        "mz": vocabulary.MZ,
        "rt": f"{vocabulary.RT}|time",
        "mass": vocabulary.MASS,
        "name": f"{vocabulary.COMPOUND_NAME}|label",
    }
    for standard, pattern in patterns.items():
        found = [
            name
            for name in features.columns.tolist()
            if vocabulary.is_named(str(name), pattern) and features[name].notna().any()
        ]
        if not found:
            continue
        column = features[standard if standard in found else found[0]]
        if standard != "name" and not pd.api.types.is_numeric_dtype(column):
            if column.name == standard:
                features = features.rename(columns={standard: f"{standard} (text)"})
            number = column.astype(str).str.extract(r"^(\d+(?:[.,]\d+)?) ?[a-zA-Z/]*$")[0]
            column = number.str.replace(",", ".").astype(float)
        features = features.assign(**{standard: column.to_numpy()})
    return features


def position_names(features: pd.DataFrame) -> list[str]:
    """Names such as 181.0707@3.52 for features that have none; failing that, their row numbers."""
    features = with_standard_columns(features)
    places = [features[name] for name in ("mz" if "mz" in features else "mass", "rt") if name in features]
    parts = [[f"{value:.{4 if column.name != 'rt' else 2}f}" for value in column.astype(float)] for column in places]
    names = ["@".join(part for part in row if part != "nan") for row in zip(*parts, strict=True)]
    return [name or f"feature {row}" for row, name in enumerate(names or [""] * len(features), 1)]
