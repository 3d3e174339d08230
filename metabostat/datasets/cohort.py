"""A simulated prospective cohort, followed until a disease or the end of the study."""

import numpy as np
import pandas as pd

from metabostat.core.errors import InputError, check_count
from metabostat.core.study import Study
from metabostat.design.splits import generator

_YEARS_FOLLOWED = (6.0, 12.0)
_N_PATHWAYS = 10


def simulate_cohort(
    n_samples: int = 1000,
    *,
    n_features: int = 100,
    n_markers: int = 6,
    hazard_ratio: float = 1.5,
    yearly_risk: float = 0.015,
    random_state: int | None = 0,
) -> Study:
    """Simulate raw intensities at baseline. Age and BMI raise the hazard, and move many features too.

    Args:
        n_samples: People, with one sample each.
        n_features: Features in all.
        n_markers: The first features, which in turn raise and lower the hazard.
        hazard_ratio: Of a marker, for each standard deviation of its logarithm.
        yearly_risk: The hazard of an average person.
        random_state: The seed.

    Returns:
        A study with the columns `age`, `sex`, `bmi`, `site`, `time` (years), `event` and `age_at_exit`. Its
        `features["is_marker"]` is the truth, and `features["HMDB"]` holds made-up IDs. Features of one
        `features["pathway"]` are correlated.

    Examples:
        >>> import metabostat as ms
        >>> ms.datasets.simulate_cohort(200, n_features=20).intensities.shape
        (200, 20)
    """
    check_count("n_samples", n_samples, 10)
    check_count("n_markers", n_markers)
    check_count("n_features", n_features, max(n_markers, 1))
    if not (hazard_ratio > 0 and yearly_risk > 0):
        raise InputError(f"hazard_ratio and yearly_risk must be positive; got {hazard_ratio!r} and {yearly_risk!r}.")
    rng = generator(random_state, "simulate_cohort")
    confounders = rng.normal(size=(n_samples, 2))
    pathway_of = np.arange(n_features) % _N_PATHWAYS
    pathways = rng.normal(size=(n_samples, _N_PATHWAYS))[:, pathway_of]
    values = confounders @ rng.normal(0, 0.25, (2, n_features)) + 0.5 * pathways
    values += rng.normal(size=values.shape)
    values /= values.std(axis=0)

    log_ratios = np.log(hazard_ratio) * (-1.0) ** np.arange(n_markers)
    hazards = yearly_risk * np.exp(confounders @ [0.5, 0.4] + values[:, :n_markers] @ log_ratios)
    until_event, until_end = rng.exponential(1 / hazards), rng.uniform(*_YEARS_FOLLOWED, n_samples)
    age, time = (55 + 8 * confounders[:, 0]).round(1), np.ceil(100 * np.minimum(until_event, until_end)) / 100
    columns = {
        "age": age,
        "sex": rng.choice(["female", "male"], n_samples),
        "bmi": (27 + 4 * confounders[:, 1]).round(1),
        "site": rng.choice(["east", "north", "west"], n_samples),
        "time": time,
        "event": (until_event < until_end).astype(int),
        "age_at_exit": (age + time).round(2),
    }
    ids = pd.Index([f"p{number:05d}" for number in range(1, n_samples + 1)], name="sample_id")
    names = [f"m{number:04d}" for number in range(1, n_features + 1)]
    about = {"is_marker": np.arange(n_features) < n_markers, "HMDB": [f"HMDB9{name[1:]:0>6}" for name in names]}
    about["pathway"] = [f"pathway {number + 1}" for number in pathway_of]
    intensities = pd.DataFrame(np.exp(rng.normal(12, 1, n_features) + 0.25 * values), ids, names)
    return Study(intensities, pd.DataFrame(columns, ids), pd.DataFrame(about, names), intensity_scale="raw")
