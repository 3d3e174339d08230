"""One row for each pair of sample and feature."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from metabostat.core.errors import InputError, listed
from metabostat.io.cells import Kind
from metabostat.io.columns import annotations, typed
from metabostat.io.peaks import Peaks
from metabostat.io.table import Table
from metabostat.io.vocabulary import ABOUT_SAMPLES, MZ, RT, is_named


@dataclass(frozen=True)
class Keys:
    """The samples or features of a long table: each row's number among them, and the name of each."""

    codes: np.ndarray
    names: list[str]

    @classmethod
    def of(cls, table: Table, columns: list[int]) -> "Keys":
        """Those that these columns tell apart, in the order in which they first occur."""
        text = table.frame(columns).set_axis(columns, axis=1)
        codes = text.groupby(columns, sort=False).ngroup().to_numpy()
        first = np.unique(codes, return_index=True)[1]
        if len(unnamed := first[text.iloc[first, 0] == ""]):
            raise InputError(
                f"{table.grid.name}: line {table.grid.lines[table.rows[unnamed[0]]]} has no "
                f'"{table.names[columns[0]]}". Fill it in, or remove the line.'
            )
        return cls(codes, [" ".join(filter(None, cells)) for cells in text.iloc[first].to_numpy()])

    @property
    def first(self) -> np.ndarray:
        return np.unique(self.codes, return_index=True)[1]

    def determine(self, codes: np.ndarray) -> bool:
        """Whether a column has one value for each of them."""
        return bool((codes[self.first][self.codes] == codes).all())


def column_codes(table: Table, column: int) -> np.ndarray:
    """A number for each distinct cell of a column."""
    cells = table.grid.cells(table.rows, [column])
    is_text = (cells.kinds == Kind.TEXT).any()
    return pd.factorize(
        np.array(table.column(column), dtype=object) if is_text else cells.values[:, 0], use_na_sentinel=False
    )[0]


def repeated_pairs(samples: Keys, features: Keys) -> np.ndarray:
    """A mask of the rows whose sample and feature an earlier row has too."""
    return pd.Index(samples.codes * len(features.names) + features.codes).duplicated()


def read_long(table: Table, samples: Keys, features: Keys, amount: int, *, used: list[int]) -> Peaks:
    """Spread the amounts out. Other columns go to the samples or features, if they have one value for each.

    Args:
        table: The long table.
        samples: Its samples.
        features: Its features.
        amount: The column of intensities.
        used: Columns that are to be no metadata.
    """
    grid = table.grid
    if (repeated := repeated_pairs(samples, features)).any():
        row = repeated.argmax()
        raise InputError(
            f'{grid.name}: line {grid.lines[table.rows[row]]} gives "{features.names[features.codes[row]]}" for '
            f'"{samples.names[samples.codes[row]]}" a second time. Give each injection and each feature its own name.'
        )
    values = np.full((len(samples.names), len(features.names)), np.nan)
    values[samples.codes, features.codes] = grid.numbers(table.rows, [amount])[:, 0]
    of_samples, of_features, varying = [], [], []
    medians: dict[str, np.ndarray] = {}
    for column in np.setdiff1d(table.columns, [amount, *used]).tolist():
        name, codes = table.names[column], column_codes(table, column)
        if samples.determine(codes) and (codes.any() or is_named(name, ABOUT_SAMPLES)):
            of_samples.append(column)
        elif features.determine(codes):
            of_features.append(column)
        elif is_named(name, f"{MZ}|(best)?({RT})|rtapex"):
            numbers = pd.Series(grid.glimpse(table.rows, [column])[:, 0])
            medians.setdefault(
                "mz" if is_named(name, MZ) else "rt", numbers.groupby(features.codes).median().to_numpy()
            )
        elif name:
            varying.append(name)
    if varying:
        grid.notes.add(f"These columns vary from peak to peak, and were left out: {listed(varying, 20)}.")
    about_samples = typed(table.frame(of_samples, table.rows[samples.first]).set_axis(samples.names), grid)
    about_features = annotations(table.frame(of_features, table.rows[features.first]).set_axis(features.names), grid)
    return Peaks(values, about_samples, about_features.assign(**medians))
