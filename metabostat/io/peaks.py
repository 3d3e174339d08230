"""What every reader is given and what it returns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from metabostat.core.errors import InputError
from metabostat.io import vocabulary
from metabostat.io.grid import Grid, Positions
from metabostat.io.sheets import typed
from metabostat.io.table import Table


@dataclass(frozen=True)
class Hints:
    """What the user said about the layout.

    Attributes:
        open: Opens a further file of the study, given its role, path and worksheet.
        sheet: The sample sheet, with its IDs still in a column.
    """

    open: Callable[[str, Path, str | None], Grid]
    sheet: pd.DataFrame | None = None
    orientation: str | None = None
    id_column: str | None = None
    metadata: Sequence[str] = ()
    measured: Sequence[str] = ()


@dataclass
class Peaks:
    """The contents of one file.

    Attributes:
        values: Samples in rows.
        samples: What the file says about each sample, indexed by ID in the order of `values`.
        features: Likewise for the features.
        intensity_scale: The scale, if the format states it.
    """

    values: np.ndarray
    samples: pd.DataFrame
    features: pd.DataFrame
    intensity_scale: str | None = None


def annotations(text: pd.DataFrame, grid: Grid) -> pd.DataFrame:
    """Feature annotations with their types."""
    return typed(text, grid, gaps=("NA", "N/A", "null"))


def with_standard_columns(features: pd.DataFrame) -> pd.DataFrame:
    """Add `mz`, `rt`, `mass` and `name`, each from the first column that holds it under another name."""
    features = features.loc[:, ~features.columns.duplicated()]
    patterns = {
        "mz": vocabulary.MZ,
        "rt": vocabulary.RT,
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


def features_in_rows(
    table: Table, samples: Positions, ids: Sequence[str], name: str | None, skip: Positions = ()
) -> Peaks:
    """Read an export with one row per feature.

    Args:
        table: The export.
        samples: The columns of intensities.
        ids: Their sample IDs.
        name: A pattern for the column that names features. Those without a name get their m/z and retention time.
        skip: Columns that are neither intensities nor annotations.
    """
    if not len(samples):
        raise InputError(
            f"{table.grid.name} has no columns of intensities where its format keeps them. "
            'Export it again with them, or give format="table".'
        )
    others = np.setdiff1d(table.columns, [*samples, *skip]).tolist()
    text = table.frame(others)
    features = annotations(text, table.grid)
    found = [column for column in table.find(name) if column in others] if name is not None else []
    names = list(text.iloc[:, others.index(found[0])]) if found else [""] * len(text)
    if any(label in ("", "null") for label in names):
        names = [b if a in ("", "null") else a for a, b in zip(names, position_names(features), strict=True)]
    values = table.grid.numbers(table.rows, samples).T
    return Peaks(values, pd.DataFrame(index=list(ids)), features.set_axis(names))
