"""What every reader returns."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from metabostat.core.errors import listed
from metabostat.core.sheet import plain
from metabostat.core.study import Study
from metabostat.io import vocabulary
from metabostat.io.grid import Grid

_MODE_COLUMN = r"(ion|scan|esi)?polarity|(ion|ioni[sz]ation|esi|ms)?mode|platform"
_ADDUCT_COLUMN = r"(best|precursor)?(adduct|ion)s?(type|name|ions?|ionname)?|modifications|ionidentitiesionidentities"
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
        is_tidy: Whether the sheets were a Study's, and are to stay as they are.
    """

    values: np.ndarray
    samples: pd.DataFrame
    features: pd.DataFrame
    settings: dict[str, Any] = field(default_factory=dict)
    polarity: str = ""
    is_tidy: bool = False

    @classmethod
    def of_study(cls, study: Study) -> "Peaks":
        settings = {
            "intensity_scale": study.intensity_scale,
            "zeros": study.zeros,
            "qc": list(study.roles.index[study.roles == "qc"]),
            "blanks": list(study.roles.index[study.roles == "blank"]),
            "batch": study.batch or False,
            "run_order": study.run_order or False,
        }
        return cls(study.intensities.to_numpy(), study.samples, study.features, settings, is_tidy=True)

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
        self.samples[list(features.index[aside])] = self.values[:, aside]
        self.values, self.features = self.values[:, ~aside], self.features[~aside]
        if guessed := [name for name in features.index[aside] if name not in options.metadata]:
            grid.notes.add(
                f"The rows {listed(guessed, 100)} have no m/z or retention time, and were read as sample metadata. "
                "Confirm that with metadata=, or list them in measured= if they hold intensities.",
                doubt=True,
            )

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
    features = features.loc[:, ~features.columns.duplicated()]
    patterns = {
        "mz": vocabulary.MZ,
        "rt": f"{vocabulary.RT}|time",
        "mass": vocabulary.MASS,
        "name": f"{vocabulary.COMPOUND_NAME}|label",
    }
    for standard, pattern in patterns.items():
        found = [name for name in features if vocabulary.is_named(str(name), pattern) and features[name].notna().any()]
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
