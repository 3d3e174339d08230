"""A simulated peak table in which each compound gives several ions."""

import numpy as np
import pandas as pd

from metabostat.core.errors import check_choice, check_count
from metabostat.core.study import Study
from metabostat.datasets.two_groups import SIMULATED
from metabostat.design.splits import generator

# Each ion's multiple of the neutral mass, shift and charge, and the share of compounds that form it.
_IONS: dict[str, dict[str, tuple[float, float, int, float]]] = {
    "positive": {
        "M+H": (1, 1.007276, 1, 1.0),
        "M+Na": (1, 22.989221, 1, 0.4),
        "M+K": (1, 38.963158, 1, 0.15),
        "M+NH4": (1, 18.033826, 1, 0.15),
        "M+H-H2O": (1, -17.003289, 1, 0.25),
        "M+H-CH2O2": (1, -44.998203, 1, 0.1),
        "2M+H": (2, 1.007276, 1, 0.1),
        "M+2H": (0.5, 1.007276, 2, 0.05),
    },
    "negative": {
        "M-H": (1, -1.007276, 1, 1.0),
        "M+Cl": (1, 34.969401, 1, 0.2),
        "M+FA-H": (1, 44.998203, 1, 0.3),
        "M-H-H2O": (1, -19.017841, 1, 0.2),
        "M-H-CO2": (1, -44.997106, 1, 0.15),
        "2M-H": (2, -1.007276, 1, 0.15),
        "M-2H": (0.5, -1.007276, 2, 0.05),
    },
}
_WITH_A_FRAGMENT = 0.1
_WITH_AN_ISOTOPE = 0.6
_DECOYS = 0.2
_PATHWAY_SIZE = 10
_PATHWAY_CORRELATION = 0.5


def simulate_ions(
    n_per_group: int = 20,
    n_compounds: int = 150,
    *,
    polarity: str = "positive",
    shift: float = 1.5,
    noise: float = 0.1,
    missing: float = 0.05,
    random_state: int | None = 0,
) -> Study:
    """A peak table of isotopes, adducts and fragments, with dilution, two batches, gaps and one changed pathway.

    A fifth of the compounds are decoys: each elutes with another, and half of them lie an adduct's step from it.
    The compounds of a pathway correlate at 0.5, and those of "pathway 1" are higher in the cases.

    Args:
        n_per_group: Samples in each of "control" and "case".
        n_compounds: Compounds, in pathways of ten.
        polarity: "positive" or "negative". The feature sheet does not state it.
        shift: The change of the first pathway, in biological standard deviations of the log intensity.
        noise: The typical technical CV of an ion.
        missing: The share of values that fall below the detection limit.
        random_state: The seed.

    Returns:
        A study whose `features` has `mz`, `rt` in minutes, `pathway`, `true_group` and `true_ion`.

    Examples:
        >>> import metabostat as ms
        >>> ms.datasets.simulate_ions(n_compounds=50).features["true_group"].nunique()
        50
    """
    check_count("n_per_group", n_per_group, 2)
    check_count("n_compounds", n_compounds, 2)
    check_choice("polarity", polarity, _IONS)
    rng, n = generator(random_state, "simulated ions"), 2 * n_per_group
    ions = _draw_ions(n_compounds, _IONS[polarity], rng)
    compound, is_case, batch = ions["true_group"].to_numpy(), np.arange(n) >= n_per_group, np.arange(n) % 2
    pathway = np.arange(n_compounds) // _PATHWAY_SIZE
    biology = np.sqrt(_PATHWAY_CORRELATION) * rng.normal(size=(n, pathway.max() + 1))[:, pathway]
    biology += np.sqrt(1 - _PATHWAY_CORRELATION) * rng.normal(size=(n, n_compounds))
    biology += shift * np.outer(is_case, pathway == 0)
    amounts = rng.normal(13, 1.2, n_compounds) + biology * rng.uniform(0.4, 0.8, n_compounds)
    logs = amounts[:, compound] + np.log(ions.pop("share").to_numpy()) + rng.normal(0, 0.5, (n, 1))
    logs += rng.normal(0.6, 0.3, len(ions)) * batch[:, None]
    logs += noise * rng.uniform(0.5, 1.5, len(ions)) * rng.normal(size=logs.shape)
    logs[logs < np.quantile(logs, missing)] = np.nan

    ids, names = [f"S{i:03d}" for i in range(1, n + 1)], [f"F{i:05d}" for i in range(1, len(ions) + 1)]
    sheet = pd.DataFrame({"group": np.where(is_case, "case", "control"), "batch": np.where(batch, "B2", "B1")}, ids)
    features = ions.assign(pathway=[f"pathway {each + 1}" for each in pathway[compound]]).set_axis(names)
    return Study(pd.DataFrame(np.exp(logs), ids, names), sheet, features, intensity_scale="raw", notes=[SIMULATED])


def _draw_ions(
    n_compounds: int, kinds: dict[str, tuple[float, float, int, float]], rng: np.random.Generator
) -> pd.DataFrame:
    mass, rt = rng.uniform(120, 800, n_compounds), rng.uniform(0.5, 15, n_compounds)
    decoys, beside = rng.permutation(n_compounds)[: 2 * int(_DECOYS * n_compounds)].reshape(2, -1)
    rt[decoys] = rt[beside]
    plainest, commonest_adduct = list(kinds.values())[:2]
    mass[decoys[::2]] = mass[beside[::2]] + commonest_adduct[1] - plainest[1]
    rows = []
    for compound in range(n_compounds):
        formed = [
            (name, multiple * mass[compound] + shift, charge, 1.0 if chance == 1 else rng.uniform(0.1, 0.6))
            for name, (multiple, shift, charge, chance) in kinds.items()
            if rng.random() < chance
        ]
        if rng.random() < _WITH_A_FRAGMENT:
            formed.append(("fragment", rng.uniform(0.4, 0.8) * mass[compound], 1, rng.uniform(0.1, 0.6)))
        for name, mz, charge, share in formed:
            rows.append((mz, rt[compound], compound, name, share))
            if rng.random() < _WITH_AN_ISOTOPE * share:
                heavy = (f"13C isotope of {name}", share * mz * charge * 0.0006)
                rows.append((mz + 1.003355 / charge, rt[compound], compound, *heavy))
    ions = pd.DataFrame(rows, columns=["mz", "rt", "true_group", "true_ion", "share"])
    ions["mz"] = (ions["mz"] * (1 + rng.normal(0, 2e-6, len(ions)))).round(4)
    ions["rt"] = (ions["rt"] + rng.normal(0, 0.008, len(ions))).round(3)
    return ions.sort_values("mz")
