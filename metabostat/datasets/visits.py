"""A simulated study that follows two groups of subjects over several visits."""

import numpy as np
import pandas as pd

from metabostat.core.errors import InputError, check_count
from metabostat.core.study import Study
from metabostat.design.splits import generator


def simulate_visits(
    n_subjects: int = 40,
    n_visits: int = 4,
    *,
    n_features: int = 200,
    n_markers: int = 10,
    effect: float = 2.0,
    subject_sd: float = 1.0,
    serial_correlation: float = 0.0,
    dropout: float = 0.1,
    gaps: float = 0.05,
    random_state: int | None = 0,
) -> Study:
    """Simulate raw intensities from a trial in which the markers of the treated half drift away from the controls'.

    Args:
        n_subjects: Subjects, in turn "control" and "treated".
        n_visits: Visits that are planned for each, called "t0", "t1" and so on.
        n_features: Features in all.
        n_markers: The first features, which respond: in turn upwards and downwards.
        effect: The markers' difference between the groups at the last visit, in residual standard deviations. It
            grows evenly from none at the first.
        subject_sd: The standard deviation between subjects, in the same unit.
        serial_correlation: The correlation of a subject's residuals at neighbouring visits.
        dropout: The chance, before each later visit, that a subject leaves for good.
        gaps: The share of values that are missing, at random.
        random_state: The seed.

    Returns:
        A study with the columns `subject`, `group`, `time` and `age`, whose `features["is_marker"]` is the truth.

    Examples:
        >>> import metabostat as ms
        >>> ms.datasets.simulate_visits(10, 3, dropout=0).intensities.shape
        (30, 200)
    """
    for name, count, least in (("n_subjects", n_subjects, 2), ("n_visits", n_visits, 2), ("n_markers", n_markers, 0)):
        check_count(name, count, least)
    check_count("n_features", n_features, max(n_markers, 1))
    for name, share in (("serial_correlation", serial_correlation), ("dropout", dropout), ("gaps", gaps)):
        if not 0 <= share < 1:
            raise InputError(f"{name} must be at least 0 and below 1; got {share!r}.")
    rng = generator(random_state, "simulate_visits")
    subjects, visits = np.divmod(np.arange(n_subjects * n_visits), n_visits)
    sheet = pd.DataFrame(
        {
            "subject": [f"p{subject + 1:03d}" for subject in subjects],
            "group": np.where(subjects % 2, "treated", "control"),
            "time": [f"t{visit:0{len(str(n_visits - 1))}d}" for visit in visits],
            "age": rng.uniform(25, 75, n_subjects).round(1)[subjects],
        }
    )
    sheet.index = pd.Index(sheet["subject"] + "_" + sheet["time"], name="sample_id")

    series = rng.normal(size=(n_subjects, n_visits, n_features))
    series[:, 1:] *= np.sqrt(1 - serial_correlation**2)
    for visit in range(1, n_visits):
        series[:, visit] += serial_correlation * series[:, visit - 1]
    values = series.reshape(len(sheet), n_features)
    values += subject_sd * rng.normal(size=(n_subjects, n_features))[subjects]
    values[:, :n_markers] += effect * np.outer(subjects % 2 * visits / (n_visits - 1), (-1) ** np.arange(n_markers))
    intensities = np.exp(rng.normal(12, 1, n_features) + 0.25 * values)
    intensities[rng.random(intensities.shape) < gaps] = np.nan
    stays = np.cumprod((rng.random(len(sheet)) >= dropout * (visits > 0)).reshape(n_subjects, n_visits), axis=1)

    names, seen = [f"m{j + 1:04d}" for j in range(n_features)], stays.ravel() > 0
    features = pd.DataFrame({"is_marker": np.arange(n_features) < n_markers}, names)
    return Study(pd.DataFrame(intensities, sheet.index, names)[seen], sheet[seen], features, intensity_scale="raw")
