"""The columns that a feature adds to a model matrix. They are standardised as they are read, and never stored."""

from metabostat.core.arrays import Array
from metabostat.kernels.compiling import SIMD, inner

Exposures = tuple[Array, Array, Array]
"""Features × samples; features × (centre, scale), which standardise them; and modifiers × samples."""
Columns = tuple[Array, Exposures]
"""Covariates × samples, and the exposures."""


@inner(fastmath=SIMD)
def load_exposures(rows: Array, columns: Columns, feature: int, start: int, stop: int) -> None:
    """Write one feature's columns, for a run of the samples, into the rows that follow those of the covariates."""
    covariates, (features, scalings, modifiers) = columns
    values, centre, scale = features[feature, start:stop], scalings[feature, 0], scalings[feature, 1]
    for column in range(len(modifiers)):
        row, modifier = rows[len(covariates) + column], modifiers[column, start:stop]
        for place in range(len(values)):
            row[place] = modifier[place] * ((values[place] - centre) * scale)
