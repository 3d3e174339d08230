"""A simulated LC-MS study of two groups."""

import numpy as np
import pandas as pd

from metabostat.core.arrays import Array
from metabostat.core.errors import InputError, check_count
from metabostat.core.study import Study
from metabostat.design.splits import generator

SIMULATED = "These data are simulated."
_QC_EVERY = 6
_CLUSTER_SIZE = 8


def simulate_study(
    n_control: int = 30,
    n_case: int = 30,
    n_features: int = 400,
    n_markers: int = 12,
    *,
    shift: float = 1.3,
    n_batches: int = 2,
    drift: float = 0.3,
    missing: float = 0.05,
    random_state: int | None = 0,
) -> Study:
    """A peak table with log-normal, correlated features, pooled QCs, drift, gaps and planted markers.

    The sheet has `group` ("control", "case"), `sample_type`, `batch` and `run_order`. `features` has `mz`, `rt`,
    `planted`, and `true_log2_fold_change`. About one feature in twelve is too noisy for the QC filter.

    Args:
        n_control: Samples in the control group.
        n_case: Samples in the case group.
        n_features: Features, in correlated clusters of eight.
        n_markers: Features that differ between the groups, alternately up and down.
        shift: A marker's difference, in biological standard deviations of the log intensity.
        n_batches: Analytical batches. Each starts and ends with a QC, and has one after every six samples.
        drift: The typical size of drift and of batch steps, on the natural-log scale.
        missing: The share of values that fall below the detection limit and are left empty.
        random_state: The seed.

    Returns:
        A study of raw intensities, whose `features["planted"]` is the truth.

    Examples:
        >>> import metabostat as ms
        >>> study = ms.datasets.simulate_study(n_features=50)
        >>> int(study.features["planted"].sum())
        12
    """
    for name, count in {"n_control": n_control, "n_case": n_case, "n_features": n_features}.items():
        check_count(name, count, 2)
    check_count("n_batches", n_batches, 1)
    check_count("n_markers", n_markers)
    if n_markers > n_features:
        raise InputError(f"n_markers ({n_markers}) cannot exceed n_features ({n_features}).")
    rng = generator(random_state, "simulated study")
    sheet = _run_sheet(n_control, n_case, n_batches, rng)
    planted = rng.permutation(n_features) < n_markers
    level = np.where(planted, rng.normal(12.5, 1.0, n_features), rng.normal(12.0, 1.6, n_features))
    spread = rng.uniform(0.3, 0.7, n_features)
    effect = np.zeros(n_features)
    effect[planted] = shift * spread[planted] * (-1.0) ** np.arange(n_markers)

    is_qc = (sheet["sample_type"] == "QC").to_numpy()
    logs = level + spread * correlated_noise(len(sheet), n_features, rng) + np.outer(sheet["group"] == "case", effect)
    logs[is_qc] = np.log(np.exp(logs[~is_qc]).mean(axis=0))
    precision = np.where(~planted & (rng.random(n_features) < 0.08), 0.35, rng.uniform(0.04, 0.11, n_features))
    logs += precision * rng.normal(size=logs.shape) + drift * _drift(sheet, n_features, rng)
    logs[logs < np.quantile(logs, missing)] = np.nan

    mz, rt = np.sort(rng.uniform(80, 900, n_features)).round(4), rng.uniform(0.5, 15, n_features).round(2)
    names = [f"F{number:04d}_{value:.3f}" for number, value in enumerate(mz, start=1)]
    features = {"mz": mz, "rt": rt, "planted": planted, "true_log2_fold_change": effect / np.log(2)}
    table = pd.DataFrame(np.exp(logs), sheet.index, names)
    return Study(table, sheet, pd.DataFrame(features, names), intensity_scale="raw", notes=[SIMULATED])


def correlated_noise(n_samples: int, n_features: int, rng: np.random.Generator) -> Array:
    """Standard normal features with a correlation of 0.45 in clusters of eight, and 0.05 between them."""
    cluster = rng.permutation(n_features) // _CLUSTER_SIZE
    shared = rng.normal(size=(n_samples, cluster.max() + 1))[:, cluster]
    own = rng.normal(size=(n_samples, n_features))
    return np.sqrt(0.05) * rng.normal(size=(n_samples, 1)) + np.sqrt(0.4) * shared + np.sqrt(0.55) * own


def _run_sheet(n_control: int, n_case: int, n_batches: int, rng: np.random.Generator) -> pd.DataFrame:
    groups = np.repeat(["control", "case"], [n_control, n_case])
    rows: list[tuple[str | None, str]] = []
    for batch in range(n_batches):
        members = rng.permutation(groups[batch::n_batches]).tolist()
        for start in range(0, len(members), _QC_EVERY):
            rows += [(group, f"B{batch + 1}") for group in [None, *members[start : start + _QC_EVERY]]]
        rows.append((None, f"B{batch + 1}"))
    sheet = pd.DataFrame(rows, columns=["group", "batch"])
    sheet["sample_type"] = np.where(sheet["group"].isna(), "QC", "sample")
    sheet["run_order"] = np.arange(1, len(sheet) + 1)
    prefix = sheet["sample_type"].map({"QC": "QC", "sample": "S"})
    ids = prefix + (sheet.groupby("sample_type").cumcount() + 1).map("{:03d}".format)
    return sheet.set_axis(pd.Index(ids, name="sample_id"))


def _drift(sheet: pd.DataFrame, n_features: int, rng: np.random.Generator) -> Array:
    """A step per batch, and a fading signal within it, of a different size for each feature."""
    batch = pd.factorize(sheet["batch"])[0]
    progress = sheet.groupby("batch")["run_order"].rank(pct=True).to_numpy()[:, None]
    step, fade = rng.normal(0, 0.6, (2, batch.max() + 1, n_features))
    return step[batch] - (1 + fade[batch]) * (np.sqrt(progress + 0.2) - 0.8) * 1.5
