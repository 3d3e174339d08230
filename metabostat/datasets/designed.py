"""A simulated designed experiment with known effects."""

from collections.abc import Mapping, Sequence
from itertools import product

import numpy as np
import pandas as pd

from metabostat.core.errors import InputError, check_count, listed
from metabostat.core.study import Study
from metabostat.design.splits import generator

PROPRANOLOL_EFFECTS = {"strain": 1.5, "dose": 1.5, "time": 1.0, "strain × dose": 1.0}


def simulate_design(
    factors: Mapping[str, Sequence[str | float]] | None = None,
    effects: Mapping[str, float] | None = None,
    *,
    n_replicates: int = 4,
    n_features: int = 200,
    n_markers: int = 10,
    gaps: float = 0.0,
    random_state: int | None = 0,
) -> Study:
    """Simulate raw intensities from a factorial experiment, with effects that add on the log scale.

    The default is the propranolol design of Xu et al. (2016): three strains, four doses and three times, with
    only untreated cultures at time 0, which makes 27 of the 36 cells.

    Args:
        factors: The levels of each factor, fully crossed. Numeric levels act in proportion to their value.
        effects: The size of each planted effect, keyed by a factor or by a pair such as "strain × dose": the root
            mean square shift of its markers, in residual standard deviations. Left out, the default design has
            three main effects and one interaction, and any other has 1.5 for each factor.
        n_replicates: Biological replicates per cell.
        n_features: Features in all.
        n_markers: Features that carry each effect.
        gaps: The share of values that are missing, at random.
        random_state: The seed.

    Returns:
        A study whose `features["effect"]` names the effect that each feature carries, or is empty.

    Examples:
        >>> import metabostat as ms
        >>> ms.datasets.simulate_design().intensities.shape
        (108, 200)
    """
    for name, count in (("n_replicates", n_replicates), ("n_features", n_features), ("n_markers", n_markers)):
        check_count(name, count, 1)
    if not 0 <= gaps < 1:
        raise InputError(f"gaps is a share, at least 0 and below 1; got {gaps!r}.")
    if effects is None:
        effects = PROPRANOLOL_EFFECTS if factors is None else dict.fromkeys(factors, 1.5)
    if n_markers * len(effects) > n_features:
        raise InputError(f"{len(effects)} effects of {n_markers} markers need more than n_features={n_features}.")
    cells = _cells(factors)
    sheet = cells.loc[cells.index.repeat(n_replicates)]
    sheet.index = pd.Index([f"s{i + 1:04d}" for i in range(len(sheet))], name="sample_id")

    rng = generator(random_state, "simulate_design")
    shared = rng.normal(size=(len(sheet), 5)) @ rng.normal(size=(5, n_features)) / np.sqrt(5)
    values = np.sqrt(0.2) * shared + np.sqrt(0.8) * rng.normal(size=shared.shape)
    carried = np.full(n_features, "", dtype=object)
    for number, (effect, size) in enumerate(effects.items()):
        markers = slice(number * n_markers, (number + 1) * n_markers)
        values[:, markers] += size * _pattern(sheet, effect, n_markers, rng)
        carried[markers] = effect if size else ""
    intensities = np.exp(rng.normal(12, 1, n_features) + 0.25 * values)
    intensities[rng.random(intensities.shape) < gaps] = np.nan
    names = [f"m{j + 1:04d}" for j in range(n_features)]
    features = pd.DataFrame({"effect": carried}, index=names)
    return Study(pd.DataFrame(intensities, sheet.index, names), sheet, features, intensity_scale="raw")


def _cells(factors: Mapping[str, Sequence[str | float]] | None) -> pd.DataFrame:
    if factors is not None:
        return pd.DataFrame(product(*factors.values()), columns=list(factors))
    cells = _cells({"strain": ["S1", "S2", "S3"], "dose": [0, 0.2, 0.4, 0.6], "time": [0, 10, 60]})
    return cells[(cells["time"] > 0) | (cells["dose"] == 0)]


def _pattern(sheet: pd.DataFrame, effect: str, n_markers: int, rng: np.random.Generator) -> np.ndarray:
    """Shifts with a root mean square of 1: the product of a centred response to each factor of the effect."""
    pattern = np.ones((len(sheet), n_markers))
    for name in map(str.strip, effect.split("×")):
        if name not in sheet:
            raise InputError(f'The effect "{effect}" names "{name}", but the factors are {listed(sheet.columns)}.')
        codes, levels = pd.factorize(sheet[name])
        if len(levels) < 2:
            raise InputError(f'The factor "{name}" needs two levels to have an effect.')
        response = rng.normal(size=(len(levels), n_markers))
        if pd.api.types.is_numeric_dtype(levels):
            response = np.outer(levels.to_numpy(dtype=float), response[0])
        pattern *= response[codes] - response[codes].mean(axis=0)
    return pattern / np.sqrt((pattern**2).mean(axis=0))
