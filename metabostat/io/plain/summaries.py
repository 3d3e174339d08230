"""Lines that were computed from the samples. They look just like samples, so only arithmetic tells them."""

import numpy as np
import pandas as pd

from metabostat.io.plain.axis import mean


def find_summaries(values: np.ndarray) -> np.ndarray:
    """A mask of the rows that are the mean, sum, greatest or least of the others, or an odd number's median."""
    values = values[:, (values > 0).sum(axis=0) > 2][:, :20]
    if values.shape[1] < 3:
        return np.zeros(len(values), dtype=bool)
    # A summary may be there twice, and a copy of a sample is no summary.
    _, first, copy_of = np.unique(np.nan_to_num(values), axis=0, return_index=True, return_inverse=True)
    rows = values[first]
    picked = _are_picked(rows)
    highest = ~(rows < np.fmax.reduce(rows)).any(axis=1)
    averaged = _match(rows, mean(rows[~picked].T)) | _match(rows, mean(rows[~picked & ~highest].T))
    summed = _match(rows, np.nansum(rows[~(picked | averaged | highest)], axis=0)) & highest
    found = picked | averaged | summed
    return found[copy_of] if (~found).sum() > 2 else np.zeros(len(values), dtype=bool)


def _are_picked(rows: np.ndarray) -> np.ndarray:
    """The rows whose every value is also another row's, in a table where values seldom recur."""
    recurs = np.column_stack([pd.Index(column).duplicated(keep=False) for column in rows.T])
    share = mean(np.where(rows > 0, recurs, np.nan))
    return (share == 1) & ((rows > 0).sum(axis=1) > 2) & (np.nanmedian(share) < 0.5)


def _match(rows: np.ndarray, summary: np.ndarray) -> np.ndarray:
    """The rows that equal a summary, but for rounding."""
    rounding = np.where((np.nan_to_num(rows) % 1 == 0).all(axis=1), 0.5, 0)[:, None]
    differs = np.abs(rows - summary) > np.maximum(rounding, 1e-4 * np.abs(summary))
    return ~differs.any(axis=1) & ((rows > 0).sum(axis=1) > 2) & ((rows > 0).mean(axis=1) > 0.5)
