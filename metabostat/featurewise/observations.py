"""From injections to observations: one for each replicate at each value of the outcome."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from metabostat.core.arrays import Array
from metabostat.design.design import Design
from metabostat.design.fixed_effects import FixedEffects, group_means
from metabostat.featurewise.robust.projection import WorkingCovariance, sums_of_squares
from metabostat.kernels.tobit import ResidualForm


@dataclass(frozen=True)
class NullModel:
    """Least squares on the nuisance alone, for independent observations that are taken to be alike in leverage."""

    effects: FixedEffects
    n_rows: int

    @property
    def df(self) -> int:
        return self.n_rows - self.effects.rank

    @property
    def cells(self) -> Array:
        return self.effects.cells

    @cached_property
    def covariance(self) -> WorkingCovariance:
        return WorkingCovariance(np.ones(self.n_rows))

    @cached_property
    def leverages(self) -> Array:
        return np.full(self.n_rows, self.effects.rank / self.n_rows)

    @cached_property
    def residual_form(self) -> ResidualForm:
        return self.covariance.residual_form(*self.effects.sparse_basis())

    def residuals(self, whitened: Array) -> Array:
        return self.effects.residuals(whitened)


class Observations:
    """Which rows belong together. Shuffles move labels between observations, and never split one.

    Args:
        design: The design of the rows.
        codes: An integer per row, equal for equal outcomes.

    Attributes:
        first: The first row of each observation.
        of_row: The observation of each row.
        units: Each observation's replicate, as a code: a subject, or a cage of them. They are in order.
        paired: Whether most replicates have several observations.
        repeated: Whether some observations have several rows.
    """

    def __init__(self, design: Design, codes: Array) -> None:
        replicates, self.design = design.replicates(codes), design
        cells = replicates * (codes.max() + 1) + codes
        _, self.first, self.of_row = np.unique(cells, return_index=True, return_inverse=True)
        self.units = replicates[self.first]
        self.paired = bool((np.bincount(self.units) > 1).mean() >= 0.5)
        self.repeated = len(self.first) < len(codes)

    def means(self, X: Array) -> Array:
        """Observations × features: the mean of each one's observed values."""
        return group_means(X, self.of_row)

    @cached_property
    def null_model(self) -> NullModel:
        """The nuisance and, for paired observations, the replicates as blocks."""
        blocks = [self.units] if self.paired else []
        return NullModel(self.design.nuisance.fixed_effects_of_means(self.of_row, *blocks), len(self.first))

    def directions(self, numbers: Array) -> Array:
        """Labellings × observations × responses, made orthonormal given `null_model`. What it explains becomes zero."""
        n_labellings, n_rows, count = numbers.shape
        left = self.null_model.residuals(numbers.transpose(1, 0, 2).reshape(n_rows, -1).astype(float))
        left = left.reshape(n_rows, n_labellings, count).transpose(1, 0, 2)
        sizes, axes = np.linalg.eigh(left.swapaxes(1, 2) @ left)
        is_left = sizes > 1e-10 * (numbers**2).sum(axis=(1, 2))[:, None]
        return left @ (axes * is_left[:, None] / np.sqrt(np.where(is_left, sizes, 1))[:, None])


def standardised_effects(values: Array, observations: Observations, numbers: Array) -> dict[str, Array]:
    """Effect sizes by least squares on the observations, given the nuisance.

    Args:
        values: Rows × features, without gaps.
        observations: Of those rows.
        numbers: Rows × responses: a quantity, the indicator of one group, or those of several.

    Returns:
        `effect_size`: the partial correlation, or for several responses its square. For one response also the columns
        of `hedges_g`, which for pairs is in SDs of their differences.
    """
    model, numbers = observations.null_model, numbers[observations.first]
    residuals, directions = model.residuals(observations.means(values)), observations.directions(numbers[None])[0]
    total = sums_of_squares(residuals)
    if numbers.shape[1] > 1:
        return {"effect_size": ((directions.T @ residuals) ** 2).sum(axis=0) / total}
    term = model.residuals(numbers.astype(float))[:, 0]
    information, df = term @ term, model.df - 1
    slope = term @ residuals / information
    sd = np.sqrt(np.maximum(total - slope**2 * information, 0) / df)
    sd, n_effective = (np.sqrt(2) * sd, 2 * information) if observations.paired else (sd, 4 * information)
    return {"effect_size": slope * np.sqrt(information / total), **hedges_g(slope, sd, df, n_effective)}


def hedges_g(difference: Array, sd: Array, df: Array | float, n_effective: Array | float) -> dict[str, Array]:
    """Hedges' (1981) g, and the columns that its interval and power follow from."""
    g = np.where(sd > 0, difference / sd * (1 - 3 / (4 * df - 1)), np.nan)
    return {
        "hedges_g": g,
        "n_effective": np.broadcast_to(n_effective, g.shape),
        "df_residual": np.broadcast_to(df, g.shape),
    }
