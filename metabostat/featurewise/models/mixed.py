"""lmerTest's fit of one random intercept, or two nested ones, for every feature at once."""

from dataclasses import replace

import numpy as np

from metabostat.core.arrays import Array
from metabostat.featurewise.models.fits import NO_SPREAD, NOT_CONVERGED, Fits
from metabostat.featurewise.models.linear import ALL, Columns, least_squares
from metabostat.kernels.reml import HIGHEST, Work, fit_features_by_reml


def fit_mixed(
    values: Array,
    matrix: Array,
    subjects: Array,
    clusters: Array | None = None,
    *,
    columns: Columns = ALL,
) -> Fits:
    """REML for each feature, with Satterthwaite's degrees of freedom.

    A level that adds nothing (a row per subject, or a subject per cluster) is left out, so the codes of any
    `Design` will do. With neither level this is `fit_linear`.

    Args:
        values: Samples × features, with gaps as NaN.
        matrix: Samples × the fixed columns, as for `fit_linear`.
        subjects: A code (0, 1, ...) per sample.
        clusters: A code per sample, shared by all the samples of a subject.
        columns: As for `fit_linear`.
    """
    start = least_squares(values, matrix, columns=columns)
    clusters = subjects if clusters is None else clusters
    n_subjects, n_clusters = len(np.unique(subjects)), len(np.unique(clusters))
    if n_clusters == len(values):
        return start.fits
    used = np.array([n_subjects < len(values), n_clusters < n_subjects])
    layout = np.column_stack([clusters, subjects]).astype(np.int64)
    order, fits = np.lexsort(layout.T[::-1]), start.fits
    sizes = np.array([np.bincount(subjects).max(), np.bincount(clusters).max()], dtype=float)
    rows, spread = np.ascontiguousarray(start.basis.to_columns[columns]), np.sqrt(fits.variance)
    # The model is fitted to standardised least-squares residuals, so that the level and the unit cost no digits.
    standardised = np.ascontiguousarray(start.residuals[:, order] / spread[:, None])
    work, basis = _work(len(values), rows.shape[1], sizes), start.basis.vectors[order]
    shifts, unscaled, slopes, variance, points = fit_features_by_reml(
        work, basis, start.aliased, standardised, layout[order], used, rows
    )
    reason = fits.reason.copy()
    reason[(reason == "") & np.isnan(variance)] = NOT_CONVERGED
    reason[(points >= HIGHEST).any(axis=1)] = NO_SPREAD
    variance = np.where(reason == "", variance * fits.variance, np.nan)
    return replace(
        fits,
        coefficients=fits.coefficients + spread[:, None] * (shifts @ rows.T),
        unscaled=unscaled,
        variance=variance,
        slopes=slopes[:, used] * fits.variance[:, None, None, None],
        components=np.expm1(points) / sizes * variance[:, None],
        reason=reason,
    )


def _work(n_rows: int, n_columns: int, sizes: Array) -> Work:
    width = n_columns + 1
    return Work(
        data=np.zeros((width, n_rows)),
        subject_starts=np.zeros(n_rows + 1, dtype=np.int64),
        cluster_starts=np.zeros(n_rows + 1, dtype=np.int64),
        counts=np.zeros(2, dtype=np.int64),
        sizes=sizes,
        information=np.zeros(n_rows),
        means=np.zeros((width, n_rows)),
        within=np.zeros((width, width)),
        roots=np.zeros(n_rows),
        scaled=np.zeros((width, 2 * n_rows)),
        factor=np.zeros((width, width)),
    )
